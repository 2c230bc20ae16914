//! Reads the samples of one metric from a CSV file, or from what a benchmark harness wrote.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use indexmap::{IndexMap, IndexSet};

use crate::backend::found::BENCHMARK;
use crate::config::cells::parse_value;
use crate::config::result_sheet::harness::{Benchmark, Harness, criterion};
use crate::config::result_sheet::{ResultSheet, counter_direction, is_time_name, split_unit};
use crate::config::sheet::Sheet;
use crate::model::{BenchmarkNames, Bindings, Error, Metric, Result, Value};
use crate::results::journal;
use crate::results::recording::ResultsFile;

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

/// For how many of a file's benchmarks it is said why they have no result.
const MAX_NOTES: usize = 10;

const PARAM_PREFIXES: [&str; 3] = ["param_", "parameter_", "Param: "];

/// How to read a file that doesn't say which of its columns are parameters and which are metrics.
pub struct ImportOptions<'a> {
    pub metric: &'a str,
    /// The parameters, if the other side or `--by` names them.
    pub params: Option<&'a [String]>,
    /// Whether other columns that look like parameters are treated as parameters too.
    pub may_guess: bool,
}

impl ImportOptions<'_> {
    fn wants_benchmark(&self) -> bool {
        self.params.unwrap_or_default().iter().any(|name| name == BENCHMARK)
    }
}

pub struct ImportedFile {
    pub metric: Metric,
    pub has_stated_unit: bool,
    pub decimal_comma: bool,
    pub samples: Vec<ImportedSample>,
    /// The different cells of each column of fractions that wasn't guessed to be a parameter, but may be one.
    pub pooled: IndexMap<String, HashSet<String>>,
    /// What a reader should know about the file, such as why a benchmark has no result.
    pub notes: Vec<String>,
    /// What the values of `benchmark` stand for, if a harness wrote the file.
    pub benchmarks: Option<BenchmarkNames>,
}

/// A sample's point, with every value as the text that the file has, and its reading. A sample that failed has none.
type ImportedSample = (Bindings, Option<f64>);

pub fn read(path: &Path, options: &ImportOptions<'_>) -> Result<ImportedFile> {
    let baselines = criterion_baselines(path);
    if !baselines.is_empty() {
        return from_benchmarks(path, Harness::Criterion, criterion::read_baselines(&baselines)?, options);
    }
    let text = ResultsFile::read_text(path)?;
    ResultsFile::check_size(path, &text)?;
    let from_harness =
        |harness: Harness, text: &str| from_benchmarks(path, harness, harness.read(path, text, None)?, options);
    if let Some(harness) = Harness::of_text(&text) {
        return from_harness(harness, &text);
    }
    let ResultsFile::Text(text) = ResultsFile::of_text(path, text)? else {
        return Err(Error::input(format!("{} is no benchmark harness's JSON", path.display())).help(
            "give that of Google Benchmark, pytest-benchmark, `go test`, JMH or hyperfine, or criterion's folder",
        ));
    };
    let expected = [options.params.unwrap_or_default(), &[options.metric.into()]].concat();
    let results = ResultSheet::parse(path, &text, &expected)?;
    // A harness's CSV keeps the names of its own columns, unless the other side names its benchmarks as a suite does.
    match results.harness() {
        Some(harness) if options.wants_benchmark() => from_harness(harness, &text),
        // Its column of names would pool the benchmarks that share one.
        Some(harness) if harness.read(path, &text, None).is_ok_and(|all| all.iter().any(|it| it.place.is_some())) => {
            from_harness(harness, &text)
        }
        // JMH puts rates and counters into the same column as times.
        Some(Harness::Jmh) => from_csv(path, &results, options).or_else(|_| from_harness(Harness::Jmh, &text)),
        _ => from_csv(path, &results, options),
    }
}

/// Whether a path stands for results in criterion's folder, and not for a run.
pub fn is_harness_folder(path: &Path) -> bool {
    journal::files_in(path).is_empty() && !criterion_baselines(path).is_empty()
}

/// The latest results in criterion's folder. `target/criterion/main` stands for the baseline `main` of each benchmark.
fn criterion_baselines(path: &Path) -> Vec<PathBuf> {
    match path.parent().zip(path.file_name().and_then(|name| name.to_str())) {
        Some((folder, baseline)) if !path.exists() => criterion::find_baselines(folder, baseline),
        _ => criterion::find_baselines(path, criterion::LATEST),
    }
}

