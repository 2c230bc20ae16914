//! CUDA as a device, through cudarc's bindings to the driver. They are those of CUDA 12.0, whose functions every later
//! driver has too.

use std::cell::OnceCell;
use std::ffi::{CStr, c_void};
use std::rc::Rc;
use std::time::Duration;

use cudarc::driver::result::{self as cu, DriverError};
use cudarc::driver::sys::CUdevice_attribute_enum::*;
use cudarc::driver::sys::CUfunction_attribute_enum::*;
use cudarc::driver::sys::{self, CUresult};

use super::interface::{CANARIES, read_artifact};
use super::nvml::GpuMonitor;
use super::nvrtc::{CudaCompiler, Nvrtc, c_string};
use super::protocol::{Api, DeviceInfo, DeviceProbe, Geometry, KernelLaunch, Routine};
use super::{Call, Device, Operand};
use crate::backend::worker::serve::WorkerReading;
use crate::model::{Failure, Status};

pub struct Cuda {
    device: sys::CUdevice,
    /// The events that are recorded before and after timed work.
    events: [sys::CUevent; 2],
    eviction_buffer: OnceCell<CudaBuffer>,
    monitor: Option<GpuMonitor>,
}

/// An array in device memory, with canaries on both sides.
pub struct CudaBuffer {
    data: sys::CUdeviceptr,
    bytes: usize,
}

/// A loaded cubin or PTX, which is unloaded when its last kernel is dropped.
struct Module(sys::CUmodule);

pub struct CudaKernel {
    function: sys::CUfunction,
    _module: Rc<Module>,
}

fn failure(DriverError(code): DriverError) -> Failure {
    let status = match code as u32 {
        // Out of memory, or in exclusive use by another process. Points that can never fit were declined earlier.
        2 | 46 => Status::Lost,
        // Too many registers for the block. The context stays usable.
        701 => Status::Unsupported,
        // An invalid argument.
        1 => Status::Failed,
        // An image or a symbol that can't be loaded.
        200 | 209 | 218 | 221 | 222 | 500 => Status::BuildFailed,
        // After 700, 702, 710 and 714 to 719, CUDA is unusable in this process. An unknown error is treated alike.
        _ => Status::Crashed,
    };
    let text = DriverError(code).error_string().map(|text| text.to_string_lossy().into_owned()).unwrap_or_default();
    Failure::new(status, format!("CUDA error {}: {text}", code as u32))
}

/// Initialises the driver, and returns the CUDA version that it supports, such as 12040 for 12.4.
fn init_driver() -> Result<i32, String> {
    // SAFETY: this only tries to load the library. Every other call would panic without it.
    if !unsafe { sys::is_culib_present() } {
        return Err("the CUDA driver (libcuda.so) is missing; it comes with NVIDIA's GPU driver".into());
    }
    cu::init().map_err(|error| match error.0 {
        CUresult::CUDA_ERROR_NO_DEVICE => {
            "the CUDA driver finds no device; check `nvidia-smi` and CUDA_VISIBLE_DEVICES".into()
        }
        CUresult::CUDA_ERROR_STUB_LIBRARY => {
            "the CUDA driver (libcuda.so) is the toolkit's stub; take its folder off LD_LIBRARY_PATH".into()
        }
        _ => format!("the CUDA driver doesn't start ({}); check `nvidia-smi`", failure(error).reason),
    })?;
    let mut version = 0;
    // SAFETY: the pointer is to a live integer.
    unsafe { sys::cuDriverGetVersion(&raw mut version) }.result().map_err(|error| failure(error).reason)?;
    if version < 12_000 {
        return Err(format!("the CUDA driver is for CUDA {}; upgrade it to one for 12 or later", version / 1_000));
    }
    Ok(version)
}

fn attribute(device: sys::CUdevice, attribute: sys::CUdevice_attribute) -> Result<u64, Failure> {
    // SAFETY: the device came from the driver.
    unsafe { cu::device::get_attribute(device, attribute) }.map(|value| value as u64).map_err(failure)
}

/// The compute capability, such as 86 for 8.6.
fn capability(device: sys::CUdevice) -> Result<i32, Failure> {
    Ok((attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)? * 10
        + attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?) as i32)
}

