//! Turns the text that a `regex`, `json` or `table` has picked out into a metric's value, in the metric's unit.

use std::collections::HashMap;
use std::sync::LazyLock;

use indexmap::IndexSet;
use regex::{Captures, Match, Regex};

use crate::backend::{Reading, SampleError};
use crate::config::experiment::{Experiment, MetricTable, MetricType, Take};
use crate::config::expr::Scale;
use crate::model::{Error, Exact, Failure, Quantity, RunLayout, units};

/// A value as a program printed it.
#[derive(Debug, Default, Clone)]
pub struct PrintedValue {
    pub text: String,
    /// The text of the regex's unit group.
    pub unit: Option<String>,
    /// The unit that the value's JSON object states. It applies if the metric has a unit of the same kind.
    pub stated_unit: Option<String>,
    /// Whether `stated_unit` is stated for this very key, as `scoreUnit` is for `score`, and so must apply.
    pub is_unit_binding: bool,
    /// The word that follows a regex's group, with the space before it if there is one.
    pub following: String,
    /// The whole number or quantity that a regex's group is a part of, if the regex has cut it short.
    pub whole: Option<String>,
}

/// A metric's value in one sample.
#[derive(Debug, Clone, PartialEq)]
pub enum MetricValue {
    /// A number that was printed as an integer, without a unit.
    Integer(i128),
    /// A number, and its unit if it was printed with one.
    Number(f64, Option<String>),
    Text(String),
}

/// Reads values, and remembers enough of them to notice when a metric's unit changes between samples.
#[derive(Default)]
pub struct ValueReader {
    /// For each metric, the unit that its numbers were first printed in, where that isn't converted, and that value.
    first_units: HashMap<String, (String, String)>,
    pub warnings: IndexSet<String>,
}

impl PrintedValue {
    /// The value in `group`, which is part of the match `found` in `text`.
    pub fn of_group(text: &str, found: Match<'_>, group: Match<'_>, unit: Option<Match<'_>>) -> Self {
        static WORD: LazyLock<Regex> = LazyLock::new(|| pattern(r"^ ?\[?[\p{L}/]{1,20}"));
        // A unit group may lie within the value's, which then has the unit already.
        let unit = unit.filter(|unit| !unit.is_empty() && !group.range().contains(&unit.start()));
        let following =
            WORD.find(&text[group.end()..]).filter(|_| unit.is_none()).map(|it| it.as_str().replace('[', ""));
        Self {
            text: group.as_str().into(),
            unit: unit.map(|unit| unit.as_str().into()),
            following: following.unwrap_or_default(),
            whole: whole_token(text, found, group),
            ..Self::default()
        }
    }

    /// Whether the rest of the printed token gives it another value, as in `1.5e-9`, `1,234`, `1m3s` or `10.6k`.
    fn is_cut_short(&self, value: &Quantity, declared: Option<&str>) -> bool {
        static GROUPED: LazyLock<Regex> = LazyLock::new(|| pattern(r"^[0-9]{1,3}(,[0-9]{3})+(\.[0-9]+)?$"));
        let Some(whole) = self.whole.as_deref() else { return false };
        let Ok(quantity) = Quantity::parse(whole) else { return GROUPED.is_match(whole) };
        let lone_prefix = quantity.unit.as_deref().filter(|unit| units::prefix_steps(unit).is_some());
        let changes_value = |declared: &str| match quantity.in_unit(declared, None) {
            Ok(converted) => converted != value.value,
            // `4M` can't be converted to MB without `kilo`, but it is 4 either way.
            Err(_) => lone_prefix.is_some_and(|prefix| !declared.to_lowercase().starts_with(&prefix.to_lowercase())),
        };
        let is_bare = self.unit.is_none() && value.unit.is_none();
        quantity.value != value.value || (is_bare && declared.is_some_and(changes_value))
    }
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

/// Extends a group over the characters of a number on each side where it ends its match. What the regex itself
/// matches beside the group, such as a comma between two fields, was meant to be left out.
fn whole_token(text: &str, found: Match<'_>, group: Match<'_>) -> Option<String> {
    static BEFORE: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?:^|[\s=:(\[])(-|-?[0-9][0-9.,:eEdDhm+-]*)$"));
    static AFTER: LazyLock<Regex> = LazyLock::new(|| pattern(r"^[\w.,:+/-]{0,40}\w"));
    static LATER_PARTS: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(?: [0-9.]+[hms]\b)+"));
    let (head, tail) =
        (&text[text.floor_char_boundary(group.start().saturating_sub(40))..group.start()], &text[group.end()..]);
    let before = BEFORE.captures(head).filter(|_| group.start() == found.start()).and_then(|it| it.get(1));
    let has_parts = group.as_str().strip_suffix(['d', 'h', 'm']).is_some_and(|it| it.parse::<u32>().is_ok());
    let after = if has_parts { &LATER_PARTS } else { &AFTER }.find(tail).filter(|_| group.end() == found.end());
    let [start, end] = [before, after].map(|part| part.map_or("", |it| it.as_str()));
    before.or(after).map(|_| format!("{start}{}{end}", group.as_str()))
}

/// The group that holds a unit, if there is one by that name. A group that holds a number is a metric of that name.
pub fn unit_group<'t>(found: &Captures<'t>, name: &str) -> Option<Match<'t>> {
    found.name(name).filter(|group| group.as_str().trim().parse::<f64>().is_err())
}

