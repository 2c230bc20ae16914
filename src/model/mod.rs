//! Plain data that every other folder shares. This folder imports no other, and it does no I/O of its own.
//!
//! [`Value`] is a parameter's value, and a [`Point`] has one for each parameter. [`Metric`] describes something that is
//! measured, and [`Metrics`] holds the numbers of one sample. [`Status`] and [`Failure`] say what happened to a point.
//! [`Record`] is one line of a journal. [`Key`] is the content hash that identifies points and builds. [`Error`] is the
//! error type of the whole crate.

mod benchmark_names;
pub mod c_text;
mod encoding;
mod error;
mod interference;
mod key;
mod layout;
pub mod limits;
mod listing;
mod metric;
pub mod number;
mod provenance;
mod quantity;
mod record;
mod reference;
mod row;
mod status;
pub mod units;
mod value;

pub use benchmark_names::{BenchmarkName, BenchmarkNames};
pub use error::{Cause, Error, Origin, Result, SourceText};
pub use interference::Interference;
pub use key::Key;
pub use layout::*;
#[cfg(feature = "engine")]
pub use listing::list_first;
pub use metric::{Better, Metric, Metrics};
pub use provenance::{GitState, InputFile, Machine, Probe};
pub use quantity::Quantity;
pub use record::*;
pub use reference::{Reference, ReferenceFigure, Tolerance};
pub use row::{Exact, MetricRow};
pub use status::{Failure, Phase, Side, Status, StopReason};
pub use units::seconds_in;
pub use value::{Bindings, Point, Value, describe_bindings};
