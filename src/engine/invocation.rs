//! One invocation of `runner run`, with or without `--resume`: from the plan to the last final stage.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use indexmap::IndexMap;

use super::clock::Clock;
use super::event::{Event, Observer};
use super::final_stage::{USUAL_FINALISTS, run_final_stage};
use super::jobs::Helpers;
use super::loaded::{LoadedExperiment, PlannedPoint};
use super::options::RunOptions;
use super::partition::points_of_shard;
use super::plan::{PointIndex, RunPlan};
use super::pruner::Pruner;
use super::recorder::Recorder;
use super::rounds::run_rounds;
use super::sampler::Sampler;
use super::schedule::Scheduler;
use super::search::{SearchProblem, SearchTask, search_in_team};
use super::shared_grid::SharedGrid;
use super::team::Member;
use super::trial::{Stage, Trial};
use super::warm_start::WarmStart;
use crate::config::experiment::Experiment;
use crate::config::grid::Grid;
use crate::model::{Bindings, Error, InvocationStart, Key, Result, SEARCH_VERSION, ShardInfo};
use crate::results::journal::{History, Part};

/// The problems that an invocation measures, by key.
type Problems = IndexMap<Key, AssignedProblem>;

/// A problem, with those of its points that this invocation measures.
struct AssignedProblem {
    values: Bindings,
    /// The key of its group.
    group: Key,
    /// For a search, only the baseline.
    points: Vec<Arc<PlannedPoint>>,
    /// Whether other shards have some points of its group. Its final stage then waits until all shards are done.
    is_shared: bool,
    /// Its baseline, if another shard has that.
    foreign_baseline: Option<Arc<PlannedPoint>>,
}

/// What an invocation does besides exploring.
#[derive(Clone, Copy)]
struct Role<'a> {
    helpers: &'a Helpers<'a>,
    /// Whether it runs final stages. A helper leaves them to the first job, and a shard of a shared search to a job of
    /// their own.
    holds_finals: bool,
}

/// Measures an experiment. `folder` gives the run's folder, and is called only once every point has been checked.
pub fn run(
    loaded: &mut LoadedExperiment,
    options: &RunOptions,
    folder: impl FnOnce() -> Result<PathBuf>,
    observer: &dyn Observer,
) -> Result<()> {
    loaded.find_benchmarks_for(options, None, observer)?;
    let experiment = Arc::clone(&loaded.experiment);
    let (plan, is_search) = (options.plan(&experiment)?, experiment.layout.is_search);
    let grid_hash = options.part.shard().map(|_| plan.grid_hash());
    let shard = options.part.shard().map(|shard| points_of_shard(&plan, &experiment, shard)).transpose()?;
    let shares_search = shard.as_ref().is_some_and(|shard| shard.shares_searches);
    loaded.shares_search = shares_search;
    let problems = assign_problems(loaded, plan, shard.map(|shard| shard.points), options)?;
    all_points(&problems).try_for_each(|planned| loaded.check_fits_job(&planned.case))?;
    let warm_start = WarmStart::read(&experiment, options.store.as_deref())?;

    let mut recorder = Recorder::open(&experiment, options, &folder()?, observer)?;
    let follows_jobs = recorder.history().samples.devices.iter().any(|device| !device.is_empty());
    let member = options.member(shares_search).or_else(|| follows_jobs.then(Member::alone));
    let is_helper = options.helper_number().is_some();
    // A shard of a grid carries nothing over, since a point that it no longer has was reassigned to another shard.
    let carries_over = (options.part == Part::Whole || is_search) && !is_helper;
    let carried = if carries_over { carry_over(loaded, &mut recorder, &problems, observer) } else { Vec::new() };
    let is_split = shares_search || problems.values().any(|problem| problem.is_shared);
    let defers_final_stage = experiment.layout.objective.is_some() && is_split;
    let shard = grid_hash.map(|grid_hash| ShardInfo { grid_hash, defers_final_stage });
    let team = member.as_ref().map(|member| member.info.clone());
    let start = InvocationStart { shard, team, ..recorder.start_record(loaded)? };
    recorder.begin(loaded, all_points(&problems).chain(&carried).filter(|_| !is_helper), start)?;
    let points = (!is_search).then(|| all_points(&problems).count());
    observer.on_event(Event::Started { points, kept_samples: recorder.history().samples.len() });
    member.map(|member| recorder.join(member, &experiment)).transpose()?;

    let helpers = Helpers::new(options.job.as_ref(), recorder.folder(), options.started, observer);
    let clock = Clock::new(options.started, experiment.search.total_time.map(|span| span.0));
    let mut sampler = Sampler::new(loaded, None, recorder, options, &helpers).with_clock(clock);
    let role = Role { helpers: &helpers, holds_finals: !is_helper && !shares_search };
    let result = if is_search {
        search_problems(&mut sampler, &problems, &carried, &options.grid, warm_start, role)
    } else {
        measure_grid(&mut sampler, &problems, &carried, role)
    };
    sampler.finish(helpers.finish(result))
}

