//! What is believed before any reading: earlier runs, and that hardware favours powers of two.
//! Both enter the model as trends, so readings that disagree overrule them.

use indexmap::IndexMap;

use super::features::Features;
use super::fit::Fit;
use super::model::{Model, Site};
use super::scores::{most_telling, scores};
use super::{Coordinates, Dimension, is_on_grid};

/// Each guide is consulted for every candidate, so further runs are pooled.
const MOST_GUIDES: usize = 4;
/// Shared among the guides.
const MOST_SAMPLES: usize = 256;
const FAVOURITES: usize = 32;
/// The prior mean and deviation of the factor on an earlier run's scores, and on roundness.
const TRUST_IN_EARLIER: (f64, f64) = (0.5, 0.2);
const TRUST_IN_ROUNDNESS: (f64, f64) = (0.5, 0.5);
const FITTING_STEPS: usize = 15;

/// The scores of an earlier run, extended to the points that it didn't visit.
struct Guide {
    known: IndexMap<Coordinates, f64>,
    model: Model,
}

pub struct Guides {
    pub features: Features,
    guides: Vec<Guide>,
    /// The best point of each guide.
    pub winners: Vec<Coordinates>,
    /// The best few points of each guide.
    pub favourites: Vec<Coordinates>,
}

impl Guides {
    pub fn new(dimensions: &[Dimension], earlier: Vec<Vec<(Coordinates, f64)>>, maximize: bool) -> Self {
        let features = Features::new(dimensions);
        let mut pools: Vec<IndexMap<Coordinates, (f64, f64)>> = vec![IndexMap::new(); MOST_GUIDES];
        let usable = earlier.into_iter().filter_map(|mut run| {
            run.retain(|(point, reading)| is_on_grid(dimensions, point) && reading.is_finite());
            (!run.is_empty()).then_some(run)
        });
        for (number, run) in usable.enumerate() {
            let readings: Vec<_> = run.iter().map(|&(_, reading)| Some(reading)).collect();
            for ((point, _), score) in run.into_iter().zip(scores(&readings, maximize)) {
                let (mean, count) = pools[number % MOST_GUIDES].entry(point).or_default();
                *count += 1.0;
                *mean += (score - *mean) / *count;
            }
        }
        let (mut guides, mut winners, mut favourites) = (Vec::new(), Vec::new(), Vec::new());
        pools.retain(|pool| !pool.is_empty());
        let most_samples = MOST_SAMPLES / pools.len().max(2);
        for pool in pools {
            let (points, scores): (Vec<_>, Vec<_>) = pool.into_iter().map(|(point, (mean, _))| (point, mean)).unzip();
            let chosen = most_telling(&scores, most_samples);
            winners.extend(chosen.first().map(|&index| points[index].clone()));
            favourites.extend(chosen.iter().take(FAVOURITES).map(|&index| points[index].clone()));
            let samples: Vec<_> =
                chosen.iter().map(|&index| (unguided_site(&features, &points[index]), scores[index])).collect();
            let mut fit = Fit::new(&features);
            fit.improve(&samples, FITTING_STEPS);
            let model = Model::new(&fit.kernel(), &samples);
            guides.push(Guide { known: points.into_iter().zip(scores).collect(), model });
        }
        Self { features, guides, winners, favourites }
    }

    pub fn site(&self, point: &[u32]) -> Site {
        let mut site = unguided_site(&self.features, point);
        let count = self.guides.len() as f64;
        let opinions: Vec<f64> = (self.guides.iter())
            .map(|guide| guide.known.get(point).copied().unwrap_or_else(|| guide.model.mean(&site)))
            .collect();
        for opinion in opinions {
            site.expected += TRUST_IN_EARLIER.0 * opinion / count;
            site.trends.push(TRUST_IN_EARLIER.1 * opinion / count.sqrt());
        }
        site
    }
}

fn unguided_site(features: &Features, point: &[u32]) -> Site {
    let roundness = features.roundness(point) - 0.5;
    Site {
        positions: features.positions(point),
        trends: vec![1.0, TRUST_IN_ROUNDNESS.1 * roundness],
        expected: TRUST_IN_ROUNDNESS.0 * roundness,
    }
}
