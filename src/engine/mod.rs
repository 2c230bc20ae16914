//! The one measuring loop, and resume. It emits events and never prints.

mod assess;
mod bench;
mod deal;
mod duel;
mod entrant;
mod event;
mod files;
mod finals;
mod forecast;
mod hints;
mod opening;
mod options;
mod plan;
mod race;
mod rounds;
mod searching;
mod shards;
mod sitting;
mod subject;

pub use deal::{Seat, splits_a_problem};
pub use duel::{Bout, Duel, Pair, Terms};
pub use event::{Event, Observer};
pub use options::Options;
pub use plan::{Plan, condition};
pub use shards::{Stub, hold_finals, run_part};
pub use sitting::run;
pub use subject::{Subject, host_facts};
