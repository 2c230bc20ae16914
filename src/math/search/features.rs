//! Encodes points as features: the ways in which two points can differ. The model learns a weight for each feature.

use super::SearchDimension;

/// Enough for every pair of 8 size axes. With more axes, those that are declared close together are paired first.
const MAX_AXIS_PAIRS: usize = 28;
/// The prior weight that the pairs have together, for each axis of sizes. See [`FeatureKind::prior_weight`].
const PAIRS_WEIGHT: f64 = 0.6;

#[derive(Clone, Copy, PartialEq, Debug)]
enum FeatureKind {
    /// Whether the level is the same.
    Identity,
    /// How far along the axis the level is.
    Rank,
    /// The logarithm of a size on a dense axis, where a step from 4 to 5 usually changes more than one from 60 to 61.
    LogSize,
    /// Whether the value is a power of two.
    PowerOfTwo,
    /// How many times two divides the value, which decides how it fills warps, vectors and cache lines.
    Alignment,
}

impl FeatureKind {
    /// How distances are taken, and their weight before any reading, for a space with just this axis.
    fn prior_weight(self, dimension: &SearchDimension) -> (Distance, f64) {
        match self {
            Self::Identity if dimension.levels() == 2 => (Distance::Capped, 0.8),
            // On an ordered axis, the other features share the work.
            Self::Identity if ordered_values(dimension).is_some() => (Distance::Capped, 0.15),
            Self::Identity => (Distance::Capped, 0.4),
            Self::Rank | Self::LogSize => (Distance::Squared, 1.6),
            Self::PowerOfTwo | Self::Alignment => (Distance::Capped, 0.3),
        }
    }
}

struct AxisFeature {
    axis: usize,
    kind: FeatureKind,
    /// The position of each level, for [`feature_distance`].
    positions: Vec<f32>,
}

/// The product or the ratio of two sizes, such as the threads in a block or the work per thread. It may matter more
/// than either size does.
struct PairFeature {
    axes: [usize; 2],
    /// The coefficients of the two sizes' logarithms, scaled so that the feature's range is 1.
    factors: [f32; 2],
}

/// All the features of a space.
pub struct Features {
    singles: Vec<AxisFeature>,
    pairs: Vec<PairFeature>,
    /// For each axis and level, the logarithm of the value divided by the axis's smallest value. The list is empty for
    /// an axis whose values aren't sizes.
    log_sizes: Vec<Vec<f32>>,
    prior_weights: Vec<(Distance, f64)>,
}

/// How the distance between two positions of one feature is taken.
#[derive(Clone, Copy, Debug)]
pub enum Distance {
    /// The difference, up to 1. All distinct integers are equally far apart.
    Capped,
    /// The square of the difference. The model is smooth in such a feature, so it follows a slope past its samples.
    Squared,
}

impl Distance {
    /// Adds to each sum its factor times the distance from `position` to the corresponding one of `others`.
    pub fn add_to(self, sums: &mut [f32], factors: impl Iterator<Item = f32>, position: f32, others: &[f32]) {
        let terms = sums.iter_mut().zip(others).zip(factors);
        // Each case has its own loop, so that it vectorises. That is also why `f32::min` isn't used.
        match self {
            Self::Capped => terms.for_each(|((sum, other), factor)| {
                let difference = (position - other).abs();
                *sum += factor * if difference < 1.0 { difference } else { 1.0 };
            }),
            Self::Squared => terms.for_each(|((sum, other), factor)| *sum += factor * (position - other).powi(2)),
        }
    }
}

impl Features {
    pub fn new(dimensions: &[SearchDimension]) -> Self {
        let varying = dimensions.iter().filter(|dimension| dimension.levels() > 1).count();
        // With this weight, two random points start out equally correlated however many axes there are.
        let axis_weight = (varying as f64).recip();
        let (mut singles, mut prior_weights) = (Vec::new(), Vec::new());
        for (axis, dimension) in dimensions.iter().enumerate() {
            for (kind, positions) in axis_features(dimension) {
                let (distance, weight) = kind.prior_weight(dimension);
                singles.push(AxisFeature { axis, kind, positions });
                prior_weights.push((distance, weight * axis_weight));
            }
        }
        let log_sizes: Vec<_> = dimensions.iter().map(log_sizes).collect();
        let pairs = pairs(&log_sizes);
        let size_axes = log_sizes.iter().filter(|sizes| !sizes.is_empty()).count();
        let pair_weight = PAIRS_WEIGHT * axis_weight * size_axes as f64 / pairs.len() as f64;
        prior_weights.extend(pairs.iter().map(|_| (Distance::Squared, pair_weight)));
        Self { singles, pairs, log_sizes, prior_weights }
    }

    /// The distance of each feature, and its weight before any reading.
    pub fn prior_weights(&self) -> &[(Distance, f64)] {
        &self.prior_weights
    }

    /// The position of a point on each feature.
    pub fn positions(&self, point: &[u32]) -> Vec<f32> {
        let log_size = |axis: usize| self.log_sizes[axis][point[axis] as usize];
        let singles = self.singles.iter().map(|feature| feature.positions[point[feature.axis] as usize]);
        let pairs = (self.pairs.iter())
            .map(|PairFeature { axes, factors }| log_size(axes[0]) * factors[0] + log_size(axes[1]) * factors[1]);
        singles.chain(pairs).collect()
    }

