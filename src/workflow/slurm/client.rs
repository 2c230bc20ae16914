//! Calls Slurm's commands: `sbatch`, `squeue`, `scancel`, `scontrol` and `sinfo`.

use std::path::Path;
use std::time::Duration;

use super::queue::{self, QueueEntry};
use crate::config::experiment::{JobShape, Layers};
use crate::engine::host_facts;
use crate::host::{Job, JobEnding, Program, Supervisor, user_id};
use crate::model::{Bindings, Error, Result};

const COMMAND_TIMEOUT: Duration = Duration::from_secs(120);
/// Parts of the errors that `sbatch` prints when the controller may have accepted the job all the same.
const UNCONFIRMED_ERRORS: [&str; 6] =
    ["timed out", "Timed out", "timeout", "Zero Bytes", "Unexpected message", "Connection reset"];
/// Prefixes of the `SLURM_` variables that configure the client, and don't describe the current job.
const CLIENT_VARIABLES: [&str; 3] = ["SLURM_CONF", "SLURM_MPI_TYPE", "SLURM_JWT"];

pub enum SubmitResult {
    /// Slurm accepted the job, and gave it this id.
    Accepted(u64),
    /// There may or may not be a job. This is what `sbatch` printed.
    Unconfirmed(String),
    /// Slurm refused the job with this message.
    Rejected(String),
}

/// Runs a Slurm command, and returns how it ended, its stdout and its stderr.
///
/// Variables such as `SQUEUE_STATES` would change what the command does, so those with its name as their prefix are
/// unset. `kept` lists the exceptions, without the prefix.
fn run(command: &str, args: &[&str], kept: &[&str]) -> Result<(JobEnding, String, String)> {
    let prefix = format!("{}_", command.to_uppercase());
    // A job that is submitted from within another must not inherit that job's resources.
    let is_nested = command == "sbatch" && std::env::var_os("SLURM_JOB_ID").is_some();
    let mut line = vec!["env".to_owned()];
    for name in std::env::vars_os().filter_map(|(name, _)| name.into_string().ok()) {
        let describes_job = name.starts_with("SLURM_") && !CLIENT_VARIABLES.iter().any(|kept| name.starts_with(kept));
        if (is_nested && describes_job) || name.strip_prefix(&prefix).is_some_and(|rest| !kept.contains(&rest)) {
            line.extend(["-u".into(), name]);
        }
    }
    // Without this variable, `squeue` cuts a long list of array tasks short.
    line.extend(["SLURM_BITSTR_LEN=0", command].iter().chain(args).map(|word| word.to_string()));
    let finished =
        Supervisor::start()?.run(&Job::new(vec![Program::new(line, Path::new("."))], Some(COMMAND_TIMEOUT)))?;
    let output = &finished.outputs[0];
    Ok((finished.report.ending, output.stdout.text(), output.stderr.text().trim().into()))
}

/// Runs a Slurm command. The inner result is its stdout, or else why it failed.
fn query(command: &str, args: &[&str]) -> Result<Result<String, String>> {
    Ok(match run(command, args, &[])? {
        (JobEnding::Success | JobEnding::LeftChildren, stdout, _) => Ok(stdout),
        (JobEnding::TimedOut, ..) => Err("it didn't answer".into()),
        (_, _, stderr) => Err(stderr),
    })
}

/// Fails unless Slurm's commands are on the PATH.
pub fn require() -> Result<()> {
    let missing = ["sbatch", "squeue", "scancel"].into_iter().find(|command| which::which(command).is_err());
    let Some(command) = missing else { return Ok(()) };
    Err(Error::machine(format!("there is no Slurm here: `{command}` is not on the PATH"))
        .help("run this on a login node; for another scheduler, use `--shard I/N`"))
}

