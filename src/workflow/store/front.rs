//! Merges a run's Pareto front with the stored one. Both are measured afresh in the same rounds, since figures from
//! different days can't be compared.

use super::decision::{Change, Decision, Promotion, Update, new_entry, removal_notice};
use super::group::{Group, StoredPoints};
use super::lookup::Lookup;
use super::verify::{Candidate, Measurement, Outcome};
use crate::math::stats::{self, SignificanceTest, Verdict, VerdictRule};
use crate::model::{Better, Result};
use crate::results::store_file::{FrontMember, StoreEntry, StoreFile};

/// A group's stored settings, followed by those of the run's front that aren't among them.
pub struct FrontMerge {
    group: Group,
    /// How many of the candidates are from the store.
    stored: usize,
    /// Whether the whole stored front is among the candidates, and none of it is stale.
    is_current: bool,
}

impl FrontMerge {
    pub fn new(group: Group, stored: Vec<StoredPoints>, found: Vec<Candidate>) -> (Self, Vec<Candidate>) {
        let is_whole = group.first_stored().is_some_and(|entry| entry.members().count() == stored.len());
        let merge = Self { is_current: is_whole && stored.iter().all(|it| it.is_current), stored: stored.len(), group };
        let as_candidate = |stored: StoredPoints| Candidate { points: stored.points, is_proven: stored.is_current };
        let mut candidates: Vec<Candidate> = stored.into_iter().map(as_candidate).collect();
        for candidate in found {
            match candidates.iter_mut().find(|known| known.points == candidate.points) {
                Some(known) => known.is_proven |= candidate.is_proven,
                None => candidates.push(candidate),
            }
        }
        (merge, candidates)
    }

    /// A current front changes only if one of its settings is rejected, or if a new one beats each of them in some
    /// objective by more than `threshold`. So noise alone leaves the store as it is.
    pub fn decide(
        self,
        candidates: &[Candidate],
        outcomes: &[Outcome],
        threshold: f64,
        lookup: &mut Lookup<'_>,
        file: &StoreFile,
    ) -> Result<Update> {
        if outcomes.iter().any(|outcome| matches!(outcome, Outcome::Unconfirmed)) {
            return Ok(Update::failed(self.group, None, "samples kept getting lost, so the store is left as it is"));
        }
        let directions: Vec<Better> = lookup.loaded.experiment.layout.objectives().map(|it| it.better).collect();
        let passed: Vec<(usize, &Measurement)> =
            outcomes.iter().enumerate().filter_map(|(index, outcome)| Some((index, outcome.measurement()?))).collect();
        let incumbents = || passed.iter().filter(|(index, _)| self.is_current && *index < self.stored);
        let is_admitted = |(index, new): &&(usize, &Measurement)| {
            *index < self.stored || incumbents().all(|(_, old)| gains_somewhere(new, old, &directions, threshold))
        };
        let admitted: Vec<(usize, Vec<f64>)> = passed
            .iter()
            .filter(is_admitted)
            .map(|(index, measured)| (*index, losses(measured, &directions)))
            .collect();
        let is_unchanged = self.is_current && admitted.iter().map(|(index, _)| *index).eq(0..self.stored);
        let is_dominated = |own: &[f64]| {
            admitted.iter().any(|(_, other)| other != own && other.iter().zip(own).all(|(other, own)| other <= own))
        };
        let mut front: Vec<_> = admitted.iter().filter(|(_, own)| is_unchanged || !is_dominated(own)).collect();
        front.sort_by(|a, b| a.1[0].total_cmp(&b.1[0]));
        let front: Vec<usize> = front.into_iter().map(|(index, _)| *index).collect();

        let promotion = |index: usize| {
            let (decision, reason) = match &outcomes[index] {
                Outcome::Rejected(reason) if front.is_empty() => (Decision::Failed, format!("it {reason}")),
                Outcome::Rejected(reason) => (Decision::Discarded, format!("it {reason}")),
                _ if front.contains(&index) && index < self.stored => (Decision::Kept, "it stays on the front".into()),
                _ if front.contains(&index) => (Decision::Promoted, "it joins the front".into()),
                _ if admitted.iter().any(|(known, _)| *known == index) => {
                    (Decision::Discarded, "another setting is at least as good in every objective".into())
                }
                _ => (Decision::Discarded, "it didn't prove better than a stored setting in any objective".into()),
            };
            Promotion::of(&self.group, decision, candidates[index].points.first(), reason)
        };
        let others = (0..candidates.len()).filter(|index| !front.contains(index));
        let promotions = front.iter().copied().chain(others).map(promotion).collect();
        let members: Vec<_> =
            front.iter().filter_map(|index| Some((&candidates[*index], outcomes[*index].measurement()?))).collect();
        let change = match () {
            () if is_unchanged => Change::Nothing,
            () if front.is_empty() && self.stored == 0 => Change::Nothing,
            () if front.is_empty() => Change::Remove,
            () => Change::Put(self.entries(&members, lookup, file)?),
        };
        let is_candidate = |member: &StoreEntry| {
            candidates.iter().any(|candidate| lookup.setting_of(&candidate.points[0]) == member.setting)
        };
        let dropped = self.group.first_stored().and_then(|entry| entry.members().find(|it| !is_candidate(it)));
        let notice = dropped.map(|member| {
            removal_notice(&self.group, &member.setting, "the experiment has changed since it was stored")
        });
        Ok(Update { group: self.group, change, promotions, notice })
    }

    /// The entry of each problem, which holds all the `members`.
    fn entries(
        &self,
        members: &[(&Candidate, &Measurement)],
        lookup: &mut Lookup<'_>,
        file: &StoreFile,
    ) -> Result<Vec<StoreEntry>> {
        let first = lookup.loaded.experiment.layout.objective.as_ref().map(|it| it.metric.clone()).unwrap_or_default();
        let mut entries = Vec::new();
        for problem in 0..self.group.problems.len() {
            let mut whole: Option<StoreEntry> = None;
            for (candidate, measured) in members {
                let figures = measured.figures[problem].clone();
                let main = (figures.get(&first).copied().unwrap_or_default(), measured.samples);
                let entry = new_entry(lookup, file, &candidate.points[problem], main, figures)?;
                match &mut whole {
                    Some(whole) => whole.front.push(FrontMember::from(entry)),
                    None => whole = Some(entry),
                }
            }
            entries.extend(whole);
        }
        Ok(entries)
    }
}

/// The median of each objective, with its sign chosen so that lower is better.
fn losses(measured: &Measurement, directions: &[Better]) -> Vec<f64> {
    let median = |readings: &Vec<f64>| stats::median(&stats::sorted(readings.iter().copied())).unwrap_or_default();
    measured.objectives.iter().zip(directions).map(|(readings, better)| better.loss(median(readings))).collect()
}

/// Whether `new` is significantly better than `old` in some objective, by more than `threshold`.
fn gains_somewhere(new: &Measurement, old: &Measurement, directions: &[Better], threshold: f64) -> bool {
    directions.iter().zip(old.objectives.iter().zip(&new.objectives)).any(|(better, (old, new))| {
        let rule =
            VerdictRule { test: SignificanceTest::MannWhitney, threshold, higher_is_better: *better == Better::Higher };
        rule.compare([(&old[..], &new[..])])[0].verdict == Verdict::Better
    })
}
