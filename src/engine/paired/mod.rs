//! Compares pairs of points by measuring both sides in the same shuffled rounds, until each pair has a verdict.
//!
//! [`PairedComparison`] does the measuring, `ComparisonRule` says when to stop, and a [`SideCheck`] can refuse a side.

mod rule;
mod side_check;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

pub use self::rule::{ComparisonOptions, Limit, PairResult};
use self::rule::{ComparisonRule, PairIndices};
pub use self::side_check::{SideCheck, SideChecks, Step};
use super::event::{Event, Observer};
use super::loaded::{LoadedExperiment, PlannedPoint};
use super::options::RunOptions;
use super::recorder::Recorder;
use super::rounds::run_rounds;
use super::sampler::Sampler;
use super::trial::{Stage, Trial, TrialState};
use crate::model::{Bindings, InvocationStart, Key, Point, PointRecord, Record, Result, Side};
use crate::results::run::{Run, busy_warning};

/// Starts a warning of the old side's backend.
pub const OLD_WARNING: &str = "on the old side: ";

/// Two points to compare. Without an old point, the new one is only verified and measured.
pub struct Pair {
    pub old: Option<Point>,
    pub new: Point,
}

/// A comparison of two revisions of an experiment, or of tuned settings with those that they would replace.
pub struct PairedComparison<'a> {
    pub loaded: &'a mut LoadedExperiment,
    /// Measures the old points, if they run other code. It may have another experiment file.
    pub old: Option<&'a mut LoadedExperiment>,
    pub pairs: Vec<Pair>,
    pub options: ComparisonOptions,
}

