//! Bounds how far the machine, and not the program, can have moved a figure between a published run and a new one.
//!
//! The evidence is the probes that were taken between samples, and the time that samples waited for a core. A program
//! may feel a change in the machine fully or not at all, so the result is a range of factors that includes 1.

use crate::math::stats::{self, Interval};
use crate::model::{Interference, Phase, Probe};
use crate::results::run::{Disturbance, Run};

/// Stands for a factor without a bound. Threads that wait for each other can lose far more than the time that they were
/// denied a core. It is finite so that interval arithmetic still works.
const UNBOUNDED: f64 = 1e6;
/// Where samples don't record their waiting, the machine counts as busy if other work wants this share of its cores.
const BUSY_LOAD: f64 = 0.5;
const PROBE_TIMES: [fn(&Probe) -> f64; 4] =
    [|probe| probe.compute, |probe| probe.memory, |probe| probe.fastest_core, |probe| probe.slowest_core];

/// Why a figure or a claim is inconclusive. Of several that apply, the earliest is reported.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reason {
    FewerCores,
    Busy,
    PublishedBusy,
    OtherHardware,
    Slower,
    Faster,
    Noise,
    Raced,
}

impl Reason {
    pub fn name(self) -> &'static str {
        self.texts().0
    }

    /// The cause and what to do next, to follow the word "because".
    pub fn explanation(self) -> &'static str {
        self.texts().1
    }

    fn texts(self) -> (&'static str, &'static str) {
        match self {
            Self::FewerCores => (
                "fewer cores",
                "this run had fewer cores than the published one; give it as many, and look for a limit from \
                 `taskset`, a container or Slurm",
            ),
            Self::Busy => ("busy machine", "this machine was busy; stop other work on it, and reproduce again"),
            Self::PublishedBusy => (
                "published while busy",
                "the machine was busy during the published run; measure on a quiet one, and publish again",
            ),
            Self::OtherHardware => ("other hardware", "the hardware differs; to check them, use the published kind"),
            Self::Slower => (
                "slower machine",
                "the machine was at times slower, by enough to explain the change; see `runner doctor`, and reproduce \
                 again later",
            ),
            Self::Faster => (
                "faster machine",
                "the machine was at times faster, by enough to explain the change; reproduce again later, or publish \
                 again",
            ),
            Self::Noise => ("noise", "the samples vary too much; take more, with `--set measure.repeat=…`"),
            Self::Raced => ("dropped early", "racing dropped the point early; use `--set search.race=false`"),
        }
    }
}

/// The state of the machine while some samples were taken.
#[derive(Debug, Default, Clone, Copy)]
pub struct Conditions {
    /// The typical range of each of [`PROBE_TIMES`]. A run by version 0.1.0 has none.
    probe_times: Option<[Interval; 4]>,
    /// The least and the greatest of each.
    probe_extremes: Option<[Interval; 4]>,
    /// The typical share of a sample's time that it waited for a core.
    waited: f64,
    is_busy: bool,
    is_virtual: bool,
}

impl Conditions {
    /// The conditions of a point's samples in a phase, or `None` if it has none.
    pub fn of_point(run: &Run, point: usize, phase: Phase) -> Option<Self> {
        let rows = run.points()[point].rows(phase);
        (!rows.is_empty()).then(|| Self::of_rows(run, rows.iter().copied(), Disturbance::of_point(run, point, phase)))
    }

    /// The typical conditions of a whole run.
    pub fn of_run(run: &Run) -> Self {
        Self::of_rows(run, run.samples().probes.iter().map(|(row, _)| *row), Disturbance::of_run(run))
    }

    /// The machine's speed during a sample is taken to lie between the probe before it and the probe after it.
    fn of_rows(run: &Run, rows: impl Iterator<Item = u32>, disturbance: Option<Disturbance>) -> Self {
        let (probes, nodes) = (&run.samples().probes, &run.samples().node);
        let around = |row: u32| -> Vec<&Probe> {
            let next = probes.partition_point(|(probed, _)| *probed < row);
            let nearest = probes[next.saturating_sub(1)..probes.len().min(next + 1)].iter();
            nearest.filter(|(probed, _)| nodes[*probed as usize] == nodes[row as usize]).map(|(_, it)| it).collect()
        };
        let probes: Vec<_> = rows.map(around).collect();
        let typical = |part: fn(&Probe) -> f64, end: fn(f64, f64) -> f64| {
            stats::median(&stats::sorted(probes.iter().filter_map(|pair| pair.iter().map(|it| part(it)).reduce(end))))
        };
        let range = |part| Some(Interval { low: typical(part, f64::min)?, high: typical(part, f64::max)? });
        let ranges = PROBE_TIMES.into_iter().map_while(range).filter(|range| range.low > 0.0);
        let extremes = |part: fn(&Probe) -> f64| {
            let times = stats::sorted(probes.iter().flatten().map(|it| part(it)));
            Some(Interval { low: *times.first()?, high: *times.last()? })
        };
        let is_loaded = || typical(|probe| probe.load.unwrap_or(0.0), f64::min).is_some_and(|load| load >= BUSY_LOAD);
        Self {
            probe_times: ranges.collect::<Vec<_>>().try_into().ok(),
            probe_extremes: PROBE_TIMES.into_iter().map_while(extremes).collect::<Vec<_>>().try_into().ok(),
            waited: disturbance.as_ref().map_or(0.0, |it| it.waited.clamp(0.0, Interference::THRESHOLD)),
            is_busy: disturbance.map_or_else(is_loaded, Disturbance::is_busy),
            is_virtual: run.start().machine.is_virtual,
        }
    }

