//! `runner report`: writes an HTML or Markdown report of a run or a comparison.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use super::compare::{CompareArguments, report_of_two};
use crate::backend::Registry;
use crate::cli::common::{display_path, open_run};
use crate::cli::output::OutputArguments;
use crate::cli::report::Report;
use crate::cli::view;
use crate::model::{Error, Result};
use crate::workflow::compare::Comparison;

#[derive(Debug, Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    /// One page that works offline
    Html,
    /// Short enough for a GitHub comment
    #[value(alias = "md")]
    Markdown,
}

#[derive(clap::Args)]
pub struct Arguments {
    /// A run's folder, or an experiment file for its newest run; with NEW, the old side
    run: PathBuf,
    /// Compare RUN with this, as `compare` does
    new: Option<PathBuf>,
    /// By default what the ending of `--out` suggests, else `html`
    #[arg(long, value_enum)]
    format: Option<Format>,
    /// Write to this file instead of stdout
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    #[command(flatten, next_help_heading = "Comparing")]
    comparing: CompareArguments,
}

pub fn run(arguments: &Arguments, registry: &Registry) -> Result<()> {
    let ending = arguments.out.as_ref().and_then(|path| path.extension()?.to_str());
    let format = arguments.format.unwrap_or(if matches!(ending, Some("md" | "markdown")) {
        Format::Markdown
    } else {
        Format::Html
    });
    let report = match &arguments.new {
        Some(new) => report_of_two(&arguments.run, new, &arguments.comparing, registry)?.1,
        None => report_of_one(&arguments.run, &arguments.comparing, registry)?,
    };
    // HTML is of no use on a terminal, so it goes to a file there.
    let needs_file = format == Format::Html && arguments.out.is_none() && std::io::stdout().is_terminal();
    let stem = arguments.new.as_ref().unwrap_or(&arguments.run).file_stem().unwrap_or("run".as_ref()).to_string_lossy();
    let out = arguments.out.clone().or(needs_file.then(|| format!("{stem}-report.html").into()));
    let text = if format == Format::Html { report.html() } else { report.markdown() };
    let output = OutputArguments { out, ..OutputArguments::default() };
    output.text(&text)?;
    output.out.iter().for_each(|path| view::say(format!("Wrote {}", display_path(path))));
    Ok(())
}

fn report_of_one(path: &Path, comparing: &CompareArguments, registry: &Registry) -> Result<Report> {
    let mut run = open_run(path, registry)?;
    let is_paired = run.start().against.is_some();
    if let Some(flag) = comparing.given().find(|flag| *flag != if is_paired { "--threshold" } else { "--metric" }) {
        return Err(Error::input(format!("`{flag}` doesn't apply to the report of this run"))
            .help("it is for two sides: `runner report OLD NEW`"));
    }
    let Some(revision) = &run.start().against else {
        if let Some(metric) = &comparing.metric {
            run.metric(metric)?;
            run.set_shown_metric(metric);
        }
        return Report::of_run(&run);
    };
    let threshold = comparing.threshold(run.start().threshold);
    let sides = [revision.chars().take(12).collect(), "working tree".into()];
    Ok(Report::of_comparison(&Comparison::of_paired_run(&run, threshold), threshold, sides, &[("", &run)]))
}
