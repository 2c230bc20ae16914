//! Measures a git revision against the working tree, and decides whether the change passes.

use std::cell::OnceCell;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use indexmap::IndexSet;

use super::checkout::Checkout;
use super::findings::Findings;
use super::units::infer_direction;
use super::versions::{Version, compare_versions, list_points};
use crate::backend::Registry;
use crate::config::experiment::Case;
use crate::engine::{
    ComparisonOptions, Event, LoadedExperiment, OLD_WARNING, Observer, Pair, PairResult, PairedComparison, RunOptions,
};
use crate::model::{Better, Bindings, Error, Metric, Point, Result, list_first};
use crate::results::run::Run;

/// What `run --against` is asked to do.
pub struct Gate<'a> {
    pub revision: &'a str,
    /// Whether the revision is measured with the working tree's experiment file, in place of its own.
    pub same_experiment: bool,
    /// The expression of `--where`.
    pub condition: Option<&'a str>,
    /// The direction in its rule is replaced by that of the metric.
    pub options: ComparisonOptions,
    pub registry: &'a Registry,
}

/// Passes on events, and keeps the warnings. One that both sides give is passed on once.
struct WarningLog<'a> {
    observer: Option<&'a dyn Observer>,
    warnings: Mutex<IndexSet<String>>,
}

impl<'a> WarningLog<'a> {
    fn new(observer: Option<&'a dyn Observer>) -> Self {
        Self { observer, warnings: Mutex::default() }
    }
}

impl Observer for WarningLog<'_> {
    fn on_event(&self, event: Event<'_>) {
        if let Event::Warning(text) = event {
            let mut warnings = self.warnings.lock().unwrap_or_else(PoisonError::into_inner);
            if warnings.contains(text.trim_start_matches(OLD_WARNING)) || !warnings.insert(text.into()) {
                return;
            }
        }
        if let Some(observer) = self.observer {
            observer.on_event(event);
        }
    }
}

/// The direction in which the primary metric improves, and a note if that is only assumed. The wrong direction would
/// pass every regression as a gain.
pub(crate) fn direction(working: &LoadedExperiment) -> Result<(Better, Vec<String>)> {
    let layout = &working.experiment.layout;
    let metric = layout.metric(&layout.primary_metric).cloned().unwrap_or_else(Metric::time);
    let (key, mut notes) = (format!("`metrics.{}.better`", metric.name), Vec::new());
    let better = infer_direction(&metric, &metric, working.is_suite(), &mut notes);
    let better = better.map_err(|error| error.help(format!("set {key} to \"higher\" or \"lower\"")))?;
    let note = |_| format!("lower is assumed to be better for `{}`; if it isn't, set {key}", metric.name);
    Ok((better, notes.iter().map(note).collect()))
}

