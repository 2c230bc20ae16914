//! The worker that compiles for CUDA or OpenCL. It treats a `prepare` request as a request to compile.

use crate::backend::device::protocol::{Array, Routine};
use crate::backend::worker::serve;
use crate::model::{Failure, Status};

/// A driver's compiler.
pub trait Compile {
    /// Checks the arguments against the kernels' signatures, and writes the routine's artifact.
    fn compile(&self, routine: &Routine, arrays: &[Array]) -> Result<(), Failure>;
}

pub struct CompileService<C>(pub C);

impl<C: Compile> serve::Service for CompileService<C> {
    type Settings = (Routine, Vec<Array>);
    type Point = ();

    fn prepare(&mut self, (routine, arrays): Self::Settings) -> Result<(), Failure> {
        self.0.compile(&routine, &arrays)
    }
}

/// Makes a build failure from a compiler's log. Its reason is the first line that mentions an error.
pub fn build_failure(log: String) -> Failure {
    let line = log.lines().find(|line| line.to_lowercase().contains("error")).or_else(|| log.lines().next());
    Failure::new(Status::BuildFailed, line.unwrap_or("the compiler failed without a message").trim()).with_output(log)
}
