//! Reads a history from runs and published folders.

use std::path::{Path, PathBuf};

use indexmap::{IndexMap, IndexSet};

use super::timeline::Timeline;
use crate::model::{Bindings, Error, InvocationStart, Metric, Phase, Result};
use crate::results::journal;
use crate::results::run::Run;
use crate::workflow::published::{self, PublishedFolder};

/// How many levels below a folder its runs are looked for. Two reach from `results` to those in `results/runs`.
const SEARCH_DEPTH: usize = 2;
/// A `--set` of a key that starts like this changes which points are measured or how often, but not their figures.
const HARMLESS_KEYS: [&str; 8] =
    ["params.", "constraints", "measure.", "search.", "report.", "site.", "claims.", "description"];

/// A run or a published folder, which isn't open yet.
pub struct RunFolder {
    path: PathBuf,
    start: InvocationStart,
}

impl RunFolder {
    /// The folder itself if it is a run, and otherwise the runs within it.
    pub fn all_in(folder: &Path) -> Vec<Self> {
        Self::search(folder, SEARCH_DEPTH)
    }

    fn search(folder: &Path, depth: usize) -> Vec<Self> {
        if let Some(start) = journal::files_in(folder).iter().rev().find_map(|journal| journal::first_start(journal)) {
            return vec![Self { path: folder.into(), start }];
        }
        let entries = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
        entries.filter(|path| depth > 0 && path.is_dir()).flat_map(|path| Self::search(&path, depth - 1)).collect()
    }

    /// Whether it was made from this experiment file. A published folder may have come from another clone.
    pub fn is_of(&self, file: &Path) -> bool {
        let (made_from, file) = (self.path.join(&self.start.file), file.canonicalize().unwrap_or_default());
        let is_published_from = || {
            made_from.file_name() == file.file_name()
                && published::is_published(&self.path)
                && PublishedFolder::open(&self.path).ok().is_none_or(|it| file.ends_with(it.manifest.experiment))
        };
        made_from.canonicalize().is_ok_and(|made_from| made_from == file) || is_published_from()
    }

    /// Opens the run and returns its commit, or else the reason why it is no part of a history.
    fn open(&self) -> Result<(Run, String), String> {
        let verified = published::is_published(&self.path).then(|| PublishedFolder::open(&self.path)).transpose();
        let run = verified.and_then(|_| Run::open(&self.path)).map_err(|error| format!("unreadable ({error})"))?;
        match run.start().git.clone().and_then(|git| Some((git.commit?, git.dirty))) {
            _ if run.points().iter().any(|point| point.side.is_some()) => Err("a comparison of two sides".into()),
            None => Err("made outside a git repository".into()),
            Some((_, true)) => Err("made with uncommitted changes".into()),
            Some((commit, false)) => Ok((run, commit)),
        }
    }
}

/// What one run contributes to a history.
struct RunFigures {
    commit: usize,
    /// The facts that must be the same for two runs to continue each other's series.
    conditions: [(&'static str, String); 3],
    points: Vec<(Bindings, f64)>,
}

/// Adds the figures of runs. Without `metric`, it is the primary metric of the newest run.
pub fn read(timeline: &mut Timeline, mut folders: Vec<RunFolder>, metric: Option<&str>) -> Result<()> {
    folders.sort_by(|a, b| (&b.start.time, &b.path).cmp(&(&a.start.time, &a.path)));
    // A published folder is a copy of its run, and must not count as a second one.
    folders.dedup_by(|a, b| a.start.time == b.start.time && a.start.seed == b.start.seed);
    let (mut runs, mut left_out, mut no_metric) = (Vec::new(), IndexMap::<String, Vec<&Path>>::new(), None::<Error>);
    for folder in &folders {
        let mut leave_out = |reason: String| left_out.entry(reason).or_default().push(&folder.path);
        let Ok((run, commit)) = folder.open().map_err(&mut leave_out) else { continue };
        let name = metric.or(timeline.metric_name()).unwrap_or(&run.layout().primary_metric);
        let index = match run.metric(name) {
            Ok(index) => index,
            Err(error) => {
                leave_out(format!("without the metric `{name}`"));
                no_metric.get_or_insert(error);
                continue;
            }
        };
        let metric = Metric { better: run.direction(index), ..run.metrics()[index].clone() };
        let factor = timeline.add_metric(&metric).map_err(|error| error.with_context(folder.path.display()))?;
        let points = figures(&run, index).into_iter().map(|(point, figure)| (point, figure * factor)).collect();
        timeline.notes.extend(run.damage().iter().cloned());
        let commit = timeline.add_commit(&commit, run.start().time.parse().ok());
        runs.push(RunFigures { commit, conditions: conditions(&run), points });
    }
    if let Some(error) = no_metric.filter(|_| runs.is_empty()) {
        return Err(error);
    }
    for (reason, paths) in left_out {
        let (count, total, newest) = (paths.len(), folders.len(), paths[0].display());
        timeline.notes.push(format!("{count} of {total} runs are left out as {reason}, the newest in {newest}"));
    }
    let differs = |index: &usize| runs.iter().map(|run| &run.conditions[*index]).collect::<IndexSet<_>>().len() > 1;
    let differing: Vec<usize> = (0..3).filter(differs).collect();
    for run in runs.into_iter().rev() {
        for (mut name, figure) in run.points {
            for (label, fact) in differing.iter().map(|index| &run.conditions[*index]) {
                let label = if name.contains_key(*label) { format!("run_{label}") } else { (*label).into() };
                name.insert(label, fact.as_str().into());
            }
            timeline.add_figures(name, [(run.commit, figure)]);
        }
    }
    Ok(())
}

/// The median of each point. A search visits other points every time, so it has that of each problem's winner.
fn figures(run: &Run, metric: usize) -> Vec<(Bindings, f64)> {
    if run.layout().is_search {
        let problems = run.problems().iter();
        let best =
            problems.map(|it| Some((it.values.clone(), run.median(it.winner.as_ref()?.point, Phase::Final, metric)?)));
        return best.flatten().collect();
    }
    let params = Vec::from_iter(0..run.layout().params.len());
    let median = |point| Some((run.bindings(point, &params), run.median(point, Phase::Explore, metric)?));
    (0..run.points().len()).filter_map(median).collect()
}

/// The hardware leaves out the host's name, which differs between the jobs of one pool of machines.
fn conditions(run: &Run) -> [(&'static str, String); 3] {
    let InvocationStart { file, machine, profiles, sets, .. } = run.start();
    let mut hardware = format!("{}, {} cores", machine.cpu, machine.cores);
    let nodes = run.machines().iter().filter_map(|machine| machine.nodes).max().filter(|nodes| *nodes > 1);
    hardware.extend(nodes.map(|nodes| format!(", {nodes} nodes")));
    hardware.extend(run.layout().device("name").filter(|name| *name != machine.cpu).map(|name| format!(", {name}")));
    let sets = sets.iter().filter(|set| !HARMLESS_KEYS.iter().any(|key| set.trim_start().starts_with(key)));
    let flags: Vec<String> =
        profiles.iter().map(|name| format!("--profile {name}")).chain(sets.map(|set| format!("--set {set}"))).collect();
    let experiment = Path::new(file).file_stem().unwrap_or_default().to_string_lossy().into_owned();
    [("experiment", experiment), ("flags", flags.join(" ")), ("hardware", hardware)]
}
