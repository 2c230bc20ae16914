//! What criterion prints, and the folder that it writes. `time` is the estimate that it prints.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value as Json;

use super::benchmark::{self, Benchmark, Entry};
use super::documents::{numbers, text};
use super::{Harness, libtest, pattern};
use crate::config::document::read_text;
use crate::config::result_sheet::ResultSheet;
use crate::model::{Error, Result, limits};

/// The baseline that holds the latest run.
pub const LATEST: &str = "new";
/// The file that each run writes into a benchmark's baseline.
pub const ESTIMATES: &str = "estimates.json";

/// The folders with this baseline of each benchmark under `folder`, or `folder` itself if it is one baseline.
pub fn find_baselines(folder: &Path, baseline: &str) -> Vec<PathBuf> {
    // A benchmark's path has up to three parts, and the folder may be a little above criterion's own.
    const MAX_DEPTH: usize = 6;
    let is_baseline = |path: &Path| path.join(ESTIMATES).is_file() && path.join("benchmark.json").is_file();
    if is_baseline(folder) {
        return vec![folder.into()];
    }
    let (mut found, mut level) = (Vec::new(), vec![folder.to_owned()]);
    for _ in 0..MAX_DEPTH {
        let entries = level.iter().flat_map(|parent| parent.read_dir().into_iter().flatten().flatten());
        level = entries.filter(|it| it.file_type().is_ok_and(|kind| kind.is_dir())).map(|it| it.path()).collect();
        found.extend(level.iter().filter(|path| path.ends_with(baseline) && is_baseline(path)).cloned());
    }
    found.sort();
    found
}

/// Reads folders that [`find_baselines`] has found.
pub fn read_baselines(folders: &[PathBuf]) -> Result<Vec<Benchmark>> {
    let entries = folders.iter().map(|folder| read_baseline(folder)).collect::<Result<_>>()?;
    Ok(benchmark::merge(entries, Harness::Criterion, false))
}

fn read_baseline(folder: &Path) -> Result<Entry> {
    let read = |name: &str| -> Result<Json> {
        let path = folder.join(name);
        serde_json::from_str(&read_text(&path, limits::FILE_BYTES)?).map_err(|error| Error::unreadable(&path, error))
    };
    let unreadable = |cause| Error::unreadable(folder, cause);
    let (benchmark, estimates) = (read("benchmark.json")?, read(ESTIMATES)?);
    // There is no slope for a benchmark that is too slow to be sampled with a rising number of iterations.
    let estimate = ["slope", "Slope", "mean", "Mean"].iter().find_map(|key| estimates[key]["point_estimate"].as_f64());
    let sample = folder.join("sample.json").exists().then(|| read("sample.json")).transpose()?.unwrap_or_default();
    let (totals, counts) = (numbers(&sample["times"]).map_err(unreadable)?, numbers(&sample["iters"]));
    let mut times: Vec<f64> = totals.iter().zip(counts.map_err(unreadable)?).map(|(total, n)| total / n).collect();
    if times.is_empty() {
        times.extend(estimate);
    }
    let mut entry = Entry::timed(text(&benchmark, "full_id").map_err(unreadable)?, times.clone(), estimate, "ns");
    for (key, name, unit) in [
        ("Bytes", "bytes_per_second", "B/s"),
        ("BytesDecimal", "bytes_per_second", "B/s"),
        ("Elements", "items_per_second", "1/s"),
    ] {
        if let Some(amount) = benchmark["throughput"][key].as_f64() {
            entry.add_counter(name, times.iter().map(|nanoseconds| amount * 1e9 / nanoseconds).collect(), unit);
        }
    }
    Ok(entry)
}

/// Reads a raw.csv, which has a row for each sample.
pub(super) fn from_csv(results: &ResultSheet) -> Result<Vec<Entry>> {
    let params = results.param_columns().unwrap_or_default();
    let (unit, times) = results.readings(results.time_column().unwrap_or_default(), &params)?;
    let entries = results.sheet.rows.iter().zip(times).map(|(row, time)| {
        let parts = params.iter().map(|column| row.cells[*column].as_str()).filter(|part| !part.is_empty());
        let name = parts.collect::<Vec<_>>().join("/");
        time.map_or_else(|cause| Entry::failed(&name, cause), |time| Entry::timed(&name, vec![time], None, &unit))
    });
    Ok(entries.collect())
}

pub(super) fn from_text(text: &str) -> Vec<Entry> {
    // The lines that compare with an earlier run look alike, but are in per cent.
    static INTERVAL: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"^(.*?)\s*\b(time|thrpt): +\[[0-9.]+ +[\p{L}/]+ +([0-9.]+) +([\p{L}/]+) +[0-9.]+ +[\p{L}/]+ *\]")
    });
    let (mut programs, mut previous, mut executable) = (vec![Vec::new()], "", None);
    for line in text.lines().filter(|line| !line.trim().is_empty()) {
        executable = libtest::executable_in(line).or(executable);
        match (INTERVAL.captures(line).map(|found| found.extract().1), programs.last_mut()) {
            (Some([name, "time", number, unit]), Some(entries)) => {
                // A long name has a line of its own.
                let mut entry = Entry::printed(if name.is_empty() { previous } else { name }.trim(), number, unit);
                entry.program.clone_from(&executable);
                // One program can't have a name twice, so a repeated name starts the output of the next.
                if entries.iter().any(|known: &Entry| known.name == entry.name) {
                    programs.push(vec![entry]);
                } else {
                    entries.push(entry);
                }
            }
            (Some([_, _, number, unit]), Some(entries)) => {
                let name = if unit.ends_with("elem/s") { "items_per_second" } else { "bytes_per_second" };
                if let Some(entry) = entries.last_mut() {
                    entry.add_counter(name, Vec::from_iter(number.parse().ok()), &unit.replace("KB", "kB"));
                }
            }
            _ => previous = line,
        }
    }
    benchmark::join_parts(programs)
}
