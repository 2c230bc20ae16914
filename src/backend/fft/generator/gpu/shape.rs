//! How a leg is dealt out to the threads of a block, and the reasons not to try a design on a GPU.

use crate::backend::fft::generator::plan::{Design, Leg, LocalLayout, Threads};
use crate::backend::fft::generator::problem::Precision;

/// More leaves too few blocks on a multiprocessor to hide the latency of memory.
const MOST_LOCAL_BYTES: u64 = 32 << 10;
/// More don't fit in a thread's registers.
const MOST_BUTTERFLIES: u64 = 8;

#[derive(Clone, Copy)]
pub struct Shape {
    pub threads: u64,
    pub transforms: u64,
    /// From one line to the next in local memory. It is odd, so that their elements lie in different banks.
    pub pitch: u64,
    /// Floating-point numbers in local memory.
    pub tile: u64,
}

fn longest(legs: &[Vec<Leg>]) -> &Leg {
    legs.iter().flatten().fold(&legs[0][0], |longest, leg| if leg.length > longest.length { leg } else { longest })
}

fn fewest_threads(leg: &Leg) -> u64 {
    (leg.length / leg.radices.iter().min().unwrap_or(&1)).div_ceil(MOST_BUTTERFLIES)
}

/// For the longest leg: products of some of its radices, those first that leave a thread about one of the largest butterflies.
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
    // Between radices as unlike as 17 and 2, every product leaves threads idle or overworked.
    counts.extend(Some(fewest_threads(leg)).filter(|fewest| *fewest > ideal && !counts.contains(fewest)));
    counts
}

impl Shape {
    /// `mapping` is for the design's longest leg. A shorter one has fewer threads on more lines.
    pub fn new(design: &Design, mapping: Threads, leg: &Leg) -> Self {
        let main = longest(&design.legs);
        let scaled = mapping.threads.saturating_mul(leg.length).div_ceil(main.length);
        let threads = if std::ptr::eq(leg, main) { scaled } else { scaled.max(fewest_threads(leg)) };
        let transforms = (mapping.threads.saturating_mul(mapping.transforms) / threads).max(1);
        let pitch = if transforms > 1 { leg.length | 1 } else { leg.length };
        let parts = if mapping.layout == LocalLayout::Halved { 1 } else { 2 };
        let tile = if leg.radices.len() > 1 { transforms.saturating_mul(pitch * parts) } else { 0 };
        Self { threads, transforms, pitch, tile }
    }

    /// Butterflies for each thread in a pass.
    pub fn share(&self, leg: &Leg, radix: u64) -> u64 {
        (leg.length / radix).div_ceil(self.threads)
    }
}

/// `bounds` are on the threads in a block.
pub fn check(
    design: &Design,
    mapping: Threads,
    precision: Precision,
    bounds: [u64; 2],
    room: u64,
) -> Result<(), String> {
    let (size, [least, most]) = (mapping.threads.saturating_mul(mapping.transforms), bounds);
    if !(least.max(1)..=most).contains(&size) {
        return Err(format!("a work-group of {size} is outside the bounds of {least} to {most}"));
    }
    let main = longest(&design.legs);
    if main.radices.iter().map(|radix| main.length / radix).sum::<u64>() < mapping.threads * main.radices.len() as u64 {
        return Err(format!("{} threads would be left idle on average", mapping.threads));
    }
    for leg in design.legs.iter().flatten() {
        let shape = Shape::new(design, mapping, leg);
        let share = leg.radices.iter().map(|radix| shape.share(leg, *radix)).max().unwrap_or(1);
        if share > MOST_BUTTERFLIES {
            return Err(format!("a thread would have {share} butterflies in a pass, and may have {MOST_BUTTERFLIES}"));
        }
        let (bytes, room) = (shape.tile.saturating_mul(precision.bytes()), room.min(MOST_LOCAL_BYTES));
        if bytes > room {
            return Err(format!("it needs {bytes} bytes of local memory, and may have {room}"));
        }
    }
    Ok(())
}
