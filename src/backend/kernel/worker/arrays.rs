//! A task's arrays in a device's memory, and the loop that runs passes over them.

use std::time::Duration;

use crate::backend::device::protocol::{ArgumentValue, KernelArgument, Routine};
use crate::backend::device::{Call, Device};
use crate::model::Failure;

pub struct DeviceArrays<D: Device> {
    buffers: Vec<D::Buffer>,
    /// For each array, the index of the buffer that holds it now. A routine's swaps permute this.
    buffer_of: Vec<usize>,
}

impl<D: Device> DeviceArrays<D> {
    /// Copies arrays to the device.
    pub fn upload<'a>(device: &D, contents: impl Iterator<Item = &'a [u8]>) -> Result<Self, Failure> {
        let buffers: Vec<_> = contents.map(|content| device.upload(content)).collect::<Result<_, _>>()?;
        Ok(Self { buffer_of: (0..buffers.len()).collect(), buffers })
    }

    /// The buffer that holds an array now.
    pub fn buffer(&self, array: usize) -> &D::Buffer {
        &self.buffers[self.buffer_of[array]]
    }

    pub fn write(&mut self, device: &D, array: usize, content: &[u8]) -> Result<(), Failure> {
        device.write(&mut self.buffers[self.buffer_of[array]], content)
    }

    /// The first array that a kernel wrote outside of. It checks all of them, since a check also resets the canaries.
    pub fn first_overrun(&self, device: &D) -> Result<Option<usize>, Failure> {
        let overrun = (0..self.buffers.len()).map(|array| device.was_overrun(self.buffer(array)));
        Ok(overrun.collect::<Result<Vec<_>, _>>()?.into_iter().position(|was_overrun| was_overrun))
    }

    /// Runs passes back to back, and returns the time that they took on the device.
    pub fn run(
        &mut self,
        device: &D,
        routine: &Routine,
        kernels: &[D::Kernel],
        passes: impl Iterator<Item = u32>,
    ) -> Result<Duration, Failure> {
        /// The most passes that are submitted at once, which bounds the memory for their calls.
        const BATCH: usize = 4_096;
        let (mut total, mut passes) = (Duration::ZERO, passes.peekable());
        while passes.peek().is_some() {
            let mut calls = Vec::new();
            for pass in passes.by_ref().take(BATCH) {
                for (launch, kernel) in routine.launches.iter().zip(kernels) {
                    calls.push(Call::new(kernel, launch, pass, |array| &self.buffers[self.buffer_of[array]]));
                }
                routine.swaps.iter().for_each(|[a, b]| self.buffer_of.swap(*a, *b));
            }
            total += device.run(&calls)?;
        }
        Ok(total)
    }
}

/// Copies the value of each of a routine's symbols to its loaded `kernels`. `contents` are those of the arrays.
pub fn write_symbols<D: Device>(
    device: &D,
    routine: &Routine,
    kernels: &[D::Kernel],
    symbols: &[KernelArgument],
    contents: &[&[u8]],
) -> Result<(), Failure> {
    symbols.iter().filter(|symbol| routine.symbols.contains(&symbol.name)).try_for_each(|symbol| {
        let content = match &symbol.binding {
            ArgumentValue::Array(array) => contents[*array],
            ArgumentValue::Bits(bits) => &bytemuck::bytes_of(bits)[..symbol.kind.bytes()],
            ArgumentValue::Bytes(bytes) => bytes,
            ArgumentValue::Pass => return Err(Failure::failed("a symbol can't hold the index of the pass")),
        };
        device.write_symbol(kernels, &symbol.name, content)
    })
}
