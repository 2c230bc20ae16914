//! Says what happened to the points and problems that have no result.

use std::collections::{BTreeMap, HashSet};

use super::goal;
use super::labels::PointNames;
use super::units::{count, thousands};
use crate::model::{Bindings, Key, Result, Status};
use crate::results::journal::{DeclaredPoint, History, Part, Shard};
use crate::results::run::{PointResult, ProblemResult, Ranking, Run};

pub fn count_each<T: Ord>(items: impl Iterator<Item = T>) -> BTreeMap<T, u64> {
    let mut counts = BTreeMap::new();
    items.for_each(|item| *counts.entry(item).or_default() += 1);
    counts
}

/// Counts the failures by their kind, as in `2 points failed to build, 1 crashed`. It is `None` if there are none.
pub fn failures<'r>(points: impl Iterator<Item = &'r PointResult>) -> Option<String> {
    let statuses = count_each(points.filter_map(|point| Some(point.failure.as_ref()?.status)));
    let clause = |(index, (status, number)): (usize, (&Status, &u64))| {
        let was = if *number == 1 { "was" } else { "were" };
        let what = match status {
            Status::Unsupported => format!("{was} unsupported"),
            Status::BuildFailed => "failed to build".into(),
            Status::Timeout => "timed out".into(),
            Status::Wrong => "ran but missed a check".into(),
            Status::Lost => format!("{was} lost"),
            Status::Ok | Status::Failed | Status::Crashed => status.name().into(),
        };
        format!("{} {what}", if index == 0 { count(*number, "point") } else { thousands(*number) })
    };
    (!statuses.is_empty()).then(|| statuses.iter().enumerate().map(clause).collect::<Vec<_>>().join(", "))
}

/// The headline of a run in which no point has a value of the shown metric.
pub fn no_result(run: &Run) -> String {
    let points = || run.points().iter();
    let is_wrong = |point: &PointResult| point.status() == Status::Wrong;
    let has_failed = run.unvisited() == 0 && points().len() > 0 && points().all(|point| point.failure.is_some());
    if has_failed && points().all(is_wrong) {
        return "Every point ran, but missed a check.".into();
    }
    let opening = if points().any(|point| point.failure.is_none() && point.all_rows().next().is_some()) {
        format!("No point has a value of {}.", run.metrics()[run.shown_metric()].name)
    } else if has_failed {
        if points().any(is_wrong) { "No point has a valid result." } else { "No point could be measured." }.into()
    } else if points().any(|point| point.failure.is_some()) {
        "No point has a valid result yet.".into()
    } else {
        "Nothing has been measured yet.".into()
    };
    opening + &failures(points()).map(|failures| format!(" {failures}.")).unwrap_or_default()
}

/// A sentence for each problem of a finished run that has no answer. Those of `objective.across` count as one.
pub fn without_winner<'r>(run: &'r Run, names: &'r PointNames<'r>) -> impl Iterator<Item = String> {
    let unanswered =
        goal::group_leaders(run).filter(move |it| run.is_finished() && Ranking::of(run).front(it).is_empty());
    unanswered.map(move |problem| no_winner(run, problem, names, ""))
}

/// The same for the problems of one finished shard, apart from those whose final stage waits for other shards.
pub fn without_winner_in_shard(run: &Run, shard: Shard) -> Result<Vec<String>> {
    if !run.is_tuning() {
        return Ok(Vec::new());
    }
    let (history, layout) = (History::read(&[Part::Shard(shard).journal(run.folder())])?, run.layout());
    let problem_of = |declared: &DeclaredPoint| {
        let values = layout.params.iter().cloned().zip(declared.point.iter().cloned());
        Key::of(&values.filter(|(name, _)| layout.per.contains(name)).collect::<Bindings>())
    };
    let own: HashSet<Key> = history.points.iter().map(problem_of).collect();
    let may_wait = |problem: &ProblemResult| {
        let has_candidate = problem.members.iter().any(|point| run.points()[*point].failure.is_none());
        history.has_pending_finals && problem.finalists.is_empty() && has_candidate
    };
    let unanswered = goal::group_leaders(run)
        .filter(|it| it.front.is_empty() && own.contains(&Key::of(&it.values)) && !may_wait(it));
    let names = PointNames::of(run);
    Ok(unanswered.map(|problem| no_winner(run, problem, &names, " in this shard")).collect())
}

/// Says that a problem has no winner in some `place`, and what became of its points.
fn no_winner(run: &Run, problem: &ProblemResult, names: &PointNames<'_>, place: &str) -> String {
    let group = run.layout().group_of(&problem.values);
    let name = if group.is_empty() { String::new() } else { format!(" for {}", names.labels.describe(&group)) };
    if let Some(miss) = Ranking::of(run).nearest_miss(problem) {
        return format!("No winner{name}{place}: {}", goal::nearest_miss(run, names, &miss));
    }
    let problems = || run.groups()[problem.group].iter().map(|problem| &run.problems()[*problem]);
    let members = || problems().flat_map(|problem| &problem.members).map(|point| &run.points()[*point]);
    let reason = match (failures(members()), members().filter(|point| point.failure.is_none()).count()) {
        (None, 0) if run.is_out_of_time() => "`search.total_time` ran out before its search began".into(),
        (_, 1..) if run.has_total_time() && problem.finalists.is_empty() => {
            "`search.total_time` ran out before its final stage".into()
        }
        (None, 0) => "it has no point to measure".into(),
        (Some(failures), 0) => failures,
        (None, _) => "no point has a final value of the objective".into(),
        (Some(failures), _) => format!("{failures}, and no other has a final value of the objective"),
    };
    format!("No winner{name}{place}: {reason}.")
}