fn from_benchmarks(
    path: &Path,
    harness: Harness,
    mut benchmarks: Vec<Benchmark>,
    options: &ImportOptions<'_>,
) -> Result<ImportedFile> {
    let mut names = BenchmarkNames::default();
    names.assign(benchmarks.iter_mut().map(|benchmark| &mut benchmark.id));
    let is_hyperfine = harness == Harness::Hyperfine;
    let name = match options.metric {
        "wall" if is_hyperfine => "time",
        "real_time" if harness == Harness::GoogleBenchmark => "time",
        name => name,
    };
    let all_series = || benchmarks.iter().flat_map(|benchmark| benchmark.outcome.iter().flatten());
    let metric = match all_series().find(|(known, _)| *known == name) {
        Some((_, series)) => series.metric.clone(),
        None if name == "time" => Metric::time(),
        // No benchmark has a result, so the file can't say which counters there are.
        None if all_series().next().is_none() => Metric::new(name, "", None),
        None => {
            let known: IndexSet<&String> = all_series().map(|(known, _)| known).collect();
            return Err(Error::unknown_name("metric", name, known).with_context(path.display()));
        }
    };
    // hyperfine's command is a parameter only if its others don't tell the results apart. That way, two versions of a
    // command can be matched although their text differs.
    let has_own_params = is_hyperfine && !options.wants_benchmark();
    let settings: HashSet<Vec<&String>> = benchmarks.iter().map(|it| it.params.values().collect()).collect();
    let name_column = match has_own_params {
        true => (settings.len() < benchmarks.len()).then_some("command"),
        false => Some(BENCHMARK),
    };
    let (mut samples, mut notes) = (Vec::new(), Vec::new());
    for benchmark in &benchmarks {
        let params = benchmark.params.iter().filter(|_| has_own_params).map(|(name, value)| (name.as_str(), value));
        let Benchmark { id, place, .. } = benchmark;
        let command = place.as_ref().map_or_else(|| id.printed.clone(), |place| format!("{} ({place})", id.printed));
        let label = if has_own_params { &command } else { &id.name };
        let point = name_column.map(|column| (column, label)).into_iter().chain(params);
        let point: Bindings = point.map(|(name, value)| (name.into(), value.as_str().into())).collect();
        match benchmark.outcome.as_ref().map(|metrics| metrics.get(name)) {
            Ok(series) => {
                samples.extend(series.iter().flat_map(|it| &it.samples).map(|value| (point.clone(), Some(*value))));
            }
            Err(failure) => {
                samples.push((point, None));
                notes.push(format!("`{}` has no result in {}: {}", id.name, path.display(), failure.reason));
            }
        }
    }
    notes.truncate(MAX_NOTES);
    if benchmarks.iter().any(|benchmark| benchmark.is_rounded && benchmark.outcome.is_ok()) {
        notes.push(format!("in {}, {}", path.display(), harness.rounding_warning()));
    }
    Ok(ImportedFile {
        has_stated_unit: metric.unit.is_some(),
        metric,
        decimal_comma: false,
        samples,
        pooled: IndexMap::new(),
        notes,
        benchmarks: Some(names),
    })
}

/// The column that `name` means, among those that `is_free` allows: the one with exactly that header, or else the only
/// one whose `stem` is the name, or else is the name in another case.
fn find_column(
    sheet: &Sheet,
    name: &str,
    stem: fn(&str) -> &str,
    is_free: impl Fn(&String) -> bool,
) -> Result<Option<usize>> {
    let tests: [&dyn Fn(&str) -> bool; 3] = [&|header| header == name, &|header| stem(header) == name, &|header| {
        header.eq_ignore_ascii_case(name) || stem(header).eq_ignore_ascii_case(name)
    }];
    for test in tests {
        let mut found = sheet.header.iter().enumerate().filter(|(_, header)| is_free(header) && test(header));
        match (found.next(), found.next()) {
            (Some((_, first)), Some((_, second))) => {
                return Err(Error::input(format!("both `{first}` and `{second}` could be `{name}`"))
                    .help("name the column in full, or rename one"));
            }
            (Some((column, _)), None) => return Ok(Some(column)),
            _ => {}
        }
    }
    Ok(None)
}

