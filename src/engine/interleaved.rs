//! Measures many revisions of an experiment in the same shuffled rounds, so that drift affects them all alike.
//!
//! Each revision has a sampler and a journal of its own, and so ends up as an ordinary run of its commit.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use indexmap::IndexMap;

use super::event::{Event, Observer};
use super::loaded::{LoadedExperiment, PlannedPoint};
use super::options::RunOptions;
use super::paired::{SideCheck, Step};
use super::recorder::Recorder;
use super::sampler::Sampler;
use super::trial::{Stage, Trial};
use crate::model::{GitState, InvocationStart, Key, Phase, Point, Result, StopReason};

/// One revision's experiment, with the points to measure and the folder of its run.
pub struct RevisionRun<'a> {
    pub loaded: &'a mut LoadedExperiment,
    pub check: &'a mut dyn SideCheck,
    pub points: Vec<Point>,
    pub folder: PathBuf,
    /// Receives this revision's failures and warnings.
    pub observer: &'a dyn Observer,
}

/// A revision while it is being measured.
struct Member<'a> {
    sampler: Sampler<'a>,
    check: &'a mut dyn SideCheck,
    trials: Vec<Trial>,
    /// The indices of the trials that are sampled together, with a hash of the first one's values.
    launches: Vec<(Key, Vec<usize>)>,
}

/// Takes `rounds` samples of every point of every revision. `observer` receives the progress of the whole.
pub fn run_interleaved(
    revisions: Vec<RevisionRun<'_>>,
    rounds: u32,
    options: &RunOptions,
    observer: &dyn Observer,
) -> Result<()> {
    let open = |revision| Member::open(revision, rounds, options);
    let mut members: Vec<Member<'_>> = revisions.into_iter().map(open).collect::<Result<_>>()?;
    let result = measure(&mut members, rounds, observer);
    // Every backend must be finished, whatever happened to the others.
    let finished: Vec<_> = members.into_iter().map(|member| member.sampler.finish(result.clone())).collect();
    finished.into_iter().collect()
}

fn measure(members: &mut [Member<'_>], rounds: u32, observer: &dyn Observer) -> Result<()> {
    let total = members.len();
    for (done, member) in members.iter_mut().enumerate() {
        observer.on_event(Event::Building { done, total });
        member.check.begin(Step::Build)?;
        member.sampler.build(&member.trials)?;
        member.check.end(Step::Build)?;
    }
    members.iter_mut().try_for_each(Member::warm_up)?;

    let Some(seed) = members.first_mut().map(|member| member.sampler.recorder().seed()) else { return Ok(()) };
    let (started, mut done) = (Instant::now(), 0_u32);
    for round in 0..rounds {
        let mut due: Vec<(usize, usize)> = Vec::new();
        for (index, member) in members.iter().enumerate() {
            due.extend((0..member.launches.len()).filter(|it| member.is_due(*it, round)).map(|launch| (index, launch)));
        }
        // Sorting by hashes shuffles the points, and within each point its revisions, which thus stay close in time.
        due.sort_by_cached_key(|&(index, launch)| {
            let point = Key::of(&(seed, round, members[index].launches[launch].0));
            (point, Key::of(&(point, index)))
        });
        for (position, &(index, launch)) in due.iter().enumerate() {
            members[index].sample(launch)?;
            done += 1;
            let left = (due.len() * (rounds - round) as usize - position - 1) as f64;
            let (share, time) = (f64::from(done) / (f64::from(done) + left), started.elapsed() / done);
            observer.on_event(Event::Progress { share, left: Some(time.mul_f64(left)) });
        }
    }
    for Member { sampler, trials, .. } in members {
        let mut active = trials.iter_mut().filter(|trial| trial.is_active());
        active.try_for_each(|trial| sampler.stop(trial, Stage::Explore, StopReason::Done, None))?;
    }
    Ok(())
}

impl<'a> Member<'a> {
    fn open<'r: 'a>(revision: RevisionRun<'r>, rounds: u32, options: &'a RunOptions) -> Result<Self> {
        let RevisionRun { loaded, check, points, folder, observer } = revision;
        let mut identify = |point: Point| {
            let is_baseline = loaded.experiment.baseline_for_point(&point)?.is_some_and(|baseline| baseline == point);
            loaded.identify(point, is_baseline).map(Arc::new)
        };
        let points: Vec<Arc<PlannedPoint>> = points.into_iter().map(&mut identify).collect::<Result<_>>()?;
        let mut recorder = Recorder::open(&loaded.experiment, options, &folder, observer)?.without_probes();
        let git = Some(GitState { commit: loaded.revision.clone(), branch: None, dirty: false });
        let start = InvocationStart { git, ..recorder.start_record(loaded)? };
        recorder.begin(loaded, &points, start)?;

        let mut sampler = Sampler::new(loaded, None, recorder, options, observer);
        let mut load = |planned: &Arc<PlannedPoint>| {
            let problem = Key::of(&planned.case.experiment.problem_of(&planned.case.point));
            let trial = sampler.load_trial(planned, problem, Stage::Explore);
            if trial.round < rounds { trial.reopened() } else { trial }
        };
        // Loading the baselines first gives the formulas their readings, which replaying the other points needs.
        points.iter().filter(|planned| planned.baseline).for_each(|planned| drop(load(planned)));
        let trials: Vec<Trial> = points.iter().map(load).collect();
        let mut launches: IndexMap<Key, (Key, Vec<usize>)> = IndexMap::new();
        for (index, planned) in points.iter().enumerate() {
            let launch = launches.entry(planned.launch.unwrap_or(planned.key));
            launch.or_insert_with(|| (Key::of(&planned.case.point), Vec::new())).1.push(index);
        }
        Ok(Self { sampler, check, trials, launches: launches.into_values().collect() })
    }

    /// Runs each launch once under the revision's check, without taking a sample that counts.
    fn warm_up(&mut self) -> Result<()> {
        self.check.begin(Step::Launch)?;
        self.sampler.sample_baselines(&mut self.trials, Stage::Explore)?;
        for (_, launch) in &self.launches {
            self.sampler.prepare(&mut self.trials, launch, Stage::Explore)?;
            if self.trials[launch[0]].case().measure.warmup == 0 {
                self.sampler.sample(&mut self.trials, launch, Stage::Explore, Phase::Warmup, None)?;
            }
        }
        self.sampler.restart_workers(&mut self.trials);
        self.check.end(Step::Launch)
    }

    fn is_due(&self, launch: usize, round: u32) -> bool {
        self.launches[launch]
            .1
            .iter()
            .any(|index| self.trials[*index].is_active() && self.trials[*index].round <= round)
    }

    fn sample(&mut self, launch: usize) -> Result<()> {
        let (sampler, launch) = (&mut self.sampler, &self.launches[launch].1);
        sampler.prepare(&mut self.trials, launch, Stage::Explore)?;
        sampler.sample(&mut self.trials, launch, Stage::Explore, Phase::Explore, None)?;
        // Workers and servers that stayed would hold memory and ports while the other revisions are measured.
        sampler.restart_workers(&mut self.trials);
        sampler.emit_backend_warnings();
        Ok(())
    }
}
