//! The `slurm` folder inside a run's folder, through which login nodes and jobs communicate.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use indexmap::IndexSet;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::job_spec::JobSpec;
use super::submissions::SubmissionLog;
use crate::host::disk;
use crate::host::lock::{self, Lock};
use crate::model::{Bindings, Cause, Error, Record, Result};
use crate::results::journal::{self, Part};

/// The version of the format of the JSON files.
const FORMAT: u32 = 1;
const SPEC_FILE: &str = "order.json";
const LOG_FILE: &str = "jobs.json";
const FACTS_FILE: &str = "facts.json";
const CANCELLED_FILE: &str = "cancelled";
/// A part's further warnings are only in the output of its jobs.
const MAX_WARNINGS: usize = 20;

/// Beside the files above, the folder holds a report and a lock for each part, and a script and its output for each
/// submission.
#[derive(Debug, Clone)]
pub struct SlurmFolder {
    run: PathBuf,
}

/// What the jobs of one part report about themselves.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct PartReport {
    /// How often a job has started on the part.
    pub starts: u32,
    /// How many of those starts ended in a clean stop at the time limit, with more work done than at the stop before.
    /// They don't count against `slurm.retries`.
    #[serde(default)]
    pub continuations: u32,
    /// The work that was done at the last such stop, as `time_limit::work_done` counts it.
    #[serde(default)]
    pub work_done: u64,
    /// The node of the job that started last. It is empty until one has started.
    pub node: String,
    /// The name of that job's submission.
    pub submission: String,
    /// The share of the work that is done, from 0 to 1.
    pub share: f64,
    /// Descriptions of the first few points that failed.
    pub failures: Vec<String>,
    /// The distinct warnings of its jobs.
    #[serde(default)]
    pub warnings: Vec<String>,
    pub is_done: bool,
    /// An error that stopped the job, and that another try would only repeat.
    pub error: Option<(Cause, String)>,
}

impl PartReport {
    /// Returns whether the report has changed.
    pub(super) fn add_warning(&mut self, text: &str) -> bool {
        let is_new = self.warnings.len() < MAX_WARNINGS && self.warnings.iter().all(|known| known != text);
        self.warnings.extend(is_new.then(|| text.into()));
        is_new
    }

    /// How many starts count against `slurm.retries`.
    pub(super) fn tries(&self) -> u32 {
        self.starts.saturating_sub(self.continuations)
    }
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    format: u32,
    #[serde(flatten)]
    content: T,
}

impl SlurmFolder {
    /// Takes the run's folder, which need not exist yet.
    pub fn of(run: &Path) -> Self {
        Self { run: run.canonicalize().or_else(|_| std::path::absolute(run)).unwrap_or_else(|_| run.into()) }
    }

    /// Whether the folder holds a run on Slurm.
    pub fn exists(&self) -> bool {
        self.path(SPEC_FILE).exists()
    }

    /// Whether every submitted part is done, and no runner is about to submit more.
    pub fn is_done(&self) -> Result<bool> {
        let reports: Result<Vec<_>> =
            self.submission_log()?.by_part().into_keys().map(|part| self.report(part)).collect();
        Ok(reports?.iter().all(|report| report.is_done) && !self.is_locked(Part::Whole))
    }

    /// The distinct warnings of the run's jobs. A report that can't be read has none, so that the results still show.
    pub fn warnings(&self) -> IndexSet<String> {
        let reports = Part::all_in(&self.run).into_iter().filter_map(|part| self.report(part).ok());
        reports.flat_map(|report| report.warnings).collect()
    }

    pub fn is_cancelled(&self) -> bool {
        self.path(CANCELLED_FILE).exists()
    }

    pub(super) fn mark_cancelled(&self) -> Result<()> {
        disk::write(&self.path(CANCELLED_FILE), b"")
    }

    /// The run's folder, as an absolute path.
    pub(super) fn run(&self) -> &Path {
        &self.run
    }

    pub(super) fn path(&self, name: &str) -> PathBuf {
        self.run.join("slurm").join(name)
    }

    /// The file that holds what a task of the submission `name` printed.
    pub(super) fn output_path(&self, name: &str, task: usize) -> PathBuf {
        let of_array = self.path(&format!("{name}-{task}.out"));
        if of_array.exists() { of_array } else { self.path(&format!("{name}.out")) }
    }

    pub(super) fn spec(&self) -> Result<Option<JobSpec>> {
        self.read(SPEC_FILE)
    }

    pub(super) fn submission_log(&self) -> Result<SubmissionLog> {
        self.read(LOG_FILE).map(Option::unwrap_or_default)
    }

