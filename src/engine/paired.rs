//! Compares pairs of points by measuring both sides in the same shuffled rounds, until each pair has a verdict.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::event::{Event, Observer};
use super::loaded::{LoadedExperiment, PlannedPoint};
use super::options::RunOptions;
use super::recorder::Recorder;
use super::rounds::{StoppingRule, run_rounds};
use super::sampler::Sampler;
use super::trial::{Stage, Trial};
use crate::config::experiment::Repeat;
use crate::math::stats::{SignificanceTest, TestResult, VerdictRule};
use crate::model::{InvocationStart, Key, Point, Result, Side, StopReason};
use crate::results::run::{Run, busy_warning};

/// The number of rounds for a test that isn't sequential.
const FIXED_ROUNDS: u32 = 20;

/// How pairs are tested, and how long that may take.
#[derive(Debug, Clone, Copy)]
pub struct ComparisonOptions {
    pub rule: VerdictRule,
    /// The most rounds of a sequential test.
    pub max_rounds: u32,
    /// The time limit of a sequential test, for the samples of all pairs together.
    pub max_time: Duration,
    /// Whether the comparison decides a promotion to the store. It then compares the objective in place of the primary
    /// metric, and a pair is decided as soon as a gain is ruled out.
    pub for_promotion: bool,
}

/// Two points to compare. Without an old point, the new one is only verified and measured.
pub struct Pair {
    pub old: Option<Point>,
    pub new: Point,
}

/// The test's result for one pair, and each side's readings in the order taken. A side that failed has no readings.
#[derive(Debug)]
pub struct PairResult {
    pub judgement: TestResult,
    pub old: Vec<f64>,
    pub new: Vec<f64>,
}

/// Stops both sides of a pair in the same round, once the test has a verdict on the pair or a limit is reached.
struct ComparisonRule {
    options: ComparisonOptions,
    /// The indices of each pair's old and new trials.
    pairs: Vec<(Option<usize>, usize)>,
    /// The fewest rounds in which a sequential test of this many pairs can reach a verdict.
    min_rounds: u32,
    /// The points that need more samples.
    unfinished: HashSet<Key>,
}

impl ComparisonRule {
    /// The old and the new readings of each pair.
    fn readings<'t>(&self, trials: &'t [Trial]) -> Vec<(&'t [f64], &'t [f64])> {
        let of = |index: Option<usize>| match index.map(|index| &trials[index]).filter(|trial| !trial.has_failed()) {
            Some(trial) if self.options.for_promotion => &trial.scores[..],
            Some(trial) => &trial.readings,
            None => &[],
        };
        self.pairs.iter().map(|(old, new)| (of(*old), of(Some(*new)))).collect()
    }

    fn results(&self, trials: &[Trial]) -> Vec<PairResult> {
        let readings = self.readings(trials);
        let judged = self.options.rule.compare(readings.iter().copied()).into_iter().zip(readings);
        judged.map(|(judgement, (old, new))| PairResult { judgement, old: old.into(), new: new.into() }).collect()
    }
}

impl StoppingRule for ComparisonRule {
    fn update(&mut self, trials: &[Trial]) {
        let ComparisonOptions { rule, for_promotion, .. } = self.options;
        let seconds_spent: f64 = trials.iter().map(|trial| trial.seconds_spent).sum();
        let is_out_of_time = seconds_spent >= self.options.max_time.as_secs_f64();
        self.unfinished.clear();
        for ((old, new), judgement) in self.pairs.iter().zip(rule.compare(self.readings(trials))) {
            let sides = || old.iter().chain([new]).map(|index| &trials[*index]).filter(|trial| !trial.has_failed());
            let rounds = sides().map(|trial| trial.round).min().unwrap_or(u32::MAX);
            let is_decided = if sides().count() < 2 {
                rounds >= Repeat::FINAL.min
            } else {
                rule.test == SignificanceTest::Sequential
                    && (rule.is_settled(&judgement, for_promotion) || (is_out_of_time && rounds >= self.min_rounds))
            };
            // A resumed run may find one side a sample ahead. The other catches up even if the pair is decided.
            let needs_more = |trial: &&Trial| !is_decided || sides().any(|other| other.round > trial.round);
            self.unfinished.extend(sides().filter(needs_more).map(|trial| trial.planned.key));
        }
    }

    fn should_stop(&self, trial: &Trial) -> Option<StopReason> {
        (!self.unfinished.contains(&trial.planned.key) || trial.round >= self.repeat(trial).max)
            .then_some(StopReason::Done)
    }

    fn repeat(&self, _: &Trial) -> Repeat {
        let (min, max) = match self.options.rule.test {
            SignificanceTest::Sequential => (self.min_rounds, self.options.max_rounds.max(self.min_rounds)),
            _ => (FIXED_ROUNDS, FIXED_ROUNDS),
        };
        Repeat { min, max, time: self.options.max_time / (2 * self.pairs.len() as u32), ..Repeat::FINAL }
    }

