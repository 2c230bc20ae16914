//! The CPU as a device. It loads a C kernel from a shared library, and runs its blocks on a Rayon thread pool.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};
use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use super::interface::read_artifact;
use super::memory::Memory;
use super::process_state::{self, FloatEnvironment, ProcessState};
use super::protocol::{Geometry, Routine};
use super::{Call, Device, Operand};
use crate::model::{Failure, Status};

/// The stack of each thread. It is large because kernels keep whole tiles on it.
const STACK_BYTES: usize = 256 << 20;

/// The C type `runner_block`: the start and the end of a block along x, y and z.
type Block = [i64; 6];
/// The function that `compile` generates for each launch. It takes the address of each argument, and a block.
type EntryPoint = unsafe extern "C" fn(*const usize, *const Block);

pub struct Cpu {
    pool: ThreadPool,
    eviction_buffer: RefCell<Vec<u64>>,
    initial_state: ProcessState,
}

/// An array that kernels work on.
///
/// Kernels write to buffers through shared references, since one call may name a buffer twice. So this type isn't
/// `Sync`, and it never gives out a slice that a kernel could change while it is borrowed.
pub struct CpuBuffer(RefCell<Memory>);

impl CpuBuffer {
    /// A pointer to the content, which is valid for reads and writes until the buffer is dropped.
    pub fn as_raw(&self) -> *mut [u8] {
        self.0.borrow_mut().as_raw()
    }
}

pub struct CpuKernel {
    entry: EntryPoint,
    _library: Rc<Library>,
}

impl Cpu {
    pub fn new(threads: usize) -> Result<Self, Failure> {
        let pool =
            ThreadPoolBuilder::new().num_threads(threads).stack_size(STACK_BYTES).build().map_err(Failure::failed)?;
        Ok(Self { pool, eviction_buffer: RefCell::default(), initial_state: ProcessState::save() })
    }

    /// Runs `work` in the thread pool that kernels run in, and returns how long it took.
    pub fn time(&self, work: impl FnOnce() + Send) -> Duration {
        self.pool.install(|| {
            let started = Instant::now();
            work();
            started.elapsed()
        })
    }

    fn copy(&self, target: &mut [u8], source: &[u8]) {
        const CHUNK: usize = 1 << 20;
        let chunks = target.par_chunks_mut(CHUNK).zip(source.par_chunks(CHUNK));
        self.pool.install(|| chunks.for_each(|(target, source)| target.copy_from_slice(source)));
    }
}

impl Device for Cpu {
    type Buffer = CpuBuffer;
    type Kernel = CpuKernel;

    fn allocate(&self, bytes: usize) -> Result<CpuBuffer, Failure> {
        Ok(CpuBuffer(Memory::zeroed(bytes)?.into()))
    }

    fn write(&self, buffer: &mut CpuBuffer, content: &[u8]) -> Result<(), Failure> {
        self.copy(buffer.0.get_mut(), content);
        Ok(())
    }

    fn read(&self, buffer: &CpuBuffer, target: &mut [u8]) -> Result<(), Failure> {
        self.copy(target, &buffer.0.borrow());
        Ok(())
    }

    fn load(&self, routine: &Routine) -> Result<Vec<CpuKernel>, Failure> {
        read_artifact(routine)?;
        let load_failure = |error: libloading::Error| {
            let reason = std::error::Error::source(&error).map_or(error.to_string(), ToString::to_string);
            Failure::new(Status::BuildFailed, reason)
        };
        let floats = FloatEnvironment::of_this_thread();
        // SAFETY: loading runs the user's code, which is what this worker process is for.
        let library = unsafe { Library::open(Some(&routine.unit.artifact), RTLD_NOW | RTLD_LOCAL) };
        // A library that was linked with `-ffast-math` makes the thread that loads it flush subnormals to zero.
        floats.restore();
        let library = Rc::new(library.map_err(load_failure)?);
        if process_state::find_openmp(&library) {
            // The runtime's functions are called between samples, so it must stay loaded.
            std::mem::forget(Rc::clone(&library));
        }
        let kernel = |index| {
            // SAFETY: runner generated the entry points with this type, and the kernel keeps the library loaded.
            let entry = unsafe { library.get::<EntryPoint>(format!("runner_entry_{index}").as_str()) };
            Ok(CpuKernel { entry: *entry.map_err(load_failure)?, _library: Rc::clone(&library) })
        };
        (0..routine.launches.len()).map(kernel).collect()
    }

    fn run(&self, calls: &[Call<'_, Self>]) -> Result<Duration, Failure> {
        // Addresses are passed as integers, because pointers can't be sent to the pool's threads.
        let address = |operand: &Operand<'_, Self>| match operand {
            Operand::Buffer(buffer) => buffer.as_raw().cast::<u8>().expose_provenance(),
            Operand::Bits(bits) => std::ptr::from_ref(bits).expose_provenance(),
            Operand::Bytes(bytes) => bytes.as_ptr().expose_provenance(),
        };
        let calls: Vec<(EntryPoint, Option<Geometry>, Vec<usize>)> = calls
            .iter()
            .map(|call| (call.kernel.entry, call.launch.geometry, call.operands.iter().map(address).collect()))
            .collect();
        Ok(self.time(|| {
            for (entry, geometry, arguments) in &calls {
                // SAFETY: the arguments outlive the call, and no slice of a buffer is alive. The kernel itself is the
                // user's code and may do anything, which is why it runs in a worker process.
                let run = |block: Block| unsafe { entry(arguments.as_ptr(), &raw const block) };
                match geometry {
                    Some(geometry) => (0..geometry.grid().iter().product::<u64>() as usize)
                        .into_par_iter()
                        .for_each(|index| run(block(geometry, index as u64))),
                    None => run([0; 6]),
                }
            }
        }))
    }

    fn evict_cache(&self) -> Result<(), Failure> {
        let mut words = self.eviction_buffer.borrow_mut();
        words.resize(crate::host::cache_bytes() as usize * 2 / 8, 0);
        let chunks = words.par_chunks_mut(1 << 14);
        self.pool.install(|| chunks.for_each(|chunk| chunk.iter_mut().for_each(|word| *word = word.wrapping_add(1))));
        Ok(())
    }

    fn was_overrun(&self, buffer: &CpuBuffer) -> Result<bool, Failure> {
        Ok(buffer.0.borrow_mut().reset_canaries())
    }

    fn restore_process(&self) {
        self.initial_state.restore(&self.pool);
    }
}

/// The bounds of the block with this index, clipped to the launch's size. Blocks are numbered with x varying fastest.
fn block(geometry: &Geometry, mut index: u64) -> Block {
    let mut bounds = [0; 6];
    for (axis, count) in geometry.grid().into_iter().enumerate() {
        let start = index % count * geometry.block[axis];
        (bounds[2 * axis], bounds[2 * axis + 1]) =
            (start as i64, start.saturating_add(geometry.block[axis]).min(geometry.size[axis]) as i64);
        index /= count;
    }
    bounds
}
