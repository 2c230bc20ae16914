//! The worker that compiles for CUDA or OpenCL. It treats a `prepare` request as a request to compile.

use crate::backend::device::Compile;
use crate::backend::device::protocol::Routine;
use crate::backend::worker::serve;
use crate::model::Failure;

pub struct CompileService<C>(pub C);

impl<C: Compile> serve::WorkerService for CompileService<C> {
    /// The routine, and the size in bytes of each of its arrays.
    type Settings = (Routine, Vec<u64>);
    type Point = ();

    fn prepare(&mut self, (routine, array_bytes): Self::Settings) -> Result<(), Failure> {
        self.0.compile(&routine, &array_bytes)
    }
}
