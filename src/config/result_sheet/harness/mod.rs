//! Reads what benchmark harnesses print and write, for `suite` and for `runner compare`.
//!
//! A [`Harness`] is one of the formats, and has a module here that turns its JSON, CSV or text into `Entry`s. Those are
//! merged into a [`Benchmark`] for each name, whose `time` is in seconds per iteration. `documents` finds JSON among
//! other output, and `layout` knows the columns of the CSV files.

mod aggregates;
mod benchmark;
pub mod criterion;
mod documents;
mod go;
mod google;
mod hyperfine;
mod jmh;
mod layout;
mod libtest;
mod pytest;

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

pub use self::benchmark::Benchmark;
use self::benchmark::Entry;
pub use self::layout::CsvLayout;
use super::ResultSheet;
use crate::model::{Error, Result, number};

/// A benchmark harness whose output runner can read.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Harness {
    GoogleBenchmark,
    PytestBenchmark,
    Criterion,
    CargoBench,
    Go,
    Jmh,
    Hyperfine,
}

impl Harness {
    /// In the order in which they are tried on a text. Go's is the least distinctive format.
    pub const ALL: [Self; 7] = [
        Self::GoogleBenchmark,
        Self::PytestBenchmark,
        Self::Jmh,
        Self::Hyperfine,
        Self::Criterion,
        Self::CargoBench,
        Self::Go,
    ];

