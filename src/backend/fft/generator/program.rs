//! The generator's output: a source, the calls to make, and the arrays that they need.

use super::roots::RootTable;
use crate::backend::device::protocol::Geometry;

/// One of the four arrays that every generated function takes, in the order of its parameters.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum ProgramArray {
    Input,
    Output,
    /// Scratch space.
    Work,
    /// The twiddle factors.
    Roots,
}

impl ProgramArray {
    pub const ALL: [Self; 4] = [Self::Input, Self::Output, Self::Work, Self::Roots];

    /// Its name in the generated source.
    pub fn name(self) -> &'static str {
        ["input", "output", "work", "roots"][self as usize]
    }
}

/// One call of a C function, or one launch of a GPU kernel.
#[derive(Debug, Clone)]
pub struct ProgramStep {
    pub name: String,
    /// It is `None` on a CPU.
    pub geometry: Option<Geometry>,
}

/// Code that solves one problem when its steps are run in order.
#[derive(Debug, Clone)]
pub struct GeneratedProgram {
    pub source: String,
    pub steps: Vec<ProgramStep>,
    pub roots: RootTable,
    /// The length of the work array, in floating-point numbers.
    pub work: u64,
}
