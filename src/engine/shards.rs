//! What is left to do beside the shards of a run: the finals that none of them could hold, and
//! the record of those that never measured.

use std::collections::HashSet;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use indexmap::IndexMap;

use super::event::Observer;
use super::invocation::decide;
use super::loaded::{LoadedExperiment, PlannedPoint};
use super::opening::{now, start};
use super::options::Options;
use super::sampler::Sampler;
use super::trial::Stage;
use crate::host::lock;
use crate::model::{
    End, Error, Failure, Finish, InputFile, Key, Phase, Point, PointRecord, Record, Result, Start, Status, Stopped,
};
use crate::results::journal::{self, DeclaredPoint, History, Journal, Part};

/// Measures a run or one shard of it, and any finals that are then due. `existing` is its folder, if that is known.
pub fn run_part(
    subject: &mut LoadedExperiment,
    options: &Options,
    existing: Option<&Path>,
    folder: impl Fn() -> Result<PathBuf>,
    observer: &dyn Observer,
) -> Result<()> {
    // Shards that were measured apart and then gathered may lack only their finals.
    if options.resume && options.part == Part::Whole && existing.is_some_and(journal::are_shards_done) {
        let folder = folder()?;
        check_unchanged(subject, options, &folder)?;
        return hold_finals(subject, options, &folder, observer).map(drop);
    }
    let mut chosen = PathBuf::new();
    super::run(subject, options, || folder().inspect(|folder| chosen.clone_from(folder)), observer)?;
    // The last shard to finish holds the finals. Of two that finish together, one does.
    if subject.experiment.layout.goal.is_some() && journal::are_shards_done(&chosen) {
        let is_taken = |error| if lock::is_held(&Part::Finals.journal(&chosen)) { Ok(false) } else { Err(error) };
        hold_finals(subject, options, &chosen, observer).or_else(is_taken)?;
    }
    Ok(())
}

/// Measures the finalists of each problem that was dealt to several shards, together on this
/// machine. It does nothing, and says `false`, while a shard is unfinished.
pub fn hold_finals(
    subject: &mut LoadedExperiment,
    options: &Options,
    folder: &Path,
    observer: &dyn Observer,
) -> Result<bool> {
    let journals: Vec<_> =
        journal::files_in(folder).into_iter().filter(|path| *path != Part::Finals.journal(folder)).collect();
    let History { points, finished: true, .. } = History::read(&journals)? else { return Ok(false) };
    let experiment = Arc::clone(&subject.experiment);
    let mut problems: IndexMap<Key, Vec<DeclaredPoint>> = IndexMap::new();
    for declared in points.into_iter().filter(|declared| declared.point.len() == experiment.grid.names().len()) {
        problems.entry(Key::of(&experiment.problem_of(&declared.point))).or_default().push(declared);
    }
    let mut shared = Vec::new();
    for (problem, mut points) in problems.into_iter().filter(|(_, points)| {
        experiment.layout.goal.is_some() && points.iter().any(|point| point.journal != points[0].journal)
    }) {
        points.sort_by_key(|declared| !declared.baseline);
        // A point keeps the key that its shard gave it, which may have had another processor.
        let plan = |old: DeclaredPoint| {
            Ok(Arc::new(PlannedPoint { key: old.key, ..subject.identify(old.point, old.baseline)? }))
        };
        shared.push((problem, points.into_iter().map(plan).collect::<Result<Vec<_>>>()?));
    }
    // A sitting that is no shard's also records the claims as they are now.
    if shared.is_empty() && options.part.shard().is_some() && !Part::Finals.journal(folder).exists() {
        return Ok(true);
    }
    let options = Options { part: Part::Finals, resume: true, reads_other_parts: true, ..options.clone() };
    let mut bench = Sampler::open(subject, &options, folder, observer)?;
    bench.begin([], None)?;
    let measured = shared.into_iter().try_for_each(|(problem, points)| {
        let name = experiment.describe_problem(&experiment.problem_of(&points[0].case.point));
        let entrants: Vec<_> =
            points.into_iter().map(|planned| bench.enter(planned, problem, Stage::Explore)).collect();
        decide(&mut bench, problem, &name, &entrants, &[])
    });
    bench.finish(measured).map(|()| true)
}

