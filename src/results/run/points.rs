//! Groups a journal's points into problems, and assigns each sample to its point and phase.

use std::collections::{HashMap, HashSet};

use indexmap::{IndexMap, IndexSet};

use crate::math::stats::{self, Readings};
use crate::model::{
    AxisEdge, Better, Bindings, Failure, FinalStage, Key, Phase, Point, RunLayout, Side, Status, StopReason,
};
use crate::results::journal::{History, Samples};

/// A point that was measured, or that failed.
#[derive(Debug)]
pub struct PointResult {
    pub key: Key,
    pub point: Point,
    /// The index of its problem in the run.
    pub problem: usize,
    pub side: Option<Side>,
    pub failure: Option<Failure>,
    /// The device on which its exploration failed, if a job of a team explored it.
    pub failed_on: Option<String>,
    pub stopped: StopReason,
    /// The time limit, in seconds, at which its last sample timed out or was cut short.
    pub limit: Option<f64>,
    pub labels: Vec<(String, String)>,
    /// The sample rows that were taken during exploration.
    pub explore: Vec<u32>,
    /// The sample rows of the final stage that decided its problem.
    pub finals: Vec<u32>,
    /// The sample rows of earlier or unfinished final stages. They enter no statistic.
    pub superseded: Vec<u32>,
}

/// The points that share the values of `objective.per` and `objective.across`. Points are given by their index in the run.
#[derive(Debug, Default)]
pub struct ProblemResult {
    pub values: Bindings,
    /// The index of its group: the problems that get one setting. Without `objective.across`, it is alone there.
    pub group: usize,
    pub members: Vec<usize>,
    pub baseline: Option<usize>,
    /// Empty until the problem's final stage is complete, and then in ascending order.
    pub finalists: Vec<usize>,
    /// Whether its final stage had fewer finalists or rounds than usual, to fit into `search.total_time`.
    pub has_short_final: bool,
    /// Where its finalists lie at the end of an axis that could go further.
    pub edges: Vec<AxisEdge>,
    /// With several objectives there is none.
    pub winner: Option<Winner>,
    /// The finalists that meet the limits and that no other such dominates. With one objective, that is the winner.
    pub front: Vec<usize>,
}

/// The best of a problem's finalists that meet the limits.
#[derive(Debug, Clone, PartialEq)]
pub struct Winner {
    pub point: usize,
    /// The finalists that are not significantly worse than it.
    pub ties: Vec<usize>,
    /// How many finalists luck could have put first. Its intervals are corrected for a choice among that many.
    pub contenders: usize,
}

impl PointResult {
    pub fn status(&self) -> Status {
        self.failure.as_ref().map_or(Status::Ok, |failure| failure.status)
    }

    /// The sample rows of a phase that statistics are computed from. A point that isn't `ok` has none.
    pub fn rows(&self, phase: Phase) -> &[u32] {
        match phase {
            _ if self.failure.is_some() => &[],
            Phase::Final => &self.finals,
            _ => &self.explore,
        }
    }

    pub fn all_rows(&self) -> impl Iterator<Item = u32> {
        self.explore.iter().chain(&self.finals).chain(&self.superseded).copied()
    }

    /// Its values in one metric's column, sorted and without the missing ones.
    pub(super) fn series(&self, phase: Phase, column: &[f64]) -> Vec<f64> {
        stats::sorted(self.rows(phase).iter().map(|row| column[*row as usize]).filter(|value| !value.is_nan()))
    }

    /// Its values of one metric, for comparing it with another point. Those of a final stage allow for their waiting.
    pub(super) fn readings(&self, phase: Phase, samples: &Samples, metric: usize, better: Better) -> Readings {
        Readings::new(self.with_waiting(phase, samples, metric), better == Better::Higher)
    }

