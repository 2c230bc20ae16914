//! What the search assumes before it has any readings: that earlier runs are informative, and that hardware favours
//! powers of two. Both enter the model as linear trends, so readings that disagree override them.

use indexmap::IndexMap;

use super::features::Features;
use super::fit::KernelFit;
use super::gaussian_process::{EncodedPoint, GaussianProcess};
use super::scores::{scores, select_for_model};
use super::{Coordinates, SearchDimension, is_on_grid};

/// Each model is evaluated for every candidate, so runs beyond this number are pooled with others.
const MAX_EARLIER_MODELS: usize = 4;
/// The number of samples that the models of earlier runs share between them.
const MAX_SAMPLES: usize = 256;
const TOP_POINTS_PER_MODEL: usize = 32;
/// The prior mean and standard deviation of the coefficient of an earlier run's scores.
const EARLIER_RUN_COEFFICIENT: (f64, f64) = (0.5, 0.2);
/// The same for the coefficient of the fraction of values that are powers of two.
const POWER_OF_TWO_COEFFICIENT: (f64, f64) = (0.5, 0.5);
const FITTING_STEPS: usize = 15;

/// The scores of an earlier run, and a model that predicts the score of the points that it didn't visit.
struct EarlierModel {
    known: IndexMap<Coordinates, f64>,
    model: GaussianProcess,
}

pub struct Priors {
    pub features: Features,
    earlier_models: Vec<EarlierModel>,
    /// The best point of each earlier model.
    pub best_points: Vec<Coordinates>,
    /// The best few points of each earlier model.
    pub top_points: Vec<Coordinates>,
}

impl Priors {
    pub fn new(dimensions: &[SearchDimension], earlier: Vec<Vec<(Coordinates, f64)>>, maximize: bool) -> Self {
        let features = Features::new(dimensions);
        let mut pools: Vec<IndexMap<Coordinates, (f64, f64)>> = vec![IndexMap::new(); MAX_EARLIER_MODELS];
        let usable = earlier.into_iter().filter_map(|mut run| {
            run.retain(|(point, reading)| is_on_grid(dimensions, point) && reading.is_finite());
            (!run.is_empty()).then_some(run)
        });
        for (number, run) in usable.enumerate() {
            let readings: Vec<_> = run.iter().map(|&(_, reading)| Some(reading)).collect();
            for ((point, _), score) in run.into_iter().zip(scores(&readings, maximize)) {
                let (mean, count) = pools[number % MAX_EARLIER_MODELS].entry(point).or_default();
                *count += 1.0;
                *mean += (score - *mean) / *count;
            }
        }
        let (mut earlier_models, mut best_points, mut top_points) = (Vec::new(), Vec::new(), Vec::new());
        pools.retain(|pool| !pool.is_empty());
        let max_samples = MAX_SAMPLES / pools.len().max(2);
        for pool in pools {
            let (points, scores): (Vec<_>, Vec<_>) = pool.into_iter().map(|(point, (mean, _))| (point, mean)).unzip();
            let chosen = select_for_model(&scores, max_samples);
            best_points.extend(chosen.first().map(|&index| points[index].clone()));
            top_points.extend(chosen.iter().take(TOP_POINTS_PER_MODEL).map(|&index| points[index].clone()));
            let samples: Vec<_> =
                chosen.iter().map(|&index| (encode_base(&features, &points[index]), scores[index])).collect();
            let mut fit = KernelFit::new(&features);
            fit.improve(&samples, FITTING_STEPS);
            let model = GaussianProcess::new(&fit.kernel(), &samples);
            earlier_models.push(EarlierModel { known: points.into_iter().zip(scores).collect(), model });
        }
        Self { features, earlier_models, best_points, top_points }
    }

    /// Encodes a point for the model, with one more trend for each earlier model.
    pub fn encode(&self, point: &[u32]) -> EncodedPoint {
        let mut encoded = encode_base(&self.features, point);
        let count = self.earlier_models.len() as f64;
        let predictions: Vec<f64> = (self.earlier_models.iter())
            .map(|earlier| earlier.known.get(point).copied().unwrap_or_else(|| earlier.model.mean(&encoded)))
            .collect();
        for prediction in predictions {
            encoded.prior_mean += EARLIER_RUN_COEFFICIENT.0 * prediction / count;
            encoded.trends.push(EARLIER_RUN_COEFFICIENT.1 * prediction / count.sqrt());
        }
        encoded
    }
}

/// Encodes a point with only the trends that need no earlier run: a constant, and the fraction of powers of two.
fn encode_base(features: &Features, point: &[u32]) -> EncodedPoint {
    let centred = features.power_of_two_fraction(point) - 0.5;
    EncodedPoint {
        positions: features.positions(point),
        trends: vec![1.0, POWER_OF_TWO_COEFFICIENT.1 * centred],
        prior_mean: POWER_OF_TWO_COEFFICIENT.0 * centred,
    }
}
