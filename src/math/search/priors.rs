//! What the search assumes before it has any outcomes: that earlier runs are informative, and that hardware favours
//! powers of two. Both enter the model with coefficients that are uncertain, so outcomes that disagree override them.

use indexmap::IndexMap;

use super::features::{Distance, Features};
use super::fit::KernelFit;
use super::gaussian_process::{EncodedPoint, GaussianProcess};
use super::scores::select_for_model;
use super::standings::Standings;
use super::{Coordinates, EarlierRun, SearchDimension, is_on_grid};

/// The number of samples that the models of earlier runs share between them, and the fewest that one gets.
const MAX_SAMPLES: usize = 256;
const MIN_SAMPLES_PER_RUN: usize = 32;
const TOP_POINTS_PER_RUN: usize = 32;
/// The prior mean and standard deviation of the coefficient of an earlier run's scores.
const EARLIER_RUN_COEFFICIENT: (f64, f64) = (0.75, 0.15);
/// The same for the coefficient of the fraction of values that are powers of two.
const POWER_OF_TWO_COEFFICIENT: (f64, f64) = (1.0, 1.2);
/// The prior standard deviation of the slope along each axis, from one end to the other.
const SLOPE_DEVIATION: f64 = 0.25;
/// Points that scored alike in an earlier run probably do so again, so its scores are a feature too. All runs share
/// this prior weight, which applies to a difference of [`SCORE_RANGE`].
const EARLIER_RUN_WEIGHT: f64 = 3.0;
const SCORE_RANGE: f64 = 8.0;
const FITTING_STEPS: usize = 15;

/// An earlier run's scores in one response, and a model that predicts those of the points that it didn't visit.
struct EarlierModel {
    known: IndexMap<Coordinates, f64>,
    model: GaussianProcess,
}

pub struct Priors {
    pub features: Features,
    /// For each response, the models of the earlier runs that have it.
    earlier_models: Vec<Vec<EarlierModel>>,
    /// The points to try first: the one that suits the earlier runs best on average, and then the best of each.
    pub best_points: Vec<Coordinates>,
    /// The best few points of each earlier run.
    pub top_points: Vec<Coordinates>,
}

impl Priors {
    pub fn new(dimensions: &[SearchDimension], mut runs: Vec<EarlierRun>) -> Self {
        runs.iter_mut().for_each(|run| run.retain(|(point, _)| is_on_grid(dimensions, point)));
        runs.retain(|run| !run.is_empty());
        let features = Features::new(dimensions);
        let mut priors = Self { features, earlier_models: Vec::new(), best_points: Vec::new(), top_points: Vec::new() };
        let max_samples = (MAX_SAMPLES / runs.len().max(2)).max(MIN_SAMPLES_PER_RUN);
        let merits: Vec<_> = runs.iter().map(|run| priors.add_run(run, max_samples)).collect();
        // Only a point that every run has measured can be said to suit them all.
        let total_merit = |point: &Coordinates| merits.iter().map(|merits| merits.get(point)).sum::<Option<f64>>();
        let shared = priors.top_points.iter().filter_map(|point| Some((point, total_merit(point)?)));
        if let Some((point, _)) = shared.min_by(|left, right| right.1.total_cmp(&left.1)) {
            priors.best_points.insert(0, point.clone());
        }
        priors
    }

    /// Models each response of a run with up to `max_samples` of its points. Returns the merit of every point.
    fn add_run(&mut self, run: &EarlierRun, max_samples: usize) -> IndexMap<Coordinates, f64> {
        let standings = Standings::new(&Vec::from_iter(run.iter().map(|(_, outcome)| Some(outcome))));
        let merits = mean_by_point(run, &standings.merits);
        let points: Vec<&Coordinates> = merits.keys().collect();
        let chosen = select_for_model(&Vec::from_iter(merits.values().copied()), max_samples);
        self.best_points.extend(chosen.first().map(|&index| points[index].clone()));
        self.top_points.extend(chosen.iter().take(TOP_POINTS_PER_RUN).map(|&index| points[index].clone()));
        self.earlier_models.resize_with(self.earlier_models.len().max(standings.scores.len()), Vec::new);
        for (models, scores) in self.earlier_models.iter_mut().zip(&standings.scores) {
            if scores.iter().all(|&score| score == 0.0) {
                continue;
            }
            let known = mean_by_point(run, scores);
            let samples: Vec<_> =
                chosen.iter().map(|&index| (encode_base(&self.features, points[index]), known[index])).collect();
            let kernel = KernelFit::default().improve(self.features.prior_weights(), &samples, FITTING_STEPS);
            models.push(EarlierModel { known, model: GaussianProcess::new(kernel, &samples) });
        }
        merits
    }

    fn models_of(&self, response: usize) -> &[EarlierModel] {
        self.earlier_models.get(response).map_or(&[], Vec::as_slice)
    }

    /// The distance and the prior weight of each feature in the model of a response.
    pub fn weights(&self, response: usize) -> Vec<(Distance, f64)> {
        let count = self.models_of(response).len();
        let earlier = std::iter::repeat_n((Distance::Capped, EARLIER_RUN_WEIGHT / count as f64), count);
        self.features.prior_weights().iter().copied().chain(earlier).collect()
    }

    /// Encodes a point for the model of a response, with one more trend and feature for each earlier run.
    pub fn encode(&self, response: usize, point: &[u32]) -> EncodedPoint {
        let mut encoded = encode_base(&self.features, point);
        let predictions: Vec<f64> = (self.models_of(response).iter())
            .map(|earlier| earlier.known.get(point).copied().unwrap_or_else(|| earlier.model.predict(&encoded).mean))
            .collect();
        let count = predictions.len() as f64;
        for prediction in predictions {
            encoded.prior_mean += EARLIER_RUN_COEFFICIENT.0 * prediction / count;
            encoded.trends.push(EARLIER_RUN_COEFFICIENT.1 * prediction / count.sqrt());
            encoded.positions.push((prediction / SCORE_RANGE) as f32);
        }
        encoded
    }
}

/// Averages `values`, which has one for each entry of `run`, over the entries of the same point.
fn mean_by_point(run: &EarlierRun, values: &[f64]) -> IndexMap<Coordinates, f64> {
    let mut sums: IndexMap<&Coordinates, (f64, f64)> = IndexMap::new();
    for ((point, _), value) in run.iter().zip(values) {
        let (sum, count) = sums.entry(point).or_default();
        (*sum, *count) = (*sum + value, *count + 1.0);
    }
    sums.into_iter().map(|(point, (sum, count))| (point.clone(), sum / count)).collect()
}

/// Encodes a point with only the trends that need no earlier run: a constant, the fraction of powers of two, and a
/// slope along each axis.
fn encode_base(features: &Features, point: &[u32]) -> EncodedPoint {
    let centred = features.power_of_two_fraction(point) - 0.5;
    let slopes = features.ranks(point).map(|rank| SLOPE_DEVIATION * (rank - 0.5));
    EncodedPoint {
        positions: features.positions(point),
        trends: [1.0, POWER_OF_TWO_COEFFICIENT.1 * centred].into_iter().chain(slopes).collect(),
        prior_mean: POWER_OF_TWO_COEFFICIENT.0 * centred,
    }
}
