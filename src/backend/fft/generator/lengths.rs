//! The lengths that a design's radices have to factor. They follow from the parameters `convolution` and `split`.

use super::convolution::{self, Algorithm, Convolution};
use super::plan::Leg;
use super::problem::FftProblem;
use super::{factors, gpu};

/// The longest dimension that the generator accepts. Longer ones are left to the libraries.
const MAX_LENGTH: u64 = 1 << 26;
/// How many lengths of a convolution compete.
const PADDINGS: usize = 3;

/// For each dimension, its convolution if it has one, and the lengths of its legs.
pub struct LegLengths {
    pub convolutions: Vec<Option<Convolution>>,
    pub legs: Vec<Vec<u64>>,
}

/// A problem for which it is settled which dimensions are computed by a convolution, but not how long that is.
pub struct Decomposition<'a> {
    problem: &'a FftProblem,
    on_cpu: bool,
    algorithms: Vec<Option<Algorithm>>,
}

impl<'a> Decomposition<'a> {
    /// Fails with the reason if no design can solve the problem with this value of `convolution`.
    pub fn new(problem: &'a FftProblem, on_cpu: bool, choice: Option<Algorithm>) -> Result<Self, String> {
        if problem.length.iter().any(|length| *length > MAX_LENGTH) {
            return Err(format!("the generator takes lengths up to {MAX_LENGTH}"));
        }
        Ok(Self { problem, on_cpu, algorithms: convolution::algorithms(&problem.length, choice)? })
    }

    /// The lengths that are worth trying with a split, with the most promising first. There are several only where
    /// a convolution is padded. If `radices` isn't empty, it leaves no choice.
    pub fn lengths(&self, split: u64, radices: &[u64]) -> Result<Vec<LegLengths>, String> {
        if !radices.is_empty() {
            return Ok(vec![self.split(self.convolutions_of(radices)?, split)?]);
        }
        let mut options: Vec<_> = (0..self.algorithms.len()).map(|axis| self.options(axis)).collect();
        let can_be_split = |option: &Option<Convolution>| {
            option.is_some_and(|it| it.padded > split && it.padded.is_multiple_of(split))
        };
        if let Some(last) = options.last_mut().filter(|last| last.iter().any(can_be_split)) {
            last.retain(can_be_split);
        }
        let at_rank = |rank| options.iter().map(|options| *options.get(rank).unwrap_or(&options[0])).collect();
        let count = options.iter().map(Vec::len).fold(1, usize::max).min(PADDINGS);
        (0..count).map(|rank| self.split(at_rank(rank), split)).collect()
    }

    /// The convolutions whose lengths these radices multiply to.
    fn convolutions_of(&self, radices: &[u64]) -> Result<Vec<Option<Convolution>>, String> {
        let (mut rest, mut convolutions) = (radices, Vec::new());
        for (length, algorithm) in self.problem.length.iter().zip(&self.algorithms) {
            let found = algorithm.map(|algorithm| Convolution::of_radices(algorithm, *length, rest)).transpose()?;
            // Radices that don't multiply to the length are reported when they are assigned to the legs.
            let count = found.map_or_else(|| Leg::radix_count(*length, rest).unwrap_or(0), |(_, count)| count);
            convolutions.push(found.map(|(convolution, _)| convolution));
            rest = &rest[count..];
        }
        Ok(convolutions)
    }

    /// The convolutions that are worth trying for a dimension, or only `None`.
    fn options(&self, axis: usize) -> Vec<Option<Convolution>> {
        let all = |algorithm| Convolution::all(algorithm, self.problem.length[axis]).into_iter().map(Some).collect();
        self.algorithms[axis].map_or(vec![None], all)
    }

    /// The length that a dimension's legs multiply to. On a CPU, an even real length without a convolution counts as a
    /// complex one of half the length.
    fn transformed_length(&self, axis: usize, convolution: Option<Convolution>) -> u64 {
        let length = self.problem.length[axis];
        let is_real = self.problem.real && axis + 1 == self.problem.length.len();
        let direct = if self.on_cpu && is_real && length.is_multiple_of(2) { length / 2 } else { length };
        convolution.map_or(direct, |it| it.padded)
    }

    /// `split` is the length of the last dimension's first leg, or 0 for no split. Another dimension is split only if it
    /// doesn't fit in a GPU's local memory.
    fn split(&self, convolutions: Vec<Option<Convolution>>, split: u64) -> Result<LegLengths, String> {
        let last = convolutions.len() - 1;
        let is_odd_real = self.problem.real && convolutions[last].is_none() && self.problem.length[last] % 2 == 1;
        let legs = |(axis, convolution): (usize, &Option<Convolution>)| {
            let length = self.transformed_length(axis, *convolution);
            let is_too_long = !self.on_cpu && length > gpu::max_leg_length(self.problem.precision);
            match split {
                _ if axis < last && is_too_long => Ok(vec![balanced_split(length), length / balanced_split(length)]),
                _ if axis < last || split == 0 => Ok(vec![length]),
                _ if self.on_cpu && is_odd_real => Err("an odd real length can't be split on a CPU".to_owned()),
                _ if split == 1 || split == length || !length.is_multiple_of(split) => {
                    Err(format!("a split of {split} isn't a proper divisor of {length}"))
                }
                _ => Ok(vec![split, length / split]),
            }
        };
        let legs = convolutions.iter().enumerate().map(legs).collect::<Result<_, _>>()?;
        Ok(LegLengths { convolutions, legs })
    }
}

/// Whether each dimension fits in a GPU's local memory without a convolution, if need be as two legs.
pub fn fits_gpu(problem: &FftProblem) -> bool {
    let fits =
        |length: u64| length <= MAX_LENGTH && length / balanced_split(length) <= gpu::max_leg_length(problem.precision);
    problem.length.iter().copied().all(fits)
}

/// The largest divisor of a length that is at most its square root.
fn balanced_split(length: u64) -> u64 {
    (1..=length.isqrt()).rfind(|low| length.is_multiple_of(*low)).unwrap_or(1)
}

/// The `count` most promising lists of radices. The `offered` lengths take turns, so that each has its best list there.
pub fn shortlist(offered: &[LegLengths], count: usize, registers: factors::Registers) -> Vec<Vec<u64>> {
    let lists: Vec<_> =
        offered.iter().map(|it| factors::shortlist(it.legs.iter().flatten().copied(), count, registers)).collect();
    let in_turn = (0..count).map_while(|rank| {
        Some(Vec::from_iter(lists.iter().filter_map(|lists| lists.get(rank)))).filter(|lists| !lists.is_empty())
    });
    in_turn.flatten().take(count).cloned().collect()
}
