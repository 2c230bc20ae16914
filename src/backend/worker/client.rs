//! Runner's side of the worker protocol. It also decides which point is to blame when a shared worker fails.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::time::Duration;

use super::connection::Connection;
use super::protocol::{Reply, Request};
use crate::backend::{Readiness, Reading, SampleError, SampleRequest, prefixed};
use crate::config::experiment::Case;
use crate::host::{Job, Program, WORKER_FLAG, own_executable, signals};
use crate::model::{Error, Failure, Key, Result, Status};

/// The pauses, in milliseconds, before the further attempts at a point that is `lost` because memory is short.
const PAUSES: [u64; 6] = [0, 250, 500, 1_000, 2_000, 4_000];

/// Keeps at most one worker alive. It starts a new one when a point needs another context, or after the worker has
/// crashed, timed out or broken the protocol.
///
/// A worker may die of what an earlier point did to it. So a point is blamed only for what happens in a worker that has
/// served no other: after a death, the point's requests are sent again to a new worker.
#[derive(Default)]
pub struct WorkerClient {
    worker: Option<RunningWorker>,
    /// The points that have been prepared and not released, in this worker or an earlier one.
    points: HashMap<Key, PointRequests>,
    /// Points that were found to end their worker after answering. They fail at their next request.
    blamed: HashMap<Key, Failure>,
    /// Whether memory was still short after all the pauses. Until it is not, points get only the first retry.
    is_short_of_memory: bool,
    warnings: Vec<String>,
}

struct RunningWorker {
    connection: Connection,
    /// The [`Preparation::context`] that it was started for.
    context: Key,
    /// The ids of the points that it has prepared and not released.
    prepared: HashSet<Key>,
    /// The last two different points that it was asked about, the latest first.
    latest: [Option<Key>; 2],
}

/// What has been asked about a point since it was last prepared.
#[derive(Clone)]
struct PointRequests {
    case: Case,
    preparation: Preparation,
    samples: Vec<SampleRequest>,
}

/// How to start the worker that a point needs, and what to tell it about the point.
#[derive(Clone)]
pub struct Preparation {
    /// Points with the same context share a worker.
    pub context: Key,
    pub job: Job,
    pub settings: serde_json::Value,
    /// Whether the worker may start on another node, and so needs a TCP port to connect back to.
    pub may_be_remote: bool,
}

impl Preparation {
    /// For one of runner's built-in workers. Points with the same `args` share it.
    pub fn for_own_worker(args: &[&str], cwd: &Path, settings: impl serde::Serialize) -> Result<Self> {
        let settings = serde_json::to_value(settings).map_err(Error::machine)?;
        Ok(Self { context: Key::of(&args), job: own_worker(args, cwd), settings, may_be_remote: false })
    }
}

/// A job that starts this executable as a built-in worker. `dispatch.rs` interprets `args`.
pub fn own_worker(args: &[&str], cwd: &Path) -> Job {
    let args = [own_executable(), WORKER_FLAG.into()].into_iter().chain(args.iter().map(|arg| (*arg).into()));
    Job::new(vec![Program::new(args.collect(), cwd)], None)
}

/// Why a request got no answer that can be used.
struct RequestError {
    error: SampleError,
    /// The point that the worker served before, if the cause may be its doing.
    suspect: Option<Key>,
}

impl<E: Into<SampleError>> From<E> for RequestError {
    fn from(error: E) -> Self {
        Self { error: error.into(), suspect: None }
    }
}

impl WorkerClient {
    /// Prepares a point. `preparation` is called only if the running worker hasn't prepared the point already.
    pub fn prepare(
        &mut self,
        case: &Case,
        preparation: impl FnOnce() -> Result<Preparation, SampleError>,
    ) -> Result<Readiness, SampleError> {
        self.blamed.remove(&case.id()).map_or(Ok(()), Err)?;
        if self.has_prepared(case) {
            return Ok(Readiness::Warm);
        }
        let point = PointRequests { case: case.clone(), preparation: preparation()?, samples: Vec::new() };
        self.points.insert(case.id(), point);
        self.with_retries(case, |client| client.ensure_prepared(case)).map(|()| Readiness::Cold)
    }

    pub fn sample(&mut self, case: &Case, request: &SampleRequest) -> Result<Reading, SampleError> {
        self.blamed.remove(&case.id()).map_or(Ok(()), Err)?;
        let sample = |client: &mut Self| client.ensure_prepared(case).and_then(|()| client.send_sample(case, request));
        let reading = self.with_retries(case, sample)?;
        self.points.entry(case.id()).and_modify(|point| point.samples.push(*request));
        Ok(reading)
    }

    pub fn release(&mut self, case: &Case) {
        self.points.remove(&case.id());
        if self.worker.as_mut().is_some_and(|worker| worker.prepared.remove(&case.id())) {
            // The point has been measured, so a failure now only means that the next point gets a new worker.
            drop(self.send(case, Request::Release { point: case.id().to_string() }));
        }
    }

    /// Closes the worker, so that the next point to be prepared starts a new one.
    pub fn restart(&mut self) {
        self.worker.take().into_iter().for_each(|worker| worker.connection.close());
    }

    pub fn take_warnings(&mut self) -> Vec<String> {
        std::mem::take(&mut self.warnings)
    }

