//! Visits the points that a strategy asks for, a batch at a time, within the budget.
//!
//! Resuming runs the same search again from its seed. Points that the journal knows cost nothing,
//! so it arrives where it stopped.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Instant;

use super::event::Event;
use super::loaded::PlannedPoint;
use super::pruner::Pruner;
use super::sampler::Sampler;
use super::trial::{Stage, State, Trial};
use super::warm_start::WarmStart;
use crate::config::experiment::StrategyName;
use crate::config::grid::{Grid, Lattice};
use crate::math::search::{self, Coordinates, Settings, Space, Strategy};
use crate::model::{Batch, Better, Bindings, Key, Phase, Record, Result};

/// Points asked for at a time. They are fixed, so that the machine doesn't change which are visited.
const WITH_BUILDS: usize = 4;
const UNGUIDED: usize = 8;

/// The grid in its own order.
#[derive(Default)]
struct InOrder {
    next: usize,
    told: HashSet<Coordinates>,
}

impl Strategy for InOrder {
    fn ask(&mut self, space: &dyn Space, count: usize) -> Vec<Coordinates> {
        let rest = space.listed().unwrap_or_default().iter().skip(self.next).inspect(|_| self.next += 1);
        rest.filter(|point| !self.told.contains(*point)).take(count).cloned().collect()
    }

    fn tell(&mut self, point: &[u32], _: Option<f64>) {
        self.told.insert(point.into());
    }
}

pub struct SearchTask<'a> {
    pub problem: &'a Bindings,
    /// The grid of this problem alone.
    pub grid: &'a Grid,
    pub baseline: Option<Arc<PlannedPoint>>,
    pub hints: &'a WarmStart,
}

impl Sampler<'_> {
    /// Returns the points visited.
    pub fn search(&mut self, quest: &SearchTask<'_>, explorer: &mut Pruner) -> Result<Vec<Trial>> {
        let Some(lattice) = Lattice::new(quest.grid)? else { return Ok(Vec::new()) };
        let experiment = Arc::clone(&self.subject.experiment);
        let (table, problem) = (&experiment.search, Key::of(quest.problem));
        let earlier = quest.hints.for_problem(quest.problem, &lattice, &experiment.layout.params);
        if earlier.is_empty() && !table.warm_start.is_empty() {
            self.observer.notice(Event::Warning("the warm start has no point of this grid, so the search starts cold"));
        }
        let settings = Settings {
            seed: Key::of(&(self.seed, problem)).0,
            maximize: experiment.layout.goal.as_ref().is_some_and(|goal| goal.better == Better::Higher),
            earlier,
        };
        let (mut strategy, size): (Box<dyn Strategy>, _) = match table.strategy {
            StrategyName::Auto => {
                (search::auto(&settings), if self.subject.builds_in_parallel { WITH_BUILDS } else { 1 })
            }
            StrategyName::Random => (search::random(&settings), UNGUIDED),
            StrategyName::Grid => (Box::<InOrder>::default(), UNGUIDED),
        };
        let (budget, limit) = (table.budget(), table.time.map_or(f64::INFINITY, |span| span.0.as_secs_f64()));
        let (mut visited, mut clock) = (Vec::new(), 0.0);
        let mut batch: Vec<Arc<PlannedPoint>> = quest.baseline.iter().cloned().collect();
        // The baseline may be one of them, under other values of parameters that don't apply to it.
        let baseline = quest.baseline.as_ref().map(|planned| quest.grid.prospect(&planned.case.point));
        let mut twin = None;
        for place in &lattice.favourites {
            let point = lattice.point(place)?;
            if Some(quest.grid.prospect(&point)) == baseline {
                twin = Some(place.clone());
            } else if batch.len() < budget {
                batch.push(Arc::new(self.subject.identify(point, false)?));
            }
        }
        loop {
            let started = Instant::now();
            if batch.is_empty() {
                // Asking for whole batches keeps the points the same under a larger budget.
                let asked = strategy.ask(&lattice, size).into_iter().take(budget - visited.len());
                batch = asked
                    .map(|place| self.subject.identify(lattice.point(&place)?, false).map(Arc::new))
                    .collect::<Result<_>>()?;
            }
            if batch.is_empty() {
                return Ok(visited);
            }
            let id = Key::of(&batch.iter().map(|planned| planned.key).collect::<Vec<_>>());
            let entrants = self.explore(std::mem::take(&mut batch), problem, explorer)?;
            let (recorded, seconds) = (self.history.batches.get(&id).copied(), started.elapsed().as_secs_f64());
            clock += recorded.unwrap_or(seconds);
            if recorded.is_none() && limit.is_finite() {
                self.journal.append(&Record::Batch(Batch { id, seconds }))?;
            }
            for entrant in &entrants {
                let score = entrant
                    .score()
                    .or(entrant.warmup.map(|(score, _)| score))
                    .filter(|_| entrant.state != State::Failed(Phase::Explore));
                let place = twin.clone().filter(|_| entrant.planned.baseline);
                let place = place.or_else(|| lattice.locate(|slot| Some(&entrant.planned.case.point[slot])));
                place.into_iter().for_each(|place| strategy.tell(&place, score));
            }
            visited.extend(entrants);
            if visited.len() >= budget || clock >= limit {
                return Ok(visited);
            }
            if table.budget.is_none() && limit.is_finite() {
                self.forecast.expect_only(((limit - clock) / clock * visited.len() as f64).min(1e9) as usize);
            }
        }
    }

    fn explore(&mut self, batch: Vec<Arc<PlannedPoint>>, problem: Key, explorer: &mut Pruner) -> Result<Vec<Trial>> {
        self.declare(&batch, None)?;
        let mut entrants: Vec<Trial> =
            batch.into_iter().map(|planned| self.enter_exploring(planned, problem, explorer)).collect();
        self.build(&entrants)?;
        self.forecast.enter(entrants.len(), entrants.iter().filter(|entrant| entrant.is_active()).count());
        self.rounds(&mut entrants, Stage::Explore, explorer)?;
        explorer.remember(&entrants);
        Ok(entrants)
    }
}
