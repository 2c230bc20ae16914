//! Plain data that every other module shares. It imports none of them.

mod key;
mod metric;
mod outcome;
mod record;
mod reference;
mod value;

pub use key::Key;
pub use metric::{Better, Metric, Metrics};
pub use outcome::{Failure, Phase, Side, Status, Stopped};
pub use record::*;
pub use reference::{Reference, ReferenceFigure, Tolerance};
pub use value::{Bindings, Value, describe_bindings};
