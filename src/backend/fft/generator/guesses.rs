//! Rough guesses at speed. They only decide what is offered, and in which order.

use super::candidates::Candidates;
use super::plan::{deal, leg_lengths};
use super::sweep::Sweep;
use super::{cpu, factors, product};

/// Data beyond this is taken to come from outside a core's own caches.
const CACHED_BYTES: u64 = 1 << 20;

impl Candidates<'_> {
    /// The likeliest first lengths for the last dimension, 0 for leaving it whole.
    pub(super) fn splits(&self, radices: Option<&[u64]>) -> Vec<u64> {
        let last = self.problem.length[self.problem.length.len() - 1];
        let divisors = (2..=last.isqrt()).filter(|low| last.is_multiple_of(*low)).flat_map(|low| [low, last / low]);
        let guess = |split| {
            let lengths = leg_lengths(&self.problem, self.on_cpu(), split).ok()?;
            radices.map_or(Ok(()), |radices| deal(&lengths, radices).map(drop)).ok()?;
            let cost = if self.on_cpu() { self.widths(&lengths)[0].0 } else { self.launch_cost(&lengths) };
            Some((cost, split))
        };
        let mut ranked: Vec<(f64, u64)> = [0].into_iter().chain(divisors).filter_map(guess).collect();
        ranked.sort_by(|a, b| a.0.total_cmp(&b.0));
        ranked.dedup();
        let Some((least, _)) = ranked.first().copied() else { return vec![0] };
        ranked.into_iter().take(4).filter(|(cost, _)| *cost < 1.6 * least).map(|(_, split)| split).collect()
    }

    /// Each width with a guess at its time, the best first. Idle lanes and legs beyond the first cache cost.
    pub(super) fn widths(&self, lengths: &[Vec<u64>]) -> Vec<(f64, u64)> {
        const TRANSFERS: f64 = 2.0;
        let (sweeps, bytes) = (Sweep::all(&self.problem), self.problem.precision.bytes());
        let cost = |width: u64| {
            let leg = |length: u64, lanes: u64, lines: u64| {
                let passes = factors::sorted_lists(length).first().map_or(0.0, |list| factors::cost(list));
                let overflow = ((4 * length * width * bytes) as f64 / 32_768.0).log2().max(0.0);
                let vectors = (lanes.div_ceil(width) * length) as f64 * (lines / lanes) as f64;
                vectors * (passes + TRANSFERS) * (1.0 + 0.25 * overflow) * (1.0 + (width * bytes) as f64 / 256.0)
            };
            let sweep = |sweep: &Sweep| match lengths.get(sweep.axis).map(Vec::as_slice) {
                Some(&[a, b]) => leg(a, b, product([b, sweep.lines()])) + leg(b, a, product([a, sweep.lines()])),
                Some(&[whole]) => {
                    leg(whole, sweep.loops[cpu::lane_loop(sweep, width)].count.min(1 << 20), sweep.lines())
                }
                _ => 0.0,
            };
            (sweeps.iter().map(sweep).sum::<f64>(), width)
        };
        let fitting = [16, 8, 4, 2].into_iter().filter(|width| width * bytes <= self.target.vector_bytes);
        let mut ranked: Vec<(f64, u64)> = fitting.map(cost).collect();
        ranked.sort_by(|a, b| a.0.total_cmp(&b.0));
        ranked
    }

    /// On a GPU each leg is a trip through memory, and must fit in local memory.
    fn launch_cost(&self, lengths: &[Vec<u64>]) -> f64 {
        let excess = |length: u64| ((length * self.problem.precision.bytes()) as f64 / 16_384.0).max(1.0);
        lengths[lengths.len() - 1].iter().map(|length| excess(*length).powi(2) + (*length as f64).sqrt() / 1e3).sum()
    }

    pub(super) fn traffic(&self) -> &'static [&'static str] {
        let (problem, bytes) = (&self.problem, self.problem.precision.bytes());
        let distance = product([problem.output.dimensions[0].stride, problem.output.parts(), bytes]);
        // Streaming pays only for whole cache lines that aren't read again.
        let may_stream = cfg!(target_arch = "x86_64")
            && problem.length.len() == 1
            && !problem.inplace
            && problem.output.is_packed()
            && distance.is_multiple_of(64);
        match product([problem.output.span(), bytes]) {
            ..=CACHED_BYTES => &["plain", "prefetch"],
            _ if may_stream => &["stream", "prefetch"],
            _ => &["prefetch", "plain"],
        }
    }

    /// Transforms for each block. Work-groups a little beyond the bounds stay in, to be rejected in plain sight.
    pub(super) fn transform_counts(&self, threads: u64) -> Vec<u64> {
        let usual = [128, 256, 64, 512, 32, 1_024, self.bounds[1]].map(|size| (size / threads).max(1));
        let counts: indexmap::IndexSet<u64> =
            usual.into_iter().chain([self.bounds[0].div_ceil(threads).max(1)]).collect();
        counts.into_iter().collect()
    }
}
