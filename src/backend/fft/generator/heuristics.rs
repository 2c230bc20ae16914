//! Rough estimates of speed. They only decide which values are offered for tuning, and in which order.

use indexmap::IndexSet;

use super::problem::FftProblem;
use super::sweep::Sweep;
use super::{cpu, factors, product};

/// An array that is larger than this is assumed not to fit in a core's own caches.
const CACHED_BYTES: u64 = 1 << 20;
/// A longer line is written in strides that span several pages, which makes non-temporal stores slow on some processors.
const MAX_STREAMED_BYTES: u64 = 4 << 10;

/// Up to four promising splits of the last dimension, with the best first. 0 stands for no split, and the others divide
/// one of `lengths`. `cost` estimates the time with a split, or returns `None` if it is impossible.
pub fn splits(lengths: &[u64], cost: impl Fn(u64) -> Option<f64>) -> Vec<u64> {
    let divisors = |length: u64| {
        (2..=length.isqrt()).filter(move |low| length.is_multiple_of(*low)).flat_map(move |low| [low, length / low])
    };
    let divisors: IndexSet<u64> = lengths.iter().copied().flat_map(divisors).collect();
    let mut ranked: Vec<_> = [0].into_iter().chain(divisors).filter_map(|split| Some((cost(split)?, split))).collect();
    ranked.sort_by(|a, b| a.0.total_cmp(&b.0));
    let Some((least, _)) = ranked.first().copied() else { return vec![0] };
    ranked.into_iter().take(4).filter(|(cost, _)| *cost <= 1.6 * least).map(|(_, split)| split).collect()
}

/// The estimated time and the width for each vector width that the CPU has, with the fastest first. `lengths` are those
/// of each dimension's legs. The estimate counts passes over vectors, and penalises legs that overflow a 32 KiB L1 cache.
pub fn widths(problem: &FftProblem, lengths: &[Vec<u64>], vector_bytes: u64) -> Vec<(f64, u64)> {
    /// A gather, a scatter, a fold and the transposition between two legs each cost about as much as a pass.
    const TRANSFER: f64 = 1.0;
    let (sweeps, bytes) = (Sweep::all(problem), problem.precision.bytes());
    let registers = factors::Registers::of_cpu(vector_bytes);
    let cost = |width: u64| {
        // A leg transforms `lines` lines in all, of which `lanes` at a time are available to fill vectors.
        let leg = |length: u64, lanes: u64, lines: u64, transfers: f64| {
            let passes =
                factors::factorizations(length, registers).first().map_or(0.0, |list| factors::cost(list, registers));
            let overflow = ((4 * length * width * bytes) as f64 / 32_768.0).log2().max(0.0);
            let vectors = (lanes.div_ceil(width) * length) as f64 * (lines / lanes) as f64;
            vectors * (passes + transfers) * (1.0 + 0.25 * overflow) * (1.0 + (width * bytes) as f64 / 256.0)
        };
        // Loading or storing rows that don't start on a cache line costs about half a pass more.
        let misalignment = |row: u64| if (2 * row * bytes).is_multiple_of(64) { 0.0 } else { 0.5 };
        let sweep = |sweep: &Sweep| match lengths.get(sweep.axis).map(Vec::as_slice) {
            Some(&[a, b]) => {
                let fold = if sweep.is_real() { TRANSFER } else { 0.0 };
                leg(a, b, product([b, sweep.lines()]), TRANSFER + misalignment(b))
                    + leg(b, a, product([a, sweep.lines()]), fold + misalignment(a))
            }
            Some(&[whole]) => {
                let lanes = sweep.loops[cpu::lane_loop(sweep, width)];
                let transfers = [lanes.from, lanes.to].iter().filter(|pitch| **pitch != 2).count() as f64;
                leg(whole, lanes.count.min(1 << 20), sweep.lines(), transfers * TRANSFER)
            }
            _ => 0.0,
        };
        (sweeps.iter().map(sweep).sum::<f64>(), width)
    };
    let mut ranked: Vec<_> = [16, 8, 4, 2].into_iter().filter(|it| it * bytes <= vector_bytes).map(cost).collect();
    ranked.sort_by(|a, b| a.0.total_cmp(&b.0));
    ranked
}

/// Estimates the time for the last dimension on a GPU. Each leg is one trip through global memory, and a leg that
/// doesn't fit in local memory is penalised heavily.
pub fn gpu_cost(problem: &FftProblem, lengths: &[Vec<u64>]) -> f64 {
    let excess = |length: u64| ((length * problem.precision.bytes()) as f64 / 16_384.0).max(1.0);
    lengths[lengths.len() - 1].iter().map(|length| excess(*length).powi(2) + (*length as f64).sqrt() / 1e3).sum()
}

/// The values of `traffic` that are worth trying, with the best first.
pub fn traffic(problem: &FftProblem) -> &'static [&'static str] {
    let (output, bytes) = (&problem.output, problem.precision.bytes());
    let distance = product([output.dimensions[0].stride, output.numbers_per_element(), bytes]);
    // Non-temporal stores pay off only for whole cache lines that aren't read again.
    let is_written_once = problem.length.len() == 1 && !problem.inplace && output.is_packed();
    let can_stream = cfg!(target_arch = "x86_64") && is_written_once && distance.is_multiple_of(64);
    match product([output.span(), bytes]) {
        ..=CACHED_BYTES => &["plain", "prefetch"],
        _ if can_stream && distance <= MAX_STREAMED_BYTES => &["stream", "prefetch"],
        _ if can_stream => &["prefetch", "stream"],
        _ => &["prefetch", "plain"],
    }
}

/// The values of `transforms` that give usual block sizes, or the smallest and largest allowed, with `threads` threads
/// for each line. Sizes outside the bounds stay in the list, so that `runner plan` can show why they are rejected.
pub fn transform_counts(threads: u64, [min_block, max_block]: [u64; 2]) -> IndexSet<u64> {
    let usual = [128, 256, 64, 512, 32, 1_024, max_block].map(|size| (size / threads).max(1));
    usual.into_iter().chain([min_block.div_ceil(threads).max(1)]).collect()
}
