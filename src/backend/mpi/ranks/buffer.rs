//! A message's memory, with the buffers that it passes through on its way to and from MPI.

use runner::internal::mpi::{Memory as Place, Spec};
use runner::internal::{Cuda, CudaBuffer, Device, Memory};
use runner::{Failure, Status};

use crate::order::{Rank, or_quit};
use crate::wire::Span;

enum Storage {
    Host(Memory),
    Device(CudaBuffer),
}

pub struct Buffer<'r> {
    /// The user's memory first, and last what MPI is given.
    chain: Vec<Storage>,
    gpu: Option<&'r Cuda>,
    bytes: usize,
    pub span: Span,
}

/// Whether each link of a buffer's chain is on the device.
pub fn route(spec: &Spec, is_cuda_aware: bool) -> Vec<bool> {
    let on_device = spec.memory == Place::Device;
    [Some(on_device), spec.staged.then_some(on_device), (on_device && !is_cuda_aware).then_some(false)]
        .into_iter()
        .flatten()
        .collect()
}

/// Depends on its place and on `mark`, so that a lost, shifted or misrouted message shows.
fn word(index: usize, mark: usize) -> [u8; 8] {
    ((index + 1 + (mark << 40)) as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15).to_be_bytes()
}

pub fn write_pattern(bytes: &mut [u8], mark: usize) {
    let (words, rest) = bytes.as_chunks_mut();
    words.iter_mut().enumerate().for_each(|(index, target)| *target = word(index, mark));
    rest.copy_from_slice(&word(words.len(), mark)[..rest.len()]);
}

pub fn check_pattern(found: &[u8], mark: usize) -> Result<(), Failure> {
    let (words, rest) = found.as_chunks();
    let in_rest = || (*rest != word(words.len(), mark)[..rest.len()]).then_some(words.len());
    let changed = words.iter().enumerate().position(|(index, found)| *found != word(index, mark)).or_else(in_rest);
    changed.map_or(Ok(()), |index| Err(mismatch(index * 8)))
}

pub fn mismatch(byte: usize) -> Failure {
    Failure::new(Status::Wrong, format!("the payload arrived changed, near byte {byte}"))
}

impl<'r> Buffer<'r> {
    /// `fill` writes the user's memory. Every page is touched before anything is timed.
    pub fn new(rank: &'r Rank, spec: &Spec, bytes: usize, fill: impl FnOnce(&mut [u8])) -> Result<Self, Failure> {
        let gpu = (spec.memory == Place::Device).then(|| rank.gpu()).transpose()?;
        let mut content = Memory::page_aligned(bytes)?;
        fill(&mut content);
        let storage = |on_device: bool| match gpu.filter(|_| on_device) {
            Some(gpu) => gpu
                .allocate(bytes.max(1))
                .and_then(|mut buffer| gpu.write(&mut buffer, &content).map(|()| Storage::Device(buffer))),
            None => Memory::page_aligned(bytes).map(Storage::Host),
        };
        let route = route(spec, rank.is_cuda_aware(spec));
        let mut chain = route
            .iter()
            .skip(usize::from(!route[0]))
            .map(|on_device| storage(*on_device))
            .collect::<Result<Vec<_>, _>>()?;
        if !route[0] {
            chain.insert(0, Storage::Host(content));
        }
        let address = match &chain[chain.len() - 1] {
            Storage::Host(memory) => memory.pointer(),
            Storage::Device(buffer) => buffer.address(),
        };
        let mut buffer = Self { span: Span::new(address, bytes), chain, gpu, bytes };
        buffer.pack();
        Ok(buffer)
    }

    /// Moves the user's memory to where MPI reads it.
    #[inline]
    pub fn pack(&mut self) {
        (1..self.chain.len()).for_each(|link| self.copy(link - 1, link));
    }

    /// Moves what MPI wrote to the user's memory.
    #[inline]
    pub fn unpack(&mut self) {
        (1..self.chain.len()).rev().for_each(|link| self.copy(link, link - 1));
    }

    fn copy(&mut self, from: usize, to: usize) {
        let copied = match (self.chain.get_disjoint_mut([from, to]), self.gpu) {
            (Ok([Storage::Host(from), Storage::Host(to)]), _) => return to.copy_from_slice(from),
            (Ok([Storage::Host(from), Storage::Device(to)]), Some(gpu)) => {
                gpu.write(to, from).and_then(|()| gpu.finish())
            }
            (Ok([Storage::Device(from), Storage::Host(to)]), Some(gpu)) => gpu.read(from, to),
            (Ok([Storage::Device(from), Storage::Device(to)]), Some(gpu)) => {
                gpu.copy(from, to, self.bytes).and_then(|()| gpu.finish())
            }
            _ => Ok(()),
        };
        or_quit(copied);
    }

    /// Shows the user's memory to `look`.
    pub fn inspect(&self, look: impl FnOnce(&[u8]) -> Result<(), Failure>) -> Result<(), Failure> {
        match (&self.chain[0], self.gpu) {
            (Storage::Host(memory), _) => look(memory),
            (Storage::Device(buffer), gpu) => {
                let mut copy = vec![0; self.bytes];
                gpu.map(|gpu| gpu.read(buffer, &mut copy)).transpose()?;
                look(&copy)
            }
        }
    }
}
