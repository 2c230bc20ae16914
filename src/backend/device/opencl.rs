//! OpenCL as a device and a compiler. The OpenCL library is loaded at run time.

use std::cell::RefCell;
use std::ptr;
use std::time::Duration;

use opencl3::command_queue::{CL_QUEUE_PROFILING_ENABLE, CommandQueue};
use opencl3::context::Context;
use opencl3::device::{self as cl, CL_DEVICE_TYPE_ALL, CL_DEVICE_TYPE_GPU};
use opencl3::error_codes::{self as code, ClError};
use opencl3::kernel::{Kernel, set_kernel_arg};
use opencl3::memory::{Buffer, CL_MEM_READ_WRITE, ClMem};
use opencl3::platform::{Platform, get_platforms};
use opencl3::program::{CL_PROGRAM_BINARIES, Program, get_program_info, link_program, release_program};
use opencl3::types::CL_BLOCKING;

use super::interface::{CANARIES, build_failure, read_artifact};
use super::protocol::{Api, DeviceInfo, DeviceProbe, Geometry, KernelLaunch, Routine};
use super::{Call, Compile, Device, Operand, artifact, signature};
use crate::backend::worker::serve::WorkerReading;
use crate::model::{Failure, Key, Status};

const INSTALL_HINT: &str =
    "install your GPU's OpenCL driver, or one for the CPU with `apt install pocl-opencl-icd ocl-icd-libopencl1`";
/// Its PCI vendor id.
const NVIDIA: u32 = 0x10de;

pub struct Opencl {
    info: DeviceInfo,
    device: cl::Device,
    eviction_buffer: RefCell<Option<OpenclBuffer>>,
    queue: CommandQueue,
    context: Context,
}

/// An array in device memory.
pub struct OpenclBuffer {
    data: Buffer<u8>,
    /// The allocation that `data` is the middle of, and the offsets of the canaries in it.
    surroundings: Option<(RefCell<Buffer<u8>>, [usize; 2])>,
}

fn failure(error: ClError) -> Failure {
    let status = match error.0 {
        code::CL_INVALID_WORK_GROUP_SIZE | code::CL_INVALID_WORK_ITEM_SIZE | code::CL_INVALID_BUFFER_SIZE => {
            Status::Unsupported
        }
        // Points that can never fit were declined earlier.
        code::CL_MEM_OBJECT_ALLOCATION_FAILURE | code::CL_OUT_OF_HOST_MEMORY | code::CL_DEVICE_NOT_AVAILABLE => {
            Status::Lost
        }
        code::CL_INVALID_ARG_SIZE
        | code::CL_INVALID_ARG_INDEX
        | code::CL_INVALID_ARG_VALUE
        | code::CL_INVALID_KERNEL_ARGS => Status::Failed,
        // Drivers report a kernel's crash under many different codes, and the queue is unusable afterwards.
        _ => Status::Crashed,
    };
    Failure::new(status, format!("OpenCL reports {error}"))
}

/// The failure of a call that only allocates. There, a lack of resources can't stand for a kernel's crash.
fn allocation_failure(error: ClError) -> Failure {
    let is_short = error.0 == code::CL_OUT_OF_RESOURCES;
    let failure = failure(error);
    if is_short { Failure { status: Status::Lost, ..failure } } else { failure }
}

/// Every device of every platform. A device's position in this list is its index.
fn devices() -> Result<Vec<(Platform, cl::Device)>, String> {
    let platforms = get_platforms().map_err(|error| match error.0 {
        code::DLOPEN_RUNTIME_LOAD_FAILED => format!("the OpenCL library (libOpenCL.so) is missing; {INSTALL_HINT}"),
        _ => format!("there is no OpenCL platform; {INSTALL_HINT}"),
    })?;
    let mut devices = Vec::new();
    for platform in platforms {
        let ids = platform.get_devices(CL_DEVICE_TYPE_ALL).unwrap_or_default();
        devices.extend(ids.into_iter().map(|id| (platform, cl::Device::new(id))));
    }
    if devices.is_empty() { Err(format!("there is no OpenCL device; {INSTALL_HINT}")) } else { Ok(devices) }
}

