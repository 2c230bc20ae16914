//! Loads a generated program on its device, and runs it.

use std::time::Duration;

use super::Executable;
use super::data::{FftArrays, poison};
use crate::backend::device::element::{Element, with_type};
use crate::backend::device::memory::Memory;
use crate::backend::device::protocol::{KernelLaunch, Routine};
use crate::backend::device::{Call, Device};
use crate::backend::fft::generator::{Precision, RootTable};
use crate::model::Failure;

pub struct GeneratedPlan<D: Device> {
    kernels: Vec<D::Kernel>,
    launches: Vec<KernelLaunch>,
    work: D::Buffer,
    roots: D::Buffer,
}

impl<D: Device> GeneratedPlan<D> {
    /// Loads the kernels, and uploads the twiddle factors and a poisoned work array of `work` numbers.
    pub fn new(
        device: &D,
        precision: Precision,
        routine: &Routine,
        roots: &RootTable,
        work: u64,
    ) -> Result<Self, Failure> {
        let allocate = |numbers: u64| Memory::zeroed((numbers * precision.bytes()) as usize);
        let (mut work, mut table) = (allocate(work)?, allocate(roots.len())?);
        with_type!(precision.element_type(), poison(&mut work));
        with_type!(precision.element_type(), write_rounded(&mut table, &roots.values()));
        let (kernels, launches) = (device.load(routine)?, routine.launches.clone());
        Ok(Self { kernels, launches, work: device.upload(&work)?, roots: device.upload(&table)? })
    }
}

fn write_rounded<T: Element>(memory: &mut Memory, numbers: &[f64]) {
    memory.elements_mut().iter_mut().zip(numbers).for_each(|(rounded, number)| *rounded = T::from_f64(*number));
}

impl<D: Device> Executable<D> for GeneratedPlan<D> {
    fn run(&self, device: &D, arrays: &mut FftArrays<D>, passes: u32) -> Result<Duration, Failure> {
        let buffers = [&arrays.input, arrays.output(), &self.work, &self.roots];
        let launches = (0..passes).flat_map(|_| self.kernels.iter().zip(&self.launches));
        let calls = launches.map(|(kernel, launch)| Call::new(kernel, launch, 0, |array| buffers[array]));
        device.run(&calls.collect::<Vec<_>>())
    }

    fn has_overrun(&self, device: &D) -> Result<bool, Failure> {
        device.was_overrun(&self.work)
    }
}
