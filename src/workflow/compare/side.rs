//! One side of a comparison: a run, a CSV of samples, or hyperfine's export.

use std::collections::HashSet;
use std::path::Path;

use indexmap::IndexMap;
use serde_json::Value as Json;

use crate::config::sheet::Sheet;
use crate::model::seconds_in;
use crate::model::{Bindings, Error, Metric, Phase, Result, Value};
use crate::results::recording::{Stored, spelling};
use crate::results::run::Run;

/// Columns that count samples, and so don't tell points apart.
const COUNTERS: [&str; 13] = [
    "phase",
    "round",
    "sample",
    "rep",
    "repeat",
    "repetition",
    "replicate",
    "trial",
    "run",
    "iteration",
    "index",
    "seed",
    "timestamp",
];

#[derive(Debug)]
pub struct Side {
    pub name: String,
    pub metric: Metric,
    pub params: Vec<String>,
    /// A point that failed has no samples.
    pub points: Vec<(Bindings, Vec<f64>)>,
    /// The machine and the tools, by what they are.
    pub circumstances: IndexMap<String, String>,
}

/// What is known ahead of reading a file that doesn't describe itself.
pub struct Wanted<'a> {
    pub metric: &'a str,
    /// The parameters, from the other side or from `--by`.
    pub params: Option<&'a [String]>,
    /// Whether further columns may be taken for parameters.
    pub may_guess: bool,
}

impl Side {
    pub fn of_run(run: &Run, metric: &str) -> Result<Self> {
        let name = run.folder().display().to_string();
        if run.points().iter().any(|outcome| outcome.side.is_some()) {
            return Err(Error::input(format!("{name} holds two sides of its own"))
                .help("`runner run --against REV --resume` prints their comparison again"));
        }
        let metric = run.metric(metric).map_err(|error| error.within(&name))?;
        let params = run.layout().params.clone();
        let point = |index: usize| {
            (
                params.iter().cloned().zip(run.points()[index].point.iter().cloned()).collect(),
                run.series(index, Phase::Explore, metric),
            )
        };
        let points = (0..run.points().len()).map(point).collect();
        Ok(Self {
            name,
            metric: run.metrics()[metric].clone(),
            points,
            params,
            circumstances: run.start().circumstances(),
        })
    }

    pub fn of_file(path: &Path, wanted: &Wanted<'_>) -> Result<Self> {
        let (metric, samples) = match Stored::read(path)? {
            Stored::Json(json) => {
                (Metric::time(), from_hyperfine(&json, wanted.metric).map_err(|error| error.within(path.display()))?)
            }
            Stored::Text(text) => {
                let expected: Vec<String> =
                    wanted.params.into_iter().flatten().cloned().chain([wanted.metric.into()]).collect();
                from_sheet(&Sheet::parse(path, &text, &expected)?, wanted)
                    .map_err(|error| error.within(path.display()))?
            }
        };
        let empty = || Error::input(format!("{} has no samples", path.display()));
        let params = samples.first().ok_or_else(empty)?.0.keys().cloned().collect();
        let mut points: IndexMap<Vec<String>, (Bindings, Vec<f64>)> = IndexMap::new();
        samples.into_iter().for_each(|(point, sample)| {
            points.entry(point.values().map(spelling).collect()).or_insert((point, Vec::new())).1.extend(sample)
        });
        Ok(Self {
            name: path.display().to_string(),
            metric,
            params,
            points: points.into_values().collect(),
            circumstances: IndexMap::new(),
        })
    }
}

type Samples = Vec<(Bindings, Option<f64>)>;

