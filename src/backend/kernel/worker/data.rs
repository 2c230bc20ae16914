//! The data that points with the same arrays share: the initial content, the expected result, and the device's buffers.

use std::ops::Range;
use std::rc::Rc;

use super::arrays::{DeviceArrays, write_symbols};
use super::reference::{self, Expected};
use super::verify::Answer;
use super::{fill, verify};
use crate::backend::device::memory::{Memory, ReadOnlyMemory};
use crate::backend::device::{AnswerCache, Device};
use crate::backend::kernel::protocol::{ArrayChecks, ArrayRole, KernelTask};
use crate::model::{Failure, Key, Status};

pub struct KernelData<D: Device> {
    /// The `data_key` of the tasks that can use it.
    pub key: Key,
    pub arrays: DeviceArrays<D>,
    /// Whether the inputs have been found intact since a kernel last ran.
    pub has_clean_inputs: bool,
    initial: Vec<ReadOnlyMemory>,
    expected: Option<Expected>,
    /// Host memory that results are read back into.
    actual: Vec<Memory>,
    cache: Rc<AnswerCache>,
}

impl<D: Device> KernelData<D> {
    /// Fills the arrays, runs the set-up kernel if there is one, and copies the result to the device.
    pub fn new(device: &D, task: &KernelTask, cache: Rc<AnswerCache>) -> Result<Self, Failure> {
        let mut initial: Vec<Memory> = task.arrays.iter().map(fill::initial).collect::<Result<_, _>>()?;
        if let Some(setup) = &task.setup {
            let contents: Vec<&[u8]> = initial.iter().map(|memory| &memory[..]).collect();
            let evaluate = || Ok(reference::evaluate(device, task, setup, "the set-up kernel", &contents, 0..1)?.0);
            let set_up = cache.get_or_compute(task.data_key(), evaluate)?;
            // Outputs stay poisoned, even if the set-up kernel wrote to them.
            for (index, memory) in set_up.into_iter().enumerate().filter(|it| task.arrays[it.0].role != ArrayRole::Out)
            {
                initial[index] = memory;
            }
        }
        let arrays = DeviceArrays::upload(device, initial.iter().map(|memory| &memory[..]))?;
        let actual = initial.iter().map(|memory| Memory::zeroed(memory.len())).collect::<Result<_, _>>()?;
        let initial = initial.into_iter().map(Memory::into_read_only).collect();
        Ok(Self { key: task.data_key(), arrays, has_clean_inputs: true, initial, expected: None, actual, cache })
    }

    /// Gives the symbols of the candidate's loaded `kernels` their values.
    pub fn write_symbols(&self, device: &D, task: &KernelTask, kernels: &[D::Kernel]) -> Result<(), Failure> {
        write_symbols(device, &task.candidate, kernels, &task.symbols, &slices(&self.initial))
    }

    /// Resets arrays on the device to their initial content.
    pub fn restore(&mut self, device: &D, arrays: impl IntoIterator<Item = usize>) -> Result<(), Failure> {
        arrays.into_iter().try_for_each(|array| self.arrays.write(device, array, &self.initial[array]))
    }

    /// Resets the arrays that have one of these roles.
    pub fn restore_roles(&mut self, device: &D, task: &KernelTask, roles: &[ArrayRole]) -> Result<(), Failure> {
        self.restore(device, (0..task.arrays.len()).filter(|index| roles.contains(&task.arrays[*index].role)))
    }

    /// Gets the expected result, unless it is known already.
    pub fn expected(&mut self, device: &D, task: &KernelTask) -> Result<&Expected, Failure> {
        // The old result is freed first, so that two are never in memory at once.
        let known = self.expected.take().filter(|expected| expected.key == Expected::key_of(task));
        let expected = known.map_or_else(|| Expected::new(device, task, &slices(&self.initial), &self.cache), Ok)?;
        Ok(self.expected.insert(expected))
    }

    pub fn check_overruns(&self, device: &D, task: &KernelTask) -> Result<(), Failure> {
        let overrun = self.arrays.first_overrun(device)?;
        wrong_if(overrun.map(|array| format!("it wrote outside `{}`", task.arrays[array].name)))
    }

    /// Checks the arrays as they must be after `verify_passes`.
    pub fn check_first(&mut self, device: &D, task: &KernelTask) -> Result<(), Failure> {
        self.expected(device, task)?;
        self.read_back(device, task)?;
        wrong_if(self.find_error(task, |index| Some((task.checks[index].clone(), Answer::Values(self.first(index))))))
    }

