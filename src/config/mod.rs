//! Turns files into an experiment and its points. Nothing here starts a program or measures anything.
//!
//! [`document`] reads TOML into a tree that remembers its lines, and merges such trees. [`expr`] evaluates the
//! expressions and templates in them. [`sheet`] reads CSV files, [`cells`] gives types to their columns, and
//! [`result_sheet`] reads their figures in the units that they state. [`grid`] builds the `Grid` of points from the
//! parameters and constraints. [`experiment`] ties these together: `Layers` are resolved to one `Document`, which is
//! checked to give an `Experiment`, whose points with their settings are `Case`s.

pub mod cells;
pub mod document;
pub mod experiment;
pub mod expr;
pub mod grid;
pub mod result_sheet;
pub mod sheet;
