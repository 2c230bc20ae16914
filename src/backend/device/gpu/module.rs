//! Compiled code that is loaded on a GPU: its kernels, and its `__constant__` and `__device__` symbols.

use std::collections::HashMap;
use std::ffi::c_int;
use std::rc::Rc;

use super::compiler::{c_string, split_artifact};
use super::driver::{DEFAULT_STREAM, Handle, output};
use super::hardware::{Attribute, Hardware};
use crate::backend::device::interface::read_artifact;
use crate::backend::device::protocol::{Api, Geometry, KernelLaunch, Routine};
use crate::backend::device::select::check_limit;
use crate::model::{Failure, Status};

// The attributes of a function, which have the same numbers in both APIs.
const MAX_THREADS: c_int = 0;
const STATIC_SHARED_BYTES: c_int = 1;
const REGISTERS: c_int = 4;
const MAX_DYNAMIC_SHARED_BYTES: c_int = 8;

/// It is unloaded when its last kernel is dropped.
pub struct Module {
    hardware: Hardware,
    handle: Handle,
    /// The mangled name of each of the routine's symbols.
    symbols: HashMap<String, String>,
    /// HIP doesn't promise to copy the image, so it is kept.
    _image: Vec<u8>,
}

pub struct GpuKernel {
    function: Handle,
    pub(super) module: Rc<Module>,
}

/// Returns one kernel for each of the routine's launches.
pub fn load(hardware: Hardware, routine: &Routine) -> Result<Vec<GpuKernel>, Failure> {
    let (names, image) = split_artifact(&read_artifact(routine)?)?;
    // SAFETY: it is a whole ELF file, or PTX with its closing NUL.
    let handle = output(|handle| unsafe { hardware.driver.load_module(handle, image.as_ptr()) })?;
    let symbols = routine.symbols.iter().cloned().zip(names.iter().skip(routine.launches.len()).cloned()).collect();
    let module = Rc::new(Module { hardware, handle, symbols, _image: image });
    routine.launches.iter().zip(&names).map(|(launch, name)| GpuKernel::new(&module, name, launch)).collect()
}

impl Module {
    pub fn write_symbol(&self, name: &str, content: &[u8]) -> Result<(), Failure> {
        let mangled = c_string(self.symbols.get(name).map_or(name, String::as_str))?;
        let (driver, mut bytes) = (self.hardware.driver, 0);
        // SAFETY: the module is loaded, and the pointers are to live values.
        let address = output(|at| unsafe { driver.get_global(at, &raw mut bytes, self.handle, mangled.as_ptr()) })?;
        if content.len() > bytes {
            let reason = format!("the symbol `{name}` holds {bytes} bytes, and is given {}", content.len());
            return Err(Failure::new(Status::BuildFailed, reason));
        }
        // SAFETY: the content fits.
        unsafe { driver.copy_to_device(address, content.as_ptr(), content.len()) }
    }
}

impl GpuKernel {
    /// Looks up the kernel for a launch. One that can't run with the launch's block or shared memory is `unsupported`.
    fn new(module: &Rc<Module>, mangled: &str, launch: &KernelLaunch) -> Result<Self, Failure> {
        let (hardware, name) = (module.hardware, c_string(mangled)?);
        // SAFETY: the module is loaded, and the kernel keeps it loaded.
        let function = output(|into| unsafe { hardware.driver.get_function(into, module.handle, name.as_ptr()) })?;
        let kernel = Self { function, module: Rc::clone(module) };
        let max_threads = kernel.attribute(MAX_THREADS)?;
        if launch.geometry.is_some_and(|geometry| geometry.threads() > max_threads) {
            let reason = format!("its registers or launch bounds allow only {max_threads} threads in a block");
            return Err(Failure::unsupported(reason));
        }
        let shared = kernel.attribute(STATIC_SHARED_BYTES)? + launch.shared_memory;
        check_limit(
            "bytes of static and dynamic shared memory",
            shared,
            hardware.attribute(Attribute::SHARED_MEMORY)?,
        )?;
        // A CUDA kernel gets more than 48 KiB of shared memory only if it opts in.
        if launch.shared_memory > 0 && hardware.api() == Api::Cuda {
            let bytes = launch.shared_memory as c_int;
            // SAFETY: the function is loaded.
            unsafe { hardware.driver.set_function_attribute(function, MAX_DYNAMIC_SHARED_BYTES, bytes) }?;
        }
        Ok(kernel)
    }

    fn attribute(&self, which: c_int) -> Result<u64, Failure> {
        let driver = self.module.hardware.driver;
        // SAFETY: the function is loaded.
        output(|value| unsafe { driver.function_attribute(value, which, self.function) }).map(|value| value as u64)
    }

    /// Queues the kernel on the default stream.
    ///
    /// # Safety
    /// `arguments` must point to a value for each of the kernel's parameters.
    pub(super) unsafe fn launch(&self, launch: &KernelLaunch, arguments: &[*const u8]) -> Result<(), Failure> {
        let geometry = launch.geometry.unwrap_or(Geometry::SINGLE);
        let [[x, y, z], [width, height, depth]] = [geometry.grid(), geometry.block].map(|it| it.map(|n| n as u32));
        let (driver, shared) = (self.module.hardware.driver, launch.shared_memory as u32);
        let (arguments, extra) = (arguments.as_ptr(), std::ptr::null());
        // SAFETY: the function is loaded, and the driver copies the arguments.
        unsafe { driver.launch(self.function, x, y, z, width, height, depth, shared, DEFAULT_STREAM, arguments, extra) }
    }

    /// Returns the registers per thread, the bytes of shared memory, and the theoretical occupancy.
    pub(super) fn resource_usage(&self, launch: &KernelLaunch) -> Option<[f64; 3]> {
        let (hardware, threads, dynamic) = (self.module.hardware, launch.geometry?.threads(), launch.shared_memory);
        // SAFETY: the function is loaded.
        let active = |into| unsafe { hardware.driver.active_blocks(into, self.function, threads as _, dynamic as _) };
        // A block takes whole warps, which have 32 lanes on some GPUs and 64 on others.
        let lanes = threads.next_multiple_of(hardware.attribute(Attribute::WARP_SIZE).ok()?.max(1));
        let capacity = hardware.attribute(Attribute::THREADS_PER_UNIT).ok()?.max(1);
        let occupancy = (output(active).ok()? as u64 * lanes) as f64 / capacity as f64;
        let shared = self.attribute(STATIC_SHARED_BYTES).ok()? + dynamic;
        Some([self.attribute(REGISTERS).ok()? as f64, shared as f64, occupancy])
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        // SAFETY: each kernel holds a reference to its module, so none is left.
        let _ = unsafe { self.hardware.driver.unload_module(self.handle) };
    }
}