fn all_points(problems: &Problems) -> impl Iterator<Item = &Arc<PlannedPoint>> {
    problems.values().flat_map(|problem| &problem.points)
}

/// Picks the problems and points that `options` ask for out of the plan, and identifies those points. `shard`
/// has the points of this invocation's shard, if it is one.
fn assign_problems(
    loaded: &mut LoadedExperiment,
    plan: RunPlan,
    shard: Option<Vec<PointIndex>>,
    options: &RunOptions,
) -> Result<Problems> {
    let (mut problems, mut points_before, mut shared_groups) = (Problems::new(), 0, HashSet::new());
    let experiment = Arc::clone(&loaded.experiment);
    let group_of = |problem: &Bindings| Key::of(&experiment.layout.group_of(problem));
    // No problem of a group can be tuned without the others.
    let only_groups: Option<HashSet<Key>> = options.only_problems.as_ref().map(|only| {
        plan.problems.iter().filter(|it| only.contains(&Key::of(&it.values))).map(|it| group_of(&it.values)).collect()
    });
    for (number, problem) in plan.problems.iter().enumerate() {
        let is_own = |index: &usize| shard.as_ref().is_none_or(|own| own.binary_search(&(number, *index)).is_ok());
        let own: Vec<usize> = (0..plan.assignable_points(number).len()).filter(is_own).collect();
        let (key, group) = (Key::of(&problem.values), group_of(&problem.values));
        shared_groups.extend((own.len() < plan.assignable_points(number).len()).then_some(group));
        if !own.is_empty() && only_groups.as_ref().is_none_or(|only| only.contains(&group)) {
            // Identifying a search's example checks the settings and tools before anything is written.
            let example = plan.examples.get(number).map(|point| loaded.identify(point.clone(), false)).transpose()?;
            example.map(|example| loaded.check_fits_job(&example.case)).transpose()?;
            let mut identify = |index: usize| {
                let planned = loaded.identify(problem.points[index].clone(), problem.baseline == Some(index))?;
                Ok(Arc::new(PlannedPoint {
                    position: shard.is_some().then_some((points_before + index) as u32),
                    ..planned
                }))
            };
            let listed = own.iter().copied().filter(|index| *index < problem.points.len());
            let points = listed.map(&mut identify).collect::<Result<_>>()?;
            let foreign_baseline = problem.baseline.filter(|index| !own.contains(index)).map(identify).transpose()?;
            let values = problem.values.clone();
            problems.insert(key, AssignedProblem { values, group, points, is_shared: false, foreign_baseline });
        }
        points_before += problem.points.len();
    }
    problems.values_mut().for_each(|problem| problem.is_shared = shared_groups.contains(&problem.group));
    if experiment.layout.is_search && problems.values().any(|problem| problem.is_shared) {
        let error = Error::input(
            "a search needs all the problems of `objective.across` in one job, and they differ in [slurm]",
        );
        return Err(error.help("give them one shape of job, or measure the whole grid"));
    }
    Ok(problems)
}