fn describe(index: usize, driver: i32, nvrtc: &Result<Nvrtc, String>) -> Result<DeviceInfo, Failure> {
    let device = cu::device::get(index as i32).map_err(failure)?;
    let get = |which| attribute(device, which);
    let capability = capability(device)?;
    let compiler =
        nvrtc.as_ref().map(|nvrtc| format!(", NVRTC {}.{}", nvrtc.version.0, nvrtc.version.1)).unwrap_or_default();
    Ok(DeviceInfo {
        api: Api::Cuda,
        index,
        name: cu::device::get_name(device).map_err(failure)?,
        arch: format!("sm_{capability}"),
        software: format!("driver for CUDA {}.{}{compiler}", driver / 1_000, driver % 1_000 / 10),
        is_gpu: true,
        units: get(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
        // SAFETY: the device came from the driver.
        memory: unsafe { cu::device::total_mem(device) }.map_err(failure)? as u64,
        max_threads: get(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK)?,
        max_block: [
            get(CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X)?,
            get(CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y)?,
            get(CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z)?,
        ],
        shared_memory: get(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?
            .max(get(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK)?),
        max_grid: [
            get(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X)?,
            get(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y)?,
            get(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z)?,
        ],
        cache: get(CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE)?,
        unusable_reason: nvrtc.as_ref().map_err(String::clone).and_then(|nvrtc| nvrtc.target(capability)).err(),
    })
}

impl Cuda {
    pub fn probe() -> DeviceProbe {
        let driver = init_driver()?;
        let nvrtc = Nvrtc::find(driver / 1_000);
        let count = cu::device::get_count().map_err(|error| failure(error).reason)?;
        (0..count as usize).map(|index| describe(index, driver, &nvrtc).map_err(|failure| failure.reason)).collect()
    }

    /// The major CUDA version that the driver supports, such as 12 for 12.4.
    pub fn major_version() -> Result<i32, String> {
        init_driver().map(|version| version / 1_000)
    }

    /// The bytes of memory of the device that this process has opened, free or not.
    pub fn total_memory() -> Result<u64, Failure> {
        cu::mem_get_info().map(|(_, total)| total as u64).map_err(failure)
    }

    /// Times what `enqueue` puts on the default stream.
    pub fn time(&self, enqueue: impl FnOnce() -> Result<(), Failure>) -> Result<Duration, Failure> {
        let ([start, end], stream) = (self.events, cu::stream::null());
        // SAFETY: the events are this context's.
        let milliseconds = unsafe {
            cu::event::record(start, stream).map_err(failure)?;
            enqueue()?;
            // Waiting here attributes a crash to the kernel that caused it, and not to a later call.
            cu::event::record(end, stream)
                .and_then(|()| cu::event::synchronize(end))
                .and_then(|()| cu::event::elapsed(start, end))
        };
        Ok(Duration::try_from_secs_f64(f64::from(milliseconds.map_err(failure)?) / 1_000.0).unwrap_or_default())
    }

    /// Opens the compiler for a device. This creates no context, so it takes no memory on the device.
    pub fn compiler(index: usize) -> Result<CudaCompiler, Failure> {
        let nvrtc = Nvrtc::find(Self::major_version().map_err(Failure::failed)?).map_err(Failure::failed)?;
        let target =
            nvrtc.target(capability(cu::device::get(index as i32).map_err(failure)?)?).map_err(Failure::failed)?;
        Ok(CudaCompiler(nvrtc, target))
    }

    pub fn open(index: usize) -> Result<Self, Failure> {
        init_driver().map_err(Failure::failed)?;
        let open = || -> Result<Self, DriverError> {
            let device = cu::device::get(index as i32)?;
            let mut bus_id = [0_u8; 32];
            // SAFETY: the device came from the driver, the context is kept until exit, and the name's length is given.
            unsafe {
                cu::ctx::set_current(cu::primary_ctx::retain(device)?)?;
                sys::cuDeviceGetPCIBusId(bus_id.as_mut_ptr().cast(), bus_id.len() as i32, device).result()?;
            }
            let event = || cu::event::create(sys::CUevent_flags::CU_EVENT_DEFAULT);
            let monitor = CStr::from_bytes_until_nul(&bus_id).ok().and_then(|id| GpuMonitor::open(id.to_str().ok()?));
            Ok(Self { device, events: [event()?, event()?], eviction_buffer: OnceCell::new(), monitor })
        };
        open().map_err(failure)
    }

    /// Looks up the kernel for a launch. One that can't run with the launch's block or shared memory is `unsupported`.
    fn load_kernel(module: &Rc<Module>, symbol: &str, launch: &KernelLaunch) -> Result<CudaKernel, Failure> {
        // SAFETY: the module is loaded, and the kernel keeps it loaded.
        let function = unsafe { cu::module::get_function(module.0, c_string(symbol)?) }.map_err(failure)?;
        let kernel = CudaKernel { function, _module: Rc::clone(module) };
        let max_threads = kernel.attribute(CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK).map_err(failure)?;
        if launch.geometry.is_some_and(|geometry| geometry.threads() > max_threads) {
            let reason = format!("its registers or launch bounds allow only {max_threads} threads in a block");
            return Err(Failure::unsupported(reason));
        }
        // A kernel gets more than 48 KiB of shared memory only if it opts in.
        let (limit, bytes) = (CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, launch.shared_memory as i32);
        // SAFETY: the function is loaded.
        if launch.shared_memory > 0 && unsafe { cu::function::set_function_attribute(function, limit, bytes) }.is_err()
        {
            let reason = "its static and dynamic shared memory together are more than the device allows";
            return Err(Failure::unsupported(reason));
        }
        Ok(kernel)
    }

    /// Returns a kernel's registers per thread, its bytes of shared memory, and its theoretical occupancy.
    fn resource_usage(&self, kernel: &CudaKernel, launch: &KernelLaunch) -> Option<[f64; 3]> {
        use cu::occupancy::max_active_block_per_multiprocessor as active_blocks;
        let (threads, dynamic_bytes) = (launch.geometry?.threads(), launch.shared_memory);
        // SAFETY: the function is loaded.
        let blocks = unsafe { active_blocks(kernel.function, threads as i32, dynamic_bytes as usize) }.ok()?;
        let warp = attribute(self.device, CU_DEVICE_ATTRIBUTE_WARP_SIZE).ok()?.max(1);
        let capacity = attribute(self.device, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR).ok()?.max(1);
        let occupancy = (blocks as u64 * threads.next_multiple_of(warp)) as f64 / capacity as f64;
        let registers = kernel.attribute(CU_FUNC_ATTRIBUTE_NUM_REGS).ok()?;
        let static_bytes = kernel.attribute(CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES).ok()?;
        Some([registers as f64, (static_bytes + dynamic_bytes) as f64, occupancy])
    }
}

/// What the MPI benchmarks need for messages in device memory.
#[cfg(feature = "mpi")]
impl Cuda {
    pub fn count() -> Result<usize, String> {
        init_driver()?;
        cu::device::get_count().map(|count| count as usize).map_err(|error| failure(error).reason)
    }

    pub fn free_memory(&self) -> Result<u64, Failure> {
        cu::mem_get_info().map(|(free, _)| free as u64).map_err(failure)
    }

    pub fn copy(&self, from: &CudaBuffer, to: &mut CudaBuffer, bytes: usize) -> Result<(), Failure> {
        // SAFETY: the driver checks the ranges.
        unsafe { cu::memcpy_dtod_sync(to.data, from.data, bytes) }.map_err(failure)
    }

    /// Waits for the device. A copy to device memory may return before it is complete.
    pub fn synchronize(&self) -> Result<(), Failure> {
        cu::ctx::synchronize().map_err(failure)
    }
}

impl CudaBuffer {
    /// The address on the device, for libraries that take it as a pointer. The host must not dereference it.
    pub fn address(&self) -> *mut u8 {
        std::ptr::with_exposed_provenance_mut(self.data as usize)
    }

    /// The addresses of the canaries. The first is that of the allocation.
    fn canaries(&self) -> [sys::CUdeviceptr; 2] {
        [self.data - CANARIES.len() as u64, self.data + self.bytes as u64]
    }

    fn write_canaries(&self) -> Result<(), Failure> {
        // SAFETY: both ranges lie in the allocation.
        self.canaries().into_iter().try_for_each(|at| unsafe { cu::memcpy_htod_sync(at, &CANARIES) }).map_err(failure)
    }
}

impl CudaKernel {
    fn attribute(&self, attribute: sys::CUfunction_attribute) -> Result<u64, DriverError> {
        // SAFETY: the function is loaded.
        unsafe { cu::function::get_function_attribute(self.function, attribute) }.map(|value| value as u64)
    }
}

impl Device for Cuda {
    type Buffer = CudaBuffer;
    type Kernel = CudaKernel;

    fn allocate(&self, bytes: usize) -> Result<CudaBuffer, Failure> {
        // SAFETY: the context is current. The memory is written before it is read.
        let start = unsafe { cu::malloc_sync(bytes + 2 * CANARIES.len()) }.map_err(failure)?;
        let buffer = CudaBuffer { data: start + CANARIES.len() as u64, bytes };
        buffer.write_canaries().map(|()| buffer)
    }

    fn write(&self, buffer: &mut CudaBuffer, content: &[u8]) -> Result<(), Failure> {
        // SAFETY: the buffer was allocated for this content.
        unsafe { cu::memcpy_htod_sync(buffer.data, content) }.map_err(failure)
    }

    fn read(&self, buffer: &CudaBuffer, target: &mut [u8]) -> Result<(), Failure> {
        // SAFETY: as for `write`.
        unsafe { cu::memcpy_dtoh_sync(target, buffer.data) }.map_err(failure)
    }

    fn load(&self, routine: &Routine) -> Result<Vec<CudaKernel>, Failure> {
        let artifact = read_artifact(routine)?;
        let (header, code) =
            artifact.split_at(artifact.iter().position(|byte| *byte == b'\n').map_or(0, |end| end + 1));
        let symbols: Vec<String> = serde_json::from_slice(header).map_err(Failure::failed)?;
        // The code is copied because a cubin's header must be aligned.
        let code = code.to_vec();
        // SAFETY: it is a whole cubin, or PTX with its closing NUL.
        let module = Rc::new(Module(unsafe { cu::module::load_data(code.as_ptr().cast()) }.map_err(failure)?));
        symbols
            .iter()
            .zip(&routine.launches)
            .map(|(symbol, launch)| Self::load_kernel(&module, symbol, launch))
            .collect()
    }

    fn run(&self, calls: &[Call<'_, Self>]) -> Result<Duration, Failure> {
        let address = |operand: &Operand<'_, Self>| match operand {
            Operand::Buffer(CudaBuffer { data: value, .. }) | Operand::Bits(value) => {
                std::ptr::from_ref(value).cast::<c_void>().cast_mut()
            }
            Operand::Bytes(bytes) => bytes.as_ptr().cast::<c_void>().cast_mut(),
        };
        let mut arguments: Vec<Vec<*mut c_void>> =
            calls.iter().map(|call| call.operands.iter().map(address).collect()).collect();
        let triple = |extents: [u64; 3]| extents.map(|extent| extent as u32).into();
        // SAFETY: the arguments were checked against the PTX, and the driver copies them at each launch.
        let launch = |(call, arguments): (&Call<'_, Self>, &mut Vec<*mut c_void>)| unsafe {
            let geometry = call.launch.geometry.unwrap_or(Geometry::SINGLE);
            let (grid, block) = (triple(geometry.grid()), triple(geometry.block));
            let shared = call.launch.shared_memory as u32;
            cu::launch_kernel(call.kernel.function, grid, block, shared, cu::stream::null(), arguments)
        };
        self.time(|| calls.iter().zip(&mut arguments).try_for_each(launch).map_err(failure))
    }

    fn evict_cache(&self) -> Result<(), Failure> {
        let bytes = 2 * attribute(self.device, CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE)? as usize;
        let buffer = match self.eviction_buffer.get() {
            Some(buffer) => buffer,
            None => self.allocate(bytes).map(|buffer| self.eviction_buffer.get_or_init(|| buffer))?,
        };
        // SAFETY: the range is the whole buffer. The fill is on the kernels' stream, so it ends before they start.
        unsafe { cu::memset_d8_sync(buffer.data, 1, bytes) }.map_err(failure)
    }

    fn was_overrun(&self, buffer: &CudaBuffer) -> Result<bool, Failure> {
        let mut found = CANARIES;
        for address in buffer.canaries() {
            // SAFETY: the range lies in the allocation.
            unsafe { cu::memcpy_dtoh_sync(&mut found, address) }.map_err(failure)?;
            if found != CANARIES {
                return buffer.write_canaries().map(|()| true);
            }
        }
        Ok(false)
    }

    fn add_metrics(&self, kernels: &[CudaKernel], routine: &Routine, measured: &mut WorkerReading) {
        // With several kernels, each figure is that of the most demanding one.
        let usage =
            kernels.iter().zip(&routine.launches).filter_map(|(kernel, launch)| self.resource_usage(kernel, launch));
        let usage = usage.reduce(|a, b| [a[0].max(b[0]), a[1].max(b[1]), a[2].min(b[2])]);
        for (name, value) in ["registers", "shared_memory", "occupancy"].into_iter().zip(usage.into_iter().flatten()) {
            measured.metrics.set(name, value);
        }
        let Some(monitor) = &self.monitor else { return };
        monitor.megahertz().into_iter().for_each(|clock| measured.metrics.set("clock", clock.into()));
        let warning = |cause| {
            format!("the GPU was slowed by {cause}; see the `clock` column, and let it cool or ask for locked clocks")
        };
        measured.warnings.extend(monitor.throttle_cause().map(warning));
    }

    fn measure_power(&self, work: &mut dyn FnMut() -> Result<(), Failure>) -> Result<Option<f64>, Failure> {
        self.monitor.as_ref().map_or(Ok(None), |monitor| monitor.measure_power(work))
    }
}

impl Drop for CudaBuffer {
    fn drop(&mut self) {
        // SAFETY: it owns the allocation. After a kernel has crashed this fails, but then the worker is replaced
        // anyway.
        let _ = unsafe { cu::free_sync(self.canaries()[0]) };
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        // SAFETY: each kernel holds a reference to its module, so none is left.
        let _ = unsafe { cu::module::unload(self.0) };
    }
}
