//! `runner trend`: finds the steps in a history of results.

use std::path::{Path, PathBuf};

use crate::backend::Registry;
use crate::cli::commit_range::RangeArguments;
use crate::cli::common::{display_path, with_resume_help};
use crate::cli::output::{Format, OutputArguments};
use crate::cli::report::Report;
use crate::cli::verdicts::{DEFAULT_THRESHOLD, parse_flag};
use crate::cli::view::{Conclusion, plot};
use crate::cli::{Exit, table, view};
use crate::config::document::Fraction;
use crate::config::experiment::{ExperimentRequest, Layers};
use crate::model::{Better, Error, Result};
use crate::workflow::history::runs::{self, RunFolder};
use crate::workflow::history::{self, MeasureOptions, Timeline, Trend, csv};

/// How many series are drawn in a terminal.
const MAX_PLOTS: usize = 4;

#[derive(clap::Args)]
pub struct Arguments {
    /// Experiment files, runs, published folders, folders of those, or CSV files with a `commit` column
    #[arg(required = true, value_name = "SOURCE")]
    sources: Vec<PathBuf>,
    /// The metric; by default the runs' primary metric, or a CSV's `time`
    #[arg(long, value_name = "M")]
    metric: Option<String>,
    /// The columns of a CSV that tell its series apart; by default they are found
    #[arg(long, value_name = "P,P", value_delimiter = ',', conflicts_with = "measure")]
    by: Vec<String>,
    /// Which way the metric improves, where nothing else says
    #[arg(long, value_parser = ["lower", "higher"])]
    better: Option<String>,
    /// The least change that counts as a step [default: 1%]
    #[arg(long, value_name = "SHARE", value_parser = parse_flag::<Fraction>)]
    threshold: Option<Fraction>,
    #[command(flatten)]
    output: OutputArguments,
    /// Measure these commits now, in shared rounds; SOURCE is then one experiment file
    #[arg(long, value_name = "A..B")]
    measure: Option<String>,
    /// With `--measure`, the number of samples of each point at each commit
    #[arg(long, value_name = "N", default_value_t = 20, requires = "measure")]
    #[arg(value_parser = clap::value_parser!(u32).range(4..))]
    rounds: u32,
    /// With `--measure`, the most commits to measure; those of a longer range are evenly spaced
    #[arg(long, value_name = "N", default_value_t = 100, requires = "measure")]
    #[arg(value_parser = clap::value_parser!(u32).range(2..))]
    max_commits: u32,
    #[command(flatten)]
    measuring: RangeArguments,
}

pub fn run(arguments: &Arguments, registry: &Registry) -> Result<Exit> {
    let (output, threshold) = (&arguments.output, arguments.threshold.map_or(DEFAULT_THRESHOLD, |share| share.0));
    let format = output.format()?;
    if matches!(format, Format::T4 | Format::Shell | Format::C) {
        return Err(
            Error::input("a history can't be written in this format").help("use table, csv, json, markdown or html")
        );
    }
    let mut trend = match &arguments.measure {
        Some(range) => measure(arguments, range, threshold, registry)?,
        None => read(arguments, registry)?.find_steps(threshold)?,
    };
    let better = arguments.better.as_deref().map(|word| if word == "higher" { Better::Higher } else { Better::Lower });
    trend.metric.better = better.or(trend.metric.better);

    if matches!(format, Format::Html | Format::Markdown) {
        let names = arguments.sources.iter().map(|path| path.file_name().unwrap_or(".".as_ref()).display().to_string());
        let context = names.take(8).chain(arguments.measure.clone()).collect();
        return output.report(|| Report::of_trend(&trend, threshold, context)).map(|_| Exit::Success);
    }
    trend.notes.iter().for_each(|note| view::note(note));
    let Conclusion { headline, remarks, .. } = view::history::trend_conclusion(&trend, threshold);
    let summary: String = [headline].iter().chain(&remarks).map(|line| view::printable(line) + "\n").collect();
    let table = table::history::steps(&trend);
    if format != Format::Table {
        output.table(&table)?;
        view::say(summary.trim_end());
        return Ok(Exit::Success);
    }
    let colour = output.out.is_none() && view::supports_colour(&std::io::stdout());
    let charts = view::history::charts(&trend, MAX_PLOTS);
    let mut parts: Vec<String> = charts.shown.iter().map(|chart| plot::draw(chart, colour)).collect();
    parts.extend(
        (charts.omitted > 0).then(|| format!("Not drawn: {} series; `--out FILE.html` draws more.\n", charts.omitted)),
    );
    parts.extend((table.height() > 0).then(|| view::text_table(&table, output.wide)));
    parts.push(summary);
    output.text(&parts.join("\n")).map(|()| Exit::Success)
}

fn is_experiment(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending == "toml")
}

fn measure(arguments: &Arguments, range: &str, threshold: f64, registry: &Registry) -> Result<Trend> {
    let file = match &arguments.sources[..] {
        [file] if is_experiment(file) => file,
        _ => return Err(Error::input("`--measure` takes one experiment file as its source")),
    };
    let progress = view::Progress::default();
    let revisions = arguments.measuring.revisions(("trend", file, range), None, registry, &progress)?;
    let (rounds, max_commits) = (arguments.rounds, arguments.max_commits as usize);
    let commits = view::count(revisions.range.commits.len().min(max_commits) as u64, "commit");
    view::say(format!("Measuring {commits} in {rounds} rounds, into {}", display_path(revisions.folder())));
    let options = MeasureOptions { metric: arguments.metric.as_deref(), rounds, max_commits, threshold };
    history::measure(&revisions, &options).map_err(|error| with_resume_help(error, revisions.folder()))
}

fn read(arguments: &Arguments, registry: &Registry) -> Result<Timeline> {
    if arguments.measuring.is_given() {
        return Err(Error::input(
            "`--resume`, `--same-experiment`, `--profile`, `--set` and `--where` need `--measure`",
        ));
    }
    let (mut timeline, mut folders, mut files) = (Timeline::default(), Vec::new(), Vec::new());
    for source in &arguments.sources {
        timeline.look_for_commits_at(source);
        if source.is_dir() || is_experiment(source) {
            folders.extend(runs_of(source, registry)?);
        } else {
            files.push(source);
        }
    }
    timeline.look_for_commits_at(Path::new("."));
    if files.is_empty() && !arguments.by.is_empty() {
        return Err(Error::input("`--by` is for CSV files; the series of runs are their points"));
    }
    runs::read(&mut timeline, folders, arguments.metric.as_deref())?;
    files
        .into_iter()
        .try_for_each(|file| csv::read(&mut timeline, file, arguments.metric.as_deref(), &arguments.by))?;
    Ok(timeline)
}

/// The runs and published folders in a folder, or those of an experiment file in its results folder.
fn runs_of(source: &Path, registry: &Registry) -> Result<Vec<RunFolder>> {
    let (found, missing) = if source.is_dir() {
        (RunFolder::all_in(source), format!("{} holds no run", source.display()))
    } else {
        let request = ExperimentRequest { file: source.into(), ..ExperimentRequest::default() };
        let results = Layers::read(&request, &registry.format())?.site()?.results;
        let found = RunFolder::all_in(&results).into_iter().filter(|run| run.is_of(source)).collect();
        (found, format!("{} has no run under {}", source.display(), results.display()))
    };
    if found.is_empty() {
        return Err(Error::input(missing).help("`runner trend FILE --measure A..B` measures a range of commits now"));
    }
    Ok(found)
}