/// Finds the points that the previous invocation measured and this one doesn't plan, as with a narrower `--where`.
/// Those that are unchanged and still on the grid stay in the results, and can be finalists.
fn carry_over(
    loaded: &mut LoadedExperiment,
    recorder: &mut Recorder,
    problems: &Problems,
    observer: &dyn Observer,
) -> Vec<Arc<PlannedPoint>> {
    let (mut earlier, history) = (recorder.take_earlier_points(), recorder.history());
    let Some(start) = &history.start else { return Vec::new() };
    let experiment = Arc::clone(&loaded.experiment);
    let planned: HashSet<Key> = all_points(problems).map(|planned| planned.key).collect();
    // A search's points are kept even before they are measured, to preserve their order.
    let is_kept =
        |key: &Key| history.by_key.get(key).map_or(experiment.layout.is_search, |recorded| !recorded.is_empty());
    earlier.retain(|old| !planned.contains(&old.key) && is_kept(&old.key));
    // The parameters may have been reordered since.
    let old_slot = |name: &String| start.layout.params.iter().position(|known| known == name);
    let old_slots: Option<Vec<usize>> = experiment.layout.params.iter().map(old_slot).collect();
    let unchanged = earlier.iter().filter_map(|old| {
        let params: Option<Vec<_>> = old_slots.as_ref()?.iter().map(|slot| old.point.get(*slot).cloned()).collect();
        let point = experiment.grid.complete_point(&params?).ok()?;
        let is_baseline = experiment.baseline_for_point(&point).ok()?.is_some_and(|baseline| baseline == point);
        let is_wanted = is_baseline || experiment.grid.contains(&point);
        loaded.identify(point, is_baseline).ok().filter(|new| is_wanted && new.key == old.key).map(Arc::new)
    });
    let carried: Vec<_> = unchanged.collect();
    if carried.len() < earlier.len() {
        observer.on_event(Event::Warning(&format!(
            "{} earlier points have changed or left the grid; their samples stay in the journal, and count again if \
             the change is undone",
            earlier.len() - carried.len()
        )));
    }
    carried
}

/// Explores every planned point, a group at a time. Each group is followed by the final stages of its problems.
///
/// A team explores all groups first. The first job then finds only what a helper that was killed has left.
fn measure_grid(sampler: &mut Sampler, problems: &Problems, carried: &[Arc<PlannedPoint>], role: Role) -> Result<()> {
    let experiment = Arc::clone(&sampler.loaded().experiment);
    // A setting can't be raced on only some of its problems.
    let has_partial_settings = !experiment.layout.across.is_empty() && problems.values().any(|it| it.is_shared);
    let mut pruner = if has_partial_settings { Pruner::default() } else { Pruner::new(&experiment) };
    let needs_baseline = experiment.needs_baseline();
    // A shard needs a reading of a baseline that formulas or checks read, even if another shard has that point.
    for (key, problem) in problems.iter().filter(|_| needs_baseline) {
        let Some(baseline) = &problem.foreign_baseline else { continue };
        let mut trials = [sampler.load_trial(baseline, *key, Stage::Explore).reopened()];
        sampler.build(&trials)?;
        sampler.sample_baselines(&mut trials, Stage::Explore)?;
        sampler.release(&mut trials[0]);
    }
    if sampler.recorder().team().is_some() {
        let grid = SharedGrid::new(load_groups(sampler, problems, &pruner));
        if !grid.is_done() {
            role.helpers.start()?;
        }
        // Jobs share out whole launches, which may cut across settings.
        let cuts_settings = !experiment.layout.across.is_empty() && all_points(problems).any(|it| it.launch.is_some());
        grid.explore(
            sampler,
            if has_partial_settings || cuts_settings { Pruner::default() } else { Pruner::new(&experiment) },
        )?;
        if !role.helpers.wait()? && !role.holds_finals {
            return Ok(());
        }
        sampler.recorder().take_over()?;
    }
    let mut groups = load_groups(sampler, problems, &pruner);
    let count_active = |trials: &Vec<Trial>| trials.iter().filter(|trial| trial.is_active()).count();
    let finalists = if experiment.layout.objective.is_some() { problems.len() * USUAL_FINALISTS } else { 0 };
    sampler.estimate().set_points_waiting(groups.iter().map(count_active).sum::<usize>() + finalists);
    sampler.build(groups.iter().flatten())?;
    let name = |key: &Key| experiment.describe_problem(&experiment.layout.group_of(&problems[key].values));
    for group in &mut groups {
        // One problem stands for all that share its setting.
        let mut keys: Vec<Key> = group.iter().map(|trial| trial.problem).collect();
        keys.dedup_by_key(|key| problems[&*key].group);
        sampler.emit(Event::Stage(&if let [only] = &keys[..] { name(only) } else { String::new() }));
        sampler.estimate().start_group(count_active(group), count_active(group));
        run_rounds(sampler, group, Stage::Explore, &mut pruner)?;
        for key in keys.iter().filter(|key| !problems[*key].is_shared) {
            run_final_stage(sampler, problems[key].group, &name(key), group, carried, None)?;
        }
    }
    Ok(())
}

