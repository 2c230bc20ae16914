//! One `run` or `run --resume`, from the plan to the last final.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use indexmap::IndexMap;

use super::assess::Assessor;
use super::bench::Bench;
use super::entrant::{Entrant, Stage, State};
use super::event::{Event, Observer};
use super::finals::USUAL_FINALISTS;
use super::plan::{Filter, Plan};
use super::race::Explorer;
use super::rounds::Referee;
use super::subject::{Planned, Subject};
use crate::error::{Error, Result};
use crate::host::{disk, git, machine, signals};
use crate::journal::{self, History, Journal};
use crate::model::{Bindings, Finish, Key, PointRecord, Record, Start, Stopped, describe_bindings};

#[derive(Debug, Default)]
pub struct Options {
    pub filter: Option<Filter>,
    pub resume: bool,
    pub fail_fast: bool,
    pub retry_failed: bool,
}

/// A problem and its identified points.
struct Problem {
    values: Bindings,
    points: Vec<Arc<Planned>>,
}

/// Measures an experiment. `folder` is asked for the run's folder only once all is known to be in order.
pub fn run(
    subject: &mut Subject,
    options: &Options,
    folder: impl FnOnce() -> Result<PathBuf>,
    observer: &dyn Observer,
) -> Result<()> {
    let problems = identify(subject, options)?;
    let folder = folder()?;
    signals::catch()?;
    let mut bench = open(subject, options, &folder, observer)?;
    let carried = carry_over(&mut bench, &problems)?;
    begin(&mut bench, problems.values().flat_map(|problem| &problem.points).chain(&carried))?;
    observer.notice(Event::Started {
        points: Some(problems.values().map(|problem| problem.points.len()).sum()),
        kept_samples: bench.history.samples.len(),
    });
    let measured = measure(&mut bench, problems, carried);
    bench.pass_on_warnings();
    measured?;
    bench.journal.append(&Record::Finish(Finish { time: now() }))?;
    bench.journal.sync()
}

fn now() -> String {
    format!("{:.6}", jiff::Timestamp::now())
}

fn identify(subject: &mut Subject, options: &Options) -> Result<IndexMap<Key, Problem>> {
    let mut problems = IndexMap::new();
    for problem in Plan::list(&subject.experiment, options.filter.as_ref())?.problems {
        let points = problem
            .points
            .into_iter()
            .enumerate()
            .map(|(index, point)| subject.identify(point, problem.baseline == Some(index)).map(Arc::new));
        problems.insert(
            Key::of(&problem.values),
            Problem { points: points.collect::<Result<_>>()?, values: problem.values },
        );
    }
    Ok(problems)
}

fn open<'a>(
    subject: &'a mut Subject,
    options: &Options,
    folder: &Path,
    observer: &'a dyn Observer,
) -> Result<Bench<'a>> {
    disk::create_folder(folder)?;
    let folder = folder.canonicalize().map_err(|error| Error::unwritable(folder, error))?;
    let path = folder.join(journal::FILE_NAME);
    let mut journal = Journal::lock(&path)?;
    if !journal.is_empty() && !options.resume {
        return Err(Error::input(format!("{} already holds a run", folder.display()))
            .help("continue it with `--resume`, or choose another `--out`"));
    }
    let history = History::read(&[path])?;
    history.damage.iter().for_each(|damage| observer.notice(Event::Warning(damage)));
    journal.begin()?;
    // TOML holds 63 bits, and many readers of JSON fewer, so a chosen seed is kept short.
    let seed = subject
        .experiment
        .search
        .seed
        .or(history.start.as_ref().map(|start| start.seed))
        .unwrap_or_else(|| rand::random::<u32>().into());
    Ok(Bench {
        assessor: Assessor::new(&subject.experiment),
        subject,
        journal,
        history,
        observer,
        folder,
        seed,
        fail_fast: options.fail_fast,
        retry_failed: options.retry_failed,
        forecast: Default::default(),
        baselines: HashMap::new(),
        warned: HashSet::new(),
    })
}

/// Measured points that this sitting doesn't plan, but which are still on the grid and unchanged.
fn carry_over(bench: &mut Bench<'_>, problems: &IndexMap<Key, Problem>) -> Result<Vec<Arc<Planned>>> {
    let earlier = std::mem::take(&mut bench.history.points);
    let Some(start) = &bench.history.start else { return Ok(Vec::new()) };
    let experiment = Arc::clone(&bench.subject.experiment);
    let slots: Option<Vec<usize>> = experiment
        .layout
        .params
        .iter()
        .map(|name| start.layout.params.iter().position(|known| known == name))
        .collect();
    let planned: HashSet<Key> =
        problems.values().flat_map(|problem| &problem.points).map(|planned| planned.key).collect();
    let (mut carried, mut dropped) = (Vec::new(), 0);
    for old in
        earlier.into_iter().filter(|old| !planned.contains(&old.key) && bench.history.traces.contains_key(&old.key))
    {
        let mut renew = || {
            let params: Option<Vec<_>> = slots.as_ref()?.iter().map(|slot| old.point.get(*slot).cloned()).collect();
            let point = experiment.grid.complete(&params?).ok()?;
            let baseline =
                experiment.baseline_of(&experiment.problem_of(&point)).ok()?.is_some_and(|baseline| baseline == point);
            let is_wanted = baseline || experiment.grid.contains(&point);
            bench.subject.identify(point, baseline).ok().filter(|new| is_wanted && new.key == old.key)
        };
        match renew() {
            Some(new) => carried.push(Arc::new(new)),
            None => dropped += 1,
        }
    }
    if dropped > 0 {
        let text = format!(
            "{dropped} earlier points have changed or left the grid; their samples stay in the journal, and count again if the change is undone"
        );
        bench.observer.notice(Event::Warning(&text));
    }
    Ok(carried)
}

