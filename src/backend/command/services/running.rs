//! Starts one service, and waits until it is ready.

use std::time::{Duration, Instant};

use super::address::Address;
use crate::backend::command::cores::set_threads;
use crate::backend::command::render::RenderedService;
use crate::backend::command::table::ReadyPort;
use crate::backend::{SampleError, prefixed};
use crate::config::experiment::{Case, SERVICES};
use crate::host::{BackgroundJob, Job, JobEnding, Program, SharedSupervisor, disk, is_listening};
use crate::model::{Failure, Key, Status};

/// The time limit for getting ready, if neither `ready.timeout` nor `measure.timeout` is set.
const READY_TIMEOUT: Duration = Duration::from_secs(60);
/// The pause between two polls is a tenth of the time so far, within these bounds.
const PAUSES: (Duration, Duration) = (Duration::from_millis(2), Duration::from_millis(250));
/// The wait status of a program that doesn't exist, from a shell or from the supervisor.
const NOT_FOUND: i32 = 127 << 8;

/// A service that has been started. Dropping it stops the service.
pub struct RunningService {
    name: String,
    pub key: Key,
    pub process: BackgroundJob,
    /// Whether its templates read the addresses of services.
    pub knows_others: bool,
    /// Whether its number of cores is runner's guess.
    pub has_default_cores: bool,
}

/// The conditions of `ready` that haven't held yet, apart from the line.
struct Unmet {
    port: Option<u16>,
    command: Option<Program>,
    /// How the command last failed.
    last_poll: Option<Failure>,
}

impl RunningService {
    /// Returns once the service is ready and its `setup` has run. `supervisor` runs the commands that this takes.
    pub fn start(
        case: &Case,
        service: &RenderedService,
        key: Key,
        address: &Address,
        cpus: Vec<usize>,
        supervisor: &SharedSupervisor,
    ) -> Result<Self, SampleError> {
        let (name, table, ready) = (&service.name, &service.table, &service.table.ready);
        let fail = |reason: String| Failure::failed(format!("service `{name}`: {reason}"));
        let port = match ready.port {
            Some(ReadyPort::Own(is_awaited)) => is_awaited.then_some(address.port),
            Some(ReadyPort::Number(port)) => {
                Some(u16::try_from(port).map_err(|_| fail(format!("`ready.port` is {port}, which is no port")))?)
            }
            None => (ready.line.is_none() && ready.command.is_none() && service.uses("port")).then_some(address.port),
        };
        // Otherwise a server that was started by hand would be taken for this one, and be measured in its place.
        let chosen = [address.fixed_port, port.filter(|port| *port != address.port)];
        if let Some(port) = chosen.into_iter().flatten().find(|port| is_listening(*port)) {
            return Err(fail(format!("another program is listening on its port, {port}")).into());
        }
        address.empty_folder()?;
        service.files.iter().try_for_each(|(path, content)| disk::write(path, content.as_bytes()))?;
        let command = table.main_command().ok_or_else(|| fail("there is no command".into()))?;
        let mut program = Program { cpus, ..service.program(&command) };
        table.threads.into_iter().for_each(|threads| set_threads(&mut program, threads.get()));
        let process = BackgroundJob::start(program, ready.line.clone())?;
        let running = Self {
            name: name.clone(),
            key,
            process,
            knows_others: service.uses(SERVICES),
            has_default_cores: table.threads.is_none(),
        };
        let command = ready.command.as_ref().map(|command| service.program(command));
        running.wait_until_ready(case, service, Unmet { port, command, last_poll: None }, supervisor)?;
        if let Some(setup) = &table.setup {
            let job = Job::new(vec![service.program(setup)], Some(case.timeout()));
            let finished = supervisor.run_unless(&job, &[running.process.ending()])?;
            let finished = finished.ok_or_else(|| running.death("during its `setup`"))?;
            if let Some(failure) = finished.failure(&job) {
                let failure = prefixed(&format!("service `{name}`: setup: "), failure);
                return Err(running.with_log(Failure { repeat: None, ..failure }).into());
            }
        }
        Ok(running)
    }

    fn wait_until_ready(
        &self,
        case: &Case,
        service: &RenderedService,
        mut unmet: Unmet,
        supervisor: &SharedSupervisor,
    ) -> Result<(), SampleError> {
        let (ready, started) = (&service.table.ready, Instant::now());
        let own_limit = ready.timeout.map(|span| span.0).or(case.declared_timeout()).unwrap_or(READY_TIMEOUT);
        let limit = case.time_left.map_or(own_limit, |left| left.min(own_limit));
        let death = || self.death("before it was ready");
        loop {
            unmet.port.take_if(|port| is_listening(*port));
            let is_up = self.process.has_printed_awaited() && unmet.port.is_none();
            if let Some(command) = unmet.command.clone().filter(|_| is_up) {
                let job = Job::new(vec![command], Some(limit.saturating_sub(started.elapsed()).max(PAUSES.1)));
                let finished = supervisor.run_unless(&job, &[self.process.ending()])?.ok_or_else(death)?;
                match (finished.failure(&job), finished.report.ending) {
                    (None, _) => unmet.command = None,
                    (Some(failure), JobEnding::Failed { status: NOT_FOUND, .. }) => {
                        let prefix = format!("service `{}`: ready.command: ", self.name);
                        return Err(self.with_log(prefixed(&prefix, failure)).into());
                    }
                    (failure, _) => unmet.last_poll = failure,
                }
            }
            if is_up && unmet.command.is_none() {
                return Ok(());
            }
            if self.process.ends_within((started.elapsed() / 10).clamp(PAUSES.0, PAUSES.1))? {
                return Err(death().into());
            }
            if started.elapsed() >= limit {
                let failure = self.never_ready(ready.line.as_deref(), unmet, limit);
                return Err(Failure { definitions: Some(case.ready_timeouts()), ..failure }.into());
            }
        }
    }

    fn never_ready(&self, line: Option<&str>, unmet: Unmet, limit: Duration) -> Failure {
        let cause = match (line.filter(|_| !self.process.has_printed_awaited()), unmet.port, &unmet.last_poll) {
            (Some(line), ..) => format!("it didn't print `{line}`"),
            (_, Some(port), _) => format!("nothing listens on 127.0.0.1:{port}"),
            (.., Some(poll)) => format!("`ready.command` still fails ({})", poll.reason),
            _ => "it came too late".into(),
        };
        let last = self.process.output().error_line().map(|line| format!("; its log has: {line}")).unwrap_or_default();
        let limit = humantime::format_duration(Duration::from_millis(limit.as_millis() as u64));
        let reason = format!("service `{}` wasn't ready within {limit} (`ready.timeout`): {cause}{last}", self.name);
        let repeat = Some(self.process.program().shell_line());
        let output = unmet.last_poll.map(|poll| poll.output).unwrap_or_default();
        self.with_log(Failure { repeat, output, ..Failure::new(Status::Timeout, reason) })
    }

    /// The failure for a service that has ended. `when` continues the words "service `NAME` ended".
    pub fn death(&self, when: &str) -> Failure {
        let failure = prefixed(&format!("service `{}` ended {when}: ", self.name), self.process.failure());
        self.with_log(Failure { repeat: Some(self.process.program().shell_line()), ..failure })
    }

    /// Adds the service's command and its log to a failure's output.
    pub fn with_log(&self, mut failure: Failure) -> Failure {
        let (line, log) = (self.process.program().shell_line(), self.process.output().transcript());
        failure.output += &format!("=== service `{}` ===\n$ {line}\n{log}", self.name);
        failure
    }
}
