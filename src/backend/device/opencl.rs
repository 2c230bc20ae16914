//! OpenCL, loaded at run time.

use std::cell::RefCell;
use std::ptr;
use std::time::Duration;

use opencl3::command_queue::{CL_QUEUE_PROFILING_ENABLE, CommandQueue};
use opencl3::context::Context;
use opencl3::device::{self as cl, CL_DEVICE_TYPE_ALL, CL_DEVICE_TYPE_GPU};
use opencl3::error_codes::{self as code, ClError};
use opencl3::kernel::Kernel;
use opencl3::memory::{Buffer, CL_MEM_READ_WRITE, ClMem};
use opencl3::platform::{Platform, get_platforms};
use opencl3::program::Program;
use opencl3::types::CL_BLOCKING;

use super::protocol::{Api, Array, Binding, DeviceInfo, Geometry, Launch, Probe, Routine};
use super::{Call, Device, Operand, signature};
use crate::backend::compile::worker::{Compile, build_failure};
use crate::backend::worker::serve::Measured;
use crate::host::disk;
use crate::model::{Failure, Status};

const INSTALL: &str =
    "install your GPU's OpenCL driver, or one for the CPU with `apt install pocl-opencl-icd ocl-icd-libopencl1`";

pub struct Opencl {
    info: DeviceInfo,
    device: cl::Device,
    evictor: RefCell<Option<Buffer<u8>>>,
    queue: CommandQueue,
    context: Context,
}

fn failure(error: ClError) -> Failure {
    let status = match error.0 {
        code::CL_INVALID_WORK_GROUP_SIZE
        | code::CL_INVALID_WORK_ITEM_SIZE
        | code::CL_MEM_OBJECT_ALLOCATION_FAILURE
        | code::CL_INVALID_BUFFER_SIZE => Status::Unsupported,
        code::CL_INVALID_ARG_SIZE
        | code::CL_INVALID_ARG_INDEX
        | code::CL_INVALID_ARG_VALUE
        | code::CL_INVALID_KERNEL_ARGS => Status::Failed,
        // Drivers report a kernel's fault under many codes, and the queue is of no use afterwards.
        _ => Status::Crashed,
    };
    Failure::new(status, format!("OpenCL reports {error}"))
}

fn devices() -> Result<Vec<(Platform, cl::Device)>, String> {
    let platforms = get_platforms().map_err(|error| match error.0 {
        code::DLOPEN_RUNTIME_LOAD_FAILED => format!("the OpenCL library (libOpenCL.so) is missing; {INSTALL}"),
        _ => format!("there is no OpenCL platform; {INSTALL}"),
    })?;
    let of_platform = |platform: Platform| {
        platform
            .get_devices(CL_DEVICE_TYPE_ALL)
            .unwrap_or_default()
            .into_iter()
            .map(move |id| (platform, cl::Device::new(id)))
    };
    Some(platforms.into_iter().flat_map(of_platform).collect::<Vec<_>>())
        .filter(|all| !all.is_empty())
        .ok_or(format!("there is no OpenCL device; {INSTALL}"))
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
        problem: None,
    })
}

impl Opencl {
    pub fn probe() -> Probe {
        devices()?
            .iter()
            .enumerate()
            .map(|(index, (platform, device))| describe(index, platform, device).map_err(|error| failure(error).reason))
            .collect()
    }

    pub fn open(index: usize) -> Result<Self, Failure> {
        let (platform, device) = devices()
            .map_err(Failure::failed)?
            .into_iter()
            .nth(index)
            .ok_or_else(|| Failure::failed("the OpenCL device is gone"))?;
        let context = Context::from_device(&device).map_err(failure)?;
        let queue = CommandQueue::create_default(&context, CL_QUEUE_PROFILING_ENABLE).map_err(failure)?;
        Ok(Self {
            info: describe(index, &platform, &device).map_err(failure)?,
            device,
            evictor: RefCell::default(),
            queue,
            context,
        })
    }

    fn options(routine: &Routine) -> String {
        routine.unit.flags.iter().map(String::as_str).chain(["-cl-kernel-arg-info"]).collect::<Vec<_>>().join(" ")
    }

    fn build(&self, mut program: Program, routine: &Routine) -> Result<Program, Failure> {
        match program.build(&[self.device.id()], &Self::options(routine)) {
            Ok(()) => Ok(program),
            Err(error) => Err(build_failure(
                program
                    .get_build_log(self.device.id())
                    .ok()
                    .filter(|log| !log.trim().is_empty())
                    .unwrap_or(error.to_string()),
            )),
        }
    }

