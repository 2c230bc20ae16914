//! Takes single samples and records what becomes of them.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::assess::Assessor;
use super::estimate::TimeEstimate;
use super::event::{Event, Observer};
use super::loaded::{LoadedExperiment, PlannedPoint};
use super::pruner::Pruner;
use super::trial::{Stage, State, Trial};
use crate::backend::{Backend, Readiness, Reading, SampleError, SampleRequest};
use crate::host::{disk, machine, signals};
use crate::model::{
    End, Error, Failure, Key, Phase, PointRecord, Record, Result, Sample, Side, Start, Status, Stopped,
};
use crate::results::journal::{History, Journal};

/// How much later than its programs runner may get a scheduler's signal.
const SIGNAL_LAG: Duration = Duration::from_millis(300);

pub struct Sampler<'a> {
    pub subject: &'a mut LoadedExperiment,
    /// What measures the old side, where that is other code.
    pub old: Option<&'a mut LoadedExperiment>,
    /// What two sides are judged by, so that a report gives the same verdicts.
    pub threshold: Option<f64>,
    pub journal: Journal,
    pub history: History,
    pub observer: &'a dyn Observer,
    pub folder: PathBuf,
    /// Each part of a run builds in a folder of its own.
    pub scratch: PathBuf,
    pub seed: u64,
    pub fail_fast: bool,
    pub retry_failed: bool,
    pub shares_signals: bool,
    pub forecast: TimeEstimate,
    pub assessor: Assessor,
    /// By problem, the first reading of its baseline, which formulas use while measuring.
    pub baselines: HashMap<Key, Vec<f64>>,
    pub warned: HashSet<String>,
    /// The points that this sitting has recorded as its own.
    pub declared: HashSet<Key>,
}