impl Gate<'_> {
    pub fn run(
        &self,
        working: &mut LoadedExperiment,
        run_options: &RunOptions,
        folder: impl Fn() -> Result<PathBuf>,
        observer: &dyn Observer,
    ) -> Result<Findings> {
        let log = WarningLog::new(Some(observer));
        let points = list_points(working, self.condition, &log)?;
        let (better, mut notes) = direction(working)?;
        let mut options = self.options;
        options.rule.higher_is_better = better == Better::Higher;
        let (chosen, mut is_first_attempt) = (OnceCell::<PathBuf>::new(), true);
        let (mut checkout, mut rows) = loop {
            let mut checkout = match self.same_experiment {
                true => Checkout::new(working, &points, self.revision, self.registry)?,
                false => Checkout::with_own_experiment(working, &points, self.revision, self.condition, self.registry)?,
            };
            let run_options =
                RunOptions { resume: run_options.resume || chosen.get().is_some(), ..run_options.clone() };
            let same_folder =
                || chosen.get().cloned().map_or_else(&folder, Ok).inspect(|it| _ = chosen.set(it.clone()));
            let rows = checkout.points(self.condition, &log).and_then(|old_points| {
                let new = Version { loaded: working, points: &points, isolation: None };
                compare_versions(checkout.version(&old_points), new, options, &run_options, same_folder, &log)
            });
            // An editor or `git status` may have opened the file, so the alarm has to recur in a fresh checkout.
            if rows.is_ok() || !checkout.isolation.may_be_false_alarm() || !std::mem::take(&mut is_first_attempt) {
                break (checkout, rows?);
            }
            // The working tree is built again too, since the alarm may be about a file that both builds write.
            let cases = points.iter().map(|point| Case::new(&working.experiment, point.clone()));
            working.backend.forget_builds(&Vec::from_iter(&cases.collect::<Result<Vec<_>>>()?));
        };
        for failure in rows.iter_mut().filter_map(|(_, result)| result.old_failure.as_mut()) {
            failure.reason = checkout.export().without_tree(&failure.reason);
        }
        notes.append(&mut checkout.notes);
        if !checkout.borrowed.is_empty() {
            let (revision, files) = (self.revision, list_first(1, checkout.borrowed.iter().map(|path| path.display())));
            notes.push(format!("`{revision}` lacks {files}, so the old side runs the working tree's"));
        }
        notes.extend(self.note_on_files(working, &checkout, &rows));
        drop(checkout);
        self.check_base_is_broken(working, &points, &rows, observer)?;
        let warnings = log.warnings.into_inner().unwrap_or_else(PoisonError::into_inner).into_iter().collect();
        let mut findings = Findings::new(&working.experiment, rows, options, notes, warnings);
        if let Some(folder) = chosen.get().filter(|_| working.experiment.layout.objective.is_some()) {
            findings.check_limits(&Run::open(folder)?);
        }
        Ok(findings)
    }

    /// Says so if the comparison can't have seen the change.
    fn note_on_files(
        &self,
        working: &LoadedExperiment,
        old: &Checkout,
        rows: &[(Bindings, PairResult)],
    ) -> Option<String> {
        let (differing, uses_any) = old.isolation.differences();
        let settings = |loaded: &LoadedExperiment| loaded.experiment.document.to_json();
        let root = &old.export().root;
        let has_changed_file =
            working.experiment.document.path.strip_prefix(root).is_ok_and(|it| differing.contains(it));
        if self.same_experiment && has_changed_file {
            let note = "both sides use the working tree's experiment file, so the change to it is NOT measured";
            return Some(note.into());
        }
        let has_no_failure =
            rows.iter().all(|(_, result)| result.old_failure.is_none() && result.new_failure.is_none());
        if uses_any || settings(working) != settings(&old.loaded) || !has_no_failure {
            return None;
        }
        Some(match differing.first() {
            None => format!("both sides run identical files; is `{}` the revision that you meant?", self.revision),
            Some(first) => format!(
                "both sides run identical files, as far as runner can tell: the old side read none of those that \
                 differ, such as {}",
                first.display()
            ),
        })
    }

    /// Where only the old side fails, makes sure that its code is to blame. The checkout lacks the files that git
    /// ignores, and if that were the cause, every change would pass as a repair. So the working tree's own files are
    /// tried in a checkout too.
    fn check_base_is_broken(
        &self,
        working: &LoadedExperiment,
        points: &[Point],
        rows: &[(Bindings, PairResult)],
        observer: &dyn Observer,
    ) -> Result<()> {
        let results = || rows.iter().map(|(_, result)| result);
        let never_ran = |result: &PairResult| result.old.is_empty() && result.old_failure.is_some();
        let has_old_figure = results().any(|result| !result.old.is_empty());
        let Some(failure) = results().find(|result| never_ran(result)).and_then(|it| it.old_failure.as_ref()) else {
            return Ok(());
        };
        // One point stands for all that fail for the same reason.
        let mut reasons = IndexSet::new();
        let repaired = points.iter().zip(results()).filter(|(_, result)| {
            !result.new.is_empty()
                && (never_ran(result) || !has_old_figure)
                && reasons.insert(result.old_failure.as_ref().map(|failure| failure.reason.clone()))
        });
        let pairs: Vec<Pair> = repaired.map(|(point, _)| Pair { old: None, new: point.clone() }).collect();
        if pairs.is_empty() {
            return Ok(());
        }
        observer.on_event(Event::Note("Checking that the working tree's files run in a checkout."));
        let (mut control, silent) =
            (Checkout::of_working_tree(working, points, self.revision, self.registry)?, WarningLog::new(None));
        list_points(&mut control.loaded, self.condition, &silent)?;
        let (folder, run_options) =
            (control.export().private_folder("run"), RunOptions::fresh(control.loaded.experiment.grid.clone()));
        let options = ComparisonOptions { max_time: Duration::ZERO, ..self.options };
        let tried = PairedComparison { loaded: &mut control.loaded, old: None, pairs, options };
        if tried.run(&run_options, || Ok(folder), &silent)?.iter().all(|result| result.new_failure.is_none()) {
            return Ok(());
        }
        let message = format!(
            "`{}` fails in its checkout, and so does a copy of the working tree, so it may not be broken: {}",
            self.revision, failure.reason
        );
        Err(Error::input(message).help(
            "a checkout lacks the files that git ignores, and those beside the repository; make them in `build`, list \
             them under `inputs`, or give their absolute paths",
        ))
    }
}
