//! Warns if `search.budget`, `search.time` or `search.total_time` was too small for what the experiment asks.

use super::{ProblemResult, Run};
use crate::math::stats::MIN_INTERVAL_SAMPLES;
use crate::model::{Phase, SearchLimit};

const CUT_GRID: &str = "ran out before every point of the grid was measured";

pub fn search_limit_warnings(run: &Run) -> Vec<String> {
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
        shortfalls.push(CUT_GRID.into());
    }
    let too_short = problems.iter().filter(is_too_short).count();
    if too_short > 0 {
        let place = among(too_short);
        shortfalls
            .push(format!("left too few final rounds for an interval{place}, so luck may have chosen the winner"));
    }
    let cut = run.grid_cut_by().map(|limit| (if limit == SearchLimit::Budget { "budget" } else { "time" }, CUT_GRID));
    let all = cut.into_iter().chain(shortfalls.iter().map(|what| ("total_time", what.as_str())));
    all.map(|(key, what)| format!("`search.{key}` {what}; raise it, and go on with `--resume`")).collect()
}
