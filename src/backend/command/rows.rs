//! The `table` key: finds each point's line in the output of a program that measures several points in one launch.

use regex::{Captures, Regex};

use super::values::{PrintedValue, unit_group};
use crate::config::experiment::Case;
use crate::model::{Quantity, Value, units};

pub fn group_names(regex: &Regex) -> impl Iterator<Item = &str> {
    regex.capture_names().flatten()
}

/// Whether a group holds a unit: it is called `unit`, or `M_unit` where `M` is another of `groups`.
pub fn is_unit_group(group: &str, groups: &[impl AsRef<str>]) -> bool {
    let is_group = |name| groups.iter().any(|known| known.as_ref() == name);
    (group == "unit" && groups.len() > 1) || group.strip_suffix("_unit").is_some_and(is_group)
}

/// Whether a printed cell is a parameter's value. A size or a time, such as `4KiB`, is its bytes or seconds.
fn is_value(text: &str, value: &Value) -> bool {
    let number = || {
        let quantity = Quantity::parse(text).ok()?;
        quantity
            .in_unit(&quantity.base_unit(), None)
            .ok()
            .filter(|_| quantity.unit.as_deref().is_none_or(units::is_known))
    };
    match (value.as_f64(), text.parse()) {
        (None, _) => text == value.to_string(),
        (Some(_), Ok(integer)) => value.matches(&Value::Int(integer)),
        (Some(_), Err(_)) => number().is_some_and(|number| value.matches(&Value::Float(number))),
    }
}

/// Finds the line whose parameter groups have the values of `case`, and returns its other groups as metrics. It is an
/// error if there isn't exactly one such line. `lines` are the matches in `text`.
pub fn pick<'r>(
    regex: &'r Regex,
    text: &str,
    lines: &[Captures<'_>],
    case: &Case,
) -> Result<Vec<(&'r str, PrintedValue)>, String> {
    let line = find_line(regex, lines, case)?;
    let layout = &case.experiment.layout;
    let groups: Vec<&str> = group_names(regex).filter(|name| case.get(name).is_none()).collect();
    let is_metric = |name: &str| layout.row_names().any(|known| known == name);
    // A group with the name of a unit's is a metric after all if it holds a number.
    let holds_number =
        |name: &str| line.name(name).is_some_and(|it| !it.is_empty()) && unit_group(line, name).is_none();
    let unit_in = |name: &str| unit_group(line, name).filter(|_| groups.contains(&name) && !is_metric(name));
    let metrics: Vec<&str> = groups.iter().copied().filter(|name| is_metric(name) || holds_number(name)).collect();

    // The group `unit` belongs to the only metric that can be in that unit.
    let mut owners: Vec<&str> = metrics.iter().copied().filter(|name| layout.metric(name).is_some()).collect();
    owners.retain(|name| unit_in(&format!("{name}_unit")).is_none());
    if let Some(unit) = unit_in("unit").map(|it| it.as_str().trim()).filter(|unit| !unit.is_empty() && owners.len() > 1)
    {
        let declared = |name: &str| layout.metric(name)?.unit.as_deref();
        owners.retain(|name| declared(name).is_some_and(|declared| units::conversion(unit, declared).is_some()));
        if owners.len() != 1 {
            return Err(format!(
                "`table` can't tell whose unit `{unit}` is; name its group after the metric, as in `{}_unit`",
                metrics[0]
            ));
        }
    }
    let printed = |name: &'r str| {
        let unit = unit_in(&format!("{name}_unit")).or(unit_in("unit").filter(|_| owners.contains(&name)));
        (
            name,
            line.name(name)
                .map(|group| PrintedValue::of_group(text, line.get_match(), group, unit))
                .unwrap_or_default(),
        )
    };
    Ok(metrics.iter().copied().map(printed).collect())
}

fn find_line<'l, 't>(regex: &Regex, lines: &'l [Captures<'t>], case: &Case) -> Result<&'l Captures<'t>, String> {
    let keys: Vec<(&str, &Value)> = group_names(regex).filter_map(|name| Some((name, case.get(name)?))).collect();
    let has_value = |line: &Captures<'_>, (name, value): &(&str, &Value)| {
        is_value(line.name(name).map_or("", |it| it.as_str().trim()), value)
    };
    let matching: Vec<_> = lines.iter().filter(|line| keys.iter().all(|key| has_value(line, key))).collect();
    let wanted: String = keys.iter().map(|(name, value)| format!(" {name}={value}")).collect();
    match (&matching[..], lines.len()) {
        ([line], _) => Ok(line),
        (_, 0) => Err("`table` matches no line of stdout".into()),
        (_, all) if keys.is_empty() => Err(format!(
            "`table` matches {all} lines, and none of its groups is named after a parameter, so nothing says which line is \
             this point's; list the values of one group under [params]"
        )),
        (_, all) => Err(format!("`table` finds {} lines for{wanted}, among {all} in all", matching.len())),
    }
}