impl PairedComparison<'_> {
    /// Returns a result for each pair. `folder` gives the run's folder, once every point has been checked.
    pub fn run(
        self,
        run_options: &RunOptions,
        folder: impl FnOnce() -> Result<PathBuf>,
        observer: &dyn Observer,
    ) -> Result<Vec<PairResult>> {
        self.run_checked(Vec::new(), SideChecks::default(), run_options, folder, observer)
    }

    /// As [`run`](Self::run), with a check on each side. The points of `only_old` have no new side, and their results
    /// follow those of the pairs.
    pub fn run_checked(
        mut self,
        only_old: Vec<Point>,
        mut checks: SideChecks<'_>,
        run_options: &RunOptions,
        folder: impl FnOnce() -> Result<PathBuf>,
        observer: &dyn Observer,
    ) -> Result<Vec<PairResult>> {
        let (mut points, pairs) = self.plan(only_old)?;
        if let Some(changes) = checks.changes {
            points.iter_mut().filter_map(Arc::get_mut).for_each(|it| it.key = Key::of(&(it.key, changes)));
        }
        let folder = folder()?;
        let mut recorder = Recorder::open(&self.loaded.experiment, run_options, &folder, observer)?;
        // The threshold is recorded so that a later report gives the same verdicts.
        let (against, threshold) =
            (self.old.as_ref().and_then(|old| old.revision.clone()), Some(self.options.rule.threshold));
        let start = InvocationStart { against, threshold, ..recorder.start_record(self.loaded)? };
        recorder.record(self.point_records(&points, &pairs, start.invocation))?;
        recorder.begin(self.loaded, &points[..0], start)?;
        observer.on_event(Event::Started { points: Some(pairs.len()), kept_samples: recorder.history().samples.len() });
        // A check must not take runner's own reading of the inputs for that of a side.
        self.old.iter_mut().for_each(|old| old.files.hash_new_inputs());

        let has_old_code = self.old.is_some();
        let mut sampler = Sampler::new(self.loaded, self.old.as_deref_mut(), recorder, run_options, observer);
        let mut load = |planned: &Arc<PlannedPoint>| {
            // Sides that run different code count as different problems, so that each has its own baseline.
            let problem =
                (planned.case.experiment.problem_of(&planned.case.point), planned.side.filter(|_| has_old_code));
            sampler.load_trial(planned, Key::of(&problem), Stage::Explore).reopened()
        };
        // Loading the baselines first gives the formulas their readings, which replaying the other points needs.
        points.iter().filter(|planned| planned.baseline).for_each(|planned| drop(load(planned)));
        let mut trials: Vec<Trial> = points.iter().map(load).collect();
        let mut rule = ComparisonRule::new(self.options, pairs, &trials);
        let has_work = trials.iter().any(|trial| rule.needs_samples(trial));
        match has_work {
            true if has_old_code => checks.build(&mut sampler, &trials)?,
            true => sampler.build(&trials)?,
            false => {}
        }
        rule.start_clock();
        sampler.estimate().start_group(0, trials.len());
        let launched = if has_work { checks.launch(&mut sampler, &mut trials) } else { Ok(()) };
        let result = launched.and_then(|()| run_until_settled(&mut sampler, &mut trials, &mut rule));
        sampler.finish(result)?;
        if let Some(old) = &mut self.old {
            old.backend.finish();
            old.take_warnings()
                .iter()
                .for_each(|text| observer.on_event(Event::Warning(&format!("{OLD_WARNING}{text}"))));
        }
        let run = Run::open(&folder)?;
        // Shared rounds give both sides the same load, but one side may suffer more from it.
        busy_warning(&run).iter().for_each(|warning| observer.on_event(Event::Warning(warning)));
        let failures: HashMap<Key, _> = run.points().iter().map(|point| (point.key, &point.failure)).collect();
        Ok(rule.results(&trials, |trial| (*failures.get(&trial.planned.key)?).clone()))
    }

    /// Identifies all points, and says which of them form the pairs.
    fn plan(&mut self, only_old: Vec<Point>) -> Result<(Vec<Arc<PlannedPoint>>, Vec<PairIndices>)> {
        let (mut points, mut pairs) = (Vec::new(), Vec::new());
        for Pair { old, new } in std::mem::take(&mut self.pairs) {
            let (new, old_index) = (self.identify(new, Side::New, None)?, old.is_some().then_some(points.len()));
            // Both sides get the same context. Otherwise their samples of a round might be far apart in time.
            points.extend(old.map(|old| self.identify(old, Side::Old, new.context)).transpose()?);
            pairs.push([old_index, Some(points.len())]);
            points.push(new);
        }
        for old in only_old {
            pairs.push([Some(points.len()), None]);
            points.push(self.identify(old, Side::Old, None)?);
        }
        self.add_baselines(&mut points).map(|()| (points, pairs))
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
        let has_old_code = self.old.is_some();
        let runs_new_code = |planned: &PlannedPoint| !has_old_code || planned.side == Some(Side::New);
        for index in 0..points.len() {
            if runs_new_code(&points[index])
                && let Some(baseline) = self.loaded.experiment.baseline_for_point(&points[index].case.point)?
                && points.iter().all(|known| !runs_new_code(known) || known.case.point != baseline)
            {
                points.push(self.identify(baseline, Side::New, None)?);
            }
        }
        Ok(())
    }

    /// Declares the points. A run has one set of columns, the new side's, so the point of an old revision is recorded
    /// with the values of its partner. If it has none, it gets an empty text for each name that its own file lacks.
    fn point_records(&self, points: &[Arc<PlannedPoint>], pairs: &[PairIndices], invocation: u32) -> Vec<Record> {
        let partners: HashMap<usize, usize> =
            pairs.iter().filter(|_| self.old.is_some()).filter_map(|[old, new]| old.zip(*new)).collect();
        let record = |(index, planned): (usize, &Arc<PlannedPoint>)| {
            let case = &points[*partners.get(&index).unwrap_or(&index)].case;
            let value = |name: &String| (name.clone(), case.get(name).cloned().unwrap_or_else(|| "".into()));
            let values: Bindings = self.loaded.experiment.grid.names().iter().map(value).collect();
            let PlannedPoint { key, baseline, side, position, .. } = **planned;
            Record::Point(PointRecord { invocation, key, values, baseline, side, position })
        };
        points.iter().enumerate().map(record).collect()
    }
}

/// Runs rounds until no pair needs more. Holm's correction makes each verdict depend on the others, so a pair that has
/// stopped may lose its verdict again, and is then measured further.
fn run_until_settled(sampler: &mut Sampler, trials: &mut [Trial], rule: &mut ComparisonRule) -> Result<()> {
    loop {
        run_rounds(sampler, trials, Stage::Explore, rule)?;
        let unsettled = trials.iter_mut().filter(|trial| rule.needs_samples(trial) && !trial.has_failed());
        if unsettled.map(|trial| trial.state = TrialState::Active).count() == 0 {
            return Ok(());
        }
    }
}
