//! The one measuring loop, which serves grids, tuning, searches and paired comparisons. It reports through
//! [`Event`]s and never prints.
//!
//! A [`LoadedExperiment`] is an experiment with its backend, and a `RunPlan` lists its points by problem. [`run`]
//! carries out one invocation of that plan, and a [`PairedComparison`] compares pairs of points. [`run_interleaved`]
//! measures many revisions in the same rounds. All are built from these parts:
//!
//! - `Recorder` owns the journal, and the history of what earlier invocations measured.
//! - `Evaluator` applies the formulas and checks to a reading.
//! - `Sampler` calls the backend, and passes each reading through those two and into a `Trial`. It takes a sample
//!   again if its `InterferenceMeter` finds that other work disturbed it.
//! - `run_rounds` has the sampler measure trials in shuffled rounds, until a `StoppingRule` has stopped them all.
//! - `SearchTask` chooses which points to explore, and `run_final_stage` measures the best ones again.
//! - `Scheduler` shares `search.total_time` among those two and among the problems, by the run's `Clock`.
//! - A `Team` lets several jobs share out the points. Each [`LocalJob`] of `--jobs` is a process with its own device.
//!
//! The engine saves no state but the journal. To resume, it plans the run again and replays the recorded samples into
//! the trials, so that only what is missing is measured.

#[cfg(feature = "engine")]
mod clock;
#[cfg(feature = "engine")]
mod discovery;
#[cfg(feature = "engine")]
mod edges;
#[cfg(feature = "engine")]
mod edits;
#[cfg(feature = "engine")]
mod estimate;
#[cfg(feature = "engine")]
mod evaluator;
#[cfg(feature = "engine")]
mod event;
#[cfg_attr(not(feature = "engine"), expect(dead_code, reason = "a lookup loads an experiment, but never measures"))]
mod files;
#[cfg(feature = "engine")]
mod final_stage;
#[cfg(feature = "engine")]
mod interleaved;
#[cfg(feature = "engine")]
mod invocation;
#[cfg(feature = "engine")]
mod jobs;
#[cfg_attr(not(feature = "engine"), expect(dead_code, reason = "a lookup loads an experiment, but never measures"))]
mod loaded;
#[cfg(feature = "engine")]
mod options;
#[cfg(feature = "engine")]
mod paired;
#[cfg(feature = "engine")]
mod partition;
#[cfg(feature = "engine")]
mod placeholder;
#[cfg(feature = "engine")]
mod plan;
#[cfg(feature = "engine")]
mod pruner;
#[cfg(feature = "engine")]
mod recorder;
#[cfg(feature = "engine")]
mod retakes;
#[cfg(feature = "engine")]
mod rounds;
#[cfg(feature = "engine")]
mod sampler;
#[cfg(feature = "engine")]
mod schedule;
#[cfg(feature = "engine")]
mod scratch;
#[cfg(feature = "engine")]
mod search;
#[cfg(feature = "engine")]
mod shards;
#[cfg(feature = "engine")]
mod shared_grid;
#[cfg(feature = "engine")]
mod stored_starts;
#[cfg(feature = "engine")]
pub mod team;
#[cfg(feature = "engine")]
mod timed;
#[cfg(feature = "engine")]
mod trial;
#[cfg(feature = "engine")]
mod warm_start;

#[cfg(feature = "engine")]
pub use event::{Event, Observer};
#[cfg(feature = "engine")]
pub use interleaved::{RevisionRun, run_interleaved};
#[cfg(feature = "engine")]
pub use invocation::run;
#[cfg(feature = "engine")]
pub use jobs::{JobCount, LocalJob, run_as_helper};
pub use loaded::LoadedExperiment;
#[cfg(feature = "engine")]
pub use loaded::{host_facts, key_in_job, parse_condition};
#[cfg(feature = "engine")]
pub use options::RunOptions;
#[cfg(feature = "engine")]
pub use paired::{
    ComparisonOptions, Limit, OLD_WARNING, Pair, PairResult, PairedComparison, SideCheck, SideChecks, Step,
};
#[cfg(feature = "engine")]
pub use partition::ShardGroup;
#[cfg(feature = "engine")]
pub use placeholder::PlaceholderJournal;
#[cfg(feature = "engine")]
pub use plan::{PointIndex, RunPlan};
#[cfg(feature = "engine")]
pub use shards::{run_part, run_shared_final_stages};
