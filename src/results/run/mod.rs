//! What a run's journals add up to.
//!
//! [`Run`] holds the points, problems and samples, and is read-only once opened. Each analysis is a type or function
//! of its own that borrows it: [`Ranking`] gives winners, fronts, speed-ups and feasibility, [`Claim`] and
//! [`ReferenceCheck`] test what the experiment asserts, [`Outliers`] finds unusually slow points, [`Importance`] says
//! which knobs mattered, and [`quality_warnings`] reports noise and drift.

mod across;
mod claims;
mod computed;
mod contradiction;
mod data;
mod decision;
mod devices;
mod disturbance;
mod edges;
mod facets;
mod feasibility;
mod importance;
mod outliers;
mod points;
mod quality;
mod ranking;
mod search_limits;

pub use self::across::SharedSetting;
pub use self::claims::{Claim, Evidence, ReferenceCheck};
pub use self::data::{Estimate, Run};
pub use self::devices::{cores_per_job, device_warnings};
pub use self::disturbance::{Disturbance, busy_warning, is_negligible_waiting};
pub use self::facets::{facets, facets_by};
pub use self::feasibility::{LimitBound, LimitCheck, NearestMiss};
pub use self::importance::{Importance, Knob};
pub use self::outliers::{Outlier, Outliers};
pub use self::points::{PointResult, ProblemResult};
pub use self::quality::quality_warnings;
pub use self::ranking::Ranking;
