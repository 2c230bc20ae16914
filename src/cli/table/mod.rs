//! Runs as tables. Polars aggregates, answers SQL and writes Parquet; nothing else imports it.

mod changes;
mod data;
mod filter;
mod findings;
mod frame;
mod points;
mod samples;
mod verdicts;

pub use changes::{changes, point_changes};
pub use data::{Cell, Column, Role, Table};
pub use filter::rows_where;
pub use findings::{bearings, claims, claims_again, figures};
pub use frame::{query, to_parquet};
use points::setting_columns;
pub use points::{best, best_overview, grid, is_summary_metric, overview, param_column_name, points};
pub use samples::samples;
pub use verdicts::{RATIO, comparison, promotions, stored};
