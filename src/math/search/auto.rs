//! The `auto` strategy: Bayesian optimisation. It measures a few initial points, and then lets a Gaussian process
//! choose each further one.

use indexmap::{IndexMap, IndexSet};
use rand::SeedableRng;
use rand_pcg::Pcg64;

use super::acquisition::{Posterior, best_candidate};
use super::fit::KernelFit;
use super::gaussian_process::GaussianProcess;
use super::moves::random_point;
use super::priors::Priors;
use super::random::RandomSearch;
use super::scores::{scores, select_for_model};
use super::{Coordinates, SearchSpace, Strategy, StrategyOptions, is_on_grid};

/// The model's cost is cubic in its number of samples, so these three limits bound the time of one step.
const MAX_SAMPLES: usize = 256;
const MAX_PENDING: usize = 64;
const MAX_FITTING_STEPS: usize = 4;
/// The number of readings to gather before the model takes over.
const INITIAL_POINTS: usize = 10;
const INITIAL_POINTS_WITH_WARM_START: usize = 4;
const DRAWS_PER_INITIAL_POINT: usize = 3;
/// The number of best points from which candidates are derived.
const PARENTS: usize = 8;

pub struct BayesianSearch {
    maximize: bool,
    /// The warm start's readings, until `priors` are built from them.
    earlier: Vec<Vec<(Coordinates, f64)>>,
    rng: Pcg64,
    /// Tracks the visited points, and supplies a point when the model has no candidate.
    fallback: RandomSearch,
    readings: IndexMap<Coordinates, Option<f64>>,
    /// Points that were proposed but have no reading yet.
    pending: IndexSet<Coordinates>,
    /// These two are built by `ask`, since they depend on the space.
    priors: Option<Priors>,
    fit: Option<KernelFit>,
}

impl BayesianSearch {
    pub fn new(seed: u64) -> Self {
        Self::with_options(&StrategyOptions { seed, maximize: false, earlier_runs: Vec::new() })
    }

    pub fn with_options(settings: &StrategyOptions) -> Self {
        Self {
            maximize: settings.maximize,
            earlier: settings.earlier_runs.clone(),
            rng: Pcg64::seed_from_u64(!settings.seed),
            fallback: RandomSearch::new(settings.seed),
            readings: IndexMap::new(),
            pending: IndexSet::new(),
            priors: None,
            fit: None,
        }
    }

    /// Fits the model. Returns `None` until there are enough readings and some of them differ.
    fn posterior(
        &self,
        space: &dyn SearchSpace,
        priors: &Priors,
        fit: &mut KernelFit,
        count: usize,
    ) -> Option<Posterior> {
        let (points, readings): (Vec<&Coordinates>, Vec<Option<f64>>) =
            self.readings.iter().filter(|(point, _)| is_on_grid(space.dimensions(), point)).unzip();
        let scores = scores(&readings, self.maximize);
        let needed = if priors.best_points.is_empty() { INITIAL_POINTS } else { INITIAL_POINTS_WITH_WARM_START };
        if scores.len() < needed || scores.iter().all(|&score| score == 0.0) {
            return None;
        }
        let chosen = select_for_model(&scores, MAX_SAMPLES);
        let samples: Vec<_> = chosen.iter().map(|&index| (priors.encode(points[index]), scores[index])).collect();
        // Take more steps while there are few readings: each one then changes the fit most, and fitting is cheap.
        fit.improve(&samples, count.max(MAX_SAMPLES / samples.len()).min(MAX_FITTING_STEPS));
        let mut model = GaussianProcess::new(&fit.kernel(), &samples);
        for point in self.pending.iter().rev().take(MAX_PENDING) {
            model.add_pending(&priors.encode(point));
        }
        let parents = chosen.iter().take(PARENTS).map(|&index| points[index].clone()).collect();
        let target = samples.first()?.1;
        Some(Posterior { model, parents, target })
    }

    /// The best point of an earlier run or, failing that, whichever of a few random points has most powers of two.
    fn initial_point(&mut self, space: &dyn SearchSpace, priors: &Priors) -> Option<Coordinates> {
        let is_new = |point: &Coordinates| !self.fallback.visited().contains(point);
        if let Some(best) = priors.best_points.iter().find(|point| is_new(point) && space.contains(point)) {
            return Some(best.clone());
        }
        let fraction = |point: &Coordinates| priors.features.power_of_two_fraction(point);
        let draws = (0..DRAWS_PER_INITIAL_POINT).map_while(|_| random_point(space, &mut self.rng));
        draws.filter(is_new).max_by(|left, right| fraction(left).total_cmp(&fraction(right)))
    }
}

