//! Reads a history from a CSV file, and tells from their content which columns name its series.

use std::collections::HashSet;
use std::hash::Hash;
use std::path::Path;

use indexmap::IndexSet;
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::Offset;

use super::timeline::Timeline;
use crate::config::cells::{KnownValues, is_placeholder, parse_number};
use crate::config::result_sheet::{ResultSheet, implied_direction, is_time_name, split_unit};
use crate::config::sheet::Sheet;
use crate::model::{Bindings, Error, Metric, Result};
use crate::results::recording::ResultsFile;

/// The last words in the names of columns that say when a commit was made or measured.
const DATE_WORDS: [&str; 4] = ["date", "datetime", "timestamp", "at"];
/// The last words in the names of columns that describe a commit or a sample, and so never name a series.
const DESCRIPTIVE_WORDS: &str = "author committer email subject message title url link note notes comment comments \
    remark remarks tag pr phase round sample samples rep repeat repetition replicate trial run iteration iterations index seed";
/// Numbers that describe the hardware. They name a series even if no commit has two of them.
const HARDWARE_COUNTS: [&str; 4] = ["cores", "cpus", "gpus", "nodes"];

/// Adds a file's figures. `by` names the columns that tell the series apart, or is empty to have them found.
pub fn read(timeline: &mut Timeline, path: &Path, metric: Option<&str>, by: &[String]) -> Result<()> {
    let ResultsFile::Text(text) = ResultsFile::read(path)? else {
        return Err(Error::input(format!("{} is JSON, which has no commits", path.display()))
            .help("give a CSV with a `commit` column, runs, or an experiment file"));
    };
    let expected: Vec<String> = ["commit"].into_iter().chain(metric).map(String::from).chain(by.to_vec()).collect();
    let results = ResultSheet::parse(path, &text, &expected)?;
    drop(text);
    let sheet = &results.sheet;
    let commit = find_column(sheet, "commit").ok_or_else(|| {
        Error::input(format!("{} has no column `commit`", path.display()))
            .help(format!("give that name to the one that orders the history; it has: {}", sheet.header.join(", ")))
    })?;
    if let Some(row) = sheet.rows.iter().find(|row| row.cells[commit].is_empty()) {
        return Err(sheet.error(row, "this row has no `commit`").help("fill it in, or remove the row"));
    }
    if let Some(row) = sheet.total_label().and(sheet.rows.last()) {
        return Err(sheet.error(row, "this row is the total of the others").help("remove it"));
    }
    let unknown = |kind, name: &str| sheet.in_file(Error::unknown_name(kind, name, &sheet.header));
    let named = by.iter().map(|name| find_column(sheet, name).ok_or_else(|| unknown("column", name)));
    let named: Vec<usize> = named.collect::<Result<_>>()?;
    let figure = match metric.or(timeline.metric_name()) {
        Some(name) => find_column(sheet, name).ok_or_else(|| unknown("metric", name))?,
        None => default_metric(&results, &[&[commit], &named[..]].concat())?,
    };
    let (unit, readings) = results.readings(figure, &named)?;
    let factor = timeline.add_metric(&describe_metric(&sheet.header[figure], &unit)).map_err(|it| sheet.in_file(it))?;

    let times = times(sheet, [commit, figure], &mut timeline.notes);
    let add_commit = |row: usize| timeline.add_commit(&sheet.rows[row].cells[commit], times.get(row).copied());
    let commits: Vec<usize> = (0..sheet.rows.len()).map(add_commit).collect();
    let params = if by.is_empty() { series_columns(&results, &commits, commit, figure)? } else { named };
    let series = Groups::of_columns(sheet, &params);
    let mut entries = vec![Vec::new(); series.first_rows.len()];
    for (row, reading) in readings.iter().enumerate() {
        entries[series.of_row[row]].extend(reading.as_ref().ok().map(|figure| (commits[row], figure * factor)));
    }
    let values = params.iter().map(|column| sheet.values_among(*column, &KnownValues::default()));
    let values: Vec<_> = values.collect::<Result<_>>()?;
    for (row, entries) in series.first_rows.into_iter().zip(entries) {
        let cells = &sheet.rows[row].cells;
        let filled = params.iter().zip(&values).filter(|(column, _)| !cells[**column].is_empty());
        let name: Bindings =
            filled.map(|(column, values)| (sheet.header[*column].clone(), values[&cells[*column]].clone())).collect();
        timeline.add_figures(name, entries);
    }
    let failures = || readings.iter().filter_map(|reading| reading.as_ref().err());
    timeline.notes.extend(failures().next().map(|first| {
        format!("{} of {} rows of {} are left out; {first}", failures().count(), readings.len(), path.display())
    }));
    Ok(())
}