    fn build_source(&self, routine: &Routine) -> Result<Program, Failure> {
        self.build(Program::create_from_source(&self.context, &routine.unit.source).map_err(failure)?, routine)
    }

    fn kernels(&self, program: &Program, routine: &Routine) -> Result<Vec<Kernel>, Failure> {
        let kernel = |launch: &Launch| {
            let missing = |_| {
                Failure::new(
                    Status::BuildFailed,
                    format!("the source has no kernel `{}`, only: {}", launch.name, program.kernel_names()),
                )
            };
            let kernel = Kernel::create(program, &launch.name).map_err(missing)?;
            let shared = kernel.get_local_mem_size(self.device.id()).map_err(failure)? + launch.shared_memory;
            let most_threads = kernel.get_work_group_size(self.device.id()).map_err(failure)? as u64;
            if shared > self.info.shared_memory {
                return Err(Failure::unsupported(format!(
                    "it needs {shared} bytes of shared memory, and the device allows {}",
                    self.info.shared_memory
                )));
            }
            if launch.geometry.is_some_and(|geometry| geometry.threads() > most_threads) {
                return Err(Failure::unsupported(format!("this kernel allows only {most_threads} threads in a block")));
            }
            Ok(kernel)
        };
        routine.launches.iter().map(kernel).collect()
    }

    /// PoCL makes machine code only at a kernel's first launch, for that block size, and keeps it in
    /// a cache of its own. So one block is launched on blank data, to get that done ahead.
    fn rehearse(&self, kernel: &Kernel, launch: &Launch, arrays: &[Array]) -> Result<(), Failure> {
        const SMALL_GRID: u64 = 65_535;
        let buffers: Vec<Buffer<u8>> =
            arrays.iter().map(|array| self.allocate(array.bytes() as usize)).collect::<Result<_, _>>()?;
        let operand = |binding| match binding {
            Binding::Array(array) => Operand::Buffer(&buffers[array]),
            Binding::Bits(bits) => Operand::Bits(bits),
            Binding::Pass => Operand::Bits(0),
        };
        // Its code also depends on whether every extent is small.
        let shrink = |Geometry { size, block }| Geometry {
            size: size.map(|extent| if extent < SMALL_GRID { 1 } else { SMALL_GRID + 1 }),
            block,
        };
        let launch = Launch { geometry: launch.geometry.map(shrink), ..launch.clone() };
        self.run(&[Call {
            kernel,
            operands: launch.args.iter().map(|argument| operand(argument.binding)).collect(),
            launch: &launch,
        }])
        .map(drop)
    }

    fn is_pocl(&self) -> bool {
        self.info.arch == "Portable Computing Language" && !self.info.is_gpu
    }
}

impl Compile for Opencl {
    fn compile(&self, routine: &Routine, arrays: &[Array]) -> Result<(), Failure> {
        let program = self.build_source(routine)?;
        let kernels = self
            .kernels(&program, routine)
            .or_else(|failure| if failure.status.is_fault() { Err(failure) } else { Ok(Vec::new()) })?;
        for (kernel, launch) in kernels.iter().zip(&routine.launches) {
            // Dynamic shared memory is the last parameter.
            let count = kernel.num_args().map_err(failure)?.saturating_sub((launch.shared_memory > 0).into());
            let parameter =
                |index| kernel.get_arg_type_name(index).map(|name| signature::from_opencl(&name)).unwrap_or_default();
            signature::check(launch, &(0..count).map(parameter).collect::<Vec<_>>())?;
        }
        // Asking PoCL for a binary would compile a second, slower version. Empty stands for "from source".
        let binary = if self.is_pocl() {
            Vec::new()
        } else {
            program.get_binaries().map_err(failure)?.pop().unwrap_or_default()
        };
        disk::write_atomically(&routine.unit.artifact, &binary).map_err(Failure::failed)?;
        kernels
            .iter()
            .zip(&routine.launches)
            .filter(|_| self.is_pocl())
            .try_for_each(|(kernel, launch)| self.rehearse(kernel, launch, arrays))
    }
}

impl Device for Opencl {
    type Buffer = Buffer<u8>;
    type Kernel = Kernel;

