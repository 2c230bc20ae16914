//! Measures a problem's leaders afresh, since the least of many noisy readings flatters itself.

use std::collections::HashSet;

use super::pruner::{Field, margin};
use super::rounds::StoppingRule;
use super::sampler::Sampler;
use super::trial::{Stage, State, Trial};
use crate::config::experiment::{Experiment, Repeat};
use crate::model::{Better, FinalStage, Key, Phase, Record, Result, Stopped};

pub const USUAL_FINALISTS: usize = 3;
const MOST_FINALISTS: usize = 10;
/// A point this close to the leader is a finalist however quiet the machine seemed.
const ALWAYS_CLOSE: f64 = 0.05;
/// The fewest samples that give an interval.
const FEWEST_ROUNDS: u32 = 6;

/// All finalists stop together, so that they share every round.
struct Together {
    repeat: Repeat,
    is_over: bool,
}

impl StoppingRule for Together {
    fn review(&mut self, entrants: &[Trial]) {
        let active = || entrants.iter().filter(|entrant| entrant.is_active());
        let level = active().map(|entrant| entrant.round).collect::<HashSet<_>>().len() == 1;
        self.is_over = level && active().all(|entrant| entrant.has_enough(&self.repeat));
    }

    fn verdict(&self, entrant: &Trial) -> Option<Stopped> {
        (self.is_over || entrant.watched.len() >= self.repeat.max as usize).then_some(Stopped::Done)
    }

    fn repeat(&self, _: &Trial) -> Repeat {
        self.repeat
    }
}

impl Sampler<'_> {
    /// `explored` holds all the points of one problem.
    pub fn finals(&mut self, explored: &[&Trial], better: Better) -> Result<()> {
        let mut fallen = HashSet::new();
        loop {
            let leaders = leaders(&self.subject.experiment, explored, better, &fallen);
            let Some(leader) = leaders.first() else { return Ok(()) };
            let repeat = final_repeat(&self.subject.experiment, leader)?;
            let baseline = explored.iter().copied().filter(|entrant| entrant.planned.baseline && is_candidate(entrant));
            let mut finalists: Vec<&Trial> = leaders.iter().copied().chain(baseline).collect();
            finalists.sort_by_key(|entrant| entrant.planned.key);
            finalists.dedup_by_key(|entrant| entrant.planned.key);
            let outcome = self.heat(&finalists, repeat)?;
            fallen.extend(outcome.iter().filter(|entrant| entrant.has_failed()).map(|entrant| entrant.planned.key));
            if leaders.iter().any(|entrant| !fallen.contains(&entrant.planned.key)) {
                return Ok(());
            }
        }
    }

    fn heat(&mut self, finalists: &[&Trial], repeat: Repeat) -> Result<Vec<Trial>> {
        let keys: Vec<Key> = finalists.iter().map(|entrant| entrant.planned.key).collect();
        // A finalist that is tried again must share its rounds too, so that makes another heat.
        let retries = |entrant: &&Trial| {
            self.history
                .traces
                .get(&entrant.planned.key)
                .map_or(0, |trace| trace.falls.saturating_sub(entrant.has_failed().into()))
        };
        let id = Key::of(&(&keys, finalists.iter().map(retries).sum::<u32>()));
        let stage =
            Stage::Final { heat: id, first_index: finalists.iter().map(|entrant| entrant.round).max().unwrap_or(0) };
        let mut entrants: Vec<Trial> =
            finalists.iter().map(|entrant| self.enter(entrant.planned.clone(), entrant.problem, stage)).collect();
        let mut referee = Together { repeat, is_over: false };
        referee.review(&entrants);
        if !referee.is_over {
            self.journal.append(&Record::FinalStage(FinalStage { id, finalists: keys.clone(), done: false }))?;
            self.build(&entrants)?;
            self.forecast.enter(USUAL_FINALISTS, entrants.len());
            self.rounds(&mut entrants, stage, &mut referee)?;
        }
        self.journal.append(&Record::FinalStage(FinalStage { id, finalists: keys, done: true }))?;
        Ok(entrants)
    }
}

/// One that failed in an earlier final still counts, so that resuming finds the same heat.
fn is_candidate(entrant: &Trial) -> bool {
    entrant.state != State::Failed(Phase::Explore) && !entrant.scores.is_empty()
}

/// The best few, and those behind them that noise may have misplaced. The best comes first.
fn leaders<'e>(
    experiment: &Experiment,
    explored: &[&'e Trial],
    better: Better,
    fallen: &HashSet<Key>,
) -> Vec<&'e Trial> {
    let candidates = explored.iter().filter(|entrant| is_candidate(entrant) && !fallen.contains(&entrant.planned.key));
    let mut ranked: Vec<(f64, &Trial)> =
        candidates.filter_map(|entrant| Some((better.loss(entrant.score()?), *entrant))).collect();
    ranked.sort_by(|a, b| a.0.total_cmp(&b.0));
    let mut field = Field::default();
    ranked.iter().for_each(|(_, entrant)| field.add(&Trial { state: State::Active, ..(*entrant).clone() }, better));
    let noise = field.noise();
    let is_close = |entrant: &Trial| {
        field
            .gap(entrant, better)
            .zip(noise)
            .is_none_or(|(gap, noise)| gap <= margin(noise, entrant.scores.len()).max(ALWAYS_CLOSE))
    };
    let best = ranked
        .into_iter()
        .map(|(_, entrant)| entrant)
        .take(experiment.objective.finalists.map_or(MOST_FINALISTS, usize::from));
    best.enumerate()
        .filter(|(rank, entrant)| *rank < USUAL_FINALISTS || is_close(entrant))
        .map(|(_, entrant)| entrant)
        .collect()
}

/// Where exploring has a fixed count, so has the final, but never too few for an interval.
fn final_repeat(experiment: &Experiment, leader: &Trial) -> Result<Repeat> {
    let explore = leader.planned.case.measure.repeat;
    let rounds = explore.min.max(FEWEST_ROUNDS);
    let default = Repeat {
        min: rounds,
        max: if explore.min == explore.max { rounds } else { rounds.max(Repeat::FINAL.max) },
        ..explore
    };
    default.with(experiment.objective.repeat.as_ref())
}
