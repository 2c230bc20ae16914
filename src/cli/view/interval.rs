//! Formats confidence intervals, as a margin of error or by their two ends.

use super::units::{is_ratio, quantity};
use crate::math::stats::Interval;
use crate::results::run::Estimate;

/// A ratio whose interval reaches this far from it, as a fraction of it, is shown with its ends.
const WIDE: f64 = 0.25;
/// From this reach on, a ratio is also shown with its ends if one half of its interval is twice the other.
const LOPSIDED: f64 = 0.1;

/// The ends of an interval, as in ` (1.10× to 1.36×)`. It is empty if they round alike.
pub fn ends(interval: Option<Interval>, unit: Option<&str>) -> String {
    let ends = interval.map(|Interval { low, high }| (quantity(low, unit), quantity(high, unit)));
    ends.filter(|(low, high)| low != high).map(|(low, high)| format!(" ({low} to {high})")).unwrap_or_default()
}

pub fn with_ends(Estimate { value, interval }: Estimate, unit: Option<&str>) -> String {
    quantity(value, unit) + &ends(interval, unit)
}

/// The larger half of an interval, as in ` ±2.5%`, or its [`ends`] where a percentage would misstate it.
pub fn margin_or_ends(value: f64, interval @ Interval { low, high }: Interval, unit: Option<&str>) -> String {
    let (below, above) = (value - low, high - value);
    let (longer, shorter) = (below.max(above), below.min(above));
    if longer <= 0.0 {
        return String::new();
    }
    let reach = longer / value;
    let reaches_zero = longer >= value;
    // A formula such as an efficiency is a ratio too, and has no unit.
    let is_uneven =
        (is_ratio(unit) || unit.is_none()) && (reach >= WIDE || (reach >= LOPSIDED && longer >= 2.0 * shorter));
    let hides_change = is_ratio(unit) && !(low..=high).contains(&1.0) && (value - 1.0).abs() <= longer;
    if reaches_zero || is_uneven || hides_change {
        return ends(Some(interval), unit);
    }
    format!(" ±{:.*}%", usize::from(reach < 0.0995), reach * 100.0)
}
