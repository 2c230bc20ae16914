//! `runner publish`: writes a run into a self-contained folder.

use std::path::PathBuf;

use crate::backend::Registry;
use crate::cli::common::{display_path, find_run_where, warn_of_newer_claims};
use crate::cli::report::Report;
use crate::cli::view;
use crate::model::Result;
use crate::results::run::{self as results, Run};
use crate::workflow::published::{self, FileStorage};

const MAX_LISTED: usize = 20;

#[derive(clap::Args)]
pub struct Arguments {
    /// A run's folder, or an experiment file for its newest run
    run: PathBuf,
    /// The folder to write; by default a new one under results/
    #[arg(long, value_name = "DIR")]
    to: Option<PathBuf>,
}

pub fn run(arguments: &Arguments, registry: &Registry) -> Result<()> {
    let run = Run::open(&find_run_where(&arguments.run, |start| start.against.is_none(), registry)?)?;
    let to = arguments.to.clone().map_or_else(|| published::default_folder(&run), Ok)?;
    let (manifest, warnings) =
        published::publish(&run, &to, |run, manifest| Report::of_publication(run, manifest).map(Report::markdown))?;
    let copied: Vec<&str> = manifest
        .files
        .iter()
        .filter(|entry| matches!(entry.kept, FileStorage::Copy | FileStorage::Marked))
        .map(|entry| entry.path.as_str())
        .collect();
    if !copied.is_empty() {
        let more = if copied.len() > MAX_LISTED { ", …" } else { "" };
        view::say(view::printable(&format!(
            "Copied {}: {}{more}",
            view::count(copied.len() as u64, "file"),
            copied[..copied.len().min(MAX_LISTED)].join(", ")
        )));
    }
    warn_of_newer_claims(&run, registry);
    run.damage()
        .iter()
        .chain(&results::quality_warnings(&run))
        .chain(&warnings)
        .for_each(|warning| view::warn(warning));
    view::say(format!(
        "Published. Commit the folder, and anyone can check it with: runner reproduce {}",
        display_path(&to)
    ));
    crate::cli::output::print(|stdout| writeln!(stdout, "{}", to.display()))
}
