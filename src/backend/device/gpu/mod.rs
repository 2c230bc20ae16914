//! CUDA and HIP as devices. One implementation serves both, since `driver` gives their calls the same names.
//!
//! [`Hardware`] is a GPU that the driver lists, and [`Gpu`] one that is open. [`GpuCompiler`] is NVRTC or hiprtc, with
//! the headers and flags from `options`, and `module` loads what it has compiled. `timer` measures time, and `nvml` and
//! `power` measure energy.

pub mod code_object;
mod compiler;
mod driver;
mod hardware;
mod module;
mod nvml;
pub mod options;
mod power;
mod timer;

use std::cell::OnceCell;
use std::time::Duration;

pub use self::compiler::GpuCompiler;
use self::driver::{Address, Driver, output};
use self::hardware::Attribute;
pub use self::hardware::Hardware;
use self::module::GpuKernel;
use self::nvml::GpuMonitor;
use self::timer::Timer;
use super::interface::{CANARIES, Call, Device, Operand};
use super::protocol::{Api, DeviceProbe, Routine};
use crate::backend::worker::serve::WorkerReading;
use crate::model::Failure;

pub struct Gpu {
    pub hardware: Hardware,
    timer: Timer,
    eviction_buffer: OnceCell<GpuBuffer>,
    monitor: Option<GpuMonitor>,
}

/// An array in device memory, with canaries on both sides.
pub struct GpuBuffer {
    driver: &'static Driver,
    data: Address,
    bytes: usize,
}

impl Gpu {
    pub fn probe(api: Api) -> DeviceProbe {
        let describe = |(index, hardware): (usize, Hardware)| {
            let compiler = GpuCompiler::find(hardware).map(|compiler| compiler.name);
            hardware.describe(index, compiler).map_err(|failure| failure.reason)
        };
        Hardware::all(api)?.into_iter().enumerate().map(describe).collect()
    }

    /// Makes a GPU the current one of this thread, until the process exits.
    pub fn open(hardware: Hardware) -> Result<Self, Failure> {
        let Hardware { driver, device } = hardware;
        // SAFETY: the device came from the driver.
        unsafe {
            match driver.api {
                Api::Hip => driver.set_device(device)?,
                _ => driver.set_context(output(|context| driver.retain_context(context, device))?)?,
            }
        }
        let monitor = hardware.bus_id().and_then(|id| GpuMonitor::open(&id));
        Ok(Self { hardware, timer: Timer::new(driver)?, eviction_buffer: OnceCell::new(), monitor })
    }

    /// The free and the total bytes of the device's memory.
    pub fn memory(&self) -> Result<[u64; 2], Failure> {
        let (mut free, mut total) = (0, 0);
        // SAFETY: the pointers are to live integers.
        unsafe { self.hardware.driver.memory_info(&raw mut free, &raw mut total) }?;
        Ok([free as u64, total as u64])
    }

    /// Times `count` calls of `enqueue`, which gets the call's index and puts work on the default stream.
    pub fn time(&self, count: usize, enqueue: impl Fn(usize) -> Result<(), Failure>) -> Result<Duration, Failure> {
        self.timer.time(count, enqueue)
    }
}

/// What the MPI benchmarks need for messages in device memory.
#[cfg(feature = "mpi")]
impl Gpu {
    pub fn copy(&self, from: &GpuBuffer, to: &mut GpuBuffer, bytes: usize) -> Result<(), Failure> {
        // SAFETY: the driver checks the ranges.
        unsafe { self.hardware.driver.copy_on_device(to.data, from.data, bytes) }
    }

    /// Waits for the device. A copy to device memory may return before it is complete.
    pub fn synchronize(&self) -> Result<(), Failure> {
        // SAFETY: the device is current.
        unsafe { self.hardware.driver.synchronize() }
    }
}

impl GpuBuffer {
    /// The address on the device, for libraries that take it as a pointer. The host must not dereference it.
    pub fn address(&self) -> *mut u8 {
        std::ptr::with_exposed_provenance_mut(self.data as usize)
    }

    /// The addresses of the canaries. The first is that of the allocation.
    fn canaries(&self) -> [Address; 2] {
        [self.data - CANARIES.len() as u64, self.data + self.bytes as u64]
    }

    fn write_canaries(&self) -> Result<(), Failure> {
        // SAFETY: both ranges lie in the allocation.
        let write = |at| unsafe { self.driver.copy_to_device(at, CANARIES.as_ptr(), CANARIES.len()) };
        self.canaries().into_iter().try_for_each(write)
    }
}

impl Device for Gpu {
    type Buffer = GpuBuffer;
    type Kernel = GpuKernel;

    fn allocate(&self, bytes: usize) -> Result<GpuBuffer, Failure> {
        let driver = self.hardware.driver;
        // SAFETY: the device is current. The memory is written before it is read.
        let start = output(|start| unsafe { driver.allocate(start, bytes + 2 * CANARIES.len()) })?;
        let buffer = GpuBuffer { driver, data: start + CANARIES.len() as u64, bytes };
        buffer.write_canaries().map(|()| buffer)
    }

