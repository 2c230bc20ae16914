//! Moves a run's winners into the store, each only if it proves better than what is there.

use std::path::PathBuf;

use super::entry::{Entry, Evidence, PromotionEvidence};
use super::file::StoreFile;
use super::lookup::Lookup;
use crate::engine::{
    ComparisonOptions, Event, LoadedExperiment, Observer, Options, Pair, PairResult, PairedComparison,
};
use crate::math::stats::{self, Judgement, Verdict};
use crate::model::{Bindings, Key, Point, Result};
use crate::results::run::{Ranking, Run};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Decision {
    /// The winner is stored.
    Promoted,
    /// The incumbent stays, or is recorded.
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
    pub judgement: Option<Judgement>,
}

const STORED: &str = "stored setting";

struct Contest {
    problem: Bindings,
    winner: Point,
    /// With what it is called.
    incumbent: Option<(Point, &'static str)>,
    /// What the store held when the contest began.
    stored: Option<Entry>,
}

/// With `defends_off_the_axes`, a stored setting must be beaten even if this run's grid leaves it out.
/// `folder` is asked for a place for the contests' journal.
pub fn promote(
    run: &Run,
    subject: &mut LoadedExperiment,
    shelf: &StoreFile,
    terms: ComparisonOptions,
    defends_off_the_axes: bool,
    folder: impl FnOnce() -> Result<PathBuf>,
    observer: &dyn Observer,
) -> Result<Vec<Promotion>> {
    let mut lookup = Lookup::new(subject, shelf)?;
    let (mut contests, mut promotions) = (Vec::new(), Vec::new());
    let mut is_outdated = false;
    for problem in run.problems() {
        let setting = Ranking::of(run)
            .winner(problem)
            .map(|winner| run.names().cloned().zip(run.points()[winner.point].point.iter().cloned()).collect());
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
        // A stale entry's setting may well be good still, and is measured with today's code.
        let as_point = if defends_off_the_axes { Lookup::point_off_the_axes } else { Lookup::point };
        let held =
            stored.as_ref().map(|entry| as_point(&lookup, &problem.values, &entry.setting)).transpose()?.flatten();
        // A stale setting that won only under the old code has yet to beat anything.
        let is_fresh =
            held.as_ref().map(|point| lookup.code(point)).transpose()? == stored.as_ref().map(|entry| entry.code);
        let held = held.filter(|point| is_fresh || *point != winner);
        let won_as = Ranking::of(run).winner(problem).map(|winner| run.points()[winner.point].key);
        is_outdated |= Some(lookup.subject.identify(winner.clone(), false)?.key) != won_as;
        let baseline = lookup.subject.experiment.baseline_of(&problem.values)?;
        let incumbent = held.map(|point| (point, STORED)).or(baseline.map(|point| (point, "baseline")));
        contests.push(Contest { problem: problem.values.clone(), winner, incumbent, stored });
    }
    if is_outdated {
        observer.notice(Event::Warning("the code or the machine has changed since this run, so another setting may be best now; run it again to find out"));
    }
    if contests.is_empty() {
        return Ok(promotions);
    }
    let pair = |contest: &Contest| Pair {
        old: contest.incumbent.clone().map(|(point, _)| point).filter(|point| *point != contest.winner),
        new: contest.winner.clone(),
    };
    let options = Options::fresh(lookup.subject.experiment.grid.clone());
    let bouts =
        PairedComparison { subject: lookup.subject, old: None, pairs: contests.iter().map(pair).collect(), terms }
            .fight(&options, folder, observer)?;
    let mut changes = Vec::new();
    for (contest, bout) in contests.iter().zip(&bouts) {
        let promotion = decide(contest, bout, &terms);
        changes.push((promotions.len(), contest, entry(&mut lookup, shelf, contest, bout, &promotion, &terms)?));
        promotions.push(promotion);
    }
    shelf.update(|entries| {
        for (index, contest, entry) in changes {
            let is_untouched = entries.get(&contest.problem) == contest.stored.as_ref();
            // The stored setting was measured too, so it has failed as well, and must not be served.
            if is_untouched
                && promotions[index].decision == Decision::Failed
                && contest.incumbent.as_ref().is_some_and(|(_, name)| *name == STORED)
            {
                entries.remove(&contest.problem);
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

fn speedup(judgement: &Judgement, terms: &ComparisonOptions) -> f64 {
    judgement.ratio.map_or(f64::NAN, |ratio| if terms.rule.higher_is_better { ratio } else { 1.0 / ratio })
}

fn decide(contest: &Contest, bout: &PairResult, terms: &ComparisonOptions) -> Promotion {
    let rival = contest.incumbent.as_ref().filter(|(point, _)| *point != contest.winner);
    let (name, gain) = (contest.incumbent.as_ref().map_or("", |(_, name)| name), speedup(&bout.judgement, terms));
    let (decision, reason) = match (rival, bout.judgement.verdict) {
        _ if bout.new.is_empty() && bout.old.is_empty() => {
            (Decision::Failed, "the winner failed when it was verified".into())
        }
        _ if bout.new.is_empty() => {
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
                bout.new.len(),
                terms.rule.threshold * 100.0
            ),
        ),
    };
    let (winner, rival) = (Some(contest.winner.clone()), rival.map(|(point, _)| point.clone()));
    let (picked, discarded) = match decision {
        Decision::Failed => (None, winner),
        Decision::Kept if rival.is_some() => (rival, winner),
        _ => (winner, rival),
    };
    Promotion { problem: contest.problem.clone(), decision, picked, discarded, reason, judgement: Some(bout.judgement) }
}

/// The entry to store, unless the one that is there stays as it is.
fn entry(
    lookup: &mut Lookup<'_>,
    shelf: &StoreFile,
    contest: &Contest,
    bout: &PairResult,
    promotion: &Promotion,
    terms: &ComparisonOptions,
) -> Result<Option<Entry>> {
    let Some(picked) = &promotion.picked else { return Ok(None) };
    let code: Key = lookup.code(picked)?;
    let layout = &lookup.subject.experiment.layout;
    let setting = |point: &Point| -> Bindings {
        layout
            .params
            .iter()
            .cloned()
            .zip(point.iter().cloned())
            .filter(|(name, _)| !contest.problem.contains_key(name))
            .collect()
    };
    let own = setting(picked);
    let experiment = &lookup.subject.experiment;
    let exact = experiment.exactness()?.map_or(Ok(false), |rule| rule.holds(&experiment.grid.scope(picked)))?;
    if contest.stored.as_ref().is_some_and(|it| it.code == code && it.setting == own && it.exact == exact) {
        return Ok(None);
    }
    // More digits than these would only clutter a diff.
    let short = |number: f64| format!("{number:.4e}").parse().unwrap_or(number);
    let readings = stats::sorted(if *picked == contest.winner { &bout.new } else { &bout.old }.iter().copied());
    let victory = |rival: &Point| PromotionEvidence {
        rival: setting(rival).into_iter().filter(|(name, value)| own.get(name) != Some(value)).collect(),
        speedup: short(speedup(&bout.judgement, terms)),
        p_adjusted: short(bout.judgement.p_adjusted.unwrap_or(1.0)),
    };
    let evidence = Evidence {
        metric: layout.goal.as_ref().map_or(&layout.watched, |goal| &goal.metric).clone(),
        median: short(stats::median(&readings).unwrap_or_default()),
        interval: stats::median_interval(&readings).map(|interval| [interval.low, interval.high].map(short)),
        samples: readings.len(),
        beat: promotion
            .discarded
            .as_ref()
            .filter(|_| bout.judgement.verdict == Verdict::Better)
            .map(victory)
            .filter(|victory| victory.speedup.is_finite()),
        date: jiff::Timestamp::now().strftime("%F").to_string(),
    };
    Ok(Some(Entry {
        problem: contest.problem.clone(),
        setting: own,
        exact,
        evidence,
        code,
        hardware: shelf.hardware.clone(),
    }))
}
