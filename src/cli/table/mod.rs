//! Turns runs and the results of commands into tables.
//!
//! A [`DataTable`] is a Polars data frame plus the unit and [`Role`] of each column. Tables are built from [`Column`]s,
//! and views read them back as columns of [`Cell`]s, so no code outside this folder imports Polars. Polars also
//! aggregates samples, answers SQL and writes Parquet.
//!
//! Polars is compiled without optimisation, except for the generic code that this crate instantiates. Work that is
//! done for each row therefore uses typed arrays such as `Float64Chunked`, and avoids `Series` and `AnyValue`.

mod aggregate;
mod changes;
mod column;
mod export;
mod filter;
mod findings;
mod frame;
pub mod history;
mod points;
mod samples;
mod select;
mod sql;
mod store;
mod verdicts;

pub use aggregate::{is_summary_metric, limit_metrics};
pub use changes::{changes, point_changes};
pub use column::{Cell, Column, Role};
pub use export::{query, to_parquet};
pub use filter::rows_where;
pub use findings::{claims, reference_checks, reproduced_claims, reproduced_figures};
pub use frame::DataTable;
pub use points::{best, best_summary, grid, points, points_summary};
pub use samples::samples;
pub use select::select_columns;
pub use store::{promotions, stored};
pub use verdicts::{RATIO, comparison};
