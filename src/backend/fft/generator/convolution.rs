//! Rader's and Bluestein's algorithms, which compute a DFT of any length N by a convolution of a convenient length M.
//!
//! Both bring the DFT into the form `y[k] = Σ a[j] h[j + k]`, where `a` is made from the input `x`, `h` is constant, and
//! `y` gives the output `X`. With ω for the N-th root of unity, and j and k below [`Convolution::count`]:
//!
//! | | `a[j]` | `h[m]` | Output |
//! |---|---|---|---|
//! | Bluestein, with the *chirp* `c[n] = ω^(n²/2)` conjugated | `x[j] c[j]` | `ω^(m²/2)` | `X[k] = y[k] c[k]` |
//! | Rader, with the *permutation* `p[n] = gⁿ mod N` | `x[p[j]]` | `ω^p[m]` | `X[p[k]] = y[k] + x[0]` |
//!
//! The sum is a convolution with `a` reversed, and reversing is what turns an inverse DFT into a forward one. So if F is
//! the DFT of M points in the problem's direction and `a` is padded with zeros, then `y = F(F(a) × filter)`, where the
//! *filter* is the inverse of F applied to `h`. One set of butterflies and twiddle factors serves both transforms.
//!
//! Rader's algorithm handles element 0 between the two transforms. `X[0]` is `x[0] + F(a)[0]`, and adding `x[0]` to
//! element 0 of the product adds it to every `y[k]`.

use serde::{Deserialize, Serialize};

use super::factors::{self, MAX_PRIME, MAX_USUAL_RADIX};

/// Rader's permutation is stored among floating-point numbers, which in single precision are exact up to here.
const MAX_RADER_LENGTH: u64 = 1 << 24;

/// A value of the parameter `convolution` other than `none`.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Algorithm {
    Rader,
    Bluestein,
}

/// How one dimension is computed by a convolution.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Convolution {
    pub algorithm: Algorithm,
    /// The dimension's length, N.
    pub length: u64,
    /// The convolution's length, M, which the dimension's legs multiply to.
    pub padded: u64,
}

/// The algorithm of each dimension, or `None` where it is transformed directly. `choice` is the parameter `convolution`.
///
/// The choice applies to the dimensions that can't do without it. If there are none, it applies to those that would need
/// a large butterfly, and failing that to all. Bluestein's algorithm stands in for Rader's where a length isn't prime.
pub fn algorithms(lengths: &[u64], choice: Option<Algorithm>) -> Result<Vec<Option<Algorithm>>, String> {
    let exceeds = |limit: u64| lengths.iter().find(|length| !factors::is_smooth(**length, limit));
    let Some(choice) = choice else {
        return exceeds(MAX_PRIME).map_or(Ok(vec![None; lengths.len()]), |length| {
            Err(format!("{length} has a prime factor above {MAX_PRIME}, and so needs a convolution"))
        });
    };
    let limit = [MAX_PRIME, MAX_USUAL_RADIX].into_iter().find(|limit| exceeds(*limit).is_some()).unwrap_or(1);
    let suits_rader = |length: u64| (3..=MAX_RADER_LENGTH).contains(&length) && factors::primes(length).len() == 1;
    let algorithm = |length: &u64| {
        (!factors::is_smooth(*length, limit)).then(|| if suits_rader(*length) { choice } else { Algorithm::Bluestein })
    };
    let algorithms: Vec<_> = lengths.iter().map(algorithm).collect();
    match choice {
        _ if algorithms.contains(&Some(choice)) => Ok(algorithms),
        Algorithm::Rader => Err(format!("Rader's algorithm needs a prime length from 3 to {MAX_RADER_LENGTH}")),
        Algorithm::Bluestein => Err("Bluestein's algorithm needs a length of 2 or more".into()),
    }
}

