//! Builds the launcher's command line: how many ranks, which cores they get, and which variables they see.

use std::time::Duration;

use super::placement::{CoreBinding, ExpectedPlacement, Placement};
use super::{Launcher, MpiFamily, contains_any, errors};
use crate::backend::{SampleError, to_strings};
use crate::config::document::Word;
use crate::config::experiment::Case;
use crate::host::cpus::{self, CpuList, format_cpu_list};
use crate::host::{Job, Program, Topology};
use crate::model::Failure;

/// How long a launcher gets between SIGTERM and SIGKILL. It needs the time to end the ranks on other nodes.
const GRACE_PERIOD: Duration = Duration::from_secs(3);
/// A launcher finds its hosts by these variables, of which a scheduler's job sets one.
const HOST_VARIABLES: [&str; 8] = [
    "SLURM_JOB_ID",
    "PBS_NODEFILE",
    "LSB_JOBID",
    "PE_HOSTFILE",
    "HYDRA_HOST_FILE",
    "I_MPI_HYDRA_HOST_FILE",
    "OMPI_MCA_orte_default_hostfile",
    "PRTE_MCA_prte_default_hostfile",
];
/// Parts of the options that bind ranks, under any launcher but Intel MPI's.
const BINDING_OPTIONS: [&str; 7] = ["bind", "map-by", "rankfile", "cpus-per", "cpu-set", "-hint", "threads-per-core"];

/// One way to start a program on ranks.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Launch {
    pub(super) launcher: Launcher,
    /// The point's own arguments for the launcher.
    arguments: Vec<String>,
    pub ranks: usize,
    pub expected: ExpectedPlacement,
    /// Whether the launcher is to count and bind hardware threads, and not whole cores.
    uses_hardware_threads: bool,
    /// The CPUs of each rank, if runner pins the ranks in place of the launcher.
    pinned: Option<Vec<CpuList>>,
}

impl Launch {
    /// `binding` is ignored if the site's arguments, the `given` ones or the variables in `env` bind the ranks.
    pub fn new(
        launcher: &Launcher,
        case: &Case,
        ranks: usize,
        binding: CoreBinding,
        given: &[Word],
        env: &[(String, String)],
    ) -> Result<Self, Failure> {
        // A Slurm job may have more nodes than a point needs, for example when it runs the final stage.
        let limits_nodes = launcher.family == MpiFamily::Slurm && case.experiment.shape_varies();
        let nodes = limits_nodes.then(|| format!("--nodes={}", case.nodes.min(ranks)));
        let mut arguments: Vec<String> = nodes.into_iter().chain(to_strings(given)).collect();
        if let Some(index) = arguments.windows(2).position(|pair| pair[0] == "--export") {
            let value = arguments.remove(index + 1);
            arguments[index] += &format!("={value}");
        }
        let mut launch = Self {
            launcher: launcher.clone(),
            arguments,
            ranks,
            expected: ExpectedPlacement {
                binding,
                runner: Placement::of_this_process(),
                is_confined: cpus::is_confined(),
            },
            uses_hardware_threads: false,
            pinned: None,
        };
        if launch.is_bound_by_user(env) {
            launch.expected.binding = CoreBinding::Given;
        } else if launch.expected.is_confined && launch.stays_on_this_node() && !launch.has_several_programs() {
            launch.pinned = launch.assign_own_cpus()?;
        }
        Ok(launch)
    }

    /// The same launch on hardware threads, for when whole cores are too few. It is `None` if that changes nothing.
    ///
    /// Only the launcher knows the cores of all the nodes, so trying is the way to find out whether they are enough.
    pub fn on_hardware_threads(&self) -> Option<Self> {
        let wider = Self { uses_hardware_threads: true, ..self.clone() };
        (wider.binding_options() != self.binding_options()).then_some(wider)
    }

