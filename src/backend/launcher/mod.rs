//! Starts programs on MPI ranks, through the site's launcher: `mpirun`, `mpiexec` or `srun`.
//!
//! [`Launcher`] finds it, and a [`Launch`] builds its command line for one point. `placement` checks which CPUs the
//! ranks really got. `runner-mpi` reports those itself, and for a user's program [`TrialLaunches`] finds them out.
//! `errors` interprets what a launcher prints when it fails.

pub mod errors;
mod launch;
pub mod placement;
pub mod trial;

use std::path::Path;

pub use self::errors::is_refusal;
pub use self::launch::Launch;
pub use self::placement::CoreBinding;
pub use self::trial::TrialLaunches;
use crate::host::{Program, tool};
use crate::model::{Error, Result};

/// The name under which the launcher's version is recorded.
pub const TOOL_NAME: &str = "MPI launcher";
pub const INSTALL_HELP: &str = "load your site's MPI module, or run `apt install openmpi-bin libopenmpi-dev`";
/// The launchers to look for if the site names none, in order of preference.
const DEFAULT_LAUNCHERS: [&str; 5] = ["mpirun", "mpiexec", "mpirun.openmpi", "mpirun.mpich", "srun"];

/// A group of MPI implementations whose launchers take the same options.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum MpiFamily {
    OpenMpi,
    /// MPICH and those of its descendants that bind ranks as it does, such as MVAPICH. Their launcher is Hydra.
    Mpich,
    Intel,
    Slurm,
    Unknown,
}

impl MpiFamily {
    /// Recognises the family from the version text of a launcher or a library.
    pub fn of(version: &str) -> Self {
        if contains_any(version, &["Open MPI", "OpenRTE", "PRRTE", "Spectrum MPI"]) {
            Self::OpenMpi
        } else if version.contains("Intel(R) MPI") {
            Self::Intel
        } else if contains_any(version, &["HYDRA", "MPICH"]) {
            Self::Mpich
        } else if version.starts_with("slurm") {
            Self::Slurm
        } else {
            Self::Unknown
        }
    }

    /// Recognises the family from the libraries that a program is linked with. Intel MPI's has the same name as MPICH's.
    fn of_program(executable: &Path, folder: &Path) -> Result<Self> {
        let libraries = tool::output_of(["ldd", &executable.to_string_lossy()], folder)?.unwrap_or_default();
        Ok(if contains_any(&libraries, &["libopen-pal.so", "libmpi.so.40"]) {
            Self::OpenMpi
        } else if contains_any(&libraries, &["libmpich.so", "libmpi.so.12"]) {
            Self::Mpich
        } else {
            Self::Unknown
        })
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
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
            .help("name the matching one in RUNNER_LAUNCHER, or build runner-mpi for this MPI, as `scripts/mpi` does"),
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

    fn can_start(&self, library: MpiFamily) -> bool {
        let uses_hydra = |family| matches!(family, MpiFamily::Mpich | MpiFamily::Intel);
        self.family == library
            || (uses_hydra(self.family) && uses_hydra(library))
            || library == MpiFamily::Unknown
            || matches!(self.family, MpiFamily::Slurm | MpiFamily::Unknown)
    }
}

fn contains_any(text: &str, parts: &[&str]) -> bool {
    parts.iter().any(|part| text.contains(part))
}
