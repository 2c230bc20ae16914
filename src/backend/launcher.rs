//! The site's MPI launcher: finding it, speaking its info, and explaining its refusals.

use std::path::Path;
use std::time::Duration;

use super::SampleError;
use crate::config::document::Word;
use crate::config::experiment::Case;
use crate::host::{Job, Program, tool};
use crate::model::{Error, Failure, Result, Status};

/// The name under which its version is recorded.
pub const TOOL: &str = "MPI launcher";
pub const INSTALL: &str = "load your site's MPI module, or run `apt install openmpi-bin libopenmpi-dev`";
/// A launcher needs this long to end the ranks on other nodes.
const GRACE: Duration = Duration::from_secs(3);

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Family {
    OpenMpi,
    /// MPICH and its descendants, such as Intel MPI and MVAPICH.
    Hydra,
    Slurm,
    Unknown,
}

impl Family {
    /// From what a launcher or a library says of its version.
    pub fn of(version: &str) -> Self {
        let says = |words: &[&str]| words.iter().any(|word| version.contains(word));
        match () {
            () if says(&["Open MPI", "OpenRTE", "PRRTE", "Spectrum MPI"]) => Self::OpenMpi,
            () if says(&["HYDRA", "MPICH", "Intel(R) MPI"]) => Self::Hydra,
            () if version.starts_with("slurm") => Self::Slurm,
            () => Self::Unknown,
        }
    }
}

/// Who decides which cores a rank gets.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Binding {
    LaunchersOwn,
    Unbound,
    CoresPerRank(usize),
}

#[derive(Debug, Clone)]
pub struct Launcher {
    /// The program and the site's own arguments.
    command: Vec<String>,
    pub family: Family,
    pub version: String,
}

impl Launcher {
    /// The site's launcher, or else the first of the usual ones, one of the `wanted` family if possible.
    pub fn find(site: &[String], wanted: Family, folder: &Path) -> Result<Self> {
        let usual = ["mpirun", "mpiexec", "mpirun.openmpi", "mpirun.mpich", "srun"].map(|name| vec![name.to_owned()]);
        let mut first = None;
        for command in if site.is_empty() { usual.to_vec() } else { vec![site.to_vec()] } {
            if Program::new(command.clone(), folder).executable().is_none() {
                continue;
            }
            let answer = tool::ask([&command[0], "--version"], folder)?.unwrap_or_default();
            let version = answer.lines().take(2).flat_map(str::split_whitespace).collect::<Vec<_>>().join(" ");
            let launcher = Self { command, family: Family::of(&version), version };
            if launcher.suits(wanted) {
                return launcher.with_process_interface(wanted, folder);
            }
            first.get_or_insert(launcher);
        }
        Err(match (first, site.first()) {
            (Some(other), _) => Error::machine(format!(
                "the launcher `{}` ({}) is from another MPI than runner-mpi was built with",
                other.command[0], other.version
            ))
            .help("name the matching one in RUNNER_LAUNCHER, or build runner-mpi again with this MPI's `mpicc`"),
            (None, Some(name)) => Error::machine(format!("the MPI launcher `{name}` is missing")).help(INSTALL),
            (None, None) => Error::machine("there is no MPI launcher (mpirun, mpiexec or srun)").help(INSTALL),
        })
    }

    /// Where the site has chosen no way for `srun` to start MPI, each rank would think itself alone.
    fn with_process_interface(mut self, library: Family, folder: &Path) -> Result<Self> {
        let is_chosen =
            std::env::var_os("SLURM_MPI_TYPE").is_some() || self.command.iter().any(|word| word.starts_with("--mpi"));
        if self.family != Family::Slurm || is_chosen {
            return Ok(self);
        }
        let ask = |line: &[&str]| tool::ask(line, folder).map(Option::unwrap_or_default);
        let config = ask(&["scontrol", "show", "config"])?;
        let default = config.lines().find_map(|line| Some(line.strip_prefix("MpiDefault")?.split_once('=')?.1.trim()));
        let library = if library == Family::Unknown { Family::of(&ask(&["mpirun", "--version"])?) } else { library };
        let wanted = if library == Family::OpenMpi { "pmix" } else { "pmi2" };
        if matches!(default, Some("none" | "(null)"))
            && ask(&["sh", "-c", "\"$0\" --mpi=list 2>&1", &self.command[0]])?.contains(wanted)
        {
            self.command.push(format!("--mpi={wanted}"));
        }
        Ok(self)
    }

    /// A point's own arguments. A job may have more nodes than the point, as when it holds finals.
    pub fn arguments(&self, case: &Case, ranks: usize, given: &[Word]) -> Vec<String> {
        let is_narrowed = self.family == Family::Slurm && case.experiment.shape_varies();
        let nodes = is_narrowed.then(|| format!("--nodes={}", case.nodes.min(ranks)));
        nodes.into_iter().chain(given.iter().map(|word| word.0.clone())).collect()
    }