    /// The job that starts `program` on the ranks. They get its variables, and those named in `forwarded`.
    pub fn job(&self, mut program: Program, forwarded: &[&str], timeout: Option<Duration>) -> Job {
        let family = self.launcher.family;
        let names: Vec<&str> = program.env.iter().map(|(name, _)| name.as_str()).chain(forwarded.to_vec()).collect();
        let (binding, variables) = self.binding_options();
        let mut args = self.launcher.command.clone();
        args.extend(["-n".into(), self.ranks.to_string()]);
        args.extend(binding.split_whitespace().map(String::from));
        match family {
            MpiFamily::Slurm => args.extend(["--kill-on-bad-exit=1".into(), self.export_option(&names)]),
            // Open MPI forwards only the variables that are named. Hydra forwards the whole environment.
            MpiFamily::OpenMpi => args.extend(names.iter().flat_map(|name| ["-x".into(), (*name).into()])),
            _ => {}
        }
        let is_replaced = |word: &String| family == MpiFamily::Slurm && word.starts_with("--export=");
        args.extend(self.arguments.iter().filter(|word| !is_replaced(word)).cloned());
        args.extend(self.pinned.as_ref().map_or(program.args.clone(), |cpus| pinning_command(&program, cpus, family)));
        program.env.extend(variables);
        // Inside a Slurm job, the other launchers start their daemons with `srun`.
        if family != MpiFamily::Slurm && std::env::var("SLURM_EXPORT_ENV").is_ok_and(|setting| setting != "ALL") {
            program.env.push(("SLURM_EXPORT_ENV".into(), "ALL".into()));
        }
        Job { grace: GRACE_PERIOD, ..Job::new(vec![Program { args, ..program }], timeout) }
    }

    /// Replaces a plain failure with a more specific error if the launcher's output shows the cause.
    pub fn classify_error(&self, error: SampleError) -> SampleError {
        errors::classify(error, self.ranks, self.oversubscription_remedy())
    }

    /// Whether the first rank may be started on another node than this one.
    pub fn may_start_remotely(&self) -> bool {
        let is_in_job = HOST_VARIABLES.iter().any(|name| std::env::var_os(name).is_some());
        self.launcher.family == MpiFamily::Slurm || is_in_job || self.names_hosts()
    }

    /// Whether the arguments start further programs, in the colon syntax of `mpiexec`.
    pub(super) fn has_several_programs(&self) -> bool {
        self.users_words().any(|word| word == ":" || word == "--multi-prog")
    }

    /// The site's and the point's arguments.
    fn users_words(&self) -> impl Iterator<Item = &str> {
        self.launcher.command[1..].iter().chain(&self.arguments).map(String::as_str)
    }

    fn names_hosts(&self) -> bool {
        self.users_words().any(|word| {
            ["-H", "-f", "-w"].contains(&word) || contains_any(word, &["host", "machine", "rankfile", "nolocal"])
        })
    }

    fn stays_on_this_node(&self) -> bool {
        let is_only_node = !self.expected.runner.node.1.is_empty()
            && std::env::var("SLURM_JOB_NUM_NODES").is_ok_and(|count| count == "1");
        !self.may_start_remotely() || (is_only_node && !self.names_hosts())
    }

    fn is_bound_by_user(&self, env: &[(String, String)]) -> bool {
        // Values and paths are left out, since they may contain anything.
        let mut names = self.users_words().filter_map(|word| word.split('=').next()).filter(|it| !it.contains('/'));
        if self.launcher.family == MpiFamily::Intel {
            let mut names = names.chain(env.iter().map(|(name, _)| name.as_str()));
            return names.any(|name| name.starts_with("I_MPI_PIN") || name == "-binding");
        }
        names.any(|name| contains_any(name, &BINDING_OPTIONS))
    }

    /// Divides runner's own CPUs among the ranks, because launchers bind to any of the node's, whatever their affinity.
    fn assign_own_cpus(&self) -> Result<Option<Vec<CpuList>>, Failure> {
        let (own, family) = (&self.expected.runner.cpus, self.launcher.family);
        let may_oversubscribe = self.users_words().any(|word| contains_any(word, &["oversubscribe", "overcommit"]));
        let each = match (family, self.expected.binding) {
            // By default these stay within their affinity. An unknown launcher can't be told not to bind.
            (MpiFamily::Mpich | MpiFamily::Intel, CoreBinding::LauncherDefault) | (MpiFamily::Unknown, _) => {
                return Ok(None);
            }
            (_, CoreBinding::CoresPerRank(cores)) => cores,
            (_, CoreBinding::LauncherDefault) if self.ranks <= own.len() || !may_oversubscribe => {
                (own.len() / self.ranks).max(1)
            }
            _ => return Ok(Some(vec![own.clone()])),
        };
        let Some(sets) = Topology::get().assign(self.ranks, each) else {
            let needed = self.ranks.saturating_mul(each);
            let cause = format!("the ranks need {needed} cores, and runner may use only {}", own.len());
            return Err(errors::too_few_cores(Failure::failed(""), &cause, self.oversubscription_remedy()));
        };
        Ok(Some(sets.into_iter().map(CpuList::from_iter).collect()))
    }