impl Strategy for BayesianSearch {
    fn ask(&mut self, space: &dyn SearchSpace, count: usize) -> Vec<Coordinates> {
        let priors = (self.priors.take())
            .unwrap_or_else(|| Priors::new(space.dimensions(), std::mem::take(&mut self.earlier), self.maximize));
        let mut fit = self.fit.take().unwrap_or_else(|| KernelFit::new(&priors.features));
        let mut posterior = self.posterior(space, &priors, &mut fit, count);
        let mut batch = Vec::new();
        while batch.len() < count {
            let chosen = match &posterior {
                Some(posterior) => best_candidate(space, &priors, posterior, self.fallback.visited(), &mut self.rng),
                None => self.initial_point(space, &priors),
            };
            let Some(point) = chosen.or_else(|| self.fallback.next(space)) else { break };
            if let Some(posterior) = posterior.as_mut().filter(|_| batch.len() < MAX_PENDING) {
                let encoded = priors.encode(&point);
                // Assuming that the point scores as predicted ("kriging believer") spreads out the rest of the batch.
                posterior.target = posterior.target.max(posterior.model.mean(&encoded));
                posterior.model.add_pending(&encoded);
            }
            self.fallback.mark_visited(&point);
            self.pending.insert(point.clone());
            batch.push(point);
        }
        (self.priors, self.fit) = (Some(priors), Some(fit));
        batch
    }

    fn tell(&mut self, point: &[u32], reading: Option<f64>) {
        self.fallback.mark_visited(point);
        self.pending.shift_remove(point);
        self.readings.insert(point.into(), reading.filter(|reading| reading.is_finite()));
    }

    fn set_earlier_runs(&mut self, runs: Vec<Vec<(Coordinates, f64)>>) {
        (self.earlier, self.priors) = (runs, None);
    }
}

#[cfg(test)]
mod tests {
    use super::super::testing::{TestSpace, integer_axis, kernel_grid, kernel_time, run_search, seeded};
    use super::super::{SearchDimension, auto, random};
    use super::*;

    /// The optimal time divided by the best time found, averaged over seeds.
    fn score(mut search: impl FnMut(u64) -> Vec<Coordinates>) -> f64 {
        let speed = |point: &Coordinates| kernel_time(point).map_or(0.0, f64::recip);
        (0..6).map(|seed| search(seed).iter().map(speed).fold(0.0, f64::max)).sum::<f64>() / 6.0
    }

    #[test]
    fn it_beats_random_sampling_with_any_batch_size() {
        let grid = kernel_grid();
        assert!(score(|seed| run_search(random(&seeded(seed)), &grid, 100, 1, kernel_time)) < 0.8);
        for batch in [1, 4] {
            assert!(score(|seed| run_search(auto(&seeded(seed)), &grid, 100, batch, kernel_time)) > 0.9);
        }
    }

    #[test]
    fn it_follows_the_direction_whatever_the_sign_of_the_readings() {
        let grid = kernel_grid();
        let readings: [fn(f64) -> f64; 3] = [f64::recip, |time| -time, |time| time - 2.0];
        for (reading, maximize) in readings.into_iter().zip([true, true, false]) {
            let strategy = |seed| auto(&StrategyOptions { maximize, ..seeded(seed) });
            let read = |point: &[u32]| kernel_time(point).map(reading);
            assert!(score(|seed| run_search(strategy(seed), &grid, 100, 1, read)) > 0.9);
        }
    }

    #[test]
    fn a_warm_start_helps_and_a_misleading_one_is_overruled() {
        let grid = kernel_grid();
        let warm = |seed, budget, distort: fn(f64, &[u32]) -> f64| {
            let points = run_search(random(&seeded(seed + 100)), &grid, 100, 1, kernel_time);
            let run = points.iter().filter_map(|point| Some((point.clone(), distort(kernel_time(point)?, point))));
            run_search(
                auto(&StrategyOptions { earlier_runs: vec![run.collect()], ..seeded(seed) }),
                &grid,
                budget,
                1,
                kernel_time,
            )
        };
        let cold = score(|seed| run_search(auto(&seeded(seed)), &grid, 15, 1, kernel_time));
        assert!(score(|seed| warm(seed, 15, |time, point| time * f64::from(40 + point[1]))) > cold + 0.1);
        assert!(score(|seed| warm(seed, 100, |time, _| 1.0 / time)) > 0.9);
    }

    #[test]
    fn it_converges_on_a_grid_too_large_to_list() {
        let mut dimensions = vec![integer_axis(1_000_000), integer_axis(1_000_000)];
        dimensions.extend(vec![SearchDimension::Categorical(2); 38]);
        let grid = TestSpace::unlisted(dimensions, |point| point[0] < point[1]);
        let time = |point: &[u32]| {
            let miss = |axis: usize, best: f64| (f64::from(point[axis]) - best).abs() / 2e5;
            1.0 + miss(0, 3e5) + miss(1, 7e5) + f64::from(point[2..8].iter().sum::<u32>()) / 4.0
        };
        let best = |strategy| {
            let points = run_search(strategy, &grid, 100, 1, |point| Some(time(point)));
            points.iter().map(|point| time(point)).fold(f64::INFINITY, f64::min)
        };
        assert!(best(auto(&seeded(0))) < 2.0);
    }

    #[test]
    fn it_keeps_improving_with_more_readings_than_the_model_holds() {
        let grid = kernel_grid();
        let mut strategy = auto(&seeded(0));
        let known = grid.listed().unwrap().iter().step_by(7).filter(|point| kernel_time(point) != Some(1.0));
        known.for_each(|point| strategy.tell(point, kernel_time(point)));
        assert!(run_search(strategy, &grid, 12, 4, kernel_time).iter().any(|point| kernel_time(point) == Some(1.0)));
    }
}
