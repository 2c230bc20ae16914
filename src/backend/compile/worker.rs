//! The worker that compiles for a GPU.

use crate::backend::device::protocol::{Array, Routine};
use crate::backend::worker::serve;
use crate::model::Failure;

pub trait Compile {
    /// Checks the arguments against the kernels' signatures, and writes the routine's artifact.
    fn compile(&self, routine: &Routine, arrays: &[Array]) -> Result<(), Failure>;
}

pub struct Service<C>(pub C);

impl<C: Compile> serve::Service for Service<C> {
    type Settings = (Routine, Vec<Array>);
    type Point = ();

    fn prepare(&mut self, (routine, arrays): Self::Settings) -> Result<(), Failure> {
        self.0.compile(&routine, &arrays)
    }
}

/// A failure with the first error of a compiler's log as its reason.
pub fn build_failure(log: String) -> Failure {
    let line = log.lines().find(|line| line.to_lowercase().contains("error")).or_else(|| log.lines().next());
    Failure::new(crate::model::Status::BuildFailed, line.unwrap_or("the compiler failed without a message").trim())
        .with_output(log)
}
