//! The events through which a run reports its progress.

use std::path::Path;
use std::time::Duration;

use crate::model::Failure;

/// Something that happened in a run. Events are sent between samples, so handling one never disturbs a measurement.
#[derive(Debug)]
pub enum Event<'a> {
    /// Measuring begins. `points` is unknown for a search, and `kept_samples` are those of earlier invocations.
    Started { points: Option<usize>, kept_samples: usize },
    /// The backend has finished `done` of its `total` builds.
    Building { done: usize, total: usize },
    /// A label for the samples that follow, such as the name of their problem.
    Stage(&'a str),
    /// The estimated share of the work that is done, from 0 to 1, and the estimated time left.
    Progress { share: f64, left: Option<Duration> },
    /// A point has failed. `output` is the file that holds what its program printed.
    Failed { point: &'a str, failure: &'a Failure, output: Option<&'a Path> },
    /// Information that calls for no action.
    Note(&'a str),
    /// Something that the user should look into, though the run goes on.
    Warning(&'a str),
}

/// Receives a run's events. Parallel builds call it from several threads.
pub trait Observer: Sync {
    fn on_event(&self, event: Event<'_>);
}