    /// Its values of one metric in the order taken, each with the share of waiting that comparisons allow for.
    pub(super) fn with_waiting(
        &self,
        phase: Phase,
        samples: &Samples,
        metric: usize,
    ) -> impl Iterator<Item = (f64, f64)> + Clone {
        let waited = move |row: usize| if phase == Phase::Final { samples.disturbance(row) } else { 0.0 };
        self.rows(phase).iter().map(move |row| (samples.metrics[metric][*row as usize], waited(*row as usize)))
    }
}

/// Takes the visited points out of a history and groups them. The count is that of the points never visited.
pub fn group(history: &mut History, layout: &RunLayout) -> (Vec<PointResult>, Vec<ProblemResult>, usize) {
    let (mut points, mut problems, mut unvisited) = (Vec::new(), IndexMap::new(), 0);
    let (width, mut seen, mut groups) = (layout.params.len() + layout.derived.len(), HashSet::new(), IndexSet::new());
    for declared in history.points.drain(..).filter(|it| it.point.len() == width && seen.insert(it.key)) {
        let per = layout.params.iter().zip(&declared.point).filter(|(name, _)| layout.per.contains(name));
        let values: Bindings = per.map(|(name, value)| (name.clone(), value.clone())).collect();
        let entry = problems.entry(Key::of(&(&values, declared.side)));
        let index = entry.index();
        let problem = entry.or_insert_with(|| {
            let (group, _) = groups.insert_full(Key::of(&(layout.group_of(&values), declared.side)));
            ProblemResult { values, group, ..ProblemResult::default() }
        });
        let Some(recorded) = history.by_key.remove(&declared.key) else {
            unvisited += 1;
            continue;
        };
        problem.members.push(points.len());
        problem.baseline = declared.baseline.then_some(points.len()).or(problem.baseline);
        let phases = &history.samples.phase;
        let rows = |phase| recorded.rows.iter().copied().filter(|row| phases[*row as usize] == phase).collect();
        let (explore, superseded) = (rows(Phase::Explore), rows(Phase::Final));
        let limit = recorded.end.as_ref().and_then(|end| end.limit);
        let (stopped, failure) = recorded.end.map_or((StopReason::Unfinished, None), |end| (end.stopped, end.failure));
        points.push(PointResult {
            key: declared.key,
            point: declared.point,
            problem: index,
            side: declared.side,
            failed_on: recorded.failed_on.filter(|_| failure.is_some()),
            failure,
            stopped,
            limit,
            labels: recorded.labels,
            explore,
            finals: Vec::new(),
            superseded,
        });
    }
    let mut problems: Vec<ProblemResult> = problems.into_values().collect();
    if !history.final_stages.is_empty() {
        assign_finalists(&mut points, &mut problems, history);
    }
    (points, problems, unvisited)
}

/// A problem is decided by its latest final stage, if that is complete and all its points are still in the run. A stage
/// has points of several problems if they form a group.
fn assign_finalists(points: &mut [PointResult], problems: &mut [ProblemResult], history: &History) {
    let index: HashMap<Key, usize> = points.iter().enumerate().map(|(index, point)| (point.key, index)).collect();
    let mut seen = HashSet::new();
    for FinalStage { id, finalists, done, shortened_for, edges } in history.final_stages.values().rev() {
        let finalists: Option<Vec<usize>> = finalists.iter().map(|key| index.get(key).copied()).collect();
        let Some(mut finalists) = finalists.filter(|finalists| !finalists.is_empty()) else { continue };
        let group = problems[points[finalists[0]].problem].group;
        let is_of_one_group = finalists.iter().all(|finalist| problems[points[*finalist].problem].group == group);
        if !is_of_one_group || !seen.insert(group) || !done {
            continue;
        }
        finalists.sort_unstable();
        for finalist in finalists {
            let point = &mut points[finalist];
            (point.finals, point.superseded) =
                point.superseded.iter().partition(|row| history.samples.final_stage[**row as usize] == *id);
            let problem = &mut problems[point.problem];
            problem.finalists.push(finalist);
            problem.has_short_final = shortened_for.is_some();
            problem.edges.clone_from(edges);
        }
    }
}
