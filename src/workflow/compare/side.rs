//! Reads one side of a comparison from a run, from a CSV of samples, or from hyperfine's JSON export.

use std::collections::HashSet;
use std::path::Path;

use indexmap::IndexMap;
use serde_json::Value as Json;

use crate::config::sheet::Sheet;
use crate::model::{Bindings, Error, Metric, Phase, Result, Value, seconds_in};
use crate::results::recording::{ResultsFile, canonical_text};
use crate::results::run::Run;

/// The usual names of CSV columns that number or label samples. They are never guessed to be parameters.
const SAMPLE_COLUMNS: [&str; 13] = [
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

/// The samples of one metric, for each point of the old or the new side.
#[derive(Debug)]
pub struct ComparisonSide {
    /// The path that it was read from, for messages.
    pub name: String,
    pub metric: Metric,
    pub params: Vec<String>,
    /// Each point with its samples. A point that failed has none.
    pub points: Vec<(Bindings, Vec<f64>)>,
    /// Facts about the machine and the tools, such as `processor`. Only a run records them.
    pub environment: IndexMap<String, String>,
}

/// How to read a file that doesn't say which of its columns are parameters and which are metrics.
pub struct ImportOptions<'a> {
    pub metric: &'a str,
    /// The parameters, if the other side or `--by` names them.
    pub params: Option<&'a [String]>,
    /// Whether other columns that look like parameters are treated as parameters too.
    pub may_guess: bool,
}

impl ComparisonSide {
    /// Takes a run's samples from the exploration phase.
    pub fn of_run(run: &Run, metric: &str) -> Result<Self> {
        let name = run.folder().display().to_string();
        if run.points().iter().any(|result| result.side.is_some()) {
            return Err(Error::input(format!("{name} holds two sides of its own"))
                .help("`runner run --against REV --resume` prints their comparison again"));
        }
        let metric = run.metric(metric).map_err(|error| error.with_context(&name))?;
        let params = run.layout().params.clone();
        let point = |index: usize| {
            let values = params.iter().cloned().zip(run.points()[index].point.iter().cloned());
            (values.collect(), run.series(index, Phase::Explore, metric))
        };
        let points = (0..run.points().len()).map(point).collect();
        let environment = run.start().environment();
        Ok(Self { name, metric: run.metrics()[metric].clone(), points, params, environment })
    }

    /// Reads a CSV that has a row for each sample, or hyperfine's JSON export.
    pub fn of_file(path: &Path, options: &ImportOptions<'_>) -> Result<Self> {
        let name = path.display().to_string();
        let parsed = match ResultsFile::read(path)? {
            ResultsFile::Json(json) => from_hyperfine(&json, options.metric).map(|samples| (Metric::time(), samples)),
            ResultsFile::Text(text) => {
                let expected = [options.params.unwrap_or_default(), &[options.metric.into()]].concat();
                from_csv(&Sheet::parse(path, &text, &expected)?, options)
            }
        };
        let (metric, samples) = parsed.map_err(|error| error.with_context(&name))?;
        let (first, _) = samples.first().ok_or_else(|| Error::input(format!("{name} has no samples")))?;
        let params = first.keys().cloned().collect();
        let mut points: IndexMap<Vec<String>, (Bindings, Vec<f64>)> = IndexMap::new();
        for (point, sample) in samples {
            points.entry(point.values().map(canonical_text).collect()).or_insert((point, Vec::new())).1.extend(sample);
        }
        Ok(Self { name, metric, params, points: points.into_values().collect(), environment: IndexMap::new() })
    }
}

/// A sample's point and its value. A sample that failed has no value.
type ImportedSample = (Bindings, Option<f64>);

fn from_hyperfine(json: &Json, metric: &str) -> Result<Vec<ImportedSample>> {
    let results = json["results"].as_array().filter(|results| results.iter().all(|result| result["times"].is_array()));
    let results = results.ok_or_else(|| {
        Error::input("this is not hyperfine's export").help("write one with `hyperfine --export-json`")
    })?;
    // hyperfine records only wall-clock time, which may be asked for by either name.
    if !["time", "wall"].contains(&metric) {
        return Err(Error::unknown_name("metric", metric, ["time"]));
    }
    // The command is a parameter only if the others don't tell the results apart. That way, two versions of a command
    // can be matched although their text differs.
    let needs_command =
        results.iter().map(|result| result["parameters"].to_string()).collect::<HashSet<_>>().len() < results.len();
    // hyperfine writes every parameter as a string, even a number.
    let parse = |value: &Json| match value.as_str() {
        Some(text) => serde_json::from_str(text).unwrap_or_else(|_| Value::from(text)),
        None => value.to_string().as_str().into(),
    };
    let mut samples = Vec::new();
    for result in results {
        let command =
            needs_command.then(|| ("command".to_owned(), result["command"].as_str().unwrap_or_default().into()));
        let params = result["parameters"].as_object().into_iter().flatten();
        let point: Bindings =
            command.into_iter().chain(params.map(|(name, value)| (name.clone(), parse(value)))).collect();
        let has_failed = result["exit_codes"].as_array().is_some_and(|codes| codes.iter().any(|code| *code != 0));
        let times = result["times"].as_array().into_iter().flatten();
        samples.extend(times.map(|time| (point.clone(), time.as_f64().filter(|_| !has_failed))));
    }
    Ok(samples)
}

