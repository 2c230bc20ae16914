//! Runner's side of the worker protocol.

use std::collections::HashSet;
use std::path::Path;

use super::connection::Connection;
use super::protocol::{Reply, Request};
use crate::backend::{Readiness, Reading, SampleError, SampleRequest};
use crate::config::experiment::Case;
use crate::host::{Job, Program, WORKER_FLAG, own_executable};
use crate::model::{Error, Failure, Key, Result, Status};

/// Keeps at most one worker alive. It starts a new one when a point needs another context, or after the worker has
/// crashed, timed out or broken the protocol.
#[derive(Default)]
pub struct WorkerClient {
    worker: Option<RunningWorker>,
    warnings: Vec<String>,
}

struct RunningWorker {
    connection: Connection,
    /// The [`Preparation::context`] that it was started for.
    context: Key,
    /// The ids of the points that it has prepared and not released.
    prepared: HashSet<Key>,
}

/// How to start the worker that a point needs, and what to tell it about the point.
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

impl WorkerClient {
    /// Prepares a point. `preparation` is called only if the running worker hasn't prepared the point already.
    pub fn prepare(
        &mut self,
        case: &Case,
        preparation: impl FnOnce() -> Result<Preparation, SampleError>,
    ) -> Result<Readiness, SampleError> {
        if self.worker.as_ref().is_some_and(|worker| worker.prepared.contains(&case.id())) {
            return Ok(Readiness::Warm);
        }
        let Preparation { context, job, settings, may_be_remote } = preparation()?;
        if self.worker.as_ref().is_none_or(|worker| worker.context != context) {
            self.restart();
            let connection = Connection::open(job, may_be_remote, case.timeout())?;
            self.worker = Some(RunningWorker { connection, context, prepared: HashSet::new() });
        }
        match self.send(case, Request::Prepare { point: case.id().to_string(), params: case.bindings(), settings })? {
            Reply::Ready => self.worker.iter_mut().for_each(|worker| worker.prepared.extend([case.id()])),
            _ => return Err(self.reject_reply("`prepare` with `ready`")),
        }
        Ok(Readiness::Cold)
    }

    pub fn sample(&mut self, case: &Case, request: &SampleRequest) -> Result<Reading, SampleError> {
        let (point, cutoff) = (case.id().to_string(), request.cutoff.map(|cutoff| cutoff.as_secs_f64()));
        let request = Request::Sample { point, index: request.index, warmup: request.warmup, cutoff };
        let Reply::Reading { metrics, iterations, labels, warnings } = self.send(case, request)? else {
            return Err(self.reject_reply("`sample` with `reading`"));
        };
        self.warnings.extend(warnings);
        Ok(Reading { metrics, labels, iterations: iterations.unwrap_or(1), elapsed: None })
    }

    pub fn release(&mut self, case: &Case) {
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

    /// Sends a request, and turns a `failure` reply into an error. The worker is dropped, which kills it, if the
    /// connection fails or it asks for a restart.
    fn send(&mut self, case: &Case, request: Request) -> Result<Reply, SampleError> {
        let mut worker = self.worker.take().ok_or_else(|| Failure::failed("the worker is gone"))?;
        let reply = worker.connection.send(request, case.timeout())?;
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
    fn reject_reply(&mut self, expected: &str) -> SampleError {
        self.worker = None;
        Failure::failed(format!("the worker broke the protocol: it didn't answer {expected}")).into()
    }
}

impl Drop for WorkerClient {
    fn drop(&mut self) {
        self.restart();
    }
}
