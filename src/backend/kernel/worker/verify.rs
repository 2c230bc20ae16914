//! Checks an array after a kernel has run: against the expected content, its bounds, and the conservation of its sum.

use rayon::prelude::*;

use crate::backend::device::element::{Element, with_type};
use crate::backend::device::memory::Memory;
use crate::backend::kernel::protocol::{ArrayChecks, ArrayRole, ArraySpec};

/// Elements that a thread checks at a time.
const CHUNK: usize = 1 << 16;

/// What is known about an array's right content.
#[derive(Clone, Copy)]
pub enum Answer<'a> {
    /// The content itself.
    Values(Option<&'a Memory>),
    /// The content after fewer passes, which shows only which elements must be written and finite.
    Extent(Option<&'a Memory>),
}

/// Describes what is wrong with the result `actual`, or returns `None` if it passes every check.
pub fn find_error(
    array: &ArraySpec,
    checks: &ArrayChecks,
    initial: &Memory,
    answer: Answer<'_>,
    actual: &Memory,
) -> Option<String> {
    with_type!(array.kind, element_error(array, checks, answer, actual))
        .or_else(|| with_type!(array.kind, sum_error(array, checks, initial, actual)))
}

/// Describes the first wrong element, and counts the others.
fn element_error<T: Element>(
    array: &ArraySpec,
    checks: &ArrayChecks,
    answer: Answer<'_>,
    actual: &Memory,
) -> Option<String> {
    let (expected, extent) = match answer {
        Answer::Values(values) => (values.map(Memory::elements::<T>), None),
        Answer::Extent(earlier) => (None, earlier.map(Memory::elements::<T>)),
    };
    let actual = actual.elements::<T>();
    // An infinity is accepted only where it is also the expected value.
    let limit = if expected.is_some() { f64::INFINITY } else { f64::MAX };
    let (min, max) = (checks.min.unwrap_or(-limit), checks.max.unwrap_or(limit));
    let is_bounded = |value: T| (min..=max).contains(&value.to_f64());
    let is_exact = !array.kind.is_float() && checks.atol == 0.0 && checks.rtol == 0.0;
    // The error of either part of a complex number is in proportion to its modulus, however small that part is.
    let magnitude = |index: usize, wanted: T| {
        let other = expected.filter(|_| array.is_complex).map(|expected| expected[index ^ 1].to_f64());
        other.filter(|other| other.is_finite()).map_or(wanted.to_f64().abs(), |other| wanted.to_f64().hypot(other))
    };
    let is_close = |index: usize, wanted: T| {
        let error = || (actual[index].to_f64() - wanted.to_f64()).abs();
        actual[index] == wanted
            || (!is_exact
                && wanted.to_f64().is_finite()
                && error() <= checks.atol + checks.rtol * magnitude(index, wanted))
    };
    let is_correct = |index: usize| match expected.map(|expected| expected[index]) {
        // Elements that the reference doesn't write, such as a border, aren't part of the result.
        Some(wanted) if wanted.is_unwritten() => true,
        Some(wanted) => is_close(index, wanted) && is_bounded(actual[index]),
        None if is_bounded(actual[index]) && !actual[index].is_unwritten() => true,
        None => extent.is_some_and(|earlier| earlier[index].is_unwritten() || earlier[index].to_f64().is_infinite()),
    };
    let chunk = |start: usize| start..(start + CHUNK).min(actual.len());
    let starts = (0..actual.len()).into_par_iter().step_by(CHUNK);
    let count: usize = starts.map(|start| chunk(start).filter(|index| !is_correct(*index)).count()).sum();
    let index = (0..actual.len()).take_while(|_| count > 0).find(|index| !is_correct(*index))?;
    let value = actual[index];
    let description = match expected.map(|expected| expected[index]) {
        _ if value.is_unwritten() && array.role == ArrayRole::Out => "was never written".into(),
        Some(wanted) if !is_close(index, wanted) => format!("is {value}, and should be {wanted}"),
        _ if !value.to_f64().is_finite() => format!("is {value}"),
        _ if value.to_f64() < min => format!("is {value}, below its `min` of {min}"),
        _ => format!("is {value}, above its `max` of {max}"),
    };
    let (name, position) = (&array.name, subscripts(index as u64, &array.shape));
    Some(format!("{name}{position:?} {description} ({count} of {} elements are wrong)", actual.len()))
}

fn sum_error<T: Element>(array: &ArraySpec, checks: &ArrayChecks, initial: &Memory, actual: &Memory) -> Option<String> {
    let allowed = checks.conserve?;
    let sum = |memory: &Memory, term: fn(f64) -> f64| -> f64 {
        // The partial sums are added in a fixed order, so that rounding doesn't depend on the threads' timing.
        let chunks = memory.elements::<T>().par_chunks(CHUNK);
        let parts: Vec<f64> = chunks.map(|chunk| chunk.iter().map(|value| term(value.to_f64())).sum()).collect();
        parts.iter().sum()
    };
    let (before, after) = (sum(initial, |value| value), sum(actual, |value| value));
    let is_conserved = (after - before).abs() <= allowed * sum(initial, f64::abs);
    (!is_conserved).then(|| {
        format!("the sum of `{}` went from {before} to {after}, beyond its `conserve` of {allowed:e}", array.name)
    })
}

/// Converts a flat index to one index for each dimension of a row-major array.
fn subscripts(mut index: u64, shape: &[u64]) -> Vec<u64> {
    let mut subscripts = vec![0; shape.len()];
    for (subscript, extent) in subscripts.iter_mut().zip(shape).rev() {
        (*subscript, index) = (index % extent, index / extent);
    }
    subscripts
}

pub fn is_all_unwritten<T: Element>(memory: &Memory) -> bool {
    memory.elements::<T>().iter().all(|value| value.is_unwritten())
}