    fn suits(&self, library: Family) -> bool {
        self.family == library || library == Family::Unknown || matches!(self.family, Family::Slurm | Family::Unknown)
    }

    /// The job that starts `program` on `ranks` ranks. `passed_on` names further variables that they need.
    pub fn job(
        &self,
        program: Program,
        ranks: usize,
        binding: Binding,
        arguments: &[String],
        passed_on: &[&str],
        timeout: Option<Duration>,
    ) -> Job {
        let user_binds = self.command[1..]
            .iter()
            .chain(arguments)
            .any(|word| ["bind", "map-by", "rankfile", "cpus-per"].iter().any(|part| word.contains(part)));
        let binding = match (self.family, if user_binds { Binding::LaunchersOwn } else { binding }) {
            (Family::Unknown, _) | (_, Binding::LaunchersOwn) => String::new(),
            (Family::OpenMpi | Family::Hydra, Binding::Unbound) => "--bind-to none".into(),
            (Family::Slurm, Binding::Unbound) => "--cpu-bind=none".into(),
            (Family::OpenMpi, Binding::CoresPerRank(cores)) => format!("--map-by slot:PE={cores} --bind-to core"),
            (Family::Hydra, Binding::CoresPerRank(cores)) => format!("-bind-to core:{cores}"),
            (Family::Slurm, Binding::CoresPerRank(cores)) => format!("-c {cores} --cpu-bind=cores"),
        };
        let mut args = self.command.clone();
        args.extend(["-n".into(), ranks.to_string()].into_iter().chain(binding.split_whitespace().map(String::from)));
        match self.family {
            Family::Slurm => args.push("--kill-on-bad-exit=1".into()),
            // The others pass the whole environment on to other nodes.
            Family::OpenMpi => args.extend(
                program
                    .env
                    .iter()
                    .map(|(name, _)| name.as_str())
                    .chain(passed_on.iter().copied())
                    .flat_map(|name| ["-x".into(), name.into()]),
            ),
            _ => {}
        }
        args.extend(arguments.iter().cloned().chain(program.args));
        Job { grace: GRACE, ..Job::new(vec![Program { args, ..program }], timeout) }
    }

    /// Whether the first rank may land on another node.
    pub fn may_leave_this_node(&self, arguments: &[String]) -> bool {
        let names_hosts = |word: &String| {
            ["-H", "-f", "-w"].contains(&word.as_str())
                || ["host", "machine", "rankfile", "nolocal"].iter().any(|part| word.contains(part))
        };
        let is_scheduled = ["SLURM_JOB_ID", "PBS_NODEFILE", "LSB_JOBID", "PE_HOSTFILE", "HYDRA_HOST_FILE"]
            .iter()
            .any(|name| std::env::var_os(name).is_some());
        self.family == Family::Slurm || is_scheduled || self.command[1..].iter().chain(arguments).any(names_hosts)
    }
}

/// Reads what a launcher printed, whose exit code says little.
pub fn explain(fault: SampleError) -> SampleError {
    let SampleError::Point(failure @ Failure { status: Status::Failed, .. }) = &fault else { return fault };
    let text = failure.output.split_whitespace().collect::<Vec<_>>().join(" ");
    let says = |phrases: &[&str]| phrases.iter().find_map(|phrase| text.find(phrase));
    if says(&["attempt to run as root"]).is_some() {
        let help = "run as an ordinary user, or set OMPI_ALLOW_RUN_AS_ROOT=1 and OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1";
        return Error::machine("Open MPI refuses to run as root").help(help).into();
    }
    // The job is at its end, which is no fault of the point's.
    if let Some(start) = says(&[
        "Step limit reached",
        "NODE FAILURE",
        "Node failure",
        "Job/step already completing",
        "Unable to confirm allocation",
        "Communication connection failure",
    ]) {
        return Error::interrupted()
            .within(format!("srun: {}", text[start..].chars().take(80).collect::<String>()))
            .into();
    }
    if says(&[
        "not enough slots",
        "more processes than cpus",
        "less cpus than cpus-per-proc",
        "ran out of",
        "More processors requested",
    ])
    .is_some()
    {
        let reason =
            "the launcher has too few cores for these ranks; add hosts, or `--oversubscribe` to `launcher_args`";
        return Failure { status: Status::Unsupported, reason: reason.into(), ..failure.clone() }.into();
    }
    match says(&["exited on signal", "YOUR APPLICATION TERMINATED WITH THE EXIT STRING"]) {
        Some(start) => Failure {
            status: Status::Crashed,
            reason: format!(
                "a rank died: {}",
                text[start..].split(['.', ')']).next().unwrap_or_default().to_owned() + ")"
            ),
            ..failure.clone()
        }
        .into(),
        None => fault,
    }
}