fn begin<'p>(bench: &mut Bench<'_>, points: impl Iterator<Item = &'p Arc<Planned>>) -> Result<()> {
    let sitting = bench.history.sittings + 1;
    let experiment = &bench.subject.experiment;
    let start = Start {
        sitting,
        runner: env!("CARGO_PKG_VERSION").into(),
        time: now(),
        file: disk::relative(&experiment.document.path, &bench.folder).to_string_lossy().into(),
        experiment: experiment.document.to_json(),
        layout: experiment.layout.clone(),
        seed: bench.seed,
        git: git::state(experiment.document.folder())?,
        machine: machine().clone(),
        tools: bench.subject.tools.clone(),
    };
    let declare = |planned: &Arc<Planned>| {
        Record::Point(PointRecord {
            sitting,
            key: planned.key,
            values: planned.case.bindings(),
            baseline: planned.baseline,
        })
    };
    bench.journal.append_all(points.map(declare).chain([Record::Start(Box::new(start))]))?;
    bench.journal.sync()
}

fn measure(bench: &mut Bench<'_>, problems: IndexMap<Key, Problem>, carried: Vec<Arc<Planned>>) -> Result<()> {
    let experiment = Arc::clone(&bench.subject.experiment);
    let mut explorer = Explorer::new(&experiment);
    let names: IndexMap<Key, String> =
        problems.iter().map(|(key, problem)| (*key, describe_bindings(&problem.values))).collect();
    let mut groups = form_groups(bench, problems, &explorer);
    let carried: Vec<Entrant> = carried.into_iter().map(|planned| enter_carried(bench, planned)).collect();
    let active = |entrants: &[Entrant]| entrants.iter().filter(|entrant| entrant.is_active()).count();
    let finalists = if experiment.layout.goal.is_some() { names.len() * USUAL_FINALISTS } else { 0 };
    bench.forecast.expect(groups.iter().map(|group| active(group)).sum::<usize>() + finalists);
    bench.build(groups.iter().flatten())?;
    for group in &mut groups {
        let mut members: Vec<Key> = group.iter().map(|entrant| entrant.problem).collect();
        members.dedup();
        bench.observer.notice(Event::Stage(if let [only] = members.as_slice() { &names[only] } else { "" }));
        bench.forecast.enter(active(group), active(group));
        bench.rounds(group, Stage::Explore, &mut explorer)?;
        for (problem, goal) in
            members.into_iter().filter_map(|problem| Some((problem, experiment.layout.goal.as_ref()?)))
        {
            bench.observer.notice(Event::Stage(format!("{} finalists", names[&problem]).trim()));
            bench.finals(
                &group.iter().chain(&carried).filter(|entrant| entrant.problem == problem).collect::<Vec<_>>(),
                goal.better,
            )?;
        }
    }
    Ok(())
}

fn enter_carried(bench: &mut Bench<'_>, planned: Arc<Planned>) -> Entrant {
    let problem = Key::of(&planned.case.experiment.problem_of(&planned.case.point));
    bench.enter(planned, problem, Stage::Explore)
}

/// A group for each problem, except that problems which share a launch are measured as one.
fn form_groups(bench: &mut Bench<'_>, problems: IndexMap<Key, Problem>, explorer: &Explorer) -> Vec<Vec<Entrant>> {
    let mut groups: IndexMap<Key, Vec<Entrant>> = IndexMap::new();
    for (key, problem) in problems {
        let group = groups.entry(problem.points[0].launch.unwrap_or(key)).or_default();
        // The baseline's readings must be known before the others' formulas are applied.
        let baseline = problem.points.iter().find(|planned| planned.baseline);
        baseline.into_iter().for_each(|planned| drop(bench.enter(Arc::clone(planned), key, Stage::Explore)));
        group.reserve_exact(problem.points.len());
        for planned in problem.points {
            let mut entrant = bench.enter(planned, key, Stage::Explore);
            let is_still_over = match entrant.state {
                State::Stopped(Stopped::Raced) => explorer.races(),
                State::Stopped(_) => entrant.has_enough(&explorer.repeat(&entrant)),
                _ => true,
            };
            if !is_still_over {
                entrant.state = State::Active;
            }
            group.push(entrant);
        }
    }
    groups.into_values().collect()
}
