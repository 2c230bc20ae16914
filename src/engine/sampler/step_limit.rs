//! The time limit that `search.total_time` sets for one build, preparation or sample.

use std::collections::HashMap;
use std::time::Duration;

use crate::config::experiment::Case;
use crate::engine::loaded::PlannedPoint;
use crate::model::Key;

#[derive(Default)]
pub struct StepLimit {
    /// There is none without `search.total_time`.
    timeout: Option<Duration>,
    /// A backend reads its time limit from the case. So each point under way has one copy, which every step updates.
    copies: HashMap<Key, Case>,
}

impl StepLimit {
    pub fn set(&mut self, timeout: Option<Duration>) {
        self.timeout = timeout;
    }

    /// The shorter of a case's own time limit and the step's.
    pub fn timeout_of(&self, case: &Case) -> Duration {
        case.timeout().min(self.timeout.unwrap_or(Duration::MAX))
    }

    /// The cases of some points, with time limits that are no longer than the step's.
    pub fn cases<'c>(&'c mut self, points: &[&'c PlannedPoint]) -> Vec<&'c Case> {
        if self.timeout.is_none() {
            return points.iter().map(|planned| &planned.case).collect();
        }
        for planned in points {
            let timeout = self.timeout_of(&planned.case);
            let copy = self.copies.entry(planned.key).or_insert_with(|| planned.case.clone());
            (copy.measure.timeout, copy.time_left) = (timeout, self.timeout);
        }
        points.iter().map(|planned| &self.copies[&planned.key]).collect()
    }

    /// Drops the copy of a point that needs no more steps for now.
    pub fn release(&mut self, planned: &PlannedPoint) {
        self.copies.remove(&planned.key);
    }
}
