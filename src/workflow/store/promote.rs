//! Moves a run's winners into the store, each only if it meets the limits and proves better than what is there.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::challenge::{self, Challenge};
use super::decision::{self, Promotion, Update};
use super::front::FrontMerge;
use super::group::Group;
use super::lookup::Lookup;
use super::verify::{Candidate, verify};
use super::winner;
use crate::config::experiment::JobShape;
use crate::engine::{ComparisonOptions, Event, LoadedExperiment, Observer, key_in_job};
use crate::host::machine;
use crate::model::{Bindings, Key, Point, Result};
use crate::results::run::{ProblemResult, Ranking, Run};
use crate::results::store_file::StoreFile;

/// Compares each winner with its incumbent, or each front with the stored one, and updates the store.
///
/// With `compares_off_grid`, a stored setting must be beaten even if this run's grid leaves it out. `folder` is
/// called for a new folder for the journal of each comparison.
pub fn promote(
    run: &Run,
    loaded: &mut LoadedExperiment,
    file: &StoreFile,
    options: ComparisonOptions,
    compares_off_grid: bool,
    folder: impl Fn() -> Result<PathBuf>,
    observer: &dyn Observer,
) -> Result<Vec<Promotion>> {
    run.ensure_one_version()?;
    let mut lookup = Lookup::new(loaded, file)?;
    let (mut updates, mut challenges, mut merges, mut candidates) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    let mut differences = BTreeSet::new();
    for problems in run.groups() {
        let problems: Vec<&ProblemResult> = problems.iter().map(|problem| &run.problems()[*problem]).collect();
        let group = Group::of(&lookup, &problems[0].values)?;
        let mut found = match answers(run, &problems, &group, &mut lookup, &mut differences)? {
            Ok(found) => found,
            Err(reason) => {
                updates.push(Update::failed(group, None, reason));
                continue;
            }
        };
        // A stale entry's setting may still be good, so it competes too, measured with the current code.
        let stored = group.stored_points(&mut lookup, compares_off_grid)?;
        if run.layout().has_front() {
            let (merge, all) = FrontMerge::new(group, stored, found);
            merges.push(merge);
            candidates.push(all);
        } else {
            let baseline = group.baseline(&lookup)?;
            let (challenge, all) = Challenge::new(group, found.swap_remove(0), stored.into_iter().next(), baseline);
            challenges.push(challenge);
            candidates.push(all);
        }
    }
    for difference in differences {
        let warning = format!("{difference}, so another setting may be best now; run it again here to find out");
        observer.on_event(Event::Warning(&warning));
    }
    if run.layout().has_front() || !run.layout().limits.is_empty() {
        let outcomes = verify(&candidates, lookup.loaded, options, &folder, observer)?;
        let verified = || candidates.iter().zip(&outcomes);
        for (merge, (candidates, outcomes)) in merges.into_iter().zip(verified()) {
            updates.push(merge.decide(candidates, outcomes, options.rule.threshold, &mut lookup, file)?);
        }
        for (challenge, (candidates, outcomes)) in std::mem::take(&mut challenges).into_iter().zip(verified()) {
            match winner::apply_limits(challenge, candidates, outcomes, &lookup) {
                Ok(challenge) => challenges.push(challenge),
                Err(update) => updates.push(*update),
            }
        }
    }
    let results = challenge::measure(&mut challenges, lookup.loaded, options, &folder, observer)?;
    for (challenge, result) in challenges.into_iter().zip(&results) {
        updates.push(winner::decide(challenge, result, &options, &mut lookup, file)?);
    }
    decision::apply(updates, file, observer)
}

/// The run's winner or front for the `problems` of one group, or the reason why there is nothing to promote. Whatever
/// would now be measured differently is added to `differences`.
fn answers(
    run: &Run,
    problems: &[&ProblemResult],
    group: &Group,
    lookup: &mut Lookup<'_>,
    differences: &mut BTreeSet<String>,
) -> Result<Result<Vec<Candidate>, &'static str>> {
    let front = Ranking::of(run).front(problems[0]);
    if front.is_empty() {
        let has_missed = Ranking::of(run).nearest_miss(problems[0]).is_some();
        return Ok(Err(if has_missed { "no point is known to meet its limits" } else { "it has no winner" }));
    }
    if problems.len() != group.problems.len() {
        return Ok(Err("the run has other values of `objective.across` than the experiment"));
    }
    let mut found = Vec::new();
    for point in front {
        let setting: Bindings = run.names().cloned().zip(run.points()[*point].point.iter().cloned()).collect();
        let Some(points) = group.points(lookup, &setting, false)? else { continue };
        let mut is_proven = true;
        for point in &points {
            let difference = difference(run, problems, point, lookup.loaded)?;
            is_proven &= difference.is_none();
            differences.extend(difference);
        }
        found.push(Candidate { points, is_proven });
    }
    Ok(if found.is_empty() { Err("its winner is no longer on the grid") } else { Ok(found) })
}

/// Says how measuring a finalist here would differ from what the run did, if it would.
fn difference(
    run: &Run,
    problems: &[&ProblemResult],
    point: &Point,
    loaded: &mut LoadedExperiment,
) -> Result<Option<String>> {
    let planned = loaded.identify(point.clone(), false)?;
    let is_finalist = |key: Key| problems.iter().flat_map(|it| &it.finalists).any(|it| run.points()[*it].key == key);
    let (then, now) = (&run.start().machine.cpu, &machine().cpu);
    // A Slurm job without a set-up or a type of GPU measures what this process would, under another key.
    Ok(if is_finalist(planned.key) || is_finalist(key_in_job(planned.key, &JobShape::default())) {
        None
    } else if planned.case.shape().is_ok_and(|shape| is_finalist(key_in_job(planned.key, &shape))) {
        Some("the run's jobs had a `slurm.setup` or a type of GPU, which doesn't apply here".into())
    } else if then != now {
        Some(format!("the processor has changed since this run, from {then} to {now}"))
    } else {
        Some("the code, a setting or a tool has changed since this run".into())
    })
}
