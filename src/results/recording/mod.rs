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

use crate::config::document::decode_text;
use crate::config::sheet::Sheet;
use crate::model::number::replace_bare_nan;
use crate::model::{Bindings, Error, Failure, Metric, Metrics, Result, Value, limits, seconds_in};

#[derive(Debug, Default)]
pub struct Recording {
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
        let text = decode_text(path, read().map_err(|error| Error::unreadable(path, error))?, limits::RECORDING_BYTES)?;
        if !text.trim_start().starts_with('{') {
            return Ok(Self::Text(text));
        }
        if text.bytes().filter(|byte| b",[{".contains(byte)).count() > limits::IMPORTED_VALUES {
            return Err(Error::input(format!("{} has more than {} values", path.display(), limits::IMPORTED_VALUES)));
        }
        let text = replace_bare_nan(&text);
        let whole = serde_json::from_str(&text);
        whole
            .or_else(|error| kernel_tuner::parse_unfinished(&text).ok_or(error))
            .map(Self::Json)
            .map_err(|error| Error::unreadable(path, error))
    }

    /// In a CSV, the columns called `params` are parameters, and the other numeric ones are metrics.
    pub fn interpret(&self, path: &Path, params: &[String]) -> Result<Recording> {
        match self {
            Self::Text(text) => from_sheet(&Sheet::parse(path, text, params)?, params),
            Self::Json(json) if json["cache"].is_object() => {
                kernel_tuner::read(json).map_err(|cause| Error::unreadable(path, cause))
            }
            Self::Json(json) if json["results"].is_array() => {
                t4::read(json).map_err(|cause| Error::unreadable(path, cause))
            }
            Self::Json(_) => {
                Err(Error::input(format!("{} is neither a Kernel Tuner cache nor T4 results", path.display()))
                    .help("the one has `cache`, and the other `results`"))
            }
        }
    }
}

impl Recording {
    /// Registers a metric and adds its value to `metrics`. `time` is converted to seconds.
    fn add_metric(&mut self, metrics: &mut Metrics, name: &str, value: f64, unit: &str) -> Result<(), String> {
        let (value, unit) = match seconds_in(unit) {
            Some(seconds) if name == "time" => (value / (1.0 / seconds).round(), "s"),
            _ => (value, unit),
        };
        self.metrics.entry(name.into()).or_insert_with(|| Metric::new(name, unit, None));
        if self.metrics.len() > limits::NAMES {
            return Err(format!("it has more than {} metrics", limits::NAMES));
        }
        metrics.set(name, value);
        Ok(())
    }
}

/// A canonical text for matching values between files: 16, 16.0 and "16" give the same, and so do true and 1.
pub fn canonical_text(value: &Value) -> String {
    match value {
        Value::Bool(flag) => u8::from(*flag).to_string(),
        Value::Float(number) => number.to_string(),
        Value::Text(text) if ["true", "false"].contains(&text.to_lowercase().as_str()) => {
            u8::from(text.eq_ignore_ascii_case("true")).to_string()
        }
        Value::Text(text) if text.contains('.') => {
            text.parse::<f64>().map_or_else(|_| text.to_string(), |number| number.to_string())
        }
        other => other.to_string(),
    }
}

fn from_sheet(sheet: &Sheet, params: &[String]) -> Result<Recording> {
    let (keys, others): (Vec<usize>, Vec<usize>) =
        (0..sheet.header.len()).partition(|column| params.contains(&sheet.header[*column]));
    // A column whose cells all start with a letter holds remarks. Any other is a metric, and must parse as numbers.
    let is_remark = |column: &usize| {
        let mut cells = sheet.rows.iter().map(|row| &row.cells[*column]).filter(|cell| !cell.is_empty()).peekable();
        cells.peek().is_some() && cells.all(|cell| cell.starts_with(char::is_alphabetic))
    };
    let columns: Vec<usize> = others.into_iter().filter(|column| !is_remark(column)).collect();
    keys.iter().try_for_each(|column| sheet.check_spellings(*column))?;
    let mut recording = Recording::default();
    for name in columns.iter().map(|column| &sheet.header[*column]) {
        let unit = if name == "time" {
            Some("s")
        } else {
            name.rsplit_once('_').map(|(_, suffix)| suffix).filter(|suffix| seconds_in(suffix).is_some())
        };
        recording.metrics.insert(name.clone(), Metric::new(name, unit.unwrap_or_default(), None));
    }
    for row in &sheet.rows {
        let param = |column: &usize| {
            Ok((sheet.header[*column].clone(), sheet.value(row, *column)?.unwrap_or_else(|| "".into())))
        };
        let metric = |column: &usize| {
            let missing = || Failure::failed(format!("line {} has no `{}`", row.line, sheet.header[*column]));
            Ok(sheet.number(row, *column)?.map(|value| (sheet.header[*column].as_str(), value)).ok_or_else(missing))
        };
        let outcome = columns.iter().map(metric).collect::<Result<Vec<_>>>()?.into_iter().collect();
        recording.entries.push(RecordedReading { params: keys.iter().map(param).collect::<Result<_>>()?, outcome });
    }
    Ok(recording)
}
