//! Adds finalists for an exploration that several jobs shared. The best setting of a slow device may be the best of all,
//! although its figures aren't.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::leaders::{MAX_FINALISTS, MIN_MARGIN, USUAL_FINALISTS, choose_leaders};
use crate::config::experiment::Experiment;
use crate::engine::sampler::Sampler;
use crate::engine::trial::{Candidate, Trial};
use crate::model::Key;

/// Adds each device's own leaders to `leaders`, unless they trail another device's when both are taken relative to the
/// baseline on their device. Without a baseline it adds one for each device, or a few points of each device's front.
pub fn add_device_leaders<'t>(
    sampler: &mut Sampler,
    experiment: &Experiment,
    explored: &[&'t Trial],
    excluded: &HashSet<Key>,
    leaders: &mut Vec<Candidate<'t>>,
) {
    let (baselines, others): (Vec<&Trial>, Vec<&Trial>) = explored.iter().partition(|trial| trial.planned.baseline);
    let (history, mut by_device) = (sampler.recorder().history(), BTreeMap::<String, Vec<&Trial>>::new());
    for trial in others {
        let rows = history.by_key.get(&trial.planned.key).map_or(&[][..], |recorded| &recorded.rows);
        // A point that was interrupted and resumed may have samples from several devices, and then counts on each.
        for device in BTreeSet::from_iter(history.samples.exploring_devices(rows)) {
            by_device.entry(device.into()).or_default().push(trial);
        }
    }
    if by_device.len() < 2 {
        return;
    }
    let has_front = experiment.goal.has_front();
    // The baseline's pooled figure could hide all the points of a slow device.
    let excluded = &excluded.iter().copied().chain(baselines.iter().map(|trial| trial.setting)).collect();
    let mut found: Vec<(Option<f64>, Candidate)> = Vec::new();
    let pooled: HashMap<Key, Candidate> =
        Candidate::all(explored.iter().copied()).into_iter().map(|candidate| (candidate.key(), candidate)).collect();
    for (device, trials) in by_device {
        let own_baselines: Vec<Trial> = baselines.iter().map(|trial| sampler.on_device(trial, &device)).collect();
        let scale = Candidate::all(&own_baselines).first().and_then(Candidate::losses).map(|losses| losses[0].abs());
        let scale = scale.filter(|scale| *scale > 0.0 && !has_front);
        let mut own: Vec<Trial> = trials.iter().map(|trial| sampler.on_device(trial, &device)).collect();
        own.iter_mut().zip(&trials).for_each(|(own, pooled)| own.state = pooled.state);
        let own = choose_leaders(experiment, &Vec::from_iter(own.iter().chain(baselines.iter().copied())), excluded);
        for leader in own.into_iter().take(if has_front || scale.is_some() { USUAL_FINALISTS } else { 1 }) {
            let relative = leader.losses().zip(scale).map(|(losses, scale)| losses[0] / scale);
            found.extend(pooled.get(&leader.key()).map(|pooled| (relative, pooled.clone())));
        }
    }
    let best = found.iter().filter_map(|(relative, _)| *relative).fold(f64::INFINITY, f64::min);
    found.retain(|(relative, _)| relative.is_none_or(|relative| relative <= best + MIN_MARGIN * best.abs()));
    found.sort_by(|a, b| (a.0, a.1.losses()).partial_cmp(&(b.0, b.1.losses())).unwrap_or(std::cmp::Ordering::Equal));
    // A stage that is short of time keeps only the first two, so the best by the baselines comes no later.
    if let Some((Some(_), best)) =
        found.first().filter(|(_, best)| leaders.iter().take(2).all(|it| it.key() != best.key()))
    {
        leaders.retain(|known| known.key() != best.key());
        leaders.insert(leaders.len().min(1), best.clone());
    }
    found.retain(|(_, leader)| leaders.iter().all(|known| known.key() != leader.key()));
    leaders.extend(found.into_iter().take(MAX_FINALISTS).map(|(_, leader)| leader));
}