fn describe(index: usize, platform: &Platform, device: &cl::Device) -> Result<DeviceInfo, ClError> {
    let extents = device.max_work_item_sizes()?;
    Ok(DeviceInfo {
        api: Api::Opencl,
        index,
        name: device.name()?.trim().into(),
        arch: platform.name()?,
        software: format!("{}, driver {}", device.version()?.trim(), device.driver_version()?),
        is_gpu: device.dev_type()? & CL_DEVICE_TYPE_GPU != 0,
        units: device.max_compute_units()?.into(),
        memory: device.global_mem_size()?,
        max_threads: device.max_work_group_size()? as u64,
        max_block: std::array::from_fn(|axis| extents.get(axis).map_or(1, |extent| *extent as u64)),
        shared_memory: device.local_mem_size()?,
        max_grid: [u32::MAX.into(); 3],
        cache: device.global_mem_cache_size()?,
        unusable_reason: None,
        warp_size: None,
    })
}

impl Opencl {
    pub fn probe() -> DeviceProbe {
        let infos = (0..).zip(devices()?).map(|(index, (platform, device))| describe(index, &platform, &device));
        infos.collect::<Result<_, _>>().map_err(|error| failure(error).reason)
    }

    pub fn open(index: usize) -> Result<Self, Failure> {
        let devices = devices().map_err(Failure::failed)?;
        let (platform, device) = *devices.get(index).ok_or_else(|| Failure::failed("the OpenCL device is gone"))?;
        let context = Context::from_device(&device).map_err(allocation_failure)?;
        let queue = CommandQueue::create_default(&context, CL_QUEUE_PROFILING_ENABLE).map_err(allocation_failure)?;
        let info = describe(index, &platform, &device).map_err(failure)?;
        Ok(Self { info, device, eviction_buffer: RefCell::default(), queue, context })
    }

    fn build(&self, mut program: Program, routine: &Routine) -> Result<Program, Failure> {
        // The last option makes the kernels' signatures available.
        let options: Vec<&str> = routine.unit.flags.iter().map(String::as_str).chain(["-cl-kernel-arg-info"]).collect();
        let Err(error) = program.build(&[self.device.id()], &options.join(" ")) else { return Ok(program) };
        let log = program.get_build_log(self.device.id()).ok().filter(|log| !log.trim().is_empty());
        Err(build_failure(log.unwrap_or(error.to_string())))
    }

    fn build_source(&self, routine: &Routine) -> Result<Program, Failure> {
        self.build(Program::create_from_source(&self.context, &routine.unit.source).map_err(failure)?, routine)
    }

    /// Creates the kernel for each launch. One that exceeds the device's limits is `unsupported`.
    fn kernels(&self, program: &Program, routine: &Routine) -> Result<Vec<Kernel>, Failure> {
        let kernel = |launch: &KernelLaunch| {
            let kernel = Kernel::create(program, &launch.name).map_err(|_| {
                let reason = format!("the source has no kernel `{}`, only: {}", launch.name, program.kernel_names());
                Failure::new(Status::BuildFailed, reason)
            })?;
            let shared = kernel.get_local_mem_size(self.device.id()).map_err(failure)? + launch.shared_memory;
            let max_threads = kernel.get_work_group_size(self.device.id()).map_err(failure)? as u64;
            let limit = self.info.shared_memory;
            if shared > limit {
                let reason = format!("it needs {shared} bytes of shared memory, and the device allows {limit}");
                return Err(Failure::unsupported(reason));
            }
            if !self.is_nvidia() && launch.geometry.is_some_and(|geometry| geometry.threads() > max_threads) {
                return Err(Failure::unsupported(format!("this kernel allows only {max_threads} threads in a block")));
            }
            Ok(kernel)
        };
        routine.launches.iter().map(kernel).collect()
    }

