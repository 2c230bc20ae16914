//! Runner's side of the worker protocol. It keeps one worker alive, and replaces it after a fault.

use std::collections::HashSet;
use std::path::Path;

use super::connection::Connection;
use super::protocol::{Reply, Request};
use crate::backend::{Readiness, Reading, SampleError, SampleRequest};
use crate::config::experiment::Case;
use crate::host::WORKER_FLAG;
use crate::host::{Job, Program};
use crate::model::{Failure, Key, Result, Status};

#[derive(Default)]
pub struct Client {
    worker: Option<Worker>,
    warnings: Vec<String>,
}

struct Worker {
    connection: Connection,
    /// Tells the command that started it from others.
    context: Key,
    prepared: HashSet<Key>,
}

/// How to start the worker that a point needs, and what to tell it.
pub struct Preparation {
    pub context: Key,
    pub job: Job,
    pub settings: serde_json::Value,
    pub may_be_remote: bool,
}

impl Preparation {
    pub fn new(context: Key, job: Job, settings: serde_json::Value) -> Self {
        Self { context, job, settings, may_be_remote: false }
    }
}

/// A job that starts this executable as one of runner's own workers.
pub fn own_worker(args: &[&str], cwd: &Path) -> Job {
    let args =
        [crate::host::own_executable(), WORKER_FLAG.into()].into_iter().chain(args.iter().map(|arg| (*arg).into()));
    Job::new(vec![Program::new(args.collect(), cwd)], None)
}

impl Client {
    pub fn has_prepared(&self, case: &Case) -> bool {
        self.worker.as_ref().is_some_and(|worker| worker.prepared.contains(&case.id()))
    }

    pub fn prepare(
        &mut self,
        case: &Case,
        preparation: impl FnOnce() -> Result<Preparation, SampleError>,
    ) -> Result<Readiness, SampleError> {
        if self.has_prepared(case) {
            return Ok(Readiness::Warm);
        }
        let Preparation { context, job, settings, may_be_remote } = preparation()?;
        if self.worker.as_ref().is_none_or(|worker| worker.context != context) {
            self.close();
            self.worker = Some(Worker {
                connection: Connection::open(job, may_be_remote, case.timeout())?,
                context,
                prepared: HashSet::new(),
            });
        }
        match self.ask(case, Request::Prepare { point: case.id().to_string(), params: case.bindings(), settings })? {
            Reply::Ready => self.worker.iter_mut().for_each(|worker| worker.prepared.extend([case.id()])),
            _ => return Err(self.misspoke("`prepare` with `ready`")),
        }
        Ok(Readiness::Cold)
    }

    pub fn sample(&mut self, case: &Case, turn: &SampleRequest) -> Result<Reading, SampleError> {
        let cutoff = turn.cutoff.map(|cutoff| cutoff.as_secs_f64());
        let request = Request::Sample { point: case.id().to_string(), index: turn.index, warmup: turn.warmup, cutoff };
        let Reply::Reading { metrics, iterations, labels, warnings } = self.ask(case, request)? else {
            return Err(self.misspoke("`sample` with `reading`"));
        };
        self.warnings.extend(warnings);
        Ok(Reading { metrics, labels, iterations: iterations.unwrap_or(1), elapsed: None })
    }

    pub fn release(&mut self, case: &Case) {
        if self.worker.as_mut().is_some_and(|worker| worker.prepared.remove(&case.id())) {
            // The point is measured. A worker that fails now is simply replaced.
            drop(self.ask(case, Request::Release { point: case.id().to_string() }));
        }
    }

    pub fn take_warnings(&mut self) -> Vec<String> {
        std::mem::take(&mut self.warnings)
    }

    fn ask(&mut self, case: &Case, request: Request) -> Result<Reply, SampleError> {
        let mut worker = self.worker.take().ok_or_else(|| Failure::failed("the worker is gone"))?;
        let (answer, keep) = match worker.connection.ask(request, case.timeout())? {
            Reply::Failure { status, reason, restart } => {
                let failure =
                    Failure::new(status.filter(|status| *status != Status::Ok).unwrap_or(Status::Failed), reason);
                (
                    Err(if failure.status.is_fault() { worker.connection.explain(failure) } else { failure }.into()),
                    !restart,
                )
            }
            reply => (Ok(reply), true),
        };
        self.worker = keep.then_some(worker);
        answer
    }

    fn misspoke(&mut self, expected: &str) -> SampleError {
        self.worker = None;
        Failure::failed(format!("the worker broke the protocol: it didn't answer {expected}")).into()
    }

    fn close(&mut self) {
        self.worker.take().into_iter().for_each(|worker| worker.connection.close());
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.close();
    }
}