/// The column with exactly this name, or else the only one that has it in another case or with a unit.
fn find_column(sheet: &Sheet, name: &str) -> Option<usize> {
    let is_like = |column: &usize| {
        let header = &sheet.header[*column];
        header.eq_ignore_ascii_case(name) || split_unit(header).0.eq_ignore_ascii_case(name)
    };
    let like: Vec<usize> = (0..sheet.header.len()).filter(is_like).collect();
    sheet.header.iter().position(|header| header == name).or(like.first().copied().filter(|_| like.len() == 1))
}

fn last_word(header: &str) -> String {
    header.rsplit(|c: char| !c.is_alphanumeric()).next().unwrap_or_default().to_lowercase()
}

/// Whether a column's name says that it is neither a measurement nor a parameter.
fn is_descriptive(results: &ResultSheet, column: usize) -> bool {
    let word = last_word(&results.sheet.header[column]);
    DESCRIPTIVE_WORDS.split(' ').chain(DATE_WORDS).any(|known| known == word)
        || results.is_unit_column(column)
        || results.is_outcome_column(column)
}

/// Whether a column's cells are numbers, apart from those that mark a missing one.
fn holds_numbers(sheet: &Sheet, column: usize) -> bool {
    let mut filled = sheet.rows.iter().map(|row| &row.cells[column]).filter(|cell| !cell.is_empty());
    filled.all(|cell| parse_number(cell, sheet.decimal_comma).is_ok() || is_placeholder(cell))
}

/// The column `time`, or else the only one that is named like a time, or else the only one that could hold figures.
fn default_metric(results: &ResultSheet, taken: &[usize]) -> Result<usize> {
    let sheet = &results.sheet;
    if let Some(column) = find_column(sheet, "time").or(results.time_column()) {
        return Ok(column);
    }
    let free = (0..sheet.header.len()).filter(|column| !taken.contains(column) && !is_descriptive(results, *column));
    let mut candidates: Vec<usize> = free.collect();
    // A figure may have its unit attached, and one bad cell mustn't make another column the metric.
    let starts_with_number = |cell: &str| cell.starts_with(|c: char| c.is_ascii_digit() || "+-.\u{2212}".contains(c));
    candidates.retain(|column| sheet.rows.iter().any(|row| starts_with_number(&row.cells[*column])));
    if candidates.iter().any(|column| is_time_name(&sheet.header[*column])) {
        candidates.retain(|column| is_time_name(&sheet.header[*column]));
    }
    if let [only] = candidates[..] {
        return Ok(only);
    }
    let names: Vec<&str> = candidates.iter().map(|column| sheet.header[*column].as_str()).collect();
    let among = if names.is_empty() { String::new() } else { format!(", among: {}", names.join(", ")) };
    Err(sheet.in_file(Error::input("no column is called `time`").help(format!("choose one with `--metric`{among}"))))
}

/// A column's metric, with a direction if its unit or its name implies one.
fn describe_metric(header: &str, unit: &str) -> Metric {
    Metric::new(split_unit(header).0, unit, implied_direction(header, unit))
}

