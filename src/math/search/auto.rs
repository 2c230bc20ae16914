//! The `auto` strategy: Bayesian optimisation. It measures a few initial points, and then lets Gaussian processes
//! choose each further one.

use indexmap::{IndexMap, IndexSet};
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_pcg::Pcg64;

use super::acquisition::{best_candidate, compass_step};
use super::fit::KernelFit;
use super::gaussian_process::GaussianProcess;
use super::moves::random_point;
use super::posterior::Posterior;
use super::priors::Priors;
use super::random::RandomSearch;
use super::scores::select_for_model;
use super::standings::Standings;
use super::{Coordinates, EarlierRun, Outcome, SearchSpace, Strategy, is_on_grid};

/// The model's cost is cubic in its number of samples, so these three limits bound the time of one step.
const MAX_SAMPLES: usize = 256;
const MAX_PENDING: usize = 64;
const MAX_FITTING_STEPS: usize = 4;
/// The number of outcomes to gather before the models take over.
const INITIAL_POINTS: usize = 6;
const INITIAL_POINTS_WITH_WARM_START: usize = 4;
const DRAWS_PER_INITIAL_POINT: usize = 10;
/// How much it counts against an initial point to repeat all the values of another, where having only powers of two
/// counts 1 for it.
const OVERLAP_PENALTY: f64 = 2.0;
/// The number of best points from which candidates are derived.
const PARENTS: usize = 8;

/// Bayesian optimisation with a Gaussian process for each objective and limit, which learns which axes matter and how.
///
/// It deliberately doesn't know the budget, so that raising the budget continues the same search.
pub struct BayesianSearch {
    /// The warm start's runs, until `priors` are built from them.
    earlier: Vec<EarlierRun>,
    rng: Pcg64,
    /// Tracks the visited points, and supplies a point when the models have no candidate.
    fallback: RandomSearch,
    outcomes: IndexMap<Coordinates, Option<Outcome>>,
    /// The points that are being measured, by this job or another.
    pending: IndexSet<Coordinates>,
    /// Built by `ask`, since they depend on the space.
    priors: Option<Priors>,
    /// One for each response.
    fits: Vec<KernelFit>,
    /// The number of outcomes at the last fit.
    outcomes_fitted: usize,
}

impl BayesianSearch {
    pub fn new(seed: u64) -> Self {
        Self {
            earlier: Vec::new(),
            rng: Pcg64::seed_from_u64(!seed),
            fallback: RandomSearch::new(seed),
            outcomes: IndexMap::new(),
            pending: IndexSet::new(),
            priors: None,
            fits: Vec::new(),
            outcomes_fitted: 0,
        }
    }

