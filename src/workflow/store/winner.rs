//! Decides between a group's winner and its incumbent, from what `verify` and `challenge` have measured.

use super::challenge::{BASELINE, Challenge, ChallengeResult, STORED};
use super::decision::{Change, Decision, Promotion, Update, new_entry, removal_notice};
use super::group::Points;
use super::lookup::Lookup;
use super::verify::{Candidate, Outcome};
use crate::engine::{ComparisonOptions, PairResult};
use crate::math::stats::{self, TestResult, Verdict};
use crate::model::Result;
use crate::results::store_file::{Figure, PromotionEvidence, StoreEntry, StoreFile, short};

/// Takes the settings that miss a limit out of the challenge, however good their objective is. If the winner is one of
/// them, there is nothing left to compare, and the error is the group's update.
pub fn apply_limits(
    mut challenge: Challenge,
    candidates: &[Candidate],
    outcomes: &[Outcome],
    lookup: &Lookup<'_>,
) -> Result<Challenge, Box<Update>> {
    let winner = challenge.winner.clone();
    if outcomes.iter().any(|outcome| matches!(outcome, Outcome::Unconfirmed)) {
        let reason = "samples kept getting lost, so the store is left as it is";
        return Err(Update::failed(challenge.group, winner.first(), reason).into());
    }
    let judged = || candidates.iter().map(|candidate| &candidate.points).zip(outcomes);
    let rejection = |points: &Points| match judged().find(|(known, _)| *known == points) {
        Some((_, Outcome::Rejected(why))) => Some(why.clone()),
        _ => None,
    };
    challenge.verified =
        judged().filter_map(|(points, it)| Some((points.clone(), it.measurement()?.clone()))).collect();
    if let Some((points, STORED)) = &challenge.incumbent
        && let Some(why) = rejection(points)
    {
        challenge.exclusions.push((STORED, why));
        challenge.incumbent = challenge.baseline.clone().map(|points| (points, BASELINE));
    }
    if let Some(why) = challenge.baseline.as_ref().and_then(rejection) {
        challenge.baseline = None;
        if challenge.incumbent.take_if(|(_, name)| *name == BASELINE).is_some() {
            challenge.exclusions.push((BASELINE, why));
        }
    }
    let Some(why) = rejection(&winner) else { return Ok(challenge) };
    let is_stored = |stored: &StoreEntry| stored.setting == lookup.setting_of(&winner[0]);
    let stored_why =
        challenge.stored_exclusion().or(challenge.group.first_stored().is_some_and(is_stored).then_some(&why));
    let notice = (challenge.group.first_stored().zip(stored_why))
        .map(|(stored, why)| removal_notice(&challenge.group, &stored.setting, &format!("it {why}")));
    let failed = Update::failed(challenge.group, winner.first(), &format!("in fresh samples, the winner {why}"));
    Err(Update { change: if notice.is_some() { Change::Remove } else { Change::Nothing }, notice, ..failed }.into())
}

pub fn decide(
    challenge: Challenge,
    result: &ChallengeResult,
    options: &ComparisonOptions,
    lookup: &mut Lookup<'_>,
    file: &StoreFile,
) -> Result<Update> {
    let promotion = promotion(&challenge, &result.overall, options);
    let entries = entries(lookup, file, &challenge, result, &promotion, options)?;
    let was_compared = challenge.incumbent.as_ref().is_some_and(|(_, name)| *name == STORED);
    let is_out = challenge.record.stored_fails || challenge.stored_exclusion().is_some();
    let notice = challenge.group.first_stored().and_then(|stored| {
        let why = match (challenge.stored_exclusion(), entries.first()) {
            _ if challenge.record.stored_fails => "it failed twice in a row".into(),
            (Some(why), _) => format!("it {why}"),
            (_, Some(entry)) if !was_compared && entry.setting != stored.setting => {
                "the experiment has changed since it was stored".into()
            }
            _ => return None,
        };
        Some(removal_notice(&challenge.group, &stored.setting, &why))
    });
    let change = match () {
        () if !entries.is_empty() => Change::Put(entries),
        () if is_out => Change::Remove,
        () => Change::Nothing,
    };
    Ok(Update { group: challenge.group, change, promotions: vec![promotion], notice })
}

fn speedup(judgement: &TestResult, options: &ComparisonOptions) -> f64 {
    judgement.ratio.map_or(f64::NAN, |ratio| if options.rule.higher_is_better { ratio } else { 1.0 / ratio })
}

fn promotion(challenge: &Challenge, result: &PairResult, options: &ComparisonOptions) -> Promotion {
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
        (None, _) if name.is_empty() && !challenge.exclusions.is_empty() => {
            (Decision::Promoted, "the winner meets the limits".into())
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
    reason.insert_str(
        0,
        &challenge.exclusions.iter().map(|(name, why)| format!("the {name} {why}; ")).collect::<String>(),
    );
    let (winner, rival) = (challenge.winner.first().cloned(), rival.and_then(|points| points.first().cloned()));
    let (picked, discarded) = match decision {
        Decision::Failed => (None, winner),
        Decision::Kept if rival.is_some() => (rival, winner),
        _ => (winner, rival),
    };
    Promotion {
        problem: challenge.group.values.clone(),
        decision,
        picked,
        discarded,
        reason,
        judgement: Some(result.judgement),
    }
}

/// The entry to store for each problem. There are none if the store needs no change.
fn entries(
    lookup: &mut Lookup<'_>,
    file: &StoreFile,
    challenge: &Challenge,
    result: &ChallengeResult,
    promotion: &Promotion,
    options: &ComparisonOptions,
) -> Result<Vec<StoreEntry>> {
    let is_winner = promotion.picked.as_ref() == challenge.winner.first();
    let picked = if is_winner { Some(&challenge.winner) } else { challenge.rival() };
    let Some(picked) = picked.filter(|_| promotion.picked.is_some() && !challenge.record.is_unconfirmed()) else {
        return Ok(Vec::new());
    };
    let (judgement, own) = (&result.overall.judgement, lookup.setting_of(&picked[0]));
    let beat =
        promotion.discarded.as_ref().filter(|_| judgement.verdict == Verdict::Better).map(|rival| PromotionEvidence {
            rival: lookup.setting_of(rival).into_iter().filter(|(name, value)| own.get(name) != Some(value)).collect(),
            speedup: short(speedup(judgement, options)),
            p_adjusted: short(judgement.p_adjusted.unwrap_or(1.0)),
        });
    let verified = challenge.verified.iter().find(|(points, _)| points == picked).map(|(_, measured)| measured);
    let mut entries = Vec::new();
    for (problem, (point, pair)) in picked.iter().zip(&result.by_problem).enumerate() {
        let readings = stats::sorted(if is_winner { &pair.new } else { &pair.old }.iter().copied());
        let main = (Figure::of(&readings).unwrap_or_default(), readings.len());
        let figures = verified.map(|measured| measured.figures[problem].clone()).unwrap_or_default();
        let mut entry = new_entry(lookup, file, point, main, figures)?;
        entry.evidence.beat = beat.clone().filter(|beat| beat.speedup.is_finite());
        entries.push(entry);
    }
    let is_stored = |(new, old): (&StoreEntry, &Option<StoreEntry>)| {
        old.as_ref().is_some_and(|old| old.code == new.code && old.setting == new.setting && old.exact == new.exact)
    };
    Ok(if entries.iter().zip(&challenge.group.stored).all(is_stored) { Vec::new() } else { entries })
}
