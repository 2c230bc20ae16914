//! Chooses the trade-off plots of a run that has several objectives, or limits.

use super::labels::PointNames;
use super::trade_off::{LimitLine, Mark, Standing, TradeOff, X, Y};
use crate::cli::table::limit_metrics;
use crate::model::{Metric, Phase};
use crate::results::run::{LimitBound, ProblemResult, Ranking, Run};

pub fn has_trade_off(run: &Run) -> bool {
    run.is_tuning() && !metric_pairs(run).is_empty()
}

/// At most `max` plots, and the number of those left out.
pub fn trade_offs(run: &Run, max: usize) -> (Vec<TradeOff>, usize) {
    if !has_trade_off(run) {
        return (Vec::new(), 0);
    }
    let (names, pairs) = (PointNames::of(run), metric_pairs(run));
    let mut wanted = run.problems().iter().flat_map(|problem| pairs.iter().map(move |pair| (problem, *pair)));
    let plots = wanted.by_ref().map(|(problem, pair)| plot(run, &names, problem, pair));
    let shown = plots.filter(|plot| !plot.marks.is_empty()).take(max).collect();
    (shown, wanted.count())
}

/// The horizontal and the vertical metric of each plot: every two objectives, and then each other metric that a limit
/// reads with the first objective.
fn metric_pairs(run: &Run) -> Vec<[usize; 2]> {
    let objectives = run.objectives();
    let mut pairs = Vec::new();
    for (index, down) in objectives.iter().enumerate() {
        pairs.extend(objectives[index + 1..].iter().map(|across| [*across, *down]));
    }
    let limited = limit_metrics(run).into_iter().filter(|metric| !objectives.contains(metric));
    pairs.extend(limited.filter_map(|across| Some([across, *objectives.first()?])));
    pairs
}

fn plot(run: &Run, names: &PointNames<'_>, problem: &ProblemResult, pair: [usize; 2]) -> TradeOff {
    let ranking = Ranking::of(run);
    let nearest = ranking.nearest_miss(problem).map(|miss| miss.point);
    let mark = |point: &usize| {
        // A finalist is placed by its fresh samples, which are what decided its standing.
        let phase = if run.points()[*point].finals.is_empty() { Phase::Explore } else { Phase::Final };
        let estimate = |axis: usize| run.estimate(*point, phase, pair[axis]).filter(|it| it.value.is_finite());
        let standing = match () {
            () if ranking.leader(problem) == Some(*point) => Standing::Winner,
            () if ranking.front(problem).contains(point) => Standing::Front,
            () if nearest == Some(*point) => Standing::NearestMiss,
            () if ranking.feasible(*point, phase) == Some(false) => Standing::Infeasible,
            () => Standing::Other,
        };
        Some(Mark { at: [estimate(X)?, estimate(Y)?], label: names.setting(*point), standing })
    };
    let mut marks: Vec<Mark> = problem.members.iter().filter_map(mark).collect();
    marks.sort_by_key(|mark| mark.standing);
    let lines = ranking.bounds(problem).into_iter().filter_map(|bound: LimitBound| {
        let axis = pair.iter().position(|metric| *metric == bound.metric).filter(|_| bound.value.is_finite())?;
        let label = format!("{}: {}", bound.name, run.layout().limits.get(&bound.name)?);
        Some(LimitLine { label, axis, value: bound.value, is_upper: bound.is_upper })
    });
    let metrics = pair.map(|metric| Metric { better: run.direction(metric), ..run.metrics()[metric].clone() });
    let title = format!("{} against {}", metrics[Y].name, metrics[X].name);
    let heading = match names.problem(&problem.values) {
        name if name.is_empty() => title,
        name => format!("{name}: {title}"),
    };
    TradeOff { heading, metrics, marks, limits: lines.collect() }
}
