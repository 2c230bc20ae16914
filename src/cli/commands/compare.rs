//! `runner compare`: gives a verdict on each point of two finished runs or result files.

use std::path::{Path, PathBuf};

use crate::backend::Registry;
use crate::backend::found::BENCHMARK;
use crate::cli::Exit;
use crate::cli::common::open_run;
use crate::cli::output::{Format, OutputArguments};
use crate::cli::report::Report;
use crate::cli::verdicts::{DEFAULT_THRESHOLD, TestName, exit_for, is_undecided, parse_flag, print_comparison};
use crate::config::document::Fraction;
use crate::model::{Better, Error, Result};
use crate::results::run::Run;
use crate::workflow::compare::{Comparison, ComparisonSide, ImportOptions, compare, is_harness_folder};

#[derive(clap::Args)]
pub struct Arguments {
    /// A run, a CSV with a row for each sample, or what a benchmark harness wrote
    old: PathBuf,
    /// The newer results, in any of the same forms
    new: PathBuf,
    #[command(flatten)]
    comparing: CompareArguments,
    /// Also exit 1 if a verdict is `inconclusive`, or if the new side lacks a point or fails at it
    #[arg(long)]
    strict: bool,
    #[command(flatten)]
    output: OutputArguments,
}

/// How two finished sides are compared, for `compare` and `report`.
#[derive(clap::Args)]
pub struct CompareArguments {
    /// The metric to compare; by default the runs' primary metric, else `time`
    #[arg(long, value_name = "M")]
    pub metric: Option<String>,
    /// The significance test [default: mann-whitney]
    #[arg(long, value_enum)]
    test: Option<TestName>,
    /// The least change that counts as better or worse [default: 1%]
    #[arg(long, value_name = "SHARE", value_parser = parse_flag::<Fraction>)]
    threshold: Option<Fraction>,
    /// The parameters to match points by; by default all that both sides have
    #[arg(long, value_name = "P,P", value_delimiter = ',')]
    by: Vec<String>,
    /// Which way the metric improves, where no run says
    #[arg(long, value_parser = ["lower", "higher"])]
    better: Option<String>,
}

impl CompareArguments {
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

pub fn run(Arguments { old, new, comparing, strict, output }: &Arguments, registry: &Registry) -> Result<Exit> {
    let comparison = if output.format()? == Format::Html {
        let (comparison, report) = report_of_two(old, new, comparing, registry)?;
        output.text(&report.html()).map(|()| comparison)?
    } else {
        let (comparison, _) = compare_paths(old, new, comparing, registry)?;
        print_comparison(&comparison, output).map(|_| comparison)?
    };
    let lacks_figure = comparison.rows.iter().any(|(_, judgement)| judgement.new.is_none());
    Ok(if *strict && (lacks_figure || is_undecided(&comparison)) { Exit::Negative } else { exit_for(&comparison) })
}

pub fn report_of_two(
    old: &Path,
    new: &Path,
    comparing: &CompareArguments,
    registry: &Registry,
) -> Result<(Comparison, Report)> {
    let (comparison, runs) = compare_paths(old, new, comparing, registry)?;
    let runs: Vec<_> =
        ["old", "new"].into_iter().zip(&runs).filter_map(|(side, run)| Some((side, run.as_ref()?))).collect();
    let names = [old, new].map(|path| path.file_name().unwrap_or(".".as_ref()).to_string_lossy().into_owned());
    let report = Report::of_comparison(&comparison, comparing.threshold(None), names, &runs);
    Ok((comparison, report))
}

/// Compares two paths. It also returns the run of each side that is one.
fn compare_paths(
    old_path: &Path,
    new_path: &Path,
    comparing: &CompareArguments,
    registry: &Registry,
) -> Result<(Comparison, [Option<Run>; 2])> {
    let test = comparing.test.unwrap_or(TestName::MannWhitney);
    if test == TestName::Sequential {
        return Err(Error::input("finished runs share no rounds, so the sequential test doesn't apply")
            .help("use `runner run FILE --against REV`"));
    }
    let open = |path: &Path| {
        let is_run = path.is_dir() || !path.exists() || path.extension().is_some_and(|ending| ending == "toml");
        (is_run && !is_harness_folder(path)).then(|| open_run(path, registry)).transpose()
    };
    let (old, new) = (open(old_path)?, open(new_path)?);
    let layout = new.as_ref().or(old.as_ref()).map(Run::layout);
    let metric = comparing.metric.as_deref().or(layout.map(|layout| layout.primary_metric.as_str())).unwrap_or("time");
    let wanted = ImportOptions {
        metric,
        may_guess: comparing.by.is_empty(),
        params: Some(&comparing.by[..]).filter(|by| !by.is_empty()).or(layout.map(|layout| &layout.params[..])),
    };
    let side = |run: &Option<Run>, path| {
        run.as_ref().map_or_else(|| ComparisonSide::of_file(path, &wanted), |run| ComparisonSide::of_run(run, metric))
    };
    let mut sides = [side(&old, old_path)?, side(&new, new_path)?];
    // A harness's CSV, or hyperfine's export, can name its benchmarks in the way that the other side does.
    let by_name = [BENCHMARK.to_owned()];
    for (index, path) in [old_path, new_path].into_iter().enumerate() {
        if wanted.params.is_none() && sides[1 - index].params == by_name && !sides[index].params.contains(&by_name[0]) {
            sides[index] = ComparisonSide::of_file(path, &ImportOptions { params: Some(&by_name), ..wanted })?;
        }
    }
    let [old_side, new_side] = sides;
    let better = comparing.better.as_deref().map(|word| if word == "higher" { Better::Higher } else { Better::Lower });
    let comparison = compare(old_side, new_side, &comparing.by, test.into(), comparing.threshold(None), better)?;
    Ok((comparison, [old, new]))
}
