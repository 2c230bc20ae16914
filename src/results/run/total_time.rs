//! Warns if `search.total_time` was too short for what the experiment asks.

use super::{ProblemResult, Run};
use crate::math::stats::MIN_INTERVAL_SAMPLES;
use crate::model::Phase;

pub fn total_time_warnings(run: &Run) -> Vec<String> {
    let problems = run.problems();
    let is_too_short = |problem: &&ProblemResult| {
        let winner = problem.front.first().filter(|_| problem.has_short_final);
        winner.is_some_and(|winner| run.points()[*winner].rows(Phase::Final).len() < MIN_INTERVAL_SAMPLES)
    };
    let among = |count: usize| match problems.len() {
        1 => String::new(),
        all => format!(" in {count} of {all} problems"),
    };
    let mut shortfalls = Vec::new();
    let is_grid = run.start().experiment["search"]["strategy"].as_str().is_none_or(|strategy| strategy == "grid");
    let skipped = problems.iter().filter(|problem| problem.members.is_empty()).count();
    if run.is_out_of_time() && skipped > 0 {
        shortfalls.push(format!("ran out before anything was measured{}", among(skipped)));
    } else if run.is_out_of_time() && is_grid {
        shortfalls.push("ran out before every point of the grid was measured".into());
    }
    let too_short = problems.iter().filter(is_too_short).count();
    if too_short > 0 {
        let place = among(too_short);
        shortfalls
            .push(format!("left too few final rounds for an interval{place}, so luck may have chosen the winner"));
    }
    shortfalls.iter().map(|what| format!("`search.total_time` {what}; raise it, and go on with `--resume`")).collect()
}