/// Each row's time, from the first column of dates. It is empty unless every row has one in ISO 8601 or in Unix time.
fn times(sheet: &Sheet, taken: [usize; 2], notes: &mut Vec<String>) -> Vec<Timestamp> {
    let is_date = |column: &usize| !taken.contains(column) && DATE_WORDS.contains(&&*last_word(&sheet.header[*column]));
    let Some(column) = (0..sheet.header.len()).find(is_date) else { return Vec::new() };
    let parse = |cell: &str| {
        // Only the order matters, so a number may as well count milliseconds as seconds.
        let number = || Timestamp::from_microsecond(cell.parse().ok()?).ok();
        number().or_else(|| cell.parse().ok()).or_else(|| Offset::UTC.to_timestamp(cell.parse::<DateTime>().ok()?).ok())
    };
    let times: Result<Vec<_>, _> = sheet.rows.iter().map(|row| parse(&row.cells[column]).ok_or(row)).collect();
    times.unwrap_or_else(|row| {
        let (name, cell, line) = (&sheet.header[column], &row.cells[column], row.line);
        notes.push(format!(
            "`{name}` doesn't order the rows, since `{cell}` in line {line} isn't a date like 2025-01-31"
        ));
        Vec::new()
    })
}

/// The columns that name the series.
///
/// A text column does, unless its values hardly ever come back at another commit. A column of numbers does if it
/// tells apart rows of one commit that would otherwise be pooled, and has the same values at most commits.
fn series_columns(results: &ResultSheet, commits: &[usize], commit: usize, figure: usize) -> Result<Vec<usize>> {
    let (sheet, units) = (&results.sheet, results.unit_column(figure, &[])?);
    let is_free =
        |it: &usize| ![Some(commit), Some(figure), units].contains(&Some(*it)) && !is_descriptive(results, *it);
    let (numbers, texts): (Vec<usize>, Vec<usize>) =
        (0..sheet.header.len()).filter(is_free).partition(|column| holds_numbers(sheet, *column));
    let recurs = |column: &usize| {
        let filled = || sheet.rows.iter().map(|row| &row.cells[*column]).zip(commits).filter(|it| !it.0.is_empty());
        let enough = 2 * filled().map(|(cell, _)| cell).collect::<HashSet<_>>().len();
        let mut seen = HashSet::new();
        filled().any(|pair| seen.insert(pair) && seen.len() >= enough)
    };
    let mut params: Vec<usize> = texts.into_iter().filter(recurs).collect();
    for column in numbers {
        let header = &sheet.header[column];
        if HARDWARE_COUNTS.contains(&last_word(header).as_str()) {
            params.push(column);
            continue;
        }
        let [without, with] = [&params[..], &[&params[..], &[column]].concat()].map(|it| Groups::of_columns(sheet, it));
        let (pooled, apart) = (without.count_with(commits), with.count_with(commits));
        // The number of commits that a series has on average, without the column and with it.
        let lengths = [(pooled, &without), (apart, &with)].map(|(count, it)| count as f64 / it.first_rows.len() as f64);
        if apart == pooled || lengths[1] < 2.0 || (is_time_name(header) && lengths[1] < lengths[0]) {
            continue;
        }
        if 2.0 * lengths[1] < lengths[0] {
            let error = Error::input(format!("can't tell whether `{header}` is a parameter or a measurement"));
            return Err(sheet.in_file(error.help("name all the columns that tell the series apart with `--by`")));
        }
        params.push(column);
    }
    params.sort_unstable();
    Ok(params)
}

/// A division of a file's rows. Groups are numbered in the order of their first rows.
struct Groups {
    of_row: Vec<usize>,
    first_rows: Vec<usize>,
}

impl Groups {
    fn of<K: Hash + Eq>(keys: impl Iterator<Item = K>) -> Self {
        let (mut known, mut groups) = (IndexSet::new(), Self { of_row: Vec::new(), first_rows: Vec::new() });
        for (row, key) in keys.enumerate() {
            let (group, is_new) = known.insert_full(key);
            groups.of_row.push(group);
            groups.first_rows.extend(is_new.then_some(row));
        }
        groups
    }

    /// The rows that have the same cells in all of `columns`.
    fn of_columns(sheet: &Sheet, columns: &[usize]) -> Self {
        let all = Self { of_row: vec![0; sheet.rows.len()], first_rows: (0..sheet.rows.len()).take(1).collect() };
        columns.iter().fold(all, |groups, column| {
            Self::of(groups.of_row.into_iter().zip(sheet.rows.iter().map(|row| &row.cells[*column])))
        })
    }

    /// The number of different pairs of a group and a commit.
    fn count_with(&self, commits: &[usize]) -> usize {
        self.of_row.iter().zip(commits).collect::<HashSet<_>>().len()
    }
}
