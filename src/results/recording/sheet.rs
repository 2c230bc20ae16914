//! Reads the figures in a CSV file of results, in the units that the file states.
//!
//! A unit may stand in the cell, in a column of units, in the header, in a row under the header, or in the title. They
//! count in that order.

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use super::convert;
use super::harness::Harness;
use crate::config::cells::parse_number;
use crate::config::sheet::{Sheet, SheetRow};
use crate::model::units::{Unit, is_known};
use crate::model::{Error, Quantity, Result, seconds_in};

/// The names of columns that count samples, to which a column of units never applies.
const COUNTS: [&str; 6] = ["iterations", "iteration_count", "samples", "threads", "count", "round"];

/// A CSV file of results. Its rows are those that hold samples.
pub struct ResultSheet {
    pub sheet: Sheet,
    /// The row under the header, if it holds units.
    units_row: Option<SheetRow>,
    harness: Option<&'static Harness>,
}

impl ResultSheet {
    pub fn parse(path: &Path, text: &str, expected: &[String]) -> Result<Self> {
        let mut sheet = Sheet::parse(path, text, expected)?;
        let is_unit_above_number = |(unit, below): (&String, &String)| {
            unit.is_empty() || (is_known(without_brackets(unit)) && parse_number(below, sheet.decimal_comma).is_ok())
        };
        let top = sheet.rows.first_chunk::<2>();
        let has_units_row =
            top.is_some_and(|[first, next]| first.cells.iter().zip(&next.cells).all(is_unit_above_number));
        let units_row = has_units_row.then(|| sheet.rows.remove(0));
        let (harness, had_rows) = (Harness::of(&sheet), !sheet.rows.is_empty());
        harness.inspect(|harness| harness.remove_aggregates(&mut sheet));
        if had_rows && sheet.rows.is_empty() {
            return Err(Error::input(format!("{} has only statistics, and no samples", path.display()))
                .help("write it without `--benchmark_report_aggregates_only`"));
        }
        Ok(Self { sheet, units_row, harness })
    }

    fn position(&self, name: &str) -> Option<usize> {
        self.sheet.header.iter().position(|header| header == name)
    }

    /// The column with the main figure, if a known harness wrote the file.
    #[cfg_attr(not(feature = "engine"), expect(dead_code))]
    pub fn time_column(&self) -> Option<usize> {
        self.position(self.harness?.figures.first()?)
    }

    /// The columns that name a benchmark, if a known harness wrote the file.
    #[cfg_attr(not(feature = "engine"), expect(dead_code))]
    pub fn param_columns(&self) -> Option<Vec<usize>> {
        let harness = self.harness?;
        Some((0..self.sheet.header.len()).filter(|column| harness.is_param(&self.sheet.header[*column])).collect())
    }

    /// Whether a column's name says that it holds the units of another, as `time_unit` does.
    pub fn is_unit_column(&self, column: usize) -> bool {
        let has_column = |name: &str| self.sheet.header.iter().any(|header| header.eq_ignore_ascii_case(name));
        unit_column_subject(&self.sheet.header[column]).is_some_and(|name| name == "time" || has_column(&name))
    }

