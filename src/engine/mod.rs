//! The one measuring loop, and resume. It emits events and never prints.

mod assess;
mod bench;
mod duel;
mod entrant;
mod event;
mod finals;
mod forecast;
mod hints;
mod opening;
mod plan;
mod race;
mod rounds;
mod searching;
mod sitting;
mod subject;

pub use duel::{Bout, Duel, Pair, Terms};
pub use event::{Event, Observer};
pub use plan::{Plan, condition};
pub use sitting::{Options, run};
pub use subject::Subject;
