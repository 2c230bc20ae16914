//! The arrays that all plans for one problem share, and the verification of a plan's result.

use rustfft::num_complex::Complex64;

use super::Executable;
use crate::backend::device::Device;
use crate::backend::device::element::{Element, with_type};
use crate::backend::device::memory::{Memory, ReadOnlyMemory};
use crate::backend::fft::generator::{Accuracy, FftProblem, Layout, Reference};
use crate::model::{Failure, Status};

/// A problem's input and output in a device's memory.
pub struct FftArrays<D: Device> {
    pub input: D::Buffer,
    /// It is `None` for an in-place transform.
    output: Option<D::Buffer>,
}

impl<D: Device> FftArrays<D> {
    pub fn output(&self) -> &D::Buffer {
        self.output.as_ref().unwrap_or(&self.input)
    }
}

pub struct FftData<D: Device> {
    pub problem: FftProblem,
    pub arrays: FftArrays<D>,
    /// The initial content of the input array. The gaps between strided elements hold NaNs, which spoil the result of a
    /// plan that reads them.
    initial: ReadOnlyMemory,
    /// The reference's output elements.
    expected: Vec<Complex64>,
    /// Host memory that arrays are read back into.
    actual: Memory,
}

impl<D: Device> FftData<D> {
    pub fn new(device: &D, problem: &FftProblem) -> Result<Self, Failure> {
        let [input, output] = problem.array_lengths().map(|span| (span * problem.precision.bytes()) as usize);
        let mut arrays = FftArrays {
            input: device.allocate(input)?,
            output: (!problem.inplace).then(|| device.allocate(output)).transpose()?,
        };
        let (mut initial, actual) = (Memory::zeroed(input)?, Memory::zeroed(input.max(output))?);
        let reference = Reference::new(problem);
        with_type!(problem.precision.element_type(), write_input(&mut initial, &problem.input, &reference.input));
        device.write(&mut arrays.input, &initial)?;
        let initial = initial.into_read_only();
        Ok(Self { problem: problem.clone(), arrays, initial, expected: reference.output, actual })
    }

    pub fn restore_input(&mut self, device: &D) -> Result<(), Failure> {
        device.write(&mut self.arrays.input, &self.initial)
    }

    /// Restores the input, and poisons the output so that elements that a plan doesn't write are found.
    pub fn reset(&mut self, device: &D) -> Result<(), Failure> {
        self.restore_input(device)?;
        let bytes = self.output_bytes();
        with_type!(self.problem.precision.element_type(), poison(&mut self.actual));
        self.arrays.output.iter_mut().try_for_each(|output| device.write(output, &self.actual[..bytes]))
    }

    fn output_bytes(&self) -> usize {
        (self.problem.array_lengths()[1] * self.problem.precision.bytes()) as usize
    }

    pub fn check_overruns(&self, device: &D, plan: &dyn Executable<D>) -> Result<(), Failure> {
        // These don't short-circuit, because each check also resets that buffer's canaries.
        match device.was_overrun(&self.arrays.input)?
            | device.was_overrun(self.arrays.output())?
            | plan.has_overrun(device)?
        {
            true => Err(Failure::new(Status::Wrong, "it wrote outside its arrays")),
            false => Ok(()),
        }
    }

    /// Checks what a plan has done since [`Self::reset`], and returns its accuracy. It is `wrong` if it is too
    /// inaccurate or has written where it must not.
    pub fn check(&mut self, device: &D, plan: &dyn Executable<D>) -> Result<Accuracy, Failure> {
        self.check_overruns(device, plan)?;
        let (kind, bytes) = (self.problem.precision.element_type(), self.output_bytes());
        let Self { problem, arrays, initial, expected, actual } = self;
        let wrong = |reason: &str| Err(Failure::new(Status::Wrong, reason));
        device.read(arrays.output(), &mut actual[..bytes])?;
        let accuracy = with_type!(kind, measure(actual, &problem.output, expected));
        accuracy.check(problem).map_err(|reason| Failure::new(Status::Wrong, reason))?;
        if with_type!(kind, has_stray_writes(actual, problem)) {
            return wrong("it wrote between the output's elements");
        }
        if problem.keeps_input() {
            device.read(&arrays.input, &mut actual[..initial.len()])?;
            if actual[..initial.len()] != initial[..] {
                return wrong("it changed its input");
            }
        }
        Ok(accuracy)
    }
}

pub fn poison<T: Element>(memory: &mut Memory) {
    memory.elements_mut().fill(T::POISON);
}

/// Puts the elements where the layout says, and poison between them.
fn write_input<T: Element>(memory: &mut Memory, layout: &Layout, elements: &[Complex64]) {
    poison::<T>(memory);
    let (numbers, parts) = (memory.elements_mut::<T>(), layout.numbers_per_element() as usize);
    for (offset, element) in layout.offsets().zip(elements) {
        numbers[offset * parts..][..parts].copy_from_slice(&[element.re, element.im].map(T::from_f64)[..parts]);
    }
}

fn measure<T: Element>(memory: &Memory, layout: &Layout, expected: &[Complex64]) -> Accuracy {
    let numbers = memory.elements::<T>();
    let element = |offset: usize| match layout.is_complex {
        true => Complex64::new(numbers[2 * offset].to_f64(), numbers[2 * offset + 1].to_f64()),
        false => numbers[offset].to_f64().into(),
    };
    Accuracy::measure(layout.offsets().map(element), expected)
}

/// Whether a plan wrote between the output's elements. It poisons the elements, and looks for anything that is left.
fn has_stray_writes<T: Element>(memory: &mut Memory, problem: &FftProblem) -> bool {
    if problem.output.is_packed() {
        return false;
    }
    let numbers = memory.elements_mut::<T>();
    for layout in [&problem.output].into_iter().chain(problem.inplace.then_some(&problem.input)) {
        let parts = layout.numbers_per_element() as usize;
        layout.offsets().for_each(|offset| numbers[offset * parts..][..parts].fill(T::POISON));
    }
    numbers.iter().any(|number| !number.is_poison())
}