    /// How far along each axis a point is, from 0 to 1, for the axes that have an order or just two levels.
    pub fn ranks(&self, point: &[u32]) -> impl Iterator<Item = f64> {
        let ranked = self.singles.iter().filter(|it| it.kind == FeatureKind::Rank || it.positions.len() == 2);
        ranked.map(|feature| f64::from(feature.positions[point[feature.axis] as usize]))
    }

    /// The fraction of a point's values that are powers of two, over the axes that also have other values.
    pub fn power_of_two_fraction(&self, point: &[u32]) -> f64 {
        let (mut powers_of_two, mut axes) = (0.0, 0.0_f64);
        for feature in self.singles.iter().filter(|feature| feature.kind == FeatureKind::PowerOfTwo) {
            powers_of_two += f64::from(feature.positions[point[feature.axis] as usize]);
            axes += 1.0;
        }
        powers_of_two / axes.max(1.0)
    }
}

/// The features that distinguish the levels of an axis, each with the position of every level.
fn axis_features(dimension: &SearchDimension) -> Vec<(FeatureKind, Vec<f32>)> {
    let levels = || (0..dimension.levels()).map(|level| level as f32).collect::<Vec<_>>();
    let mut found = vec![(FeatureKind::Identity, levels())];
    if let Some(values) = ordered_values(dimension) {
        found.push((FeatureKind::Rank, scale_to_unit_range(levels())));
        if dimension.is_dense() {
            found.push((FeatureKind::LogSize, scale_to_unit_range(log_sizes(dimension))));
        }
        // Zero usually means "off" or "automatic", so it is treated like one.
        let sizes = || values.iter().map(|&value| (value as u64).max(1));
        if values.iter().all(|&value| value >= 0.0 && value.fract() == 0.0) && !sizes().all(u64::is_power_of_two) {
            found.push((FeatureKind::PowerOfTwo, sizes().map(|size| f32::from(size.is_power_of_two())).collect()));
            let twos = sizes().map(|size| size.trailing_zeros() as f32).collect();
            found.push((FeatureKind::Alignment, scale_to_unit_range(twos)));
        }
    }
    found.retain(|(_, positions)| positions.windows(2).any(|pair| pair[0] != pair[1]));
    found
}

/// The values of an ordered axis with more than two levels. With only two, their order tells the model nothing more.
fn ordered_values(dimension: &SearchDimension) -> Option<&[f64]> {
    let SearchDimension::Ordered(values) = dimension else { return None };
    (values.len() > 2).then_some(values)
}

fn log_sizes(dimension: &SearchDimension) -> Vec<f32> {
    let sizes = ordered_values(dimension).filter(|values| values.iter().all(|&value| value > 0.0 && value.is_finite()));
    sizes.map_or_else(Vec::new, |sizes| sizes.iter().map(|size| (size.ln() - sizes[0].ln()) as f32).collect())
}

fn pairs(log_sizes: &[Vec<f32>]) -> Vec<PairFeature> {
    let spans: Vec<(usize, f32)> =
        log_sizes.iter().enumerate().filter_map(|(axis, sizes)| Some((axis, *sizes.last()?))).collect();
    let pairs = |sign: f32| {
        (1..spans.len()).flat_map(|offset| spans.iter().zip(&spans[offset..])).map(move |(left, right)| {
            let scale = (left.1 + right.1).max(1e-6).recip();
            PairFeature { axes: [left.0, right.0], factors: [scale, sign * scale] }
        })
    };
    pairs(1.0).zip(pairs(-1.0)).take(MAX_AXIS_PAIRS).flat_map(<[PairFeature; 2]>::from).collect()
}

fn scale_to_unit_range(positions: Vec<f32>) -> Vec<f32> {
    let lowest = positions.iter().copied().fold(f32::INFINITY, f32::min);
    let span = positions.iter().map(|position| position - lowest).fold(1.0, f32::max);
    positions.into_iter().map(|position| (position - lowest) / span).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_axis_gets_only_the_features_that_tell_its_levels_apart() {
        use FeatureKind::*;
        let kinds = |dimension| axis_features(&dimension).into_iter().map(|(kind, _)| kind).collect::<Vec<_>>();
        assert_eq!(kinds(SearchDimension::Ordered(vec![8.0])), []);
        assert_eq!(kinds(SearchDimension::Categorical(5)), [Identity]);
        assert_eq!(kinds(SearchDimension::Ordered(vec![0.0, 1.0])), [Identity]);
        assert_eq!(kinds(SearchDimension::Ordered(vec![0.1, 0.2, 0.3])), [Identity, Rank]);
        assert_eq!(kinds(SearchDimension::Ordered(vec![1.0, 2.0, 4.0])), [Identity, Rank]);
        assert_eq!(kinds(SearchDimension::Ordered(vec![16.0, 32.0, 48.0])), [Identity, Rank, PowerOfTwo, Alignment]);
        let dense = |first: f64| SearchDimension::Ordered((0..20).map(|step| first + f64::from(step)).collect());
        assert_eq!(kinds(dense(0.5)), [Identity, Rank, LogSize]);
        assert_eq!(kinds(dense(-0.5)), [Identity, Rank]);
    }

    #[test]
    fn equal_ratios_share_a_position() {
        let sizes = SearchDimension::Ordered(vec![1.0, 2.0, 4.0]);
        let features = Features::new(&[sizes.clone(), SearchDimension::Categorical(3), sizes]);
        let ratio = |point: [u32; 3]| *features.positions(&point).last().unwrap();
        assert_eq!([ratio([0, 0, 0]), ratio([2, 1, 2]), ratio([2, 2, 0])], [0.0, 0.0, 0.5]);
    }
}
