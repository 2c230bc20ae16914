//! The log of a run's submissions. Each is written before `sbatch` is called, so that its job can be found by name
//! even if `sbatch` gives no answer or runner is killed.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use crate::results::journal::Part;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct SubmissionLog {
    /// The submissions since the last `--resume` that found no job alive, the latest last.
    pub submissions: Vec<Submission>,
    /// The first part of each submission, kept for as long as the job spec is unchanged. These fix the number of shards
    /// of each shape.
    #[serde(rename = "dealt")]
    pub first_parts: Vec<Part>,
    /// Whether Slurm has ever accepted a job of this run.
    pub has_begun: bool,
}

/// One call of `sbatch`.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Submission {
    /// The job's name, which is unique.
    pub name: String,
    /// The part that each task of the array measures.
    pub parts: Vec<Part>,
    /// How often each task may start, apart from its continuations.
    pub tries: u32,
    /// The job's id, once Slurm has confirmed it.
    pub id: Option<u64>,
}

/// The latest submission of one part.
pub struct LatestSubmission<'a> {
    pub submission: &'a Submission,
    /// The part's task index in it.
    pub task: usize,
    /// How often the part has been submitted.
    pub count: u32,
}

impl SubmissionLog {
    pub fn add(&mut self, submission: Submission) {
        self.first_parts.extend(submission.parts.first().filter(|part| !self.first_parts.contains(part)));
        self.submissions.push(submission);
    }

    pub fn by_part(&self) -> HashMap<Part, LatestSubmission<'_>> {
        let mut latest = HashMap::new();
        for submission in &self.submissions {
            for (task, part) in submission.parts.iter().enumerate() {
                let count = latest.get(part).map_or(0, |earlier: &LatestSubmission| earlier.count) + 1;
                latest.insert(*part, LatestSubmission { submission, task, count });
            }
        }
        latest
    }
}