impl MetricValue {
    fn number(&self) -> f64 {
        match self {
            Self::Integer(integer) => *integer as f64,
            Self::Number(number, _) => *number,
            Self::Text(_) => f64::NAN,
        }
    }

    /// Combines `values`, which must not be empty, into one. Integers stay exact unless their mean is asked for.
    pub fn fold(how: Option<Take>, values: &[Self]) -> Self {
        let integers =
            values.iter().map(|value| if let Self::Integer(integer) = value { Some(*integer) } else { None });
        let integers: Option<Vec<i128>> = integers.collect();
        let unit = values.iter().find_map(|value| if let Self::Number(_, unit) = value { unit.clone() } else { None });
        let numbers = values.iter().map(Self::number);
        match (how, integers) {
            (None | Some(Take::First), _) => values[0].clone(),
            (Some(Take::Last), _) => values[values.len() - 1].clone(),
            (Some(Take::Min), Some(integers)) => Self::Integer(integers.into_iter().fold(i128::MAX, i128::min)),
            (Some(Take::Max), Some(integers)) => Self::Integer(integers.into_iter().fold(i128::MIN, i128::max)),
            (Some(Take::Sum), Some(integers)) => Self::Integer(integers.into_iter().fold(0, i128::saturating_add)),
            (Some(Take::Min), None) => Self::Number(numbers.fold(f64::INFINITY, f64::min), unit),
            (Some(Take::Max), None) => Self::Number(numbers.fold(f64::NEG_INFINITY, f64::max), unit),
            (Some(Take::Sum), None) => Self::Number(numbers.sum(), unit),
            (Some(Take::Mean), _) => Self::Number(numbers.sum::<f64>() / values.len() as f64, unit),
        }
    }

    /// Puts the value into a reading, as the metric `name`.
    pub fn add_to(self, reading: &mut Reading, name: &str, layout: &RunLayout) -> Result<(), Failure> {
        match self {
            Self::Integer(integer) if !fits_64_bits(integer) => return Err(failure(layout, name, too_wide(integer))),
            Self::Integer(integer) => reading.metrics.set_integer(name, integer),
            Self::Number(number, unit) => {
                reading.metrics.set(name, number);
                reading.units.extend(unit.map(|unit| (name.into(), unit)));
            }
            Self::Text(text) => _ = reading.labels.insert(name.into(), text),
        }
        Ok(())
    }
}

fn fits_64_bits(integer: i128) -> bool {
    (i128::from(i64::MIN)..=i128::from(u64::MAX)).contains(&integer)
}

fn too_wide(integer: impl std::fmt::Display) -> String {
    format!(
        "`{integer}` doesn't fit in 64 bits; declare `type = \"text\"` to keep it, or `type = \"float\"` to round it"
    )
}

pub fn failure(layout: &RunLayout, metric: &str, cause: impl std::fmt::Display) -> Failure {
    Failure::of_metric(layout, format!("metric `{metric}`: {cause}"))
}

/// Expressions take a metric without a unit to be in seconds or bytes, or in the unit of the metric that it meets. This
/// says whether the unit that was printed contradicts that.
fn needs_unit(experiment: &Experiment, name: &str, value: &Quantity, printed: &PrintedValue) -> bool {
    let is_prefixed = |name: &str| experiment.formulas.units().get(name).is_some_and(Scale::is_prefixed);
    let mut readers = experiment.readers_of(name);
    if value.unit.is_some() {
        return readers.any(|reader| reader.names().any(is_prefixed));
    }
    let nearby = printed.stated_unit.as_deref().unwrap_or(printed.following.trim());
    readers.any(|reader| reader.text().contains(['\'', '"']))
        && nearby.len() > 1
        && units::is_known(nearby)
        && nearby != "min"
        && units::Unit::parse(nearby).factor != 1.0
}

