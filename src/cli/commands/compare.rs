use std::path::{Path, PathBuf};

use crate::backend::Registry;
use crate::cli::Answer;
use crate::cli::common::open_run;
use crate::cli::output::{Format, OutputArguments};
use crate::cli::report::Report;
use crate::cli::verdicts::{DEFAULT_THRESHOLD, TestName, answer_to, as_in_a_file, print_comparison};
use crate::config::document::Fraction;
use crate::model::{Better, Error, Result};
use crate::results::run::Run;
use crate::workflow::compare::{Comparison, Side, Wanted, compare};

#[derive(clap::Args)]
pub struct Arguments {
    /// A run, a CSV with a row for each sample, or hyperfine's JSON export
    old: PathBuf,
    /// The same
    new: PathBuf,
    #[command(flatten)]
    terms: ComparisonOptions,
    #[command(flatten)]
    output: OutputArguments,
}

/// How two finished sides are judged.
#[derive(clap::Args)]
pub struct ComparisonOptions {
    /// By default the one that the runs watch, else `time`
    #[arg(long, value_name = "M")]
    pub metric: Option<String>,
    /// [default: mann-whitney]
    #[arg(long, value_enum)]
    test: Option<TestName>,
    /// The least change that counts as better or worse [default: 1%]
    #[arg(long, value_name = "SHARE", value_parser = as_in_a_file::<Fraction>)]
    threshold: Option<Fraction>,
    /// The parameters to match points by; by default all that both sides have
    #[arg(long, value_name = "P,P", value_delimiter = ',')]
    by: Vec<String>,
    /// Which way the metric improves, where no run says
    #[arg(long, value_parser = ["lower", "higher"])]
    better: Option<String>,
}

impl ComparisonOptions {
    /// The flags that were given.
    pub fn given(&self) -> impl Iterator<Item = &'static str> {
        let flags = [
            ("--metric", self.metric.is_some()),
            ("--test", self.test.is_some()),
            ("--threshold", self.threshold.is_some()),
            ("--by", !self.by.is_empty()),
            ("--better", self.better.is_some()),
        ];
        flags.into_iter().filter(|(_, is_given)| *is_given).map(|(flag, _)| flag)
    }

    pub fn threshold(&self, recorded: Option<f64>) -> f64 {
        self.threshold.map(|share| share.0).or(recorded).unwrap_or(DEFAULT_THRESHOLD)
    }
}

pub fn run(Arguments { old, new, terms, output }: &Arguments, registry: &Registry) -> Result<Answer> {
    if output.format()? != Format::Html {
        return print_comparison(&judge(old, new, terms, registry)?.0, output);
    }
    let (comparison, report) = report_of_two(old, new, terms, registry)?;
    output.emit(|output| output.write_all(report.html().as_bytes()))?;
    Ok(answer_to(&comparison))
}

pub fn report_of_two(
    old: &Path,
    new: &Path,
    terms: &ComparisonOptions,
    registry: &Registry,
) -> Result<(Comparison, Report)> {
    let (comparison, runs) = judge(old, new, terms, registry)?;
    let runs: Vec<_> =
        ["old", "new"].into_iter().zip(&runs).filter_map(|(side, run)| Some((side, run.as_ref()?))).collect();
    let names = [old, new].map(|path| path.file_name().unwrap_or(".".as_ref()).to_string_lossy().into_owned());
    let report = Report::of_comparison(&comparison, terms.threshold(None), names, &runs);
    Ok((comparison, report))
}

/// The comparison, and the sides that are runs.
fn judge(
    old_path: &Path,
    new_path: &Path,
    terms: &ComparisonOptions,
    registry: &Registry,
) -> Result<(Comparison, [Option<Run>; 2])> {
    let test = terms.test.unwrap_or(TestName::MannWhitney);
    if test == TestName::Sequential {
        return Err(Error::input("finished runs share no rounds, so the sequential test doesn't apply")
            .help("use `runner run FILE --against REV`"));
    }
    let open = |path: &Path| {
        (path.is_dir() || !path.exists() || path.extension().is_some_and(|ending| ending == "toml"))
            .then(|| open_run(path, registry))
            .transpose()
    };
    let (old, new) = (open(old_path)?, open(new_path)?);
    let layout = new.as_ref().or(old.as_ref()).map(Run::layout);
    let metric = terms.metric.as_deref().or(layout.map(|layout| layout.watched.as_str())).unwrap_or("time");
    let wanted = Wanted {
        metric,
        may_guess: terms.by.is_empty(),
        params: Some(&terms.by[..]).filter(|by| !by.is_empty()).or(layout.map(|layout| &layout.params[..])),
    };
    let side = |run: &Option<Run>, path| {
        run.as_ref().map_or_else(|| Side::of_file(path, &wanted), |run| Side::of_run(run, metric))
    };
    let better = terms.better.as_deref().map(|word| if word == "higher" { Better::Higher } else { Better::Lower });
    let comparison =
        compare(side(&old, old_path)?, side(&new, new_path)?, &terms.by, test.into(), terms.threshold(None), better)?;
    Ok((comparison, [old, new]))
}
