//! Estimates how many points and samples, and how much time, a run of an experiment would take.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::path::Path;
use std::time::Duration;

use super::points::{ExperimentVersion, PointDefinition};
use super::settings;
use super::stale::{Publication, relevant_settings};
use crate::config::experiment::find_project_root;
use crate::host::{allowlist, disk};
use crate::math::stats;
use crate::model::{InputFile, Key};
use crate::results::locate;
use crate::results::run::Run;
use crate::workflow::published::{self, UserIdentity};

pub struct CostEstimate {
    pub points: u64,
    /// The minimum and the maximum number of samples, including warm-ups.
    pub samples: (u64, u64),
    pub time: Option<EarlierTiming>,
    /// `search.total_time`. If it is set, the clock decides the numbers of points and samples.
    pub total_time: Option<Duration>,
}

/// The time that the samples would take without builds, going by an earlier run.
pub struct EarlierTiming {
    pub duration: Duration,
    /// The name of that run.
    pub run: String,
    /// Why its timings no longer apply. It is empty if they do.
    pub outdated: Vec<String>,
    /// Whether it lacks some of the points, which are then taken to be as slow as its median point.
    pub lacks_points: bool,
}

impl CostEstimate {
    /// The time is based on the experiment's newest run under `results`, or else on its newest publication.
    /// Of those, one whose timings still apply is preferred.
    pub(super) fn of(version: &ExperimentVersion, results: Option<&Path>, publications: &[Publication]) -> Self {
        let experiment = &version.loaded.experiment;
        let listed = version.points.len();
        let budget = experiment.search.budget().saturating_mul(version.problems);
        let points = match (experiment.layout.is_search, version.is_listed) {
            (false, _) => listed,
            (true, true) => budget.min(listed),
            (true, false) => budget,
        };
        // Which points a search will choose is unknown, so a sum over the listed points is scaled to their number.
        let total = |of_point: &dyn Fn(&PointDefinition) -> f64| {
            version.points.values().map(of_point).sum::<f64>() * points as f64 / listed as f64
        };
        let samples = |count: fn(&PointDefinition) -> u32| {
            total(&|point| f64::from(count(point)) + f64::from(point.case.measure.warmup)).round() as u64
        };
        let newest_run = results
            .and_then(|results| locate::newest_run(results, &experiment.document.path, |start| start.against.is_none()))
            .and_then(|folder| Run::open(&folder).ok());
        let estimate_time = |run: &Run| {
            let timings = sample_timings(run);
            let median = stats::median(&stats::sorted(timings.values().map(|(seconds, _)| *seconds)))?;
            let exploration = total(&|point| {
                let (measure, known) = (point.case.measure, timings.get(&point.case.id()));
                let (seconds, count) =
                    known.copied().unwrap_or((median, (measure.repeat.time.as_secs_f64() / median) as u32));
                let min_count = if experiment.search.uses_racing() { 1 } else { measure.repeat.min };
                seconds * (f64::from(count.clamp(min_count, measure.repeat.max)) + f64::from(measure.warmup))
            });
            let final_rows = run.points().iter().flat_map(|result| &result.finals);
            let final_stages: f64 = final_rows.map(|row| run.samples().elapsed[*row as usize]).sum();
            let limit = experiment.search.time.map_or(f64::INFINITY, |span| span.0.as_secs_f64());
            let seconds = exploration.min(limit * version.problems as f64) + final_stages;
            let known = version.points.keys().filter(|id| timings.contains_key(*id)).count();
            let mut outdated = changes_since(run, version);
            if known == 0 && version.is_listed {
                outdated.push("it measured none of these points".into());
            }
            Some(EarlierTiming {
                duration: Duration::try_from_secs_f64(seconds).ok()?,
                run: run.folder().file_name()?.to_string_lossy().into(),
                outdated,
                lacks_points: known < listed && !experiment.layout.is_search,
            })
        };
        let published_runs = publications.iter().rev().map(|publication| &publication.run);
        Self {
            points: points as u64,
            samples: (samples(|point| point.case.measure.repeat.min), samples(|point| point.case.measure.repeat.max)),
            time: newest_run
                .iter()
                .chain(published_runs)
                .filter_map(estimate_time)
                .min_by_key(|it| !it.outdated.is_empty()),
            total_time: experiment.search.total_time.map(|span| span.0),
        }
    }
}

/// What has changed since a run, of the settings and the files that decide how long a sample takes.
fn changes_since(run: &Run, version: &ExperimentVersion) -> Vec<String> {
    let document = &version.loaded.experiment.document;
    // A published run has placeholders for the user's folders.
    let identity = UserIdentity::new(find_project_root(&document.path).unwrap_or(document.folder()));
    let [then, now] = [&run.start().experiment, &document.to_json()]
        .map(|tree| relevant_settings(run, &published::mapped(tree, &|text| identity.mark(text))));
    let affects_time = |key: &String| {
        (key.starts_with("backend") || key.starts_with("derived.") || key.contains("].backend"))
            && !key.ends_with(".inputs")
    };
    let keys = settings::diff(&then, &now).into_iter().map(|setting| setting.key).filter(affects_time);
    let has_changed = |file: &&InputFile| {
        let path = disk::normalize(&document.folder().join(&file.path));
        let is_source = file.hash.is_some() && !file.rewritten && !version.grid_files.contains(&path);
        let hash = || File::open(&path).and_then(Key::of_reader);
        is_source && allowlist::allows(&path) && hash().is_ok_and(|hash| Some(hash) != file.hash)
    };
    let files = run.files().filter(has_changed).map(|file| file.path.clone());
    files.chain(keys).map(|name| format!("{name} has changed")).collect()
}

/// For each point that a run explored, the mean seconds of a sample and the number of samples. The keys are the hashes
/// that `Case::id` gives.
fn sample_timings(run: &Run) -> HashMap<Key, (f64, u32)> {
    let mut timings = HashMap::new();
    for result in run.points().iter().filter(|result| !result.explore.is_empty()) {
        let seconds: f64 = result.explore.iter().map(|row| run.samples().elapsed[*row as usize]).sum();
        let id = Key::of(&run.layout().params.iter().zip(&result.point).collect::<BTreeMap<_, _>>());
        timings.insert(id, (seconds / result.explore.len() as f64, result.explore.len() as u32));
    }
    timings
}
