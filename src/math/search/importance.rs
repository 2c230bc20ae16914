//! Finds the dimensions that a value depends on, by Gaussian process regression with automatic relevance determination.
//!
//! A search leaves points in which the dimensions are correlated: an irrelevant one may keep a single value throughout
//! the best region. Comparing averages would credit it. So a dimension counts only if a likelihood-ratio test shows
//! that the other dimensions, with all their interactions, can't explain the values without it. Likelihoods don't
//! depend on how the points were chosen.

use rayon::prelude::*;
use statrs::distribution::{ContinuousCDF, Normal};

use super::cholesky::{Cholesky, dot};
use super::{Coordinates, SearchDimension};
use crate::model::Better;

/// The nominal significance level of all tests together. With few points and heavy tails the true rate of errors is
/// higher: up to 1% in the simulations below.
const ALPHA: f64 = 0.0003;
/// The smallest weight. It keeps the covariance matrix well conditioned.
const MIN_WEIGHT: f64 = 1e-5;
/// The fit multiplies and divides each weight by factors that shrink from the first of these to the second.
const STEPS: (f64, f64) = (4.0, 1.3);
/// A change of a weight is kept if it raises the log likelihood by this much.
const MIN_GAIN: f64 = 0.05;
/// A disturbed sample could pass for an effect, so a value may be called an outlier, at this cost in log likelihood.
const OUTLIER_PENALTY: f64 = 3.5;
/// A value that is further than this from its prediction is no outlier. Values are logarithms, so it is a factor of 3.
const MAX_OUTLIER_ERROR: f64 = 1.1;
/// How much of the distance between two values of an ordered dimension comes from their being different at all.
const JUMP: f64 = 0.25;
/// An effect is taken over at most this many levels of a dimension.
const MAX_LEVELS: usize = 16;

pub struct Observation {
    pub point: Coordinates,
    /// The index of its problem. Problems may differ in their level and in their effects.
    pub problem: usize,
    /// When it was measured, from 0 to 1. It is the same for all if they were measured in shared rounds.
    pub time: f64,
    pub value: f64,
}

/// What is known about the errors of the values.
#[derive(Clone, Copy)]
pub enum Errors {
    /// Their standard deviation is at most this.
    Bounded(f64),
    /// Any value may come from a disturbed sample. That makes it worse, if the direction is known.
    Unbounded(Option<Better>),
}

/// For each dimension that matters, its effect at each observation: the range that the modelled value covers if only
/// that dimension changes.
pub fn importance(
    dimensions: &[SearchDimension],
    observations: &[Observation],
    errors: Errors,
) -> Vec<Option<Vec<f64>>> {
    let model = Model::new(dimensions, observations, errors);
    if model.values.iter().all(|value| value.abs() < 1e-12) {
        return vec![None; dimensions.len()];
    }
    let start = (vec![0.1; dimensions.len() + 3], vec![1.0; observations.len()]);
    let full = model.fit(start.0.clone(), start.1.clone(), f64::INFINITY);
    // A weight can't be negative, so without an effect twice the ratio's logarithm is 0 or χ² with even chances.
    let enough = full.likelihood - Normal::standard().inverse_cdf(ALPHA / dimensions.len() as f64).powi(2) / 2.0;
    let matters = |dimension: usize| {
        // A fit that is stuck in a local optimum would credit the dimension, so it gets two starts.
        [(&full.weights, &full.noise_factors), (&start.0, &start.1)].into_iter().all(|(weights, noise_factors)| {
            let mut weights = weights.clone();
            weights[dimension] = 0.0;
            model.fit(weights, noise_factors.clone(), enough).likelihood < enough
        })
    };
    let coefficients = model.factor(&full.weights, &full.noise_factors).solve(&model.values);
    let effects = |dimension: usize| matters(dimension).then(|| model.effects(&full.weights, &coefficients, dimension));
    (0..dimensions.len()).into_par_iter().map(effects).collect()
}

/// A choice of the model's hyperparameters.
struct Fit {
    /// Those of the dimensions, and then those of the problem, the drift and the noise.
    weights: Vec<f64>,
    /// Each observation's multiple of the noise. It is 1 except for outliers.
    noise_factors: Vec<f64>,
    /// The log likelihood, less the penalties for outliers.
    likelihood: f64,
}

/// The correlation of two points is a product of one factor, 1 − weight × distance, for each dimension and for their
/// problem. To it are added a level for each problem, drift over time, and noise.
struct Model<'a> {
    dimensions: &'a [SearchDimension],
    observations: &'a [Observation],
    /// The values less the mean of their problem.
    values: Vec<f64>,
    /// For each dimension and then for the problem, the distance from each observation to each earlier one.
    distances: Vec<Vec<Vec<f64>>>,
    errors: Errors,
}

fn distance(dimension: &SearchDimension, left: u32, right: u32) -> f64 {
    match dimension {
        _ if left == right => 0.0,
        SearchDimension::Ordered(levels) => {
            JUMP + (1.0 - JUMP) * f64::from(left.abs_diff(right)) / (levels.len() - 1) as f64
        }
        SearchDimension::Categorical(_) => 1.0,
    }
}