    /// The launcher's options and variables that bind the ranks.
    fn binding_options(&self) -> (String, Vec<(String, String)>) {
        use CoreBinding::{CoresPerRank, Given, Unbound};
        use MpiFamily::{Intel, Mpich, OpenMpi, Slurm};

        let binding = if self.pinned.is_some() { Unbound } else { self.expected.binding };
        let (family, on_threads) = (self.launcher.family, self.uses_hardware_threads);
        let unit = if on_threads { "hwthread" } else { "core" };
        let mut options = match (family, binding) {
            (OpenMpi | Mpich, Unbound) => "--bind-to none".into(),
            (OpenMpi, CoresPerRank(count)) => format!("--map-by slot:PE={count} --bind-to {unit}"),
            (Mpich, CoresPerRank(count)) => format!("-bind-to {unit}:{count}"),
            // Other instances of runner may have the rest of the job's CPUs, and their steps mustn't hold this one up.
            (Slurm, Unbound) if self.pinned.is_some() => "--cpu-bind=none --overlap".into(),
            (Slurm, Unbound) => "--cpu-bind=none".into(),
            // `-c` counts hardware threads, unless a core is said to have only one.
            (Slurm, CoresPerRank(count)) if on_threads => format!("-c {count} --cpu-bind=threads"),
            (Slurm, CoresPerRank(count)) => format!("-c {count} --cpu-bind=cores --threads-per-core=1"),
            _ => String::new(),
        };
        if family == OpenMpi && on_threads && binding != Given {
            options += " --use-hwthread-cpus";
        }
        // Intel MPI accepts Hydra's binding options, but ignores them. The size of its domains is in hardware threads.
        let width = if on_threads { 1 } else { self.expected.runner.threads_per_core };
        let variables = match (family, binding) {
            (Intel, Unbound) => vec![("I_MPI_PIN", 0)],
            (Intel, CoresPerRank(count)) => vec![("I_MPI_PIN", 1), ("I_MPI_PIN_DOMAIN", count.saturating_mul(width))],
            _ => Vec::new(),
        };
        (options, variables.into_iter().map(|(name, value)| (name.into(), value.to_string())).collect())
    }

    /// The option that makes `srun` forward the variables in `names`. Without one it obeys `SLURM_EXPORT_ENV`, which
    /// `sbatch --export=NONE` sets. If the user gives the option, the names are added to it.
    fn export_option(&self, names: &[&str]) -> String {
        let given = self.users_words().filter_map(|word| word.strip_prefix("--export=")).last().unwrap_or("ALL");
        if names.is_empty() || given.split(',').any(|item| item == "ALL") {
            return format!("--export={given}");
        }
        let kept = given.split(',').filter(|item| !["NONE", "NIL"].contains(item));
        format!("--export={}", kept.chain(names.iter().copied()).collect::<Vec<_>>().join(","))
    }

    fn oversubscription_remedy(&self) -> &'static str {
        match (self.launcher.family, matches!(self.expected.binding, CoreBinding::CoresPerRank(_))) {
            (MpiFamily::Slurm, false) => "add `--overcommit` to `launcher_args`",
            (MpiFamily::Slurm, true) => "set `pin = false` and add `--overcommit` to `launcher_args`",
            (MpiFamily::Mpich | MpiFamily::Intel, _) => "set `pin = false`",
            (_, false) => "add `--oversubscribe` to `launcher_args`",
            (_, true) => "set `pin = false` and add `--oversubscribe` to `launcher_args`",
        }
    }
}

/// A command that runs `program` on its rank's CPUs. If `cpus` has one entry, that is for all ranks.
fn pinning_command(program: &Program, cpus: &[CpuList], family: MpiFamily) -> Vec<String> {
    let mut args = program.args.clone();
    // Launchers look for a program in the working folder too, and `taskset` doesn't.
    if program.executable().is_none() && program.cwd.join(&args[0]).is_file() {
        args[0] = program.cwd.join(&args[0]).to_string_lossy().into();
    }
    let rank = match family {
        MpiFamily::OpenMpi => "OMPI_COMM_WORLD_RANK",
        MpiFamily::Slurm => "SLURM_PROCID",
        _ => "PMI_RANK",
    };
    let cases: String =
        cpus.iter().enumerate().map(|(rank, cpus)| format!("{rank}) cpus={};; ", format_cpu_list(cpus))).collect();
    let choice = match cpus {
        [all] => format!("cpus={}", format_cpu_list(all)),
        _ => format!("case ${rank} in {cases}esac"),
    };
    let script = format!("{choice}; exec taskset -c \"$cpus\" \"$@\"");
    ["/bin/sh".into(), "-c".into(), script, "sh".into()].into_iter().chain(args).collect()
}
