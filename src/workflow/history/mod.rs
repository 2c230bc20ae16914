//! Finds the commits at which results changed.
//!
//! [`bisect()`] searches a [`CommitRange`] for the commits that made an experiment worse, by paired comparisons.
//! A [`Trend`] holds series of figures with their steps. It comes either from a [`Timeline`], which collects what
//! [`runs`] and [`csv`] read, or from [`measure()`], which measures a range of commits in shared rounds. Both ways of
//! measuring get their checkouts from [`Revisions`].

mod bisect;
mod commits;
pub mod csv;
mod measure;
mod messages;
mod revisions;
pub mod runs;
mod timeline;
mod trend;

pub use self::bisect::{Bisection, Regression, bisect};
pub use self::commits::CommitRange;
pub use self::measure::{MeasureOptions, measure};
pub use self::revisions::{Revisions, Workload};
pub use self::timeline::Timeline;
pub use self::trend::{Series, Trend};