    /// Makes PoCL generate a kernel's machine code now, during the parallel build.
    ///
    /// PoCL generates code only at a kernel's first launch, specialised for the block size, and keeps it in a cache of
    /// its own. So this launches a minimal grid on uninitialised buffers. The code also depends on whether each extent
    /// of the grid is small, so a large extent has to stay large.
    fn warm_pocl_cache(&self, kernel: &Kernel, launch: &KernelLaunch, array_bytes: &[u64]) -> Result<(), Failure> {
        const SMALL_GRID: u64 = 65_535;
        let buffers = array_bytes.iter().map(|bytes| self.allocate(*bytes as usize)).collect::<Result<Vec<_>, _>>()?;
        let mut launch = launch.clone();
        if let Some(Geometry { size, .. }) = &mut launch.geometry {
            *size = size.map(|extent| if extent < SMALL_GRID { 1 } else { SMALL_GRID + 1 });
        }
        self.run(&[Call::new(kernel, &launch, 0, |array| &buffers[array])]).map(drop)
    }

    /// A hash of the optimised LLVM bitcode that PoCL makes of a source. That is linked as a library, because an object
    /// holds the name of a temporary file.
    fn pocl_code_hash(&self, routine: &Routine) -> Option<Vec<u8>> {
        let (mut object, devices) =
            (Program::create_from_source(&self.context, &routine.unit.source).ok()?, [self.device.id()]);
        object.compile(&devices, &routine.unit.flags.join(" "), &[], &[]).ok()?;
        // SAFETY: the device and the object belong to the context, and the library is released once.
        let binaries: Vec<Vec<u8>> = unsafe {
            let library =
                link_program(self.context.get(), &devices, c"-create-library", &[object.get()], None, ptr::null_mut())
                    .ok()?;
            let binaries = get_program_info(library, CL_PROGRAM_BINARIES);
            release_program(library).and(binaries).ok()?.into()
        };
        // PoCL's own header, which has a hash of the source, ends where the bitcode's magic number is.
        let start = binaries.first()?.windows(4).position(|bytes| bytes == b"BC\xc0\xde")?;
        Some(Key::of_bytes(&binaries[0][start..]).to_string().into())
    }

    fn write_canaries(&self, buffer: &OpenclBuffer) -> Result<(), ClError> {
        let Some((whole, offsets)) = &buffer.surroundings else { return Ok(()) };
        let whole = &mut *whole.borrow_mut();
        // SAFETY: the call blocks, and the driver checks the range.
        let write = |at: &usize| unsafe { self.queue.enqueue_write_buffer(whole, CL_BLOCKING, *at, &CANARIES, &[]) };
        offsets.iter().map(write).try_for_each(|written| written.map(drop))
    }

    /// NVIDIA's driver may report a limit of 256 threads for a kernel that runs with more, so only a launch tells.
    fn is_nvidia(&self) -> bool {
        self.device.vendor_id().is_ok_and(|vendor| vendor == NVIDIA)
    }

    /// The failure of a launch that the driver refused. NVIDIA's says "out of resources" of a block that needs too many
    /// registers, but also after a crash. Only after a crash is the queue unusable.
    fn refusal(&self, error: ClError) -> Failure {
        match error.0 == code::CL_OUT_OF_RESOURCES && self.is_nvidia() && self.queue.finish().is_ok() {
            true => Failure::unsupported("this kernel needs too many registers for a block of this size"),
            false => failure(error),
        }
    }

    /// Whether this is the CPU device of PoCL, the Portable Computing Language.
    fn is_pocl(&self) -> bool {
        self.info.arch == "Portable Computing Language" && !self.info.is_gpu
    }
}

