//! Finds the cause of a failed launch in what the launcher printed, since its exit code doesn't tell. The ranks print
//! to the same streams, so only a launcher's own whole phrases and line prefixes count.

use std::sync::LazyLock;

use regex::Regex;

use crate::backend::SampleError;
use crate::host::{printable_line, signals};
use crate::model::{Error, Failure, Status};

/// What Slurm says when the job itself is ending.
const JOB_ENDING: [&str; 6] = [
    "Step limit reached",
    "NODE FAILURE",
    "Node failure",
    "Job/step already completing",
    "Unable to confirm allocation",
    "Communication connection failure",
];
/// What Open MPI, MPICH and `srun`, in that order, say when there are fewer cores than the ranks need.
const TOO_FEW_CORES: [&str; 12] = [
    "There are not enough slots available in the system",
    "All nodes which are allocated for this job are already filled",
    "binding more processes than cpus on a resource",
    "binding processes to more cpus than are available",
    "While computing bindings, we found no available cpus",
    "object level that has less cpus than requested",
    "requested more cpus per process(rank) than there are",
    "requested more processes than the ppr for this topology",
    "Mapper result: Out of resource",
    "\" larger than total system size",
    ": More processors requested than permitted",
    "Unable to allocate resources: Requested node configuration is not available",
];
/// What Open MPI says when it can't start the program. Its last line only names the rank.
const NOT_STARTED: [&str; 2] =
    ["was unable to launch the specified application", "was unable to find the specified executable"];
/// What Open MPI says of a rank that ended the job, and its meaning. The last lines of those messages are only advice.
const RANK_ENDINGS: [(&str, &str); 2] = [
    ("MPI_ABORT was invoked on rank", "a rank called MPI_Abort"),
    ("exiting improperly", "a rank exited without calling MPI_Finalize"),
];

macro_rules! regex {
    ($pattern:literal) => {{
        static REGEX: LazyLock<Regex> = LazyLock::new(|| Regex::new($pattern).expect("the pattern is valid"));
        &*REGEX
    }};
}

/// Replaces a plain failure of a launch of `ranks` ranks with a more specific error. `remedy` says how to oversubscribe.
pub fn classify(error: SampleError, ranks: usize, remedy: &str) -> SampleError {
    let SampleError::Point(failure @ Failure { status: Status::Failed, .. }) = &error else { return error };
    let text = failure.output.split_whitespace().collect::<Vec<_>>().join(" ");
    let job_ending = |line: &str| JOB_ENDING.iter().find_map(|phrase| Some(line[line.find(phrase)?..].to_owned()));
    let with = |status, reason| Failure { status, reason, ..failure.clone() }.into();
    if text.contains("has detected an attempt to run as root") {
        let help = "run as an ordinary user, or set OMPI_ALLOW_RUN_AS_ROOT=1 and OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1";
        Error::machine("Open MPI refuses to run as root").help(help).into()
    } else if let Some(message) = failure.output.lines().filter(|line| is_from_slurm(line)).find_map(job_ending) {
        // The point is not to blame, so the run counts as interrupted and no failure is recorded.
        Error::interrupted().with_context(format!("srun: {message:.80}")).into()
    } else if TOO_FEW_CORES.iter().any(|phrase| text.contains(phrase)) {
        too_few_cores(failure.clone(), "the launcher has too few cores for these ranks", remedy).into()
    } else if NOT_STARTED.iter().any(|phrase| text.contains(phrase)) {
        with(Status::Failed, "the launcher can't find or execute the program".into())
    } else if text.contains("PMI_Init returned -1") {
        with(Status::Failed, "MPI can't reach its launcher, which is probably from another MPI".into())
    } else if let Some(signal) = fatal_signal(failure, &text, ranks) {
        with(Status::Crashed, format!("a rank died: {signal}"))
    } else if let Some(reason) = ranks_own_reason(failure) {
        with(Status::Failed, reason)
    } else {
        error
    }
}

pub fn too_few_cores(failure: Failure, cause: &str, remedy: &str) -> Failure {
    Failure { status: Status::Unsupported, reason: format!("{cause}; to oversubscribe them, {remedy}"), ..failure }
}

/// Whether [`classify`] found that the launcher refused to start the ranks. A worker's own refusals have no output.
pub fn is_refusal(error: &SampleError) -> bool {
    matches!(error, SampleError::Point(failure) if failure.status == Status::Unsupported && !failure.output.is_empty())
}