impl Convolution {
    /// The convolutions that are worth trying for a dimension, with the most promising first. There is at least one.
    pub fn all(algorithm: Algorithm, length: u64) -> Vec<Self> {
        let unpadded = Self { algorithm, length, padded: length - 1 };
        if algorithm == Algorithm::Rader && factors::is_smooth(unpadded.padded, MAX_PRIME) {
            return vec![unpadded];
        }
        factors::fast_lengths(unpadded.taps()).into_iter().map(|padded| Self { padded, ..unpadded }).collect()
    }

    /// The convolution whose length is the product of as few of the first `radices` as will do, and how many those are.
    pub fn of_radices(algorithm: Algorithm, length: u64, radices: &[u64]) -> Result<(Self, usize), String> {
        let with = |count: usize| Self { algorithm, length, padded: super::product(radices[..count].iter().copied()) };
        let found = (1..=radices.len()).map(|count| (with(count), count)).find(|(it, _)| it.is_long_enough());
        let taps = with(0).taps();
        match found {
            Some((it, _)) if it.padded > 4 * taps => {
                Err(format!("a convolution of {} points is needlessly long for {length}", it.padded))
            }
            Some(found) => Ok(found),
            None if algorithm == Algorithm::Rader => {
                Err(format!("the radices for {length} must multiply to {}, or to {taps} or more", length - 1))
            }
            None => Err(format!("the radices for {length} must multiply to {taps} or more")),
        }
    }

    /// The number of elements that go into the convolution before the zeros, and that are taken from its result.
    pub fn count(&self) -> u64 {
        self.length - u64::from(self.algorithm == Algorithm::Rader)
    }

    /// The number of elements of `h` that the sums read.
    pub fn taps(&self) -> u64 {
        2 * self.count() - 1
    }

    /// Whether the sums don't wrap around, or do so harmlessly, since Rader's `h` repeats after N − 1 elements.
    fn is_long_enough(&self) -> bool {
        self.padded >= self.taps() || (self.algorithm == Algorithm::Rader && self.padded == self.count())
    }
}

/// Rader's permutation of the numbers from 1 to `prime - 1`: the powers of the smallest primitive root.
pub fn permutation(prime: u64) -> impl Iterator<Item = u64> + Clone {
    let power = |base: u64, exponent: u64| {
        let bits = (0..u64::BITS).rev().map(|bit| exponent >> bit & 1);
        bits.fold(1, |result, bit| result * result % prime * if bit == 1 { base } else { 1 } % prime)
    };
    let factors = factors::primes(prime - 1);
    let is_primitive = |base: &u64| factors.iter().all(|factor| power(*base, (prime - 1) / factor) != 1);
    let generator = (2..prime).find(is_primitive).unwrap_or(1);
    std::iter::successors(Some(1), move |last| Some(last * generator % prime)).take(prime as usize - 1)
}

#[cfg(test)]
mod tests {
    use super::Algorithm::{Bluestein, Rader};
    use super::*;

    #[test]
    fn only_the_dimensions_that_need_it_most_are_convolved() {
        assert_eq!(algorithms(&[521, 23, 74], Some(Rader)), Ok(vec![Some(Rader), None, Some(Bluestein)]));
        assert_eq!(algorithms(&[23, 17], Some(Rader)), Ok(vec![Some(Rader), None]));
        assert_eq!(algorithms(&[1, 64], Some(Bluestein)), Ok(vec![None, Some(Bluestein)]));
        assert!(algorithms(&[74], Some(Rader)).is_err() && algorithms(&[37], None).is_err());
        assert!(algorithms(&[16_777_259], Some(Rader)).is_err(), "its indices aren't exact in single precision");
    }

    #[test]
    fn every_offered_length_is_found_again_from_its_radices() {
        for (algorithm, length) in (3..300).flat_map(|length| [(Rader, length), (Bluestein, length)]) {
            if algorithms(&[length], Some(algorithm)).is_ok() {
                for offered in Convolution::all(algorithm, length) {
                    let radices: Vec<u64> = factors::primes(offered.padded).into_iter().rev().chain([2]).collect();
                    assert_eq!(Convolution::of_radices(algorithm, length, &radices), Ok((offered, radices.len() - 1)));
                }
            }
        }
    }
}
