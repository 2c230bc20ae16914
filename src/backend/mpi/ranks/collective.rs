//! Collectives. Each call is timed alone, with an untimed barrier after it.

use std::ffi::c_int;
use std::time::Instant;

use mpi::ffi;
use runner::Failure;
use runner::internal::mpi::{Benchmark, Spec};

use crate::buffer::{Buffer, check_pattern, mismatch, write_pattern};
use crate::order::{Batch, Rank, or_quit};
use crate::wire::Span;

pub fn barrier() {
    // SAFETY: MPI is running.
    unsafe { ffi::MPI_Barrier(ffi::RSMPI_COMM_WORLD) };
}

fn time(batch: Batch, mut call: impl FnMut()) -> Vec<f64> {
    barrier();
    let once = |_| {
        let started = Instant::now();
        call();
        let took = started.elapsed().as_secs_f64();
        barrier();
        took
    };
    let times = (0..batch.warmups + batch.iterations)
        .map(once)
        .enumerate()
        .filter(|(index, _)| *index as u64 >= batch.warmups)
        .map(|(_, took)| took);
    if batch.each_alone { times.collect() } else { vec![times.sum()] }
}

pub fn run(rank: &Rank, spec: &Spec, batch: Batch) -> Result<Vec<f64>, Failure> {
    match spec.benchmark {
        Benchmark::Allreduce => allreduce(rank, spec, batch),
        Benchmark::Bcast => bcast(rank, spec, batch),
        Benchmark::Alltoall => alltoall(rank, spec, batch),
        Benchmark::Hello => hello(rank, batch),
        _ => Ok(time(batch, barrier)),
    }
}

/// Gathers every rank's number and its idea of the size.
fn hello(rank: &Rank, batch: Batch) -> Result<Vec<f64>, Failure> {
    let (own, mut all) = ([rank.index as u64, rank.size as u64], vec![[u64::MAX; 2]; rank.size]);
    // SAFETY: there is room for two numbers from each rank.
    let times = time(batch, || {
        _ = unsafe {
            ffi::MPI_Allgather(
                own.as_ptr().cast(),
                2,
                ffi::RSMPI_UINT64_T,
                all.as_mut_ptr().cast(),
                2,
                ffi::RSMPI_UINT64_T,
                ffi::RSMPI_COMM_WORLD,
            )
        }
    });
    (0..rank.size)
        .position(|index| all[index] != [index as u64, rank.size as u64])
        .map_or(Ok(times), |index| Err(mismatch(index * 16)))
}

fn bcast(rank: &Rank, spec: &Spec, batch: Batch) -> Result<Vec<f64>, Failure> {
    let is_root = rank.index == spec.source;
    let mut buffer = or_quit(Buffer::new(rank, spec, spec.bytes, |bytes| write_pattern(bytes, rank.index)));
    let times = time(batch, || {
        if is_root {
            buffer.pack();
        }
        // SAFETY: the buffer outlives the call.
        unsafe {
            ffi::MPI_Bcast(
                buffer.span.address,
                buffer.span.count,
                buffer.span.datatype,
                spec.source as c_int,
                ffi::RSMPI_COMM_WORLD,
            )
        };
        if !is_root {
            buffer.unpack();
        }
    });
    buffer.inspect(|bytes| check_pattern(bytes, spec.source)).map(|()| times)
}

/// Every rank sends `bytes` to every rank.
fn alltoall(rank: &Rank, spec: &Spec, batch: Batch) -> Result<Vec<f64>, Failure> {
    let (total, each) = (spec.bytes * rank.size, spec.bytes.max(1));
    let fill = |bytes: &mut [u8]| {
        bytes.chunks_mut(each).enumerate().for_each(|(to, part)| write_pattern(part, rank.index * rank.size + to))
    };
    let (mut outgoing, mut incoming) =
        (or_quit(Buffer::new(rank, spec, total, fill)), or_quit(Buffer::new(rank, spec, total, |bytes| bytes.fill(0))));
    let part = Span::new(std::ptr::null(), spec.bytes);
    let times = time(batch, || {
        outgoing.pack();
        // SAFETY: both buffers hold a part for each rank.
        unsafe {
            ffi::MPI_Alltoall(
                outgoing.span.address,
                part.count,
                part.datatype,
                incoming.span.address,
                part.count,
                part.datatype,
                ffi::RSMPI_COMM_WORLD,
            )
        };
        incoming.unpack();
    });
    incoming
        .inspect(|bytes| {
            bytes
                .chunks(each)
                .enumerate()
                .try_for_each(|(from, part)| check_pattern(part, from * rank.size + rank.index))
        })
        .map(|()| times)
}

/// Sums floats or, for a size that holds no whole number of them, takes the exclusive or of bytes.
fn allreduce(rank: &Rank, spec: &Spec, batch: Batch) -> Result<Vec<f64>, Failure> {
    let width = if spec.bytes.is_multiple_of(4) { 4 } else { 1 };
    // Small whole numbers, whose sum is exact in any order.
    let term = |index: usize, rank: usize| (index % 7 + rank) % 7 + 1;
    let encode = |number: usize| if width == 4 { (number as f32).to_ne_bytes() } else { [number as u8; 4] };
    let results: [[u8; 4]; 7] = std::array::from_fn(|index| {
        encode((0..rank.size).map(|each| term(index, each)).fold(0, |a, b| if width == 4 { a + b } else { a ^ b }))
    });
    let fill = |bytes: &mut [u8]| {
        bytes
            .chunks_mut(width)
            .enumerate()
            .for_each(|(index, element)| element.copy_from_slice(&encode(term(index, rank.index))[..width]))
    };
    let (mut outgoing, mut incoming) = (
        or_quit(Buffer::new(rank, spec, spec.bytes, fill)),
        or_quit(Buffer::new(rank, spec, spec.bytes, |bytes| bytes.fill(0xff))),
    );
    let times = time(batch, || {
        outgoing.pack();
        // Built-in operations take no derived types, so a large buffer goes in pieces.
        let piece = c_int::MAX as usize * width;
        for start in (0..spec.bytes.max(1)).step_by(piece) {
            let count = ((spec.bytes - start).min(piece) / width) as c_int;
            // SAFETY: the piece lies within both buffers.
            unsafe {
                let (datatype, operation) =
                    if width == 4 { (ffi::RSMPI_FLOAT, ffi::RSMPI_SUM) } else { (ffi::RSMPI_UINT8_T, ffi::RSMPI_BXOR) };
                ffi::MPI_Allreduce(
                    outgoing.span.address.wrapping_byte_add(start),
                    incoming.span.address.wrapping_byte_add(start),
                    count,
                    datatype,
                    operation,
                    ffi::RSMPI_COMM_WORLD,
                );
            }
        }
        incoming.unpack();
    });
    let check = |bytes: &[u8]| {
        bytes
            .chunks(width)
            .zip(results.iter().cycle())
            .position(|(found, right)| *found != right[..width])
            .map_or(Ok(()), |index| Err(mismatch(index * width)))
    };
    incoming.inspect(check).map(|()| times)
}
