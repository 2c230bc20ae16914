//! CUDA's driver, through cudarc. It is built against CUDA 12.0, whose calls every later driver has.

use std::cell::OnceCell;
use std::ffi::{CStr, c_void};
use std::rc::Rc;
use std::time::Duration;

use cudarc::driver::result::{self as cu, DriverError};
use cudarc::driver::sys::{self, CUdevice_attribute as Attribute, CUfunction_attribute as FunctionAttribute, CUresult};

use super::nvml::Nvml;
use super::nvrtc::{Nvrtc, Symbols, Targeted, c_string};
use super::protocol::{Api, DeviceInfo, Geometry, Launch, Probe, Routine};
use super::{Call, Device, Operand};
use crate::backend::worker::serve::Measured;
use crate::model::{Failure, Status};

pub struct Cuda {
    device: sys::CUdevice,
    events: [sys::CUevent; 2],
    evictor: OnceCell<Buffer>,
    nvml: Option<Nvml>,
}

pub struct Buffer(sys::CUdeviceptr);

struct Module(sys::CUmodule);

pub struct Kernel {
    function: sys::CUfunction,
    _module: Rc<Module>,
}

fn failure(DriverError(code): DriverError) -> Failure {
    let status = match code as u32 {
        // Out of memory, and too many registers for the block. Neither harms the context.
        2 | 701 => Status::Unsupported,
        1 => Status::Failed,
        // An image or a symbol that can't be loaded.
        200 | 209 | 218 | 221 | 222 | 500 => Status::BuildFailed,
        // 700, 702, 710 and 714 to 719 poison the process, and an unknown error may.
        _ => Status::Crashed,
    };
    let text = DriverError(code).error_string().map(|text| text.to_string_lossy().into_owned()).unwrap_or_default();
    Failure::new(status, format!("CUDA error {}: {text}", code as u32))
}

/// Starts the driver, and returns the CUDA version that it supports, as 12040 for 12.4.
fn start() -> Result<i32, String> {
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
        Err(format!("the CUDA driver is for CUDA {}; upgrade it to one for 12 or later", version / 1_000))
    } else {
        Ok(version)
    }
}

fn attribute(device: sys::CUdevice, attribute: Attribute) -> Result<u64, Failure> {
    // SAFETY: the device came from the driver.
    unsafe { cu::device::get_attribute(device, attribute) }.map(|value| value as u64).map_err(failure)
}

