//! What has been submitted. An entry is written before `sbatch` is called, so that whatever
//! happens next, its job can be looked for by name.

use serde::{Deserialize, Serialize};

use crate::results::journal::Part;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Ledger {
    /// Those since the last `--resume` that found no job alive, the latest last.
    pub submissions: Vec<Submission>,
    /// A part of each shape that has been submitted. The number of its shards is then fixed.
    pub dealt: Vec<Part>,
    /// Whether Slurm has ever taken a job of this run.
    pub has_begun: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Submission {
    /// The job's name, which no other has.
    pub name: String,
    /// What each task of the array measures.
    pub parts: Vec<Part>,
    /// How often each may start.
    pub tries: u32,
    pub id: Option<u64>,
}

impl Ledger {
    pub fn names(&self) -> Vec<&str> {
        self.submissions.iter().map(|submission| submission.name.as_str()).collect()
    }

    /// For each part: its latest submission, its task there, and how many submissions it has had.
    pub fn by_part(&self) -> std::collections::HashMap<Part, (&Submission, usize, u32)> {
        let mut latest = std::collections::HashMap::new();
        for submission in &self.submissions {
            for (task, part) in submission.parts.iter().enumerate() {
                let earlier = latest.get(part).map_or(0, |(_, _, count)| *count);
                latest.insert(*part, (submission, task, earlier + 1));
            }
        }
        latest
    }
}
