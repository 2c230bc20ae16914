//! The CSV files of well-known benchmark harnesses, which have rows and columns that can't be taken at face value.

use std::collections::HashMap;

use crate::config::sheet::Sheet;

/// How a harness lays out its CSV file.
pub struct Harness {
    /// Columns that its files have, by which they are recognised.
    signature: &'static [&'static str],
    /// The columns that name a benchmark. A name that ends in `*` stands for all that start so.
    params: &'static [&'static str],
    /// The columns that hold the figure that it reports, the main one first.
    pub figures: &'static [&'static str],
    /// The unit of those columns where the file states none.
    pub unit: Option<&'static str>,
    /// A column with the number of iterations that each figure is the total of.
    pub iterations: Option<&'static str>,
    /// Whether it adds rows with the statistics of a benchmark's repetitions.
    has_aggregates: bool,
}

const PLAIN: Harness =
    Harness { signature: &[], params: &[], figures: &[], unit: None, iterations: None, has_aggregates: false };

const HARNESSES: [Harness; 4] = [
    // Google Benchmark, whose early versions had no column `time_unit`.
    Harness {
        signature: &["name", "iterations", "real_time", "cpu_time", "bytes_per_second"],
        params: &["name"],
        figures: &["real_time", "cpu_time"],
        unit: Some("ns"),
        has_aggregates: true,
        ..PLAIN
    },
    // criterion's raw.csv.
    Harness {
        signature: &["group", "function", "value", "sample_measured_value", "iteration_count"],
        params: &["group", "function", "value"],
        figures: &["sample_measured_value"],
        iterations: Some("iteration_count"),
        ..PLAIN
    },
    // JMH.
    Harness {
        signature: &["Benchmark", "Mode", "Score", "Unit"],
        params: &["Benchmark", "Mode", "Threads", "Param: *"],
        figures: &["Score"],
        ..PLAIN
    },
    // hyperfine, which writes seconds here whatever `--time-unit` was.
    Harness {
        signature: &["command", "mean", "stddev", "median", "user", "system"],
        params: &["command", "parameter_*"],
        figures: &["mean", "median", "stddev", "user", "system", "min", "max"],
        unit: Some("s"),
        ..PLAIN
    },
];

impl Harness {
    pub fn of(sheet: &Sheet) -> Option<&'static Self> {
        let has_column = |name: &&str| sheet.header.iter().any(|header| header == name);
        HARNESSES.iter().find(|harness| harness.signature.iter().all(has_column))
    }

    pub fn is_param(&self, header: &str) -> bool {
        self.params.iter().any(|name| name.strip_suffix('*').map_or(*name == header, |start| header.starts_with(start)))
    }

    /// Removes the rows that Google Benchmark computes from others, such as `BM_sort_mean` and `BM_sort_BigO`. They
    /// are no samples, and some aren't times.
    pub fn remove_aggregates(&self, sheet: &mut Sheet) {
        let find = |name: &str| sheet.header.iter().position(|header| header == name);
        let Some((name, count)) = find("name").zip(find("iterations")).filter(|_| self.has_aggregates) else { return };
        // Only a benchmark that was repeated has a `_stddev`. Statistics that users add have that row's count.
        let repeated: HashMap<String, String> = sheet
            .rows
            .iter()
            .filter_map(|row| Some((row.cells[name].strip_suffix("_stddev")?.into(), row.cells[count].clone())))
            .collect();
        sheet.rows.retain(|row| {
            let Some((stem, statistic)) = row.cells[name].rsplit_once('_') else { return true };
            let is_statistic = |repetitions: &String| {
                ["mean", "median", "stddev", "cv"].contains(&statistic) || *repetitions == row.cells[count]
            };
            let is_fit = ["BigO", "RMS"].contains(&statistic) && row.cells[count].is_empty();
            repeated.contains_key(&row.cells[name]) || !(is_fit || repeated.get(stem).is_some_and(is_statistic))
        });
    }
}
