//! The arrays that a problem's plans share, and the check of what a plan makes of them.

use rustfft::num_complex::Complex64;

use super::Executable;
use crate::backend::device::Device;
use crate::backend::device::memory::{Frozen, Memory, Plain, with_type};
use crate::backend::fft::generator::{Accuracy, Layout, Problem, Sample};
use crate::model::{Failure, Status};

pub struct Arrays<D: Device> {
    pub input: D::Buffer,
    /// Absent in place.
    output: Option<D::Buffer>,
}

impl<D: Device> Arrays<D> {
    pub fn output(&self) -> &D::Buffer {
        self.output.as_ref().unwrap_or(&self.input)
    }
}

pub struct Data<D: Device> {
    pub problem: Problem,
    pub arrays: Arrays<D>,
    /// The input's array. Between its elements lies poison, which spoils the result of a plan that reads it.
    initial: Frozen,
    right: Vec<Complex64>,
    /// Where arrays are read back to.
    found: Memory,
}

impl<D: Device> Data<D> {
    pub fn new(device: &D, problem: &Problem) -> Result<Self, Failure> {
        let [input, output] = problem.spans().map(|span| (span * problem.precision.bytes()) as usize);
        let arrays = Arrays {
            input: device.allocate(input)?,
            output: (!problem.inplace).then(|| device.allocate(output)).transpose()?,
        };
        let (mut initial, found) = (Memory::zeroed(input)?, Memory::zeroed(input.max(output))?);
        let sample = Sample::new(problem);
        with_type!(problem.precision.kind(), lay_out(&mut initial, &problem.input, &sample.input));
        let mut data =
            Self { problem: problem.clone(), arrays, initial: initial.freeze(), right: sample.output, found };
        data.restore(device).map(|()| data)
    }

    pub fn restore(&mut self, device: &D) -> Result<(), Failure> {
        device.write(&mut self.arrays.input, &self.initial)
    }

    pub fn verify(&mut self, device: &D, plan: &dyn Executable<D>) -> Result<Accuracy, Failure> {
        self.restore(device)?;
        let Self { problem, arrays, initial, right, found } = self;
        let (kind, bytes) = (problem.precision.kind(), (problem.spans()[1] * problem.precision.bytes()) as usize);
        let wrong = |reason: &str| Err(Failure::new(Status::Wrong, reason));
        with_type!(kind, poison(found));
        arrays.output.iter_mut().try_for_each(|output| device.write(output, &found[..bytes]))?;
        plan.run(device, arrays, 1)?;
        if device.was_overrun(&arrays.input) | device.was_overrun(arrays.output()) | plan.has_overrun(device) {
            return wrong("it wrote outside its arrays");
        }
        device.read(arrays.output(), &mut found[..bytes])?;
        let accuracy = with_type!(kind, measure(found, &problem.output, right));
        if let Some(fault) = accuracy.fault(problem) {
            return wrong(&fault);
        }
        if with_type!(kind, has_strays(found, problem)) {
            return wrong("it wrote between the output's elements");
        }
        if problem.keeps_input() {
            device.read(&arrays.input, &mut found[..initial.len()])?;
            if found[..initial.len()] != initial[..] {
                return wrong("it changed its input");
            }
        }
        Ok(accuracy)
    }
}

pub fn poison<T: Plain>(memory: &mut Memory) {
    memory.elements_mut().fill(T::POISON);
}

fn lay_out<T: Plain>(memory: &mut Memory, layout: &Layout, elements: &[Complex64]) {
    poison::<T>(memory);
    let (numbers, parts) = (memory.elements_mut::<T>(), layout.parts() as usize);
    for (offset, element) in layout.offsets().zip(elements) {
        numbers[offset * parts..][..parts].copy_from_slice(&[element.re, element.im].map(T::from_f64)[..parts]);
    }
}

fn measure<T: Plain>(memory: &Memory, layout: &Layout, right: &[Complex64]) -> Accuracy {
    let numbers = memory.elements::<T>();
    let element = |offset: usize| match layout.is_complex {
        true => Complex64::new(numbers[2 * offset].to_f64(), numbers[2 * offset + 1].to_f64()),
        false => numbers[offset].to_f64().into(),
    };
    Accuracy::measure(layout.offsets().map(element), right)
}

/// Whether anything but poison is left once the elements are rubbed out.
fn has_strays<T: Plain>(memory: &mut Memory, problem: &Problem) -> bool {
    if problem.output.is_packed() {
        return false;
    }
    let numbers = memory.elements_mut::<T>();
    for layout in [&problem.output].into_iter().chain(problem.inplace.then_some(&problem.input)) {
        let parts = layout.parts() as usize;
        layout.offsets().for_each(|offset| numbers[offset * parts..][..parts].fill(T::POISON));
    }
    numbers.iter().any(|number| !number.is_poison())
}
