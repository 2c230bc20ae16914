//! The data that points share: the initial state, the right answer, and the device's buffers.

use super::stage::Stage;
use super::{fill, verify};
use crate::backend::device::memory::{Frozen, Memory};
use crate::backend::device::protocol::{Api, Role, Routine, Task};
use crate::backend::device::{Cpu, Device};
use crate::model::{Failure, Key, Status};

pub struct Data<D: Device> {
    pub key: Key,
    pub stage: Stage<D>,
    initial: Vec<Frozen>,
    /// For each array, its right content where that is known, under the key of what gave it.
    expected: Option<(Key, Vec<Option<Frozen>>)>,
    /// Where results are read back to.
    found: Vec<Memory>,
}

impl<D: Device> Data<D> {
    pub fn new(device: &D, task: &Task) -> Result<Self, Failure> {
        let mut initial: Vec<Memory> = task.arrays.iter().map(fill::initial).collect::<Result<_, _>>()?;
        if let Some(setup) = &task.setup {
            let mut set_up =
                evaluate(device, setup, "the set-up kernel", initial.iter().map(|memory| &**memory).collect(), 1)?;
            // Outputs stay poisoned, whatever the set-up kernel was given.
            for index in (0..initial.len()).filter(|index| task.arrays[*index].role != Role::Out) {
                std::mem::swap(&mut initial[index], &mut set_up[index]);
            }
        }
        let stage = Stage::allocate(device, initial.iter().map(|memory| memory.len()))?;
        let found = initial.iter().map(|memory| Memory::zeroed(memory.len())).collect::<Result<_, _>>()?;
        Ok(Self {
            key: task.data_key(),
            stage,
            initial: initial.into_iter().map(Memory::freeze).collect(),
            expected: None,
            found,
        })
    }

    pub fn restore(&mut self, device: &D, arrays: impl IntoIterator<Item = usize>) -> Result<(), Failure> {
        arrays.into_iter().try_for_each(|array| self.stage.write(device, array, &self.initial[array]))
    }

    /// Runs the candidate and checks what it made. Returns the arrays that it both reads and changes.
    pub fn verify(&mut self, device: &D, task: &Task, kernels: &[D::Kernel]) -> Result<Vec<usize>, Failure> {
        self.learn_answer(device, task)?;
        self.restore(device, 0..task.arrays.len())?;
        self.stage.run(device, &task.candidate, kernels, 0..task.verify_passes)?;
        if let Some(array) = self.stage.overrun(device) {
            return Err(Failure::new(Status::Wrong, format!("it wrote outside `{}`", task.arrays[array].name)));
        }
        let mut changed = Vec::new();
        for (index, array) in task.arrays.iter().enumerate().filter(|(_, array)| array.role != Role::Scratch) {
            let (initial, found) = (&self.initial[index], &mut self.found[index]);
            self.stage.read(device, index, found)?;
            let expected = self.expected.as_ref().and_then(|(_, arrays)| arrays[index].as_deref());
            if let Some(fault) = verify::fault(array, &task.demands[index], initial, expected, found) {
                return Err(Failure::new(Status::Wrong, fault));
            }
            let is_swapped = task.candidate.swaps.iter().any(|pair| pair.contains(&index));
            if (array.role == Role::Inout && found[..] != initial[..]) || is_swapped {
                changed.push(index);
            }
        }
        Ok(changed)
    }

    fn learn_answer(&mut self, device: &D, task: &Task) -> Result<(), Failure> {
        let key = Key::of(&(task.reference.as_ref().map(Routine::key), task.verify_passes, &task.demands));
        if self.expected.as_ref().is_some_and(|(known, _)| *known == key) {
            return Ok(());
        }
        self.expected = None;
        let initial = || self.initial.iter().map(|memory| &memory[..]).collect();
        let computed = task
            .reference
            .as_ref()
            .map(|reference| evaluate(device, reference, "the reference", initial(), task.verify_passes))
            .transpose()?;
        let mut computed = computed.into_iter().flatten();
        let mut expected = Vec::new();
        for (array, demands) in task.arrays.iter().zip(&task.demands) {
            let from_reference = computed.next().filter(|_| matches!(array.role, Role::Out | Role::Inout));
            let from_file = demands.expect.as_ref().map(|path| fill::from_file(array, path)).transpose()?;
            if from_file.is_none()
                && from_reference
                    .as_ref()
                    .is_some_and(|memory| array.kind.bytes() >= 4 && verify::is_untouched(array, memory))
            {
                return Err(Failure::failed(format!(
                    "the reference doesn't write `{}`; if that is only for working in, give it `role = \"scratch\"`",
                    array.name
                )));
            }
            expected.push(from_file.or(from_reference).map(Memory::freeze));
        }
        self.expected = Some((key, expected));
        Ok(())
    }
}

/// The arrays after some passes of a set-up or reference kernel, on the device that it is for.
fn evaluate<D: Device>(
    device: &D,
    routine: &Routine,
    role: &str,
    arrays: Vec<&[u8]>,
    passes: u32,
) -> Result<Vec<Memory>, Failure> {
    fn on<D: Device>(device: &D, routine: &Routine, arrays: &[&[u8]], passes: u32) -> Result<Vec<Memory>, Failure> {
        let mut stage = Stage::allocate(device, arrays.iter().map(|array| array.len()))?;
        arrays.iter().enumerate().try_for_each(|(index, array)| stage.write(device, index, array))?;
        stage.run(device, routine, &device.load(routine)?, 0..passes)?;
        let result = |(index, array): (usize, &&[u8])| {
            Memory::zeroed(array.len()).and_then(|mut memory| stage.read(device, index, &mut memory).map(|()| memory))
        };
        arrays.iter().enumerate().map(result).collect()
    }
    // Should this crash, the last line printed goes into the point's reason.
    eprintln!("in {role}");
    let results = if routine.unit.api == Api::Cpu {
        on(&Cpu::new(crate::host::machine().cores)?, routine, &arrays, passes)
    } else {
        on(device, routine, &arrays, passes)
    };
    eprintln!("in the candidate");
    results.map_err(|failure| Failure { reason: format!("{role}: {}", failure.reason), ..failure })
}
