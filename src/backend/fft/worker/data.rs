//! The arrays that all plans for one problem share, and the verification of a plan's result.

use rustfft::num_complex::Complex64;

use super::Executable;
use crate::backend::device::element::{Element, with_type};
use crate::backend::device::memory::{Memory, ReadOnlyMemory};
use crate::backend::device::{AnswerCache, Device};
use crate::backend::fft::generator::{Accuracy, FftProblem, Layout, Reference};
use crate::model::{Failure, Key, Status};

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
    pub fn new(device: &D, problem: &FftProblem, cache: &AnswerCache) -> Result<Self, Failure> {
        let [input, output] = problem.array_lengths().map(|span| (span * problem.precision.bytes()) as usize);
        let mut arrays = FftArrays {
            input: device.allocate(input)?,
            output: (!problem.inplace).then(|| device.allocate(output)).transpose()?,
        };
        let mut computed = cache.get_or_compute(Key::of(problem), || {
            let Reference { input: elements, output } = Reference::new(problem);
            let (mut initial, mut expected) = (Memory::zeroed(input)?, Memory::zeroed(size_of_val(&output[..]))?);
            with_type!(problem.precision.element_type(), write_input(&mut initial, &problem.input, &elements));
            expected.elements_mut().iter_mut().zip(output).for_each(|(pair, number)| *pair = [number.re, number.im]);
            Ok(vec![initial, expected])
        })?;
        let expected = computed[1].elements::<[f64; 2]>().iter().map(|[re, im]| Complex64::new(*re, *im)).collect();
        let initial = computed.swap_remove(0).into_read_only();
        device.write(&mut arrays.input, &initial)?;
        Ok(Self { problem: problem.clone(), arrays, initial, expected, actual: Memory::zeroed(input.max(output))? })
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
        let has_stray_writes = with_type!(kind, has_stray_writes(actual, problem));
        // A changed input is named first, because it spoils the results of later passes.
        if problem.keeps_input() {
            device.read(&arrays.input, &mut actual[..initial.len()])?;
            if actual[..initial.len()] != initial[..] {
                return wrong("it changed its input");
            }
        }
        accuracy.check(problem).map_err(|reason| Failure::new(Status::Wrong, reason))?;
        if has_stray_writes { wrong("it wrote between the output's elements") } else { Ok(accuracy) }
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
