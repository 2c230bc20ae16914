//! What differs between a CPU, CUDA and OpenCL.

mod cpu;
mod cuda;
pub mod memory;
mod nvml;
mod nvrtc;
mod opencl;
pub mod protocol;
pub mod select;
mod signature;

use std::time::Duration;

pub use self::cpu::Cpu;
pub use self::cuda::{Buffer as CudaBuffer, Cuda};
pub use self::opencl::Opencl;
use self::protocol::{Launch, Routine};
use super::worker::serve::Measured;
use crate::model::Failure;

pub trait Device: Sized {
    type Buffer;
    type Kernel;

    fn allocate(&self, bytes: usize) -> Result<Self::Buffer, Failure>;
    fn write(&self, buffer: &mut Self::Buffer, content: &[u8]) -> Result<(), Failure>;
    fn read(&self, buffer: &Self::Buffer, target: &mut [u8]) -> Result<(), Failure>;

    /// A kernel for each launch of a compiled routine.
    fn load(&self, routine: &Routine) -> Result<Vec<Self::Kernel>, Failure>;

    /// Runs the calls in order, waits for them, and returns the time by the device's clock.
    fn run(&self, calls: &[Call<'_, Self>]) -> Result<Duration, Failure>;

    fn evict_cache(&self) -> Result<(), Failure>;

    /// Whether something wrote past the buffer's ends since this was last asked.
    fn was_overrun(&self, _buffer: &Self::Buffer) -> bool {
        false
    }

    /// Adds what the driver tells of the kernels and of the device's state.
    fn report(&self, _kernels: &[Self::Kernel], _routine: &Routine, _measured: &mut Measured) {}

    /// The watts drawn while `work` is repeated, where the device has a meter.
    fn power(&self, _work: &mut dyn FnMut() -> Result<(), Failure>) -> Result<Option<f64>, Failure> {
        Ok(None)
    }
}

pub struct Call<'a, D: Device> {
    pub kernel: &'a D::Kernel,
    pub launch: &'a Launch,
    pub operands: Vec<Operand<'a, D>>,
}

pub enum Operand<'a, D: Device> {
    Buffer(&'a D::Buffer),
    /// A scalar in the low bytes, which come first on the machines that runner supports.
    Bits(u64),
}

const _: () = assert!(cfg!(target_endian = "little"));
