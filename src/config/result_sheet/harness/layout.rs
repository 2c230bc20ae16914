//! The CSV files of well-known benchmark harnesses, which have rows and columns that can't be taken at face value.

use super::Harness;
use super::aggregates::find_aggregates;
use crate::config::sheet::Sheet;

/// How a harness lays out its CSV file.
pub struct CsvLayout {
    pub harness: Harness,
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
}

const LAYOUTS: [CsvLayout; 4] = [
    // Early versions had no column `time_unit`.
    CsvLayout {
        harness: Harness::GoogleBenchmark,
        signature: &["name", "iterations", "real_time", "cpu_time", "bytes_per_second"],
        params: &["name"],
        figures: &["real_time", "cpu_time"],
        unit: Some("ns"),
        iterations: None,
    },
    // This is its raw.csv.
    CsvLayout {
        harness: Harness::Criterion,
        signature: &["group", "function", "value", "sample_measured_value", "iteration_count"],
        params: &["group", "function", "value"],
        figures: &["sample_measured_value"],
        unit: None,
        iterations: Some("iteration_count"),
    },
    CsvLayout {
        harness: Harness::Jmh,
        signature: &["Benchmark", "Mode", "Score", "Unit"],
        params: &["Benchmark", "Mode", "Threads", "Param: *"],
        figures: &["Score"],
        unit: None,
        iterations: None,
    },
    // It writes seconds here whatever `--time-unit` was.
    CsvLayout {
        harness: Harness::Hyperfine,
        signature: &["command", "mean", "stddev", "median", "user", "system"],
        params: &["command", "parameter_*"],
        figures: &["mean", "median", "stddev", "user", "system", "min", "max"],
        unit: Some("s"),
        iterations: None,
    },
];

impl CsvLayout {
    pub fn of(sheet: &Sheet) -> Option<&'static Self> {
        let has_column = |name: &&str| sheet.header.iter().any(|header| header == name);
        LAYOUTS.iter().find(|layout| layout.signature.iter().all(has_column))
    }

    /// The position in `text` of the line that is the header of a harness's CSV.
    pub(super) fn header_in(text: &str, harness: Harness) -> Option<usize> {
        let layout = LAYOUTS.iter().find(|layout| layout.harness == harness)?;
        let is_header = |line: &str| {
            let cells = || line.split([',', ';', '\t']).map(|cell| cell.trim().trim_matches('"'));
            layout.signature.iter().all(|name| cells().any(|cell| cell == *name))
        };
        let before: usize = text.split_inclusive('\n').take_while(|line| !is_header(line)).map(str::len).sum();
        (before < text.len()).then_some(before)
    }

    pub fn is_param(&self, header: &str) -> bool {
        self.params.iter().any(|name| name.strip_suffix('*').map_or(*name == header, |start| header.starts_with(start)))
    }

    /// Removes the rows that Google Benchmark computes from others. They are no samples, and some aren't times.
    pub fn remove_aggregates(&self, sheet: &mut Sheet) {
        let find = |name: &str| sheet.header.iter().position(|header| header == name);
        let columns = find("name").zip(find("iterations")).filter(|_| self.harness == Harness::GoogleBenchmark);
        let Some((name, count)) = columns else { return };
        let rows: Vec<_> = sheet.rows.iter().map(|row| (row.cells[name].as_str(), row.cells[count].as_str())).collect();
        let mut is_aggregate = find_aggregates(&rows).into_iter();
        sheet.rows.retain(|_| is_aggregate.next() == Some(false));
    }
}
