//! What a promotion decides for a group, and how that is written to the store.

use indexmap::IndexMap;

use super::group::Group;
use super::lookup::Lookup;
use crate::engine::{Event, Observer};
use crate::math::stats::TestResult;
use crate::model::{Bindings, Point, Result, describe_bindings};
use crate::results::store_file::{Figure, SettingEvidence, StoreEntry, StoreFile};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Decision {
    /// The winner is stored.
    Promoted,
    /// The incumbent stays. If it is the baseline, it is stored now.
    Kept,
    /// A setting doesn't join the stored front, or leaves it.
    Discarded,
    /// Nothing could be stored.
    Failed,
}

/// The decision on a group's winner, or on one setting of its front.
#[derive(Debug)]
pub struct Promotion {
    /// The values that name the problem, without those of `objective.across`.
    pub problem: Bindings,
    pub decision: Decision,
    pub picked: Option<Point>,
    pub discarded: Option<Point>,
    pub reason: String,
    pub judgement: Option<TestResult>,
}

pub enum Change {
    Nothing,
    /// An entry for each problem of the group.
    Put(Vec<StoreEntry>),
    Remove,
}

/// All that was decided for a group.
pub struct Update {
    pub group: Group,
    pub change: Change,
    pub promotions: Vec<Promotion>,
    /// Says why a setting leaves the store without having been beaten.
    pub notice: Option<String>,
}

impl Promotion {
    /// A decision on one setting, which no comparison led to.
    pub fn of(group: &Group, decision: Decision, point: Option<&Point>, reason: String) -> Self {
        let is_picked = matches!(decision, Decision::Promoted | Decision::Kept);
        let (picked, discarded) = if is_picked { (point.cloned(), None) } else { (None, point.cloned()) };
        Self { problem: group.values.clone(), decision, picked, discarded, reason, judgement: None }
    }
}

impl Update {
    pub fn failed(group: Group, point: Option<&Point>, reason: &str) -> Self {
        let promotions = vec![Promotion::of(&group, Decision::Failed, point, reason.into())];
        Self { group, change: Change::Nothing, promotions, notice: None }
    }
}

pub fn removal_notice(group: &Group, setting: &Bindings, why: &str) -> String {
    let values = &group.values;
    let problem = if values.is_empty() { String::new() } else { format!(" for {}", describe_bindings(values)) };
    format!("the setting {}{problem} was removed from the store, because {why}", describe_bindings(setting))
}

/// The entry for a point, dated today. `main` is its figure of the first objective, and `figures` may hold more.
pub fn new_entry(
    lookup: &mut Lookup<'_>,
    file: &StoreFile,
    point: &Point,
    (main, samples): (Figure, usize),
    mut figures: IndexMap<String, Figure>,
) -> Result<StoreEntry> {
    let code = lookup.code_hash(point)?;
    let experiment = &lookup.loaded.experiment;
    let layout = &experiment.layout;
    let exact = experiment.exact_condition()?.map_or(Ok(false), |rule| rule.holds(&experiment.grid.scope(point)))?;
    let metric = layout.objective.as_ref().map_or(&layout.primary_metric, |objective| &objective.metric).clone();
    figures.shift_remove(&metric);
    let (Figure { median, interval }, date) = (main, jiff::Timestamp::now().strftime("%F").to_string());
    Ok(StoreEntry {
        problem: experiment.problem_of(point),
        setting: lookup.setting_of(point),
        exact,
        evidence: SettingEvidence { metric, median, interval, samples, figures, beat: None, date },
        code,
        hardware: file.hardware.clone(),
        front: Vec::new(),
    })
}

/// Writes the changes, except those to groups that another writer has changed meanwhile.
pub fn apply(mut updates: Vec<Update>, file: &StoreFile, observer: &dyn Observer) -> Result<Vec<Promotion>> {
    let mut notices = Vec::new();
    // A store that can't be written is reported after any comparison, and not only when the winner happens to win.
    let was_compared = |update: &Update| update.promotions.iter().any(|promotion| promotion.judgement.is_some());
    if updates.iter().any(|update| was_compared(update) || !matches!(update.change, Change::Nothing)) {
        file.update(|entries| {
            for Update { group, change, promotions, notice } in &mut updates {
                match change {
                    Change::Put(_) if !group.is_untouched(entries) => promotions.iter_mut().for_each(give_way),
                    _ if !group.is_untouched(entries) => {}
                    Change::Nothing => {}
                    Change::Put(new) => {
                        new.drain(..).for_each(|entry| _ = entries.put(entry));
                        notices.extend(notice.take());
                    }
                    Change::Remove => {
                        group.problems.iter().for_each(|problem| entries.remove(problem));
                        notices.extend(notice.take());
                    }
                }
            }
        })?;
    }
    notices.iter().for_each(|notice| observer.on_event(Event::Warning(notice)));
    Ok(updates.into_iter().flat_map(|update| update.promotions).collect())
}

fn give_way(promotion: &mut Promotion) {
    if let Some(picked) = promotion.picked.take() {
        (promotion.decision, promotion.discarded) = (Decision::Kept, Some(picked));
        promotion.reason = "another writer stored this problem meanwhile; promote again to compare with it".into();
    }
}
