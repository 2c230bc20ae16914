//! Reads the figures in a CSV file of results, in the units that the file states.
//!
//! A unit may stand in the cell, in a column of units, in the header, in a row under the header, or in the title or a
//! comment. They count in that order. A row that the file marks as failed has no figures.
//!
//! [`harness`] reads what benchmark harnesses write, whether as CSV, as JSON or as text.

mod direction;
pub mod harness;
mod names;
mod outcome;
mod remarks;

use std::path::Path;

pub use self::direction::{counter_direction, implied_direction, suggests_higher};
use self::harness::CsvLayout;
use self::names::unit_column_subject;
pub use self::names::{is_time_name, split_unit};
use self::outcome::OutcomeColumn;
use self::remarks::{StatedUnit, Subject};
use super::cells::{PLAIN_NUMBERS, is_placeholder, parse_number};
use super::sheet::{Sheet, SheetRow, bare_unit};
use crate::model::units::{Unit, is_known};
use crate::model::{Error, Quantity, Result, seconds_in};

/// The names of columns of plain numbers, to which the unit of a file's figures doesn't apply.
const COUNTS: [&str; 7] = ["iterations", "iteration_count", "samples", "threads", "count", "round", "speedup"];
/// The names of times that can't be below zero, as a difference of times can.
const DURATIONS: [&str; 9] =
    ["time", "real_time", "cpu_time", "wall", "wall_time", "runtime", "latency", "duration", "elapsed"];

/// A row's figure, or the reason why it has none.
pub type Figure = Result<f64, String>;

/// A CSV file of results. Its rows are those that hold samples.
pub struct ResultSheet {
    pub sheet: Sheet,
    /// The row under the header, if it holds units.
    units_row: Option<SheetRow>,
    harness: Option<&'static CsvLayout>,
    stated_units: Vec<StatedUnit>,
    /// The columns that are known to hold times, whatever they are called.
    pub times: Vec<usize>,
}

impl ResultSheet {
    pub fn parse(path: &Path, text: &str, expected: &[String]) -> Result<Self> {
        let mut sheet = Sheet::parse(path, text, expected)?;
        let units_row = sheet.has_units_row().then(|| sheet.rows.remove(0));
        let (harness, had_rows) = (CsvLayout::of(&sheet), !sheet.rows.is_empty());
        harness.inspect(|harness| harness.remove_aggregates(&mut sheet));
        if had_rows && sheet.rows.is_empty() {
            return Err(Error::input(format!("{} has only statistics, and no samples", path.display()))
                .help("write it without `--benchmark_report_aggregates_only`"));
        }
        // What a harness writes above its header describes the machine.
        let stated_units = if harness.is_some() { Vec::new() } else { remarks::stated_units(&sheet.remarks) };
        Ok(Self { sheet, units_row, harness, stated_units, times: Vec::new() })
    }

    fn position(&self, name: &str) -> Option<usize> {
        self.sheet.header.iter().position(|header| header == name)
    }

    /// The harness that wrote the file, if it is a known one.
    #[cfg_attr(not(feature = "engine"), expect(dead_code))]
    pub fn harness(&self) -> Option<harness::Harness> {
        self.harness.map(|layout| layout.harness)
    }

    /// The column with the main figure, if a known harness wrote the file.
    pub fn time_column(&self) -> Option<usize> {
        self.position(self.harness?.figures.first()?)
    }

    /// The columns that name a benchmark, if a known harness wrote the file.
    pub fn param_columns(&self) -> Option<Vec<usize>> {
        let harness = self.harness?;
        Some((0..self.sheet.header.len()).filter(|column| harness.is_param(&self.sheet.header[*column])).collect())
    }

    /// Whether a column's name says that it holds the units of another, as `time_unit` does.
    pub fn is_unit_column(&self, column: usize) -> bool {
        let has_column = |name: &str| self.sheet.header.iter().any(|header| header.eq_ignore_ascii_case(name));
        unit_column_subject(&self.sheet.header[column]).is_some_and(|name| name == "time" || has_column(&name))
    }

    /// Whether a column says how each sample ended, as `status` and `exit_code` do.
    pub fn is_outcome_column(&self, column: usize) -> bool {
        OutcomeColumn::of(&self.sheet.header[column]).is_some()
    }

    fn name(&self, column: usize) -> String {
        split_unit(&self.sheet.header[column]).0.to_lowercase()
    }

    fn is_time(&self, column: usize) -> bool {
        self.times.contains(&column) || is_time_name(&self.sheet.header[column])
    }

    fn has_time(&self) -> bool {
        (0..self.sheet.header.len()).any(|column| self.is_time(column))
    }

    /// Whether a column has numbers that could be in some unit, and doesn't say in which.
    fn lacks_unit(&self, column: usize) -> bool {
        let is_number = |row: &SheetRow| parse_number(&row.cells[column], self.sheet.decimal_comma).is_ok();
        !COUNTS.contains(&self.name(column).as_str())
            && !self.is_outcome_column(column)
            && self.header_unit(column).is_none()
            && self.sheet.rows.iter().any(is_number)
    }

