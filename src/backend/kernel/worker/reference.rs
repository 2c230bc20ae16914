//! Runs the set-up and reference kernels, and keeps the results that candidates are compared with.

use std::ops::Range;
use std::time::Duration;

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;

use super::arrays::{DeviceArrays, write_symbols};
use super::{fill, verify};
use crate::backend::device::element::{Element, with_type};
use crate::backend::device::memory::{Memory, ReadOnlyMemory};
use crate::backend::device::protocol::{Api, Routine};
use crate::backend::device::{AnswerCache, Cpu, Device};
use crate::backend::kernel::protocol::{ArrayChecks, ArrayRole, ArraySpec, KernelTask};
use crate::model::{Failure, Key};

/// The longest that the reference may take to follow a candidate through a sample's passes.
const MAX_REFERENCE_TIME: Duration = Duration::from_millis(500);

/// The right content of each array for which it is known.
pub type Answers = Vec<Option<ReadOnlyMemory>>;

pub struct Expected {
    /// The [`Self::key_of`] the tasks that it is for.
    pub key: Key,
    /// The answers after `verify_passes`.
    pub first: Answers,
    /// Whether each of those is all zero or the initial data, which many a wrong kernel would give too.
    pub is_trivial: bool,
    /// The passes that [`Self::after`] was last asked about, and the answers.
    later: Option<(Range<u32>, Answers)>,
    /// The time of one pass of the reference, if there is one.
    pass_time: Option<Duration>,
}

impl Expected {
    pub fn key_of(task: &KernelTask) -> Key {
        Key::of(&(task.reference.as_ref().map(Routine::key), task.verify_passes, &task.checks))
    }

    /// Gets the answers from the reference kernel and the `expect` files.
    pub fn new<D: Device>(
        device: &D,
        task: &KernelTask,
        initial: &[&[u8]],
        cache: &AnswerCache,
    ) -> Result<Self, Failure> {
        use verify::is_all_unwritten;
        let (computed, time) = cached_reference(device, task, initial, 0..task.verify_passes, cache)?.unzip();
        let (mut computed, mut first) = (computed.into_iter().flatten(), Vec::new());
        for (array, checks) in task.arrays.iter().zip(&task.checks) {
            let from_reference = computed.next().filter(|_| array.is_result());
            let from_file = checks.expect.as_ref().map(|path| fill::from_file(array, path)).transpose()?;
            let is_unwritten = |memory| with_type!(array.kind, is_all_unwritten(memory));
            if from_file.is_none() && from_reference.as_ref().is_some_and(is_unwritten) {
                return Err(Failure::failed(format!(
                    "the reference doesn't write `{}`; if that is only for working in, give it `role = \"scratch\"`",
                    array.name
                )));
            }
            first.push(from_file.or(from_reference).map(Memory::into_read_only));
        }
        let is_trivial = |((array, answer), initial): ((&ArraySpec, &Option<ReadOnlyMemory>), &&[u8])| {
            answer.as_ref().is_none_or(|answer| answer[..] == **initial || with_type!(array.kind, is_all_zero(answer)))
        };
        let is_trivial =
            first.iter().any(Option::is_some) && task.arrays.iter().zip(&first).zip(initial).all(is_trivial);
        let pass_time = time.map(|time| time / task.verify_passes);
        Ok(Self { key: Self::key_of(task), first, is_trivial, later: None, pass_time })
    }

    /// Whether there is a reference, and it is quick enough to run this many passes.
    pub fn can_follow(&self, passes: u32) -> bool {
        self.pass_time.is_some_and(|time| time.saturating_mul(passes) <= MAX_REFERENCE_TIME)
    }

    /// The reference's answers after these passes.
    pub fn after<D: Device>(
        &mut self,
        device: &D,
        task: &KernelTask,
        initial: &[&[u8]],
        passes: Range<u32>,
        cache: &AnswerCache,
    ) -> Result<&Answers, Failure> {
        let compute = || {
            let computed =
                cached_reference(device, task, initial, passes.clone(), cache)?.into_iter().flat_map(|run| run.0);
            let answer = |((array, checks), mut memory): ((&ArraySpec, &ArrayChecks), Memory)| {
                with_type!(array.kind, mark_nans_unwritten(&mut memory));
                // The reference need not compute an array whose answer is in a file.
                (array.is_result() && checks.expect.is_none()).then(|| memory.into_read_only())
            };
            Ok::<_, Failure>((passes.clone(), task.arrays.iter().zip(&task.checks).zip(computed).map(answer).collect()))
        };
        let later = self.later.take().filter(|(known, _)| *known == passes).map_or_else(compute, Ok)?;
        Ok(&self.later.insert(later).1)
    }
}

