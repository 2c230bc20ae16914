//! Runs the blocks of a compiled C kernel on Rayon's threads.

use std::cell::RefCell;
use std::ffi::c_void;
use std::sync::Arc;
use std::time::{Duration, Instant};

use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};
use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use super::memory::Memory;
use super::protocol::{Geometry, Routine};
use super::{Call, Device, Operand};
use crate::model::{Failure, Status};

/// Kernels keep whole tiles on the stack.
const STACK: usize = 256 << 20;

/// `runner_block`: the start and the end along x, y and z.
type Block = [i64; 6];
type Entry = unsafe extern "C" fn(*const usize, *const Block);

pub struct Cpu {
    pool: ThreadPool,
    evictor: RefCell<Vec<u64>>,
}

pub struct Kernel {
    entry: Entry,
    _library: Arc<Library>,
}

impl Cpu {
    pub fn new(threads: usize) -> Result<Self, Failure> {
        let pool = ThreadPoolBuilder::new().num_threads(threads).stack_size(STACK).build().map_err(Failure::failed)?;
        Ok(Self { pool, evictor: RefCell::default() })
    }

    /// Times work on the threads that kernels run on.
    pub fn time(&self, work: impl FnOnce() + Send) -> Duration {
        self.pool.install(|| {
            let started = Instant::now();
            work();
            started.elapsed()
        })
    }

    fn copy(&self, target: &mut [u8], source: &[u8]) {
        const CHUNK: usize = 1 << 20;
        self.pool.install(|| {
            target
                .par_chunks_mut(CHUNK)
                .zip(source.par_chunks(CHUNK))
                .for_each(|(target, source)| target.copy_from_slice(source))
        });
    }
}

impl Device for Cpu {
    type Buffer = Memory;
    type Kernel = Kernel;

    fn allocate(&self, bytes: usize) -> Result<Memory, Failure> {
        Memory::zeroed(bytes)
    }

    fn write(&self, buffer: &mut Memory, content: &[u8]) -> Result<(), Failure> {
        self.copy(buffer, content);
        Ok(())
    }

    fn read(&self, buffer: &Memory, target: &mut [u8]) -> Result<(), Failure> {
        self.copy(target, buffer);
        Ok(())
    }

    fn load(&self, routine: &Routine) -> Result<Vec<Kernel>, Failure> {
        let unloadable = |error: libloading::Error| {
            // Should the cached file be damaged, the next run compiles it again.
            drop(std::fs::remove_file(&routine.unit.artifact));
            Failure::new(
                Status::BuildFailed,
                std::error::Error::source(&error).map_or(error.to_string(), ToString::to_string),
            )
        };
        // SAFETY: running the user's code is this process's purpose, and the compiler backend wrote the entry points.
        unsafe {
            let library =
                Arc::new(Library::open(Some(&routine.unit.artifact), RTLD_NOW | RTLD_LOCAL).map_err(unloadable)?);
            let kernel = |index| {
                Ok(Kernel {
                    entry: *library.get::<Entry>(format!("runner_entry_{index}").as_str()).map_err(unloadable)?,
                    _library: Arc::clone(&library),
                })
            };
            (0..routine.launches.len()).map(kernel).collect()
        }
    }

    fn run(&self, calls: &[Call<'_, Self>]) -> Result<Duration, Failure> {
        let address = |operand: &Operand<'_, Self>| match operand {
            Operand::Buffer(memory) => memory.pointer().expose_provenance(),
            Operand::Bits(bits) => std::ptr::from_ref(bits).cast::<c_void>().expose_provenance(),
        };
        let calls: Vec<(Entry, Option<Geometry>, Vec<usize>)> = calls
            .iter()
            .map(|call| (call.kernel.entry, call.launch.geometry, call.operands.iter().map(address).collect()))
            .collect();
        Ok(self.time(|| {
            for (entry, geometry, arguments) in &calls {
                // SAFETY: the arguments outlive the call. The rest is the kernel's affair, and costs only this process.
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
        let mut words = self.evictor.borrow_mut();
        words.resize(crate::host::cache_bytes() as usize * 2 / 8, 0);
        let words: &mut [u64] = &mut words;
        self.pool.install(|| {
            words
                .par_chunks_mut(1 << 14)
                .for_each(|chunk| chunk.iter_mut().for_each(|word| *word = word.wrapping_add(1)))
        });
        Ok(())
    }

    fn was_overrun(&self, buffer: &Memory) -> bool {
        buffer.mend_canaries()
    }
}

/// The block at `index`, x varying fastest, clipped to the problem.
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