/// Refuses to conclude a run in shards if they would now measure something else.
fn check_unchanged(subject: &LoadedExperiment, options: &Options, folder: &Path) -> Result<()> {
    let shards: Vec<_> = Part::all_in(folder)
        .into_iter()
        .filter(|part| part.shard().is_some())
        .map(|part| part.journal(folder))
        .collect();
    let History { start: Some(start), files, .. } = History::read(&shards)? else { return Ok(()) };
    let (document, deck) = (&subject.experiment.document, options.plan(&subject.experiment)?.deck());
    let now = document.to_json();
    let is_edited = |input: &InputFile| {
        let is_source = Path::new(&input.path).is_relative() && now["reference"]["file"] != input.path;
        is_source
            && input.hash.is_some()
            && input.hash != File::open(document.folder().join(&input.path)).and_then(Key::of_reader).ok()
    };
    let has_changed = ["backend", "measure", "metrics", "checks", "override", "search"]
        .iter()
        .any(|table| now[table] != start.experiment[table])
        || start.share.is_some_and(|share| share.deck != deck)
        || files.values().any(is_edited);
    if !has_changed && !options.retry_failed {
        return Ok(());
    }
    Err(Error::input(format!(
        "the run in {} is in shards, and they have more to measure than before",
        folder.display()
    ))
    .help(format!("go on with each of them, by `--shard I/{} --resume`", shards.len())))
}

/// A part's journal in the hands of a runner that measures nothing.
pub struct Stub<'a> {
    subject: &'a LoadedExperiment,
    folder: &'a Path,
    journal: Journal,
    history: History,
}

impl<'a> Stub<'a> {
    /// `None` while a runner is still writing it.
    pub fn open(subject: &'a LoadedExperiment, folder: &'a Path, part: Part) -> Result<Option<Self>> {
        let path = part.journal(folder);
        let Some(mut journal) = Journal::try_lock(&path)? else { return Ok(None) };
        let history = History::read(&[path])?;
        journal.begin()?;
        Ok(Some(Self { subject, folder, journal, history }))
    }

    /// Returns the sitting's number.
    fn begin(&mut self) -> Result<u32> {
        let earlier = self.history.start.take().or_else(|| journal::first_start(&Part::Whole.journal(self.folder)));
        let seed = earlier.map_or_else(|| rand::random::<u32>().into(), |start| start.seed);
        let start = Start { placeholder: true, ..start(self.subject, self.folder, self.history.sittings + 1, seed) };
        self.journal.append(&Record::Start(Box::new(start)))?;
        Ok(self.history.sittings + 1)
    }

    /// Says that the part has no points of its own. Samples that it took still count for other parts.
    pub fn retire(mut self) -> Result<()> {
        if self.history.finished && self.history.start.as_ref().is_some_and(|start| start.placeholder) {
            return Ok(());
        }
        self.begin()?;
        self.journal.append(&Record::Finish(Finish { time: now() }))?;
        self.journal.sync()
    }

    /// Gives up the points that it hasn't finished. `dealt` are those that it was to have, of which a job that never started recorded none.
    pub fn lose<'p>(mut self, dealt: impl Iterator<Item = (&'p Point, bool)>, reason: &str) -> Result<()> {
        let sitting = self.history.start.as_ref().map(|start| start.sitting).map_or_else(|| self.begin(), Ok)?;
        let layout = &self.subject.experiment.layout;
        let identity = |point: &Point| Key::of(&("lost", point.get(..layout.params.len())));
        let declared: HashSet<Key> = self.history.points.iter().map(|declared| identity(&declared.point)).collect();
        let record = |(point, baseline): (&Point, bool)| {
            let values = self.subject.experiment.grid.names().iter().cloned().zip(point.iter().cloned()).collect();
            PointRecord { sitting, key: identity(point), values, baseline, side: None, place: None }
        };
        let unrecorded: Vec<PointRecord> = dealt.map(record).filter(|record| !declared.contains(&record.key)).collect();
        let is_open = |key: &Key| self.history.traces.get(key).is_none_or(|trace| trace.end.is_none());
        let keys =
            self.history.points.iter().map(|declared| declared.key).chain(unrecorded.iter().map(|record| record.key));
        let failure = Some(Failure::new(Status::Lost, reason));
        let end = |key| {
            Record::End(End {
                key,
                phase: Phase::Explore,
                stopped: Stopped::Unfinished,
                failure: failure.clone(),
                limit: None,
            })
        };
        let ends: Vec<Record> = keys.filter(is_open).map(end).collect();
        self.journal.append_all(unrecorded.into_iter().map(Record::Point).chain(ends))?;
        self.journal.sync()
    }
}