    /// Whether a unit that is stated for no column in particular is plainly not that of `metric`.
    fn is_for_another(&self, unit: &str, metric: usize) -> bool {
        if self.is_time(metric) {
            Unit::parse(unit).has_bytes()
        } else {
            self.has_time() && (seconds_in(unit).is_some() || !self.lacks_unit(metric))
        }
    }

    /// The column that holds the units of a metric's column. It is never one of `params`.
    pub fn unit_column(&self, metric: usize, params: &[usize]) -> Result<Option<usize>> {
        let (header, name) = (&self.sheet.header, self.name(metric));
        let for_subject = |subject: &str| {
            let is_it = |column: &usize| unit_column_subject(&header[*column]).is_some_and(|it| it == subject);
            (0..header.len()).filter(|column| *column != metric && !params.contains(column)).find(is_it)
        };
        let own = for_subject(&name).or_else(|| for_subject("time").filter(|_| self.is_time(metric)));
        let (None, Some(column)) = (own, for_subject("")) else { return Ok(own) };
        // A column that is just called `unit` may belong to another figure, above all to the one before it.
        let mut units = self.sheet.rows.iter().map(|row| bare_unit(&row.cells[column]));
        let Some(unit) = units.find(|unit| !unit.is_empty()) else { return Ok(None) };
        let rival = column.checked_sub(1).filter(|it| *it != metric && !params.contains(it) && self.lacks_unit(*it));
        let is_plain = if self.is_time(metric) { seconds_in(unit).is_some() } else { is_unit(unit) };
        let is_ours = match (self.header_unit(metric), rival) {
            (Some(own), _) => convert(1.0, unit, &own).is_some(),
            _ if column == metric + 1 => self.is_time(metric) || !self.is_for_another(unit, metric),
            _ if self.is_for_another(unit, metric) || COUNTS.contains(&name.as_str()) => false,
            (None, Some(rival)) if !is_plain => {
                let (ours, theirs) = (&header[metric], &header[rival]);
                let cause = format!("can't tell whether `{unit}` is the unit of `{ours}` or of `{theirs}`");
                let help = format!("rename the column `{}` to `{ours}_unit` or `{theirs}_unit`", header[column]);
                return Err(self.sheet.in_file(Error::input(cause).help(help)));
            }
            _ => true,
        };
        Ok(is_ours.then_some(column))
    }

    fn header_unit(&self, column: usize) -> Option<String> {
        let below = self.units_row.as_ref().map(|row| bare_unit(&row.cells[column])).filter(|it| !it.is_empty());
        split_unit(&self.sheet.header[column]).1.or(below.map(String::from))
    }

    /// The unit of a column for which neither its rows nor its header state one.
    fn default_unit(&self, column: usize) -> Result<Option<&str>> {
        let (header, name) = (self.sheet.header[column].as_str(), self.name(column));
        if let Some(harness) = self.harness {
            return Ok(harness.unit.filter(|_| harness.figures.contains(&header)));
        }
        let refuse = |cause: String| {
            let help = format!("state the unit in the header, as `{header} (UNIT)`");
            Err(self.sheet.in_file(Error::input(cause).help(help)))
        };
        let is_figure = !COUNTS.contains(&name.as_str());
        let applies = |stated: &&StatedUnit| match &stated.subject {
            Subject::All => is_figure && !self.is_for_another(&stated.unit, column),
            Subject::Times => self.is_time(column) || (is_figure && !self.has_time()),
            Subject::Other(word) => *word == name,
        };
        let mut units = self.stated_units.iter().filter(applies).map(|stated| stated.unit.as_str());
        if let Some(first) = units.next() {
            return match units.find(|other| convert(1.0, other, first) != Some(1.0)) {
                Some(other) => refuse(format!("its remarks give `{header}` both in {first} and in {other}")),
                None => Ok(Some(first)),
            };
        }
        let is_column = |word: &str| (0..self.sheet.header.len()).any(|other| self.name(other) == word);
        let could_apply = |unit: &str| {
            if self.is_time(column) { seconds_in(unit).is_some() } else { is_figure && !self.has_time() }
        };
        for StatedUnit { subject, unit } in &self.stated_units {
            if let Subject::Other(word) = subject
                && is_unit(unit)
                && could_apply(unit)
                && !is_column(word)
            {
                return refuse(format!("a remark gives `{word}` in {unit}, which may or may not mean `{header}`"));
            }
        }
        Ok(None)
    }

