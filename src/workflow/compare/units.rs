//! Settles the unit and the direction of the metric that two sides are compared on.

use super::ComparisonSide;
use crate::config::result_sheet::{implied_direction, suggests_higher};
use crate::math::stats;
use crate::model::{Better, Error, Metric, Result, units};

/// Where one side's unit is only assumed, sides that differ by more than this factor are refused. It lies midway
/// between no change and the factor of 1000 that a wrong prefix gives.
const SUSPECT_RATIO: f64 = 30.0;

/// The factor that converts the old side's readings to the new side's unit. A side that has no unit is assumed to use
/// the other side's, which [`check_assumed_unit`] tests.
pub fn conversion_factor(old: &Metric, new: &Metric) -> Result<f64> {
    let Some((from, to)) = old.unit.as_deref().zip(new.unit.as_deref()) else { return Ok(1.0) };
    units::conversion(from, to).ok_or_else(|| {
        let name = &new.name;
        Error::input(format!("`{name}` is in {from} on one side and in {to} on the other, which can't be converted"))
            .help("give it the same `unit` on both")
    })
}

/// If only one side states its unit, refuses readings that suggest another unit for the other side. Otherwise it
/// returns a note on what was assumed. `pairs` has each point's old and new samples, after conversion.
pub fn check_assumed_unit<'s>(
    old: &ComparisonSide,
    new: &ComparisonSide,
    pairs: impl Iterator<Item = (&'s [f64], &'s [f64])>,
) -> Result<Option<String>> {
    let (silent, other) = match (old.has_stated_unit, new.has_stated_unit) {
        (false, true) => (old, new),
        (true, false) => (new, old),
        _ => return Ok(None),
    };
    let median = |samples: &[f64]| stats::median(&stats::sorted(samples.iter().copied()));
    let ratios = stats::sorted(pairs.filter_map(|(old, new)| stats::ratio(median(new)?, median(old)?)));
    let unit = silent.metric.unit.as_deref().or(other.metric.unit.as_deref()).unwrap_or_default();
    let name = &silent.metric.name;
    let missing = format!("{} gives no unit for `{name}`", silent.name);
    match stats::median(&ratios).map(|ratio| ratio.max(ratio.recip())) {
        Some(ratio) if ratio > SUSPECT_RATIO => {
            Err(Error::input(format!("{missing}, and in {unit} it would differ from the other side {ratio:.0} times"))
                .help(format!("state the unit in a header such as `{name} ({unit})`, or as the metric's `unit`")))
        }
        _ => Ok(silent.metric.unit.is_none().then(|| format!("{missing}, so {unit} is assumed"))),
    }
}

/// The direction in which a metric improves. If neither side declares one, as a CSV can't, the metric's unit and name
/// decide. Failing that, lower is assumed, and a note says so. Nothing is assumed of a harness's counter, since many
/// count work that was done.
pub fn infer_direction(old: &Metric, new: &Metric, is_counter: bool, notes: &mut Vec<String>) -> Result<Better> {
    let name = &new.name;
    if old.better.zip(new.better).is_some_and(|(old, new)| old != new) {
        return Err(Error::input(format!("the two sides disagree on which way `{name}` is better"))
            .help("settle it with `--better`"));
    }
    let implied = |metric: &Metric| implied_direction(&metric.name, metric.unit.as_deref().unwrap_or_default());
    // A unit says more than a name.
    let (first, second) = if new.unit.is_some() { (new, old) } else { (old, new) };
    if let Some(better) = old.better.or(new.better).or_else(|| implied(first)).or_else(|| implied(second)) {
        return Ok(better);
    }
    let unknown = format!("nothing says which way `{name}` is better");
    if is_counter || suggests_higher(name) {
        return Err(Error::input(unknown).help("add `--better higher` or `--better lower`"));
    }
    notes.push(format!("{unknown}, so lower is assumed; if not, add `--better higher`"));
    Ok(Better::Lower)
}