/// For each array, how far the reference's own answer moves when the initial data changes by its tolerance. An
/// iteration may magnify rounding errors without limit, and a candidate can't be held closer than this.
pub fn sensitivity<D: Device>(
    device: &D,
    task: &KernelTask,
    initial: &[&[u8]],
    passes: Range<u32>,
    answers: &Answers,
) -> Result<Vec<f64>, Failure> {
    let mut perturbed = Vec::new();
    for ((array, checks), content) in task.arrays.iter().zip(&task.checks).zip(initial) {
        let mut memory = Memory::zeroed(content.len())?;
        memory.copy_from_slice(content);
        if let Some(epsilon) = array.kind.epsilon().filter(|_| array.role != ArrayRole::In) {
            with_type!(array.kind, perturb(&mut memory, checks.rtol.max(4.0 * epsilon)));
        }
        perturbed.push(memory);
    }
    let perturbed: Vec<&[u8]> = perturbed.iter().map(|memory| &memory[..]).collect();
    let moved = task.reference.as_ref().map(|it| evaluate(device, task, it, "the reference", &perturbed, passes));
    let moved = moved.transpose()?.into_iter().flat_map(|run| run.0);
    let distance = |((array, answer), moved): ((&ArraySpec, &Option<ReadOnlyMemory>), Memory)| {
        answer.as_ref().map_or(0.0, |answer| with_type!(array.kind, largest_difference(answer, &moved)))
    };
    Ok(task.arrays.iter().zip(answers).zip(moved).map(distance).collect())
}

fn is_all_zero<T: Element>(memory: &Memory) -> bool {
    memory.elements::<T>().iter().all(|value| value.to_f64() == 0.0 || value.is_unwritten())
}

fn mark_nans_unwritten<T: Element>(memory: &mut Memory) {
    memory.elements_mut::<T>().iter_mut().filter(|value| value.to_f64().is_nan()).for_each(|value| *value = T::POISON);
}

fn perturb<T: Element>(memory: &mut Memory, fraction: f64) {
    let mut random = Pcg64Mcg::seed_from_u64(0);
    for value in memory.elements_mut::<T>().iter_mut().filter(|value| !value.is_poison()) {
        *value = T::from_f64(value.to_f64() * (1.0 + fraction * (2.0 * random.random::<f64>() - 1.0)));
    }
}

fn largest_difference<T: Element>(a: &Memory, b: &Memory) -> f64 {
    let pairs = a.elements::<T>().iter().zip(b.elements::<T>());
    pairs.map(|(a, b)| (a.to_f64() - b.to_f64()).abs()).fold(0.0, f64::max)
}

/// The arrays after the reference has run on the initial data, and its time. Arrays that hold no result are empty.
fn cached_reference<D: Device>(
    device: &D,
    task: &KernelTask,
    initial: &[&[u8]],
    passes: Range<u32>,
    cache: &AnswerCache,
) -> Result<Option<(Vec<Memory>, Duration)>, Failure> {
    let Some(reference) = &task.reference else { return Ok(None) };
    // The time of the passes is kept as one more array.
    let mut arrays = cache.get_or_compute(Key::of(&(task.data_key(), reference.key(), &passes)), || {
        let (arrays, time) = evaluate(device, task, reference, "the reference", initial, passes)?;
        let mut seconds = Memory::zeroed(size_of::<f64>())?;
        seconds.elements_mut()[0] = time.as_secs_f64();
        let result = |(array, memory): (&ArraySpec, _)| if array.is_result() { Ok(memory) } else { Memory::zeroed(0) };
        task.arrays.iter().zip(arrays).map(result).chain([Ok(seconds)]).collect()
    })?;
    Ok(arrays.pop().map(|seconds| (arrays, Duration::from_secs_f64(seconds.elements()[0]))))
}

/// Runs passes of a set-up or reference kernel on copies of the arrays. Returns the copies and the time of the passes.
/// A kernel in C runs on the CPU, whatever the candidate's device is. `label` names the kernel in messages.
pub fn evaluate<D: Device>(
    device: &D,
    task: &KernelTask,
    routine: &Routine,
    label: &str,
    contents: &[&[u8]],
    passes: Range<u32>,
) -> Result<(Vec<Memory>, Duration), Failure> {
    fn on<D: Device>(
        device: &D,
        task: &KernelTask,
        routine: &Routine,
        contents: &[&[u8]],
        passes: Range<u32>,
    ) -> Result<(Vec<Memory>, Duration), Failure> {
        let (mut arrays, kernels) = (DeviceArrays::upload(device, contents.iter().copied())?, device.load(routine)?);
        write_symbols(device, routine, &kernels, &task.symbols, contents)?;
        let time = arrays.run(device, routine, &kernels, passes);
        device.restore_process();
        let (time, mut results) = (time?, Vec::new());
        for (index, content) in contents.iter().enumerate() {
            let mut memory = Memory::zeroed(content.len())?;
            device.read(arrays.buffer(index), &mut memory)?;
            results.push(memory);
        }
        Ok((results, time))
    }
    // If the worker crashes, the last line that it printed goes into the point's reason, and says which kernel it was.
    eprintln!("in {label}");
    let results = if routine.unit.api == Api::Cpu {
        on(&Cpu::new(crate::host::machine().cores)?, task, routine, contents, passes)
    } else {
        on(device, task, routine, contents, passes)
    };
    eprintln!("in the candidate");
    results.map_err(|failure| Failure { reason: format!("{label}: {}", failure.reason), ..failure })
}
