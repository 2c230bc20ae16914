//! The collective benchmarks: `hello`, `barrier`, `bcast`, `alltoall` and `allreduce`.

use std::ffi::c_int;
use std::time::Instant;

use mpi::ffi::{self, RSMPI_COMM_WORLD as WORLD, RSMPI_UINT64_T as U64};
use runner::Failure;
use runner::internal::mpi::{Benchmark, BenchmarkSpec};

use crate::buffer::{MessageBuffer, check_pattern, mismatch, write_pattern};
use crate::rank::{Batch, Rank, or_abort};
use crate::transport::{Region, barrier};

/// Times a batch of calls. An untimed barrier follows each, so that consecutive calls can't overlap.
fn time(batch: Batch, mut call: impl FnMut()) -> Vec<f64> {
    barrier();
    let once = |_| {
        let started = Instant::now();
        call();
        let seconds = started.elapsed().as_secs_f64();
        barrier();
        seconds
    };
    // Skipping still runs the warm-ups, and only drops their times.
    let times = (0..batch.warmups + batch.iterations).map(once).skip(batch.warmups as usize);
    if batch.times_each { times.collect() } else { vec![times.sum()] }
}

pub fn run(rank: &Rank, spec: &BenchmarkSpec, batch: Batch) -> Result<Vec<f64>, Failure> {
    match spec.benchmark {
        Benchmark::Allreduce => allreduce(rank, spec, batch),
        Benchmark::Bcast => bcast(rank, spec, batch),
        Benchmark::Alltoall => alltoall(rank, spec, batch),
        Benchmark::Hello => hello(rank, batch),
        _ => Ok(time(batch, barrier)),
    }
}

/// Gathers every rank's index and the world size that it sees, and checks that they agree.
fn hello(rank: &Rank, batch: Batch) -> Result<Vec<f64>, Failure> {
    let (own, mut all) = ([rank.index as u64, rank.size as u64], vec![[u64::MAX; 2]; rank.size]);
    let times = time(batch, || {
        // SAFETY: `all` has room for two numbers from each rank.
        unsafe { ffi::MPI_Allgather(own.as_ptr().cast(), 2, U64, all.as_mut_ptr().cast(), 2, U64, WORLD) };
    });
    let wrong = (0..rank.size).position(|index| all[index] != [index as u64, rank.size as u64]);
    wrong.map_or(Ok(times), |index| Err(mismatch(index * 16)))
}

fn bcast(rank: &Rank, spec: &BenchmarkSpec, batch: Batch) -> Result<Vec<f64>, Failure> {
    let is_root = rank.index == spec.source;
    let mut buffer = or_abort(MessageBuffer::new(rank, spec, spec.bytes, |bytes| write_pattern(bytes, rank.index)));
    let times = time(batch, || {
        if is_root {
            buffer.pack();
        }
        let Region { address, count, datatype, .. } = buffer.region;
        // SAFETY: the buffer outlives the call.
        unsafe { ffi::MPI_Bcast(address, count, datatype, spec.source as c_int, WORLD) };
        if !is_root {
            buffer.unpack();
        }
    });
    buffer.verify(|bytes| check_pattern(bytes, spec.source)).map(|()| times)
}

/// Every rank sends `bytes` to every rank.
fn alltoall(rank: &Rank, spec: &BenchmarkSpec, batch: Batch) -> Result<Vec<f64>, Failure> {
    let (total, each) = (spec.bytes * rank.size, spec.bytes.max(1));
    let fill = |bytes: &mut [u8]| {
        bytes.chunks_mut(each).enumerate().for_each(|(to, part)| write_pattern(part, rank.index * rank.size + to))
    };
    let mut outgoing = or_abort(MessageBuffer::new(rank, spec, total, fill));
    let mut incoming = or_abort(MessageBuffer::new(rank, spec, total, |bytes| bytes.fill(0)));
    let (from, to) = (outgoing.region.address, incoming.region.address);
    // This only provides the count and the datatype for one rank's part.
    let part = Region::new(std::ptr::null(), spec.bytes);
    let times = time(batch, || {
        outgoing.pack();
        // SAFETY: both buffers hold a part for each rank.
        unsafe { ffi::MPI_Alltoall(from, part.count, part.datatype, to, part.count, part.datatype, WORLD) };
        incoming.unpack();
    });
    let check_part = |(sender, part): (usize, &[u8])| check_pattern(part, sender * rank.size + rank.index);
    incoming.verify(|bytes| bytes.chunks(each).enumerate().try_for_each(check_part)).map(|()| times)
}

/// Sums floats. If the size isn't a multiple of 4 bytes, it takes the exclusive or of bytes instead.
fn allreduce(rank: &Rank, spec: &BenchmarkSpec, batch: Batch) -> Result<Vec<f64>, Failure> {
    let width = if spec.bytes.is_multiple_of(4) { 4 } else { 1 };
    // The terms are small integers, so their sum is exact in any order. They repeat every 7 elements.
    let term = |index: usize, rank: usize| (index % 7 + rank) % 7 + 1;
    let encode = |number: usize| if width == 4 { (number as f32).to_ne_bytes() } else { [number as u8; 4] };
    let expected: [[u8; 4]; 7] = std::array::from_fn(|index| {
        encode((0..rank.size).map(|each| term(index, each)).fold(0, |a, b| if width == 4 { a + b } else { a ^ b }))
    });
    let fill = |bytes: &mut [u8]| {
        for (index, element) in bytes.chunks_mut(width).enumerate() {
            element.copy_from_slice(&encode(term(index, rank.index))[..width]);
        }
    };
    let mut outgoing = or_abort(MessageBuffer::new(rank, spec, spec.bytes, fill));
    let mut incoming = or_abort(MessageBuffer::new(rank, spec, spec.bytes, |bytes| bytes.fill(0xff)));
    let times = time(batch, || {
        outgoing.pack();
        // MPI's built-in operations don't accept derived datatypes, so a large buffer is reduced in pieces.
        let piece = c_int::MAX as usize * width;
        for start in (0..spec.bytes.max(1)).step_by(piece) {
            let count = ((spec.bytes - start).min(piece) / width) as c_int;
            let [from, to] = [&outgoing, &incoming].map(|buffer| buffer.region.address.wrapping_byte_add(start));
            // SAFETY: the piece lies within both buffers.
            unsafe {
                let (datatype, operation) =
                    if width == 4 { (ffi::RSMPI_FLOAT, ffi::RSMPI_SUM) } else { (ffi::RSMPI_UINT8_T, ffi::RSMPI_BXOR) };
                ffi::MPI_Allreduce(from, to, count, datatype, operation, WORLD);
            }
        }
        incoming.unpack();
    });
    let check = |bytes: &[u8]| {
        let wrong = bytes.chunks(width).zip(expected.iter().cycle()).position(|(it, right)| *it != right[..width]);
        wrong.map_or(Ok(()), |index| Err(mismatch(index * width)))
    };
    incoming.verify(check).map(|()| times)
}
