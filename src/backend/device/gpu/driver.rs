//! The CUDA driver and the HIP runtime behind one set of functions. HIP copies CUDA's driver API, so nearly every call
//! differs only in its name. Both are loaded at run time, CUDA by cudarc. The functions are those of CUDA 12.0 and
//! ROCm 6.0.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};

use cudarc::driver::sys;
use libloading::Library;

use crate::backend::device::protocol::Api;
use crate::host::libraries;
use crate::model::{Failure, Status};

/// A context, an event, a stream, a module or a function.
pub type Handle = *mut c_void;
/// An address in device memory.
pub type Address = u64;
pub const DEFAULT_STREAM: Handle = std::ptr::null_mut();

/// A driver that has been loaded and started. It is never unloaded, because it runs threads of its own.
pub struct Driver {
    pub api: Api,
    /// The major and minor version of HIP, or of the newest CUDA that the driver supports.
    pub version: (i32, i32),
    /// It is `None` for CUDA.
    hip: Option<HipFunctions>,
}

/// Calls one of cudarc's functions, or gives `None` for `_`. Its handles and enums have the layout of the plain types
/// that are used here, and `transmute` doesn't compile if a size differs.
macro_rules! call_cuda {
    (_($($argument:ident),*)) => { None };
    ($function:ident($($argument:ident),*)) => { Some(sys::$function($(std::mem::transmute($argument)),*) as c_int) };
}