    /// Fits the models for a batch, and picks the parents of its candidates. Returns `None` until
    /// there are enough outcomes and some of them differ.
    fn fit<'p>(&mut self, space: &dyn SearchSpace, priors: &'p Priors) -> Option<(Posterior<'p>, Vec<Coordinates>)> {
        let on_grid = self.outcomes.iter().filter(|(point, _)| is_on_grid(space.dimensions(), point));
        let (points, outcomes): (Vec<_>, Vec<_>) = on_grid.map(|(point, outcome)| (point, outcome.as_ref())).unzip();
        let standings = Standings::new(&outcomes);
        // Any of the earlier runs may be the one that resembles this, so the best point of each gets its turn.
        let needed = match priors.best_points.len() {
            0 => INITIAL_POINTS,
            count => count.max(INITIAL_POINTS_WITH_WARM_START),
        };
        if points.len() < needed || standings.scores.iter().flatten().all(|&score| score == 0.0) {
            return None;
        }
        let chosen = select_for_model(&standings.merits, MAX_SAMPLES);
        // Take a step for each new outcome, whichever job measured it. Take more while there are few outcomes: each one
        // then changes the fit most, and fitting is cheap.
        let new_outcomes = points.len() - std::mem::replace(&mut self.outcomes_fitted, points.len());
        let steps = new_outcomes.max(MAX_SAMPLES / chosen.len()).min(MAX_FITTING_STEPS);
        self.fits.resize_with(standings.scores.len(), KernelFit::default);
        let mut models = Vec::new();
        for (response, (fit, scores)) in self.fits.iter_mut().zip(&standings.scores).enumerate() {
            let samples: Vec<_> =
                chosen.iter().map(|&index| (priors.encode(response, points[index]), scores[index])).collect();
            models.push(GaussianProcess::new(fit.improve(&priors.weights(response), &samples, steps), &samples));
        }
        let mut posterior = Posterior::new(priors, models, &standings);
        let pending = self.pending.iter().rev().filter(|point| is_on_grid(space.dimensions(), point));
        pending.take(MAX_PENDING).for_each(|point| posterior.add_pending(point));
        // No point of the front is better than another, so they take turns at being the first parents.
        let mut parents = standings.front.clone();
        parents.shuffle(&mut self.rng);
        parents.extend(chosen.iter().filter(|index| !standings.front.contains(index)).take(PARENTS));
        Some((posterior, parents.iter().take(PARENTS).map(|&index| points[index].clone()).collect()))
    }

    /// The best point of an earlier run or, failing that, whichever of a few random points has most powers of two and
    /// least in common with the visited points.
    fn initial_point(&mut self, space: &dyn SearchSpace, priors: &Priors) -> Option<Coordinates> {
        let visited = self.fallback.visited();
        let is_new = |point: &Coordinates| !visited.contains(point);
        if let Some(best) = priors.best_points.iter().find(|point| is_new(point) && space.contains(point)) {
            return Some(best.clone());
        }
        let others: Vec<_> =
            visited.iter().rev().filter(|it| is_on_grid(space.dimensions(), it)).take(MAX_SAMPLES).collect();
        let appeal =
            |point: &[u32]| priors.features.power_of_two_fraction(point) - OVERLAP_PENALTY * overlap(point, &others);
        let draws = (0..DRAWS_PER_INITIAL_POINT).map_while(|_| random_point(space, &mut self.rng));
        draws.filter(is_new).max_by(|left, right| appeal(left).total_cmp(&appeal(right)))
    }
}

/// The root mean square, over `others`, of the fraction of its values that `point` shares with each.
fn overlap(point: &[u32], others: &[&Coordinates]) -> f64 {
    let shared = |other: &[u32]| point.iter().zip(other).filter(|(own, other)| own == other).count();
    let squares: usize = others.iter().map(|other| shared(other).pow(2)).sum();
    (squares as f64 / others.len().max(1) as f64).sqrt() / point.len().max(1) as f64
}

impl Strategy for BayesianSearch {
    fn ask(&mut self, space: &dyn SearchSpace, count: usize) -> Vec<Coordinates> {
        let priors =
            self.priors.take().unwrap_or_else(|| Priors::new(space.dimensions(), std::mem::take(&mut self.earlier)));
        let mut fitted = self.fit(space, &priors);
        let mut batch = Vec::new();
        while batch.len() < count {
            let chosen = match &fitted {
                Some((posterior, parents)) => {
                    let visited = self.fallback.visited();
                    compass_step(space, posterior, parents, visited)
                        .or_else(|| best_candidate(space, &priors, posterior, parents, visited, &mut self.rng))
                }
                None => self.initial_point(space, &priors),
            };
            let Some(point) = chosen.or_else(|| self.fallback.next(space)) else { break };
            if let Some((posterior, _)) = fitted.as_mut().filter(|_| batch.len() + 1 < count.min(MAX_PENDING)) {
                posterior.add_pending(&point);
            }
            self.add_pending(&point);
            batch.push(point);
        }
        self.priors = Some(priors);
        batch
    }

    fn add_pending(&mut self, point: &[u32]) {
        if !self.outcomes.contains_key(point) {
            self.fallback.mark_visited(point);
            self.pending.insert(point.into());
        }
    }

    fn observe(&mut self, point: &[u32], outcome: Option<&Outcome>) {
        self.fallback.mark_visited(point);
        self.pending.shift_remove(point);
        self.outcomes.insert(point.into(), outcome.cloned());
    }

    fn warm_start(&mut self, runs: Vec<EarlierRun>) {
        (self.earlier, self.priors) = (runs, None);
    }
}

