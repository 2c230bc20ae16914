//! One way of solving a problem: a library's plan, or a design for the generator.

use serde::{Deserialize, Serialize};

use super::factors::MOST_RADIX;
use super::problem::Problem;
use super::product;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Library {
    Generated,
    Rustfft,
    Fftw,
    Cufft,
}

impl Library {
    pub fn name(self) -> &'static str {
        ["generated", "rustfft", "fftw", "cufft"][self as usize]
    }

    pub fn title(self) -> &'static str {
        ["generated kernels", "RustFFT", "FFTW", "cuFFT"][self as usize]
    }
}

/// How hard FFTW plans.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Effort {
    Estimate,
    Measure,
    Patient,
    Exhaustive,
}

#[derive(Debug, Clone)]
pub enum Plan {
    Generated(Design),
    Rustfft,
    Fftw(Effort),
    Cufft,
}

#[derive(Debug, Clone)]
pub struct Design {
    /// For each dimension its one leg, or the two that it is split into.
    pub legs: Vec<Vec<Leg>>,
    pub mapping: Mapping,
}

/// A transform that is short enough to be done in cache or local memory, in one pass for each radix.
#[derive(Debug, Clone)]
pub struct Leg {
    pub length: u64,
    pub radices: Vec<u64>,
}

#[derive(Debug, Clone, Copy)]
pub enum Mapping {
    Vectors(Vectors),
    Threads(Threads),
}

/// On a CPU, each lane of a vector works on a line of its own.
#[derive(Debug, Clone, Copy)]
pub struct Vectors {
    pub width: u64,
    pub traffic: Traffic,
}

/// How a CPU kernel treats memory.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Traffic {
    Plain,
    /// It asks for the next lines of the input and the output while it works.
    Prefetch,
    /// It asks for the input so, and writes the output past the caches.
    Stream,
}

/// On a GPU, `threads` share each line, and a block takes `transforms` lines.
#[derive(Debug, Clone, Copy)]
pub struct Threads {
    pub is_cuda: bool,
    pub threads: u64,
    pub transforms: u64,
    pub layout: LocalLayout,
}

/// How a line lies in local memory between passes.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LocalLayout {
    Interleaved,
    Planar,
    /// Real and imaginary parts take turns, in half the room.
    Halved,
}

impl Leg {
    /// Each radix, with the product of those before it.
    pub fn passes(&self) -> impl Iterator<Item = (u64, u64)> + '_ {
        self.radices.iter().scan(1, |done, radix| Some((*radix, std::mem::replace(done, *done * radix))))
    }
}

/// The lengths of each dimension's legs. A CPU takes an even real line as a complex one of half the length.
pub fn leg_lengths(problem: &Problem, on_cpu: bool, split: u64) -> Result<Vec<Vec<u64>>, String> {
    let (outer, last) = problem.length.split_at(problem.length.len() - 1);
    let is_halved = on_cpu && problem.real && last[0].is_multiple_of(2);
    let last = if is_halved { last[0] / 2 } else { last[0] };
    let legs = match split {
        0 => vec![last],
        _ if on_cpu && problem.real && !is_halved => return Err("an odd real length can't be split on a CPU".into()),
        _ if split == 1 || split == last || !last.is_multiple_of(split) => {
            return Err(format!("a split of {split} isn't a proper divisor of {last}"));
        }
        _ => vec![split, last / split],
    };
    Ok(outer.iter().map(|length| vec![*length]).chain([legs]).collect())
}

/// Deals the radices out to the legs in order.
pub fn deal(lengths: &[Vec<u64>], radices: &[u64]) -> Result<Vec<Vec<Leg>>, String> {
    if let Some(radix) = radices.iter().find(|radix| !(2..=MOST_RADIX).contains(*radix)) {
        return Err(format!("a radix is from 2 to {MOST_RADIX}, not {radix}"));
    }
    let mut rest = radices;
    let mut leg = |length: &u64| {
        let count = (0..=rest.len()).find(|count| product(rest[..*count].iter().copied()) == *length)?;
        let own = rest.split_off(..count)?;
        // A line of one element is still copied.
        Some(Leg { length: *length, radices: if own.is_empty() { vec![1] } else { own.into() } })
    };
    let legs: Option<Vec<Vec<Leg>>> = lengths.iter().map(|legs| legs.iter().map(&mut leg).collect()).collect();
    legs.filter(|_| rest.is_empty()).ok_or_else(|| {
        let wanted: Vec<String> = lengths.iter().flatten().map(u64::to_string).collect();
        format!("the radices don't multiply to {}", wanted.join(", then "))
    })
}
