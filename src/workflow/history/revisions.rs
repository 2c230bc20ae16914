//! Checks out the commits of a range, and measures them in the subfolders of one folder.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::commits::CommitRange;
use super::messages::Messages;
use crate::backend::Registry;
use crate::config::experiment::Experiment;
use crate::engine::{
    ComparisonOptions, LoadedExperiment, Observer, PairResult, RevisionRun, RunOptions, run_interleaved,
};
use crate::math::stats::{TestResult, Verdict};
use crate::model::{Better, Bindings, Cause, Error, Metric, Point, Result};
use crate::workflow::compare::{Checkout, compare_versions, direction, planned_points};

/// How much of a commit's hash goes into the name of a folder.
const FOLDER_DIGITS: usize = 12;

/// What is to be measured at each commit.
pub struct Workload<'a> {
    /// The experiment as the working tree has it.
    pub working: LoadedExperiment,
    /// The condition of a `--where`.
    pub condition: Option<&'a str>,
    /// Whether every commit runs the working tree's experiment file, and not its own.
    pub same_experiment: bool,
    pub registry: &'a Registry,
}

/// The commits of a range, which are referred to by their indices.
pub struct Revisions<'a> {
    pub range: CommitRange,
    workload: Workload<'a>,
    working_points: Vec<Point>,
    /// Always resumes, because a comparison may be taken up again with more rounds.
    options: RunOptions,
    folder: PathBuf,
    /// Those of the last comparison, of which the next one usually needs one again.
    checkouts: Vec<Revision>,
    /// The commits of which some point has been measured.
    have_run: HashSet<usize>,
    messages: Messages<'a>,
}

struct Revision {
    commit: usize,
    checkout: Checkout,
    points: Vec<Point>,
}

/// The comparison of one point between two commits.
pub(super) struct ComparedPoint {
    pub point: Bindings,
    /// Its verdict is `Missing` if a side failed or lacks the point.
    pub result: TestResult,
    /// Why the old and the new side failed, if they did.
    pub failures: [Option<String>; 2],
}

impl<'a> Revisions<'a> {
    /// `folder` is called once the workload has been checked. Whatever it holds already is not measured again.
    pub fn new(
        range: CommitRange,
        mut workload: Workload<'a>,
        folder: impl FnOnce(&CommitRange) -> Result<PathBuf>,
        observer: &'a dyn Observer,
    ) -> Result<Self> {
        let grid = workload.working.grid_where(workload.condition)?;
        let working_points = planned_points(&workload.working, workload.condition)?;
        working_points.iter().try_for_each(|point| workload.working.check(point.clone()).map(drop))?;
        Ok(Self {
            folder: folder(&range)?,
            range,
            workload,
            working_points,
            options: RunOptions { resume: true, ..RunOptions::fresh(grid) },
            checkouts: Vec::new(),
            have_run: HashSet::new(),
            messages: Messages::new(observer),
        })
    }

    /// The metric of this name, or the primary one.
    pub fn metric(&self, name: Option<&str>) -> Result<Metric> {
        let Experiment { layout, formulas, .. } = &*self.workload.working.experiment;
        let name = name.unwrap_or(&layout.primary_metric);
        let names = layout.metrics.iter().map(|metric| &metric.name);
        if formulas.depends_on_baseline(name, layout) {
            return Err(Error::input(format!(
                "`{name}` is relative to a baseline, so commits can't be compared by it"
            ))
            .help("compare what it is computed from, as with `--set measure.metric=time`"));
        }
        layout.metric(name).cloned().ok_or_else(|| Error::unknown_name("metric", name, names))
    }

