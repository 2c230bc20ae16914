//! Factors lengths into lists of radices, and ranks the lists by their estimated speed.

/// The largest prime that has a butterfly. A length with a larger prime factor needs a convolution.
pub const MAX_PRIME: u64 = 31;
/// Of the larger radices, only the primes are offered.
pub const MAX_USUAL_RADIX: u64 = 17;
/// The largest radix that a user can ask for.
pub const MAX_RADIX: u64 = 32;
/// How many more passes than the shortest list an offered list may have.
const MAX_EXTRA_PASSES: usize = 2;

/// How many registers a butterfly can work in.
#[derive(Clone, Copy)]
pub enum Registers {
    /// The 16 vectors of x86 without AVX-512.
    Few,
    Many,
}

impl Registers {
    pub fn of_cpu(vector_bytes: u64) -> Self {
        if cfg!(target_arch = "x86_64") && vector_bytes < 64 { Self::Few } else { Self::Many }
    }
}

/// A number's prime factors in ascending order, each as often as it occurs.
pub fn primes(number: u64) -> Vec<u64> {
    let (mut rest, mut found, mut factor) = (number, Vec::new(), 2);
    while factor * factor <= rest {
        if rest.is_multiple_of(factor) {
            found.push(factor);
            rest /= factor;
        } else {
            factor += 1;
        }
    }
    found.extend((rest > 1).then_some(rest));
    found
}

/// Whether a length has no prime factor above `limit`.
pub fn is_smooth(length: u64, limit: u64) -> bool {
    let without = |mut rest: u64, factor: u64| {
        while rest.is_multiple_of(factor) {
            rest /= factor;
        }
        rest
    };
    (2..=limit).fold(length, without) == 1
}

/// The lengths from `least` to below twice that which have only the primes 2, 3, 5 and 7, with the fastest first.
pub fn fast_lengths(least: u64) -> Vec<u64> {
    /// Each prime, with the estimated time for each element that it adds.
    const PRIMES: [(u64, f64); 4] = [(7, 3.1), (5, 2.5), (3, 1.7), (2, 1.0)];
    let mut found = vec![(1, 0.0)];
    for (prime, time) in PRIMES {
        let multiples =
            |first| std::iter::successors(Some(first), move |(length, sum)| Some((length * prime, sum + time)));
        found = found
            .into_iter()
            .flat_map(|first: (u64, f64)| multiples(first).take_while(|it| it.0 < 2 * least))
            .collect();
    }
    found.retain(|(length, _)| *length >= least);
    found.sort_by(|a, b| (a.0 as f64 * a.1).total_cmp(&(b.0 as f64 * b.1)));
    found.into_iter().map(|(length, _)| length).collect()
}

/// Estimates the time for each element, in units of one pass. The arithmetic is much the same for every list, so the
/// number of passes dominates, except that large butterflies run out of registers.
pub fn cost(radices: &[u64], registers: Registers) -> f64 {
    let spills = |radix: u64| match registers {
        Registers::Few => 0.08 * radix.saturating_sub(8) as f64,
        Registers::Many => 0.07 * radix.saturating_sub(10) as f64,
    };
    radices.iter().map(|radix| 1.0 + spills(*radix) + 0.002 * *radix as f64).sum()
}

/// The ways to write a length as radices in descending order, with the cheapest first.
pub fn factorizations(length: u64, registers: Registers) -> Vec<Vec<u64>> {
    fn extend(rest: u64, list: &mut Vec<u64>, found: &mut Vec<Vec<u64>>, shortest: &mut usize) {
        if rest == 1 {
            *shortest = list.len().min(*shortest);
            return found.push(list.clone());
        }
        let largest = list.last().copied().unwrap_or(MAX_PRIME);
        let is_offered = |radix: &u64| *radix <= MAX_USUAL_RADIX || !is_smooth(*radix, MAX_USUAL_RADIX);
        for radix in (2..=largest).rev().filter(|radix| rest.is_multiple_of(*radix)).filter(is_offered) {
            if list.len() < shortest.saturating_add(MAX_EXTRA_PASSES) {
                list.push(radix);
                extend(rest / radix, list, found, shortest);
                list.pop();
            }
        }
    }
    let (mut found, mut shortest) = (Vec::new(), usize::MAX);
    extend(length, &mut Vec::new(), &mut found, &mut shortest);
    found.retain(|list| list.len() <= shortest + MAX_EXTRA_PASSES);
    found.sort_by(|a, b| cost(a, registers).total_cmp(&cost(b, registers)));
    found
}

/// The `count` most promising lists of radices for legs of these lengths. Each holds the radices of all legs in order.
pub fn shortlist(lengths: impl Iterator<Item = u64>, count: usize, registers: Registers) -> Vec<Vec<u64>> {
    /// The first pass needs no twiddle factors, so the largest radix is usually best there. The reversed order and then
    /// each rotation cost this much more than the one before.
    const REORDER_PENALTY: f64 = 0.3;
    let mut best = vec![(0.0, Vec::new())];
    for length in lengths {
        let mut options: Vec<(f64, Vec<u64>)> = Vec::new();
        for sorted in factorizations(length, registers).into_iter().take(count) {
            let rotations = (1..sorted.len()).map(|first| [&sorted[first..], &sorted[..first]].concat());
            let orders = [sorted.clone(), sorted.iter().rev().copied().collect()].into_iter().chain(rotations);
            for (list, rank) in orders.zip(0..) {
                if options.iter().all(|(_, known)| *known != list) {
                    options.push((cost(&list, registers) + REORDER_PENALTY * f64::from(rank), list));
                }
            }
        }
        let joined =
            best.iter().flat_map(|(a, head)| options.iter().map(move |(b, tail)| (a + b, [&head[..], tail].concat())));
        best = joined.collect();
        best.sort_by(|a, b| a.0.total_cmp(&b.0));
        best.truncate(count);
    }
    best.into_iter().map(|(_, list)| list).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_multiply_to_their_length_and_are_never_much_longer_than_needed() {
        let factorizations = |length| factorizations(length, Registers::Many);
        assert_eq!(factorizations(64)[0], [8, 8]);
        assert_eq!(factorizations(64).iter().map(Vec::len).max(), Some(4));
        assert!(factorizations(43_008).iter().all(|list| list.iter().product::<u64>() == 43_008));
        assert_eq!((factorizations(46), factorizations(74)), (vec![vec![23, 2]], vec![]));
        assert_eq!(shortlist([7, 1, 35].into_iter(), 9, Registers::Many), [[7, 7, 5], [7, 5, 7]]);
        assert_eq!(factorizations(256)[0], [16, 16]);
        assert_eq!(super::factorizations(256, Registers::Few)[0], [8, 8, 4]);
    }
}
