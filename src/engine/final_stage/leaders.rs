//! Chooses which settings of a group are measured again in its final stage.

use std::collections::HashSet;

use crate::config::experiment::{Comparison, Experiment};
use crate::engine::pruner::PruningState;
use crate::engine::trial::{Baselines, Candidate, Trial};
use crate::math::stats::{self, MIN_INTERVAL_SAMPLES};
use crate::model::Key;

/// This many leaders are finalists however far apart they are, unless `objective.finalists` is lower.
pub const USUAL_FINALISTS: usize = 3;
/// The default of `objective.finalists`. A front has all of its points, and up to this many of those behind it.
pub const MAX_FINALISTS: usize = 10;
/// A point within this gap of the leader, about 5%, counts as close however small the noise seemed.
pub const MIN_MARGIN: f64 = 0.05;

/// A candidate with what the exploration says of it.
struct Ranked<'t> {
    candidate: Candidate<'t>,
    losses: Vec<f64>,
    is_feasible: bool,
    /// The worst margin of its limits, which is the lower the more room it has.
    margin: f64,
}

/// The settings that may be the answer, going by the `trials` of their group's exploration. Those in `excluded` are
/// left out. The most important come first, so that a stage which is short of time can give up the last.
pub fn choose_leaders<'t>(
    experiment: &Experiment,
    trials: &[&'t Trial],
    excluded: &HashSet<Key>,
) -> Vec<Candidate<'t>> {
    let mut baselines = Baselines::default();
    baselines.update(trials.iter().copied(), Trial::medians);
    let rank = |candidate: Candidate<'t>| {
        let (losses, comparisons) = (candidate.losses()?, candidate.comparisons(&baselines));
        let margin = comparisons.iter().map(Comparison::margin).fold(f64::NEG_INFINITY, f64::max);
        Some(Ranked { candidate, losses, is_feasible: comparisons.iter().all(|it| it.is_met), margin })
    };
    let candidates = Candidate::all(trials.iter().copied()).into_iter().filter(|it| !excluded.contains(&it.key()));
    let mut ranked: Vec<Ranked> = candidates.filter_map(rank).collect();
    ranked.sort_by(|a, b| a.losses.partial_cmp(&b.losses).unwrap_or(std::cmp::Ordering::Equal));

    let mut state = PruningState::default();
    let mut explored: Vec<&Trial> = ranked.iter().flat_map(|it| it.candidate.trials.iter().copied()).collect();
    // The limits may read a baseline that can no longer win.
    explored.extend(trials.iter().filter(|trial| trial.planned.baseline && excluded.contains(&trial.setting)));
    state.add(&explored, ranked.iter().map(|it| &it.candidate));
    // A median of few samples may have missed a limit by bad luck.
    let may_be_feasible = |it: &Ranked| {
        it.margin <= MIN_MARGIN
            && it.candidate.samples() < MIN_INTERVAL_SAMPLES
            && state.meets_limits(&it.candidate) != Some(false)
    };
    ranked.retain(|it| it.is_feasible || may_be_feasible(it));

    let has_front = experiment.goal.has_front();
    let mut chosen = if has_front { fronts(&ranked, &state) } else { best_by_room(&ranked, &state) };
    let is_chosen: HashSet<usize> = chosen.iter().copied().collect();
    let mut others: Vec<(usize, f64)> = (0..ranked.len())
        .filter(|index| !is_chosen.contains(index))
        .map(|index| (index, state.excess(&ranked[index].candidate, MIN_MARGIN).unwrap_or(0.0)))
        .collect();
    if has_front {
        others.sort_by(|a, b| a.1.total_cmp(&b.1));
    }
    others.sort_by_key(|(index, _)| !ranked[*index].is_feasible);
    let usual_limit = MAX_FINALISTS + if has_front { chosen.len() } else { 0 };
    let limit = experiment.objective.finalists.map_or(usual_limit, usize::from);
    for (index, excess) in others.into_iter().take(limit.saturating_sub(chosen.len())) {
        chosen.extend((chosen.len() < USUAL_FINALISTS || excess <= 0.0).then_some(index));
    }
    chosen.into_iter().take(limit).map(|index| ranked[index].candidate.clone()).collect()
}

/// With one objective, the indices of the best setting, and of each worse one that has more room under the limits than
/// all before it, down to the first that is safe. The nearer one is to a limit, the less likely it is to be confirmed.
fn best_by_room(ranked: &[Ranked], state: &PruningState) -> Vec<usize> {
    let mut steps: Vec<usize> = Vec::new();
    for (index, own) in ranked.iter().enumerate().filter(|(_, own)| own.is_feasible) {
        let is_safe = state.is_safe(&own.candidate);
        if is_safe || steps.last().is_none_or(|last| own.margin < ranked[*last].margin) {
            steps.push(index);
        }
        if is_safe {
            // A stage that can have only one finalist should still find a winner.
            steps.reverse();
            break;
        }
    }
    spread_out(&steps)
}

/// With several objectives, the indices of the Pareto front of the feasible settings. That of the safe ones is added,
/// to take the place of any that aren't confirmed.
fn fronts(ranked: &[Ranked], state: &PruningState) -> Vec<usize> {
    let front_of = |is_member: &dyn Fn(&Ranked) -> bool| {
        let members = ranked.iter().enumerate().filter(|(_, own)| own.is_feasible && is_member(own));
        stats::pareto_front(members.map(|(index, own)| (own.losses.clone(), index)).collect())
    };
    let mut both = [front_of(&|_| true), front_of(&|own| state.is_safe(&own.candidate))].concat();
    both.sort_unstable();
    both.dedup();
    spread_out(&both)
}

/// Orders items so that however many are taken from the start, they are spread evenly: the first, the last, the middle
/// one, and so on by halving.
fn spread_out(items: &[usize]) -> Vec<usize> {
    let Some(last) = items.len().checked_sub(1).filter(|last| *last > 0) else { return items.into() };
    let (mut positions, mut gaps) = (vec![0, last], std::collections::VecDeque::from([(0, last)]));
    while let Some((low, high)) = gaps.pop_front() {
        if high - low > 1 {
            let middle = low.midpoint(high);
            positions.push(middle);
            gaps.extend([(low, middle), (middle, high)]);
        }
    }
    positions.into_iter().map(|position| items[position]).collect()
}