impl Sampler<'_> {
    /// A point for a stage, with what earlier sittings measured of it.
    pub fn enter(&mut self, planned: Arc<PlannedPoint>, problem: Key, stage: Stage) -> Trial {
        let mut entrant = Trial::new(planned, problem);
        let Some(trace) = self.history.traces.get(&entrant.planned.key) else { return entrant };
        let samples = &self.history.samples;
        let case = entrant.planned.case.clone();
        for row in trace.rows.iter().map(|row| *row as usize) {
            let mut values = samples.row(row, &self.assessor.names);
            if entrant.planned.baseline && !self.baselines.contains_key(&problem) {
                self.baselines.insert(problem, self.assessor.baseline_row(&case, values.clone()));
            }
            if samples.heat[row] == stage.heat().unwrap_or_default()
                && let Ok(figures) =
                    self.assessor.assess(&case, &mut values, self.baselines.get(&problem).map(Vec::as_slice))
            {
                entrant.add(samples.phase[row], samples.round[row], figures, samples.elapsed[row]);
            }
        }
        entrant.state = match &trace.end {
            Some(end @ End { failure: Some(failure), .. }) if !self.deserves_retry(end, failure, case.timeout()) => {
                State::Failed(end.phase)
            }
            Some(End { failure: None, stopped, .. }) if stage == Stage::Explore => State::Stopped(*stopped),
            _ => State::Active,
        };
        entrant
    }

    /// As [`enter`](Self::enter). A point that had stopped goes on if today's rules ask more of it.
    pub fn enter_exploring(&mut self, planned: Arc<PlannedPoint>, problem: Key, explorer: &Pruner) -> Trial {
        let entrant = self.enter(planned, problem, Stage::Explore);
        let is_still_over = match entrant.state {
            State::Stopped(Stopped::Raced) => explorer.races(),
            State::Stopped(_) => entrant.has_enough(&entrant.planned.case.measure.repeat),
            _ => true,
        };
        if is_still_over { entrant } else { entrant.reopened() }
    }

    /// Records points as this sitting's, and after them its `start`.
    pub fn declare<'p>(
        &mut self,
        points: impl IntoIterator<Item = &'p Arc<PlannedPoint>>,
        start: Option<Start>,
    ) -> Result<()> {
        let sitting = self.history.sittings + 1;
        let record = |planned: &Arc<PlannedPoint>| {
            Record::Point(PointRecord {
                sitting,
                key: planned.key,
                values: planned.case.bindings(),
                baseline: planned.baseline,
                side: planned.side,
                place: planned.place,
            })
        };
        let new = points.into_iter().filter(|planned| self.declared.insert(planned.key));
        let files = Some(self.subject.files.take_new()).filter(|files| !files.is_empty());
        self.journal.append_all(
            new.map(record).chain(start.map(|start| Record::Start(Box::new(start)))).chain(files.map(Record::Files)),
        )
    }

    fn deserves_retry(&self, end: &End, failure: &Failure, timeout: Duration) -> bool {
        self.retry_failed
            || failure.status == Status::Lost
            || end.limit.is_some_and(|limit| timeout.as_secs_f64() > limit)
    }

    pub fn backend(&mut self, planned: &PlannedPoint) -> &mut dyn Backend {
        &mut *self.old.as_deref_mut().filter(|_| planned.side == Some(Side::Old)).unwrap_or(self.subject).backend
    }

    pub fn build<'e>(&mut self, entrants: impl IntoIterator<Item = &'e Trial>) -> Result<()> {
        let active = entrants.into_iter().filter(|entrant| entrant.is_active()).map(|entrant| &*entrant.planned);
        let (old, new): (Vec<_>, Vec<_>) =
            active.partition(|planned| planned.side == Some(Side::Old) && self.old.is_some());
        for (points, scratch) in [(old, self.scratch.join("old")), (new, self.scratch.clone())]
            .into_iter()
            .filter(|(points, _)| !points.is_empty())
        {
            let (cases, observer): (Vec<_>, _) = (points.iter().map(|planned| &planned.case).collect(), self.observer);
            self.backend(points[0])
                .build(&cases, &scratch, &|done, total| observer.notice(Event::Building { done, total }))?;
        }
        self.pass_on_warnings();
        Ok(())
    }

    /// Prepares the points of a visit, and warms them up unless they still are.
    pub fn make_ready(&mut self, entrants: &mut [Trial], visit: &[usize], stage: Stage) -> Result<()> {
        let mut warmups = 0;
        for index in visit {
            let entrant = &mut entrants[*index];
            if !entrant.is_active() {
                continue;
            }
            signals::check()?;
            match self.backend(&entrant.planned).prepare(&entrant.planned.case) {
                Ok(readiness) if readiness == Readiness::Cold || !entrant.is_warm => {
                    warmups = warmups.max(entrant.planned.case.measure.warmup)
                }
                Ok(_) => {}
                Err(fault) => self.absorb(entrant, stage, fault, None)?,
            }
            entrant.is_warm = true;
        }
        (0..warmups).try_for_each(|_| self.sample(entrants, visit, stage, true, None))
    }

    /// One launch, which gives a sample for each point of the visit that is still active.
    pub fn sample(
        &mut self,
        entrants: &mut [Trial],
        visit: &[usize],
        stage: Stage,
        warmup: bool,
        cutoff: Option<Duration>,
    ) -> Result<()> {
        let visit: Vec<usize> = visit.iter().copied().filter(|index| entrants[*index].is_active()).collect();
        let Some(first) = visit.first() else { return Ok(()) };
        signals::check()?;
        self.journal.make_room()?;
        let index = entrants[*first].round + if let Stage::Final { first_index, .. } = stage { first_index } else { 0 };
        let cases: Vec<_> = visit.iter().map(|index| &entrants[*index].planned.case).collect();
        let started = Instant::now();
        let readings =
            self.backend(&entrants[*first].planned).sample_together(&cases, &SampleRequest { index, warmup, cutoff });
        let elapsed = started.elapsed();
        if self.shares_signals {
            // A program that was asked to stop may have left early, and with success.
            signals::check()?;
        }
        let phase = if warmup { Phase::Warmup } else { stage.phase() };
        let (mut records, mut faults) = (Vec::new(), Vec::new());
        for (index, reading) in visit.iter().zip(readings) {
            match reading.and_then(|reading| Ok(self.accept(&mut entrants[*index], reading, stage, phase, elapsed)?)) {
                Ok(sample) => records.push(Record::Sample(sample)),
                Err(fault) => faults.push((*index, fault)),
            }
        }
        self.journal.append_all(&records)?;
        faults.into_iter().try_for_each(|(index, fault)| self.absorb(&mut entrants[index], stage, fault, cutoff))?;
        self.observer.notice(self.forecast.count(visit.len()));
        Ok(())
    }

    fn accept(
        &mut self,
        entrant: &mut Trial,
        reading: Reading,
        stage: Stage,
        phase: Phase,
        elapsed: Duration,
    ) -> Result<Sample, Failure> {
        let PlannedPoint { case, key, baseline, side, .. } = &*entrant.planned;
        let mut row = self.assessor.row(&reading.metrics)?;
        let known = self.baselines.get(&entrant.problem);
        let first = (*baseline && known.is_none()).then(|| self.assessor.baseline_row(case, row.clone()));
        let figures = self.assessor.assess(case, &mut row, known.or(first.as_ref()).map(Vec::as_slice))?;
        // Only a reading that has passed the checks may judge others.
        self.baselines.extend(first.map(|row| (entrant.problem, row)));
        let Reading { metrics, labels, iterations, .. } = reading;
        let elapsed = reading.elapsed.unwrap_or(elapsed).as_secs_f64();
        let sample = Sample {
            key: *key,
            phase,
            heat: stage.heat(),
            side: *side,
            round: entrant.round,
            iterations,
            node: machine().name.clone(),
            elapsed,
            metrics,
            labels,
        };
        entrant.add(phase, sample.round, figures, elapsed);
        Ok(sample)
    }

    fn absorb(
        &mut self,
        entrant: &mut Trial,
        stage: Stage,
        fault: SampleError,
        cutoff: Option<Duration>,
    ) -> Result<()> {
        match fault {
            SampleError::Run(error) => Err(error),
            SampleError::Cut => self.stop(entrant, stage, Stopped::Raced, cutoff),
            SampleError::Point(failure) => self.fail(entrant, stage, failure),
        }
    }

    pub fn stop(
        &mut self,
        entrant: &mut Trial,
        stage: Stage,
        stopped: Stopped,
        cutoff: Option<Duration>,
    ) -> Result<()> {
        // A heat's own record closes its finalists, and leaves what exploring said of them.
        if stage == Stage::Explore {
            self.journal.append(&Record::End(End {
                key: entrant.planned.key,
                phase: Phase::Explore,
                stopped,
                failure: None,
                limit: cutoff.map(|cutoff| cutoff.as_secs_f64()),
            }))?;
        }
        entrant.state = State::Stopped(stopped);
        self.backend(&entrant.planned).release(&entrant.planned.case);
        Ok(())
    }

    fn fail(&mut self, entrant: &mut Trial, stage: Stage, mut failure: Failure) -> Result<()> {
        // The old side's checkout is gone once the run is over.
        failure.repeat.take_if(|_| self.old.is_some() && entrant.planned.side == Some(Side::Old));
        // A signal to the whole job ends the program too, and that is no fault of the point's.
        if matches!(failure.status, Status::Crashed | Status::Failed | Status::Lost | Status::BuildFailed) {
            signals::pause(if self.shares_signals && failure.status != Status::BuildFailed {
                SIGNAL_LAG
            } else {
                Duration::ZERO
            })?;
        }
        let PlannedPoint { case, key, .. } = &*entrant.planned;
        // On a full disk programs fail too. Stopping here keeps that from being blamed on them.
        let output = (!failure.output.is_empty()).then(|| self.folder.join("failures").join(format!("{key}.txt")));
        output.iter().try_for_each(|path| disk::write(path, failure.output.as_bytes()))?;
        let limit = (failure.status == Status::Timeout).then(|| case.timeout().as_secs_f64());
        self.journal.append(&Record::End(End {
            key: *key,
            phase: stage.phase(),
            stopped: Stopped::Done,
            failure: Some(failure.clone()),
            limit,
        }))?;
        let side = entrant.planned.side.map(|side| format!(" ({})", side.name())).unwrap_or_default();
        self.observer.notice(Event::Failed {
            point: &(case.label() + &side),
            failure: &failure,
            output: output.as_deref(),
        });
        self.backend(&entrant.planned).release(case);
        entrant.state = State::Failed(stage.phase());
        if self.fail_fast && failure.status.is_fault() {
            Err(Error::negative("stopped at the first failure"))
        } else {
            Ok(())
        }
    }

    pub fn pass_on_warnings(&mut self) {
        for warning in self.subject.backend.take_warnings() {
            if !self.warned.contains(&warning) {
                self.observer.notice(Event::Warning(&warning));
                self.warned.insert(warning);
            }
        }
    }
}