impl Compile for Opencl {
    fn compile(&self, routine: &Routine, array_bytes: &[u64]) -> Result<(), Failure> {
        let write = |code: Option<Vec<u8>>| artifact::write(&routine.unit.artifact, &code.unwrap_or_default());
        if self.is_pocl() && routine.launches.is_empty() {
            return write(self.pocl_code_hash(routine)).map_err(Failure::failed);
        }
        let program = self.build_source(routine)?;
        // A kernel that exceeds the device's limits isn't a build failure. It is declined when it is loaded.
        let kernels = self
            .kernels(&program, routine)
            .or_else(|failure| if failure.status.is_fault() { Err(failure) } else { Ok(Vec::new()) })?;
        for (kernel, launch) in kernels.iter().zip(&routine.launches) {
            // Dynamic shared memory is passed as one more parameter, after the launch's arguments.
            let count = kernel.num_args().map_err(failure)?.saturating_sub((launch.shared_memory > 0).into());
            let parameter =
                |index| kernel.get_arg_type_name(index).map(|name| signature::from_opencl(&name)).unwrap_or_default();
            signature::check(launch, &(0..count).map(parameter).collect::<Vec<_>>())?;
        }
        // Asking PoCL for a binary would make it compile a second, slower version. So `load` builds from source there,
        // and the artifact is empty.
        let binary = if self.is_pocl() { None } else { program.get_binaries().map_err(failure)?.pop() };
        write(binary).map_err(Failure::failed)?;
        for (kernel, launch) in kernels.iter().zip(&routine.launches).filter(|_| self.is_pocl()) {
            self.warm_pocl_cache(kernel, launch, array_bytes)?;
        }
        Ok(())
    }
}

impl Device for Opencl {
    type Buffer = OpenclBuffer;
    type Kernel = Kernel;

    fn allocate(&self, bytes: usize) -> Result<OpenclBuffer, Failure> {
        // SAFETY: there is no host pointer.
        let create = |bytes| unsafe { Buffer::create(&self.context, CL_MEM_READ_WRITE, bytes, ptr::null_mut()) };
        let allocate = || {
            let padded = bytes + 2 * CANARIES.len();
            if padded as u64 > self.device.max_mem_alloc_size()? {
                return Ok(OpenclBuffer { data: create(bytes)?, surroundings: None });
            }
            let whole: Buffer<u8> = create(padded)?;
            // SAFETY: the driver checks the range and its alignment.
            let data = unsafe { whole.create_sub_buffer(CL_MEM_READ_WRITE, CANARIES.len(), bytes) }?;
            let buffer = OpenclBuffer { data, surroundings: Some((whole.into(), [0, CANARIES.len() + bytes])) };
            self.write_canaries(&buffer).map(|()| buffer)
        };
        allocate().map_err(allocation_failure)
    }

    fn write(&self, buffer: &mut OpenclBuffer, content: &[u8]) -> Result<(), Failure> {
        // SAFETY: the call blocks, and the driver checks the size.
        unsafe { self.queue.enqueue_write_buffer(&mut buffer.data, CL_BLOCKING, 0, content, &[]) }
            .map(drop)
            .map_err(failure)
    }

    fn read(&self, buffer: &OpenclBuffer, target: &mut [u8]) -> Result<(), Failure> {
        // SAFETY: as for `write`.
        unsafe { self.queue.enqueue_read_buffer(&buffer.data, CL_BLOCKING, 0, target, &[]) }.map(drop).map_err(failure)
    }

    fn load(&self, routine: &Routine) -> Result<Vec<Kernel>, Failure> {
        let binary = read_artifact(routine).ok().filter(|binary| !binary.is_empty() && !self.is_pocl());
        let cached = binary.and_then(|binary| {
            // SAFETY: the device belongs to the context.
            let program = unsafe { Program::create_from_binary(&self.context, &[self.device.id()], &[&binary]) };
            self.build(program.ok()?, routine).ok()
        });
        self.kernels(&cached.map_or_else(|| self.build_source(routine), Ok)?, routine)
    }