    /// Checks the arrays after more passes than that. The tolerances grow in proportion to their number.
    pub fn check_later(&mut self, device: &D, task: &KernelTask, passes: Range<u32>) -> Result<(), Failure> {
        let count = passes.end - passes.start;
        let can_follow = self.expected(device, task)?.can_follow(count);
        self.read_back(device, task)?;
        let growth = f64::from(count) / f64::from(task.verify_passes);
        let bounds = |index: usize| {
            let checks = &task.checks[index];
            ArrayChecks { conserve: checks.conserve.map(|limit| limit * growth), ..checks.clone() }
        };
        // Which elements of a swapped output have been written depends on the number of passes.
        let is_swapped_output = |index: usize| task.arrays[index].role == ArrayRole::Out && task.is_swapped(index);
        let Some(mut expected) = self.expected.take_if(|_| can_follow) else {
            let standard =
                |index| (!is_swapped_output(index)).then(|| (bounds(index), Answer::Extent(self.first(index))));
            return wrong_if(self.find_error(task, standard));
        };
        let initial = slices(&self.initial);
        let answers = expected.after(device, task, &initial, passes.clone(), &self.cache)?;
        let compare = |slack: &[f64]| {
            self.find_error(task, |index| {
                let ArrayChecks { rtol, atol, .. } = task.checks[index];
                // The reference's answer stands in for the bounds, which may have been meant for the first passes.
                let checks = ArrayChecks {
                    rtol: rtol * growth,
                    atol: atol * growth + 4.0 * slack[index],
                    ..ArrayChecks::default()
                };
                answers[index].as_deref().map(|answer| (checks, Answer::Values(Some(answer))))
            })
        };
        let mut error = compare(&vec![0.0; task.arrays.len()]);
        if error.is_some() {
            error = compare(&reference::sensitivity(device, task, &initial, passes, answers)?);
        }
        self.expected = Some(expected);
        wrong_if(error)
    }

    /// Checks the canaries and the inputs, and copies the results to the host.
    pub fn read_back(&mut self, device: &D, task: &KernelTask) -> Result<(), Failure> {
        self.check_overruns(device, task)?;
        for (index, array) in task.arrays.iter().enumerate().filter(|(_, array)| array.role != ArrayRole::Scratch) {
            device.read(self.arrays.buffer(index), &mut self.actual[index])?;
            let is_changed_input = array.role == ArrayRole::In && self.actual[index][..] != self.initial[index][..];
            wrong_if(is_changed_input.then(|| format!("`{}` was changed, but its role is \"in\"", array.name)))?;
        }
        self.has_clean_inputs = true;
        Ok(())
    }

    /// The arrays that the kernel both reads and changes, going by what was last read back.
    pub fn changed(&self, task: &KernelTask) -> Vec<usize> {
        let differs = |index: usize| self.actual[index][..] != self.initial[index][..];
        let is_swapped = |index: usize| task.arrays[index].role != ArrayRole::Scratch && task.is_swapped(index);
        let is_changed = |index: usize| task.arrays[index].role == ArrayRole::Inout && differs(index);
        (0..task.arrays.len()).filter(|index| is_swapped(*index) || is_changed(*index)).collect()
    }

    fn first(&self, array: usize) -> Option<&Memory> {
        self.expected.as_ref()?.first[array].as_deref()
    }

    /// The first error in the results that were read back. `standard` says what each array is held to, if anything.
    fn find_error<'a>(
        &self,
        task: &KernelTask,
        standard: impl Fn(usize) -> Option<(ArrayChecks, Answer<'a>)>,
    ) -> Option<String> {
        task.arrays.iter().enumerate().filter(|(_, array)| array.is_result()).find_map(|(index, array)| {
            let (checks, answer) = standard(index)?;
            verify::find_error(array, &checks, &self.initial[index], answer, &self.actual[index])
        })
    }
}

fn slices(arrays: &[ReadOnlyMemory]) -> Vec<&[u8]> {
    arrays.iter().map(|memory| &memory[..]).collect()
}

fn wrong_if(reason: Option<String>) -> Result<(), Failure> {
    reason.map_or(Ok(()), |reason| Err(Failure::new(Status::Wrong, reason)))
}