fn is_from_slurm(line: &str) -> bool {
    regex!(r"^(srun|slurmstepd\S*): |\*\*\* (STEP|JOB) \S+ ON ").is_match(line)
}

/// How the first of `srun`'s tasks to fail ended, such as "Segmentation fault" or "Exited with exit code 3".
fn first_task_ending(output: &str) -> Option<&str> {
    Some(regex!(r"(?m)^srun: error: \S+: tasks? [\d,-]+: (.+)").captures(output)?.get(1)?.as_str().trim())
}

/// The launcher's exit code, and the line that was chosen to explain it.
fn exit_code(failure: &Failure) -> Option<(i32, &str)> {
    let rest = failure.reason.strip_prefix("exit code ")?;
    let (code, line) = rest.split_once(": ").unwrap_or((rest, ""));
    Some((code.parse().ok()?, line))
}

/// The signal that killed a rank, unless the launcher sent it because another rank had failed. `text` is the output
/// on one line, since launchers wrap their messages.
fn fatal_signal(failure: &Failure, text: &str, ranks: usize) -> Option<String> {
    let describe = |number: i32| format!("signal {number} ({})", signals::name(number));
    let numbers = |regex: &Regex| -> Vec<i32> { regex.captures_iter(text).flat_map(|it| it[1].parse()).collect() };
    if let Some(ending) = first_task_ending(&failure.output) {
        return (!ending.starts_with("Exited with")).then(|| ending.into());
    }
    // Intel MPI lists the ranks that it killed with SIGKILL too. That signal is the cause only if every rank got it.
    let intel = numbers(regex!(r"= KILLED BY SIGNAL: (\d+)"));
    let intel = intel.iter().find(|signal| **signal != libc::SIGKILL).or(intel.get(ranks - 1));
    let open_mpi = numbers(regex!(r"noticed that process rank \d+ .{0,200}?exited on signal (\d+)"));
    let mpich = numbers(regex!(r"YOUR APPLICATION TERMINATED WITH THE EXIT STRING: [^(]*\(signal (\d+)\)"));
    // Open MPI 4 may lose its message. As a shell does, it then exits with 128 plus the signal's number.
    let is_unexplained = text.contains("Primary job terminated normally") && !text.contains("with non-zero status");
    let from_code = exit_code(failure).map(|(code, _)| code - 128).filter(|it| is_unexplained && (1..32).contains(it));
    intel.or(open_mpi.first()).or(mpich.first()).copied().or(from_code).map(describe)
}

/// The reason with the ranks' last line in place of the launcher's, which only says that a rank failed.
fn ranks_own_reason(failure: &Failure) -> Option<String> {
    let (code, chosen) = exit_code(failure)?;
    let (mut is_in_message, mut is_chosen_from_launcher, mut last) = (false, false, None);
    // Standard error comes after standard output, so it is preferred.
    for line in failure.output.lines().map(str::trim) {
        // Open MPI puts each message between two rules, and Hydra starts each line of its report with "=".
        let is_rule = line.len() >= 50 && line.bytes().all(|byte| byte == b'-');
        is_in_message ^= is_rule;
        if ["--- stdout ---", "--- stderr ---"].contains(&line) {
            is_in_message = false;
        } else if is_in_message || is_from_slurm(line) || line.starts_with("=   ") {
            is_chosen_from_launcher |= line == chosen;
        } else if line.contains(char::is_alphanumeric) {
            last = Some(line);
        }
    }
    // `srun` exits with the highest code, which may be that of a rank that it ended itself.
    let first_code = first_task_ending(&failure.output).and_then(|it| it.strip_prefix("Exited with exit code "));
    let code = first_code.map_or(code.to_string(), String::from);
    match last.filter(|_| is_chosen_from_launcher) {
        Some(line) => Some(format!("exit code {code}: {}", printable_line(line))),
        None if chosen.contains("KILLED BY SIGNAL") => {
            Some(format!("exit code {code}: a rank exited early, or was killed"))
        }
        None if let Some((_, cause)) = RANK_ENDINGS.iter().find(|(phrase, _)| failure.output.contains(phrase)) => {
            Some(format!("exit code {code}: {cause}"))
        }
        None => first_code.map(|_| format!("exit code {code}: {chosen}")),
    }
}
