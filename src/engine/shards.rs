//! Completes a run in shards. A problem whose points were split between shards gets its final stage once all of them
//! are done, on one machine and in a journal of its own.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use indexmap::IndexMap;

use super::event::Observer;
use super::final_stage::run_final_stage;
use super::invocation::run;
use super::loaded::{LoadedExperiment, PlannedPoint};
use super::options::RunOptions;
use super::recorder::Recorder;
use super::sampler::Sampler;
use crate::host::lock;
use crate::model::{Error, Key, Result};
use crate::results::journal::{self, DeclaredPoint, History, Part};

/// Measures a whole run or one shard, and then any shared final stages that are due. `existing` is the run's folder,
/// if that is known before `folder` is called.
pub fn run_part(
    loaded: &mut LoadedExperiment,
    options: &RunOptions,
    existing: Option<&Path>,
    folder: impl Fn() -> Result<PathBuf>,
    observer: &dyn Observer,
) -> Result<()> {
    loaded.find_benchmarks_for(options, existing, observer)?;
    // Shards that were measured in separate folders and then gathered in one may lack only their final stages.
    if options.resume && options.part == Part::Whole && existing.is_some_and(journal::are_shards_done) {
        let folder = folder()?;
        check_unchanged(loaded, options, &folder)?;
        return run_shared_final_stages(loaded, options, &folder, observer).map(drop);
    }
    let mut chosen = PathBuf::new();
    run(loaded, options, || folder().inspect(|folder| chosen.clone_from(folder)), observer)?;
    // The last shard to finish runs the final stages. If two finish together, the one that locks the journal does.
    if loaded.experiment.layout.objective.is_some()
        && options.helper_number().is_none()
        && journal::are_shards_done(&chosen)
        && let Err(error) = run_shared_final_stages(loaded, options, &chosen, observer)
        && !lock::is_held(&Part::Finals.journal(&chosen))
    {
        return Err(error);
    }
    Ok(())
}

/// Runs the final stage of each problem that was split between shards. While a shard is unfinished, it does nothing
/// and returns `false`.
pub fn run_shared_final_stages(
    loaded: &mut LoadedExperiment,
    options: &RunOptions,
    folder: &Path,
    observer: &dyn Observer,
) -> Result<bool> {
    let (experiment, own_journal) = (Arc::clone(&loaded.experiment), Part::Finals.journal(folder));
    let journals: Vec<_> = journal::files_in(folder).into_iter().filter(|path| *path != own_journal).collect();
    let mut history = History::read(&journals)?;
    // The finalists keep the keys that their shards gave them, so their files must still be what those measured.
    let check_files = |loaded: &LoadedExperiment, history: &History| match loaded.changed_file(history) {
        Some(file) => Err(Error::input(format!("{file} has changed since a shard measured it"))
            .help("undo the change or keep it, and then go on with `--resume`, in each shard if you started those")),
        None => Ok(()),
    };
    if !history.finished {
        // A shard's own work is done, and the others may be about to measure the same version.
        let may_wait = history.mixed_files.is_empty() || options.part.shard().is_some();
        return if may_wait { Ok(false) } else { check_files(loaded, &history).map(|()| false) };
    }
    let points = std::mem::take(&mut history.points);
    let mut problems: IndexMap<Key, Vec<DeclaredPoint>> = IndexMap::new();
    for declared in points.into_iter().filter(|declared| declared.point.len() == experiment.grid.names().len()) {
        problems.entry(Key::of(&experiment.group_of(&declared.point))).or_default().push(declared);
    }
    // When a whole grid is resumed, its limits may have changed, so the stages that the shards held are reviewed too.
    let reviews_all = options.part == Part::Whole && !experiment.layout.is_search;
    problems.retain(|_, points| {
        // One job may have done all of a shared search before the others started.
        let is_shared_search = experiment.layout.is_search && points[0].awaits_finals;
        let is_split = is_shared_search || points.iter().any(|point| point.journal != points[0].journal);
        experiment.layout.objective.is_some() && (is_split || reviews_all)
    });
    let mut shared = Vec::new();
    for (group, mut points) in problems {
        // The baseline is loaded first, because replaying the other points needs its reading.
        points.sort_by_key(|declared| !declared.baseline);
        // Each job of a shared search has declared the baseline.
        let mut seen = HashSet::new();
        points.retain(|declared| seen.insert(declared.key));
        // A point keeps the key that its shard gave it. Its key here would differ if this is another processor model.
        let identify = |old: DeclaredPoint| {
            Ok(Arc::new(PlannedPoint { key: old.key, ..loaded.identify(old.point, old.baseline)? }))
        };
        shared.push((group, points.into_iter().map(identify).collect::<Result<Vec<_>>>()?));
    }
    // With nothing to measure, a shard starts no new journal. Any other invocation does, to record the current claims.
    if shared.is_empty() && options.part.shard().is_some() && !own_journal.exists() {
        return Ok(true);
    }
    check_files(loaded, &history)?;
    drop(history);
    let options = RunOptions { part: Part::Finals, resume: true, reads_other_parts: true, ..options.clone() };
    let mut recorder = Recorder::open(&experiment, &options, folder, observer)?;
    let start = recorder.start_record(loaded)?;
    recorder.begin(loaded, [], start)?;
    let mut sampler = Sampler::new(loaded, None, recorder, &options, observer);
    let result = shared.into_iter().try_for_each(|(group, points)| {
        let name = experiment.describe_problem(&experiment.group_of(&points[0].case.point));
        run_final_stage(&mut sampler, group, &name, &[], &points, None)
    });
    sampler.finish(result).map(|()| true)
}

/// Refuses to complete a run whose shards would now measure something else, or have failed points to retry.
fn check_unchanged(loaded: &LoadedExperiment, options: &RunOptions, folder: &Path) -> Result<()> {
    let shards = Part::all_in(folder).into_iter().filter(|part| part.shard().is_some());
    let journals: Vec<_> = shards.map(|part| part.journal(folder)).collect();
    let history = History::read(&journals)?;
    let Some(start) = &history.start else { return Ok(()) };
    let (document, grid_hash) = (&loaded.experiment.document, options.plan(&loaded.experiment)?.grid_hash());
    let current = document.to_json();
    let tables = ["backend", "measure", "metrics", "checks", "override", "search"];
    // What a search visits and what racing drops depend on the goal.
    let follows_goal = loaded.experiment.layout.is_search || loaded.experiment.search.uses_racing();
    let has_changed = tables.iter().any(|table| current[table] != start.experiment[table])
        || (follows_goal && start.layout.goal_key() != loaded.experiment.layout.goal_key())
        || start.shard.is_some_and(|share| share.grid_hash != grid_hash)
        || loaded.changed_file(&history).is_some();
    if !has_changed && !options.retry_failed {
        return Ok(());
    }
    let message = format!("the run in {} is in shards, and they have more to measure than before", folder.display());
    Err(Error::input(message).help(format!("go on with each of them, by `--shard I/{} --resume`", journals.len())))
}