/// Submits a script, to start once the jobs in `after` have ended. The job's output goes beside the script.
pub fn submit(script: &Path, shape: &JobShape, is_array: bool, after: &[u64]) -> Result<SubmitResult> {
    let stem = script.with_extension("").to_string_lossy().replace('%', "%%");
    let output = format!("--output={stem}{}.out", if is_array { "-%a" } else { "" });
    let ids: Vec<String> = after.iter().map(u64::to_string).collect();
    let dependency = (!ids.is_empty()).then(|| format!("--dependency=afterany:{}", ids.join(":")));
    let script = script.to_string_lossy();
    let args: Vec<&str> = ["--parsable", &output].into_iter().chain(dependency.as_deref()).chain([&*script]).collect();
    // A site's `SBATCH_` variables override the script, so each is kept only if the experiment lacks that setting.
    let defaults =
        [("ACCOUNT", &shape.account), ("PARTITION", &shape.partition), ("QOS", &shape.qos), ("RESERVATION", &None)];
    let kept: Vec<&str> = defaults.iter().filter(|(_, own)| own.is_none()).map(|(name, _)| *name).collect();
    let (ending, stdout, stderr) = run("sbatch", &args, &kept)?;
    // The low bits of a wait status are zero unless a signal ended the process.
    let is_rejected = matches!(ending, JobEnding::Failed { status, .. } if status & 0x7f == 0)
        && !stderr.is_empty()
        && !UNCONFIRMED_ERRORS.iter().any(|error| stderr.contains(error));
    Ok(match queue::job_id(&stdout) {
        Some(id) => SubmitResult::Accepted(id),
        None if is_rejected => SubmitResult::Rejected(stderr),
        None => SubmitResult::Unconfirmed(stderr),
    })
}

/// Lists the jobs with these names, including those that have ended. The inner error says why `squeue` failed.
pub fn list(names: &[&str]) -> Result<Result<Vec<QueueEntry>, String>> {
    let filter = format!("--name={}", names.join(","));
    let args = ["--noheader", "--array", "--all", "--states=all", &filter, "--format", queue::FORMAT];
    let parse = |text: String| queue::entries(&text, names).ok_or_else(|| "its answer can't be read".into());
    Ok(query("squeue", &args)?.and_then(parse))
}

/// Cancels this user's jobs with this name.
pub fn cancel(name: &str) -> Result<()> {
    let result = query("scancel", &[&format!("--name={name}"), &format!("--user={}", user_id())])?;
    result.map(drop).map_err(|message| Error::machine(format!("scancel failed for {name}: {message}")))
}

/// The most tasks that a job array may have, which is 0 if the cluster has no arrays.
pub fn array_limit() -> Result<usize> {
    Ok(queue::array_limit(&query("scontrol", &["show", "config"])?.unwrap_or_default()))
}

/// The id of the job that this process runs in. One task of each array has the array's id as its `SLURM_JOB_ID`, and
/// `scontrol` takes that to mean every task, so a task is named by its array and its index.
fn own_job() -> String {
    let variable = |name| std::env::var(name).ok();
    match variable("SLURM_ARRAY_JOB_ID").zip(variable("SLURM_ARRAY_TASK_ID")) {
        Some((array, task)) => format!("{array}_{task}"),
        None => variable("SLURM_JOB_ID").unwrap_or_default(),
    }
}

/// The time until this process's job reaches its limit, if it has one. The inner error says why `scontrol` failed.
pub fn time_left() -> Result<Result<Option<Duration>, String>> {
    Ok(query("scontrol", &["show", "job", &own_job()])?.map(|text| queue::time_left(&text)))
}

/// Requeues the job that this process runs in.
pub fn requeue() -> Result<()> {
    query("scontrol", &["requeue", &own_job()])?
        .map(drop)
        .map_err(|message| Error::machine(format!("can't requeue: {message}")))
}

/// Guesses the host facts of the nodes that an experiment asks for, from `sinfo`. The guess is used until a job has
/// recorded the real ones. It is empty if `sinfo` says nothing of use.
pub fn guess_facts(layers: &Layers) -> Result<Bindings> {
    let document = layers.clone().resolve(host_facts(false)?)?;
    let setting = document.root.get("slurm").and_then(|table| table.get("partition"));
    let partition = setting.map(|node| node.to_value().to_string()).or_else(|| std::env::var("SBATCH_PARTITION").ok());
    let listing = query("sinfo", &["--noheader", "--all", "--format=%P|%c|%m|%G|%z"])?.unwrap_or_default();
    let size = queue::node_size(&listing, partition.as_deref()).or_else(|| queue::node_size(&listing, None));
    let Some(([cores, physical_cores], memory, gpus, gpu_api)) = size else { return Ok(Bindings::new()) };
    let facts = [
        Some(("cores", cores.into())),
        Some(("physical_cores", physical_cores.into())),
        // Slurm reports 1 MiB for a node whose memory isn't configured.
        (memory > 1 << 20).then(|| ("memory", memory.into())),
        Some(("gpus", gpus.into())),
        Some(("gpu_api", gpu_api.into())),
    ];
    Ok(facts.into_iter().flatten().map(|(name, value)| (name.into(), value)).collect())
}
