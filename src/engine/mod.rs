//! The one measuring loop, and resume. It emits events and never prints.

mod assess;
mod estimate;
mod event;
mod files;
mod finals;
mod invocation;
mod loaded;
mod opening;
mod options;
mod paired;
mod partition;
mod plan;
mod pruner;
mod rounds;
mod sampler;
mod search;
mod shards;
mod trial;
mod warm_start;

pub use event::{Event, Observer};
pub use invocation::run;
pub use loaded::{LoadedExperiment, host_facts};
pub use options::Options;
pub use paired::{ComparisonOptions, Pair, PairResult, PairedComparison};
pub use partition::{PointIndex, splits_a_problem};
pub use plan::{Plan, condition};
pub use shards::{Stub, hold_finals, run_part};