fn capability(device: sys::CUdevice) -> Result<i32, Failure> {
    Ok((attribute(device, Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)? * 10
        + attribute(device, Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?) as i32)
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
        units: get(Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
        // SAFETY: the device came from the driver.
        memory: unsafe { cu::device::total_mem(device) }.map_err(failure)? as u64,
        max_threads: get(Attribute::CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK)?,
        max_block: [
            get(Attribute::CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X)?,
            get(Attribute::CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y)?,
            get(Attribute::CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z)?,
        ],
        shared_memory: get(Attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?
            .max(get(Attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK)?),
        max_grid: [
            get(Attribute::CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X)?,
            get(Attribute::CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y)?,
            get(Attribute::CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z)?,
        ],
        cache: get(Attribute::CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE)?,
        problem: nvrtc.as_ref().map_err(String::clone).and_then(|nvrtc| nvrtc.target(capability)).err(),
    })
}

impl Cuda {
    pub fn probe() -> Probe {
        let driver = start()?;
        let nvrtc = Nvrtc::find(driver / 1_000);
        let count = cu::device::get_count().map_err(|error| failure(error).reason)?;
        (0..count as usize).map(|index| describe(index, driver, &nvrtc).map_err(|failure| failure.reason)).collect()
    }

    /// 12 for a driver that supports CUDA 12.4.
    pub fn major_version() -> Result<i32, String> {
        start().map(|version| version / 1_000)
    }

    /// Times what `enqueue` puts on the default stream.
    pub fn time(&self, enqueue: impl FnOnce() -> Result<(), Failure>) -> Result<Duration, Failure> {
        let ([start, end], stream) = (self.events, cu::stream::null());
        // SAFETY: the events are this context's.
        let milliseconds = unsafe {
            cu::event::record(start, stream).map_err(failure)?;
            enqueue()?;
            // Waiting here blames a fault on the kernel that made it.
            cu::event::record(end, stream)
                .and_then(|()| cu::event::synchronize(end))
                .and_then(|()| cu::event::elapsed(start, end))
        };
        Ok(Duration::try_from_secs_f64(f64::from(milliseconds.map_err(failure)?) / 1_000.0).unwrap_or_default())
    }

    /// It makes no context, so it takes no memory on the device.
    pub fn compiler(index: usize) -> Result<Targeted, Failure> {
        let nvrtc = Nvrtc::find(Self::major_version().map_err(Failure::failed)?).map_err(Failure::failed)?;
        let target =
            nvrtc.target(capability(cu::device::get(index as i32).map_err(failure)?)?).map_err(Failure::failed)?;
        Ok(Targeted(nvrtc, target))
    }

    pub fn open(index: usize) -> Result<Self, Failure> {
        start().map_err(Failure::failed)?;
        let open = || -> Result<Self, DriverError> {
            let device = cu::device::get(index as i32)?;
            let mut bus_id = [0_u8; 32];
            // SAFETY: the device came from the driver, the context is kept until exit, and the name's length is given.
            unsafe {
                cu::ctx::set_current(cu::primary_ctx::retain(device)?)?;
                sys::cuDeviceGetPCIBusId(bus_id.as_mut_ptr().cast(), bus_id.len() as i32, device).result()?;
            }
            let event = || cu::event::create(sys::CUevent_flags::CU_EVENT_DEFAULT);
            Ok(Self {
                device,
                events: [event()?, event()?],
                evictor: OnceCell::new(),
                nvml: CStr::from_bytes_until_nul(&bus_id).ok().and_then(Nvml::open),
            })
        };
        open().map_err(failure)
    }

    fn function(module: &Rc<Module>, symbol: &str, launch: &Launch) -> Result<Kernel, Failure> {
        // SAFETY: the module is loaded, and the kernel keeps it so.
        let kernel = Kernel {
            function: unsafe { cu::module::get_function(module.0, c_string(symbol)?) }.map_err(failure)?,
            _module: Rc::clone(module),
        };
        let most_threads =
            kernel.attribute(FunctionAttribute::CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK).map_err(failure)?;
        if launch.geometry.is_some_and(|geometry| geometry.threads() > most_threads) {
            return Err(Failure::unsupported(format!(
                "its registers or launch bounds allow only {most_threads} threads in a block"
            )));
        }
        if launch.shared_memory > 0 {
            // SAFETY: as above. Beyond 48 KiB, shared memory must be asked for.
            unsafe {
                cu::function::set_function_attribute(
                    kernel.function,
                    FunctionAttribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                    launch.shared_memory as i32,
                )
            }
            .map_err(|_| {
                Failure::unsupported("its static and dynamic shared memory together are more than the device allows")
            })?;
        }
        Ok(kernel)
    }

    /// Registers, shared memory and occupancy.
    fn usage(&self, kernel: &Kernel, launch: &Launch) -> Option<[f64; 3]> {
        let threads = launch.geometry?.threads();
        // SAFETY: the function is loaded.
        let blocks = unsafe {
            cu::occupancy::max_active_block_per_multiprocessor(
                kernel.function,
                threads as i32,
                launch.shared_memory as usize,
            )
        }
        .ok()?;
        let resident = blocks as u64
            * threads.next_multiple_of(attribute(self.device, Attribute::CU_DEVICE_ATTRIBUTE_WARP_SIZE).ok()?.max(1));
        Some([
            kernel.attribute(FunctionAttribute::CU_FUNC_ATTRIBUTE_NUM_REGS).ok()? as f64,
            (kernel.attribute(FunctionAttribute::CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES).ok()? + launch.shared_memory)
                as f64,
            resident as f64
                / attribute(self.device, Attribute::CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR).ok()?.max(1)
                    as f64,
        ])
    }
}

/// What messages in device memory need.
#[cfg(feature = "mpi")]
impl Cuda {
    pub fn count() -> Result<usize, String> {
        start().and_then(|_| cu::device::get_count().map(|count| count as usize).map_err(|error| failure(error).reason))
    }

    pub fn free_memory(&self) -> Result<u64, Failure> {
        cu::mem_get_info().map(|(free, _)| free as u64).map_err(failure)
    }

    pub fn copy(&self, from: &Buffer, to: &mut Buffer, bytes: usize) -> Result<(), Failure> {
        // SAFETY: the driver checks the ranges.
        unsafe { cu::memcpy_dtod_sync(to.0, from.0, bytes) }.map_err(failure)
    }

    /// Copies to the device may return before they are over.
    pub fn finish(&self) -> Result<(), Failure> {
        cu::ctx::synchronize().map_err(failure)
    }
}

impl Buffer {
    pub fn address(&self) -> *mut u8 {
        std::ptr::with_exposed_provenance_mut(self.0 as usize)
    }
}

impl Kernel {
    fn attribute(&self, attribute: FunctionAttribute) -> Result<u64, DriverError> {
        // SAFETY: the function is loaded.
        unsafe { cu::function::get_function_attribute(self.function, attribute) }.map(|value| value as u64)
    }
}

impl Device for Cuda {
    type Buffer = Buffer;
    type Kernel = Kernel;

    fn allocate(&self, bytes: usize) -> Result<Buffer, Failure> {
        // SAFETY: the context is current. The memory is written before it is read.
        unsafe { cu::malloc_sync(bytes) }.map(Buffer).map_err(failure)
    }

    fn write(&self, buffer: &mut Buffer, content: &[u8]) -> Result<(), Failure> {
        // SAFETY: the buffer was allocated for this content.
        unsafe { cu::memcpy_htod_sync(buffer.0, content) }.map_err(failure)
    }

    fn read(&self, buffer: &Buffer, target: &mut [u8]) -> Result<(), Failure> {
        // SAFETY: as for `write`.
        unsafe { cu::memcpy_dtoh_sync(target, buffer.0) }.map_err(failure)
    }

    fn load(&self, routine: &Routine) -> Result<Vec<Kernel>, Failure> {
        let artifact = std::fs::read(&routine.unit.artifact).map_err(Failure::failed)?;
        let (header, code) =
            artifact.split_at(artifact.iter().position(|byte| *byte == b'\n').map_or(0, |end| end + 1));
        let Symbols(symbols) = serde_json::from_slice(header).map_err(Failure::failed)?;
        // A copy, since a cubin's header must be aligned.
        let code = code.to_vec();
        // SAFETY: it is a whole cubin, or PTX with its closing NUL.
        let module = Rc::new(Module(unsafe { cu::module::load_data(code.as_ptr().cast()) }.map_err(failure)?));
        symbols.iter().zip(&routine.launches).map(|(symbol, launch)| Self::function(&module, symbol, launch)).collect()
    }

    fn run(&self, calls: &[Call<'_, Self>]) -> Result<Duration, Failure> {
        let address = |operand: &Operand<'_, Self>| match operand {
            Operand::Buffer(Buffer(value)) | Operand::Bits(value) => {
                std::ptr::from_ref(value).cast::<c_void>().cast_mut()
            }
        };
        let mut arguments: Vec<Vec<*mut c_void>> =
            calls.iter().map(|call| call.operands.iter().map(address).collect()).collect();
        let triple = |extents: [u64; 3]| extents.map(|extent| extent as u32).into();
        // SAFETY: the arguments were checked against the PTX, and the driver copies them at each launch.
        let launch = |(call, arguments): (&Call<'_, Self>, &mut Vec<*mut c_void>)| unsafe {
            let geometry = call.launch.geometry.unwrap_or(Geometry { size: [1; 3], block: [1; 3] });
            let (grid, block) = (triple(geometry.grid()), triple(geometry.block));
            let shared = call.launch.shared_memory as u32;
            cu::launch_kernel(call.kernel.function, grid, block, shared, cu::stream::null(), arguments)
        };
        self.time(|| calls.iter().zip(&mut arguments).try_for_each(launch).map_err(failure))
    }

    fn evict_cache(&self) -> Result<(), Failure> {
        let bytes = 2 * attribute(self.device, Attribute::CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE)? as usize;
        let buffer = self
            .evictor
            .get()
            .map_or_else(|| self.allocate(bytes).map(|buffer| self.evictor.get_or_init(|| buffer)), Ok)?;
        // SAFETY: the range is the buffer's. It is on the stream that kernels run on, so it is over before they start.
        unsafe { cu::memset_d8_sync(buffer.0, 1, bytes) }.map_err(failure)
    }

    fn report(&self, kernels: &[Kernel], routine: &Routine, measured: &mut Measured) {
        // Of several kernels, the most demanding.
        let usage = kernels.iter().zip(&routine.launches).filter_map(|(kernel, launch)| self.usage(kernel, launch));
        let usage = usage.reduce(|a, b| [a[0].max(b[0]), a[1].max(b[1]), a[2].min(b[2])]);
        ["registers", "shared_memory", "occupancy"]
            .into_iter()
            .zip(usage.into_iter().flatten())
            .for_each(|(name, value)| measured.metrics.set(name, value));
        let Some(nvml) = &self.nvml else { return };
        nvml.megahertz().into_iter().for_each(|clock| measured.metrics.set("clock", clock.into()));
        let warning = |cause| {
            format!("the GPU was slowed by {cause}; see the `clock` column, and let it cool or ask for locked clocks")
        };
        measured.warnings.extend(nvml.throttled_by().map(warning));
    }

    fn power(&self, work: &mut dyn FnMut() -> Result<(), Failure>) -> Result<Option<f64>, Failure> {
        self.nvml.as_ref().map_or(Ok(None), |nvml| nvml.power(work))
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        // SAFETY: it owns the allocation. In a poisoned context this fails, and the process is replaced anyway.
        let _ = unsafe { cu::free_sync(self.0) };
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        // SAFETY: no kernel of it is left.
        let _ = unsafe { cu::module::unload(self.0) };
    }
}
