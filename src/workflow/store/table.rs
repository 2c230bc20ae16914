//! All that a program needs to find settings as [`Lookup::find`] does, without runner and without the store.

use super::lookup::{Lookup, StoredSetting};
use crate::config::experiment::Experiment;
use crate::config::expr::Arithmetic;
use crate::model::{Bindings, Point, Result, Value};
use crate::results::store_file::StoreEntry;

pub struct LookupTable {
    /// In the store's order, which decides between entries that are equally near.
    pub rows: Vec<TableRow>,
    /// The problems whose own entry is stale. They have no setting, and borrow none.
    pub stale: Vec<Bindings>,
    pub borrowing: Borrowing,
}

pub struct TableRow {
    pub point: Point,
    pub lending: Lending,
}

/// When a row's setting may be used for another problem.
#[derive(Clone, Copy, PartialEq)]
pub enum Lending {
    Never,
    /// Where it meets the conditions of [`Borrowing::Nearest`].
    IfAllowed,
    /// A baseline may break the constraints.
    Always,
}

/// What a problem gets if it has no row.
pub enum Borrowing {
    Nothing,
    /// The store would borrow a setting, but a program can't tell which, for this reason.
    Unknown(String),
    /// The setting of the nearest row that differs only in `params`, and that meets `conditions` at the new values.
    Nearest {
        params: Vec<String>,
        conditions: Vec<Arithmetic>,
    },
}

impl LookupTable {
    /// A table of every entry in the store. `found` are the settings that were asked for, which it must give too.
    pub fn of_store(lookup: &mut Lookup<'_>, found: &[StoredSetting]) -> Result<Self> {
        let experiment = lookup.loaded.experiment.clone();
        let per = &experiment.layout.per;
        let entries: Vec<StoreEntry> = lookup.entries.sorted().into_iter().cloned().collect();
        let (mut rows, mut stale, mut has_other_lenders) = (Vec::new(), Vec::new(), false);
        for entry in entries.into_iter().filter(|entry| per.iter().all(|name| entry.problem.contains_key(name))) {
            // An old entry's problem may have further parameters, or the experiment may no longer allow it at all.
            let found =
                (entry.problem.len() == per.len()).then(|| lookup.find(&entry.problem).unwrap_or_default().pop());
            if let Some(Some(StoredSetting { point, is_exact: true, .. })) = found {
                let lending = match experiment.baseline_for_problem(&entry.problem)? {
                    _ if entry.exact => Lending::Never,
                    Some(baseline) if baseline == point => Lending::Always,
                    _ => Lending::IfAllowed,
                };
                rows.push(TableRow { point, lending });
                continue;
            }
            has_other_lenders |= !entry.exact && matches!(lookup.point_if_current(&entry), Ok(Some(_)));
            stale.extend(matches!(found, Some(None)).then_some(entry.problem));
        }
        let mut table = Self { rows, stale, borrowing: Borrowing::Nothing };
        table.borrowing = match table.borrowing(&experiment) {
            Ok(Borrowing::Nearest { .. }) if has_other_lenders => {
                Borrowing::Unknown("the store has entries from an earlier form of the experiment".into())
            }
            borrowing => borrowing.unwrap_or_else(Borrowing::Unknown),
        };
        if matches!(table.borrowing, Borrowing::Unknown(_)) {
            table.rows.extend(found.iter().filter(|setting| !setting.is_exact).map(TableRow::unshared));
        }
        Ok(table)
    }

    /// A table of only these settings, which a condition has picked.
    pub fn of_picked(experiment: &Experiment, picked: &[StoredSetting]) -> Self {
        let borrowing = match borrowable(experiment).is_empty() {
            true => Borrowing::Nothing,
            false => Borrowing::Unknown("`--where` picked the settings".into()),
        };
        Self { rows: picked.iter().map(TableRow::unshared).collect(), stale: Vec::new(), borrowing }
    }

    /// The values that the table has in a slot of the points.
    pub fn values<'t>(&'t self, experiment: &'t Experiment, slot: usize) -> impl Iterator<Item = &'t Value> + Clone {
        let stale = self.stale.iter().filter_map(move |problem| problem.get(&experiment.grid.names()[slot]));
        self.rows.iter().map(move |row| &row.point[slot]).chain(stale)
    }

    /// The error is the reason for [`Borrowing::Unknown`].
    fn borrowing(&self, experiment: &Experiment) -> Result<Borrowing, String> {
        let (grid, layout, params) = (&experiment.grid, &experiment.layout, borrowable(experiment));
        if params.is_empty() {
            return Ok(Borrowing::Nothing);
        }
        if !grid.is_independent(&layout.across) {
            return Err("the values of `objective.across` depend on other parameters".into());
        }
        let conditions = grid.conditions_on(&params, &layout.per, &layout.facts)?;
        for (slot, name) in grid.names().iter().enumerate() {
            let mut values = self.values(experiment, slot);
            let is_number = |value: &Value| value.as_f64().is_some();
            if params.contains(name) && values.clone().any(is_number) && !values.clone().all(is_number) {
                return Err(format!("`{name}` has both numbers and other values"));
            }
            let is_read = conditions.iter().any(|condition| condition.reads(slot));
            if is_read && !(values.clone().all(is_number) || values.all(|value| matches!(value, Value::Bool(_)))) {
                return Err(format!("a constraint reads `{name}`, which isn't always a number"));
            }
        }
        Ok(Borrowing::Nearest { params, conditions })
    }
}

impl TableRow {
    fn unshared(setting: &StoredSetting) -> Self {
        Self { point: setting.point.clone(), lending: Lending::Never }
    }
}

/// The parameters in which a problem may differ from the one that it borrows from.
fn borrowable(experiment: &Experiment) -> Vec<String> {
    let layout = &experiment.layout;
    let may_differ =
        |name: &&String| experiment.objective.ignore.as_slice().contains(name) || layout.across.contains(name);
    layout.per.iter().filter(may_differ).filter(|_| layout.limits.is_empty() && !layout.has_front()).cloned().collect()
}
