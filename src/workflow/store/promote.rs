//! Moves a run's winners into the store, each only if it proves better than what is there.

use std::path::PathBuf;

use super::challenge::{self, BASELINE, Challenge, FailureRecord, STORED};
use super::entry::{PromotionEvidence, SettingEvidence, StoreEntry};
use super::file::StoreFile;
use super::lookup::Lookup;
use crate::engine::{ComparisonOptions, Event, LoadedExperiment, Observer, PairResult};
use crate::math::stats::{self, TestResult, Verdict};
use crate::model::{Bindings, Key, Point, Result, describe_bindings};
use crate::results::run::{Ranking, Run};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Decision {
    /// The winner is stored.
    Promoted,
    /// The incumbent stays. If it is the baseline, it is stored now.
    Kept,
    /// Nothing could be stored.
    Failed,
}

#[derive(Debug)]
pub struct Promotion {
    pub problem: Bindings,
    pub decision: Decision,
    pub picked: Option<Point>,
    pub discarded: Option<Point>,
    pub reason: String,
    pub judgement: Option<TestResult>,
}

/// Compares each winner with its incumbent, and updates the store.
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
    let (mut challenges, mut promotions) = (Vec::new(), Vec::new());
    let mut is_outdated = false;
    for problem in run.problems() {
        let leader = Ranking::of(run).leader(problem).map(|point| &run.points()[point]);
        let setting = leader.map(|leader| run.names().cloned().zip(leader.point.iter().cloned()).collect());
        let Some(winner) =
            setting.as_ref().map(|setting| lookup.point(&problem.values, setting)).transpose()?.flatten()
        else {
            let reason =
                if setting.is_some() { "its winner is no longer on the grid" } else { "it has no winner" }.into();
            promotions.push(Promotion {
                problem: problem.values.clone(),
                decision: Decision::Failed,
                picked: None,
                discarded: None,
                reason,
                judgement: None,
            });
            continue;
        };
        let stored = lookup.entries.get(&problem.values).cloned();
        // A stale entry's setting may still be good, so it competes too, measured with the current code.
        let as_point = if compares_off_grid { Lookup::point_off_the_axes } else { Lookup::point };
        let stored_point =
            stored.as_ref().map(|entry| as_point(&lookup, &problem.values, &entry.setting)).transpose()?.flatten();
        // If the winner is the stale setting itself, it has to beat the baseline again under the current code.
        let is_current = stored_point.as_ref().map(|point| lookup.code_hash(point)).transpose()?
            == stored.as_ref().map(|entry| entry.code);
        let stored_point = stored_point.filter(|point| is_current || *point != winner);
        is_outdated |= Some(lookup.loaded.identify(winner.clone(), false)?.key) != leader.map(|leader| leader.key);
        let baseline = lookup.loaded.experiment.baseline_for_problem(&problem.values)?;
        let incumbent = stored_point.map(|point| (point, STORED)).or(baseline.clone().map(|point| (point, BASELINE)));
        let record = FailureRecord::default();
        challenges.push(Challenge { problem: problem.values.clone(), winner, incumbent, baseline, stored, record });
    }
    if is_outdated {
        observer.on_event(Event::Warning("the code or the machine has changed since this run, so another setting may be best now; run it again to find out"));
    }
    if challenges.is_empty() {
        return Ok(promotions);
    }
    let results = challenge::measure(&mut challenges, lookup.loaded, options, folder, observer)?;
    let mut changes = Vec::new();
    for (challenge, result) in challenges.iter().zip(&results) {
        let promotion = decide(challenge, result, &options);
        changes.push((promotions.len(), challenge, entry(&mut lookup, file, challenge, result, &promotion, &options)?));
        promotions.push(promotion);
    }
    let mut removals = Vec::new();
    file.update(|entries| {
        for (index, challenge, entry) in changes {
            if entries.get(&challenge.problem) == challenge.stored.as_ref() {
                removals.extend(removal_notice(challenge, entry.as_ref()));
                match entry {
                    Some(entry) => _ = entries.put(entry),
                    None if challenge.record.stored_fails => entries.remove(&challenge.problem),
                    None => {}
                }
            } else if entry.is_some() {
                let Promotion { decision, picked, discarded, reason, .. } = &mut promotions[index];
                (*decision, *discarded, *reason) = (
                    Decision::Kept,
                    picked.take(),
                    "another writer stored this problem meanwhile; promote again to compare with it".into(),
                );
            }
        }
    })?;
    removals.iter().for_each(|notice| observer.on_event(Event::Warning(notice)));
    Ok(promotions)
}

/// Says why the stored setting leaves the store, unless it stays or has been beaten. `successor` is the new entry.
fn removal_notice(challenge: &Challenge, successor: Option<&StoreEntry>) -> Option<String> {
    let stored = challenge.stored.as_ref()?;
    let was_compared = challenge.incumbent.as_ref().is_some_and(|(_, name)| *name == STORED);
    let why = match successor {
        _ if challenge.record.stored_fails => "it failed twice in a row",
        Some(entry) if !was_compared && entry.setting != stored.setting => {
            "the experiment has changed since it was stored"
        }
        _ => return None,
    };
    let problem =
        if stored.problem.is_empty() { String::new() } else { format!(" for {}", describe_bindings(&stored.problem)) };
    Some(format!(
        "the setting {}{problem} was removed from the store, because {why}",
        describe_bindings(&stored.setting)
    ))
}