impl<'a> Model<'a> {
    fn new(dimensions: &'a [SearchDimension], observations: &'a [Observation], errors: Errors) -> Self {
        let centred = |own: &Observation| {
            let alike = || observations.iter().filter(|other| other.problem == own.problem);
            alike().map(|other| own.value - other.value).sum::<f64>() / alike().count() as f64
        };
        let between = |index: usize, a: &Observation, b: &Observation| match dimensions.get(index) {
            Some(dimension) => distance(dimension, a.point[index], b.point[index]),
            None => f64::from(a.problem != b.problem),
        };
        let triangle = |index: usize| {
            let row = |(row, own)| observations[..row].iter().map(|other| between(index, own, other)).collect();
            observations.iter().enumerate().map(row).collect()
        };
        let distances = (0..=dimensions.len()).map(triangle).collect();
        Self { dimensions, observations, values: observations.iter().map(centred).collect(), distances, errors }
    }

    /// The Cholesky factor of the observations' correlations.
    fn factor(&self, weights: &[f64], noise_factors: &[f64]) -> Cholesky {
        let (drift, noise, mut factor) = (weights[weights.len() - 2], weights[weights.len() - 1], Cholesky::default());
        for (index, own) in self.observations.iter().enumerate() {
            let mut row = vec![1.0; index];
            for (distances, weight) in self.distances.iter().zip(weights) {
                row.iter_mut().zip(&distances[index]).for_each(|(entry, distance)| *entry *= 1.0 - weight * distance);
            }
            for (entry, other) in row.iter_mut().zip(self.observations) {
                *entry += f64::from(own.problem == other.problem) + drift * (1.0 - (own.time - other.time).abs());
            }
            factor.push(row, 2.0 + drift + noise * noise_factors[index]);
        }
        factor
    }

    /// The most likely variance of the process, given the quadratic form of the values.
    fn variance(&self, weights: &[f64], quadratic_form: f64) -> f64 {
        let bound = match self.errors {
            Errors::Bounded(noise) => noise * noise / weights[weights.len() - 1],
            Errors::Unbounded(_) => f64::INFINITY,
        };
        (quadratic_form / self.values.len() as f64).min(bound)
    }

    fn evaluate(&self, weights: Vec<f64>, noise_factors: Vec<f64>) -> Fit {
        let factor = self.factor(&weights, &noise_factors);
        let quadratic_form = dot(&self.values, &factor.solve(&self.values));
        let variance = self.variance(&weights, quadratic_form);
        let deviance = self.values.len() as f64 * variance.ln() + quadratic_form / variance + factor.log_determinant();
        let outliers = noise_factors.iter().filter(|factor| **factor > 1.0).count();
        Fit { weights, noise_factors, likelihood: -deviance / 2.0 - OUTLIER_PENALTY * outliers as f64 }
    }

    /// Maximises the likelihood by a pattern search, or stops once it is `enough`. A weight of 0 stays 0.
    fn fit(&self, weights: Vec<f64>, noise_factors: Vec<f64>, enough: f64) -> Fit {
        let (count, mut best) = (weights.len(), self.evaluate(weights, noise_factors));
        let improves = |new: &Fit, old: &Fit| new.likelihood > old.likelihood + MIN_GAIN;
        // The last move scales all weights together, which trades interactions against main effects.
        let mut steps = vec![STEPS.0; count + 1];
        while best.likelihood < enough && steps.iter().any(|step| step.max(step.recip()) > STEPS.1) {
            // Where the noise is known, no value rests on a single sample that may have been disturbed.
            while let Errors::Unbounded(better) = self.errors
                && let next = self.find_outliers(&best, better)
                && improves(&next, &best)
            {
                best = next;
            }
            for (index, step) in steps.iter_mut().enumerate().rev() {
                let improved = [*step, step.recip()].into_iter().find_map(|factor| {
                    let mut moved = best.weights.clone();
                    let range = if index < count { index..index + 1 } else { 0..count };
                    for weight in moved[range].iter_mut().filter(|weight| **weight > 0.0) {
                        *weight = (*weight * factor).clamp(MIN_WEIGHT, 1.0);
                    }
                    let is_due = moved != best.weights && best.likelihood < enough;
                    let next = is_due.then(|| self.evaluate(moved, best.noise_factors.clone()))?;
                    improves(&next, &best).then_some((next, factor))
                });
                match improved {
                    Some(improved) => (best, *step) = improved,
                    None => *step = step.sqrt(),
                }
            }
        }
        best
    }

