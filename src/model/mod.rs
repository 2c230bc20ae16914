//! Plain data that every other module shares. It imports none of them.

mod key;
mod metric;
mod outcome;
mod record;
mod value;

pub use key::Key;
pub use metric::{Better, Metric, Metrics};
pub use outcome::{Failure, Phase, Side, Status, Stopped};
pub use record::*;
pub use value::{Bindings, Value, describe_bindings};
