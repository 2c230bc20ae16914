//! Benchmarks of messages from one rank to another.

use runner::Failure;
use runner::internal::mpi::{Benchmark, Message, Spec};

use crate::buffer::{Buffer, check_pattern, write_pattern};
use crate::channel::{self, Channel, MpiChannel};
use crate::order::{Batch, Rank, or_quit};
use crate::wire::{Pending, Span, Tag};

/// A buffer to send this rank's pattern from, and a blank one to receive into. An unused one is empty.
fn buffers<'r>(rank: &'r Rank, spec: &Spec, sends: bool, receives: bool) -> (Buffer<'r>, Buffer<'r>) {
    let outgoing =
        Buffer::new(rank, spec, if sends { spec.bytes } else { 0 }, |bytes| write_pattern(bytes, rank.index));
    (or_quit(outgoing), or_quit(Buffer::new(rank, spec, if receives { spec.bytes } else { 0 }, |bytes| bytes.fill(0))))
}

/// Sends and receives at once, which a rank can do with itself too.
fn exchange(outgoing: &Span, incoming: &Span, peer: usize, count: usize, pending: &mut Pending) {
    (0..count).for_each(|_| incoming.start_receive(peer, pending));
    (0..count).for_each(|_| outgoing.start_send(peer, pending));
    pending.wait();
}

pub fn run(rank: &Rank, spec: &Spec, batch: Batch) -> Result<Vec<f64>, Failure> {
    let is_source = rank.index == spec.source;
    let peer = if is_source { spec.target } else { spec.source };
    if spec.message != Message::Raw {
        return serialised(rank, peer, spec, batch);
    }
    let is_one_way = spec.benchmark == Benchmark::Bandwidth && peer != rank.index;
    let (mut outgoing, mut incoming) = buffers(rank, spec, is_source || !is_one_way, !is_source || !is_one_way);
    let mut pending = Pending::default();
    let mut byte = [0];
    let acknowledgement = Span::new(byte.as_mut_ptr(), 1);
    // Neither starts its clock while the other is still filling its buffers.
    exchange(&Span::of(&[]), &Span::of(&[]), peer, 1, &mut pending);
    let times = match (spec.benchmark, is_source) {
        (Benchmark::Pingpong, _) if peer != rank.index => batch.time(|| {
            for is_sending in [is_source, !is_source] {
                if is_sending {
                    outgoing.pack();
                    outgoing.span.send(peer, Tag::Data);
                } else {
                    incoming.span.receive(peer, Tag::Data);
                    incoming.unpack();
                }
            }
        }),
        (_, true) if is_one_way => batch.time(|| {
            (0..spec.window).for_each(|_| outgoing.pack());
            (0..spec.window).for_each(|_| outgoing.span.start_send(peer, &mut pending));
            pending.wait();
            acknowledgement.receive(peer, Tag::Signal);
        }),
        (_, false) if is_one_way => batch.time(|| {
            (0..spec.window).for_each(|_| incoming.span.start_receive(peer, &mut pending));
            pending.wait();
            (0..spec.window).for_each(|_| incoming.unpack());
            acknowledgement.send(peer, Tag::Signal);
        }),
        (kind, _) => batch.time(|| {
            let count = if kind == Benchmark::Pingpong { 2 } else { spec.window };
            (0..count).for_each(|_| outgoing.pack());
            exchange(&outgoing.span, &incoming.span, peer, count, &mut pending);
            (0..count).for_each(|_| incoming.unpack());
        }),
    };
    incoming.inspect(|bytes| check_pattern(bytes, peer)).map(|()| times)
}

fn serialised(rank: &Rank, peer: usize, spec: &Spec, batch: Batch) -> Result<Vec<f64>, Failure> {
    if peer == rank.index {
        return Err(Failure::unsupported("a serialised ping-pong needs two ranks"));
    }
    let mut payload = vec![0; spec.bytes];
    write_pattern(&mut payload, spec.source);
    let (mut channel, mut payloads) = (MpiChannel(peer), vec![payload]);
    exchange(&Span::of(&[]), &Span::of(&[]), peer, 1, &mut Pending::default());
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

/// Rank 0's message goes once round all ranks.
pub fn ring(rank: &Rank, spec: &Spec, batch: Batch) -> Result<Vec<f64>, Failure> {
    let (next, previous) = ((rank.index + 1) % rank.size, (rank.index + rank.size - 1) % rank.size);
    let (mut outgoing, mut incoming) = buffers(rank, spec, rank.index == 0, true);
    let mut pending = Pending::default();
    crate::collective::barrier();
    let times = batch.time(|| {
        outgoing.pack();
        match rank.index {
            0 if rank.size == 1 => exchange(&outgoing.span, &incoming.span, 0, 1, &mut pending),
            0 => {
                outgoing.span.send(next, Tag::Data);
                incoming.span.receive(previous, Tag::Data);
            }
            _ => incoming.span.receive(previous, Tag::Data),
        }
        incoming.unpack();
        if rank.index > 0 {
            incoming.pack();
            incoming.span.send(next, Tag::Data);
        }
    });
    incoming.inspect(|bytes| check_pattern(bytes, 0)).map(|()| times)
}