    /// Gives each value that is worse than the others predict as much more noise as makes it most likely.
    fn find_outliers(&self, fit: &Fit, better: Option<Better>) -> Fit {
        let (factor, noise) = (self.factor(&fit.weights, &fit.noise_factors), fit.weights[fit.weights.len() - 1]);
        let coefficients = factor.solve(&self.values);
        let variance = self.variance(&fit.weights, dot(&self.values, &coefficients));
        let noise_factor = |(index, inverse): (usize, Vec<f64>)| {
            // The squared error of the leave-one-out prediction, and what it should be for a value that is no outlier.
            let error = (coefficients[index] / inverse[index]).powi(2) / variance;
            let usual = (inverse[index].recip() - noise * (fit.noise_factors[index] - 1.0)).max(noise);
            let gain = (error / usual - 1.0 - (error / usual).ln()) / 2.0;
            let is_worse = better.is_none_or(|better| better.loss(coefficients[index]) > 0.0);
            let is_plausible = is_worse && (coefficients[index] / inverse[index]).abs() <= MAX_OUTLIER_ERROR;
            if is_plausible && error > usual && gain > OUTLIER_PENALTY { 1.0 + (error - usual) / noise } else { 1.0 }
        };
        self.evaluate(fit.weights.clone(), factor.inverse().into_iter().enumerate().map(noise_factor).collect())
    }

    /// The range of each observation's individual conditional expectation, over the levels that its problem has.
    fn effects(&self, weights: &[f64], coefficients: &[f64], dimension: usize) -> Vec<f64> {
        let effect = |(index, own): (usize, &Observation)| {
            let alike = self.observations.iter().filter(|other| other.problem == own.problem);
            let mut levels: Vec<u32> = alike.map(|other| other.point[dimension]).collect();
            levels.sort_unstable();
            levels.dedup();
            let term = |other: usize| {
                let factors = self.distances.iter().zip(weights).enumerate().filter(|(at, _)| *at != dimension);
                let distance = |all: &Vec<Vec<f64>>| *all[index.max(other)].get(index.min(other)).unwrap_or(&0.0);
                factors.fold(coefficients[other], |term, (_, (all, weight))| term * (1.0 - weight * distance(all)))
            };
            let terms: Vec<f64> = (0..self.observations.len()).map(term).collect();
            let predict = |level: &u32| {
                let distance =
                    |other: &Observation| distance(&self.dimensions[dimension], *level, other.point[dimension]);
                -weights[dimension] * dot(&terms, &Vec::from_iter(self.observations.iter().map(distance)))
            };
            let spread = levels.iter().step_by(levels.len().div_ceil(MAX_LEVELS)).chain(levels.last());
            let predictions = crate::math::stats::sorted(spread.map(predict));
            predictions[predictions.len() - 1] - predictions[0]
        };
        self.observations.iter().enumerate().map(effect).collect()
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use rand::{RngExt, SeedableRng};
    use rand_pcg::Pcg64;

    use super::super::SearchSpace;
    use super::super::testing::{TestSpace, auto, integer_axis, kernel_time, run_search};
    use super::*;

    /// How often each dimension is credited after searches of `budget` points. Readings have 2% of noise and drift by
    /// about 10%, and a tenth of them are up to 65% too slow. [`kernel_time`] ignores the last two dimensions.
    fn credits(searches: u64, budget: usize, time: fn(&[u32]) -> Option<f64>) -> Vec<usize> {
        let mut dimensions = [16, 12, 8, 6, 2, 2, 4].map(integer_axis).to_vec();
        dimensions[3] = SearchDimension::Categorical(6);
        let space = TestSpace::unlisted(dimensions, |point| kernel_time(point).is_some());
        let search = |seed: u64| {
            let state = RefCell::new((Pcg64::seed_from_u64(seed), 0.0, Vec::new()));
            run_search(auto(seed), &space, budget, 4, |point| {
                let (random, drift, observations) = &mut *state.borrow_mut();
                let mut normal = || Normal::standard().inverse_cdf(random.random_range(1e-12..1.0));
                *drift += 0.1 * normal() / (budget as f64).sqrt();
                let mut value = time(point)?.ln() + *drift + 0.02 * normal();
                value += if random.random_bool(0.1) { random.random_range(0.0..0.5) } else { 0.0 };
                let time = observations.len() as f64 / budget as f64;
                observations.push(Observation { point: point.into(), problem: 0, time, value });
                Some(value.exp())
            });
            importance(space.dimensions(), &state.into_inner().2, Errors::Unbounded(Some(Better::Lower)))
        };
        let results: Vec<_> = (0..searches).into_par_iter().map(search).collect();
        (0..7).map(|dimension| results.iter().filter(|effects| effects[dimension].is_some()).count()).collect()
    }

    #[test]
    fn simulations_of_searches_credit_real_effects_and_hardly_any_others() {
        let flat = credits(400, 32, |_| Some(1.0));
        let (short, long) = (credits(400, 32, kernel_time), credits(40, 100, kernel_time));
        println!("credits in 400 searches of 32 points: {flat:?} without effects, {short:?} with five");
        println!("credits in 40 searches of 100 points: {long:?}");
        assert!(flat.iter().sum::<usize>() <= 8 && short[5] + short[6] <= 4 && long[5] + long[6] <= 1);
        assert!(long[..5].iter().all(|count| *count >= 30));
    }
}
