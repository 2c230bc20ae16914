//! The ways in which two points can differ. The model learns a weight for each.

use super::Dimension;

/// Every two of 8 sizes. Beyond that, axes declared close together are paired first.
const MOST_PAIRED: usize = 28;

#[derive(Clone, Copy, PartialEq, Debug)]
enum Aspect {
    /// Whether the level is the same.
    Identity,
    /// How far along the axis it is.
    Rank,
    /// Whether the value is a power of two.
    PowerOfTwo,
    /// How many times two divides the value, which decides how it fills warps, vectors and cache lines.
    Alignment,
}

struct Feature {
    axis: usize,
    aspect: Aspect,
    /// The position of each level, as [`gap`] compares them.
    positions: Vec<f32>,
}

/// The product or ratio of two sizes, which may matter more than either: threads in a block, or work for each thread.
struct Pair {
    axes: [usize; 2],
    /// On the logarithm of each size. They keep the sum within a span of 1.
    factors: [f32; 2],
}

pub struct Features {
    singles: Vec<Feature>,
    pairs: Vec<Pair>,
    /// By axis and level, the logarithm of the value over the smallest. Empty where an axis doesn't hold sizes.
    log_sizes: Vec<Vec<f32>>,
    usual_weights: Vec<f64>,
}

/// The distance along one feature. The cap makes all distinct whole numbers equally far apart.
pub fn gap(left: f32, right: f32) -> f32 {
    let difference = (left - right).abs();
    // Unlike `min`, this is one vector instruction.
    if difference < 1.0 { difference } else { 1.0 }
}

impl Features {
    pub fn new(dimensions: &[Dimension]) -> Self {
        let varying = dimensions.iter().filter(|dimension| dimension.levels() > 1).count();
        // Two random points start out loosely related, however many axes there are.
        let axis_weight = (varying as f64).recip();
        let (mut singles, mut usual_weights) = (Vec::new(), Vec::new());
        for (axis, dimension) in dimensions.iter().enumerate() {
            for (aspect, positions) in aspects(dimension) {
                let is_main = aspect == Aspect::Rank || dimension.levels() == 2;
                singles.push(Feature { axis, aspect, positions });
                usual_weights.push(if is_main { axis_weight } else { axis_weight / 3.0 });
            }
        }
        let log_sizes: Vec<_> = dimensions.iter().map(log_sizes).collect();
        let pairs = pairs(&log_sizes);
        let sized = log_sizes.iter().filter(|sizes| !sizes.is_empty()).count();
        usual_weights.extend(pairs.iter().map(|_| 1.5 * axis_weight * sized as f64 / pairs.len() as f64));
        Self { singles, pairs, log_sizes, usual_weights }
    }

    /// The weight of each feature before any reading.
    pub fn usual_weights(&self) -> &[f64] {
        &self.usual_weights
    }

    /// Where a point of the grid lies along each feature.
    pub fn positions(&self, point: &[u32]) -> Vec<f32> {
        let log_size = |axis: usize| self.log_sizes[axis][point[axis] as usize];
        let singles = self.singles.iter().map(|feature| feature.positions[point[feature.axis] as usize]);
        let pairs = (self.pairs.iter())
            .map(|Pair { axes, factors }| log_size(axes[0]) * factors[0] + log_size(axes[1]) * factors[1]);
        singles.chain(pairs).collect()
    }

    /// The share of a point's values that are powers of two, over the axes that offer both kinds.
    pub fn roundness(&self, point: &[u32]) -> f64 {
        let (mut round, mut axes) = (0.0, 0.0_f64);
        for feature in self.singles.iter().filter(|feature| feature.aspect == Aspect::PowerOfTwo) {
            round += f64::from(feature.positions[point[feature.axis] as usize]);
            axes += 1.0;
        }
        round / axes.max(1.0)
    }
}

fn aspects(dimension: &Dimension) -> Vec<(Aspect, Vec<f32>)> {
    let levels = || (0..dimension.levels()).map(|level| level as f32).collect::<Vec<_>>();
    let mut aspects = vec![(Aspect::Identity, levels())];
    if let Dimension::Ordered(values) = dimension
        && values.len() > 2
    {
        aspects.push((Aspect::Rank, spanning_one(levels())));
        if values.iter().all(|&value| value >= 0.0 && value.fract() == 0.0) {
            // Zero usually means "off" or "automatic", so it goes with one.
            let sizes = || values.iter().map(|&value| (value as u64).max(1));
            if !sizes().all(u64::is_power_of_two) {
                aspects.push((Aspect::PowerOfTwo, sizes().map(|size| f32::from(size.is_power_of_two())).collect()));
                let twos = sizes().map(|size| size.trailing_zeros() as f32).collect();
                aspects.push((Aspect::Alignment, spanning_one(twos)));
            }
        }
    }
    aspects.retain(|(_, positions)| positions.windows(2).any(|pair| pair[0] != pair[1]));
    aspects
}

fn log_sizes(dimension: &Dimension) -> Vec<f32> {
    match dimension {
        Dimension::Ordered(values) if values.len() > 2 && values.iter().all(|&it| it > 0.0 && it.is_finite()) => {
            values.iter().map(|value| (value.ln() - values[0].ln()) as f32).collect()
        }
        _ => Vec::new(),
    }
}

fn pairs(log_sizes: &[Vec<f32>]) -> Vec<Pair> {
    let spans: Vec<(usize, f32)> =
        log_sizes.iter().enumerate().filter_map(|(axis, sizes)| Some((axis, *sizes.last()?))).collect();
    let pairs = |sign: f32| {
        (1..spans.len()).flat_map(|apart| spans.iter().zip(&spans[apart..])).map(move |(left, right)| {
            let scale = (left.1 + right.1).max(1e-6).recip();
            Pair { axes: [left.0, right.0], factors: [scale, sign * scale] }
        })
    };
    pairs(1.0).zip(pairs(-1.0)).take(MOST_PAIRED).flat_map(<[Pair; 2]>::from).collect()
}

fn spanning_one(positions: Vec<f32>) -> Vec<f32> {
    let lowest = positions.iter().copied().fold(f32::INFINITY, f32::min);
    let span = positions.iter().map(|position| position - lowest).fold(1.0, f32::max);
    positions.into_iter().map(|position| (position - lowest) / span).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_axis_gets_only_the_features_that_tell_its_levels_apart() {
        use Aspect::*;
        let found = |dimension| aspects(&dimension).into_iter().map(|(aspect, _)| aspect).collect::<Vec<_>>();
        assert_eq!(found(Dimension::Ordered(vec![8.0])), []);
        assert_eq!(found(Dimension::Categorical(5)), [Identity]);
        assert_eq!(found(Dimension::Ordered(vec![0.0, 1.0])), [Identity]);
        assert_eq!(found(Dimension::Ordered(vec![0.1, 0.2, 0.3])), [Identity, Rank]);
        assert_eq!(found(Dimension::Ordered(vec![1.0, 2.0, 4.0])), [Identity, Rank]);
        assert_eq!(found(Dimension::Ordered(vec![16.0, 32.0, 48.0])), [Identity, Rank, PowerOfTwo, Alignment]);
    }

    #[test]
    fn equal_ratios_share_a_position() {
        let sizes = Dimension::Ordered(vec![1.0, 2.0, 4.0]);
        let features = Features::new(&[sizes.clone(), Dimension::Categorical(3), sizes]);
        let ratio = |point: [u32; 3]| *features.positions(&point).last().unwrap();
        assert_eq!([ratio([0, 0, 0]), ratio([2, 1, 2]), ratio([2, 2, 0])], [0.0, 0.0, 0.5]);
    }
}
