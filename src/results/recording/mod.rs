//! Reads results that were recorded elsewhere: CSV files, Kernel Tuner's caches and T4 files.
//!
//! [`ResultsFile`] reads and decompresses a file. Interpreting it gives a [`Recording`], which the replay backend,
//! warm starts and comparisons use.

mod kernel_tuner;
pub mod t4;

use std::fs::File;
use std::io::Read;
use std::path::Path;

use indexmap::IndexMap;
use serde_json::Value as Json;

use crate::config::cells::{Cells, KnownValues};
use crate::config::document::decode_text;
use crate::config::result_sheet::{ResultSheet, convert, split_unit};
use crate::model::number::replace_bare_nan;
use crate::model::units::Unit;
use crate::model::{Bindings, Error, Failure, Metric, Metrics, Result, Value, limits, seconds_in};

#[derive(Debug, Default)]
pub struct Recording {
    /// A metric has a unit only if the file or its format states one.
    pub metrics: IndexMap<String, Metric>,
    pub entries: Vec<RecordedReading>,
}

/// One recorded reading or failure of a point. A point may have several.
#[derive(Debug)]
pub struct RecordedReading {
    pub params: Bindings,
    pub outcome: Result<Metrics, Failure>,
}

/// A file's content, before it is known which of a CSV's columns are parameters.
pub enum ResultsFile {
    Text(String),
    Json(Json),
}

impl ResultsFile {
    pub fn read(path: &Path) -> Result<Self> {
        Self::of_text(path, Self::read_text(path)?)
    }

    /// The text of a file, which may be compressed with gzip.
    pub fn read_text(path: &Path) -> Result<String> {
        crate::host::allowlist::check(path)?;
        let read = || {
            let mut bytes = Vec::new();
            File::open(path)?.take(limits::RECORDING_BYTES + 1).read_to_end(&mut bytes)?;
            if bytes.starts_with(&[0x1f, 0x8b]) {
                let packed = std::mem::take(&mut bytes);
                flate2::read::MultiGzDecoder::new(&packed[..])
                    .take(limits::RECORDING_BYTES + 1)
                    .read_to_end(&mut bytes)?;
            }
            Ok::<_, std::io::Error>(bytes)
        };
        decode_text(path, read().map_err(|error| Error::unreadable(path, error))?, limits::RECORDING_BYTES)
    }

    /// Refuses JSON with so many values that parsing it could use up the memory.
    pub fn check_size(path: &Path, text: &str) -> Result<()> {
        if text.contains(['[', '{'])
            && text.bytes().filter(|byte| b",[{".contains(byte)).count() > limits::IMPORTED_VALUES
        {
            return Err(Error::input(format!("{} has more than {} values", path.display(), limits::IMPORTED_VALUES)));
        }
        Ok(())
    }

    pub fn of_text(path: &Path, text: String) -> Result<Self> {
        let is_named_json = path.extension().is_some_and(|extension| extension == "json");
        if !is_named_json && !text.trim_start_matches(|c: char| c == '[' || c.is_whitespace()).starts_with('{') {
            return Ok(Self::Text(text));
        }
        Self::check_size(path, &text)?;
        let text = replace_bare_nan(&text);
        let whole = serde_json::from_str(&text);
        whole
            .or_else(|error| kernel_tuner::parse_unfinished(&text).ok_or(error))
            .map(Self::Json)
            .map_err(|error| Error::unreadable(path, error))
    }

    /// `params` has the experiment's values, which give their types to the file's. In a CSV, the columns that it names
    /// are parameters, and the other numeric ones are metrics.
    pub fn interpret(&self, path: &Path, params: &IndexMap<String, KnownValues>) -> Result<Recording> {
        let read = match self {
            Self::Text(text) => {
                return from_sheet(&ResultSheet::parse(path, text, &Vec::from_iter(params.keys().cloned()))?, params);
            }
            Self::Json(json) if json["cache"].is_object() => kernel_tuner::read(json),
            Self::Json(json) if json["results"].is_array() => t4::read(json),
            Self::Json(_) => {
                return Err(Error::input(format!("{} is neither a Kernel Tuner cache nor T4 results", path.display()))
                    .help("the one has `cache`, and the other `results`"));
            }
        };
        let mut recording = read.map_err(|cause| Error::unreadable(path, cause))?;
        for (name, known) in params {
            recording
                .retype(name, known)
                .map_err(|error| error.with_context(format!("{}: `{name}`", path.display())))?;
        }
        Ok(recording)
    }
}

