//! `runner report`: writes an HTML or Markdown report of a run or a comparison, or one of its plots as SVG.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use super::compare::{CompareArguments, report_of_two};
use crate::backend::Registry;
use crate::cli::common::{display_path, open_run};
use crate::cli::output::{OutputArguments, choose_format};
use crate::cli::report::{FigureRequest, PIXELS_PER_MM, Report};
use crate::cli::view;
use crate::model::{Error, Result};
use crate::workflow::compare::Comparison;

/// The width of a figure in millimetres, unless `--width` gives one. It fits the text of most one-column pages.
const DEFAULT_WIDTH: f64 = 120.0;

#[derive(Debug, Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    /// One page that works offline
    Html,
    /// Short enough for a GitHub comment
    #[value(alias = "md")]
    Markdown,
    /// One plot, for print
    Svg,
}

#[derive(clap::Args)]
pub struct Arguments {
    /// A run's folder, or an experiment file for its newest run; with NEW, the old side
    run: PathBuf,
    /// Compare RUN with this, as `compare` does
    new: Option<PathBuf>,
    /// By default what the ending of `--out` names, else `html`
    #[arg(long, value_enum)]
    format: Option<Format>,
    /// Write to this file instead of stdout
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// The plot of an SVG figure: its number, or words of its title. By default the first, and the others are listed
    #[arg(long, value_name = "N|WORDS")]
    plot: Option<String>,
    /// The width of an SVG figure, in mm, cm, in or pt. Its text is 9 pt at any width [default: 120mm]
    #[arg(long, value_name = "LENGTH", value_parser = parse_width)]
    width: Option<f64>,
    #[command(flatten, next_help_heading = "Comparing")]
    comparing: CompareArguments,
}

/// Reads a length such as `3.3in`, and returns it in millimetres.
fn parse_width(text: &str) -> Result<f64, String> {
    let units = [("mm", 1.0), ("cm", 10.0), ("in", 25.4), ("pt", 25.4 / 72.0)];
    let read =
        |(unit, millimetres): (&str, f64)| Some(text.strip_suffix(unit)?.trim().parse::<f64>().ok()? * millimetres);
    let width = units.into_iter().find_map(read).ok_or("write a length such as 85mm or 3.3in")?;
    (60.0..=1000.0).contains(&width).then_some(width).ok_or("a figure is from 60mm to 1000mm wide".into())
}

pub fn run(arguments: &Arguments, registry: &Registry) -> Result<()> {
    let format = choose_format(arguments.format, arguments.out.as_deref())?.unwrap_or(Format::Html);
    if format != Format::Svg && (arguments.plot.is_some() || arguments.width.is_some()) {
        return Err(Error::input("`--plot` and `--width` are for a figure").help("add `--out figure.svg`"));
    }
    let report = match &arguments.new {
        Some(new) => report_of_two(&arguments.run, new, &arguments.comparing, registry)?.1,
        None => report_of_one(&arguments.run, &arguments.comparing, format, registry)?,
    };
    // HTML is of no use on a terminal, so it goes to a file there.
    let needs_file = format == Format::Html && arguments.out.is_none() && std::io::stdout().is_terminal();
    let stem = arguments.new.as_ref().unwrap_or(&arguments.run).file_stem().unwrap_or("run".as_ref()).to_string_lossy();
    let out = arguments.out.clone().or(needs_file.then(|| format!("{stem}-report.html").into()));
    let (text, choices) = match format {
        Format::Html => (report.html(), None),
        Format::Markdown => (report.markdown(), None),
        Format::Svg => {
            let figure = report.figure(&FigureRequest {
                plot: arguments.plot.as_deref(),
                // In a comparison, every plot is of that metric.
                metric: arguments.comparing.metric.as_deref().filter(|_| arguments.new.is_none()),
                width: arguments.width.unwrap_or(DEFAULT_WIDTH) * PIXELS_PER_MM,
            })?;
            (figure.svg, figure.choices)
        }
    };
    let output = OutputArguments { out, ..OutputArguments::default() };
    output.text(&text)?;
    output.out.iter().for_each(|path| view::say(format!("Wrote {}", display_path(path))));
    choices.into_iter().for_each(view::say);
    Ok(())
}

fn report_of_one(path: &Path, comparing: &CompareArguments, format: Format, registry: &Registry) -> Result<Report> {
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
        return if format == Format::Svg { Report::of_plots(&run) } else { Report::of_run(&run) };
    };
    let threshold = comparing.threshold(run.start().threshold);
    let sides = [revision.chars().take(12).collect(), "working tree".into()];
    Ok(Report::of_comparison(&Comparison::of_paired_run(&run, threshold), threshold, sides, &[("", &run)]))
}
