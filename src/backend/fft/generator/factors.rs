//! Ways to write a length as a list of radices, the likeliest first.

/// The generator's largest prime.
pub const MOST_PRIME: u64 = 17;
/// The largest radix that can be asked for. Those offered stop at the largest prime.
pub const MOST_RADIX: u64 = 32;
/// No list is offered that has more passes than the shortest and this many.
const SPARE_PASSES: usize = 2;

/// What is left of a length once the generator's primes are divided out.
pub fn remainder(length: u64) -> u64 {
    (2..=MOST_PRIME).fold(length, |mut rest, prime| {
        while rest.is_multiple_of(prime) {
            rest /= prime;
        }
        rest
    })
}

/// A guess at the time for each element, in passes. The arithmetic is much the same for every list,
/// but large butterflies run out of registers.
pub fn cost(radices: &[u64]) -> f64 {
    radices.iter().map(|radix| 1.0 + 0.07 * radix.saturating_sub(10) as f64 + 0.002 * *radix as f64).sum()
}

/// The lists that are in descending order, by their cost.
pub fn sorted_lists(length: u64) -> Vec<Vec<u64>> {
    fn extend(rest: u64, list: &mut Vec<u64>, found: &mut Vec<Vec<u64>>, shortest: &mut usize) {
        if rest == 1 {
            *shortest = list.len().min(*shortest);
            return found.push(list.clone());
        }
        let largest = list.last().copied().unwrap_or(MOST_PRIME);
        for radix in (2..=largest).rev().filter(|radix| rest.is_multiple_of(*radix)) {
            if list.len() < shortest.saturating_add(SPARE_PASSES) {
                list.push(radix);
                extend(rest / radix, list, found, shortest);
                list.pop();
            }
        }
    }
    let (mut found, mut shortest) = (Vec::new(), usize::MAX);
    extend(length, &mut Vec::new(), &mut found, &mut shortest);
    found.retain(|list| list.len() <= shortest + SPARE_PASSES);
    found.sort_by(|a, b| cost(a).total_cmp(&cost(b)));
    found
}

/// The `count` likeliest lists for several legs, end to end.
pub fn shortlist(lengths: impl Iterator<Item = u64>, count: usize) -> Vec<Vec<u64>> {
    /// The first pass has no twiddle factors, so the largest radix is likeliest there.
    const REORDERED: f64 = 0.3;
    let mut best = vec![(0.0, Vec::new())];
    for length in lengths {
        let mut own: Vec<(f64, Vec<u64>)> = Vec::new();
        for sorted in sorted_lists(length).into_iter().take(count) {
            let turned = (1..sorted.len()).map(|first| [&sorted[first..], &sorted[..first]].concat());
            for (list, rank) in
                [sorted.clone(), sorted.iter().rev().copied().collect()].into_iter().chain(turned).zip(0..)
            {
                if own.iter().all(|(_, known)| *known != list) {
                    own.push((cost(&list) + REORDERED * f64::from(rank), list));
                }
            }
        }
        let joined =
            best.iter().flat_map(|(a, head)| own.iter().map(move |(b, tail)| (a + b, [&head[..], tail].concat())));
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
        assert_eq!(sorted_lists(64)[0], [8, 8]);
        assert_eq!(sorted_lists(64).iter().map(Vec::len).max(), Some(4));
        assert!(sorted_lists(43_008).iter().all(|list| list.iter().product::<u64>() == 43_008));
        assert_eq!((sorted_lists(46), remainder(46)), (vec![], 23));
        assert_eq!(shortlist([7, 1, 35].into_iter(), 9), [[7, 7, 5], [7, 5, 7]]);
    }
}