    fn write(&self, buffer: &mut GpuBuffer, content: &[u8]) -> Result<(), Failure> {
        // SAFETY: the buffer was allocated for this content.
        unsafe { buffer.driver.copy_to_device(buffer.data, content.as_ptr(), content.len()) }
    }

    fn read(&self, buffer: &GpuBuffer, target: &mut [u8]) -> Result<(), Failure> {
        // SAFETY: as for `write`.
        unsafe { buffer.driver.copy_to_host(target.as_mut_ptr(), buffer.data, target.len()) }
    }

    fn load(&self, routine: &Routine) -> Result<Vec<GpuKernel>, Failure> {
        module::load(self.hardware, routine)
    }

    fn write_symbol(&self, kernels: &[GpuKernel], name: &str, content: &[u8]) -> Result<(), Failure> {
        kernels.first().map_or(Ok(()), |kernel| kernel.module.write_symbol(name, content))
    }

    fn run(&self, calls: &[Call<'_, Self>]) -> Result<Duration, Failure> {
        let address = |operand: &Operand<'_, Self>| match operand {
            Operand::Buffer(GpuBuffer { data: value, .. }) | Operand::Bits(value) => std::ptr::from_ref(value).cast(),
            Operand::Bytes(bytes) => bytes.as_ptr(),
        };
        let arguments: Vec<Vec<*const u8>> =
            calls.iter().map(|call| call.operands.iter().map(address).collect()).collect();
        // SAFETY: the arguments were checked against the kernel's signature, and the operands outlive the launch.
        self.time(calls.len(), |index| unsafe { calls[index].kernel.launch(calls[index].launch, &arguments[index]) })
    }

    fn evict_cache(&self) -> Result<(), Failure> {
        // AMD reports only the L2 cache, behind which there may be 256 MiB of Infinity Cache.
        let unreported = if self.hardware.api() == Api::Hip { 256 << 20 } else { 0 };
        let bytes = 2 * self.hardware.attribute(Attribute::CACHE)?.max(unreported) as usize;
        let buffer = match self.eviction_buffer.get() {
            Some(buffer) => buffer,
            None => self.allocate(bytes).map(|buffer| self.eviction_buffer.get_or_init(|| buffer))?,
        };
        // SAFETY: the range is the whole buffer. The fill is on the kernels' stream, so it ends before they start.
        unsafe { buffer.driver.fill(buffer.data, 1, bytes) }
    }

    fn was_overrun(&self, buffer: &GpuBuffer) -> Result<bool, Failure> {
        let mut found = CANARIES;
        for address in buffer.canaries() {
            // SAFETY: the range lies in the allocation.
            unsafe { buffer.driver.copy_to_host(found.as_mut_ptr(), address, found.len()) }?;
            if found != CANARIES {
                return buffer.write_canaries().map(|()| true);
            }
        }
        Ok(false)
    }

    fn add_metrics(&self, kernels: &[GpuKernel], routine: &Routine, measured: &mut WorkerReading) {
        // With several kernels, each figure is that of the most demanding one.
        let usage = kernels.iter().zip(&routine.launches).filter_map(|(kernel, launch)| kernel.resource_usage(launch));
        let usage = usage.reduce(|a, b| [a[0].max(b[0]), a[1].max(b[1]), a[2].min(b[2])]);
        for (name, value) in ["registers", "shared_memory", "occupancy"].into_iter().zip(usage.into_iter().flatten()) {
            measured.metrics.set(name, value);
        }
        measured.warnings.extend(self.timing_warning());
        let Some(monitor) = &self.monitor else { return };
        monitor.megahertz().into_iter().for_each(|clock| measured.metrics.set("clock", clock.into()));
        let warning = |cause| {
            format!("the GPU was slowed by {cause}; see the `clock` column, and let it cool or ask for locked clocks")
        };
        measured.warnings.extend(monitor.throttle_cause().map(warning));
        if monitor.is_partitioned() {
            measured.warnings.push("`energy` isn't measured under MIG, where the counter is the whole card's".into());
        }
    }

    fn timing_warning(&self) -> Option<String> {
        self.timer.warning().map(String::from)
    }

    fn measure_power(&self, work: &mut dyn FnMut() -> Result<(), Failure>) -> Result<Option<f64>, Failure> {
        let Some(monitor) = &self.monitor else { return Ok(None) };
        // The GPU is idle while its stream is held, which would lower the mean.
        self.timer.holds_stream.set(false);
        let watts = monitor.measure_power(work);
        self.timer.holds_stream.set(true);
        watts
    }
}

impl Drop for GpuBuffer {
    fn drop(&mut self) {
        // SAFETY: it owns the allocation. After a kernel has crashed this fails, but then the worker is replaced
        // anyway.
        let _ = unsafe { self.driver.free(self.canaries()[0]) };
    }
}
