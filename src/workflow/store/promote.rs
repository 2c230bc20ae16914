//! Moves a run's winners into the store, each only if it proves better than what is there.

use std::path::PathBuf;

use super::entry::{PromotionEvidence, SettingEvidence, StoreEntry};
use super::file::StoreFile;
use super::lookup::Lookup;
use crate::engine::{
    ComparisonOptions, Event, LoadedExperiment, Observer, Pair, PairResult, PairedComparison, RunOptions,
};
use crate::math::stats::{self, TestResult, Verdict};
use crate::model::{Bindings, Key, Point, Result};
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

const STORED: &str = "stored setting";

/// A problem's winner, and the setting that it has to beat.
struct Challenge {
    problem: Bindings,
    winner: Point,
    /// The stored setting or else the baseline, with its name for messages.
    incumbent: Option<(Point, &'static str)>,
    /// What the store held before measuring, to detect a concurrent writer.
    stored: Option<StoreEntry>,
}

/// Compares each winner with its incumbent, and updates the store.
///
/// With `compares_off_grid`, a stored setting must be beaten even if this run's grid leaves it out. `folder` is
/// called for the folder of the comparison's journal, if anything has to be measured.
pub fn promote(
    run: &Run,
    loaded: &mut LoadedExperiment,
    file: &StoreFile,
    options: ComparisonOptions,
    compares_off_grid: bool,
    folder: impl FnOnce() -> Result<PathBuf>,
    observer: &dyn Observer,
) -> Result<Vec<Promotion>> {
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
        let incumbent = stored_point.map(|point| (point, STORED)).or(baseline.map(|point| (point, "baseline")));
        challenges.push(Challenge { problem: problem.values.clone(), winner, incumbent, stored });
    }
    if is_outdated {
        observer.on_event(Event::Warning("the code or the machine has changed since this run, so another setting may be best now; run it again to find out"));
    }
    if challenges.is_empty() {
        return Ok(promotions);
    }
    let pair = |challenge: &Challenge| Pair {
        old: challenge.incumbent.clone().map(|(point, _)| point).filter(|point| *point != challenge.winner),
        new: challenge.winner.clone(),
    };
    let run_options = RunOptions::fresh(lookup.loaded.experiment.grid.clone());
    let results =
        PairedComparison { loaded: lookup.loaded, old: None, pairs: challenges.iter().map(pair).collect(), options }
            .run(&run_options, folder, observer)?;
    let mut changes = Vec::new();
    for (challenge, result) in challenges.iter().zip(&results) {
        let promotion = decide(challenge, result, &options);
        changes.push((promotions.len(), challenge, entry(&mut lookup, file, challenge, result, &promotion, &options)?));
        promotions.push(promotion);
    }
    file.update(|entries| {
        for (index, challenge, entry) in changes {
            let is_untouched = entries.get(&challenge.problem) == challenge.stored.as_ref();
            // `Failed` means that both sides failed, so the stored setting no longer works and is removed.
            if is_untouched
                && promotions[index].decision == Decision::Failed
                && challenge.incumbent.as_ref().is_some_and(|(_, name)| *name == STORED)
            {
                entries.remove(&challenge.problem);
            }
            let Some(entry) = entry else { continue };
            if is_untouched {
                entries.put(entry);
            } else {
                let Promotion { decision, picked, discarded, reason, .. } = &mut promotions[index];
                (*decision, *discarded, *reason) = (
                    Decision::Kept,
                    picked.take(),
                    "another writer stored this problem meanwhile; promote again to compare with it".into(),
                );
            }
        }
    })?;
    Ok(promotions)
}

fn speedup(judgement: &TestResult, options: &ComparisonOptions) -> f64 {
    judgement.ratio.map_or(f64::NAN, |ratio| if options.rule.higher_is_better { ratio } else { 1.0 / ratio })
}

fn decide(challenge: &Challenge, result: &PairResult, options: &ComparisonOptions) -> Promotion {
    let rival = challenge.incumbent.as_ref().filter(|(point, _)| *point != challenge.winner);
    let (name, gain) = (challenge.incumbent.as_ref().map_or("", |(_, name)| name), speedup(&result.judgement, options));
    let (decision, reason) = match (rival, result.judgement.verdict) {
        _ if result.new.is_empty() && result.old.is_empty() => {
            (Decision::Failed, "the winner failed when it was verified".into())
        }
        _ if result.new.is_empty() => {
            (Decision::Kept, format!("the winner failed when it was verified, so the {name} stays"))
        }
        (None, _) if name.is_empty() => (Decision::Promoted, "there is no stored setting or baseline to beat".into()),
        (None, _) => (Decision::Kept, format!("the winner is the {name}")),
        (_, Verdict::Missing) => (Decision::Promoted, format!("the {name} fails now")),
        (_, Verdict::Better) => (Decision::Promoted, format!("the winner is {gain:.3}× as good as the {name}")),
        (_, Verdict::Worse) => (Decision::Kept, format!("the winner is only {gain:.3}× as good as the {name}")),
        _ => (
            Decision::Kept,
            format!(
                "in {} rounds the winner didn't prove over {}% better than the {name}",
                result.new.len(),
                options.rule.threshold * 100.0
            ),
        ),
    };
    let (winner, rival) = (Some(challenge.winner.clone()), rival.map(|(point, _)| point.clone()));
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
    let Some(picked) = &promotion.picked else { return Ok(None) };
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
    // More digits than these would only clutter a diff.
    let short = |number: f64| format!("{number:.4e}").parse().unwrap_or(number);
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
