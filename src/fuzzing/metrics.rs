//! Fuzzes the extraction of metrics from a program's output.

use std::path::Path;

use super::{attempt, file};
use crate::backend::Registry;
use crate::backend::command::extract::{Extractor, line_regex};
use crate::backend::command::rows;
use crate::backend::command::values::{MetricValue, ValueReader};
use crate::config::experiment::{Case, ExperimentRequest};
use crate::config::result_sheet::harness::Harness;
use crate::engine::LoadedExperiment;
use crate::host::{Capture, ProcessOutput};
use crate::model::{BenchmarkNames, Quantity, Result, number};

const EXPERIMENT: &str = r#"
params = { n = 8, name = "copy" }
backend.command.run = ["true"]

[metrics]
one = { regex = 'time[=:] *(\S+)' }
first = { regex = '^(.*)$', take = "first" }
mean = { regex = 'v=(\S*)|(\d+) ms', take = "mean" }
least = { regex = '(\S+) s\b', take = "min", from = "stderr" }
flat = { json = "time" }
size = { regex = 'size (\S+?) ?(?<unit>[A-Za-z]*)$', unit = "MiB", take = "sum" }
label = { json = "/a~1b/0", type = "text" }
deep = { json = "stats.rates.1" }
"#;

struct Readers {
    extractors: Vec<Extractor>,
    table: regex::Regex,
    case: Case,
}

thread_local!(static READERS: Readers = readers());

fn readers() -> Readers {
    let request =
        ExperimentRequest { file: file("metrics.toml", EXPERIMENT.as_bytes()), ..ExperimentRequest::default() };
    let experiment = LoadedExperiment::load(&request, &Registry::default()).unwrap().experiment;
    let declared = experiment.document.declared_metrics().unwrap().into_iter();
    Readers {
        extractors: declared
            .map(|(name, table)| Extractor::new(&name, table, &experiment.document.root).unwrap())
            .collect(),
        table: line_regex(r"^(?<name>\w+) +(?<n>\S+) +(?<rate>\S+)?").unwrap(),
        case: Case::new(&experiment, experiment.grid.first().unwrap().unwrap()).unwrap(),
    }
}

/// The input is what a program printed.
pub fn metrics(input: &[u8]) {
    let capture = Capture::of_file(&file("output", input)).unwrap();
    let (text, output) = (capture.text(), ProcessOutput { stdout: capture.clone(), stderr: capture });
    if let Ok(number) = number::parse(&text) {
        assert_eq!(number::parse(&number.to_string()), Ok(number));
    }
    // The first line is also a quantity, and the second a unit to convert it to.
    let mut lines = text.lines();
    if let (Some(Ok(quantity)), Some(unit)) = (lines.next().map(Quantity::parse), lines.next()) {
        drop((quantity.base_unit(), [None, Some(1024.0)].map(|kilo| quantity.in_unit(unit, kilo))));
    }
    Harness::ALL.into_iter().for_each(|harness| attempt(|| suite(harness, &text)));
    drop(output.error_line());
    READERS.with(|Readers { extractors, table, case }| {
        for extractor in extractors {
            let value = extractor.read(&output, None, &case.experiment, &mut ValueReader::default());
            assert!(!matches!(value, Ok(MetricValue::Number(number, _)) if number.is_nan()));
        }
        drop(rows::pick(table, &text, &table.captures_iter(&text).collect::<Vec<_>>(), case));
    });
}

/// Reads a suite's output as that of two launches, which must agree on the benchmarks' names.
fn suite(harness: Harness, text: &str) -> Result<()> {
    let benchmarks = harness.read(Path::new("output"), text, Some(text))?;
    let mut known = BenchmarkNames::default();
    let [first, second] = [(); 2].map(|()| {
        let mut names = Vec::from_iter(benchmarks.iter().map(|benchmark| benchmark.id.clone()));
        known.assign(&mut names);
        names
    });
    assert_eq!(first, second);
    harness.check_finished(text, false)
}
