//! Follows a run's jobs, and submits again what they leave undone.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::{Duration, Instant};

use super::client;
use super::standing::{Phase, Standing, Survey};
use super::sweep::{Sweep, cancel};
use crate::engine::Event;
use crate::host::signals;
use crate::model::{Error, Result};
use crate::results::journal::Part;

/// The wait between calls of `squeue` is a tenth of the time so far, within these bounds.
const POLL: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(60));
const GLANCE: Duration = Duration::from_millis(100);
/// How long a job must seem ended, since Slurm may yet requeue it and a shared disk lags.
const SETTLING: Duration = Duration::from_secs(2);
/// How long the queue must lack a job that `sbatch` didn't confirm.
const UNCONFIRMED: Duration = Duration::from_secs(30);
const SILENCE: Duration = Duration::from_secs(30 * 60);
const MOST_WARNINGS: usize = 100;
/// Reasons for which a job stays pending until somebody acts.
const STUCK: [&str; 6] =
    ["PartitionTimeLimit", "PartitionNodeLimit", "PartitionConfig", "MaxWall", "BadConstraints", "eld"];

#[derive(Default)]
struct Watch {
    /// Since when a part has been in a phase that calls for action.
    since: HashMap<Part, (Phase, Instant)>,
    abandoned: HashSet<Part>,
    warned: HashSet<String>,
    silent_since: Option<Instant>,
}

