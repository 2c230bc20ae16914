//! A generated program, loaded on its device.

use std::time::Duration;

use super::Executable;
use super::data::{Arrays, poison};
use crate::backend::device::memory::{Memory, Plain, with_type};
use crate::backend::device::protocol::{Launch, Routine};
use crate::backend::device::{Call, Device, Operand};
use crate::backend::fft::generator::{Precision, Roots};
use crate::model::Failure;

pub struct Generated<D: Device> {
    kernels: Vec<D::Kernel>,
    launches: Vec<Launch>,
    work: D::Buffer,
    roots: D::Buffer,
}

impl<D: Device> Generated<D> {
    pub fn new(device: &D, precision: Precision, routine: &Routine, roots: &Roots, work: u64) -> Result<Self, Failure> {
        let blank = |numbers: u64| Memory::zeroed((numbers * precision.bytes()) as usize);
        let upload = |memory: Memory| {
            let mut buffer = device.allocate(memory.len())?;
            device.write(&mut buffer, &memory).map(|()| buffer)
        };
        let (mut work, mut table) = (blank(work)?, blank(roots.len())?);
        with_type!(precision.kind(), poison(&mut work));
        with_type!(precision.kind(), round(&mut table, &roots.table()));
        let (kernels, launches) = (device.load(routine)?, routine.launches.clone());
        Ok(Self { kernels, launches, work: upload(work)?, roots: upload(table)? })
    }
}

fn round<T: Plain>(memory: &mut Memory, numbers: &[f64]) {
    memory.elements_mut().iter_mut().zip(numbers).for_each(|(rounded, number)| *rounded = T::from_f64(*number));
}

impl<D: Device> Executable<D> for Generated<D> {
    fn run(&self, device: &D, arrays: &Arrays<D>, passes: u32) -> Result<Duration, Failure> {
        let operands = || [&arrays.input, arrays.output(), &self.work, &self.roots].map(Operand::Buffer).into();
        let pass = |_| self.kernels.iter().zip(&self.launches);
        let calls = (0..passes).flat_map(pass).map(|(kernel, launch)| Call { kernel, launch, operands: operands() });
        device.run(&calls.collect::<Vec<_>>())
    }

    fn has_overrun(&self, device: &D) -> bool {
        device.was_overrun(&self.work)
    }
}
