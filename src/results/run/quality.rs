//! Warns of a busy machine, noise, drift and differing nodes, which make a run's figures less reliable. Each warning
//! has a remedy.

use super::across::across_warning;
use super::contradiction::contradiction_warning;
use super::devices::device_warnings;
use super::disturbance::busy_warning;
use super::edges::edge_warnings;
use super::feasibility::undecided_warning;
use super::search_limits::search_limit_warnings;
use super::{ProblemResult, Run};
use crate::math::stats;
use crate::model::Phase;

/// A run is noisy if its points' median absolute deviation, relative to their median, is typically above this.
const NOISY: f64 = 0.05;
/// The smallest change between the first and last third of the samples that counts as drift.
const DRIFT: f64 = 0.05;
/// This many points are enough to estimate the machine's noise, so larger runs are not read further.
const MAX_POINTS: usize = 2_000;

pub fn quality_warnings(run: &Run) -> Vec<String> {
    let metric = run.primary_metric();
    let name = &run.metrics()[metric].name;
    let (mut scatter, mut early, mut late) = (Vec::new(), Vec::new(), Vec::new());
    for point in
        (0..run.points().len()).filter(|point| run.points()[*point].rows(Phase::Explore).len() >= 6).take(MAX_POINTS)
    {
        let Some(median) = run.median(point, Phase::Explore, metric).filter(|median| *median > 0.0) else { continue };
        let relative: Vec<f64> = run.points()[point]
            .explore
            .iter()
            .map(|row| run.samples().metrics[metric][*row as usize] / median)
            .collect();
        scatter.extend(stats::median(&stats::sorted(relative.iter().map(|value| (value - 1.0).abs()))));
        early.extend(&relative[..relative.len() / 3]);
        late.extend(&relative[relative.len() - relative.len() / 3..]);
    }
    let mut warnings: Vec<String> = busy_warning(run).into_iter().chain(node_warning(run)).collect();
    warnings.extend(device_warnings(run));
    warnings.extend(contradiction_warning(run).into_iter().chain(rounding_warnings(run)));
    warnings.extend(search_limit_warnings(run).into_iter().chain(edge_warnings(run)));
    warnings.extend(undecided_warning(run).into_iter().chain(across_warning(run)));
    let (early, late) = (stats::sorted(early), stats::sorted(late));
    let change = stats::median(&late).zip(stats::median(&early)).map_or(0.0, |(late, early)| late / early - 1.0);
    if change.abs() > DRIFT && stats::mann_whitney(&early, &late) < 0.01 {
        let (percent, effect) = (change * 100.0, effect_of_drift(run));
        warnings.push(format!("`{name}` drifted by {percent:+.0}% during the run, which {effect}; for steady figures raise `measure.warmup` and look for heat or other load"));
    }
    if let Some(scatter) = stats::median(&stats::sorted(scatter)).filter(|scatter| *scatter > NOISY) {
        let percent = scatter * 100.0;
        warnings.push(format!("`{name}` is noisy: a typical sample is {percent:.0}% off its point's median; stop other work on this machine, or raise `measure.repeat`"));
    }
    warnings
}

/// Says which comparisons drift biases. It cancels out only between points that were sampled in the same rounds.
fn effect_of_drift(run: &Run) -> String {
    let has_unequal_rounds = |problem: &ProblemResult| {
        let counts = problem.members.iter().map(|point| run.points()[*point].rows(Phase::Explore).len());
        let mut counts = counts.filter(|count| *count > 0);
        counts.next().is_some_and(|first| counts.any(|count| count != first))
    };
    // The two sides of a paired comparison count as two problems, but they share their rounds.
    let is_paired = run.points().iter().any(|point| point.side.is_some());
    let affected = [
        (run.problems().len() > 1 && !is_paired, "across problems"),
        (run.layout().is_search, "between points that the search visited at different times"),
        (run.problems().iter().any(has_unequal_rounds), "between points that stopped in different rounds"),
    ];
    let affected: Vec<&str> = affected.into_iter().filter_map(|(applies, which)| applies.then_some(which)).collect();
    if affected.is_empty() {
        return "biases comparisons with other runs, and between any points that didn't share their rounds".into();
    }
    format!("biases comparisons {}", affected.join(" and "))
}

fn rounding_warnings(run: &Run) -> impl Iterator<Item = String> {
    let rounded = run.metrics().iter().filter(|metric| run.samples().details.is_rounded(&metric.name));
    rounded.map(|metric| format!("`{}` has integers above 2^53, which checks see exactly but tables show rounded; declare it `type = \"text\"` to show every digit, or `type = \"float\"` if rounding does no harm", metric.name))
}

/// Warns if differences between points may come from the nodes that measured them.
fn node_warning(run: &Run) -> Option<String> {
    let first = run.machines().first()?;
    let differing = run
        .machines()
        .iter()
        .find_map(|other| Some((other, first.differences(other).into_iter().find(|(what, ..)| *what != "host")?)));
    if let Some((other, (what, a, b))) = differing {
        return Some(format!(
            "the nodes differ: the {what} is {a} on {} and {b} on {}; keep to one kind, as with a `--constraint` among `slurm.options`",
            first.name, other.name
        ));
    }
    let is_spread = |problem: &&ProblemResult| {
        let mut nodes = problem
            .members
            .iter()
            .flat_map(|point| &run.points()[*point].explore)
            .map(|row| run.samples().node[*row as usize]);
        nodes.next().is_some_and(|first| nodes.any(|node| node != first))
    };
    // A tuning run needs no warning, because each final stage runs on a single node.
    run.problems().iter().find(is_spread).filter(|_| run.layout().objective.is_none()).map(|_| {
        format!("points were measured on {} different nodes, so small differences between them may be the nodes'; `node` in `show --samples` tells which", run.samples().nodes.len())
    })
}