    /// A cell's number, with the unit that is attached to it.
    fn quantity(&self, cell: &str) -> Result<Quantity> {
        let number = parse_number(cell, self.sheet.decimal_comma).map(|value| Quantity { value, unit: None });
        number.or_else(|cause| {
            let cell = if self.sheet.decimal_comma { cell.replacen(',', ".", 1) } else { cell.into() };
            let quantity =
                Quantity::parse(&cell).ok().filter(|quantity| quantity.unit.is_some() || !self.sheet.decimal_comma);
            let is_grouped =
                cell.contains(|c: char| c.is_ascii_digit()) && (is_placeholder(&cell) || cell.contains(','));
            let help =
                if is_grouped { PLAIN_NUMBERS } else { "write a number, or leave the cell empty if there is none" };
            quantity.ok_or_else(|| Error::input(cause).help(help))
        })
    }

    /// A column's unit, which is empty if the file states none, and each row's figure in that unit. `params` are the
    /// columns that are known to be parameters.
    pub fn readings(&self, column: usize, params: &[usize]) -> Result<(String, Vec<Figure>)> {
        let (header_unit, unit_column) = (self.header_unit(column), self.unit_column(column, params)?);
        // Remarks are consulted only for a figure that has no other unit, since they may be unclear.
        let mut fallback = header_unit.as_deref();
        let harness = self.harness.filter(|harness| harness.figures.contains(&self.sheet.header[column].as_str()));
        let iterations = harness.and_then(|harness| self.position(harness.iterations?));
        let mut target = header_unit.clone();
        let mut read = |row: &SheetRow| {
            let locate = |error| self.sheet.locate(row, column, error);
            let Quantity { value, unit } = self.quantity(&row.cells[column]).map_err(locate)?;
            let in_column = unit_column.map(|units| bare_unit(&row.cells[units])).filter(|unit| !unit.is_empty());
            if let (Some(own), Some(other)) = (&header_unit, in_column)
                && convert(1.0, other, own) != Some(1.0)
            {
                let cause = format!("the header says {own}, and the row says {other}");
                return Err(locate(Error::input(cause).help("keep one")));
            }
            if unit.as_deref().or(in_column).or(fallback).is_none() {
                fallback = Some(self.default_unit(column)?.unwrap_or_default());
            }
            let unit = unit.as_deref().or(in_column).or(fallback).unwrap_or_default();
            let target = target.get_or_insert_with(|| unit.into());
            convert(value, unit, target)
                .filter(|_| unit.is_empty() == target.is_empty())
                .ok_or_else(|| {
                    let describe =
                        |unit: &str| if unit.is_empty() { "no unit".into() } else { format!("the unit {unit}") };
                    Error::input(format!(
                        "`{}` has {}, and the column has {}",
                        row.cells[column],
                        describe(unit),
                        describe(target)
                    ))
                    .help("give every row the same unit, or units that convert, such as ms and s or kB and KiB")
                })
                .map_err(locate)
        };
        let header = &self.sheet.header[column];
        let is_duration = harness.is_some() || DURATIONS.contains(&self.name(column).as_str());
        let outcomes = self.sheet.header.iter().enumerate().filter(|(it, _)| *it != column && !params.contains(it));
        let outcomes: Vec<_> = outcomes.filter_map(|(it, name)| Some((it, OutcomeColumn::of(name)?))).collect();
        let mut figure = |row: &SheetRow| -> Result<Figure> {
            let line = row.line;
            for (other, outcome) in &outcomes {
                let (name, cell) = (&self.sheet.header[*other], &row.cells[*other]);
                if outcome.is_failure(cell).map_err(|error| self.sheet.locate(row, *other, error))? {
                    return Ok(Err(format!("line {line} has the `{name}` {cell}")));
                }
            }
            let value = (!row.cells[column].is_empty()).then(|| read(row)).transpose()?;
            let count = iterations.map_or(Ok(Some(1.0)), |count| self.sheet.number(row, count))?;
            Ok(match value.zip(count).map(|(value, count)| value / count).filter(|value| value.is_finite()) {
                Some(value) if is_duration && value < 0.0 => Err(format!("line {line} has a `{header}` below zero")),
                Some(value) => Ok(value),
                None => Err(format!("line {line} has no `{header}`")),
            })
        };
        let figures = self.sheet.rows.iter().map(&mut figure).collect::<Result<_>>()?;
        let unit = target.or_else(|| self.default_unit(column).ok()?.map(String::from));
        Ok((unit.unwrap_or_default(), figures))
    }
}

/// Whether a word is a unit by itself, without a column or a label that says so.
fn is_unit(word: &str) -> bool {
    let lower = word.to_lowercase();
    is_known(word) || Unit::parse(word).is_rate() || ["flop", "cycle", "tick"].iter().any(|it| lower.contains(it))
}

/// A value in another unit, or `None` if the two measure different things or one of them is ambiguous.
pub fn convert(value: f64, from: &str, to: &str) -> Option<f64> {
    if from == to {
        return Some(value);
    }
    let quantity = Quantity { value, unit: Some(from.into()) };
    Unit::parse(from).is_like(&Unit::parse(to)).then(|| quantity.in_unit(to, None).ok())?
}
