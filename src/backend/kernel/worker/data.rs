//! The data that points with the same arrays share: the initial content, the expected result, and the device's buffers.

use super::arrays::DeviceArrays;
use super::{fill, verify};
use crate::backend::device::element::with_type;
use crate::backend::device::memory::{Memory, ReadOnlyMemory};
use crate::backend::device::protocol::{Api, Routine};
use crate::backend::device::{Cpu, Device};
use crate::backend::kernel::protocol::{ArrayRole, KernelTask};
use crate::model::{Failure, Key, Status};

pub struct KernelData<D: Device> {
    /// The `data_key` of the tasks that can use it.
    pub key: Key,
    pub arrays: DeviceArrays<D>,
    initial: Vec<ReadOnlyMemory>,
    /// The expected content of each array for which it is known, and a key of the settings that it came from.
    expected: Option<(Key, Vec<Option<ReadOnlyMemory>>)>,
    /// Host memory that results are read back into.
    actual: Vec<Memory>,
}

impl<D: Device> KernelData<D> {
    /// Fills the arrays, runs the set-up kernel if there is one, and copies the result to the device.
    pub fn new(device: &D, task: &KernelTask) -> Result<Self, Failure> {
        let mut initial: Vec<Memory> = task.arrays.iter().map(fill::initial).collect::<Result<_, _>>()?;
        if let Some(setup) = &task.setup {
            let set_up = evaluate(device, setup, "the set-up kernel", initial.iter().map(|it| &it[..]).collect(), 1)?;
            // Outputs stay poisoned, even if the set-up kernel wrote to them.
            for (index, memory) in set_up.into_iter().enumerate().filter(|it| task.arrays[it.0].role != ArrayRole::Out)
            {
                initial[index] = memory;
            }
        }
        let arrays = DeviceArrays::upload(device, initial.iter().map(|memory| &memory[..]))?;
        let actual = initial.iter().map(|memory| Memory::zeroed(memory.len())).collect::<Result<_, _>>()?;
        let initial = initial.into_iter().map(Memory::into_read_only).collect();
        Ok(Self { key: task.data_key(), arrays, initial, expected: None, actual })
    }

    /// Resets arrays on the device to their initial content.
    pub fn restore(&mut self, device: &D, arrays: impl IntoIterator<Item = usize>) -> Result<(), Failure> {
        arrays.into_iter().try_for_each(|array| self.arrays.write(device, array, &self.initial[array]))
    }

    /// Runs the candidate and checks its result. Returns the arrays that it both reads and changes.
    pub fn verify(&mut self, device: &D, task: &KernelTask, kernels: &[D::Kernel]) -> Result<Vec<usize>, Failure> {
        self.update_expected(device, task)?;
        self.restore(device, 0..task.arrays.len())?;
        self.arrays.run(device, &task.candidate, kernels, 0..task.verify_passes)?;
        if let Some(array) = self.arrays.first_overrun(device) {
            return Err(Failure::new(Status::Wrong, format!("it wrote outside `{}`", task.arrays[array].name)));
        }
        let mut changed = Vec::new();
        for (index, array) in task.arrays.iter().enumerate().filter(|(_, array)| array.role != ArrayRole::Scratch) {
            let (initial, actual) = (&self.initial[index], &mut self.actual[index]);
            device.read(self.arrays.buffer(index), actual)?;
            let expected = self.expected.as_ref().and_then(|(_, arrays)| arrays[index].as_deref());
            if let Some(reason) = verify::find_error(array, &task.checks[index], initial, expected, actual) {
                return Err(Failure::new(Status::Wrong, reason));
            }
            let is_swapped = task.candidate.swaps.iter().any(|pair| pair.contains(&index));
            if (array.role == ArrayRole::Inout && actual[..] != initial[..]) || is_swapped {
                changed.push(index);
            }
        }
        Ok(changed)
    }

    /// Gets the expected result from the reference kernel and the `expect` files, unless it is already known.
    fn update_expected(&mut self, device: &D, task: &KernelTask) -> Result<(), Failure> {
        use verify::is_all_poison;
        let key = Key::of(&(task.reference.as_ref().map(Routine::key), task.verify_passes, &task.checks));
        if self.expected.as_ref().is_some_and(|(known, _)| *known == key) {
            return Ok(());
        }
        // The old result is freed first, so that two are never in memory at once.
        self.expected = None;
        let initial = self.initial.iter().map(|memory| &memory[..]).collect();
        let mut computed = match &task.reference {
            Some(reference) => evaluate(device, reference, "the reference", initial, task.verify_passes)?.into_iter(),
            None => Vec::new().into_iter(),
        };
        let mut expected = Vec::new();
        for (array, checks) in task.arrays.iter().zip(&task.checks) {
            let from_reference = computed.next().filter(|_| matches!(array.role, ArrayRole::Out | ArrayRole::Inout));
            let from_file = checks.expect.as_ref().map(|path| fill::from_file(array, path)).transpose()?;
            let is_unwritten = |memory| array.kind.bytes() >= 4 && with_type!(array.kind, is_all_poison(memory));
            if from_file.is_none() && from_reference.as_ref().is_some_and(is_unwritten) {
                return Err(Failure::failed(format!(
                    "the reference doesn't write `{}`; if that is only for working in, give it `role = \"scratch\"`",
                    array.name
                )));
            }
            expected.push(from_file.or(from_reference).map(Memory::into_read_only));
        }
        self.expected = Some((key, expected));
        Ok(())
    }
}

/// Runs passes of a set-up or reference kernel on copies of the arrays, and returns the copies. A kernel in C runs on
/// the CPU, whatever the candidate's device is. `label` names the kernel in messages.
fn evaluate<D: Device>(
    device: &D,
    routine: &Routine,
    label: &str,
    contents: Vec<&[u8]>,
    passes: u32,
) -> Result<Vec<Memory>, Failure> {
    fn on<D: Device>(device: &D, routine: &Routine, contents: &[&[u8]], passes: u32) -> Result<Vec<Memory>, Failure> {
        let mut arrays = DeviceArrays::upload(device, contents.iter().copied())?;
        arrays.run(device, routine, &device.load(routine)?, 0..passes)?;
        let download = |index: usize| {
            let mut memory = Memory::zeroed(contents[index].len())?;
            device.read(arrays.buffer(index), &mut memory).map(|()| memory)
        };
        (0..contents.len()).map(download).collect()
    }
    // If the worker crashes, the last line that it printed goes into the point's reason, and says which kernel it was.
    eprintln!("in {label}");
    let results = if routine.unit.api == Api::Cpu {
        on(&Cpu::new(crate::host::machine().cores)?, routine, &contents, passes)
    } else {
        on(device, routine, &contents, passes)
    };
    eprintln!("in the candidate");
    results.map_err(|failure| Failure { reason: format!("{label}: {}", failure.reason), ..failure })
}