/// Rounds a number, because more digits would only clutter a diff or a message.
fn short(number: f64) -> f64 {
    format!("{number:.4e}").parse().unwrap_or(number)
}

fn speedup(judgement: &TestResult, options: &ComparisonOptions) -> f64 {
    judgement.ratio.map_or(f64::NAN, |ratio| if options.rule.higher_is_better { ratio } else { 1.0 / ratio })
}

fn decide(challenge: &Challenge, result: &PairResult, options: &ComparisonOptions) -> Promotion {
    let (rival, record) = (challenge.rival(), &challenge.record);
    let (name, gain) = (challenge.incumbent.as_ref().map_or("", |(_, name)| name), speedup(&result.judgement, options));
    // Values at or below zero have no ratio, so their change is given as a difference.
    let TestResult { old, new, ratio, .. } = result.judgement;
    let (old, new, has_ratio) = (old.unwrap_or_default(), new.unwrap_or_default(), ratio.is_some());
    let by = format!("than the {name} by {} ({} against {})", short((new - old).abs()), short(new), short(old));
    let threshold = options.rule.threshold;
    let margin = if has_ratio { format!("{}%", threshold * 100.0) } else { short(threshold * old.abs()).to_string() };
    let (decision, mut reason) = match (rival, result.judgement.verdict) {
        _ if record.is_unconfirmed() => (
            if name == STORED { Decision::Kept } else { Decision::Failed },
            "the comparison kept failing for no lasting reason, so the store is left as it is".into(),
        ),
        _ if result.new.is_empty() && result.old.is_empty() => {
            (Decision::Failed, "the winner failed when it was verified".into())
        }
        _ if result.new.is_empty() => {
            (Decision::Kept, format!("the winner failed when it was verified, so the {name} stays"))
        }
        (None, _) if name.is_empty() => (Decision::Promoted, "there is no stored setting or baseline to beat".into()),
        (None, _) => (Decision::Kept, format!("the winner is the {name}")),
        _ if result.old.is_empty() => (Decision::Promoted, format!("the {name} fails now")),
        (_, Verdict::Better) if !has_ratio => (Decision::Promoted, format!("the winner is better {by}")),
        (_, Verdict::Worse) if !has_ratio => (Decision::Kept, format!("the winner is worse {by}")),
        (_, Verdict::Better) => (Decision::Promoted, format!("the winner is {gain:.3}× as good as the {name}")),
        (_, Verdict::Worse) => (Decision::Kept, format!("the winner is only {gain:.3}× as good as the {name}")),
        _ => (
            Decision::Kept,
            format!("in {} rounds the winner didn't prove over {margin} better than the {name}", result.new.len()),
        ),
    };
    if record.stored_fails && name != STORED {
        reason = format!("the stored setting fails now, and {reason}");
    }
    let (winner, rival) = (Some(challenge.winner.clone()), rival.cloned());
    let (picked, discarded) = match decision {
        Decision::Failed => (None, winner),
        Decision::Kept if rival.is_some() => (rival, winner),
        _ => (winner, rival),
    };
    Promotion {
        problem: challenge.problem.clone(),
        decision,
        picked,
        discarded,
        reason,
        judgement: Some(result.judgement),
    }
}

/// The entry to store, or `None` if the store needs no change.
fn entry(
    lookup: &mut Lookup<'_>,
    file: &StoreFile,
    challenge: &Challenge,
    result: &PairResult,
    promotion: &Promotion,
    options: &ComparisonOptions,
) -> Result<Option<StoreEntry>> {
    let Some(picked) = promotion.picked.as_ref().filter(|_| !challenge.record.is_unconfirmed()) else {
        return Ok(None);
    };
    let code: Key = lookup.code_hash(picked)?;
    let layout = &lookup.loaded.experiment.layout;
    let setting = |point: &Point| -> Bindings {
        layout
            .params
            .iter()
            .cloned()
            .zip(point.iter().cloned())
            .filter(|(name, _)| !challenge.problem.contains_key(name))
            .collect()
    };
    let own = setting(picked);
    let experiment = &lookup.loaded.experiment;
    let exact = experiment.exact_condition()?.map_or(Ok(false), |rule| rule.holds(&experiment.grid.scope(picked)))?;
    if challenge.stored.as_ref().is_some_and(|it| it.code == code && it.setting == own && it.exact == exact) {
        return Ok(None);
    }
    let readings = stats::sorted(if *picked == challenge.winner { &result.new } else { &result.old }.iter().copied());
    let won = |rival: &Point| PromotionEvidence {
        rival: setting(rival).into_iter().filter(|(name, value)| own.get(name) != Some(value)).collect(),
        speedup: short(speedup(&result.judgement, options)),
        p_adjusted: short(result.judgement.p_adjusted.unwrap_or(1.0)),
    };
    let evidence = SettingEvidence {
        metric: layout.objective.as_ref().map_or(&layout.primary_metric, |objective| &objective.metric).clone(),
        median: short(stats::median(&readings).unwrap_or_default()),
        interval: stats::median_interval(&readings).map(|interval| [interval.low, interval.high].map(short)),
        samples: readings.len(),
        beat: promotion
            .discarded
            .as_ref()
            .filter(|_| result.judgement.verdict == Verdict::Better)
            .map(won)
            .filter(|won| won.speedup.is_finite()),
        date: jiff::Timestamp::now().strftime("%F").to_string(),
    };
    Ok(Some(StoreEntry {
        problem: challenge.problem.clone(),
        setting: own,
        exact,
        evidence,
        code,
        hardware: file.hardware.clone(),
    }))
}
