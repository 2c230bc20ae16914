//! Where each part stands, going by the queue and by what its jobs reported.

use std::collections::HashMap;

use indexmap::IndexMap;

use super::client;
use super::folder::{Report, SlurmFolder};
use super::ledger::Ledger;
use super::queue::Entry;
use crate::model::Result;
use crate::results::journal::Part;

#[derive(Debug, Clone)]
pub struct Standing {
    pub phase: Phase,
    pub report: Report,
    /// The name of its latest submission, and its task there.
    pub(super) submission: Option<(String, usize)>,
    pub(super) entry: Option<Entry>,
    /// How often it has been submitted or started.
    pub tries: u32,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Phase {
    Unsubmitted,
    /// `sbatch` gave no answer, and the queue doesn't show it.
    Unconfirmed,
    /// `squeue` gave no answer.
    Unknown,
    Alive,
    /// Its job is over or gone, and the work isn't done.
    Ended,
    Done,
}

pub struct Survey {
    pub standings: IndexMap<Part, Standing>,
    /// Why `squeue` gave no answer.
    pub silence: Option<String>,
}

impl Standing {
    pub fn state(&self) -> String {
        match (self.phase, &self.entry) {
            (Phase::Done, _) => "done".into(),
            (Phase::Unsubmitted, _) => "unsubmitted".into(),
            (Phase::Unconfirmed | Phase::Unknown, _) => "unknown".into(),
            (Phase::Ended, Some(entry)) if entry.state.is("COMPLETED") => "stopped".into(),
            (Phase::Ended, None) => "vanished".into(),
            (_, Some(entry)) if self.phase == Phase::Ended || !entry.state.has_ended() => entry.state.word(),
            _ => "running".into(),
        }
    }

    /// As Slurm's commands take it.
    pub fn job(&self) -> Option<String> {
        self.entry.as_ref().map(|entry| format!("{}_{}", entry.id, entry.task))
    }

    pub fn reason(&self) -> Option<&str> {
        let error = self.report.error.as_ref().map(|(_, message)| message.as_str());
        error.or(self
            .entry
            .as_ref()
            .map(|entry| entry.reason.as_str())
            .filter(|reason| *reason != "None" && self.phase != Phase::Done))
    }
}

impl Survey {
    /// It costs one call of `squeue`. Jobs that are found by their name get their id in `ledger`.
    pub fn take(desk: &SlurmFolder, ledger: &mut Ledger, parts: impl Iterator<Item = Part>) -> Result<Self> {
        let listed = if ledger.submissions.is_empty() { Ok(Vec::new()) } else { client::list(&ledger.names())? };
        let entries: HashMap<(&str, usize), &Entry> =
            listed.iter().flatten().map(|entry| ((entry.name.as_str(), entry.task), entry)).collect();
        for submission in ledger.submissions.iter_mut().filter(|submission| submission.id.is_none()) {
            submission.id = listed.iter().flatten().find(|entry| entry.name == submission.name).map(|entry| entry.id);
        }
        let latest = ledger.by_part();
        let standing = |part: Part| {
            // Read after the queue, so that a job which has ended has had its say.
            let (report, submitted) = (desk.report(part)?, latest.get(&part));
            let entry = submitted.and_then(|(submission, task, _)| entries.get(&(submission.name.as_str(), *task)));
            let phase = match (submitted, entry) {
                _ if report.is_done => Phase::Done,
                (None, _) => Phase::Unsubmitted,
                _ if listed.is_err() => Phase::Unknown,
                (_, Some(entry)) if !entry.state.has_ended() => Phase::Alive,
                _ if desk.is_claimed(part) => Phase::Alive,
                (Some((submission, ..)), None) if submission.id.is_none() => Phase::Unconfirmed,
                _ => Phase::Ended,
            };
            let standing = Standing {
                phase,
                tries: submitted.map_or(0, |(.., count)| *count).max(report.starts),
                report,
                submission: submitted.map(|(submission, task, _)| (submission.name.clone(), *task)),
                entry: entry.map(|entry| (*entry).clone()),
            };
            Ok((part, standing))
        };
        let standings = parts.map(standing).collect::<Result<_>>()?;
        Ok(Self { standings, silence: listed.as_ref().err().cloned() })
    }

    /// Whether some job may still measure.
    pub fn is_live(&self) -> bool {
        self.standings
            .values()
            .any(|standing| matches!(standing.phase, Phase::Alive | Phase::Unknown | Phase::Unconfirmed))
    }
}
