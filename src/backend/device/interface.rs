//! The operations that a worker needs from any device.

use super::artifact;
use super::protocol::{ArgumentValue, KernelArgument, KernelLaunch, Routine};
use crate::backend::worker::serve::WorkerReading;
use crate::model::{Failure, Status};
use std::time::Duration;

/// An open device. Every method returns only when the host may reuse the memory that it passed.
pub trait Device: Sized {
    type Buffer;
    type Kernel;

    fn allocate(&self, bytes: usize) -> Result<Self::Buffer, Failure>;
    fn write(&self, buffer: &mut Self::Buffer, content: &[u8]) -> Result<(), Failure>;
    fn read(&self, buffer: &Self::Buffer, target: &mut [u8]) -> Result<(), Failure>;

    /// Allocates a buffer that holds a copy of `content`.
    fn upload(&self, content: &[u8]) -> Result<Self::Buffer, Failure> {
        let mut buffer = self.allocate(content.len())?;
        self.write(&mut buffer, content).map(|()| buffer)
    }

    /// Loads a compiled routine, and returns one kernel for each of its launches.
    fn load(&self, routine: &Routine) -> Result<Vec<Self::Kernel>, Failure>;

    /// Writes the start of one of a routine's symbols. `kernels` are those that [`Self::load`] returned for it.
    fn write_symbol(&self, _kernels: &[Self::Kernel], name: &str, _content: &[u8]) -> Result<(), Failure> {
        Err(Failure::unsupported(format!("the symbol `{name}` can be written only on CUDA and HIP")))
    }

    /// Runs the calls in order, waits for them, and returns the time that they took by the device's clock.
    fn run(&self, calls: &[Call<'_, Self>]) -> Result<Duration, Failure>;

    /// Fills the device's caches with other data, so that the next kernel starts with cold caches.
    fn evict_cache(&self) -> Result<(), Failure>;

    /// Whether something wrote just past either end of the buffer since the last check.
    fn was_overrun(&self, buffer: &Self::Buffer) -> Result<bool, Failure>;

    /// Undoes what kernels have done to this process, such as changing its floating-point mode.
    fn restore_process(&self) {}

    /// Adds the driver's figures for the kernels and the device, such as registers and clock rate, to a sample.
    fn add_metrics(&self, _kernels: &[Self::Kernel], _routine: &Routine, _measured: &mut WorkerReading) {}

    /// Says why the times that [`Self::run`] has lately returned are too long, if they are.
    fn timing_warning(&self) -> Option<String> {
        None
    }

    /// Repeats `work` and returns the mean power in watts, or `None` if the device has no energy counter.
    fn measure_power(&self, _work: &mut dyn FnMut() -> Result<(), Failure>) -> Result<Option<f64>, Failure> {
        Ok(None)
    }
}

/// The compiler of a GPU API.
pub trait Compile {
    /// Compiles a routine, checks its arguments against the kernels' signatures, and writes its artifact. `array_bytes`
    /// gives the size of each array, for a driver that finishes compiling only when a kernel is launched.
    ///
    /// The artifact is empty if the driver keeps the code to itself. That of a routine without launches may then hold a
    /// hash of the code, which takes a compilation of its own.
    fn compile(&self, routine: &Routine, array_bytes: &[u64]) -> Result<(), Failure>;
}

/// The bytes on each side of a buffer that show an overrun. A GPU's buffer has this many, which keeps it aligned.
pub(super) const CANARIES: [u8; 4_096] = [0xa5; 4_096];

/// Reads a routine's compiled code. Runner checked it a moment ago, so damage is not the point's fault.
pub(super) fn read_artifact(routine: &Routine) -> Result<Vec<u8>, Failure> {
    let path = &routine.unit.artifact;
    artifact::read(path).ok_or_else(|| Failure::new(Status::Lost, format!("{} is missing or damaged", path.display())))
}

/// A failure whose reason is the first error in a compiler's log.
pub(super) fn build_failure(log: String) -> Failure {
    let line = log.lines().find(|line| line.to_lowercase().contains("error")).or_else(|| log.lines().next());
    Failure::new(Status::BuildFailed, line.unwrap_or("the compiler failed without a message").trim()).with_output(log)
}

/// One launch of a loaded kernel, with a value for each argument.
pub struct Call<'a, D: Device> {
    pub(super) kernel: &'a D::Kernel,
    pub(super) launch: &'a KernelLaunch,
    pub(super) operands: Vec<Operand<'a, D>>,
}

pub enum Operand<'a, D: Device> {
    Buffer(&'a D::Buffer),
    /// A scalar in the low bytes. These come first in memory, so its address serves for a scalar of any size.
    Bits(u64),
    /// A complex number or a vector.
    Bytes(&'a [u8]),
}

const _: () = assert!(cfg!(target_endian = "little"));

impl<'a, D: Device> Call<'a, D> {
    /// `buffer` maps the index of an array to its buffer, and `pass` is the value of arguments of the type `pass`.
    pub fn new(
        kernel: &'a D::Kernel,
        launch: &'a KernelLaunch,
        pass: u32,
        buffer: impl Fn(usize) -> &'a D::Buffer,
    ) -> Self {
        let operand = |argument: &'a KernelArgument| match argument.binding {
            ArgumentValue::Array(array) => Operand::Buffer(buffer(array)),
            ArgumentValue::Bits(bits) => Operand::Bits(bits),
            ArgumentValue::Bytes(ref bytes) => Operand::Bytes(bytes),
            ArgumentValue::Pass => Operand::Bits(pass.into()),
        };
        Self { kernel, launch, operands: launch.args.iter().map(operand).collect() }
    }
}