    fn allocate(&self, bytes: usize) -> Result<Buffer<u8>, Failure> {
        // SAFETY: there is no host pointer.
        unsafe { Buffer::create(&self.context, CL_MEM_READ_WRITE, bytes, ptr::null_mut()) }.map_err(failure)
    }

    fn write(&self, buffer: &mut Buffer<u8>, content: &[u8]) -> Result<(), Failure> {
        // SAFETY: the call blocks, and the driver checks the size.
        unsafe { self.queue.enqueue_write_buffer(buffer, CL_BLOCKING, 0, content, &[]) }.map(drop).map_err(failure)
    }

    fn read(&self, buffer: &Buffer<u8>, target: &mut [u8]) -> Result<(), Failure> {
        // SAFETY: as for `write`.
        unsafe { self.queue.enqueue_read_buffer(buffer, CL_BLOCKING, 0, target, &[]) }.map(drop).map_err(failure)
    }

    fn load(&self, routine: &Routine) -> Result<Vec<Kernel>, Failure> {
        let binary = std::fs::read(&routine.unit.artifact).ok().filter(|binary| !binary.is_empty());
        // SAFETY: the device is the context's own.
        let cached = binary.and_then(|binary| {
            unsafe { Program::create_from_binary(&self.context, &[self.device.id()], &[&binary]) }.ok()
        });
        let program = cached
            .and_then(|program| self.build(program, routine).ok())
            .map_or_else(|| self.build_source(routine), Ok)?;
        self.kernels(&program, routine)
    }

    fn run(&self, calls: &[Call<'_, Self>]) -> Result<Duration, Failure> {
        let enqueue = |Call { kernel, launch, operands }: &Call<'_, Self>| {
            let geometry = launch.geometry.unwrap_or(Geometry { size: [1; 3], block: [1; 3] });
            let local = geometry.block.map(|extent| extent as usize);
            let global: [usize; 3] = std::array::from_fn(|axis| geometry.grid()[axis] as usize * local[axis]);
            // SAFETY: the driver copies each argument and checks its size, and the extents have three dimensions.
            unsafe {
                for (index, (operand, argument)) in (0..).zip(operands.iter().zip(&launch.args)) {
                    match (operand, argument.kind.bytes()) {
                        (Operand::Buffer(buffer), _) => kernel.set_arg(index, &buffer.get()),
                        (Operand::Bits(bits), 1) => kernel.set_arg(index, &(*bits as u8)),
                        (Operand::Bits(bits), 2) => kernel.set_arg(index, &(*bits as u16)),
                        (Operand::Bits(bits), 4) => kernel.set_arg(index, &(*bits as u32)),
                        (Operand::Bits(bits), _) => kernel.set_arg(index, bits),
                    }?;
                }
                if launch.shared_memory > 0 {
                    kernel.set_arg_local_buffer(operands.len() as u32, launch.shared_memory as usize)?;
                }
                self.queue.enqueue_nd_range_kernel(kernel.get(), 3, ptr::null(), global.as_ptr(), local.as_ptr(), &[])
            }
        };
        let time = || -> Result<u64, ClError> {
            let events = calls.iter().map(enqueue).collect::<Result<Vec<_>, _>>()?;
            self.queue.finish()?;
            events
                .iter()
                .map(|event| Ok(event.profiling_command_end()?.saturating_sub(event.profiling_command_start()?)))
                .sum()
        };
        time().map(Duration::from_nanos).map_err(failure)
    }

    fn evict_cache(&self) -> Result<(), Failure> {
        // Some drivers tell only the size of the first level.
        let bytes = (self.info.cache as usize * 2).max(128 << 20);
        let mut buffer = self.evictor.take().map_or_else(|| self.allocate(bytes), Ok)?;
        // SAFETY: the range is the buffer's, and the pattern is copied.
        unsafe { self.queue.enqueue_fill_buffer(&mut buffer, &[1; 64], 0, bytes / 64 * 64, &[]) }
            .and_then(|event| event.wait())
            .map_err(failure)?;
        self.evictor.replace(Some(buffer));
        Ok(())
    }

    fn report(&self, kernels: &[Kernel], _: &Routine, measured: &mut Measured) {
        // Once the arguments are set, this counts dynamic shared memory too.
        let shared = kernels.iter().filter_map(|kernel| kernel.get_local_mem_size(self.device.id()).ok()).max();
        shared.into_iter().for_each(|bytes| measured.metrics.set("shared_memory", bytes as f64));
    }
}
