//! Tries a launch with a short script in place of the user's program, to see what the ranks really get. The program
//! itself is never wrapped for this, so its output and its time are its own.

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::Duration;

use super::MpiFamily;
use super::errors::is_refusal;
use super::launch::Launch;
use super::placement::{CoreBinding, Placement};
use crate::backend::SampleError;
use crate::host::cpus::parse_cpu_list;
use crate::host::{Program, SharedSupervisor};
use crate::model::Failure;

const MARK: &str = "placement|";
/// Prints a rank's placement, and which of the variables that its arguments name it lacks. It is one line, because
/// launchers may pass it through a remote shell.
const SCRIPT: &str = concat!(
    r#"for name; do command -p printenv "$name" >/dev/null || missing="$missing $name"; done; "#,
    r#"cpus=$(command -p taskset -cp $$); read -r host </proc/sys/kernel/hostname; "#,
    r#"read -r siblings </sys/devices/system/cpu/cpu0/topology/thread_siblings_list; "#,
    r#"echo "placement|$host|$SLURMD_NODENAME|${cpus##* }|${siblings:-0}|$missing""#,
);

/// The launch that was chosen, and a warning if its ranks aren't placed as expected.
type Choice = (Launch, Option<String>);

#[derive(Default)]
pub struct TrialLaunches {
    /// The outcome for each launch and list of variables, so that each is tried once.
    choices: HashMap<(Launch, Vec<String>), Choice>,
    /// The MPI library of each executable.
    libraries: HashMap<PathBuf, MpiFamily>,
}

impl TrialLaunches {
    /// Chooses between `launch` and the same on hardware threads. It fails if the launcher refuses both, or if the
    /// ranks wouldn't get the variables of `program`.
    pub fn choose(
        &mut self,
        launch: Launch,
        program: &Program,
        supervisor: &SharedSupervisor,
        timeout: Duration,
    ) -> Result<Choice, SampleError> {
        self.ensure_launcher_fits(&launch, program)?;
        let key = (launch, program.env.iter().map(|(name, _)| name.clone()).collect());
        if let Some(choice) = self.choices.get(&key) {
            return Ok(choice.clone());
        }
        let attempt = |launch: Launch| check(&launch, program, supervisor, timeout).map(|warning| (launch, warning));
        let mut choice = attempt(key.0.clone());
        let is_refused = choice.as_ref().is_err_and(is_refusal);
        if (is_refused || matches!(choice, Ok((_, Some(_)))))
            && let Some(wider) = key.0.on_hardware_threads()
        {
            match attempt(wider) {
                Err(error @ SampleError::Run(_)) => return Err(error),
                Ok(other) if is_refused || other.1.is_none() => choice = Ok(other),
                _ => {}
            }
        }
        choice.inspect(|choice| _ = self.choices.insert(key, choice.clone()))
    }

    /// Under another MPI's launcher, each process runs as the only rank of a job of its own, and nothing fails.
    fn ensure_launcher_fits(&mut self, launch: &Launch, program: &Program) -> Result<(), SampleError> {
        let Some(executable) = program.executable().filter(|_| launch.ranks > 1) else { return Ok(()) };
        let library = match self.libraries.get(&executable) {
            Some(library) => *library,
            None => MpiFamily::of_program(&executable, &program.cwd)?,
        };
        self.libraries.insert(executable, library);
        if launch.launcher.can_start(library) {
            return Ok(());
        }
        let cause = format!("the launcher `{}` is from another MPI than the program", launch.launcher.command[0]);
        Err(Failure::failed(format!("{cause}; name the matching one in RUNNER_LAUNCHER")).into())
    }
}

/// Runs the script on the ranks, and returns a warning if they aren't placed as expected.
fn check(
    launch: &Launch,
    program: &Program,
    supervisor: &SharedSupervisor,
    timeout: Duration,
) -> Result<Option<String>, SampleError> {
    let was_asked = matches!(launch.expected.binding, CoreBinding::Unbound | CoreBinding::CoresPerRank(_));
    let unchecked = was_asked.then(|| "runner couldn't check which cores the launcher gives the ranks".into());
    if launch.has_several_programs() {
        return Ok(unchecked);
    }
    let names = program.env.iter().map(|(name, _)| name.as_str());
    let args = ["/bin/sh", "-c", SCRIPT, "sh"].into_iter().chain(names).map(String::from).collect();
    let job = launch.job(Program { args, ..program.clone() }, &[], Some(timeout));
    let finished = supervisor.run(&job)?;
    if let Some(failure) = finished.failure(&job) {
        // The command to repeat is that of the user's program, which the launcher refuses in the same way.
        let repeat = Some(launch.job(program.clone(), &[], None).copies[0].shell_line());
        let error = launch.classify_error(Failure { repeat, ..failure }.into());
        // Any other failure may be the script's own. If not, the program's launch will report it.
        return if is_refusal(&error) || matches!(error, SampleError::Run(_)) { Err(error) } else { Ok(unchecked) };
    }
    let output = finished.outputs[0].stdout.text();
    let reports: Vec<_> = output.lines().filter_map(parse_report).collect();
    if let Some((_, missing)) = reports.iter().find(|(_, missing)| !missing.is_empty()) {
        return Err(
            Failure::failed(format!("the launcher doesn't pass these variables to the ranks: {missing}")).into()
        );
    }
    if reports.len() != launch.ranks {
        return Ok(unchecked);
    }
    Ok(launch.expected.check(reports.iter().map(|(placement, _)| placement)))
}

/// Reads one line of the script's output, which the launcher may have prefixed with the rank.
pub fn parse_report(line: &str) -> Option<(Placement, &str)> {
    let [host, node, cpus, siblings, missing] = line.split_once(MARK)?.1.split('|').collect::<Vec<_>>()[..] else {
        return None;
    };
    let (cpus, threads_per_core) = (parse_cpu_list(cpus)?, parse_cpu_list(siblings)?.len());
    Some((Placement { node: (host.into(), node.into()), cpus, threads_per_core }, missing.trim()))
}
