//! A point while it is being measured. A [`Trial`] has its state and its readings so far, and a [`Candidate`] joins the
//! trials that tuning judges together.

mod candidate;

use std::sync::Arc;

pub use self::candidate::{Baselines, Candidate};
use super::loaded::PlannedPoint;
use crate::config::experiment::{Case, Goal, Range, Repeat};
use crate::math::stats;
use crate::model::{Key, Phase, StopReason};

/// The stage of a run that samples belong to. The samples of one stage never count in another.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Stage {
    Explore,
    /// The backend's sample indices go on from `first_index`, so that they repeat none from the exploration.
    Final {
        id: Key,
        first_index: u32,
    },
}

impl Stage {
    pub fn phase(self) -> Phase {
        if self == Self::Explore { Phase::Explore } else { Phase::Final }
    }

    /// The id of a final stage. The exploration has none.
    pub fn id(self) -> Option<Key> {
        if let Self::Final { id, .. } = self { Some(id) } else { None }
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum TrialState {
    /// It needs more samples.
    Active,
    Stopped(StopReason),
    /// It failed in this phase, which need not be that of the current stage.
    Failed(Phase),
}

/// The values of one sample that stopping and ranking go by.
#[derive(Debug, Clone)]
pub struct Evaluation {
    /// The value of the primary metric.
    pub primary: f64,
    /// The value of each of the goal's metrics. One that only a limit reads may be NaN.
    pub figures: Vec<f64>,
}

/// A point in one stage, with the readings that it has in that stage.
#[derive(Debug)]
pub struct Trial {
    pub planned: Arc<PlannedPoint>,
    /// The key of its problem.
    pub problem: Key,
    /// The key of its problem's group.
    pub group: Key,
    /// A key that it shares with the trials of the same setting in the group's other problems.
    pub setting: Key,
    pub state: TrialState,
    /// The readings of the primary metric, in the order taken.
    pub readings: Vec<f64>,
    /// The readings of the first objective, in the order taken.
    pub scores: Vec<f64>,
    /// The same for each further metric of the goal.
    other_readings: Vec<Vec<f64>>,
    /// The goal's metrics in the last warm-up before the first sample.
    warmup_figures: Vec<f64>,
    /// The seconds that its samples have taken, without warm-ups.
    pub seconds_spent: f64,
    /// The seconds spent on restarting its worker since its last sample. They count towards its next one.
    pub setup_seconds: f64,
    /// The round of its next sample.
    pub round: u32,
    /// Whether it has been prepared and warmed up since it was last released.
    pub is_warm: bool,
    /// Whether some of its readings were taken on another device than this job's.
    pub has_foreign_readings: bool,
    /// `readings`, kept sorted because their precision is tested after every sample.
    sorted_readings: Vec<f64>,
    /// The seconds taken by the warm-up that gave `warmup_figures`.
    warmup_seconds: Option<f64>,
}

impl Trial {
    pub fn new(planned: Arc<PlannedPoint>, problem: Key) -> Self {
        let Case { experiment, point, .. } = &planned.case;
        let (layout, other_metrics) = (&experiment.layout, experiment.goal.metrics.len().saturating_sub(1));
        let (group, setting) = if layout.across.is_empty() {
            (problem, planned.key)
        } else {
            let values = layout.params.iter().zip(point.iter()).filter(|(name, _)| !layout.across.contains(name));
            (Key::of(&experiment.group_of(point)), Key::of(&Vec::from_iter(values.map(|(_, it)| it.match_key()))))
        };
        Self {
            planned,
            problem,
            group,
            setting,
            state: TrialState::Active,
            readings: Vec::new(),
            scores: Vec::new(),
            other_readings: vec![Vec::new(); other_metrics],
            warmup_figures: Vec::new(),
            seconds_spent: 0.0,
            setup_seconds: 0.0,
            round: 0,
            is_warm: false,
            has_foreign_readings: false,
            sorted_readings: Vec::new(),
            warmup_seconds: None,
        }
    }

    pub fn case(&self) -> &Case {
        &self.planned.case
    }

    pub fn goal(&self) -> &Goal {
        &self.case().experiment.goal
    }

    /// Makes the trial active again, unless it has failed.
    pub fn reopened(self) -> Self {
        if self.has_failed() { self } else { Self { state: TrialState::Active, ..self } }
    }

    pub fn is_active(&self) -> bool {
        self.state == TrialState::Active
    }

    pub fn has_failed(&self) -> bool {
        matches!(self.state, TrialState::Failed(_))
    }

    /// Adds a sample that took `seconds`. A warm-up after the first sample is ignored: resuming adds such warm-ups,
    /// and a resumed run must decide by the same readings as an uninterrupted one.
    pub fn add(&mut self, phase: Phase, round: u32, Evaluation { primary, figures }: Evaluation, seconds: f64) {
        if phase != Phase::Warmup {
            self.sorted_readings.insert(self.sorted_readings.partition_point(|known| *known < primary), primary);
            self.readings.push(primary);
            for (readings, figure) in [&mut self.scores].into_iter().chain(&mut self.other_readings).zip(figures) {
                readings.extend(Some(figure).filter(|figure| !figure.is_nan()));
            }
            self.seconds_spent += seconds;
            self.round = self.round.max(round.saturating_add(1));
        } else if self.readings.is_empty() {
            self.warmup_seconds = figures.first().map(|_| seconds);
            self.warmup_figures = figures;
        }
    }

    /// Whether it has `repeat.max` samples, or has `repeat.min` and has reached the time limit or the precision.
    pub fn has_enough(&self, repeat: &Repeat) -> bool {
        let (count, is_out_of_time) = (self.readings.len() as u32, self.seconds_spent >= repeat.time.as_secs_f64());
        count >= repeat.max || (count >= repeat.min && (is_out_of_time || self.is_precise(repeat.precision)))
    }

    /// Whether the primary metric is known to this precision, and with several objectives each of those too.
    fn is_precise(&self, precision: f64) -> bool {
        let mut objectives = (0..self.goal().directions.len()).filter(|_| self.goal().has_front());
        stats::is_precise(&self.sorted_readings, precision)
            && objectives.all(|it| stats::is_precise(&stats::sorted(self.values(it).iter().copied()), precision))
    }

    /// The readings of the goal's metric with this index, in the order taken.
    pub fn values(&self, metric: usize) -> &[f64] {
        metric.checked_sub(1).map_or(&self.scores, |other| &self.other_readings[other])
    }

    pub fn warmup(&self, metric: usize) -> Option<f64> {
        self.warmup_figures.get(metric).copied().filter(|figure| !figure.is_nan())
    }

    pub fn median(&self, metric: usize) -> Option<f64> {
        stats::median(&stats::sorted(self.values(metric).iter().copied()))
    }

    /// The median, or the warm-up's reading until there is a sample.
    pub fn latest_estimate(&self, metric: usize) -> Option<f64> {
        self.median(metric).or(self.warmup(metric))
    }

    /// The latest estimate of each of the goal's metrics, in the form that limits are tested on.
    pub fn medians(&self) -> Vec<Range> {
        (0..self.goal().metrics.len()).map(|metric| self.latest_estimate(metric).map(|it| (it, it))).collect()
    }

    /// The mean time of a sample. Until there is one, the warm-up stands in for it.
    pub fn seconds_per_sample(&self) -> Option<f64> {
        let count = self.readings.len();
        if count == 0 { self.warmup_seconds } else { Some(self.seconds_spent / count as f64) }
    }

    /// Estimates how many more samples and warm-ups it needs. Past the minimum, the count is assumed to double.
    pub fn samples_left(&self, repeat: &Repeat) -> u64 {
        let (count, time) = (self.readings.len() as u32, repeat.time.as_secs_f64());
        let affordable = self.seconds_per_sample().map_or(0, |seconds| (time / seconds.max(1e-9)).ceil() as u32);
        let expected = if count < repeat.min { repeat.min } else { affordable.min(count * 2) };
        let warmups = if self.is_warm { 0 } else { self.case().measure.warmup };
        u64::from(expected.min(repeat.max).saturating_sub(count).max(1)) + u64::from(warmups)
    }
}