impl Recording {
    /// Registers a metric and adds its value to `metrics`, in the unit that the metric had first. `time` is converted
    /// to seconds.
    fn add_metric(&mut self, metrics: &mut Metrics, name: &str, value: f64, unit: &str) -> Result<(), String> {
        let (value, unit) = match (name == "time").then(|| seconds_in(unit)).flatten() {
            // These values are part of a point's identity, so their rounding must not change.
            Some(seconds) if seconds < 1.0 => (value / (1.0 / seconds).round(), "s"),
            Some(seconds) => (value * seconds, "s"),
            None => (value, unit),
        };
        let metric = self.metrics.entry(name.into()).or_insert_with(|| Metric::new(name, unit, None));
        let first = metric.unit.as_deref().unwrap_or_default();
        let unlike = || format!("`{name}` is in `{first}` and also in `{unit}`, which can't be converted");
        metrics.set(name, convert(value, unit, first).ok_or_else(unlike)?);
        if self.metrics.len() > limits::NAMES {
            return Err(format!("it has more than {} metrics", limits::NAMES));
        }
        Ok(())
    }

    /// Gives a metric another unit. Its values are converted if it had one.
    pub fn set_unit(&mut self, name: &str, unit: &str) -> Result<()> {
        let stated = self.metrics.get_mut(name).and_then(|metric| metric.unit.replace(unit.into()));
        let Some(stated) = stated.filter(|stated| stated != unit) else { return Ok(()) };
        let (from, to) = (Unit::parse(&stated), Unit::parse(unit));
        if from.is_like(&to) {
            for metrics in self.entries.iter_mut().filter_map(|entry| entry.outcome.as_mut().ok()) {
                metrics.get(name).into_iter().for_each(|value| metrics.set(name, from.convert(value, &to)));
            }
        } else if from.is_known() && to.is_known() {
            return Err(Error::input(format!("`{name}` was recorded in {stated}, which can't be converted to {unit}")));
        }
        Ok(())
    }

    /// Gives a parameter's values the types that the experiment has for them. KTT, for one, records only strings.
    fn retype(&mut self, name: &str, known: &KnownValues) -> Result<()> {
        let is_known_text = |value: &Value| value.as_str().is_some_and(|text| known.has_text(text));
        let recorded = self.entries.iter().filter_map(|entry| entry.params.get(name));
        let recorded: Vec<Value> = recorded.filter(|value| !is_known_text(value)).cloned().collect();
        let label = Value::labeller(&recorded);
        let typed = Cells::new(recorded.iter().map(&label), false).values_among(known).map_err(|bad| bad.error)?;
        let values = self.entries.iter_mut().filter_map(|entry| entry.params.get_mut(name));
        values.filter(|value| !is_known_text(value)).for_each(|value| *value = typed[&label(value)].clone());
        Ok(())
    }
}

fn from_sheet(results: &ResultSheet, params: &IndexMap<String, KnownValues>) -> Result<Recording> {
    let sheet = &results.sheet;
    let (keys, others): (Vec<usize>, Vec<usize>) =
        (0..sheet.header.len()).partition(|column| params.contains_key(&sheet.header[*column]));
    let filled = |column: usize| sheet.rows.iter().map(move |row| &row.cells[column]).filter(|cell| !cell.is_empty());
    // A column whose cells all start with a letter holds remarks. Any other is a metric, and must parse as numbers.
    let has_numbers = |column: &usize| {
        !results.is_unit_column(*column) && !filled(*column).all(|cell| cell.starts_with(char::is_alphabetic))
    };
    let mut columns: Vec<usize> = others.iter().copied().filter(has_numbers).collect();
    // If nothing was measured, every point failed, and the empty columns are the metrics.
    if columns.is_empty() {
        columns = others.into_iter().filter(|column| filled(*column).next().is_none()).collect();
    }

    let mut recording = Recording::default();
    let mut outcomes: Vec<Result<Metrics, Failure>> = sheet.rows.iter().map(|_| Ok(Metrics::default())).collect();
    for column in columns {
        // `time (ms)` is called `time`, but `time_ms` is a name that expressions can use as it is.
        let header = &sheet.header[column];
        let short = Some(split_unit(header).0).filter(|_| header.ends_with([')', ']']));
        let is_free = |name: &&str| sheet.header.iter().filter(|other| split_unit(other).0 == *name).count() == 1;
        let name = short.filter(is_free).unwrap_or(header);
        let (unit, readings) = results.readings(column, &keys)?;
        recording.metrics.insert(name.into(), Metric::new(name, &unit, None));
        for (outcome, reading) in outcomes.iter_mut().zip(readings) {
            match (outcome.as_mut(), reading) {
                (Ok(metrics), Ok(value)) => metrics.set(name, value),
                (Ok(_), Err(cause)) => *outcome = Err(Failure::failed(cause)),
                (Err(_), _) => {}
            }
        }
    }
    let typed = |column: &usize| Ok((*column, sheet.values_among(*column, &params[&sheet.header[*column]])?));
    let typed: Vec<_> = keys.iter().map(typed).collect::<Result<_>>()?;
    for (row, outcome) in sheet.rows.iter().zip(outcomes) {
        let params =
            typed.iter().map(|(column, values)| (sheet.header[*column].clone(), values[&row.cells[*column]].clone()));
        recording.entries.push(RecordedReading { params: params.collect(), outcome });
    }
    Ok(recording)
}
