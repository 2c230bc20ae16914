//! What the generator makes of a problem and a design.

use std::collections::BTreeSet;

use super::plan::{Design, Mapping};
use super::problem::Problem;
use super::roots::Roots;
use super::{butterfly, cpu, gpu};
use crate::backend::device::protocol::Geometry;

/// The arrays that a program works on.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Place {
    Input,
    Output,
    Work,
    Roots,
}

impl Place {
    pub const ALL: [Self; 4] = [Self::Input, Self::Output, Self::Work, Self::Roots];

    pub fn name(self) -> &'static str {
        ["input", "output", "work", "roots"][self as usize]
    }
}

/// One call. It takes the four arrays in order.
#[derive(Debug, Clone)]
pub struct Step {
    pub name: String,
    pub geometry: Option<Geometry>,
}

#[derive(Debug, Clone)]
pub struct Program {
    pub source: String,
    pub steps: Vec<Step>,
    pub roots: Roots,
    /// Floating-point numbers in the work array.
    pub work: u64,
}

impl Program {
    /// `name` starts the name of each step.
    pub fn generate(problem: &Problem, design: &Design, name: &str) -> Self {
        match design.mapping {
            Mapping::Vectors(vectors) => cpu::generate(problem, design, vectors, name),
            Mapping::Threads(threads) => gpu::generate(problem, design, threads, name),
        }
    }
}

/// A butterfly for each radix of a design.
pub fn butterflies(problem: &Problem, design: &Design) -> String {
    let radices: BTreeSet<u64> = design.legs.iter().flatten().flat_map(|leg| leg.radices.iter().copied()).collect();
    radices.into_iter().map(|radix| butterfly::function(radix, problem)).collect()
}