    /// Its value for the key `suite`.
    pub fn name(self) -> &'static str {
        match self {
            Self::GoogleBenchmark => "google-benchmark",
            Self::PytestBenchmark => "pytest-benchmark",
            Self::Criterion => "criterion",
            Self::CargoBench => "cargo-bench",
            Self::Go => "go",
            Self::Jmh => "jmh",
            Self::Hyperfine => "hyperfine",
        }
    }

    /// The option that makes it write times with all their digits, if it has one.
    pub fn exact_option(self) -> Option<&'static str> {
        match self {
            Self::GoogleBenchmark => Some("--benchmark_format=json"),
            Self::PytestBenchmark => Some("--benchmark-json FILE"),
            Self::Jmh => Some("-rf json -rff FILE"),
            Self::Hyperfine => Some("--export-json FILE"),
            Self::Criterion | Self::CargoBench | Self::Go => None,
        }
    }

    /// What to tell the user of a benchmark that [is rounded](Benchmark::is_rounded).
    pub fn rounding_warning(self) -> String {
        let remedy = self.exact_option().map_or("give such a benchmark more work".into(), |it| format!("add `{it}`"));
        format!("some times are printed with fewer than three digits, which can hide a small change; {remedy}")
    }

    /// The harness that wrote a text, if its JSON or its printed results are there. CSV files aren't looked for.
    pub fn of_text(text: &str) -> Option<Self> {
        let text = number::strip_escapes(text);
        match documents::find(&text) {
            Ok(found) if !found.is_empty() => Some(found[0].0),
            Ok(_) => Self::ALL
                .into_iter()
                .find(|it| !it.printed(&text).is_empty() || (*it == Self::Go && go::has_frame(&text))),
            Err(broken) => Some(broken.harness),
        }
    }

    /// Fails if what it printed shows that it gave up, so that benchmarks may be missing without being named. Its exit
    /// status would say so too, but a pipe hides that, and a saved file has none. `blames_one` is whether the output
    /// says that a benchmark failed.
    pub fn check_finished(self, printed: &str, blames_one: bool) -> Result<()> {
        static FATAL: LazyLock<Regex> = LazyLock::new(|| {
            pattern(concat!(
                r"(?m)^(?:error: (?:bench failed|could not compile)|Error: Command terminated|terminate called ",
                r"|Fatal Python error: |INTERNALERROR> |!+ Interrupted: |ERROR \S+\.py(?: - |$)",
                r"|(?:\S*sh: .*)?(?:Segmentation fault|Aborted|Killed|Illegal instruction|Bus error)",
                r"(?: \(core dumped\))?(?:$| {2})).*",
            ))
        });
        let printed = number::strip_escapes(printed);
        let fatal = match self {
            Self::Go => go::fatal_line(&printed),
            _ if blames_one => None,
            _ => FATAL.find(&printed).map(|line| line.as_str().into()),
        };
        fatal.map_or(Ok(()), |line| Err(Error::input(format!("the harness did not finish: {}", line.trim()))))
    }

    /// Reads the benchmarks in `text`, which `source` names in messages.
    ///
    /// If the text is from one launch, `console` is what the harness printed meanwhile, since some say only there that a
    /// benchmark failed. Any other text may hold the output of many launches, one after the other.
    pub fn read(self, source: &Path, text: &str, console: Option<&str>) -> Result<Vec<Benchmark>> {
        let (may_repeat, console) = (console.is_none(), number::strip_escapes(console.unwrap_or(text)));
        let text = number::strip_escapes(text);
        let mut entries = self.entries(source, &text, may_repeat)?;
        match self {
            Self::PytestBenchmark => pytest::add_failures(&mut entries, &console),
            Self::Jmh => jmh::add_failures(&mut entries, &console),
            _ => {}
        }
        if may_repeat {
            let finished = self.check_finished(&text, entries.iter().any(Entry::is_fault));
            finished
                .map_err(|error| error.with_context(source.display()).help("mend that, and save its output again"))?;
        }
        Ok(benchmark::merge(entries, self, may_repeat))
    }

    fn entries(self, source: &Path, text: &str, may_repeat: bool) -> Result<Vec<Entry>> {
        let documents = documents::find(text).map_err(|broken| {
            Error::unreadable(source, format!("its JSON is invalid: {}", broken.cause))
                .help("it may have been cut short; if the benchmarks print too, have the harness write to a file")
        })?;
        let documents: Vec<Json> = documents.into_iter().filter(|it| it.0 == self).map(|it| it.1).collect();
        if !documents.is_empty() {
            let entries = match self {
                Self::GoogleBenchmark => google::from_json(&documents),
                Self::PytestBenchmark => pytest::from_json(&documents),
                Self::Jmh => jmh::from_json(&documents),
                _ => hyperfine::from_json(&documents),
            };
            return entries.map_err(|cause| Error::unreadable(source, cause));
        }
        let printed = self.printed(text);
        let Some(start) = CsvLayout::header_in(text, self).filter(|_| printed.is_empty()) else { return Ok(printed) };
        let results = || ResultSheet::parse(source, &text[start..], &[]);
        match self {
            Self::GoogleBenchmark => google::from_csv(source, &text[start..], may_repeat),
            Self::Jmh => jmh::from_csv(&results()?.sheet),
            Self::Hyperfine => hyperfine::from_csv(&results()?),
            _ => criterion::from_csv(&results()?),
        }
    }

    /// The entries in what the harness prints for people to read.
    fn printed(self, text: &str) -> Vec<Entry> {
        // This spares a large CSV file the regular expressions.
        let markers: &[&str] = match self {
            Self::GoogleBenchmark => &[" Iterations"],
            Self::PytestBenchmark => &["Name (time in "],
            Self::Criterion | Self::CargoBench => &["time: ", " ..."],
            Self::Go | Self::Jmh | Self::Hyperfine => &["Benchmark"],
        };
        match self {
            _ if !markers.iter().any(|marker| text.contains(marker)) => Vec::new(),
            Self::GoogleBenchmark => google::from_text(text),
            Self::PytestBenchmark => pytest::from_text(text),
            // One `cargo bench` may run benchmarks of both kinds, and criterion can print in libtest's format.
            Self::Criterion | Self::CargoBench => [criterion::from_text(text), libtest::from_text(text)].concat(),
            Self::Go => go::from_text(text),
            Self::Jmh => jmh::from_text(text),
            Self::Hyperfine => hyperfine::from_text(text),
        }
    }
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}
