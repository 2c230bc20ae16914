//! Factors lengths into lists of radices, and ranks the lists by their estimated speed.

/// The largest prime factor that the generator handles. It is also the largest radix that is offered.
pub const MAX_PRIME: u64 = 17;
/// The largest radix that a user can ask for.
pub const MAX_RADIX: u64 = 32;
/// How many more passes than the shortest list an offered list may have.
const MAX_EXTRA_PASSES: usize = 2;

/// What is left of a length after dividing out all primes up to [`MAX_PRIME`]. The generator needs this to be 1.
pub fn remainder(length: u64) -> u64 {
    (2..=MAX_PRIME).fold(length, |mut rest, prime| {
        while rest.is_multiple_of(prime) {
            rest /= prime;
        }
        rest
    })
}

/// Estimates the time for each element, in units of one pass. The arithmetic is much the same for every list, so the
/// number of passes dominates, except that large butterflies run out of registers.
pub fn cost(radices: &[u64]) -> f64 {
    radices.iter().map(|radix| 1.0 + 0.07 * radix.saturating_sub(10) as f64 + 0.002 * *radix as f64).sum()
}

/// The ways to write a length as radices in descending order, with the cheapest first.
pub fn factorizations(length: u64) -> Vec<Vec<u64>> {
    fn extend(rest: u64, list: &mut Vec<u64>, found: &mut Vec<Vec<u64>>, shortest: &mut usize) {
        if rest == 1 {
            *shortest = list.len().min(*shortest);
            return found.push(list.clone());
        }
        let largest = list.last().copied().unwrap_or(MAX_PRIME);
        for radix in (2..=largest).rev().filter(|radix| rest.is_multiple_of(*radix)) {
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
    found.sort_by(|a, b| cost(a).total_cmp(&cost(b)));
    found
}

/// The `count` most promising lists of radices for legs of these lengths. Each holds the radices of all legs in order.
pub fn shortlist(lengths: impl Iterator<Item = u64>, count: usize) -> Vec<Vec<u64>> {
    /// The first pass needs no twiddle factors, so the largest radix is usually best there. The reversed order and then
    /// each rotation cost this much more than the one before.
    const REORDER_PENALTY: f64 = 0.3;
    let mut best = vec![(0.0, Vec::new())];
    for length in lengths {
        let mut options: Vec<(f64, Vec<u64>)> = Vec::new();
        for sorted in factorizations(length).into_iter().take(count) {
            let rotations = (1..sorted.len()).map(|first| [&sorted[first..], &sorted[..first]].concat());
            let orders = [sorted.clone(), sorted.iter().rev().copied().collect()].into_iter().chain(rotations);
            for (list, rank) in orders.zip(0..) {
                if options.iter().all(|(_, known)| *known != list) {
                    options.push((cost(&list) + REORDER_PENALTY * f64::from(rank), list));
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
        assert_eq!(factorizations(64)[0], [8, 8]);
        assert_eq!(factorizations(64).iter().map(Vec::len).max(), Some(4));
        assert!(factorizations(43_008).iter().all(|list| list.iter().product::<u64>() == 43_008));
        assert_eq!((factorizations(46), remainder(46)), (vec![], 23));
        assert_eq!(shortlist([7, 1, 35].into_iter(), 9), [[7, 7, 5], [7, 5, 7]]);
    }
}
