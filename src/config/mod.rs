//! From files to an experiment and its points.

pub mod document;
pub mod experiment;
pub mod expr;
pub mod grid;
pub mod sheet;
