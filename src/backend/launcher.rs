//! Finds the site's MPI launcher (`mpirun`, `mpiexec` or `srun`), builds its command line, and interprets its errors.

use std::path::Path;
use std::time::Duration;

use super::{SampleError, to_strings};
use crate::config::document::Word;
use crate::config::experiment::Case;
use crate::host::{Job, Program, tool};
use crate::model::{Error, Failure, Result, Status};

/// The name under which the launcher's version is recorded.
pub const TOOL_NAME: &str = "MPI launcher";
pub const INSTALL_HELP: &str = "load your site's MPI module, or run `apt install openmpi-bin libopenmpi-dev`";
/// How long a launcher gets between SIGTERM and SIGKILL. It needs the time to end the ranks on other nodes.
const GRACE_PERIOD: Duration = Duration::from_secs(3);
/// The launchers to look for if the site names none, in order of preference.
const DEFAULT_LAUNCHERS: [&str; 5] = ["mpirun", "mpiexec", "mpirun.openmpi", "mpirun.mpich", "srun"];
/// A scheduler's job sets one of these variables.
const JOB_VARIABLES: [&str; 5] = ["SLURM_JOB_ID", "PBS_NODEFILE", "LSB_JOBID", "PE_HOSTFILE", "HYDRA_HOST_FILE"];

/// What `srun` prints when the Slurm job itself is ending.
const JOB_ENDING: [&str; 6] = [
    "Step limit reached",
    "NODE FAILURE",
    "Node failure",
    "Job/step already completing",
    "Unable to confirm allocation",
    "Communication connection failure",
];
/// What launchers print when there are fewer cores than the ranks need.
const TOO_FEW_CORES: [&str; 5] = [
    "not enough slots",
    "more processes than cpus",
    "less cpus than cpus-per-proc",
    "ran out of",
    "More processors requested",
];
/// What launchers print when a signal has killed a rank.
const RANK_DIED: [&str; 2] = ["exited on signal", "YOUR APPLICATION TERMINATED WITH THE EXIT STRING"];

/// A group of MPI implementations whose launchers take the same options.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum MpiFamily {
    OpenMpi,
    /// MPICH and its descendants, such as Intel MPI and MVAPICH.
    Hydra,
    Slurm,
    Unknown,
}

impl MpiFamily {
    /// Recognises the family from the version text of a launcher or a library.
    pub fn of(version: &str) -> Self {
        if contains_any(version, &["Open MPI", "OpenRTE", "PRRTE", "Spectrum MPI"]) {
            Self::OpenMpi
        } else if contains_any(version, &["HYDRA", "MPICH", "Intel(R) MPI"]) {
            Self::Hydra
        } else if version.starts_with("slurm") {
            Self::Slurm
        } else {
            Self::Unknown
        }
    }
}

/// How ranks are bound to cores.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum CoreBinding {
    LauncherDefault,
    Unbound,
    CoresPerRank(usize),
}

#[derive(Debug, Clone)]
pub struct Launcher {
    /// The program and the site's own arguments.
    command: Vec<String>,
    family: MpiFamily,
    pub version: String,
}

impl Launcher {
    /// Finds the site's launcher, or else the first default one that can start programs built for `library`.
    pub fn find(site: &[String], library: MpiFamily, folder: &Path) -> Result<Self> {
        let defaults = DEFAULT_LAUNCHERS.map(|name| vec![name.to_owned()]);
        let mut mismatched = None;
        for command in if site.is_empty() { defaults.to_vec() } else { vec![site.to_vec()] } {
            if Program::new(command.clone(), folder).executable().is_none() {
                continue;
            }
            let output = tool::output_of([&command[0], "--version"], folder)?.unwrap_or_default();
            let version = output.lines().take(2).flat_map(str::split_whitespace).collect::<Vec<_>>().join(" ");
            let launcher = Self { command, family: MpiFamily::of(&version), version };
            if launcher.can_start(library) {
                return launcher.with_process_interface(library, folder);
            }
            mismatched.get_or_insert(launcher);
        }
        Err(match (mismatched, site.first()) {
            (Some(other), _) => Error::machine(format!(
                "the launcher `{}` ({}) is from another MPI than runner-mpi was built with",
                other.command[0], other.version
            ))
            .help("name the matching one in RUNNER_LAUNCHER, or build runner-mpi again with this MPI's `mpicc`"),
            (None, Some(name)) => Error::machine(format!("the MPI launcher `{name}` is missing")).help(INSTALL_HELP),
            (None, None) => Error::machine("there is no MPI launcher (mpirun, mpiexec or srun)").help(INSTALL_HELP),
        })
    }

    /// Adds `--mpi=pmix` or `--mpi=pmi2` to `srun` if neither the site nor the user has chosen a process management
    /// interface. Without one, every process would start as the only rank of its own MPI job.
    fn with_process_interface(mut self, library: MpiFamily, folder: &Path) -> Result<Self> {
        let is_chosen =
            std::env::var_os("SLURM_MPI_TYPE").is_some() || self.command.iter().any(|word| word.starts_with("--mpi"));
        if self.family != MpiFamily::Slurm || is_chosen {
            return Ok(self);
        }
        let ask = |line: &[&str]| tool::output_of(line, folder).map(Option::unwrap_or_default);
        let config = ask(&["scontrol", "show", "config"])?;
        let default = config.lines().find_map(|line| Some(line.strip_prefix("MpiDefault")?.split_once('=')?.1.trim()));
        let library =
            if library == MpiFamily::Unknown { MpiFamily::of(&ask(&["mpirun", "--version"])?) } else { library };
        let wanted = if library == MpiFamily::OpenMpi { "pmix" } else { "pmi2" };
        if matches!(default, Some("none" | "(null)"))
            && ask(&["sh", "-c", "\"$0\" --mpi=list 2>&1", &self.command[0]])?.contains(wanted)
        {
            self.command.push(format!("--mpi={wanted}"));
        }
        Ok(self)
    }