    /// The column that holds the units of a metric's column. It is never one of `params`.
    pub fn unit_column(&self, metric: usize, params: &[usize]) -> Option<usize> {
        let (header, name) = (&self.sheet.header, split_unit(&self.sheet.header[metric]).0.to_lowercase());
        let for_subject = |subject: &str| {
            let is_it = |column: &usize| unit_column_subject(&header[*column]).is_some_and(|it| it == subject);
            (0..header.len()).filter(|column| *column != metric && !params.contains(column)).find(is_it)
        };
        // A column that is just called `unit` may be a parameter, or belong to another metric.
        let is_ours = |column: &usize| {
            let units = || self.sheet.rows.iter().map(|row| row.cells[*column].as_str()).filter(|it| !it.is_empty());
            let is_unit =
                |unit: &str| is_known(unit) || Unit::parse(unit).is_rate() || unit.to_lowercase().contains("flop");
            let are_times = || units().any(|unit| seconds_in(unit).is_some());
            if let Some(own) = self.header_unit(metric) {
                units().next().is_some_and(|unit| convert(1.0, unit, &own).is_some())
            } else if *column == metric + 1 && units().next().is_some_and(|first| units().all(|unit| unit == first)) {
                // One word beside every figure is its unit, even if it is none that runner knows.
                !header.iter().any(|name| is_time_name(name)) || is_time_name(&name) || !are_times()
            } else if is_time_name(&name) {
                are_times()
            } else {
                let has_time = header.iter().any(|name| is_time_name(name));
                !COUNTS.contains(&name.as_str()) && units().any(is_unit) && !(has_time && are_times())
            }
        };
        let for_times = || for_subject("time").filter(|_| is_time_name(&header[metric]));
        for_subject(&name).or_else(for_times).or_else(|| for_subject("").filter(is_ours))
    }

    fn header_unit(&self, column: usize) -> Option<String> {
        let below = self.units_row.as_ref().map(|row| without_brackets(&row.cells[column])).filter(|it| !it.is_empty());
        split_unit(&self.sheet.header[column]).1.or(below.map(String::from))
    }

    /// The unit of a column for which neither its rows nor its header state one.
    fn default_unit(&self, column: usize) -> Option<&str> {
        static UNIT: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"(?i)(?:units?\b[\s:=,;]*|\bin\s+|\s[(\[])(\p{L}+)\b").expect("the pattern is valid")
        });
        let header = self.sheet.header[column].as_str();
        if let Some(harness) = self.harness {
            return harness.unit.filter(|_| harness.figures.contains(&header));
        }
        let mut words = UNIT.captures_iter(&self.sheet.title).filter_map(|found| Some(found.get(1)?.as_str()));
        // In a title, `min` and `day` are more likely to mean something else.
        words.find(|word| is_time_name(header) && seconds_in(word).is_some_and(|seconds| seconds <= 1.0))
    }

    /// A cell's number, with the unit that is attached to it.
    fn quantity(&self, cell: &str) -> Result<Quantity> {
        let number = parse_number(cell, self.sheet.decimal_comma).map(|value| Quantity { value, unit: None });
        number.or_else(|cause| {
            let cell = if self.sheet.decimal_comma { cell.replacen(',', ".", 1) } else { cell.into() };
            let quantity =
                Quantity::parse(&cell).ok().filter(|quantity| quantity.unit.is_some() || !self.sheet.decimal_comma);
            quantity
                .ok_or_else(|| Error::input(cause).help("write a number without grouping, or nothing for a failure"))
        })
    }

    /// A column's unit, which is empty if the file states none, and each row's figure in that unit. `params` are the
    /// columns that are known to be parameters.
    pub fn readings(&self, column: usize, params: &[usize]) -> Result<(String, Vec<Option<f64>>)> {
        let (header_unit, unit_column) = (self.header_unit(column), self.unit_column(column, params));
        let fallback = header_unit.as_deref().or_else(|| self.default_unit(column)).unwrap_or_default();
        let harness = self.harness.filter(|harness| harness.figures.contains(&self.sheet.header[column].as_str()));
        let iterations = harness.and_then(|harness| self.position(harness.iterations?));
        let mut target = header_unit.clone();
        let mut read = |row: &SheetRow| {
            let Quantity { value, unit } = self.quantity(&row.cells[column])?;
            let in_column = unit_column.map(|units| row.cells[units].as_str()).filter(|unit| !unit.is_empty());
            if let (Some(own), Some(other)) = (&header_unit, in_column)
                && convert(1.0, other, own) != Some(1.0)
            {
                return Err(Error::input(format!("the header says {own}, and the row says {other}")).help("keep one"));
            }
            let unit = unit.as_deref().or(in_column).unwrap_or(fallback);
            let target = target.get_or_insert_with(|| unit.into());
            convert(value, unit, target).filter(|_| unit.is_empty() == target.is_empty()).ok_or_else(|| {
                let describe = |unit: &str| if unit.is_empty() { "no unit".into() } else { format!("the unit {unit}") };
                Error::input(format!(
                    "`{}` has {}, and the column has {}",
                    row.cells[column],
                    describe(unit),
                    describe(target)
                ))
                .help("give every row the same unit, or units that convert, such as ms and s or kB and KiB")
            })
        };
        let mut readings = Vec::new();
        for row in &self.sheet.rows {
            let value = (!row.cells[column].is_empty()).then(|| read(row)).transpose();
            let value = value.map_err(|error| self.sheet.locate(row, column, error))?;
            let count = iterations.map_or(Ok(Some(1.0)), |count| self.sheet.number(row, count))?;
            readings.push(value.zip(count).map(|(value, count)| value / count).filter(|value| value.is_finite()));
        }
        Ok((target.unwrap_or_else(|| fallback.into()), readings))
    }
}

