//! Sums up how much the rest of the machine interfered with the samples of a point or of a run.

use super::data::Run;
use crate::math::stats;
use crate::model::{Interference, Phase};

/// A median withstands a few disturbed samples. From this fraction on, the machine counts as busy.
const BUSY: f64 = 0.25;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Disturbance {
    /// The median share of their time that the samples waited.
    pub waited: f64,
    /// The median share that the hypervisor took, which is a part of `waited`.
    pub stolen: f64,
    /// The fraction of the samples that were disturbed.
    pub disturbed: f64,
}

impl Disturbance {
    /// Of a point's samples in one phase. It is `None` if they don't record interference.
    pub fn of_point(run: &Run, point: usize, phase: Phase) -> Option<Self> {
        Self::of(recorded(run, point, phase))
    }

    /// Of all the samples that enter a statistic. It is `None` if they don't record interference.
    pub fn of_run(run: &Run) -> Option<Self> {
        Self::of((0..run.points().len()).flat_map(|point| PHASES.map(|phase| recorded(run, point, phase))).flatten())
    }

    fn of(samples: impl Iterator<Item = Interference>) -> Option<Self> {
        let samples: Vec<Interference> = samples.collect();
        let median = |share: fn(&Interference) -> f64| stats::median(&stats::sorted(samples.iter().map(share)));
        let disturbed = samples.iter().filter(|sample| sample.disturbed).count() as f64 / samples.len() as f64;
        Some(Self { waited: median(|sample| sample.waited)?, stolen: median(|sample| sample.stolen)?, disturbed })
    }

    pub fn is_busy(self) -> bool {
        self.disturbed >= BUSY
    }

    /// What took most of the time.
    pub fn cause(self) -> &'static str {
        if 2.0 * self.stolen > self.waited { "the hypervisor" } else { "other processes" }
    }
}

const PHASES: [Phase; 2] = [Phase::Explore, Phase::Final];

fn recorded(run: &Run, point: usize, phase: Phase) -> impl Iterator<Item = Interference> {
    run.points()[point].rows(phase).iter().filter_map(|row| run.samples().interference[*row as usize])
}

/// The points that were measured on a busy machine, in either phase.
fn busy_points(run: &Run) -> impl Iterator<Item = usize> {
    let is_busy = |point: usize, phase| {
        recorded(run, point, phase).any(|sample| sample.disturbed)
            && Disturbance::of_point(run, point, phase).is_some_and(Disturbance::is_busy)
    };
    (0..run.points().len()).filter(move |point| PHASES.into_iter().any(|phase| is_busy(*point, phase)))
}

/// Whether a metric is runner's own `waited`, in a run where it has nothing to tell.
pub fn is_negligible_waiting(run: &Run, metric: usize) -> bool {
    let mut samples = run.samples().metrics[metric].iter().zip(&run.samples().interference);
    run.metrics()[metric].name == Interference::METRIC
        && samples.all(|(value, recorded)| value.is_nan() || recorded.is_some_and(|it| it.waited == *value))
        && busy_points(run).next().is_none()
}

/// Warns if some points kept many disturbed samples, which means that retakes didn't help or weren't made.
pub fn busy_warning(run: &Run) -> Option<String> {
    let busy: Vec<usize> = busy_points(run).collect();
    let samples = busy.iter().flat_map(|point| PHASES.map(|phase| recorded(run, *point, phase))).flatten();
    let typical = Disturbance::of(samples.filter(|sample| sample.disturbed))?;
    let (count, total, percent, cause) = (busy.len(), run.points().len(), 100.0 * typical.waited, typical.cause());
    let points = if total == 1 { String::new() } else { format!(" of {count} of the {total} points") };
    Some(format!(
        "the machine was busy: many samples{points} lost about {percent:.0}% of their time to {cause}, so their \
         figures may be too slow; measure again when it is quiet, or raise `measure.retakes`"
    ))
}
