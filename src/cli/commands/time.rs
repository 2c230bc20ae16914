//! `runner time`: compares commands without an experiment file.

use std::path::{Path, PathBuf};

use crate::backend::Registry;
use crate::cli::common::display_path;
use crate::cli::output::{self, Format, OutputArguments, parse_folder};
use crate::cli::quick::{self, QuickExperiment};
use crate::cli::{Exit, report, table, view};
use crate::config::experiment::{ExperimentRequest, Layers};
use crate::engine::{self, LoadedExperiment, RunOptions};
use crate::host::disk;
use crate::model::{Cause, Error, Result};
use crate::results::locate;
use crate::results::run::{Run, quality_warnings};
use crate::workflow::published;

#[derive(clap::Args)]
pub struct Arguments {
    /// The commands to compare, each in quotes. `{size}` or `{{ size }}` stands for the parameter `size`
    #[arg(value_name = "COMMAND", required_unless_present = "words")]
    commands: Vec<String>,
    /// One more command, without quotes
    #[arg(last = true, value_name = "WORD")]
    words: Vec<String>,
    /// A parameter and its values, as in `n=1,2,4`
    #[arg(long = "param", value_name = "NAME=V,V")]
    params: Vec<String>,
    /// Also write the experiment to this file, to edit and run again
    #[arg(long, value_name = "FILE")]
    save: Option<PathBuf>,
    /// Set a key of the experiment, as in `measure.repeat=20`
    #[arg(long = "set", value_name = "KEY=VALUE")]
    sets: Vec<String>,
    /// The run's folder; by default a new one in the cache or, with `--save`, under results/runs/
    #[arg(long, value_name = "DIR", value_parser = parse_folder)]
    out: Option<PathBuf>,
    /// Print the points in place of the summary
    #[arg(long, value_enum)]
    format: Option<Format>,
}

pub fn run(arguments: &Arguments, registry: &Registry) -> Result<Exit> {
    if matches!(arguments.format, Some(Format::Html | Format::Parquet | Format::T4 | Format::Shell | Format::C)) {
        return Err(Error::input("`time` prints only text tables").help("afterwards, use `runner report RUN`"));
    }
    arguments.out.as_deref().map(published::ensure_not_published).transpose()?;
    let mut loaded = load(arguments, registry)?;
    let document = loaded.experiment.document.clone();
    let mut folder = PathBuf::new();
    let choose_folder = || {
        let chosen = match (&arguments.out, &arguments.save) {
            (Some(out), _) => Ok(out.clone()),
            (None, Some(_)) => locate::new_run(&document.site.results, &document.path),
            (None, None) => locate::new_folder(&document.site.cache.join("time"), "time"),
        };
        chosen.inspect(|chosen| folder.clone_from(chosen))
    };
    let options = RunOptions::fresh(loaded.experiment.grid.clone());
    engine::run(&mut loaded, &options, choose_folder, &view::Progress::default()).map_err(|error| {
        let kept = format!("all that was measured is in {}", display_path(&folder));
        if error.cause() == Cause::Interrupted { error.help(kept) } else { error }
    })?;

    let run = Run::open(&folder)?;
    if arguments.format.is_none_or(|format| format == Format::Table) {
        let summary = report::summary(&run, view::supports_colour(&std::io::stdout()))? + &quick::findings(&run);
        output::print(|stdout| stdout.write_all(summary.as_bytes()))?;
    } else {
        OutputArguments::stdout(arguments.format).table(&table::points(&run)?)?;
    }
    quality_warnings(&run).iter().for_each(|warning| view::warn(warning));
    view::say(format!("For every column: runner show {} --wide", display_path(&folder)));
    Ok(Exit::negative_if(run.points().iter().any(|point| point.status().is_fault())))
}

/// Makes the experiment, and writes it for `--save` once it is known to be valid.
fn load(arguments: &Arguments, registry: &Registry) -> Result<LoadedExperiment> {
    let working = std::env::current_dir().map_err(|error| Error::unreadable(Path::new("."), error))?;
    let file = disk::normalize(&working.join(arguments.save.as_deref().unwrap_or("time.toml".as_ref())));
    if let Some(save) = arguments.save.as_ref().filter(|_| file.symlink_metadata().is_ok()) {
        return Err(Error::input(format!("{} already exists", save.display())).help("name another file with `--save`"));
    }
    let mut commands = arguments.commands.clone();
    commands.extend((!arguments.words.is_empty()).then(|| quick::shell_line(&arguments.words)));
    let quick = QuickExperiment::new(&commands, &arguments.params)?;
    let request = ExperimentRequest { file: file.clone(), profiles: Vec::new(), sets: arguments.sets.clone() };
    let tree = quick.snapshot(Path::new("")).restore("the experiment", &working)?;
    let mut loaded =
        LoadedExperiment::of(Layers::from_tree(tree, Some(&working), &request, &registry.format())?, registry)?;
    let Some(save) = &arguments.save else { return Ok(loaded) };
    loaded.experiment.grid.list()?.into_iter().try_for_each(|point| loaded.check(point).map(drop))?;

    let folder = file.parent().unwrap_or(&working);
    disk::create_folder(folder)?;
    let folder = folder.canonicalize().map_err(|error| Error::unwritable(folder, error))?;
    let mut saved = quick.snapshot(&disk::relative(&working, &folder));
    quick::apply_sets(&mut saved, &arguments.sets)?;
    disk::write_unless_present(&file, saved.to_toml().as_bytes())?;
    view::say(format!("Wrote {0}. To measure it again: runner run {0}", display_path(save)));
    LoadedExperiment::load(&ExperimentRequest { file, ..ExperimentRequest::default() }, registry)
}
