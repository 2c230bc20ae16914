//! Works out the status of each part of a run, from Slurm's queue and from what the part's jobs have reported.

use std::collections::HashMap;

use indexmap::IndexMap;

use super::client;
use super::folder::{PartReport, SlurmFolder};
use super::queue::QueueEntry;
use super::submissions::SubmissionLog;
use crate::model::Result;
use crate::results::journal::Part;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum PartState {
    Unsubmitted,
    /// `sbatch` gave no answer, and the job isn't in the queue.
    Unconfirmed,
    /// `squeue` gave no answer.
    Unknown,
    /// Its job is pending or running, or some process still holds its lock.
    Alive,
    /// Its job has ended or has left the queue, and its work isn't done.
    Ended,
    Done,
}

/// What is known of one part at one moment.
#[derive(Debug, Clone)]
pub struct PartStatus {
    pub report: PartReport,
    pub(super) state: PartState,
    /// The name of its latest submission, and its task index there.
    pub(super) submission: Option<(String, usize)>,
    /// That task in the queue.
    pub(super) entry: Option<QueueEntry>,
    /// How often it has been submitted or has started, whichever is more, apart from its continuations.
    pub(super) tries: u32,
}

impl PartStatus {
    /// The state in a word, for the user.
    pub fn label(&self) -> String {
        match (self.state, &self.entry) {
            (PartState::Done, _) => "done".into(),
            (PartState::Unsubmitted, _) => "unsubmitted".into(),
            (PartState::Unconfirmed | PartState::Unknown, _) => "unknown".into(),
            (PartState::Ended, _) if self.job_is("COMPLETED") => "stopped".into(),
            (PartState::Ended, None) => "vanished".into(),
            (state, Some(entry)) if state == PartState::Ended || !entry.state.has_ended() => entry.state.label(),
            _ => "running".into(),
        }
    }

    /// The id of its task, in the form that Slurm's commands take.
    pub fn job_id(&self) -> Option<String> {
        self.entry.as_ref().map(|entry| format!("{}_{}", entry.id, entry.task))
    }

    /// The error that its job reported, or else Slurm's reason for the state of an unfinished job.
    pub fn reason(&self) -> Option<&str> {
        let of_slurm = self.entry.as_ref().map(|entry| &entry.reason).filter(|text| *text != "None" && !self.is_done());
        self.report.error.as_ref().map(|(_, message)| message).or(of_slurm).map(String::as_str)
    }

    pub(super) fn is_done(&self) -> bool {
        self.state == PartState::Done
    }

    /// Whether the queue shows its job in the Slurm state of this name.
    pub(super) fn job_is(&self, name: &str) -> bool {
        self.entry.as_ref().is_some_and(|entry| entry.state.is(name))
    }
}

/// The status of several parts, from one call of `squeue`.
pub struct Snapshot {
    pub parts: IndexMap<Part, PartStatus>,
    /// Why `squeue` gave no answer, if it gave none.
    pub queue_error: Option<String>,
}

impl Snapshot {
    /// Also fills in the id of each unconfirmed submission in `log` that is found in the queue by its name.
    pub fn take(folder: &SlurmFolder, log: &mut SubmissionLog, parts: impl IntoIterator<Item = Part>) -> Result<Self> {
        let names: Vec<&str> = log.submissions.iter().map(|submission| submission.name.as_str()).collect();
        let queue = if names.is_empty() { Ok(Vec::new()) } else { client::list(&names)? };
        let entries: HashMap<_, _> = queue.iter().flatten().map(|entry| ((&entry.name, entry.task), entry)).collect();
        for submission in log.submissions.iter_mut().filter(|submission| submission.id.is_none()) {
            submission.id = queue.iter().flatten().find(|entry| entry.name == submission.name).map(|entry| entry.id);
        }
        let by_part = log.by_part();
        let status = |part: Part| {
            // The report is read after the queue, so that a job that the queue shows as ended has written its last.
            let (report, latest) = (folder.report(part)?, by_part.get(&part));
            let entry = latest.and_then(|latest| entries.get(&(&latest.submission.name, latest.task)).copied());
            let state = match (latest, entry) {
                _ if report.is_done => PartState::Done,
                (None, _) => PartState::Unsubmitted,
                _ if queue.is_err() => PartState::Unknown,
                _ if entry.is_some_and(|entry| !entry.state.has_ended()) || folder.is_locked(part) => PartState::Alive,
                (Some(latest), None) if latest.submission.id.is_none() => PartState::Unconfirmed,
                _ => PartState::Ended,
            };
            // Where Slurm refuses to requeue a job, each continuation takes a submission.
            let tries =
                latest.map_or(0, |latest| latest.count).saturating_sub(report.continuations).max(report.tries());
            let submission = latest.map(|latest| (latest.submission.name.clone(), latest.task));
            Ok((part, PartStatus { report, state, submission, entry: entry.cloned(), tries }))
        };
        Ok(Self { parts: parts.into_iter().map(status).collect::<Result<_>>()?, queue_error: queue.err() })
    }

    /// Whether any part is in one of these states.
    pub fn has_any(&self, states: &[PartState]) -> bool {
        self.parts.values().any(|status| states.contains(&status.state))
    }
}
