//! Arrays on a device, and passes over them.

use std::ops::Range;
use std::time::Duration;

use crate::backend::device::memory::Memory;
use crate::backend::device::protocol::{Binding, Routine};
use crate::backend::device::{Call, Device, Operand};
use crate::model::Failure;

pub struct Stage<D: Device> {
    buffers: Vec<D::Buffer>,
    /// For each array, the buffer that holds it now. Swaps change this.
    places: Vec<usize>,
}

impl<D: Device> Stage<D> {
    pub fn allocate(device: &D, sizes: impl Iterator<Item = usize>) -> Result<Self, Failure> {
        let buffers: Vec<_> = sizes.map(|bytes| device.allocate(bytes)).collect::<Result<_, _>>()?;
        Ok(Self { places: (0..buffers.len()).collect(), buffers })
    }

    pub fn write(&mut self, device: &D, array: usize, content: &[u8]) -> Result<(), Failure> {
        device.write(&mut self.buffers[self.places[array]], content)
    }

    pub fn read(&self, device: &D, array: usize, target: &mut Memory) -> Result<(), Failure> {
        device.read(&self.buffers[self.places[array]], target)
    }

    /// The first array that was written past one of its ends, where the device can tell.
    pub fn overrun(&self, device: &D) -> Option<usize> {
        (0..self.places.len()).filter(|array| device.was_overrun(&self.buffers[self.places[*array]])).min()
    }

    /// Runs passes back to back, and returns the time that the device took.
    pub fn run(
        &mut self,
        device: &D,
        routine: &Routine,
        kernels: &[D::Kernel],
        passes: Range<u32>,
    ) -> Result<Duration, Failure> {
        const BATCH: usize = 4_096;
        let mut total = Duration::ZERO;
        for first in passes.clone().step_by(BATCH) {
            let mut calls = Vec::new();
            for pass in (first..passes.end).take(BATCH) {
                let operand = |binding| match binding {
                    Binding::Array(array) => Operand::Buffer(&self.buffers[self.places[array]]),
                    Binding::Bits(bits) => Operand::Bits(bits),
                    Binding::Pass => Operand::Bits(pass.into()),
                };
                for (launch, kernel) in routine.launches.iter().zip(kernels) {
                    calls.push(Call {
                        kernel,
                        launch,
                        operands: launch.args.iter().map(|argument| operand(argument.binding)).collect(),
                    });
                }
                routine.swaps.iter().for_each(|[a, b]| self.places.swap(*a, *b));
            }
            total += device.run(&calls)?;
        }
        Ok(total)
    }
}