    fn run(&self, calls: &[Call<'_, Self>]) -> Result<Duration, Failure> {
        let enqueue = |Call { kernel, launch, operands }: &Call<'_, Self>| {
            let geometry = launch.geometry.unwrap_or(Geometry::SINGLE);
            let local = geometry.block.map(|extent| extent as usize);
            let global: [usize; 3] = std::array::from_fn(|axis| geometry.grid()[axis] as usize * local[axis]);
            // SAFETY: the driver copies each argument and checks its size, and the extents have three dimensions.
            unsafe {
                for (index, (operand, argument)) in (0..).zip(operands.iter().zip(&launch.args)) {
                    match (operand, argument.kind.bytes()) {
                        (Operand::Buffer(buffer), _) => kernel.set_arg(index, &buffer.data.get()),
                        (Operand::Bits(bits), 1) => kernel.set_arg(index, &(*bits as u8)),
                        (Operand::Bits(bits), 2) => kernel.set_arg(index, &(*bits as u16)),
                        (Operand::Bits(bits), 4) => kernel.set_arg(index, &(*bits as u32)),
                        (Operand::Bits(bits), _) => kernel.set_arg(index, bits),
                        (Operand::Bytes(bytes), _) => {
                            set_kernel_arg(kernel.get(), index, bytes.len(), bytes.as_ptr().cast()).map_err(ClError)
                        }
                    }?;
                }
                if launch.shared_memory > 0 {
                    kernel.set_arg_local_buffer(operands.len() as u32, launch.shared_memory as usize)?;
                }
                self.queue.enqueue_nd_range_kernel(kernel.get(), 3, ptr::null(), global.as_ptr(), local.as_ptr(), &[])
            }
        };
        let events = calls.iter().map(enqueue).collect::<Result<Vec<_>, _>>().map_err(|error| self.refusal(error))?;
        let time = || -> Result<u64, ClError> {
            self.queue.finish()?;
            events.iter().map(|it| Ok(it.profiling_command_end()?.saturating_sub(it.profiling_command_start()?))).sum()
        };
        time().map(Duration::from_nanos).map_err(failure)
    }

    fn evict_cache(&self) -> Result<(), Failure> {
        // Some drivers report only the size of the first-level cache, hence the lower bound.
        let bytes = (self.info.cache as usize * 2).max(128 << 20);
        let mut buffer = self.eviction_buffer.take().map_or_else(|| self.allocate(bytes), Ok)?;
        // SAFETY: the range is the buffer's, and the pattern is copied.
        unsafe { self.queue.enqueue_fill_buffer(&mut buffer.data, &[1; 64], 0, bytes / 64 * 64, &[]) }
            .and_then(|event| event.wait())
            .map_err(failure)?;
        self.eviction_buffer.replace(Some(buffer));
        Ok(())
    }

    fn was_overrun(&self, buffer: &OpenclBuffer) -> Result<bool, Failure> {
        let Some((whole, offsets)) = &buffer.surroundings else { return Ok(false) };
        let mut found = CANARIES;
        for offset in offsets {
            // SAFETY: as for `write`.
            unsafe { self.queue.enqueue_read_buffer(&whole.borrow(), CL_BLOCKING, *offset, &mut found, &[]) }
                .map_err(failure)?;
            if found != CANARIES {
                return self.write_canaries(buffer).map(|()| true).map_err(failure);
            }
        }
        Ok(false)
    }

    fn add_metrics(&self, kernels: &[Kernel], _: &Routine, measured: &mut WorkerReading) {
        // The arguments have been set by now, so this includes dynamic shared memory.
        let shared = kernels.iter().filter_map(|kernel| kernel.get_local_mem_size(self.device.id()).ok()).max();
        shared.into_iter().for_each(|bytes| measured.metrics.set("shared_memory", bytes as f64));
    }
}