#[cfg(test)]
mod tests {
    use super::super::testing::{TestSpace, auto, integer_axis, kernel_grid, kernel_time, limited, random, run_search};
    use super::super::testing::{run_with_outcomes, single, warm};
    use super::super::{LimitReading, SearchDimension};
    use super::*;

    /// The optimal time divided by the best time found, averaged over seeds.
    fn score(mut search: impl FnMut(u64) -> Vec<Coordinates>) -> f64 {
        let speed = |point: &Coordinates| kernel_time(point).map_or(0.0, f64::recip);
        (0..6).map(|seed| search(seed).iter().map(speed).fold(0.0, f64::max)).sum::<f64>() / 6.0
    }

    #[test]
    fn it_beats_random_sampling_with_any_batch_size() {
        let grid = kernel_grid();
        assert!(score(|seed| run_search(random(seed), &grid, 100, 1, kernel_time)) < 0.8);
        for batch in [1, 4] {
            assert!(score(|seed| run_search(auto(seed), &grid, 100, batch, kernel_time)) > 0.9);
        }
    }

    #[test]
    fn it_lowers_the_loss_whatever_its_sign() {
        let grid = kernel_grid();
        let losses: [fn(f64) -> f64; 2] = [|time| -time.recip(), |time| time - 2.0];
        for loss in losses {
            let read = |point: &[u32]| kernel_time(point).map(loss);
            assert!(score(|seed| run_search(auto(seed), &grid, 100, 1, read)) > 0.9);
        }
    }

    /// The number of seeds, of 20, with which 40 points of two dense axes include the optimum.
    fn exact_finds(optimum: [u32; 2], penalty: fn(u32) -> f64) -> usize {
        let grid = TestSpace::listing(vec![integer_axis(64); 2], |_| true);
        let time = |point: &[u32]| {
            let miss = |axis: usize| (f64::from(point[axis] + 1) / f64::from(optimum[axis])).ln().powi(2);
            Some((1.0 + miss(0) + miss(1)) * penalty(point[0] + 1) * penalty(point[1] + 1))
        };
        let finds = |seed: &u64| run_search(auto(*seed), &grid, 40, 1, time).iter().any(|it| time(it) == Some(1.0));
        (0..20).filter(finds).count()
    }

    #[test]
    fn it_finds_the_exact_optimum_of_dense_axes_whether_they_are_smooth_or_reward_alignment() {
        assert!(exact_finds([24, 10], |_| 1.0) >= 19);
        assert!(exact_finds([7, 37], |_| 1.0) >= 19);
        assert!(exact_finds([24, 40], |size| if size % 8 == 0 { 1.0 } else { 1.4 }) >= 19);
    }

    #[test]
    fn jobs_that_tell_each_other_their_points_search_as_well_as_one() {
        let grid = kernel_grid();
        let team = |seed: u64| {
            let mut jobs = Vec::from_iter((0..8).map(|job| auto(8 * seed + job)));
            let mut points: Vec<Coordinates> = Vec::new();
            for turn in 0..100_usize {
                // A job asks when its last point is done, so the 7 since then are still pending.
                if let Some(done) = turn.checked_sub(8).map(|index| &points[index]) {
                    jobs.iter_mut().for_each(|job| job.observe(done, kernel_time(done).map(single).as_ref()));
                }
                let point = jobs[turn % 8].ask(&grid, 1).remove(0);
                jobs.iter_mut().for_each(|job| job.add_pending(&point));
                assert!(!points.contains(&point));
                points.push(point);
            }
            points
        };
        assert!(score(team) > 0.9);
    }

    /// Three axes of 20 levels, and the squared distance between two of their points.
    fn cube() -> (TestSpace, impl Fn(&[u32], [u32; 3]) -> f64) {
        let distance =
            |from: &[u32], to: [u32; 3]| from.iter().zip(to).map(|(a, b)| f64::from(a.abs_diff(b).pow(2))).sum();
        (TestSpace::listing(vec![integer_axis(20); 3], |_| true), distance)
    }

