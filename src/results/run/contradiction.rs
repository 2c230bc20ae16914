//! Warns if a final stage contradicts the exploration. One of the two was then disturbed, or the program's speed
//! depends on when it runs.

use super::devices::cores_warning;
use super::{ProblemResult, Ranking, Run};
use crate::math::stats::{self, Interval};
use crate::model::{Better, Phase, describe_bindings};

/// The two stages' ranges for a ratio contradict each other if they are this factor apart. A smaller gap is usual,
/// because the finalists were chosen for good readings in the exploration.
const GAP: f64 = 1.1;
/// The fewest samples of a point that say how its readings scatter.
const MIN_SAMPLES: usize = 3;

pub fn contradiction_warning(run: &Run) -> Option<String> {
    let mut found = run.problems().iter().filter_map(|problem| contradiction(run, problem));
    // A change in the number of cores explains a contradiction, and has its own warning.
    let first = found.next().filter(|_| cores_warning(run).is_none())?;
    let others = match found.count() {
        0 => String::new(),
        count => format!(" in {} problems", count + 1),
    };
    Some(format!(
        "the final stage contradicts the exploration{others}: {first}; stop other work on this machine, look for \
         state that outlasts a sample, and run it again"
    ))
}

/// Describes the first finalist that the two stages disagree on, relative to the winner.
fn contradiction(run: &Run, problem: &ProblemResult) -> Option<String> {
    let (winner, metric) = (Ranking::of(run).leader(problem)?, run.objective()?);
    let gain = |rival: usize, phase: Phase| {
        let [own, other] = [winner, rival].map(|point| run.series(point, phase, metric));
        let (top, bottom) = if run.direction(metric) == Some(Better::Higher) { (own, other) } else { (other, own) };
        if top.len().min(bottom.len()) < MIN_SAMPLES {
            return None;
        }
        // With too few samples for a confidence interval, the range of all their ratios stands in for it.
        let (low, high) = (stats::ratio(top[0], *bottom.last()?)?, stats::ratio(*top.last()?, bottom[0])?);
        let range = stats::ratio_interval(&top, &bottom).unwrap_or(Interval { low, high });
        Some((stats::median(&top)? / stats::median(&bottom)?, range))
    };
    problem.finalists.iter().filter(|rival| **rival != winner).find_map(|&rival| {
        let ((explored, before), (last, after)) = (gain(rival, Phase::Explore)?, gain(rival, Phase::Final)?);
        (after.low > before.high * GAP || before.low > after.high * GAP).then(|| {
            let [winner, rival] = [winner, rival].map(|point| describe_bindings(&run.bindings(point, &run.varying())));
            format!("{winner} was {last:.2}× as good as {rival} in the final stage, but {explored:.2}× before")
        })
    })
}