    /// Makes an attempt, and repeats it in a new worker if another point or a lack of memory may be why it failed.
    fn with_retries<T>(
        &mut self,
        case: &Case,
        attempt: impl Fn(&mut Self) -> Result<T, RequestError>,
    ) -> Result<T, SampleError> {
        let mut pauses = PAUSES[..if self.is_short_of_memory { 1 } else { PAUSES.len() }].iter();
        let mut death = None;
        loop {
            match attempt(self) {
                Ok(answer) => {
                    self.is_short_of_memory = false;
                    death.map(|(failure, suspect)| self.examine(suspect, case, &failure)).transpose()?;
                    return Ok(answer);
                }
                Err(RequestError { error: SampleError::Point(failure), suspect: Some(suspect) }) => {
                    death = Some((failure, suspect));
                }
                Err(RequestError { error: SampleError::Point(failure), .. }) if failure.status == Status::Lost => {
                    // The memory may be that of the worker's other points.
                    self.restart();
                    let Some(pause) = pauses.next() else {
                        self.is_short_of_memory = true;
                        return Err(Failure { reason: failure.reason + "; `--resume` tries again", ..failure }.into());
                    };
                    signals::sleep(Duration::from_millis(*pause))?;
                }
                Err(RequestError { error, .. }) => return Err(error),
            }
        }
    }

    /// Finds out whether `suspect` caused a failure that `victim` turned out not to have by itself.
    fn examine(&mut self, suspect: Key, victim: &Case, failure: &Failure) -> Result<()> {
        let mut warning =
            format!("a worker failed at {} ({}), but not when asked again", victim.label(), failure.reason);
        if let Some(case) = self.points.get(&suspect).map(|point| point.case.clone()) {
            self.restart();
            let release = Request::Release { point: suspect.to_string() };
            let outcome = self.ensure_prepared(&case).and_then(|()| self.send(&case, release));
            self.restart();
            match outcome.map_err(|failed| failed.error) {
                Err(SampleError::Run(error)) => return Err(error),
                Err(SampleError::Point(failure)) if failure.status != Status::Lost => {
                    warning += &format!("; the cause is {}, which ran before it", case.label());
                    self.blamed.insert(suspect, prefixed("after it had answered, on the next request: ", failure));
                }
                _ => {}
            }
        }
        self.warnings.push(warning);
        Ok(())
    }

    fn has_prepared(&self, case: &Case) -> bool {
        self.worker.as_ref().is_some_and(|worker| worker.prepared.contains(&case.id()))
    }

    /// Has the worker prepare a point, unless it has already. The point's earlier samples are then taken again as
    /// warm-ups, so that a fault of its own that takes that long to show is repeated too.
    fn ensure_prepared(&mut self, case: &Case) -> Result<(), RequestError> {
        if self.has_prepared(case) {
            return Ok(());
        }
        let point = self.points.get(&case.id()).ok_or_else(|| Failure::failed("the point wasn't prepared"))?;
        let PointRequests { preparation: Preparation { context, job, settings, may_be_remote }, samples, .. } =
            point.clone();
        if self.worker.as_ref().is_none_or(|worker| worker.context != context) {
            self.restart();
            let connection = Connection::open(job, may_be_remote, case.timeout())?;
            self.worker = Some(RunningWorker { connection, context, prepared: HashSet::new(), latest: [None; 2] });
        }
        match self.send(case, Request::Prepare { point: case.id().to_string(), params: case.bindings(), settings })? {
            Reply::Ready => self.worker.iter_mut().for_each(|worker| worker.prepared.extend([case.id()])),
            _ => return Err(self.reject_reply("`prepare` with `ready`")),
        }
        samples.into_iter().try_for_each(|it| self.send_sample(case, &SampleRequest { warmup: true, ..it }).map(drop))
    }

    fn send_sample(&mut self, case: &Case, request: &SampleRequest) -> Result<Reading, RequestError> {
        let (point, cutoff) = (case.id().to_string(), request.cutoff.map(|cutoff| cutoff.as_secs_f64()));
        let request = Request::Sample { point, index: request.index, warmup: request.warmup, cutoff };
        let Reply::Reading { metrics, iterations, labels, warnings } = self.send(case, request)? else {
            return Err(self.reject_reply("`sample` with `reading`"));
        };
        self.warnings.extend(warnings);
        Ok(Reading { metrics, labels, iterations: iterations.unwrap_or(1), ..Reading::new::<&str>([]) })
    }

    /// Sends a request, and turns a `failure` reply into an error. The worker is dropped, which kills it, if the
    /// connection fails or it asks for a restart.
    fn send(&mut self, case: &Case, request: Request) -> Result<Reply, RequestError> {
        let mut worker = self.worker.take().ok_or_else(|| Failure::failed("the worker is gone"))?;
        if worker.latest[0] != Some(case.id()) {
            worker.latest = [Some(case.id()), worker.latest[0]];
        }
        let reply = worker.connection.send(request, case.timeout()).map_err(|error| {
            // A worker that read the request and then hung was working on this point, and a second wait would be long.
            let timed_out = matches!(&error, SampleError::Point(failure) if failure.status == Status::Timeout);
            let suspect = worker.latest[1].filter(|_| !timed_out || worker.connection.has_unread_request());
            RequestError { error, suspect }
        })?;
        let Reply::Failure { status, reason, restart } = reply else {
            self.worker = Some(worker);
            return Ok(reply);
        };
        let failure = Failure::new(status.filter(|status| *status != Status::Ok).unwrap_or(Status::Failed), reason);
        let failure = if failure.status.is_fault() { worker.connection.attach_output(failure) } else { failure };
        self.worker = (!restart).then_some(worker);
        Err(failure.into())
    }

    /// Kills a worker that sent the wrong kind of reply, and returns the point's failure.
    fn reject_reply(&mut self, expected: &str) -> RequestError {
        self.worker = None;
        Failure::failed(format!("the worker broke the protocol: it didn't answer {expected}")).into()
    }
}

impl Drop for WorkerClient {
    fn drop(&mut self) {
        self.restart();
    }
}