    /// The launcher arguments for one point: the `given` ones, and for `srun` the number of nodes if that differs
    /// between points. A Slurm job may have more nodes than a point needs, for example when it runs the final stage.
    pub fn arguments(&self, case: &Case, ranks: usize, given: &[Word]) -> Vec<String> {
        let limits_nodes = self.family == MpiFamily::Slurm && case.experiment.shape_varies();
        let nodes = limits_nodes.then(|| format!("--nodes={}", case.nodes.min(ranks)));
        nodes.into_iter().chain(to_strings(given)).collect()
    }

    fn can_start(&self, library: MpiFamily) -> bool {
        self.family == library
            || library == MpiFamily::Unknown
            || matches!(self.family, MpiFamily::Slurm | MpiFamily::Unknown)
    }

    /// The job that starts `program` on `ranks` ranks. The ranks get the program's own variables and those named in
    /// `forwarded`. `binding` is ignored if the site's or the point's arguments bind the ranks already.
    pub fn job(
        &self,
        program: Program,
        ranks: usize,
        binding: CoreBinding,
        arguments: &[String],
        forwarded: &[&str],
        timeout: Option<Duration>,
    ) -> Job {
        let mut given = self.command[1..].iter().chain(arguments);
        let user_binds = given.any(|word| contains_any(word, &["bind", "map-by", "rankfile", "cpus-per"]));
        let binding = match (self.family, if user_binds { CoreBinding::LauncherDefault } else { binding }) {
            (MpiFamily::Unknown, _) | (_, CoreBinding::LauncherDefault) => String::new(),
            (MpiFamily::OpenMpi | MpiFamily::Hydra, CoreBinding::Unbound) => "--bind-to none".into(),
            (MpiFamily::Slurm, CoreBinding::Unbound) => "--cpu-bind=none".into(),
            (MpiFamily::OpenMpi, CoreBinding::CoresPerRank(cores)) => {
                format!("--map-by slot:PE={cores} --bind-to core")
            }
            (MpiFamily::Hydra, CoreBinding::CoresPerRank(cores)) => format!("-bind-to core:{cores}"),
            (MpiFamily::Slurm, CoreBinding::CoresPerRank(cores)) => format!("-c {cores} --cpu-bind=cores"),
        };
        let mut args = self.command.clone();
        args.extend(["-n".into(), ranks.to_string()].into_iter().chain(binding.split_whitespace().map(String::from)));
        if self.family == MpiFamily::Slurm {
            args.push("--kill-on-bad-exit=1".into());
        } else if self.family == MpiFamily::OpenMpi {
            // Open MPI forwards only the variables that are named. The other launchers forward the whole environment.
            let names = program.env.iter().map(|(name, _)| name.as_str()).chain(forwarded.iter().copied());
            args.extend(names.flat_map(|name| ["-x".into(), name.into()]));
        }
        args.extend(arguments.iter().cloned().chain(program.args));
        Job { grace: GRACE_PERIOD, ..Job::new(vec![Program { args, ..program }], timeout) }
    }

    /// Whether the first rank may be started on another node than this one.
    pub fn may_start_remotely(&self, arguments: &[String]) -> bool {
        let names_hosts = |word: &String| {
            ["-H", "-f", "-w"].contains(&word.as_str())
                || contains_any(word, &["host", "machine", "rankfile", "nolocal"])
        };
        let is_in_job = JOB_VARIABLES.iter().any(|name| std::env::var_os(name).is_some());
        self.family == MpiFamily::Slurm || is_in_job || self.command[1..].iter().chain(arguments).any(names_hosts)
    }
}

fn contains_any(text: &str, parts: &[&str]) -> bool {
    parts.iter().any(|part| text.contains(part))
}

/// Replaces a plain failure with a more specific error if the launcher's output shows the cause. Its exit code doesn't.
pub fn classify_error(error: SampleError) -> SampleError {
    let SampleError::Point(failure @ Failure { status: Status::Failed, .. }) = &error else { return error };
    let text = failure.output.split_whitespace().collect::<Vec<_>>().join(" ");
    let text_from = |phrases: &[&str]| phrases.iter().find_map(|phrase| Some(&text[text.find(phrase)?..]));
    if text.contains("attempt to run as root") {
        let help = "run as an ordinary user, or set OMPI_ALLOW_RUN_AS_ROOT=1 and OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1";
        Error::machine("Open MPI refuses to run as root").help(help).into()
    } else if let Some(message) = text_from(&JOB_ENDING) {
        // The point is not to blame, so the run counts as interrupted and no failure is recorded.
        Error::interrupted().with_context(format!("srun: {message:.80}")).into()
    } else if contains_any(&text, &TOO_FEW_CORES) {
        let reason =
            "the launcher has too few cores for these ranks; add hosts, or `--oversubscribe` to `launcher_args`";
        Failure { status: Status::Unsupported, reason: reason.into(), ..failure.clone() }.into()
    } else if let Some(message) = text_from(&RANK_DIED) {
        let reason = format!("a rank died: {})", message.split(['.', ')']).next().unwrap_or_default());
        Failure { status: Status::Crashed, reason, ..failure.clone() }.into()
    } else {
        error
    }
}
