//! The one measuring loop, which serves grids, tuning, searches and paired comparisons. It reports through
//! [`Event`]s and never prints.
//!
//! A [`LoadedExperiment`] is an experiment with its backend, and a `RunPlan` lists its points by problem. [`run`]
//! carries out one invocation of that plan, and a [`PairedComparison`] compares pairs of points. Both are built from
//! these parts:
//!
//! - `Recorder` owns the journal, and the history of what earlier invocations measured.
//! - `Evaluator` applies the formulas and checks to a reading.
//! - `Sampler` calls the backend, and passes each reading through those two and into a `Trial`.
//! - `run_rounds` has the sampler measure trials in shuffled rounds, until a `StoppingRule` has stopped them all.
//! - `SearchTask` chooses which points to explore, and `run_final_stage` measures the best ones again.
//!
//! The engine saves no state but the journal. To resume, it plans the run again and replays the recorded samples into
//! the trials, so that only what is missing is measured.

mod estimate;
mod evaluator;
mod event;
mod files;
mod final_stage;
mod invocation;
mod loaded;
mod options;
mod paired;
mod partition;
mod placeholder;
mod plan;
mod pruner;
mod recorder;
mod rounds;
mod sampler;
mod search;
mod shards;
mod trial;
mod warm_start;

pub use event::{Event, Observer};
pub use invocation::run;
pub use loaded::{LoadedExperiment, host_facts, parse_condition};
pub use options::RunOptions;
pub use paired::{ComparisonOptions, Pair, PairResult, PairedComparison};
pub use partition::ShardGroup;
pub use placeholder::PlaceholderJournal;
pub use plan::{PointIndex, RunPlan};
pub use shards::{run_part, run_shared_final_stages};