/// Makes a group of trials for each problem, except that problems which share a setting or a launch form one group.
fn load_groups(sampler: &mut Sampler, problems: &Problems, pruner: &Pruner) -> Vec<Vec<Trial>> {
    let mut groups: IndexMap<Key, Vec<Trial>> = IndexMap::new();
    let shares_settings = !sampler.loaded().experiment.layout.across.is_empty();
    for (key, problem) in problems {
        let mut load = |planned| pruner.reopen_if_unfinished(sampler.load_trial(planned, *key, Stage::Explore));
        // Loading the baseline first gives the formulas its reading, which replaying the other points needs.
        problem.points.iter().find(|planned| planned.baseline).map(&mut load);
        let launch = problem.points[0].launch.filter(|_| !shares_settings);
        groups.entry(launch.unwrap_or(problem.group)).or_default().extend(problem.points.iter().map(load));
    }
    groups.into_values().collect()
}

/// Searches each problem and runs its final stage: one after the other, unless they share a total time.
fn search_problems(
    sampler: &mut Sampler,
    problems: &Problems,
    carried: &[Arc<PlannedPoint>],
    grid: &Grid,
    warm_start: WarmStart,
    role: Role,
) -> Result<()> {
    let experiment = Arc::clone(&sampler.loaded().experiment);
    let mut tasks: IndexMap<Key, SearchTask> = IndexMap::new();
    for AssignedProblem { values, group, points, .. } in problems.values() {
        let task = || SearchTask { group: experiment.layout.group_of(values), problems: Vec::new() };
        let problem = SearchProblem { values, grid: grid.pinned(values), baseline: points.first() };
        tasks.entry(*group).or_insert_with(task).problems.push(problem);
    }
    let tasks: Vec<SearchTask> = tasks.into_values().collect();
    if let Some(total) = sampler.clock().total() {
        let mut scheduler = Scheduler::new(sampler, total, &tasks, carried, warm_start)?;
        scheduler.explore(sampler, role.helpers)?;
        return if role.holds_finals { scheduler.run_final_stages(sampler) } else { Ok(()) };
    }
    let (mut pruner, mut problems_left) = (Pruner::new(&experiment), problems.len());
    let visits = (experiment.search.budget() as u128).min(grid.combinations().unwrap_or(u128::MAX)) as usize;
    if sampler.recorder().team().is_some() {
        let jobs = sampler.recorder().job_count();
        sampler.estimate().set_points_waiting(problems_left.saturating_mul(visits) / jobs);
        role.helpers.start()?;
        search_in_team(sampler, &tasks, &mut pruner, &warm_start)?;
        if !role.helpers.wait()? && !role.holds_finals {
            return Ok(());
        }
        sampler.recorder().take_over()?;
        for task in &tasks {
            // This finds all that the helpers have measured, and finishes what one that was killed has left.
            let found = task.run_shared(sampler, &mut pruner, &warm_start)?;
            let (name, others) = (experiment.describe_problem(&task.group), [carried, &found.unfinished].concat());
            if role.holds_finals {
                run_final_stage(sampler, Key::of(&task.group), &name, &found.trials, &others, None)?;
            }
        }
        return Ok(());
    }
    let inherited = if has_changed_path(&experiment, sampler.recorder().history()) { carried } else { &[] };
    for task in &tasks {
        let name = experiment.describe_problem(&task.group);
        sampler.emit(Event::Stage(&name));
        sampler.estimate().set_points_waiting(problems_left * (visits + USUAL_FINALISTS));
        let is_own =
            |planned: &&Arc<PlannedPoint>| experiment.problem_of(&planned.case.point) == *task.problems[0].values;
        let earlier: Vec<_> = inherited.iter().filter(is_own).cloned().collect();
        let visited = task.run(sampler, &mut pruner, &warm_start, &earlier)?;
        run_final_stage(sampler, Key::of(&task.group), &name, &visited, carried, None)?;
        problems_left -= task.problems.len();
    }
    Ok(())
}

/// Whether the journal has a search of the same grid that can't be replayed, because it had other limits or objectives,
/// was made by another version of the strategies, or began with settings from a store that may have changed since.
fn has_changed_path(experiment: &Experiment, history: &History) -> bool {
    let (path, current) = ((experiment.layout.goal_key(), Some(SEARCH_VERSION)), experiment.document.to_json());
    let has_same_grid = |start: &InvocationStart| {
        ["params", "derived", "constraints"].iter().all(|table| current[table] == start.experiment[table])
    };
    (experiment.search.from_store || history.search_paths.iter().any(|other| *other != path))
        && history.start.as_ref().is_some_and(has_same_grid)
}