/// Gives [`Driver`] a method for each `name(parameters) = CUDA's name | "HIP's name"`. An API may lack one.
macro_rules! functions {
    ($($(#[$attribute:meta])* $name:ident($($parameter:ident: $type:ty),*) = $cuda:tt | $hip:literal;)*) => {
        struct HipFunctions {
            $($(#[$attribute])* $name: Option<unsafe extern "C" fn($($type),*) -> c_int>,)*
        }

        impl HipFunctions {
            fn find(library: &'static Library) -> Self {
                // SAFETY: the types are those in hip_runtime_api.h.
                Self { $($(#[$attribute])* $name: unsafe { library.get($hip) }.ok().map(|function| *function),)* }
            }
        }

        /// Makes the calls, and gives their codes, or `None` if the API lacks the function.
        struct RawCalls<'d>(&'d Driver);

        #[expect(clippy::too_many_arguments, reason = "they are the driver's")]
        #[allow(clippy::missing_transmute_annotations, clippy::useless_transmute, reason = "the types are cudarc's")]
        impl RawCalls<'_> {$(
            $(#[$attribute])*
            unsafe fn $name(&self, $($parameter: $type),*) -> Option<c_int> {
                // SAFETY: the caller keeps the contract of the driver's function.
                unsafe {
                    let Some(hip) = &self.0.hip else { return call_cuda!($cuda($($parameter),*)) };
                    Some(hip.$name?($($parameter),*))
                }
            }
        )*}

        #[expect(clippy::too_many_arguments, reason = "they are the driver's")]
        impl Driver {$(
            $(#[$attribute])*
            pub unsafe fn $name(&self, $($parameter: $type),*) -> Result<(), Failure> {
                let missing = || Failure::failed(format!("the {} driver lacks `{}`", self.api.title(), $hip));
                // SAFETY: as above.
                self.check(unsafe { RawCalls(self).$name($($parameter),*) }.ok_or_else(missing)?)
            }
        )*}
    };
}

functions! {
    #[allow(dead_code, reason = "`start` needs its code")]
    init(flags: c_uint) = cuInit | "hipInit";
    get_version(version: *mut c_int) = cuDriverGetVersion | "hipRuntimeGetVersion";
    #[allow(dead_code, reason = "`check` can't call a method that calls it")]
    error_text(code: c_int, text: *mut *const c_char) = cuGetErrorString | "hipDrvGetErrorString";

    device_count(count: *mut c_int) = cuDeviceGetCount | "hipGetDeviceCount";
    get_device(device: *mut c_int, index: c_int) = cuDeviceGet | "hipDeviceGet";
    device_name(name: *mut u8, length: c_int, device: c_int) = cuDeviceGetName | "hipDeviceGetName";
    device_memory(bytes: *mut usize, device: c_int) = cuDeviceTotalMem_v2 | "hipDeviceTotalMem";
    device_attribute(value: *mut c_int, which: c_int, device: c_int) = cuDeviceGetAttribute | "hipDeviceGetAttribute";
    device_properties(properties: *mut HipProperties, device: c_int) = _ | "hipGetDevicePropertiesR0600";
    bus_id(id: *mut u8, length: c_int, device: c_int) = cuDeviceGetPCIBusId | "";
    retain_context(context: *mut Handle, device: c_int) = cuDevicePrimaryCtxRetain | "";
    set_context(context: Handle) = cuCtxSetCurrent | "";
    set_device(device: c_int) = _ | "hipSetDevice";

    allocate(address: *mut Address, bytes: usize) = cuMemAlloc_v2 | "hipMalloc";
    free(address: Address) = cuMemFree_v2 | "hipFree";
    copy_to_device(to: Address, from: *const u8, bytes: usize) = cuMemcpyHtoD_v2 | "hipMemcpyHtoD";
    copy_to_host(to: *mut u8, from: Address, bytes: usize) = cuMemcpyDtoH_v2 | "hipMemcpyDtoH";
    fill(to: Address, byte: u8, bytes: usize) = cuMemsetD8_v2 | "hipMemsetD8";
    #[cfg(feature = "mpi")]
    copy_on_device(to: Address, from: Address, bytes: usize) = cuMemcpyDtoD_v2 | "hipMemcpyDtoD";
    #[cfg(feature = "mpi")]
    synchronize() = cuCtxSynchronize | "hipDeviceSynchronize";
    memory_info(free: *mut usize, total: *mut usize) = cuMemGetInfo_v2 | "hipMemGetInfo";

    load_module(module: *mut Handle, image: *const u8) = cuModuleLoadData | "hipModuleLoadData";
    unload_module(module: Handle) = cuModuleUnload | "hipModuleUnload";
    get_function(function: *mut Handle, module: Handle, name: *const c_char)
        = cuModuleGetFunction | "hipModuleGetFunction";
    get_global(address: *mut Address, bytes: *mut usize, module: Handle, name: *const c_char)
        = cuModuleGetGlobal_v2 | "hipModuleGetGlobal";
    function_attribute(value: *mut c_int, which: c_int, function: Handle)
        = cuFuncGetAttribute | "hipFuncGetAttribute";
    set_function_attribute(function: Handle, which: c_int, value: c_int) = cuFuncSetAttribute | "";
    active_blocks(blocks: *mut c_int, function: Handle, threads: c_int, shared_bytes: usize)
        = cuOccupancyMaxActiveBlocksPerMultiprocessor | "hipModuleOccupancyMaxActiveBlocksPerMultiprocessor";
    launch(
        function: Handle, grid_x: c_uint, grid_y: c_uint, grid_z: c_uint, block_x: c_uint, block_y: c_uint,
        block_z: c_uint, shared_bytes: c_uint, stream: Handle, arguments: *const *const u8, extra: *const Handle
    ) = cuLaunchKernel | "hipModuleLaunchKernel";
    launch_on_host(stream: Handle, function: unsafe extern "C" fn(*mut c_void), data: *mut c_void)
        = cuLaunchHostFunc | "hipLaunchHostFunc";

    create_event(event: *mut Handle, flags: c_uint) = cuEventCreate | "hipEventCreateWithFlags";
    record_event(event: Handle, stream: Handle) = cuEventRecord | "hipEventRecord";
    wait_for_event(event: Handle) = cuEventSynchronize | "hipEventSynchronize";
    elapsed_time(milliseconds: *mut f32, start: Handle, end: Handle) = cuEventElapsedTime | "hipEventElapsedTime";
}

/// `hipDeviceProp_tR0600`, of which only the architecture's name isn't available as an attribute.
#[repr(C, align(8))]
pub struct HipProperties {
    _before: [u8; 1_160],
    pub arch: [u8; 256],
    _after: [u8; 56],
}

impl Default for HipProperties {
    fn default() -> Self {
        Self { _before: [0; _], arch: [0; _], _after: [0; _] }
    }
}

/// Returns what a call writes through its pointer.
pub fn output<T: Default>(call: impl FnOnce(*mut T) -> Result<(), Failure>) -> Result<T, Failure> {
    let mut value = T::default();
    call(&raw mut value).map(|()| value)
}

fn load_hip() -> Result<HipFunctions, String> {
    let files = libraries::rocm_files("libamdhip64", &[7, 6]);
    // SAFETY: this is the vendor's library, in a process that exists to load it.
    let library = files.iter().find_map(|file| unsafe { Library::new(file) }.ok());
    let missing = "the HIP runtime (libamdhip64.so) is missing; install ROCm 6 or 7, or set ROCM_PATH to it";
    Ok(HipFunctions::find(Box::leak(library.ok_or(missing)?.into())))
}

impl Driver {
    /// Loads and starts the driver of CUDA or HIP. An error says what to do about it.
    pub fn open(api: Api) -> Result<&'static Self, String> {
        let mut driver = Self { api, version: (0, 0), hip: (api == Api::Hip).then(load_hip).transpose()? };
        // cudarc would panic at the first call. SAFETY: this process exists to load the vendor's library.
        if driver.hip.is_none() && !unsafe { sys::is_culib_present() } {
            return Err("the CUDA driver (libcuda.so) is missing; it comes with NVIDIA's GPU driver".into());
        }
        driver.start()?;
        // SAFETY: the pointer is to a live integer.
        let number = output(|version| unsafe { driver.get_version(version) }).map_err(|failure| failure.reason)?;
        driver.version = match api {
            Api::Hip => (number / 10_000_000, number / 100_000 % 100),
            _ => (number / 1_000, number % 1_000 / 10),
        };
        if api == Api::Cuda && driver.version.0 < 12 {
            return Err(format!("the CUDA driver is for CUDA {}; upgrade it to one for 12 or later", driver.version.0));
        }
        Ok(Box::leak(driver.into()))
    }

    fn start(&self) -> Result<(), String> {
        let title = self.api.title();
        // SAFETY: the flags must be 0.
        let code = unsafe { RawCalls(self).init(0) }.ok_or(format!("the {title} driver is damaged; reinstall it"))?;
        self.check(code).map_err(|failure| match (self.api, code) {
            // "No device" and "invalid device".
            (Api::Hip, 100 | 101) => {
                "the HIP runtime finds no device; check `rocminfo`, your access to /dev/kfd, and HIP_VISIBLE_DEVICES"
                    .into()
            }
            (Api::Hip, _) => format!("the HIP runtime doesn't start ({}); check `rocminfo`", failure.reason),
            (_, 100) => "the CUDA driver finds no device; check `nvidia-smi` and CUDA_VISIBLE_DEVICES".into(),
            (_, 34) => "the CUDA driver (libcuda.so) is the toolkit's stub; take its folder off LD_LIBRARY_PATH".into(),
            _ => format!("the CUDA driver doesn't start ({}); check `nvidia-smi`", failure.reason),
        })
    }

    /// Turns a call's code into a failure. Where both APIs have a code, it means the same.
    fn check(&self, code: c_int) -> Result<(), Failure> {
        let status = match code {
            0 => return Ok(()),
            // Out of memory, or in exclusive use by another process. Points that can never fit were declined earlier.
            2 | 46 => Status::Lost,
            // A block that is too large for the kernel, or that needs too many registers. The context stays usable.
            9 | 701 => Status::Unsupported,
            // An invalid argument.
            1 => Status::Failed,
            // An image or a symbol that can't be loaded.
            200 | 209 | 218 | 221 | 222 | 302 | 303 | 500 => Status::BuildFailed,
            // After 700, 702, 710 and 714 to 719, the GPU is unusable in this process. So it may be after others.
            _ => Status::Crashed,
        };
        let mut text = std::ptr::null();
        // SAFETY: on success the pointer is to a static string.
        let text = unsafe {
            let is_known = RawCalls(self).error_text(code, &raw mut text) == Some(0) && !text.is_null();
            if is_known { CStr::from_ptr(text).to_string_lossy() } else { "unknown".into() }
        };
        Err(Failure::new(status, format!("{} error {code}: {text}", self.api.title())))
    }
}
