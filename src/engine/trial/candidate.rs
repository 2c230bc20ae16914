//! What tuning compares: one setting, with its trial in each problem of a group.

use std::collections::{HashMap, HashSet};

use indexmap::IndexMap;

use super::{Trial, TrialState};
use crate::config::experiment::{Comparison, Figures, Goal, Range, all_hold};
use crate::math::stats;
use crate::model::{Key, Phase};

/// The trials of one setting. Without `objective.across` there is only one.
#[derive(Debug, Clone)]
pub struct Candidate<'t> {
    pub trials: Vec<&'t Trial>,
}

/// The figures of each problem's baseline, for the limits that read them.
#[derive(Debug, Clone, Default)]
pub struct Baselines(HashMap<Key, Vec<Range>>);

impl Baselines {
    /// Keeps the figures of any baselines among `trials`.
    pub fn update<'t>(&mut self, trials: impl IntoIterator<Item = &'t Trial>, figures: impl Fn(&Trial) -> Vec<Range>) {
        let baselines = trials.into_iter().filter(|trial| trial.planned.baseline && !trial.has_failed());
        self.0.extend(baselines.map(|trial| (trial.problem, figures(trial))));
    }

    /// A trial's `own` figures together with its baseline's.
    fn beside<'a>(&'a self, trial: &'a Trial, own: &'a [Range]) -> Figures<'a> {
        let baseline = self.0.get(&trial.problem).map_or(&[][..], Vec::as_slice);
        Figures { point: &trial.case().point, own, baseline, is_baseline: trial.planned.baseline }
    }
}

impl<'t> Candidate<'t> {
    /// Sorts the trials of one group by their settings, in the order in which those first appear. A setting is left out
    /// unless it has a trial that didn't fail its exploration in every problem that `trials` has.
    pub fn all(trials: impl IntoIterator<Item = &'t Trial>) -> Vec<Self> {
        let (mut problems, mut settings) = (HashSet::new(), IndexMap::<Key, Vec<&Trial>>::new());
        for trial in trials {
            problems.insert(trial.problem);
            let own = settings.entry(trial.setting).or_default();
            // A point that failed in an earlier final stage stays, so that resuming finds the same finalists.
            if trial.state != TrialState::Failed(Phase::Explore) && own.iter().all(|it| it.problem != trial.problem) {
                own.push(trial);
            }
        }
        settings.into_values().filter(|own| own.len() == problems.len()).map(|trials| Self { trials }).collect()
    }

    pub fn key(&self) -> Key {
        self.trials[0].setting
    }

    pub fn goal(&self) -> &'t Goal {
        self.trials[0].goal()
    }

    pub fn has_failed(&self) -> bool {
        self.trials.iter().any(|trial| trial.has_failed())
    }

    pub fn is_baseline(&self) -> bool {
        self.trials.iter().any(|trial| trial.planned.baseline)
    }

    /// The number of samples of the trial that has the fewest.
    pub fn samples(&self) -> usize {
        self.trials.iter().map(|trial| trial.scores.len()).min().unwrap_or(0)
    }

    /// For each objective, the geometric mean of a figure of its trials, negated where higher is better. `figure` is
    /// given the objective's index.
    pub fn losses_by(&self, figure: impl Fn(&Trial, usize) -> Option<f64>) -> Option<Vec<f64>> {
        let mean = |objective: usize| {
            let figures: Option<Vec<f64>> = self.trials.iter().map(|trial| figure(trial, objective)).collect();
            Some(self.goal().directions[objective].loss(stats::geometric_mean(&figures?)?))
        };
        (0..self.goal().directions.len()).map(mean).collect()
    }

    /// The losses of its medians.
    pub fn losses(&self) -> Option<Vec<f64>> {
        self.losses_by(Trial::median)
    }

    /// Whether all its trials meet the limits throughout the ranges that `figures` gives, or `None` if that is open.
    pub fn meets_limits(&self, figures: impl Fn(&Trial) -> Vec<Range>, baselines: &Baselines) -> Option<bool> {
        let trials = self.trials.iter().filter(|_| !self.goal().limits.is_empty());
        all_hold(trials.map(|trial| self.goal().holds(baselines.beside(trial, &figures(trial)))))
    }

    /// Each condition of the limits, at the medians of the trial that does worst in it.
    pub fn comparisons(&self, baselines: &Baselines) -> Vec<Comparison> {
        let (goal, mut worst) = (self.goal(), Vec::<Comparison>::new());
        for trial in self.trials.iter().filter(|_| !goal.limits.is_empty()) {
            let medians = trial.medians();
            let figures = baselines.beside(trial, &medians);
            let own = goal.limits.iter().flat_map(|limit| goal.comparisons(limit, figures));
            for (index, own) in own.enumerate() {
                match worst.get_mut(index) {
                    Some(known) if (!own.is_met, own.margin()) > (!known.is_met, known.margin()) => *known = own,
                    Some(_) => {}
                    None => worst.push(own),
                }
            }
        }
        worst
    }
}
