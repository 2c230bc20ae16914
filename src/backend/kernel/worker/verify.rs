//! Checks an array after a kernel has run.

use rayon::prelude::*;

use crate::backend::device::memory::{Memory, Plain, with_type};
use crate::backend::device::protocol::{Array, Demands, Role};

const CHUNK: usize = 1 << 16;

/// What is wrong with `found`, if anything.
pub fn fault(
    array: &Array,
    demands: &Demands,
    initial: &Memory,
    expected: Option<&Memory>,
    found: &Memory,
) -> Option<String> {
    match array.role {
        Role::Scratch => None,
        Role::In => (**found != **initial).then(|| format!("`{}` was changed, but its role is \"in\"", array.name)),
        Role::Out | Role::Inout => with_type!(array.kind, element_fault(array, demands, expected, found))
            .or_else(|| with_type!(array.kind, sum_fault(array, demands, initial, found))),
    }
}

fn element_fault<T: Plain>(
    array: &Array,
    demands: &Demands,
    expected: Option<&Memory>,
    found: &Memory,
) -> Option<String> {
    let (found, expected) = (found.elements::<T>(), expected.map(Memory::elements::<T>));
    // An infinity is an answer only where the reference gives it too.
    let widest = if expected.is_some() { f64::INFINITY } else { f64::MAX };
    let (min, max) = (demands.min.unwrap_or(-widest), demands.max.unwrap_or(widest));
    let is_bounded = |value: T| (min..=max).contains(&value.to_f64());
    // A narrow integer's poison is a likely answer too, so only a reference can tell there.
    let is_unwritten = |value: T| value.is_poison() && size_of::<T>() >= 4;
    let is_exact = !array.kind.is_float() && demands.atol == 0.0 && demands.rtol == 0.0;
    let is_close = |value: T, right: T| {
        value == right
            || (!is_exact
                && right.to_f64().is_finite()
                && (value.to_f64() - right.to_f64()).abs() <= demands.atol + demands.rtol * right.to_f64().abs())
    };
    let is_sound = |index: usize| match expected.map(|expected| expected[index]) {
        // What the reference leaves alone, such as a border, is no part of the answer.
        Some(right) if is_unwritten(right) => true,
        Some(right) => is_close(found[index], right) && is_bounded(found[index]),
        None => is_bounded(found[index]) && !is_unwritten(found[index]),
    };
    let chunk = |start: usize| start..(start + CHUNK).min(found.len());
    let starts = (0..found.len()).into_par_iter().step_by(CHUNK);
    let count: usize = starts.map(|start| chunk(start).filter(|index| !is_sound(*index)).count()).sum();
    let index = (0..found.len()).take_while(|_| count > 0).find(|index| !is_sound(*index))?;
    let value = found[index];
    let complaint = match expected.map(|expected| expected[index]) {
        _ if is_unwritten(value) && array.role == Role::Out => "was never written".into(),
        Some(right) if !is_close(value, right) => format!("is {value}, and should be {right}"),
        _ if !value.to_f64().is_finite() => format!("is {value}"),
        _ if value.to_f64() < min => format!("is {value}, below its `min` of {min}"),
        _ => format!("is {value}, above its `max` of {max}"),
    };
    Some(format!(
        "{}{:?} {complaint} ({count} of {} elements are wrong)",
        array.name,
        subscripts(index as u64, &array.shape),
        found.len()
    ))
}

fn sum_fault<T: Plain>(array: &Array, demands: &Demands, initial: &Memory, found: &Memory) -> Option<String> {
    let allowed = demands.conserve?;
    let sum = |memory: &Memory, term: fn(f64) -> f64| -> f64 {
        let parts: Vec<f64> = memory
            .elements::<T>()
            .par_chunks(CHUNK)
            .map(|chunk| chunk.iter().map(|value| term(value.to_f64())).sum())
            .collect();
        parts.iter().sum()
    };
    let (before, after) = (sum(initial, |value| value), sum(found, |value| value));
    let is_conserved = (after - before).abs() <= allowed * sum(initial, f64::abs);
    (!is_conserved).then(|| {
        format!("the sum of `{}` went from {before} to {after}, beyond its `conserve` of {allowed:e}", array.name)
    })
}

fn subscripts(mut index: u64, shape: &[u64]) -> Vec<u64> {
    let mut subscripts = vec![0; shape.len()];
    for (subscript, extent) in subscripts.iter_mut().zip(shape).rev() {
        (*subscript, index) = (index % extent, index / extent);
    }
    subscripts
}

/// Whether a reference wrote any of an array.
pub fn is_untouched(array: &Array, memory: &Memory) -> bool {
    fn all_poison<T: Plain>(memory: &Memory) -> bool {
        memory.elements::<T>().iter().all(|value| value.is_poison())
    }
    with_type!(array.kind, all_poison(memory))
}
