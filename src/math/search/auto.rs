//! The `auto` strategy: a few opening points, then the model's choice.

use indexmap::{IndexMap, IndexSet};
use rand::SeedableRng;
use rand_pcg::Pcg64;

use super::acquisition::Acquisition;
use super::fit::Fit;
use super::guide::Guides;
use super::model::Model;
use super::moves::any_point;
use super::random::Random;
use super::scores::{most_telling, scores};
use super::{Coordinates, Settings, Space, Strategy, is_on_grid};

/// The model's cost is cubic in its samples, so these bound the time of a step.
const MOST_SAMPLES: usize = 256;
const MOST_AWAITED: usize = 64;
const MOST_FITTING_STEPS: usize = 4;
/// Readings to gather before the model takes over.
const OPENING: usize = 10;
const GUIDED_OPENING: usize = 4;
const OPENING_DRAWS: usize = 3;
const LEADERS: usize = 8;

pub struct Auto {
    maximize: bool,
    earlier: Vec<Vec<(Coordinates, f64)>>,
    random: Pcg64,
    /// Knows what was visited, and finds what is left when the model has no candidate.
    sampler: Random,
    readings: IndexMap<Coordinates, Option<f64>>,
    awaited: IndexSet<Coordinates>,
    /// Made when the space is first seen.
    learnt: Option<(Guides, Fit)>,
}

/// What the readings say, for the length of one batch.
struct Outlook {
    model: Model,
    /// The best points, best first.
    leaders: Vec<Coordinates>,
    target: f64,
}

impl Auto {
    pub fn new(settings: &Settings) -> Self {
        Self {
            maximize: settings.maximize,
            earlier: settings.earlier.clone(),
            random: Pcg64::seed_from_u64(!settings.seed),
            sampler: Random::new(settings.seed),
            readings: IndexMap::new(),
            awaited: IndexSet::new(),
            learnt: None,
        }
    }

    /// `None` until there are enough readings, and some of them differ.
    fn outlook(&self, space: &dyn Space, guides: &Guides, fit: &mut Fit, count: usize) -> Option<Outlook> {
        let (points, readings): (Vec<&Coordinates>, Vec<Option<f64>>) =
            self.readings.iter().filter(|(point, _)| is_on_grid(space.dimensions(), point)).unzip();
        let scores = scores(&readings, self.maximize);
        let opening = if guides.winners.is_empty() { OPENING } else { GUIDED_OPENING };
        if scores.len() < opening || scores.iter().all(|&score| score == 0.0) {
            return None;
        }
        let chosen = most_telling(&scores, MOST_SAMPLES);
        let samples: Vec<_> = chosen.iter().map(|&index| (guides.site(points[index]), scores[index])).collect();
        // A reading moves the fit most while there are few, which is also when fitting is cheap.
        fit.improve(&samples, count.max(MOST_SAMPLES / samples.len()).min(MOST_FITTING_STEPS));
        let mut model = Model::new(&fit.kernel(), &samples);
        for point in self.awaited.iter().rev().take(MOST_AWAITED) {
            model.await_reading(&guides.site(point));
        }
        let leaders = chosen.iter().take(LEADERS).map(|&index| points[index].clone()).collect();
        let target = samples.first()?.1;
        Some(Outlook { model, leaders, target })
    }

    /// An earlier run's winner, or else the roundest of a few random points.
    fn opening_point(&mut self, space: &dyn Space, guides: &Guides) -> Option<Coordinates> {
        let is_new = |point: &Coordinates| !self.sampler.visited().contains(point);
        if let Some(winner) = guides.winners.iter().find(|point| is_new(point) && space.contains(point)) {
            return Some(winner.clone());
        }
        let roundness = |point: &Coordinates| guides.features.roundness(point);
        (0..OPENING_DRAWS)
            .map_while(|_| any_point(space, &mut self.random))
            .filter(is_new)
            .max_by(|left, right| roundness(left).total_cmp(&roundness(right)))
    }

    fn modelled_point(&mut self, space: &dyn Space, guides: &Guides, outlook: &Outlook) -> Option<Coordinates> {
        let visited = self.sampler.visited();
        let acquisition = Acquisition { space, guides, model: &outlook.model, visited, target: outlook.target };
        let leaders: Vec<&[u32]> = outlook.leaders.iter().map(|leader| &**leader).collect();
        acquisition.best_point(&leaders, &mut self.random)
    }
}

