//! Slurm's commands.

use std::path::Path;
use std::time::Duration;

use super::queue::{self, Entry};
use crate::config::experiment::{Layers, Shape};
use crate::engine::host_facts;
use crate::host::{Ending, Job, Program, Supervisor, user_id};
use crate::model::{Bindings, Error, Result};

const PATIENCE: Duration = Duration::from_secs(120);
/// What `sbatch` says when the controller may have taken the job all the same.
const NO_ANSWER: [&str; 6] =
    ["timed out", "Timed out", "timeout", "Zero Bytes", "Unexpected message", "Connection reset"];

pub enum Submitted {
    As(u64),
    /// There may be a job, or not.
    Unanswered(String),
    Rejected(String),
}

struct Answer {
    ending: Ending,
    stdout: String,
    stderr: String,
}

impl Answer {
    fn text(self) -> Result<String, String> {
        match self.ending {
            Ending::Success | Ending::LeftChildren => Ok(self.stdout),
            Ending::TimedOut => Err("it didn't answer".into()),
            _ => Err(self.stderr),
        }
    }
}

/// Variables such as `SQUEUE_STATES` would change what is asked, so all of a command's but `kept` are cleared.
fn ask(command: &str, args: &[&str], kept: &[&str]) -> Result<Answer> {
    let prefix = format!("{}_", command.to_uppercase());
    let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    // A job that is submitted from within another must not inherit that one's shape.
    let is_nested = command == "sbatch" && std::env::var_os("SLURM_JOB_ID").is_some();
    let is_inherited = |name: &str| {
        is_nested
            && name.starts_with("SLURM_")
            && !["SLURM_CONF", "SLURM_MPI_TYPE", "SLURM_JWT"].iter().any(|own| name.starts_with(own))
    };
    let cleared =
        names.filter(|name| is_inherited(name) || name.strip_prefix(&prefix).is_some_and(|rest| !kept.contains(&rest)));
    let words = ["SLURM_BITSTR_LEN=0", command].into_iter().chain(args.iter().copied()).map(String::from);
    let line = ["env".into()].into_iter().chain(cleared.flat_map(|name| ["-u".into(), name])).chain(words).collect();
    let finished = Supervisor::start()?.run(&Job::new(vec![Program::new(line, Path::new("."))], Some(PATIENCE)))?;
    let output = &finished.outputs[0];
    Ok(Answer {
        ending: finished.report.ending,
        stdout: output.stdout.text(),
        stderr: output.stderr.text().trim().into(),
    })
}

pub fn require() -> Result<()> {
    let missing = ["sbatch", "squeue", "scancel"].into_iter().find(|command| which::which(command).is_err());
    missing.map_or(Ok(()), |command| {
        Err(Error::machine(format!("there is no Slurm here: `{command}` is not on the PATH"))
            .help("run this on a login node; for another scheduler, use `--shard I/N`"))
    })
}

/// The job's output goes beside its script. `after` lists the jobs that must end first.
pub fn submit(script: &Path, shape: &Shape, is_array: bool, after: &[u64]) -> Result<Submitted> {
    let stem = script.with_extension("").to_string_lossy().replace('%', "%%");
    let output = format!("--output={stem}{}.out", if is_array { "-%a" } else { "" });
    let ids: Vec<String> = after.iter().map(u64::to_string).collect();
    let dependency = (!ids.is_empty()).then(|| format!("--dependency=afterany:{}", ids.join(":")));
    let script = script.to_string_lossy();
    let args: Vec<&str> = ["--parsable", &output].into_iter().chain(dependency.as_deref()).chain([&*script]).collect();
    // A site's defaults hold where the experiment is silent.
    let defaults =
        [("ACCOUNT", &shape.account), ("PARTITION", &shape.partition), ("QOS", &shape.qos), ("RESERVATION", &None)];
    let kept: Vec<&str> = defaults.iter().filter(|(_, own)| own.is_none()).map(|(name, _)| *name).collect();
    let answer = ask("sbatch", &args, &kept)?;
    let is_refusal =
        matches!(answer.ending, Ending::Failed { status, .. } if status & 0x7f == 0) && !answer.stderr.is_empty();
    Ok(match queue::job_id(&answer.stdout) {
        Some(id) => Submitted::As(id),
        None if is_refusal && !NO_ANSWER.iter().any(|words| answer.stderr.contains(words)) => {
            Submitted::Rejected(answer.stderr)
        }
        None => Submitted::Unanswered(answer.stderr),
    })
}

/// The jobs of these names, ended ones included, in one call. Or else, why there is no answer.
pub fn list(names: &[&str]) -> Result<Result<Vec<Entry>, String>> {
    let filter = format!("--name={}", names.join(","));
    let args = ["--noheader", "--array", "--all", "--states=all", &filter, "--format", queue::FORMAT];
    let text = ask("squeue", &args, &[])?.text();
    Ok(text.and_then(|text| queue::entries(&text, names).ok_or_else(|| "its answer can't be read".into())))
}

pub fn cancel(name: &str) -> Result<()> {
    let answer = ask("scancel", &[&format!("--name={name}"), &format!("--user={}", user_id())], &[])?;
    answer.text().map(drop).map_err(|message| Error::machine(format!("scancel failed for {name}: {message}")))
}

pub fn array_limit() -> Result<usize> {
    Ok(queue::array_limit(&ask("scontrol", &["show", "config"], &[])?.text().unwrap_or_default()))
}

pub fn time_left(job: &str) -> Result<Option<Duration>> {
    Ok(ask("scontrol", &["show", "job", job], &[])?.text().ok().and_then(|text| queue::time_left(&text)))
}

pub fn requeue(job: &str) -> Result<()> {
    ask("scontrol", &["requeue", job], &[])?
        .text()
        .map(drop)
        .map_err(|message| Error::machine(format!("can't requeue: {message}")))
}

/// What Slurm says of the nodes that an experiment asks for. It serves until a job has seen one.
pub fn guess_facts(layers: &Layers) -> Result<Bindings> {
    let document = layers.clone().resolve(host_facts(false)?)?;
    let setting = |key: &str| document.root.get("slurm")?.get(key).map(|node| node.to_value());
    let partition =
        setting("partition").map(|name| name.to_string()).or_else(|| std::env::var("SBATCH_PARTITION").ok());
    let listing = ask("sinfo", &["--noheader", "--all", "--format=%P|%c|%m|%G"], &[])?.text().unwrap_or_default();
    let size = queue::node_size(&listing, partition.as_deref()).or_else(|| queue::node_size(&listing, None));
    let Some((cores, memory, gpus)) = size else { return Ok(Bindings::new()) };
    // Slurm's default for a node's memory is 1 MiB, which says nothing.
    let facts = [
        Some(("cores", cores.into())),
        (memory > 1 << 20).then(|| ("memory", memory.into())),
        Some(("gpus", gpus.into())),
        Some(("gpu_api", if gpus > 0 { "cuda" } else { "none" }.into())),
    ];
    Ok(facts.into_iter().flatten().map(|(name, value)| (name.into(), value)).collect())
}
