//! The point-to-point benchmarks: `pingpong`, `bandwidth`, `bibandwidth` and `ring`.

use runner::Failure;
use runner::internal::mpi::{Benchmark, BenchmarkSpec, MessageFormat};

use crate::buffer::{MessageBuffer, check_pattern, write_pattern};
use crate::channel::{self, Channel, MpiChannel};
use crate::rank::{Batch, Rank, or_abort};
use crate::transport::{PendingTransfers, Region, Tag, barrier};

/// Makes a send buffer that holds this rank's pattern, and a zeroed receive buffer. One that isn't needed is empty.
fn buffers<'r>(rank: &'r Rank, spec: &BenchmarkSpec, sends: bool, receives: bool) -> [MessageBuffer<'r>; 2] {
    let [sent, received] = [sends, receives].map(|is_needed| if is_needed { spec.bytes } else { 0 });
    let outgoing = or_abort(MessageBuffer::new(rank, spec, sent, |bytes| write_pattern(bytes, rank.index)));
    [outgoing, or_abort(MessageBuffer::new(rank, spec, received, |bytes| bytes.fill(0)))]
}

/// Sends and receives `count` messages at the same time. This also works if the peer is this rank itself.
fn exchange(outgoing: &Region, incoming: &Region, peer: usize, count: usize, pending: &mut PendingTransfers) {
    (0..count).for_each(|_| incoming.start_receive(peer, pending));
    (0..count).for_each(|_| outgoing.start_send(peer, pending));
    pending.wait();
}

/// Runs this rank's side of `pingpong`, `bandwidth` or `bibandwidth`.
pub fn run(rank: &Rank, spec: &BenchmarkSpec, batch: Batch) -> Result<Vec<f64>, Failure> {
    let is_source = rank.index == spec.source;
    let peer = if is_source { spec.target } else { spec.source };
    if spec.message != MessageFormat::Raw {
        return serialised_pingpong(rank, peer, spec, batch);
    }
    let is_one_way = spec.benchmark == Benchmark::Bandwidth && peer != rank.index;
    let [mut outgoing, mut incoming] = buffers(rank, spec, is_source || !is_one_way, !is_source || !is_one_way);
    let mut pending = PendingTransfers::default();
    let mut byte = [0];
    let acknowledgement = Region::new(byte.as_mut_ptr(), 1);
    // An empty exchange synchronises the pair, so that neither starts its clock while the other is filling its buffers.
    exchange(&Region::of(&[]), &Region::of(&[]), peer, 1, &mut pending);
    let times = match (spec.benchmark, is_source) {
        (Benchmark::Pingpong, _) if peer != rank.index => batch.time(|| {
            for is_sending in [is_source, !is_source] {
                if is_sending {
                    outgoing.pack();
                    outgoing.region.send(peer, Tag::Data);
                } else {
                    incoming.region.receive(peer, Tag::Data);
                    incoming.unpack();
                }
            }
        }),
        (_, true) if is_one_way => batch.time(|| {
            (0..spec.window).for_each(|_| outgoing.pack());
            (0..spec.window).for_each(|_| outgoing.region.start_send(peer, &mut pending));
            pending.wait();
            acknowledgement.receive(peer, Tag::Signal);
        }),
        (_, false) if is_one_way => batch.time(|| {
            (0..spec.window).for_each(|_| incoming.region.start_receive(peer, &mut pending));
            pending.wait();
            (0..spec.window).for_each(|_| incoming.unpack());
            acknowledgement.send(peer, Tag::Signal);
        }),
        // This is `bibandwidth`, or any of the three on a rank that is its own peer.
        (kind, _) => batch.time(|| {
            let count = if kind == Benchmark::Pingpong { 2 } else { spec.window };
            (0..count).for_each(|_| outgoing.pack());
            exchange(&outgoing.region, &incoming.region, peer, count, &mut pending);
            (0..count).for_each(|_| incoming.unpack());
        }),
    };
    incoming.verify(|bytes| check_pattern(bytes, peer)).map(|()| times)
}

/// A ping-pong in the `inband` or `outband` format, whose time includes serialising the payload.
fn serialised_pingpong(rank: &Rank, peer: usize, spec: &BenchmarkSpec, batch: Batch) -> Result<Vec<f64>, Failure> {
    if peer == rank.index {
        return Err(Failure::unsupported("a serialised ping-pong needs two ranks"));
    }
    let mut payload = vec![0; spec.bytes];
    write_pattern(&mut payload, spec.source);
    let (mut channel, mut payloads) = (MpiChannel(peer), vec![payload]);
    exchange(&Region::of(&[]), &Region::of(&[]), peer, 1, &mut PendingTransfers::default());
    let times = batch.time(|| {
        for is_sending in [rank.index == spec.source, rank.index != spec.source] {
            if is_sending {
                channel::send(&mut channel, std::mem::take(&mut payloads), spec);
            } else {
                let first = channel.receive(spec.backoff).unwrap_or_default();
                payloads = channel::receive(&mut channel, first, spec);
            }
        }
    });
    payloads.iter().try_for_each(|payload| check_pattern(payload, spec.source)).map(|()| times)
}

/// In each iteration, a message from rank 0 passes through every rank and returns.
pub fn ring(rank: &Rank, spec: &BenchmarkSpec, batch: Batch) -> Result<Vec<f64>, Failure> {
    let (next, previous) = ((rank.index + 1) % rank.size, (rank.index + rank.size - 1) % rank.size);
    let [mut outgoing, mut incoming] = buffers(rank, spec, rank.index == 0, true);
    let mut pending = PendingTransfers::default();
    barrier();
    let times = batch.time(|| {
        outgoing.pack();
        match rank.index {
            0 if rank.size == 1 => exchange(&outgoing.region, &incoming.region, 0, 1, &mut pending),
            0 => {
                outgoing.region.send(next, Tag::Data);
                incoming.region.receive(previous, Tag::Data);
            }
            _ => incoming.region.receive(previous, Tag::Data),
        }
        incoming.unpack();
        if rank.index > 0 {
            incoming.pack();
            incoming.region.send(next, Tag::Data);
        }
    });
    incoming.verify(|bytes| check_pattern(bytes, 0)).map(|()| times)
}
