//! The `slurm` folder of a run, through which login nodes and jobs tell each other things.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::job_spec::JobSpec;
use super::ledger::Ledger;
use crate::host::{disk, lock};
use crate::model::{Bindings, Cause, Error, Result};
use crate::results::journal::Part;

const FORMAT: u32 = 1;

#[derive(Debug, Clone)]
pub struct SlurmFolder {
    /// The run's folder.
    pub run: PathBuf,
}

/// What a part's jobs have to say.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Report {
    pub starts: u32,
    pub node: String,
    /// The name of the one that started last.
    pub submission: String,
    pub share: f64,
    /// The first few.
    pub failures: Vec<String>,
    pub is_done: bool,
    /// Why starting it again would be of no use.
    pub error: Option<(Cause, String)>,
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    format: u32,
    #[serde(flatten)]
    content: T,
}

impl SlurmFolder {
    pub fn of(run: &Path) -> Self {
        Self { run: run.canonicalize().or_else(|_| std::path::absolute(run)).unwrap_or_else(|_| run.into()) }
    }

    /// Whether the folder holds a run on Slurm.
    pub fn exists(&self) -> bool {
        self.path("order.json").exists()
    }

    pub(super) fn path(&self, name: &str) -> PathBuf {
        self.run.join("slurm").join(name)
    }

    fn read<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let path = self.path(name);
        let bytes = match fs::read(&path) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(None),
            read => read.map_err(|error| Error::unreadable(&path, error))?,
        };
        let unreadable = |error| Error::unreadable(&path, error);
        let Versioned { format, content } =
            serde_json::from_slice::<Versioned<serde_json::Value>>(&bytes).map_err(unreadable)?;
        if format > FORMAT {
            return Err(Error::newer(&path, "Slurm order", format, FORMAT));
        }
        serde_json::from_value(content).map(Some).map_err(unreadable)
    }

    fn text(content: &impl Serialize) -> Vec<u8> {
        serde_json::to_vec(&Versioned { format: FORMAT, content }).unwrap_or_default()
    }

    fn write(&self, name: &str, content: &impl Serialize) -> Result<()> {
        disk::write_atomically(&self.path(name), &Self::text(content))
    }

    pub(super) fn order(&self) -> Result<Option<JobSpec>> {
        self.read("order.json")
    }

    pub(super) fn set_order(&self, order: &JobSpec) -> Result<()> {
        self.write("order.json", order)
    }

    pub(super) fn ledger(&self) -> Result<Ledger> {
        self.read("jobs.json").map(Option::unwrap_or_default)
    }

    pub(super) fn set_ledger(&self, ledger: &Ledger) -> Result<()> {
        self.write("jobs.json", ledger)
    }

    pub(super) fn report(&self, part: Part) -> Result<Report> {
        self.read(&format!("{part}.json")).map(Option::unwrap_or_default)
    }

    pub(super) fn set_report(&self, part: Part, report: &Report) -> Result<()> {
        self.write(&format!("{part}.json"), report)
    }

    pub(super) fn drop_report(&self, part: Part) {
        drop(fs::remove_file(self.path(&format!("{part}.json"))));
    }

    /// The host facts of the first node that a job ran on. All jobs use them, so that all find the same grid.
    pub fn facts(&self) -> Result<Option<Bindings>> {
        self.read("facts.json")
    }

    /// Offers a node's facts. Returns those that came first, and whether there were none a moment ago.
    pub(super) fn agree_on(&self, own: Bindings) -> Result<(Bindings, bool)> {
        let is_first = self.facts()?.is_none();
        disk::write_unless_present(&self.path("facts.json"), &Self::text(&own))?;
        Ok((self.facts()?.unwrap_or(own), is_first))
    }

    /// Makes the folder count as no run. Only the scripts stay, to be looked at.
    pub(super) fn withdraw(&self) {
        let files = ["order.json", "jobs.json"].map(|name| self.path(name));
        files
            .into_iter()
            .chain(crate::results::journal::files_in(&self.run))
            .for_each(|file| drop(fs::remove_file(file)));
    }

    pub(super) fn forget_facts(&self) {
        drop(fs::remove_file(self.path("facts.json")));
    }

    /// Whether every job that was submitted has done its part.
    pub fn is_done(&self) -> Result<bool> {
        let reports = self.ledger()?.by_part().into_keys().map(|part| self.report(part)).collect::<Result<Vec<_>>>()?;
        Ok(!self.is_claimed(Part::Whole) && reports.iter().all(|report| report.is_done))
    }

    pub fn is_cancelled(&self) -> bool {
        self.path("cancelled").exists()
    }

    pub(super) fn set_cancelled(&self, is_cancelled: bool) -> Result<()> {
        if is_cancelled {
            return disk::write(&self.path("cancelled"), b"");
        }
        drop(fs::remove_file(self.path("cancelled")));
        Ok(())
    }

    /// The right to work on a part, or with [`Part::Whole`], to submit jobs. `None` while another process has it.
    pub(super) fn claim(&self, part: Part) -> Result<Option<File>> {
        let path = self.path(&format!("{part}.lock"));
        disk::create_folder(&self.path(""))?;
        let file =
            File::options().append(true).create(true).open(&path).map_err(|error| Error::unwritable(&path, error))?;
        Ok(lock::take(&file).then_some(file))
    }

    pub(super) fn is_claimed(&self, part: Part) -> bool {
        lock::is_held(&self.path(&format!("{part}.lock")))
    }

    /// What a task printed.
    pub(super) fn output(&self, name: &str, task: usize) -> PathBuf {
        let of_array = self.path(&format!("{name}-{task}.out"));
        if of_array.exists() { of_array } else { self.path(&format!("{name}.out")) }
    }
}
