//! How a leg is divided among the threads of a block, and the limits that rule a design out on a GPU.

use crate::backend::fft::generator::plan::{Design, Leg, LocalLayout, Threads};
use crate::backend::fft::generator::problem::Precision;

/// With more local memory for each block, too few blocks fit on a multiprocessor to hide the latency of memory.
const MAX_LOCAL_BYTES: u64 = 32 << 10;
/// The most butterflies for one thread in one pass. More don't fit in its registers.
const MAX_BUTTERFLIES: u64 = 8;

/// The block of one leg's kernel: `threads` threads for each of `transforms` lines.
#[derive(Clone, Copy)]
pub struct BlockShape {
    pub threads: u64,
    pub transforms: u64,
    /// The distance between lines in local memory. With several lines it is odd, to avoid bank conflicts.
    pub pitch: u64,
    /// The size of the block's local memory, in floating-point numbers. A leg with one pass needs none.
    pub tile: u64,
}

fn longest(legs: &[Vec<Leg>]) -> &Leg {
    legs.iter().flatten().fold(&legs[0][0], |longest, leg| if leg.length > longest.length { leg } else { longest })
}

/// The longest leg that fits in local memory, which it does with the layout `halved` and one line for each block.
pub fn max_leg_length(precision: Precision) -> u64 {
    MAX_LOCAL_BYTES / precision.bytes()
}

fn min_threads(leg: &Leg) -> u64 {
    (leg.length / leg.radices.iter().min().unwrap_or(&1)).div_ceil(MAX_BUTTERFLIES)
}

/// The values of `threads` that are worth trying. They are products of some of the longest leg's radices. The first
/// gives each thread about one butterfly of the largest radix.
pub fn thread_counts(legs: &[Vec<Leg>]) -> Vec<u64> {
    let (leg, mut counts) = (longest(legs), vec![1_u64]);
    for radix in &leg.radices {
        counts.extend(counts.clone().into_iter().map(|count| count * radix));
        counts.sort_unstable();
        counts.dedup();
    }
    let ideal = leg.length / leg.radices.iter().max().unwrap_or(&1);
    let distance = |count: &u64| (*count as f64 / ideal as f64).ln().abs();
    counts.sort_by(|a, b| distance(a).total_cmp(&distance(b)));
    counts.truncate(5);
    // With radices as different as 17 and 2, every product gives a thread too few butterflies or too many.
    counts.extend(Some(min_threads(leg)).filter(|minimum| *minimum > ideal && !counts.contains(minimum)));
    counts
}

impl BlockShape {
    /// `mapping` applies to the design's longest leg. A shorter leg gets a block of about the same size, with fewer
    /// threads for each of more lines, as far as they fit in local memory.
    pub fn new(design: &Design, mapping: Threads, leg: &Leg, precision: Precision) -> Self {
        let longest_leg = longest(&design.legs);
        let scaled = mapping.threads.saturating_mul(leg.length).div_ceil(longest_leg.length);
        let is_longest = std::ptr::eq(leg, longest_leg);
        let threads = if is_longest { scaled } else { scaled.max(min_threads(leg)) };
        let parts = if mapping.layout == LocalLayout::Halved { 1 } else { 2 };
        let fitting = max_leg_length(precision) / ((leg.length | 1) * parts);
        let most = if is_longest || leg.radices.len() == 1 { u64::MAX } else { fitting };
        let transforms = (mapping.threads.saturating_mul(mapping.transforms) / threads).min(most).max(1);
        let pitch = if transforms > 1 { leg.length | 1 } else { leg.length };
        let tile = if leg.radices.len() > 1 { transforms.saturating_mul(pitch * parts) } else { 0 };
        Self { threads, transforms, pitch, tile }
    }

    /// The number of butterflies for each thread in a pass of this radix.
    pub fn butterflies(&self, leg: &Leg, radix: u64) -> u64 {
        (leg.length / radix).div_ceil(self.threads)
    }
}

/// Fails with the reason if a design isn't worth compiling. `bounds` are the fewest and the most threads in a block,
/// and `local_bytes` is the device's local memory for a block.
pub fn check(
    design: &Design,
    mapping: Threads,
    precision: Precision,
    bounds: [u64; 2],
    local_bytes: u64,
) -> Result<(), String> {
    let (size, [min, max]) = (mapping.threads.saturating_mul(mapping.transforms), bounds);
    if !(min.max(1)..=max).contains(&size) {
        return Err(format!("a work-group of {size} is outside the bounds of {min} to {max}"));
    }
    let Leg { length, radices } = longest(&design.legs);
    if radices.iter().map(|radix| length / radix).sum::<u64>() < mapping.threads * radices.len() as u64 {
        return Err(format!("{} threads would be left idle on average", mapping.threads));
    }
    for leg in design.legs.iter().flatten() {
        let shape = BlockShape::new(design, mapping, leg, precision);
        let count = leg.radices.iter().map(|radix| shape.butterflies(leg, *radix)).max().unwrap_or(1);
        if count > MAX_BUTTERFLIES {
            return Err(format!("a thread would have {count} butterflies in a pass, and may have {MAX_BUTTERFLIES}"));
        }
        let (bytes, local_bytes) = (shape.tile.saturating_mul(precision.bytes()), local_bytes.min(MAX_LOCAL_BYTES));
        if bytes > local_bytes {
            return Err(format!("it needs {bytes} bytes of local memory, and may have {local_bytes}"));
        }
    }
    Ok(())
}