    /// The direction in which the primary metric improves. That of a suite's counter is never assumed.
    pub fn direction(&self) -> Result<Better> {
        let working = &self.workload.working;
        if working.is_suite() { Ok(direction(working)?.0) } else { Ok(self.metric(None)?.better.unwrap_or_default()) }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub(super) fn note(&self, commit: usize, text: &str) {
        self.messages.note(&self.range.commits[commit], text);
    }

    /// An inner error is the commit's own fault, such as a file that the experiment names and the commit lacks.
    fn check_out(&self, commit: usize) -> Result<Result<Revision>> {
        let Workload { working, condition, same_experiment, registry } = &self.workload;
        let (id, points) = (&self.range.commits[commit].id, &self.working_points);
        let observer = self.messages.about([&self.range.commits[commit]; 2]);
        let revision = || -> Result<Revision> {
            let mut checkout = if *same_experiment {
                Checkout::new(working, points, id, registry)?
            } else {
                Checkout::with_own_experiment(working, points, id, *condition, registry)?
            };
            // The working tree's file in place of a broken one would bring later changes into this commit.
            if !same_experiment && checkout.loaded.experiment.document.path == working.experiment.document.path {
                return Err(Error::input("its experiment file is invalid, or names a file that the commit lacks")
                    .help("`--same-experiment` uses the working tree's"));
            }
            if !checkout.notes.is_empty() {
                self.messages.note_once(
                    "A commit without the experiment file gets the working tree's, and any file that its commands name \
                     and that the commit lacks.",
                );
            }
            let points = checkout.points(*condition, &observer)?;
            Ok(Revision { commit, checkout, points })
        };
        match revision() {
            Err(error) if error.cause() != Cause::Input => Err(error),
            revision => Ok(revision),
        }
    }

    /// Compares an old and a new commit at all points, or at `only` these.
    pub(super) fn compare(
        &mut self,
        commits: [usize; 2],
        only: Option<&[Bindings]>,
        options: ComparisonOptions,
    ) -> Result<Vec<ComparedPoint>> {
        self.checkouts.retain(|revision| commits.contains(&revision.commit));
        for (side, commit) in commits.into_iter().enumerate() {
            if self.checkouts.iter().all(|revision| revision.commit != commit) {
                match self.check_out(commit)? {
                    Ok(revision) => self.checkouts.push(revision),
                    Err(error) => return Ok(vec![ComparedPoint::unmeasurable(side, error.to_string())]),
                }
            }
        }
        self.checkouts.sort_by_key(|revision| revision.commit);
        let mut compared = self.compare_checkouts(only, options, false)?;
        // The failure of a commit that ran before may be an accident, and would otherwise be replayed for ever.
        let fails_now = |side: usize| compared.iter().any(|point| point.failures[side].is_some());
        if only.is_some() && (0..2).any(|side| self.have_run.contains(&commits[side]) && fails_now(side)) {
            compared = self.compare_checkouts(only, options, true)?;
        }
        if compared.iter().any(|point| point.result.verdict != Verdict::Missing) {
            self.have_run.extend(commits);
        }
        Ok(compared)
    }

    fn compare_checkouts(
        &mut self,
        only: Option<&[Bindings]>,
        options: ComparisonOptions,
        retry_failed: bool,
    ) -> Result<Vec<ComparedPoint>> {
        let [old, new] = &mut self.checkouts[..] else { unreachable!("a comparison has two checkouts") };
        let points = [old.select(only), new.select(only)];
        if let Some(side) = points.iter().position(Vec::is_empty) {
            return Ok(vec![ComparedPoint::unmeasurable(side, "its experiment doesn't have the point".into())]);
        }
        let commits = [old.commit, new.commit].map(|commit| &self.range.commits[commit]);
        let folder = self.folder.join(commits.map(|commit| &commit.id[..FOLDER_DIGITS]).join("-"));
        let (old, new) = (old.checkout.version(&points[0]), new.checkout.version(&points[1]));
        let run_options = RunOptions { retry_failed, ..self.options.clone() };
        let results = compare_versions(old, new, options, &run_options, || Ok(folder), &self.messages.about(commits))?;
        let point = |(point, result): (Bindings, PairResult)| {
            let failures = [result.old_failure, result.new_failure].map(|failure| Some(failure?.reason));
            let verdict = if failures == [None, None] { result.judgement.verdict } else { Verdict::Missing };
            let point = only.into_iter().flatten().find(|wanted| agree(wanted, &point)).cloned().unwrap_or(point);
            ComparedPoint { point, result: TestResult { verdict, ..result.judgement }, failures }
        };
        Ok(results.into_iter().map(point).collect())
    }

    /// Measures commits in shared rounds. Returns the folder of each one's run, unless it has nothing to measure.
    pub(super) fn measure(&self, commits: &[usize], rounds: u32) -> Result<Vec<Option<PathBuf>>> {
        let (mut revisions, mut first_error) = (Vec::new(), None);
        for &commit in commits {
            match self.check_out(commit)? {
                Ok(revision) => revisions.push(revision),
                Err(error) => {
                    self.note(commit, &format!("is skipped: {error}"));
                    first_error.get_or_insert(error);
                }
            }
        }
        if let Some(error) = first_error.filter(|_| revisions.is_empty()) {
            return Err(error);
        }
        let folder = |commit: usize| self.folder.join(&self.range.commits[commit].id[..FOLDER_DIGITS]);
        let is_measured = |commit: &usize| revisions.iter().any(|revision| revision.commit == *commit);
        let folders = commits.iter().map(|commit| is_measured(commit).then(|| folder(*commit))).collect();
        let observers: Vec<_> =
            revisions.iter().map(|it| self.messages.about([&self.range.commits[it.commit]; 2])).collect();
        let runs = revisions.iter_mut().zip(&observers).map(|(Revision { commit, checkout, points }, observer)| {
            let (loaded, check) = (&mut checkout.loaded, &mut checkout.isolation);
            RevisionRun { loaded, check, points: std::mem::take(points), folder: folder(*commit), observer }
        });
        run_interleaved(runs.collect(), rounds, &self.options, self.messages.observer).map(|()| folders)
    }
}

impl Revision {
    fn select(&self, only: Option<&[Bindings]>) -> Vec<Point> {
        let is_wanted = |point: &&Point| {
            let own =
                self.checkout.loaded.experiment.layout.params.iter().cloned().zip(point.iter().cloned()).collect();
            only.is_none_or(|only| only.iter().any(|wanted| agree(wanted, &own)))
        };
        self.points.iter().filter(is_wanted).cloned().collect()
    }
}

/// Whether two points have the same values of the parameters that both have. Commits may differ in their parameters.
fn agree(a: &Bindings, b: &Bindings) -> bool {
    a.iter().all(|(name, value)| b.get(name).is_none_or(|other| other.matches(value)))
}

impl ComparedPoint {
    /// Stands for all the points of a comparison whose old (0) or new (1) side has nothing to measure.
    fn unmeasurable(side: usize, reason: String) -> Self {
        let (old, new, ratio, interval, p_value, p_adjusted) = Default::default();
        let result = TestResult { old, new, ratio, interval, p_value, p_adjusted, verdict: Verdict::Missing };
        let mut failures = [None, None];
        failures[side] = Some(reason);
        Self { point: Bindings::new(), result, failures }
    }
}
