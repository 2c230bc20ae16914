//! A message's memory, the staging buffers between it and MPI, and the test pattern that shows whether it arrived
//! intact.

use runner::internal::mpi::{BenchmarkSpec, MemoryKind};
use runner::internal::{Device, Gpu, GpuBuffer, Memory as HostMemory};
use runner::{Failure, Status};

use crate::rank::{Rank, or_abort};
use crate::transport::{self, Region};

enum Storage {
    Host(HostMemory),
    Device(GpuBuffer),
}

/// The memory of one message, as an application would hold it, with any staging buffers.
pub struct MessageBuffer<'r> {
    /// The application's memory comes first, and the buffer that MPI is given comes last. They may be the same.
    stages: Vec<Storage>,
    gpu: Option<&'r Gpu>,
    bytes: usize,
    /// The last stage.
    pub region: Region,
}

/// The rank's GPU, if the benchmark's messages are in device memory.
pub fn gpu<'r>(rank: &'r Rank, spec: &BenchmarkSpec) -> Result<Option<&'r Gpu>, Failure> {
    (spec.memory == MemoryKind::Device).then(|| rank.gpu(spec.device)).transpose()
}

/// Whether MPI can be given pointers to this GPU's memory, according to the experiment or else to MPI itself.
pub fn is_gpu_aware(spec: &BenchmarkSpec, gpu: Option<&Gpu>) -> Option<bool> {
    spec.cuda_aware.or_else(|| transport::query_gpu_support(gpu?.hardware.api()))
}

/// Where each stage of a buffer is. `staged` adds a stage in the same kind of memory. Device memory needs a last stage
/// on the host, unless MPI is known to be GPU-aware.
pub fn stages(spec: &BenchmarkSpec, gpu: Option<&Gpu>) -> Vec<MemoryKind> {
    let mut stages = vec![spec.memory; 1 + usize::from(spec.staged)];
    if spec.memory == MemoryKind::Device && is_gpu_aware(spec, gpu) != Some(true) {
        stages.push(MemoryKind::Host);
    }
    stages
}

/// Eight bytes of the test pattern. They depend on their position and on `seed`, which identifies the message, so that
/// a lost, shifted or misrouted message is detected.
fn word(index: usize, seed: usize) -> [u8; 8] {
    ((index + 1 + (seed << 40)) as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15).to_be_bytes()
}

pub fn write_pattern(bytes: &mut [u8], seed: usize) {
    let (words, rest) = bytes.as_chunks_mut();
    words.iter_mut().enumerate().for_each(|(index, target)| *target = word(index, seed));
    rest.copy_from_slice(&word(words.len(), seed)[..rest.len()]);
}

pub fn check_pattern(actual: &[u8], seed: usize) -> Result<(), Failure> {
    let (words, rest) = actual.as_chunks();
    let in_rest = || (*rest != word(words.len(), seed)[..rest.len()]).then_some(words.len());
    let changed = words.iter().enumerate().position(|(index, actual)| *actual != word(index, seed)).or_else(in_rest);
    changed.map_or(Ok(()), |index| Err(mismatch(index * 8)))
}

pub fn mismatch(byte: usize) -> Failure {
    Failure::new(Status::Wrong, format!("the payload arrived changed, near byte {byte}"))
}

impl<'r> MessageBuffer<'r> {
    /// Allocates the stages, and has `fill` write the content. Every page is touched here, before anything is timed.
    pub fn new(
        rank: &'r Rank,
        spec: &BenchmarkSpec,
        bytes: usize,
        fill: impl FnOnce(&mut [u8]),
    ) -> Result<Self, Failure> {
        let gpu = gpu(rank, spec)?;
        let mut content = HostMemory::page_aligned(bytes)?;
        fill(&mut content);
        let allocate = |kind| match gpu.filter(|_| kind == MemoryKind::Device) {
            Some(gpu) => {
                let mut buffer = gpu.allocate(bytes.max(1))?;
                // MPI may read this buffer directly, and knows nothing of a copy that is still under way.
                gpu.write(&mut buffer, &content).and_then(|()| gpu.synchronize()).map(|()| Storage::Device(buffer))
            }
            None => HostMemory::page_aligned(bytes).map(Storage::Host),
        };
        // In host memory, `content` itself becomes the first stage.
        let others = stages(spec, gpu).into_iter().skip(usize::from(gpu.is_none()));
        let mut stages = others.map(allocate).collect::<Result<Vec<_>, _>>()?;
        if gpu.is_none() {
            stages.insert(0, Storage::Host(content));
        }
        let last = stages.len() - 1;
        let address = match &mut stages[last] {
            Storage::Host(memory) => memory.as_raw().cast(),
            Storage::Device(buffer) => buffer.address(),
        };
        let mut buffer = Self { region: Region::new(address, bytes), stages, gpu, bytes };
        buffer.pack();
        Ok(buffer)
    }

    /// Copies the application's memory through the stages to where MPI reads it.
    #[inline]
    pub fn pack(&mut self) {
        (1..self.stages.len()).for_each(|stage| self.copy(stage - 1, stage));
    }

    /// Copies what MPI wrote back through the stages to the application's memory.
    #[inline]
    pub fn unpack(&mut self) {
        (1..self.stages.len()).rev().for_each(|stage| self.copy(stage, stage - 1));
    }

    fn copy(&mut self, from: usize, to: usize) {
        let copied = match (self.stages.get_disjoint_mut([from, to]), self.gpu) {
            (Ok([Storage::Host(from), Storage::Host(to)]), _) => return to.copy_from_slice(from),
            (Ok([Storage::Host(from), Storage::Device(to)]), Some(gpu)) => {
                gpu.write(to, from).and_then(|()| gpu.synchronize())
            }
            (Ok([Storage::Device(from), Storage::Host(to)]), Some(gpu)) => gpu.read(from, to),
            (Ok([Storage::Device(from), Storage::Device(to)]), Some(gpu)) => {
                gpu.copy(from, to, self.bytes).and_then(|()| gpu.synchronize())
            }
            _ => Ok(()),
        };
        or_abort(copied);
    }

    /// Runs `check` on the application's memory, or on a copy if that is on the device.
    pub fn verify(&self, check: impl FnOnce(&[u8]) -> Result<(), Failure>) -> Result<(), Failure> {
        match (&self.stages[0], self.gpu) {
            (Storage::Host(memory), _) => check(memory),
            (Storage::Device(buffer), gpu) => {
                let mut copy = vec![0; self.bytes];
                gpu.map(|gpu| gpu.read(buffer, &mut copy)).transpose()?;
                check(&copy)
            }
        }
    }
}