impl Sweep<'_> {
    /// Submits what is missing. With `wait`, it returns when every part is done or given up.
    pub fn follow(&mut self, wait: bool) -> Result<()> {
        let (mut watch, started) = (Watch::default(), Instant::now());
        loop {
            if self.desk.is_cancelled() {
                cancel(&self.desk)?;
                return Err(Error::interrupted().within("the run was cancelled"));
            }
            self.learn_the_nodes()?;
            let survey = Survey::take(&self.desk, &mut self.ledger, self.tasks.parts())?;
            let due = self.due(&survey, &mut watch)?;
            let open: Vec<Part> = self
                .tasks
                .parts()
                .filter(|part| survey.standings[part].phase != Phase::Done && !watch.abandoned.contains(part))
                .collect();
            if open.is_empty() {
                // The last job may have been the first to tell what the nodes are like.
                self.learn_the_nodes()?;
                if self.tasks.parts().all(|part| survey.standings.contains_key(&part)) {
                    return self.desk.set_ledger(&self.ledger);
                }
                continue;
            }
            if !due.is_empty() && !self.desk.is_cancelled() {
                let alive = survey.standings.values().filter(|standing| standing.phase == Phase::Alive);
                let alive: HashSet<u64> = alive.filter_map(|standing| Some(standing.entry.as_ref()?.id)).collect();
                self.submit(&due, alive.into_iter().collect())?;
            }
            let latest = self.ledger.by_part();
            if !wait && open.iter().all(|part| latest.get(part).is_some_and(|(submission, ..)| submission.id.is_some()))
            {
                return self.desk.set_ledger(&self.ledger);
            }
            self.show(&survey);
            self.rest(&open, (started.elapsed() / 10).clamp(POLL.0, POLL.1))?;
        }
    }

    /// Waits, but not past the end of the work or a cancelling, which the folder shows without asking Slurm.
    fn rest(&self, open: &[Part], length: Duration) -> Result<()> {
        let until = Instant::now() + length;
        while Instant::now() < until && !self.desk.is_cancelled() {
            signals::pause(GLANCE.max(length / 20))?;
            if open.iter().all(|part| self.desk.report(*part).is_ok_and(|report| report.is_done)) {
                break;
            }
        }
        Ok(())
    }

    /// The parts to submit now. Those that are past hope are given up.
    fn due(&mut self, survey: &Survey, watch: &mut Watch) -> Result<Vec<Part>> {
        self.heed_silence(survey, watch)?;
        let mut due = Vec::new();
        let is_any_unconfirmed =
            survey.standings.values().any(|standing| matches!(standing.phase, Phase::Unconfirmed | Phase::Unknown));
        let shards = || survey.standings.iter().filter(|(part, _)| **part != Part::Finals);
        for (part, standing) in &survey.standings {
            standing.report.failures.iter().for_each(|failure| self.warn(watch, failure.clone()));
            if let Some((cause, message)) = &standing.report.error {
                return self.abort(Error::new(*cause, format!("on {}: {message}", standing.report.node)));
            }
            if let Some(reason) = standing.reason().filter(|reason| STUCK.iter().any(|stuck| reason.contains(stuck))) {
                self.warn(
                    watch,
                    format!(
                        "Slurm won't start a job as things are: {reason}; `runner cancel`, mend [slurm], and resume"
                    ),
                );
            }
            let since = watch.since.entry(*part).or_insert((standing.phase, Instant::now()));
            if since.0 != standing.phase {
                *since = (standing.phase, Instant::now());
            }
            let waited = since.1.elapsed();
            match standing.phase {
                _ if watch.abandoned.contains(part) => {}
                Phase::Unsubmitted if *part == Part::Finals && is_any_unconfirmed && due.is_empty() => {}
                Phase::Unsubmitted => due.push(*part),
                // Finals that find a shard unfinished leave at once.
                _ if *part == Part::Finals
                    && shards()
                        .any(|(shard, standing)| standing.phase != Phase::Done && !watch.abandoned.contains(shard)) => {
                }
                _ if *part == Part::Finals && shards().any(|(_, standing)| standing.phase != Phase::Done) => {
                    standing.submission.iter().try_for_each(|(name, _)| client::cancel(name))?;
                    watch.abandoned.insert(*part);
                }
                Phase::Unconfirmed if waited >= UNCONFIRMED && standing.tries >= self.tasks.shape(*part).tries() => {
                    return self.abort(
                        Error::machine("sbatch gives no answer, and no job appears")
                            .help("go on with `--resume` when Slurm is back"),
                    );
                }
                Phase::Unconfirmed if waited >= UNCONFIRMED => due.push(*part),
                Phase::Ended if waited >= SETTLING => {
                    self.check_that_it_started(standing)?;
                    let was_cancelled = standing.entry.as_ref().is_some_and(|entry| entry.state.is("CANCELLED"));
                    let job = standing.job().map_or_else(|| "a job".into(), |job| format!("job {job}"));
                    let tries = self.tasks.shape(*part).tries() + u32::from(*part == Part::Finals);
                    if was_cancelled || standing.tries >= tries {
                        self.give_up(*part, standing)?;
                        self.warn(watch, format!("{job} ended as `{}` and isn't tried again, so its unfinished points are lost; `--resume` takes them up", standing.state()));
                        watch.abandoned.insert(*part);
                    } else {
                        self.warn(
                            watch,
                            format!("{job} ended as `{}`; what it left is submitted again", standing.state()),
                        );
                        due.push(*part);
                    }
                }
                _ => {}
            }
        }
        due.iter().for_each(|part| _ = watch.since.remove(part));
        Ok(due)
    }

    /// A job that failed before runner began in it would only fail again.
    fn check_that_it_started(&self, standing: &Standing) -> Result<()> {
        let has_run =
            standing.entry.as_ref().is_some_and(|entry| entry.state.is("FAILED") || entry.state.is("COMPLETED"));
        let Some((name, task)) =
            standing.submission.as_ref().filter(|(name, _)| has_run && standing.report.submission != *name)
        else {
            return Ok(());
        };
        let output = self.desk.output(name, *task);
        let Ok(text) = std::fs::read(&output) else {
            return self.abort(
                Error::machine(format!(
                    "the compute nodes can't see {}: a job ended without a trace there",
                    self.desk.run.display()
                ))
                .help("put the results on a shared file system, with `--out` or `results` in runner.toml"),
            );
        };
        let text = String::from_utf8_lossy(&text);
        let last: Vec<&str> = text.lines().rev().take(5).collect();
        self.abort(
            Error::machine(format!(
                "a job ended before runner could start in it:\n{}",
                last.into_iter().rev().collect::<Vec<_>>().join("\n")
            ))
            .help(format!(
                "check `slurm.setup`, and that the nodes can see runner and the experiment; the output is in {}",
                output.display()
            )),
        )
    }

    fn heed_silence(&self, survey: &Survey, watch: &mut Watch) -> Result<()> {
        let Some(why) = &survey.silence else {
            watch.silent_since = None;
            return Ok(());
        };
        if watch.silent_since.get_or_insert_with(Instant::now).elapsed() > SILENCE {
            return Err(Error::machine(format!("squeue keeps failing: {why}"))
                .help("the jobs are left alone; go on with `--resume`"));
        }
        self.warn(watch, format!("squeue failed, so nothing is submitted until it answers: {why}"));
        Ok(())
    }

    fn abort<T>(&self, error: Error) -> Result<T> {
        cancel(&self.desk).and(Err(error))
    }

    fn warn(&self, watch: &mut Watch, text: String) {
        if !watch.warned.contains(&text) && watch.warned.len() < MOST_WARNINGS {
            self.observer.notice(Event::Warning(&text));
            watch.warned.insert(text);
        }
    }

    fn show(&self, survey: &Survey) {
        let mut states: BTreeMap<String, usize> = BTreeMap::new();
        survey.standings.values().for_each(|standing| *states.entry(standing.state()).or_default() += 1);
        let counts: Vec<String> = states.iter().map(|(state, count)| format!("{count} {state}")).collect();
        self.observer.notice(Event::Stage(&format!("jobs: {}", counts.join(", "))));
        let share = survey.standings.values().map(|standing| standing.report.share).sum::<f64>()
            / survey.standings.len() as f64;
        self.observer.notice(Event::Progress { share, left: None });
    }
}