impl ValueReader {
    /// Reads a value of the metric `name`, which `table` declares.
    pub fn read(
        &mut self,
        experiment: &Experiment,
        name: &str,
        table: &MetricTable,
        printed: &PrintedValue,
    ) -> Result<MetricValue, SampleError> {
        let layout = &experiment.layout;
        let fail = |cause: String| SampleError::from(failure(layout, name, cause));
        if table.kind == Some(MetricType::Text) {
            const MAX_BYTES: usize = 4_096;
            let too_long = || fail(format!("a text is limited to {MAX_BYTES} bytes; use `file_hash` for more"));
            return (printed.text.len() <= MAX_BYTES)
                .then(|| MetricValue::Text(printed.text.clone()))
                .ok_or_else(too_long);
        }
        let text = printed.text.trim();
        if let Ok(flag) = text.parse::<bool>() {
            return Ok(MetricValue::Integer(flag.into()));
        }
        let mut quantity = Quantity::parse(text).map_err(fail)?;
        let declared = layout.metric(name).and_then(|metric| metric.unit.as_deref());
        if printed.is_cut_short(&quantity, declared) {
            let whole = printed.whole.as_deref().unwrap_or_default();
            return Err(fail(format!(
                "`{text}` is only a part of `{whole}`; capture all of it, or match the rest outside the group"
            )));
        }
        let converts = |unit: &&String| {
            declared.is_some_and(|declared| {
                units::conversion(unit, declared).is_some()
                    || (printed.is_unit_binding && units::is_known(unit) && units::is_known(declared))
            })
        };
        if let Some(unit) = &printed.unit {
            quantity = Quantity { unit: Some(unit.trim().into()), ..Quantity::parse_bare(text).map_err(fail)? };
        } else if quantity.unit.is_none() {
            quantity.unit = printed.stated_unit.as_ref().filter(converts).cloned();
        }
        if declared.is_none() && needs_unit(experiment, name, &quantity, printed) {
            return Err(fail(
                "it is printed with a unit and meets other units in a check or formula; give it a `unit`".into(),
            ));
        }
        if quantity.unit.is_none() {
            self.check_bare_number(name, printed, declared)?;
            let is_integer =
                table.kind.is_none() && text.trim_start_matches(['+', '-']).bytes().all(|it| it.is_ascii_digit());
            if is_integer {
                return text.parse().map(MetricValue::Integer).map_err(|_| fail(too_wide(text)));
            }
            return Ok(MetricValue::Number(quantity.value, None));
        }
        let unit = declared.map_or_else(|| quantity.base_unit(), String::from);
        let value = quantity.in_unit(&unit, table.kilo.map(f64::from)).map_err(|cause| {
            let remedy = if cause.contains("kilobyte") {
                "say which with `kilo`"
            } else {
                "give the metric a `unit` that suits it"
            };
            fail(format!("{cause}; {remedy}"))
        })?;
        if declared.is_none() {
            self.require_same_unit(name, &unit, text, "give the metric a `unit`")?;
        }
        let digits = text.trim_end_matches(|c: char| !c.is_ascii_digit()).parse().ok();
        if let Some(integer) =
            digits.filter(|it| table.kind.is_none() && value == *it as f64 && Exact::of_integer(*it).is_some())
        {
            return Ok(MetricValue::Integer(integer));
        }
        Ok(MetricValue::Number(value, Some(unit).filter(|unit| !unit.is_empty())))
    }

    /// A bare number is in the metric's unit. This looks for signs that the program meant another.
    fn check_bare_number(&mut self, name: &str, printed: &PrintedValue, declared: Option<&str>) -> Result<(), Error> {
        let text = printed.text.trim();
        // After a space, `min` may be the label of the next figure, and a single letter may be anything.
        let is_unit = |unit: &&str| match unit.strip_prefix(' ') {
            Some(word) => units::is_known(word) && word != "min" && (word.len() > 1 || ["s", "B"].contains(&word)),
            None => units::is_known(unit) || units::prefix_steps(unit).is_some() || *unit == "m",
        };
        let following = Some(printed.following.as_str()).filter(is_unit).map(str::trim);
        let (unit, remedy) = match (following, &printed.stated_unit) {
            (Some(unit), _) => (unit, "capture the unit with the number"),
            (None, Some(unit)) => (unit.as_str(), "give the metric a `unit` that it converts to"),
            (None, None) if printed.text.trim().parse() == Ok(0.0) => return Ok(()),
            (None, None) if declared.is_some() && printed.following.starts_with(char::is_alphabetic) => return Ok(()),
            (None, None) => ("", "capture any unit with the number, and give the metric a `unit`"),
        };
        if let Some(declared) = declared
            && units::conversion(unit, declared).is_some_and(|factor| factor != 1.0 && !unit.is_empty())
        {
            self.warnings
                .insert(format!("metric `{name}` is in {declared}, but its number is followed by `{unit}`; {remedy}"));
        }
        // The marker tells a unit that was left out of the value from one that was converted.
        let marked = if unit.is_empty() { String::new() } else { format!("{:?}", units::Unit::parse(unit)) };
        self.require_same_unit(name, &marked, format!("{text} {unit}").trim(), remedy)
    }

    /// Stops the run if a metric's numbers can't be compared with each other, since any of them might win.
    fn require_same_unit(&mut self, name: &str, unit: &str, text: &str, remedy: &str) -> Result<(), Error> {
        let (first_unit, first_text) =
            self.first_units.entry(name.into()).or_insert_with(|| (unit.into(), text.into()));
        if first_unit == unit {
            return Ok(());
        }
        Err(Error::input(format!(
            "metric `{name}` was `{first_text}` in one sample and `{text}` in another, in different units"
        ))
        .help(remedy))
    }
}