    pub(super) fn set_submission_log(&self, log: &SubmissionLog) -> Result<()> {
        self.write(LOG_FILE, log)
    }

    pub(super) fn report(&self, part: Part) -> Result<PartReport> {
        self.read(&format!("{part}.json")).map(Option::unwrap_or_default)
    }

    pub(super) fn set_report(&self, part: Part, report: &PartReport) -> Result<()> {
        self.write(&format!("{part}.json"), report)
    }

    pub(super) fn is_part_done(&self, part: Part) -> bool {
        self.report(part).is_ok_and(|report| report.is_done)
    }

    /// The host facts of the first node that ran a job. All jobs use them, so that all compute the same grid.
    pub(super) fn facts(&self) -> Result<Option<Bindings>> {
        self.read(FACTS_FILE)
    }

    /// Records a node's facts unless some are recorded already. Returns the recorded facts, and whether there were none
    /// before. Jobs that start together may all be told that there were none.
    pub(super) fn agree_on_facts(&self, own: Bindings) -> Result<(Bindings, bool)> {
        let is_first = self.facts()?.is_none();
        disk::write_unless_present(&self.path(FACTS_FILE), &encode(&own))?;
        Ok((self.facts()?.unwrap_or(own), is_first))
    }

    /// Takes the lock for measuring a part or, with [`Part::Whole`], for submitting jobs. Returns
    /// `None` while another process holds it.
    pub(super) fn try_lock(&self, part: Part) -> Result<Option<Lock>> {
        let path = self.path(&format!("{part}.lock"));
        disk::create_folder(&self.path(""))?;
        let file =
            File::options().append(true).create(true).open(&path).map_err(|error| Error::unwritable(&path, error))?;
        lock::try_acquire(&file, &path)
    }

    pub(super) fn is_locked(&self, part: Part) -> bool {
        lock::is_held(&self.path(&format!("{part}.lock")))
    }

    /// Prepares the folder for new jobs that follow `spec`, which may have changed from the one before. No earlier job
    /// may be alive. Their submissions are forgotten, and so are the reports of the parts that need to run again.
    pub(super) fn reset(&self, log: &mut SubmissionLog, spec: &JobSpec, has_changed: bool) -> Result<()> {
        log.submissions.clear();
        if has_changed {
            // The jobs may now run on other nodes.
            log.first_parts.clear();
            self.remove(FACTS_FILE);
        }
        let missing = journal::missing_shards(&journal::files_in(&self.run)).into_iter().map(Part::Shard);
        for part in Part::all_in(&self.run).into_iter().chain(missing).filter(|part| *part != Part::Whole) {
            // A part that is no longer planned is neither done nor started, and its journal is complete.
            let report = self.report(part)?;
            let has_stopped = !report.is_done && !report.node.is_empty();
            if has_changed || spec.retry_failed || has_stopped || !is_complete(&part.journal(&self.run)) {
                [part, Part::Finals].iter().for_each(|part| self.remove(&format!("{part}.json")));
            }
        }
        self.set_submission_log(log)?;
        self.write(SPEC_FILE, spec).map(|()| self.remove(CANCELLED_FILE))
    }

    /// Removes the files that make the folder count as a run. The scripts stay, so that the user can look at them.
    pub(super) fn discard_run(&self) {
        [SPEC_FILE, LOG_FILE].iter().for_each(|name| self.remove(name));
        journal::files_in(&self.run).iter().for_each(|path| drop(fs::remove_file(path)));
    }

    fn read<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let path = self.path(name);
        let bytes = match fs::read(&path) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(None),
            read => read.map_err(|error| Error::unreadable(&path, error))?,
        };
        let unreadable = |error| Error::unreadable(&path, error);
        let file: Versioned<serde_json::Value> = serde_json::from_slice(&bytes).map_err(unreadable)?;
        if file.format > FORMAT {
            return Err(Error::newer_format(&path, "Slurm folder", file.format, FORMAT));
        }
        serde_json::from_value(file.content).map(Some).map_err(unreadable)
    }

    fn write(&self, name: &str, content: &impl Serialize) -> Result<()> {
        disk::write_atomically(&self.path(name), &encode(content))
    }

    fn remove(&self, name: &str) {
        drop(fs::remove_file(self.path(name)));
    }
}

fn encode(content: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(&Versioned { format: FORMAT, content }).unwrap_or_default()
}

/// Whether a journal is undamaged and ends with a finished invocation.
fn is_complete(journal: &Path) -> bool {
    let mut is_finished = false;
    let damage = journal::read(journal, |record| is_finished = matches!(record, Record::Finish(_)));
    damage.is_ok_and(|damage| damage.is_none()) && is_finished
}