    pub fn has_probe(&self) -> bool {
        self.probe_times.is_some()
    }

    /// These conditions with the speed of `other`, for when the published speed is unknown or beside the point.
    pub fn with_speed_of(self, other: &Self) -> Self {
        Self { waited: self.waited, is_busy: self.is_busy, ..*other }
    }

    /// For each of [`PROBE_TIMES`], the range of its ratio to the published one.
    pub fn probe_ratios(&self, published: &Self) -> Option<[Interval; 4]> {
        let (new, old) = self.probe_times.zip(published.probe_times)?;
        // The host slows each core of a virtual machine on its own, and the scheduler can't tell which. A program may
        // therefore have had the fastest core in one run, and the slowest in the other.
        let [new, old] = [new, old].map(|times @ [compute, memory, fastest, slowest]| {
            let any_core = Interval { low: fastest.low, high: slowest.high };
            if published.is_virtual { [compute, memory, any_core, any_core] } else { times }
        });
        Some(std::array::from_fn(|part| Interval {
            low: new[part].low / old[part].high,
            high: new[part].high / old[part].low,
        }))
    }

    /// The range that covers 1 and all of [`probe_ratios`](Self::probe_ratios).
    pub fn speed_factors(&self, published: &Self) -> Interval {
        let ratios = self.probe_ratios(published).into_iter().flatten();
        let low = ratios.clone().map(|ratio| ratio.low).fold(1.0, f64::min);
        Interval { low, high: ratios.map(|ratio| ratio.high).fold(1.0, f64::max) }
    }

    /// Like [`speed_factors`](Self::speed_factors), for a figure whose samples lie within a factor of `spread` of each
    /// other in each run. They show how much the program feels the changes of speed that happened during those runs.
    /// Only a change beyond those, or a change of the clock, can have had its full effect.
    fn speed_factors_within(&self, published: &Self, spread: f64) -> Interval {
        let full = self.speed_factors(published);
        let Some((new, old)) = self.probe_extremes.zip(published.probe_extremes) else { return full };
        let clock = new[0].low.min(new[2].low) / old[0].low.min(old[2].low);
        let other_core = [(&new[2], &old[3]), (&new[3], &old[2])].into_iter().filter(|_| published.is_virtual);
        let pairs = new.iter().zip(&old).chain(other_core);
        let low = pairs.clone().map(|(new, old)| new.high / old.low).fold(clock.min(1.0), f64::min);
        let high = pairs.map(|(new, old)| new.low / old.high).fold(clock.max(1.0), f64::max);
        Interval { low: full.low.max(low / spread), high: full.high.min(high * spread) }
    }
}

/// The range of factors by which the machine alone can have multiplied a point's time.
#[derive(Debug, Clone, Copy)]
pub struct MachineEffect {
    pub factors: Interval,
    /// What makes the range unbounded, if anything does.
    pub disturbance: Option<Reason>,
}

impl MachineEffect {
    /// `spread` is the largest ratio between two samples of one run, if the effect is wanted for one figure.
    pub fn between(old: &Conditions, new: &Conditions, lacks_cores: bool, spread: Option<f64>) -> Self {
        let speed = spread.map_or_else(|| new.speed_factors(old), |spread| new.speed_factors_within(old, spread));
        let (low, high) = (speed.low * (1.0 - old.waited), speed.high / (1.0 - new.waited));
        let causes =
            [(lacks_cores, Reason::FewerCores), (new.is_busy, Reason::Busy), (old.is_busy, Reason::PublishedBusy)];
        Self {
            factors: Interval {
                low: if old.is_busy { UNBOUNDED.recip() } else { low.max(UNBOUNDED.recip()) },
                high: if lacks_cores || new.is_busy { UNBOUNDED } else { high.min(UNBOUNDED) },
            },
            disturbance: causes.into_iter().find(|(applies, _)| *applies).map(|(_, reason)| reason),
        }
    }

    /// The effect that allows for both.
    pub fn union(self, other: Self) -> Self {
        let (ours, theirs) = (self.factors, other.factors);
        Self {
            factors: Interval { low: ours.low.min(theirs.low), high: ours.high.max(theirs.high) },
            disturbance: self.disturbance.into_iter().chain(other.disturbance).min(),
        }
    }

    pub fn may_slow_without_bound(&self) -> bool {
        self.factors.high >= UNBOUNDED
    }

    /// The reason to give when this effect explains a change. `is_slower` is the change's direction, if it has one.
    pub fn reason(&self, is_slower: Option<bool>) -> Reason {
        let Interval { low, high } = self.factors;
        match is_slower {
            Some(true) => self.disturbance.filter(|_| self.may_slow_without_bound()).unwrap_or(Reason::Slower),
            Some(false) if low <= UNBOUNDED.recip() => Reason::PublishedBusy,
            Some(false) => Reason::Faster,
            None => self.disturbance.unwrap_or(if low * high >= 1.0 { Reason::Slower } else { Reason::Faster }),
        }
    }
}
