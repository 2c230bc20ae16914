//! Sums up the setting that the problems of a group share under `objective.across`.

use super::{Estimate, Ranking, Run};
use crate::math::stats::{self, Interval};
use crate::model::{Bindings, Phase};

/// A setting that answers all problems of a group, with its speed-ups in the first objective.
#[derive(Debug, Clone)]
pub struct SharedSetting {
    /// The values that name the group.
    pub group: Bindings,
    /// Its point in each problem.
    pub points: Vec<usize>,
    /// The geometric mean of those points' speed-ups.
    pub speedup: Option<Estimate>,
    /// The point with the least speed-up. The interval is that of the least, whichever point truly has it.
    pub worst: Option<(usize, Estimate)>,
    /// Whether the speed-ups are over each problem's baseline, in the final stage. Without baselines they are over each
    /// problem's own best feasible point, in the exploration.
    pub is_against_baseline: bool,
}

impl Ranking<'_> {
    /// Each group's winning setting, or the settings of its front. There are none without `objective.across`.
    pub fn shared_settings(self) -> Vec<SharedSetting> {
        let groups = (0..self.run.groups().len()).filter(|_| !self.run.layout().across.is_empty());
        groups.flat_map(|group| self.shared_settings_of(group)).collect()
    }

    pub(super) fn shared_settings_of(self, group: usize) -> Vec<SharedSetting> {
        let (run, measured, group) = (self.run, self.run.measured(), &self.run.groups()[group]);
        let Some(&metric) = run.objectives().first() else { return Vec::new() };
        let baseline = |problem: &usize| {
            run.problems()[*problem].baseline.filter(|point| !run.points()[*point].rows(Phase::Final).is_empty())
        };
        let own_best = |problem: &usize| {
            let members = run.problems()[*problem].members.iter().copied();
            let feasible = members.filter(|point| self.feasible(*point, Phase::Explore) != Some(false));
            let losses =
                feasible.filter_map(|point| Some((measured.readings(&[point], Phase::Explore, 0).loss()?, point)));
            losses.min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, point)| point)
        };
        let baselines: Option<Vec<usize>> = group.iter().map(baseline).collect();
        let is_against_baseline = baselines.is_some();
        let phase = if is_against_baseline { Phase::Final } else { Phase::Explore };
        let references = baselines.or_else(|| group.iter().map(own_best).collect()).unwrap_or_default();
        let summarise = |points: Vec<usize>| {
            let gain =
                |(point, reference): (&usize, &usize)| Some((*point, self.gain(*point, *reference, phase, metric)?));
            let gains: Vec<_> = points.iter().zip(&references).map(gain).collect::<Option<_>>().unwrap_or_default();
            let mean = stats::geometric_mean(&Vec::from_iter(gains.iter().map(|(_, gain)| gain.value)));
            let interval = |mean: f64| {
                let [own, other] = [&points, &references].map(|setting| measured.readings(setting, phase, 0));
                let interval = own.gain(&other, run.contenders(points[0], phase))?.1?.including(mean);
                Some(if points == references { Interval { low: 1.0, high: 1.0 } } else { interval })
            };
            SharedSetting {
                group: run.layout().group_of(&run.problems()[group[0]].values),
                speedup: mean
                    .map(|value| Estimate { value, interval: interval(value).filter(|_| is_against_baseline) }),
                worst: least(&gains),
                points,
                is_against_baseline,
            }
        };
        measured.settings(group, |problem| &problem.front).into_iter().map(summarise).collect()
    }
}

/// The least of some points' figures.
fn least(figures: &[(usize, Estimate)]) -> Option<(usize, Estimate)> {
    let (point, Estimate { value, .. }) = *figures.iter().min_by(|a, b| a.1.value.total_cmp(&b.1.value))?;
    let intervals: Option<Vec<Interval>> = figures.iter().map(|(_, figure)| figure.interval).collect();
    let lesser = |a: Interval, b: Interval| Interval { low: a.low.min(b.low), high: a.high.min(b.high) };
    Some((point, Estimate { value, interval: intervals.and_then(|all| all.into_iter().reduce(lesser)) }))
}

/// Says why a group has no answer, if that is because no setting works in all of its problems.
pub fn across_warning(run: &Run) -> Option<String> {
    let lacks_setting = |group: &&Vec<usize>| run.measured().settings(group, |problem| &problem.members).is_empty();
    run.groups().iter().filter(|group| group.len() > 1 && run.is_finished()).find(lacks_setting).map(|_| {
        format!(
            "no setting was measured without a failure for every value of `{}`, so none can win; look for constraints \
             or axes that depend on it, or move it to `objective.per`",
            run.layout().across.join("`, `")
        )
    })
}