fn from_csv(sheet: &Sheet, options: &ImportOptions<'_>) -> Result<(Metric, Vec<ImportedSample>)> {
    let find = |name: &str| sheet.header.iter().position(|known| known == name);
    // The metric's column may end in a unit of time, as `time_ms` does.
    let unit_of = |header: &str| {
        let unit = header.strip_prefix(options.metric)?.strip_prefix('_')?;
        seconds_in(unit).map(|_| unit.to_owned())
    };
    let metric = find(options.metric).or_else(|| sheet.header.iter().position(|name| unit_of(name).is_some()));
    let metric = metric.ok_or_else(|| Error::unknown_name("metric", options.metric, &sheet.header))?;
    // `show --samples` puts `param_` before the name of a parameter that clashes with another column.
    let locate = |name: &String| Some((name.clone(), find(&format!("param_{name}")).or_else(|| find(name))?));
    let mut params: IndexMap<String, usize> = options.params.into_iter().flatten().filter_map(locate).collect();
    // Without guessing, samples that differ in a parameter which the other side lacks would silently be pooled.
    if options.may_guess {
        let with_name = |column: usize| (sheet.header[column].trim_start_matches("param_").to_owned(), column);
        params.extend(guess_params(sheet, metric).into_iter().map(with_name));
    }
    params.values().try_for_each(|column| sheet.check_spellings(*column))?;

    // A `phase` column means that `show --samples` wrote the file. Its `time` is then in that run's own unit.
    let phase = find("phase");
    let default_unit = if options.metric == "time" && phase.is_none() { "s" } else { "" };
    let unit = unit_of(&sheet.header[metric]).unwrap_or(default_unit.into());
    let mut samples = Vec::new();
    for row in &sheet.rows {
        if phase.is_none_or(|phase| !["final", "warmup"].contains(&row.cells[phase].as_str())) {
            let value = |column| sheet.value(row, column).map(|value| value.unwrap_or_else(|| "".into()));
            let point = params.iter().map(|(name, column)| Ok((name.clone(), value(*column)?)));
            samples.push((point.collect::<Result<_>>()?, sheet.number(row, metric)?));
        }
    }
    Ok((Metric::new(options.metric, &unit, None), samples))
}

/// The columns that look like parameters. They hold words, or numbers that repeat as measurements don't.
fn guess_params(sheet: &Sheet, metric: usize) -> Vec<usize> {
    // In the output of `show --samples`, the parameters are the columns before `phase`.
    if let Some(phase) = sheet.header.windows(2).position(|names| names == ["phase", "round"]) {
        return (0..phase).collect();
    }
    let is_param = |column: &usize| {
        let mut counts: IndexMap<&str, usize> = IndexMap::new();
        sheet.rows.iter().for_each(|row| *counts.entry(&row.cells[*column]).or_default() += 1);
        let all_values = |test: fn(&Value) -> bool| {
            sheet.rows.iter().all(|row| sheet.value(row, *column).ok().flatten().is_some_and(|value| test(&value)))
        };
        let repeats = counts.values().all(|count| *count > 1);
        if *column < metric {
            return repeats || all_values(|value| !matches!(value, Value::Float(_)));
        }
        // The columns after the metric are mostly other metrics, so the test is stricter. A column must vary, and must
        // hold words or have each of its values equally often.
        let is_balanced = counts.values().all(|count| *count == counts[0]);
        repeats && counts.len() > 1 && (all_values(|value| value.as_f64().is_none()) || is_balanced)
    };
    (0..sheet.header.len())
        .filter(|column| *column != metric && !SAMPLE_COLUMNS.contains(&sheet.header[*column].to_lowercase().as_str()))
        .filter(is_param)
        .collect()
}