    #[test]
    fn it_follows_the_distance_from_a_limit_to_a_few_feasible_points() {
        let (grid, distance) = cube();
        // 33 of the 8,000 points are feasible, and the objective leads away from them. The best has a loss of 39.
        let loss = |point: &[u32]| f64::from(point.iter().sum::<u32>());
        let read = |point: &[u32]| Some(limited(&[loss(point)], 1.0 + distance(point, [14, 12, 16]), 5.5));
        for (seed, batch) in [(0, 1), (1, 1), (2, 4)] {
            let points = run_with_outcomes(auto(seed), &grid, 80, batch, read);
            let feasible = points.iter().filter(|point| read(point).unwrap().limits[0].is_met);
            assert_eq!(feasible.map(|point| loss(point)).reduce(f64::min), Some(39.0));
        }
    }

    #[test]
    fn it_learns_a_limit_that_only_says_whether_it_is_met() {
        let (grid, distance) = cube();
        let limit = |point: &[u32]| LimitReading { value: f64::NAN, bound: f64::NAN, is_met: point[0] >= 10 };
        let read = |point: &[u32]| Some(Outcome { limits: vec![limit(point)], ..single(distance(point, [2, 6, 6])) });
        let points = run_with_outcomes(auto(0), &grid, 80, 1, read);
        assert!(points.iter().any(|point| point[0] >= 10 && distance(point, [10, 6, 6]) <= 2.0));
    }

    #[test]
    fn it_spreads_along_the_front_with_or_without_a_limit() {
        let (grid, distance) = cube();
        // The front is the line of 16 points between the two optima.
        let losses = |point: &[u32]| [[2, 6, 12], [17, 6, 12]].map(|optimum| 10.0 + distance(point, optimum));
        // How far the nearest feasible point found is behind a feasible point of the front, on average.
        let gap = |strategy, last: u32, batch| {
            let read = |point: &[u32]| Some(limited(&losses(point), f64::from(point[0]), f64::from(last) + 0.5));
            let points = run_with_outcomes(strategy, &grid, 60, batch, read);
            let found = || points.iter().filter(|point| point[0] <= last).map(|point| losses(point));
            let behind = |[a, b]: [f64; 2]| found().map(|it| (it[0] - a).max(it[1] - b)).fold(f64::INFINITY, f64::min);
            (2..=last).map(|x| behind(losses(&[x, 6, 12]))).sum::<f64>() / f64::from(last - 1)
        };
        for (last, batch) in [(17, 1), (17, 4), (8, 1), (8, 4)] {
            let [guided, unguided] =
                [auto, random].map(|new| (0..3).map(|seed| gap(new(seed), last, batch)).sum::<f64>());
            assert!(guided < 0.6 * unguided, "{guided} and {unguided}");
        }
    }

    #[test]
    fn a_warm_start_leads_to_the_points_that_were_feasible() {
        let (grid, distance) = cube();
        let read = |point: &[u32]| limited(&[f64::from(point[0] + 1)], 1.0 + distance(point, [14, 12, 16]), 5.5);
        let run = grid.listed().unwrap().iter().map(|point| (point.clone(), read(point))).collect();
        let points = run_with_outcomes(warm(0, vec![run]), &grid, 1, 1, |point| Some(read(point)));
        assert_eq!(*points[0], [12, 12, 16]);
    }

    #[test]
    fn a_warm_start_helps_and_a_misleading_one_is_overruled() {
        let grid = kernel_grid();
        let warm = |seed, budget, distort: fn(f64, &[u32]) -> f64| {
            let points = run_search(random(seed + 100), &grid, 100, 1, kernel_time);
            let outcome = |point: &Coordinates| Some((point.clone(), single(distort(kernel_time(point)?, point))));
            run_search(warm(seed, vec![points.iter().filter_map(outcome).collect()]), &grid, budget, 1, kernel_time)
        };
        let cold = score(|seed| run_search(auto(seed), &grid, 15, 1, kernel_time));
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
        assert!(best(auto(0)) < 2.0);
    }

    #[test]
    fn it_keeps_improving_with_more_readings_than_the_model_holds() {
        let grid = kernel_grid();
        let mut strategy = auto(0);
        let known = grid.listed().unwrap().iter().step_by(7).filter(|point| kernel_time(point) != Some(1.0));
        known.for_each(|point| strategy.observe(point, kernel_time(point).map(single).as_ref()));
        assert!(run_search(strategy, &grid, 12, 4, kernel_time).iter().any(|point| kernel_time(point) == Some(1.0)));
    }
}
