use std::path::{Path, PathBuf};

use super::Answer;
use super::common::open_run;
use super::output::OutputArguments;
use super::verdicts::{TestName, ThresholdArgument, print_comparison};
use crate::backend::Registry;
use crate::compare::{Side, Wanted, compare};
use crate::error::{Error, Result};
use crate::model::Better;
use crate::results::Run;

#[derive(clap::Args)]
pub struct Arguments {
    /// A run, a CSV with a row for each sample, or hyperfine's JSON export
    old: PathBuf,
    /// The same
    new: PathBuf,
    /// By default the one that the runs watch, else `time`
    #[arg(long, value_name = "M")]
    metric: Option<String>,
    #[arg(long, value_enum, default_value = "mann-whitney")]
    test: TestName,
    #[command(flatten)]
    threshold: ThresholdArgument,
    /// The parameters to match points by; by default all that both sides have
    #[arg(long, value_name = "P,P", value_delimiter = ',')]
    by: Vec<String>,
    /// Which way the metric improves, where no run says
    #[arg(long, value_parser = ["lower", "higher"])]
    better: Option<String>,
    #[command(flatten)]
    output: OutputArguments,
}

pub fn run(arguments: &Arguments, registry: &Registry) -> Result<Answer> {
    arguments.output.format()?;
    if arguments.test == TestName::Sequential {
        return Err(Error::input("finished runs share no rounds, so the sequential test doesn't apply")
            .help("use `runner run FILE --against REV`"));
    }
    let open = |path: &Path| {
        (path.is_dir() || !path.exists() || path.extension().is_some_and(|ending| ending == "toml"))
            .then(|| open_run(path, registry))
            .transpose()
    };
    let (old, new) = (open(&arguments.old)?, open(&arguments.new)?);
    let layout = new.as_ref().or(old.as_ref()).map(Run::layout);
    let metric = arguments.metric.as_deref().or(layout.map(|layout| layout.watched.as_str())).unwrap_or("time");
    let wanted = Wanted {
        metric,
        may_guess: arguments.by.is_empty(),
        params: Some(&arguments.by[..]).filter(|by| !by.is_empty()).or(layout.map(|layout| &layout.params[..])),
    };
    let side = |run: &Option<Run>, path| {
        run.as_ref().map_or_else(|| Side::of_file(path, &wanted), |run| Side::of_run(run, metric))
    };
    let better = arguments.better.as_deref().map(|word| if word == "higher" { Better::Higher } else { Better::Lower });
    let comparison = compare(
        side(&old, &arguments.old)?,
        side(&new, &arguments.new)?,
        &arguments.by,
        arguments.test.into(),
        arguments.threshold.threshold.0,
        better,
    )?;
    print_comparison(&comparison, &arguments.output)
}