impl Strategy for Auto {
    fn ask(&mut self, space: &dyn Space, count: usize) -> Vec<Coordinates> {
        let (guides, mut fit) = self.learnt.take().unwrap_or_else(|| {
            let guides = Guides::new(space.dimensions(), std::mem::take(&mut self.earlier), self.maximize);
            let fit = Fit::new(&guides.features);
            (guides, fit)
        });
        let mut outlook = self.outlook(space, &guides, &mut fit, count);
        let mut batch = Vec::new();
        while batch.len() < count {
            let chosen = match &outlook {
                Some(outlook) => self.modelled_point(space, &guides, outlook),
                None => self.opening_point(space, &guides),
            };
            let Some(point) = chosen.or_else(|| self.sampler.next(space)) else { break };
            if let Some(outlook) = outlook.as_mut().filter(|_| batch.len() < MOST_AWAITED) {
                let site = guides.site(&point);
                // Pretending that it read as predicted sends the rest of the batch elsewhere.
                outlook.target = outlook.target.max(outlook.model.mean(&site));
                outlook.model.await_reading(&site);
            }
            self.sampler.visit(&point);
            self.awaited.insert(point.clone());
            batch.push(point);
        }
        self.learnt = Some((guides, fit));
        batch
    }

    fn tell(&mut self, point: &[u32], reading: Option<f64>) {
        self.sampler.visit(point);
        self.awaited.shift_remove(point);
        self.readings.insert(point.into(), reading.filter(|reading| reading.is_finite()));
    }
}

#[cfg(test)]
mod tests {
    use super::super::testing::{Grid, counting, kernel_grid, kernel_time, seeded, visit};
    use super::super::{Dimension, auto, random};
    use super::*;

    /// The mean, over seeds, of the best time that exists divided by the best found.
    fn score(mut search: impl FnMut(u64) -> Vec<Coordinates>) -> f64 {
        let speed = |point: &Coordinates| kernel_time(point).map_or(0.0, f64::recip);
        (0..6).map(|seed| search(seed).iter().map(speed).fold(0.0, f64::max)).sum::<f64>() / 6.0
    }

    #[test]
    fn it_beats_random_sampling_singly_and_in_batches() {
        let grid = kernel_grid();
        assert!(score(|seed| visit(random(&seeded(seed)), &grid, 100, 1, kernel_time)) < 0.8);
        for batch in [1, 4] {
            assert!(score(|seed| visit(auto(&seeded(seed)), &grid, 100, batch, kernel_time)) > 0.9);
        }
    }

    #[test]
    fn it_follows_the_direction_whatever_the_sign_of_the_readings() {
        let grid = kernel_grid();
        let readings: [fn(f64) -> f64; 3] = [f64::recip, |time| -time, |time| time - 2.0];
        for (reading, maximize) in readings.into_iter().zip([true, true, false]) {
            let strategy = |seed| auto(&Settings { maximize, ..seeded(seed) });
            assert!(score(|seed| visit(strategy(seed), &grid, 100, 1, |it| kernel_time(it).map(reading))) > 0.9);
        }
    }

    #[test]
    fn a_warm_start_helps_and_a_misleading_one_is_overruled() {
        let grid = kernel_grid();
        let warm = |seed, budget, elsewhere: fn(f64, &[u32]) -> f64| {
            let points = visit(random(&seeded(seed + 100)), &grid, 100, 1, kernel_time);
            let run = points.into_iter().filter_map(|it| Some((it.clone(), elsewhere(kernel_time(&it)?, &it))));
            visit(auto(&Settings { earlier: vec![run.collect()], ..seeded(seed) }), &grid, budget, 1, kernel_time)
        };
        let cold = score(|seed| visit(auto(&seeded(seed)), &grid, 15, 1, kernel_time));
        assert!(score(|seed| warm(seed, 15, |time, point| time * f64::from(40 + point[1]))) > cold + 0.1);
        assert!(score(|seed| warm(seed, 100, |time, _| 1.0 / time)) > 0.9);
    }

    #[test]
    fn it_closes_in_on_a_grid_too_large_to_list() {
        let mut dimensions = vec![counting(1_000_000), counting(1_000_000)];
        dimensions.extend(vec![Dimension::Categorical(2); 38]);
        let grid = Grid::unlisted(dimensions, |point| point[0] < point[1]);
        let time = |point: &[u32]| {
            let miss = |axis: usize, best: f64| (f64::from(point[axis]) - best).abs() / 2e5;
            1.0 + miss(0, 3e5) + miss(1, 7e5) + f64::from(point[2..8].iter().sum::<u32>()) / 4.0
        };
        let best = |strategy| {
            let points = visit(strategy, &grid, 100, 1, |point| Some(time(point)));
            points.iter().map(|point| time(point)).fold(f64::INFINITY, f64::min)
        };
        assert!(best(auto(&seeded(0))) < 2.0);
    }

    #[test]
    fn it_goes_on_beyond_the_samples_that_the_model_holds() {
        let grid = kernel_grid();
        let mut strategy = auto(&seeded(0));
        let known = grid.listed().unwrap().iter().step_by(7).filter(|point| kernel_time(point) != Some(1.0));
        known.for_each(|point| strategy.tell(point, kernel_time(point)));
        assert!(visit(strategy, &grid, 12, 4, kernel_time).iter().any(|point| kernel_time(point) == Some(1.0)));
    }
}
