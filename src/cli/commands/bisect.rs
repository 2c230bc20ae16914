//! `runner bisect`: finds the commit that made an experiment worse.

use std::path::PathBuf;
use std::time::Instant;

use crate::backend::Registry;
use crate::cli::commit_range::RangeArguments;
use crate::cli::common::{display_path, with_resume_help};
use crate::cli::output::{self, Format, OutputArguments, parse_folder};
use crate::cli::verdicts::PairedArguments;
use crate::cli::{Exit, table, view};
use crate::math::stats::SignificanceTest;
use crate::model::{Error, Result};
use crate::workflow::history::bisect;

#[derive(clap::Args)]
pub struct Arguments {
    /// The experiment file
    file: PathBuf,
    /// A commit from before the regression and one that has it, as in `v1.2..HEAD`
    #[arg(value_name = "GOOD..BAD")]
    range: String,
    /// The folder for the measurements; by default a new one under results/runs/
    #[arg(long, value_name = "DIR", value_parser = parse_folder)]
    out: Option<PathBuf>,
    #[command(flatten)]
    measuring: RangeArguments,
    #[command(flatten)]
    paired: PairedArguments,
    /// The format of the table of commits
    #[arg(long, value_enum)]
    format: Option<Format>,
}

pub fn run(arguments: &Arguments, registry: &Registry) -> Result<Exit> {
    let (started, progress) = (Instant::now(), view::Progress::default());
    let format = arguments.format.unwrap_or(Format::Table);
    if matches!(format, Format::Html | Format::Parquet | Format::T4 | Format::Shell | Format::C) {
        return Err(
            Error::input("`bisect` prints only text tables").help("use `--format` with table, csv, json or markdown")
        );
    }
    let task = ("bisect", arguments.file.as_path(), arguments.range.as_str());
    let mut revisions = arguments.measuring.revisions(task, arguments.out.as_deref(), registry, &progress)?;
    let (metric, folder) = (revisions.metric(None)?, revisions.folder().to_owned());
    let options = arguments.paired.options(SignificanceTest::Sequential, revisions.direction()?, false);
    view::say(format!("Bisecting {}", view::count(revisions.range.commits.len() as u64 - 1, "commit")));
    let bisection = bisect(&mut revisions, options).map_err(|error| with_resume_help(error, &folder))?;
    let table = table::history::culprits(&bisection, &revisions.range, &metric);
    let sentences = view::history::bisection_sentences(&bisection, &revisions.range, &metric)?;
    // Dropping the progress bar erases it.
    drop(revisions);
    drop(progress);

    let summary = sentences.iter().map(|sentence| view::printable(sentence)).collect::<Vec<_>>().join("\n");
    if format == Format::Table {
        let rows = if table.height() == 0 { String::new() } else { view::text_table(&table, false) + "\n" };
        output::print(|stdout| writeln!(stdout, "{rows}{summary}"))?;
    } else {
        OutputArguments::stdout(Some(format)).table(&table)?;
        view::say(summary);
    }
    view::say(format!(
        "Done in {}. The comparisons are in {}",
        view::duration(started.elapsed()),
        display_path(&folder)
    ));
    Ok(Exit::negative_if(!bisection.is_answered()))
}
