//! Warns if a winner lies at the end of a numeric axis, since a value beyond the grid may be better still.

use std::cell::LazyCell;

use indexmap::IndexMap;

use super::{Importance, ProblemResult, Run};
use crate::model::describe_bindings;

/// A warning names at most this many problems.
const MAX_NAMED: usize = 3;

/// A parameter's slot, whether the end is its largest, and the value there, which may differ between problems.
type End = (usize, bool, String);

/// One warning for each end of an axis. The winner's value must be known to help: no tie has another value, and either
/// a finalist that differs in nothing else has lost, or the knob matters throughout the run.
pub fn edge_warnings(run: &Run) -> Vec<String> {
    let importance = LazyCell::new(|| Importance::of(run, run.objective()?));
    let mut found: IndexMap<End, Vec<&ProblemResult>> = IndexMap::new();
    for problem in run.problems() {
        let Some(winner) = &problem.winner else { continue };
        let (own, params) = (&run.points()[winner.point], &run.layout().params);
        for edge in problem.edges.iter().filter(|edge| edge.key == own.key) {
            let Some(slot) = params.iter().position(|name| *name == edge.param) else { continue };
            let differs = |other: usize, slot: usize| run.points()[other].point[slot] != own.point[slot];
            let differs_only_there = |other: &usize| {
                run.points()[*other].failure.is_none()
                    && (0..params.len()).all(|it| differs(*other, it) == (it == slot))
            };
            if !winner.ties.iter().any(|tie| differs(*tie, slot))
                && (problem.finalists.iter().any(differs_only_there)
                    || importance.as_ref().is_some_and(|importance| importance.credits(slot)))
            {
                found.entry((slot, edge.is_largest, own.point[slot].to_string())).or_default().push(problem);
            }
        }
    }
    let warning = |((slot, is_largest, value), problems): (End, Vec<&ProblemResult>)| {
        let (end, beyond) = if is_largest { ("largest", "larger") } else { ("smallest", "smaller") };
        format!(
            "{} on the edge of the grid, with the {end} `{}`, {value}; a {beyond} value may be better, so extend that \
             axis, or rule it out with a constraint",
            subject(run, &problems),
            run.layout().params[slot],
        )
    };
    found.into_iter().map(warning).collect()
}

/// Names the winners of some problems, as in `the winners for n=1 and n=2 are`.
fn subject(run: &Run, problems: &[&ProblemResult]) -> String {
    // The problems that share a setting count as one.
    let groups: IndexMap<usize, String> =
        problems.iter().map(|it| (it.group, describe_bindings(&run.layout().group_of(&it.values)))).collect();
    let names = || Vec::from_iter(groups.values().map(String::as_str)).join(" and ");
    match (groups.len(), run.groups().len()) {
        (_, 1) => "the winner is".into(),
        (1, _) => format!("the winner for {} is", names()),
        (..=MAX_NAMED, _) => format!("the winners for {} are", names()),
        (count, all) => format!("the winners of {count} of {all} problems are"),
    }
}