fn from_hyperfine(json: &Json, metric: &str) -> Result<Samples> {
    let results = json["results"].as_array().filter(|results| results.iter().all(|result| result["times"].is_array()));
    let results = results.ok_or_else(|| {
        Error::input("this is not hyperfine's export").help("write one with `hyperfine --export-json`")
    })?;
    if !["time", "wall"].contains(&metric) {
        return Err(Error::unknown("metric", metric, ["time"]));
    }
    // The command names a point only where the parameters don't, so that two versions of it can be matched.
    let needs_command =
        results.iter().map(|result| result["parameters"].to_string()).collect::<HashSet<_>>().len() < results.len();
    let mut samples = Vec::new();
    for result in results {
        let typed = |value: &Json| {
            value.as_str().map_or_else(
                || value.to_string().as_str().into(),
                |text| serde_json::from_str(text).unwrap_or_else(|_| Value::from(text)),
            )
        };
        let command =
            needs_command.then(|| ("command".to_owned(), result["command"].as_str().unwrap_or_default().into()));
        let point: Bindings = command
            .into_iter()
            .chain(
                result["parameters"]
                    .as_object()
                    .into_iter()
                    .flatten()
                    .map(|(name, value)| (name.clone(), typed(value))),
            )
            .collect();
        let has_failed = result["exit_codes"].as_array().is_some_and(|codes| codes.iter().any(|code| *code != 0));
        samples.extend(
            result["times"]
                .as_array()
                .into_iter()
                .flatten()
                .map(|time| (point.clone(), time.as_f64().filter(|_| !has_failed))),
        );
    }
    Ok(samples)
}

fn from_sheet(sheet: &Sheet, wanted: &Wanted<'_>) -> Result<(Metric, Samples)> {
    let find = |name: &str| sheet.header.iter().position(|known| known == name);
    let unit_of = |column: &str| {
        column
            .strip_prefix(wanted.metric)?
            .strip_prefix('_')
            .filter(|unit| seconds_in(unit).is_some())
            .map(String::from)
    };
    let column = find(wanted.metric).or_else(|| sheet.header.iter().position(|name| unit_of(name).is_some()));
    let column = column.ok_or_else(|| Error::unknown("metric", wanted.metric, &sheet.header))?;
    // `show --samples` gives a parameter another name where it would clash.
    let own =
        |name: &String| find(&format!("param_{name}")).or_else(|| find(name)).map(|column| (name.clone(), column));
    let guessed = || {
        guess_params(sheet, column)
            .into_iter()
            .map(|column| (sheet.header[column].trim_start_matches("param_").to_owned(), column))
            .collect::<Vec<_>>()
    };
    let mut params: IndexMap<String, usize> = wanted.params.into_iter().flatten().filter_map(own).collect();
    // Settings that the other side lacks must not be pooled unasked.
    params.extend(wanted.may_guess.then(guessed).into_iter().flatten());
    params.values().try_for_each(|column| sheet.check_spellings(*column))?;
    // What `show --samples` wrote is in the run's own unit.
    let usual = (wanted.metric == "time" && find("phase").is_none()).then(|| "s".into());
    let rows = sheet
        .rows
        .iter()
        .filter(|row| find("phase").is_none_or(|phase| !["final", "warmup"].contains(&row.cells[phase].as_str())));
    let sample = |row| {
        let point = params
            .iter()
            .map(|(name, column)| Ok((name.clone(), sheet.value(row, *column)?.unwrap_or_else(|| "".into()))))
            .collect::<Result<_>>()?;
        Ok((point, sheet.number(row, column)?))
    };
    Ok((
        Metric::new(wanted.metric, &unit_of(&sheet.header[column]).or(usual).unwrap_or_default(), None),
        rows.map(sample).collect::<Result<_>>()?,
    ))
}

/// The columns that look like settings: words, or numbers that repeat as no measurement does.
fn guess_params(sheet: &Sheet, metric: usize) -> Vec<usize> {
    if let Some(phase) = sheet.header.windows(2).position(|names| names == ["phase", "round"]) {
        return (0..phase).collect();
    }
    let is_setting = |column: &usize| {
        let mut counts: IndexMap<&str, usize> = IndexMap::new();
        sheet.rows.iter().for_each(|row| *counts.entry(&row.cells[*column]).or_default() += 1);
        let are = |test: fn(&Value) -> bool| {
            sheet.rows.iter().all(|row| sheet.value(row, *column).ok().flatten().is_some_and(|value| test(&value)))
        };
        let repeats = counts.values().all(|count| *count > 1);
        match *column < metric {
            true => repeats || are(|value| !matches!(value, Value::Float(_))),
            // After the metric come mostly other metrics, and one that is constant says nothing.
            false => {
                repeats
                    && counts.len() > 1
                    && (are(|value| value.as_f64().is_none()) || counts.values().all(|count| *count == counts[0]))
            }
        }
    };
    (0..sheet.header.len())
        .filter(|column| *column != metric && !COUNTERS.contains(&sheet.header[*column].to_lowercase().as_str()))
        .filter(is_setting)
        .collect()
}