fn from_csv(path: &Path, results: &ResultSheet, options: &ImportOptions<'_>) -> Result<ImportedFile> {
    let (sheet, named) = (&results.sheet, options.params.unwrap_or_default());
    let in_file = |error: Error| error.with_context(path.display());
    let exactly = |name: &str| sheet.header.iter().position(|known| known == name);
    // A column that has exactly the name of a parameter or of the metric means nothing else.
    let find = |name: &str, stem: fn(&str) -> &str| {
        let is_free = |header: &String| header == name || !(named.contains(header) || header == options.metric);
        find_column(sheet, name, stem, is_free).map_err(in_file)
    };
    let harness_time = results.time_column().filter(|_| options.metric == "time");
    let (metric, name) = match (find(options.metric, |header| split_unit(header).0)?, harness_time) {
        (Some(column), _) => (column, options.metric),
        (None, Some(column)) => (column, sheet.header[column].as_str()),
        (None, None) => return Err(in_file(Error::unknown_name("metric", options.metric, &sheet.header))),
    };
    let mut params: IndexMap<String, usize> = IndexMap::new();
    for name in named {
        // `show --samples` puts `param_` before the name of a parameter that clashes with another column, and
        // hyperfine and JMH put a word before every parameter's.
        let prefixed = PARAM_PREFIXES.iter().find_map(|prefix| exactly(&format!("{prefix}{name}")));
        let column = if prefixed.is_some() { prefixed } else { find(name, |header| header)? };
        params.extend(column.filter(|column| *column != metric).map(|column| (name.clone(), column)));
    }
    let named_columns: Vec<usize> = params.values().copied().collect();
    let (unit, readings) = results.readings(metric, &named_columns)?;
    let mut pooled = IndexMap::new();
    // Without guessing, samples that differ in a parameter which the other side lacks would silently be pooled.
    if options.may_guess {
        let guessed = results.param_columns().unwrap_or_else(|| guess_params(sheet, metric));
        let unit_column = results.unit_column(metric, &named_columns)?;
        let is_new = |column: &usize| {
            !named_columns.contains(column)
                && Some(*column) != unit_column
                && !results.is_unit_column(*column)
                && !results.is_outcome_column(*column)
        };
        for column in guessed.into_iter().filter(is_new) {
            let header = &sheet.header[column];
            let short = PARAM_PREFIXES.iter().find_map(|prefix| header.strip_prefix(prefix));
            let is_unused =
                |name: &&str| !params.contains_key(*name) && (exactly(name).is_none() || header.starts_with("param_"));
            params.insert(short.filter(is_unused).unwrap_or(header).into(), column);
        }
        if results.param_columns().is_none() && exactly("phase").is_none() {
            let others =
                (0..sheet.header.len()).filter(|it| *it != metric && !params.values().any(|param| param == it));
            pooled.extend(others.filter_map(|column| Some((sheet.header[column].clone(), fractions(sheet, column)?))));
        }
    }

    // A `phase` column means that `show --samples` wrote the file. Its `time` is then in that run's own unit.
    let phase = exactly("phase");
    let has_stated_unit = !unit.is_empty();
    let unit = if !has_stated_unit && name.eq_ignore_ascii_case("time") && phase.is_none() { "s" } else { &unit };
    let mut samples = Vec::new();
    for (row, reading) in sheet.rows.iter().zip(readings) {
        if phase.is_none_or(|phase| !["final", "warmup"].contains(&row.cells[phase].as_str())) {
            let point = params.iter().map(|(name, column)| (name.clone(), Value::from(row.cells[*column].as_str())));
            samples.push((point.collect(), reading.ok()));
        }
    }
    Ok(ImportedFile {
        metric: Metric::new(name, unit, results.harness().and_then(|_| counter_direction(name, unit))),
        has_stated_unit,
        decimal_comma: sheet.decimal_comma,
        samples,
        pooled,
        notes: Vec::new(),
        benchmarks: results.harness().map(|_| BenchmarkNames::default()),
    })
}

/// The different cells of a column, if it varies, holds fractions and isn't named like a measurement or a counter.
fn fractions(sheet: &Sheet, column: usize) -> Option<HashSet<String>> {
    let header = &sheet.header[column];
    if is_time_name(header)
        || split_unit(header).1.is_some()
        || SAMPLE_COLUMNS.contains(&header.to_lowercase().as_str())
    {
        return None;
    }
    let values = sheet.rows.iter().filter_map(|row| parse_value(&row.cells[column], sheet.decimal_comma).ok());
    let has_fraction = values.clone().any(|value| matches!(value, Value::Float(_)));
    Some(values.map(|value| value.match_key()).collect::<HashSet<_>>()).filter(|cells| has_fraction && cells.len() > 1)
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
            let passes = |cell: &&str| parse_value(cell, sheet.decimal_comma).is_ok_and(|value| test(&value));
            counts.keys().all(|cell| cell.is_empty() || passes(cell))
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