/// What a column such as `time_unit` gives the units of, in lower case. For `unit` itself, that is empty.
fn unit_column_subject(header: &str) -> Option<String> {
    let header = header.to_lowercase();
    let subject = header.strip_suffix("units").or(header.strip_suffix("unit"))?;
    Some(subject.trim_end_matches(['_', ' ', '-', '.']).into())
}

fn without_brackets(unit: &str) -> &str {
    unit.trim_matches(['(', ')', '[', ']', ' '])
}

/// Splits a header such as `time_ms`, `time (ms)`, `time [us]` or `time in ms` into a name and a unit.
pub fn split_unit(header: &str) -> (&str, Option<String>) {
    static BRACKETS: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^(.+?)\s*[(\[](?:in )?\s*([^()\[\]\d][^()\[\]]*|1/\w+)[)\]]$").expect("the pattern is valid")
    });
    static SUFFIX: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i)^(?:(.+?)(?:[_ ]in)?[_ /-])??(\p{L}+(?:(?:/|[_ ]per[_ ])\p{L}+)?)$")
            .expect("the pattern is valid")
    });
    if let Some(found) = BRACKETS.captures(header) {
        let (_, [name, unit]) = found.extract();
        return (name, Some(unit.trim().into()));
    }
    let Some(found) = SUFFIX.captures(header) else { return (header, None) };
    let unit = found[2].replace("_per_", "/").replace("_PER_", "/").replace(" per ", "/");
    let name = found.get(1).map(|name| name.as_str());
    match unit.split_once('/') {
        Some((name, unit))
            if is_time_name(name) && seconds_in(unit).is_some() && header.ends_with(&format!("/{unit}")) =>
        {
            (&header[..header.len() - unit.len() - 1], Some(unit.into()))
        }
        Some((top, bottom)) if is_known(top) || seconds_in(bottom).is_some_and(|seconds| seconds <= 1.0) => {
            (name.unwrap_or(header), Some(unit))
        }
        // In `time_min` and `tile_h`, the last word is more likely to mean something else.
        None if name.is_some() && is_known(&unit) && seconds_in(&unit).is_none_or(|seconds| seconds <= 1.0) => {
            (name.unwrap_or(header), Some(unit))
        }
        _ => (header, None),
    }
}

/// Whether a name such as `time`, `cpu_time` or `runtime_p99` says that its figure is a length of time.
pub fn is_time_name(name: &str) -> bool {
    let name = name.to_lowercase();
    let is_time = |word: &str| word.ends_with("time") || ["latency", "duration", "elapsed", "wall"].contains(&word);
    let words = || name.split(|c: char| !c.is_alphanumeric());
    words().any(is_time) && !words().any(|word| ["unit", "factor", "ratio", "percent", "share"].contains(&word))
}
