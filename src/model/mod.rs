//! Plain data that every other module shares. It imports none of them.

mod error;
mod key;
pub mod limits;
mod metric;
pub mod number;
mod outcome;
mod record;
mod reference;
mod units;
mod value;

pub use error::{Cause, Error, Origin, Result, Source};
pub use key::Key;
pub use metric::{Better, Metric, Metrics};
pub use outcome::{Failure, Phase, Side, Status, Stopped};
pub use record::*;
pub use reference::{Reference, ReferenceFigure, Tolerance};
pub use units::seconds_in;
pub use value::{Bindings, Point, Value, describe_bindings};
