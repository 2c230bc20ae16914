//! The ways in which two points can differ. The model learns a weight for each.

use super::Dimension;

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
    usual_weight: f64,
}

pub struct Features(Vec<Feature>);

/// The distance along one feature. The cap makes all distinct whole numbers equally far apart.
pub fn gap(left: f32, right: f32) -> f32 {
    let difference = (left - right).abs();
    if difference < 1.0 { difference } else { 1.0 }
}

impl Features {
    pub fn new(dimensions: &[Dimension]) -> Self {
        let varying = dimensions.iter().filter(|dimension| dimension.levels() > 1).count();
        let axis_weight = 1.2 / varying as f64;
        let mut features = Vec::new();
        for (axis, dimension) in dimensions.iter().enumerate() {
            for (aspect, positions) in aspects(dimension) {
                let share = match aspect {
                    Aspect::Identity if dimension.levels() == 2 => 0.7,
                    Aspect::Identity => 0.35,
                    Aspect::Rank => 1.0,
                    Aspect::PowerOfTwo => 0.35,
                    Aspect::Alignment => 0.35,
                };
                features.push(Feature { axis, aspect, positions, usual_weight: axis_weight * share });
            }
        }
        Self(features)
    }

    pub fn usual_weights(&self) -> impl Iterator<Item = f64> {
        self.0.iter().map(|feature| feature.usual_weight)
    }

    /// Where a point of the grid lies along each feature.
    pub fn positions(&self, point: &[u32]) -> Vec<f32> {
        self.0.iter().map(|feature| feature.positions[point[feature.axis] as usize]).collect()
    }

    /// The share of a point's values that are powers of two, over the axes that offer both kinds.
    pub fn roundness(&self, point: &[u32]) -> f64 {
        let (mut round, mut axes) = (0.0, 0.0_f64);
        for feature in self.0.iter().filter(|feature| feature.aspect == Aspect::PowerOfTwo) {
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
}
