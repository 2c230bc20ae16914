//! When to stop exploring a point: once it has enough samples or, in a race, once it can't win.
//! Scores are compared as logarithms, turned so that less is better.

use std::collections::HashMap;
use std::time::Duration;

use super::rounds::StoppingRule;
use super::trial::Trial;
use crate::config::experiment::{Experiment, Repeat};
use crate::config::expr::Expr;
use crate::math::stats;
use crate::model::Metric;
use crate::model::{Better, Key, Stopped};

/// A point must trail by this many standard errors to be dropped.
const CONFIDENCE: f64 = 3.0;
/// A sample is cut at this multiple of the leader's.
const CUT_AT: f64 = 3.0;
/// The fewest differences between readings that noise is estimated from.
const NOISE_NEEDS: usize = 5;
const NOISE_KEEPS: usize = 1_000;

/// The state of one problem's race.
#[derive(Debug, Clone, Default)]
pub struct Field {
    leader: Option<Leader>,
    /// Distances between successive samples of a point, and between a warm-up and a first sample.
    steps: [Vec<f64>; 2],
}

#[derive(Debug, Clone, Copy)]
struct Leader {
    level: f64,
    cost: f64,
}

impl Field {
    pub fn add(&mut self, entrant: &Trial, better: Better) {
        if entrant.has_failed() {
            return;
        }
        let warmup = entrant.warmup.map(|(score, _)| score);
        if let Some((level, cost)) =
            entrant.score().or(warmup).and_then(|score| level(score, better)).zip(entrant.cost())
            && self.leader.is_none_or(|leader| level < leader.level)
        {
            self.leader = Some(Leader { level, cost });
        }
        let step = |a: f64, b: f64| Some((a / b).ln().abs()).filter(|step| step.is_finite());
        self.steps[0].extend(entrant.scores.windows(2).take(8).filter_map(|pair| step(pair[0], pair[1])));
        // A warm-up shares its seed with the first sample, so their being equal says nothing of the noise.
        self.steps[1].extend(
            warmup
                .zip(entrant.scores.first())
                .and_then(|(warmup, first)| step(warmup, *first))
                .filter(|step| *step > 0.0),
        );
        self.steps.iter_mut().for_each(|steps| steps.truncate(NOISE_KEEPS));
    }

    /// The standard deviation of a reading. Outliers don't move it, and few readings widen it.
    pub fn noise(&self) -> Option<f64> {
        const MEDIAN_STEP_IN_DEVIATIONS: f64 = 0.954;
        let steps = self.steps.iter().find(|steps| steps.len() >= NOISE_NEEDS)?;
        Some(
            stats::median(&stats::sorted(steps.iter().copied()))? / MEDIAN_STEP_IN_DEVIATIONS
                * (1.0 + 4.0 / steps.len() as f64),
        )
    }

    /// How far a point is behind the leader, giving it the benefit of the doubt.
    pub fn gap(&self, entrant: &Trial, better: Better) -> Option<f64> {
        // Interference only ever slows a sample, so a point with few is judged by its best.
        let readings = entrant.scores.iter().copied().chain(entrant.warmup.map(|(score, _)| score));
        let score = if entrant.scores.len() < 3 {
            readings.min_by(|a, b| better.loss(*a).total_cmp(&better.loss(*b)))
        } else {
            entrant.score()
        };
        Some(level(score?, better)? - self.leader?.level)
    }
}

/// How far behind a point with `samples` samples can be by chance.
pub fn margin(noise: f64, samples: usize) -> f64 {
    CONFIDENCE * noise * (2.0 / samples as f64).sqrt()
}

fn level(score: f64, better: Better) -> Option<f64> {
    (score > 0.0).then(|| better.loss(score.ln()))
}

#[derive(Default)]
pub struct Pruner {
    /// Set where points race.
    better: Option<Better>,
    /// Whether a longer sample is a sign of a worse score.
    is_timed: bool,
    /// By problem, what groups that are over have shown.
    earlier: HashMap<Key, Field>,
    fields: HashMap<Key, (Field, Option<f64>)>,
}

impl Pruner {
    pub fn new(experiment: &Experiment) -> Self {
        let Some(goal) = experiment.layout.goal.as_ref().filter(|_| experiment.search.races()) else {
            return Self::default();
        };
        let layout = &experiment.layout;
        let is_duration = |name: &str| layout.metric(name).is_some_and(Metric::is_duration);
        let is_timed = layout.goal_metric().is_some_and(|metric| {
            let formula = metric.expr.as_deref().and_then(|text| Expr::parse(text).ok());
            match goal.better {
                Better::Lower => metric.is_duration(),
                Better::Higher => metric.is_rate() || formula.is_some_and(|formula| formula.names().any(is_duration)),
            }
        });
        Self { better: Some(goal.better), is_timed, ..Self::default() }
    }

    pub fn races(&self) -> bool {
        self.better.is_some()
    }

    /// Keeps what a finished group showed, for the groups of its problems that follow.
    pub fn remember(&mut self, entrants: &[Trial]) {
        let Some(better) = self.better else { return };
        entrants.iter().for_each(|entrant| self.earlier.entry(entrant.problem).or_default().add(entrant, better));
    }

    /// For a point that may be dropped: its gap, its problem's field and the noise there.
    fn standing(&self, entrant: &Trial) -> Option<(f64, &Field, Option<f64>)> {
        let (field, noise) = self.fields.get(&entrant.problem).filter(|_| !entrant.planned.baseline)?;
        Some((field.gap(entrant, self.better?)?, field, *noise))
    }
}

impl StoppingRule for Pruner {
    fn review(&mut self, entrants: &[Trial]) {
        let Some(better) = self.better else { return };
        let mut fields = HashMap::new();
        for entrant in entrants {
            fields
                .entry(entrant.problem)
                .or_insert_with(|| self.earlier.get(&entrant.problem).cloned().unwrap_or_default())
                .add(entrant, better);
        }
        self.fields = fields.into_iter().map(|(problem, field)| (problem, (field.clone(), field.noise()))).collect();
    }

    fn verdict(&self, entrant: &Trial) -> Option<Stopped> {
        if entrant.has_enough(&self.repeat(entrant)) {
            return Some(Stopped::Done);
        }
        let (gap, _, noise) = self.standing(entrant).filter(|_| !entrant.scores.is_empty())?;
        (gap > margin(noise?, entrant.scores.len())).then_some(Stopped::Raced)
    }

    fn repeat(&self, entrant: &Trial) -> Repeat {
        entrant.planned.case.measure.repeat
    }

    fn cutoff(&self, entrant: &Trial) -> Option<Duration> {
        // An earlier reading must agree, so that neither a hiccup nor more work in a sample cuts it.
        let (_, field, _) = self.standing(entrant).filter(|(gap, ..)| self.is_timed && *gap > 2_f64.ln())?;
        field.leader.map(|leader| Duration::from_secs_f64(leader.cost * CUT_AT))
    }
}