    fn needs_fresh_workers(&self) -> bool {
        true
    }
}

/// A comparison of two revisions of an experiment, or of tuned settings with those that they would replace.
pub struct PairedComparison<'a> {
    pub loaded: &'a mut LoadedExperiment,
    /// Measures the old points, if they run other code.
    pub old: Option<&'a mut LoadedExperiment>,
    pub pairs: Vec<Pair>,
    pub options: ComparisonOptions,
}

impl PairedComparison<'_> {
    /// Returns a result for each pair. `folder` gives the run's folder, once every point has been checked.
    pub fn run(
        mut self,
        run_options: &RunOptions,
        folder: impl FnOnce() -> Result<PathBuf>,
        observer: &dyn Observer,
    ) -> Result<Vec<PairResult>> {
        let (mut points, mut pairs) = (Vec::new(), Vec::new());
        for Pair { old, new } in std::mem::take(&mut self.pairs) {
            let (new, old_index) = (self.identify(new, Side::New, None)?, old.is_some().then_some(points.len()));
            // Both sides get the same context. Otherwise their samples of a round might be far apart in time.
            points.extend(old.map(|old| self.identify(old, Side::Old, new.context)).transpose()?);
            pairs.push((old_index, points.len()));
            points.push(new);
        }
        self.add_baselines(&mut points)?;

        let folder = folder()?;
        let mut recorder = Recorder::open(&self.loaded.experiment, run_options, &folder, observer)?;
        // The threshold is recorded so that a later report gives the same verdicts.
        let (against, threshold) =
            (self.old.as_ref().and_then(|old| old.revision.clone()), Some(self.options.rule.threshold));
        let start = InvocationStart { against, threshold, ..recorder.start_record(self.loaded)? };
        recorder.begin(self.loaded, &points, start)?;
        observer.on_event(Event::Started { points: Some(pairs.len()), kept_samples: recorder.history().samples.len() });

        let has_old_code = self.old.is_some();
        let mut sampler = Sampler::new(self.loaded, self.old, recorder, run_options, observer);
        let mut load = |planned: &Arc<PlannedPoint>| {
            // Sides that run different code count as different problems, so that each has its own baseline.
            let problem =
                (planned.case.experiment.problem_of(&planned.case.point), planned.side.filter(|_| has_old_code));
            sampler.load_trial(planned, Key::of(&problem), Stage::Explore).reopened()
        };
        // Loading the baselines first gives the formulas their readings, which replaying the other points needs.
        points.iter().filter(|planned| planned.baseline).for_each(|planned| drop(load(planned)));
        let mut trials: Vec<Trial> = points.iter().map(load).collect();
        let min_rounds = SignificanceTest::Sequential.samples_needed(pairs.len()) as u32;
        let mut rule = ComparisonRule { options: self.options, pairs, min_rounds, unfinished: HashSet::new() };
        sampler.build(&trials)?;
        sampler.estimate().start_group(0, trials.len());
        let result = run_rounds(&mut sampler, &mut trials, Stage::Explore, &mut rule);
        sampler.finish(result)?;
        // Shared rounds give both sides the same load, but one side may suffer more from it.
        if let Some(warning) = Run::open(&folder).ok().as_ref().and_then(busy_warning) {
            observer.on_event(Event::Warning(&warning));
        }
        Ok(rule.results(&trials))
    }

    /// Identifies a point on one side. The side is hashed into its keys, so that even identical points on the two sides
    /// share no samples and no launch.
    fn identify(&mut self, point: Point, side: Side, context: Option<Key>) -> Result<Arc<PlannedPoint>> {
        let loaded = self.old.as_deref_mut().filter(|_| side == Side::Old).unwrap_or(self.loaded);
        let is_baseline = loaded.experiment.baseline_for_point(&point)?.is_some_and(|baseline| baseline == point);
        let planned = loaded.identify(point, is_baseline)?;
        let with_side = |key: Key| Key::of(&(key, side, &loaded.revision));
        let (key, launch, context) =
            (with_side(planned.key), planned.launch.map(with_side), context.or(planned.context));
        Ok(Arc::new(PlannedPoint { key, launch, context, side: Some(side), ..planned }))
    }

    /// Adds the baselines that formulas or checks read and that are in no pair. Each is measured once.
    fn add_baselines(&mut self, points: &mut Vec<Arc<PlannedPoint>>) -> Result<()> {
        if !self.loaded.experiment.needs_baseline() {
            return Ok(());
        }
        for index in 0..points.len() {
            if let Some(baseline) = self.loaded.experiment.baseline_for_point(&points[index].case.point)?
                && points.iter().all(|known| known.case.point != baseline)
            {
                points.push(self.identify(baseline, Side::New, None)?);
            }
        }
        Ok(())
    }
}
