//! `runner best`: prints the stored settings, and tunes the problems that have none.

use std::path::PathBuf;

use super::promote::promote_winners;
use crate::backend::Registry;
use crate::cli::common::LayerArguments;
use crate::cli::output::{Format, OutputArguments};
use crate::cli::verdicts::PairedArguments;
use crate::cli::view::definitions::Definitions;
use crate::cli::view::labels::PointNames;
use crate::cli::{table, view};
use crate::engine::{self, LoadedExperiment, RunOptions};
use crate::math::stats::SignificanceTest;
use crate::model::{Bindings, Error, Key, Result, describe_bindings};
use crate::results::locate;
use crate::results::run::{Ranking, Run};
use crate::workflow::store::{Lookup, StoreFile, StoredSetting};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    lookup: LookupArguments,
    #[command(flatten)]
    output: OutputArguments,
}

/// Selects tuned settings, for `best` and `export`.
#[derive(clap::Args)]
pub struct LookupArguments {
    /// The experiment file
    file: PathBuf,
    /// A parameter that names the problem. Its value need not be on the axis
    #[arg(long = "for", value_name = "KEY=VALUE")]
    values: Vec<String>,
    /// The store; results/tuned by default
    #[arg(long, value_name = "DIR")]
    store: Option<PathBuf>,
    /// Never tune: exit 1 if a problem has no entry, or a stale one
    #[arg(long)]
    no_tune: bool,
    /// Tune again, whatever is stored
    #[arg(long, conflicts_with = "no_tune")]
    force: bool,
    #[command(flatten)]
    layers: LayerArguments,
    #[command(flatten)]
    paired: PairedArguments,
}

impl LookupArguments {
    pub fn load(&self, registry: &Registry) -> Result<LoadedExperiment> {
        LoadedExperiment::load(&self.layers.request(&self.file), registry)
    }

    /// Returns the settings, and the problems that have none. `check` gets the number of problems before any is tuned.
    pub fn settings(
        &self,
        loaded: &mut LoadedExperiment,
        check: impl FnOnce(usize) -> Result<()>,
    ) -> Result<(Vec<StoredSetting>, Vec<Bindings>)> {
        let store_file = StoreFile::new(&loaded.experiment, self.store.as_deref());
        let read = |text: &String| loaded.experiment.grid.read_assignment("--for", text);
        let values = self.values.iter().map(read).collect::<Result<Bindings>>()?;
        if values.len() < self.values.len() {
            return Err(
                Error::input("`--for` gives a parameter twice").help("ask for one value, or leave it out to get all")
            );
        }
        let (settings, missing) = look_up(loaded, &store_file, &values, self.force)?;
        check(settings.len() + missing.len())?;
        if missing.is_empty() || self.no_tune {
            return Ok((settings, missing));
        }
        tune(loaded, &store_file, &values, &missing, &self.paired)?;
        look_up(loaded, &store_file, &values, false)
    }
}

pub fn run(arguments: &Arguments, registry: &Registry) -> Result<()> {
    let format = arguments.output.format()?;
    let mut loaded = arguments.lookup.load(registry)?;
    let (settings, missing) = arguments.lookup.settings(&mut loaded, |_| Ok(()))?;
    let experiment = &loaded.experiment;
    let define = |Definitions { text, notes }| {
        notes.iter().for_each(|note| view::note(note));
        arguments.output.text(&text)
    };
    // Definitions are written for all problems or for none, because a script would not notice that some are missing.
    match format {
        Format::Shell | Format::C if !missing.is_empty() => {}
        Format::Shell => define(view::shell_variables(experiment, &settings))?,
        Format::C => define(view::c_header(experiment, &settings))?,
        _ if settings.is_empty() => {}
        _ => arguments.output.table(&table::stored(experiment, &settings))?,
    }
    fail_if_missing(&missing, &arguments.lookup)
}

/// Fails if any problem has no setting.
pub fn fail_if_missing(missing: &[Bindings], lookup: &LookupArguments) -> Result<()> {
    let Some(first) = missing.first() else { return Ok(()) };
    let which = if first.is_empty() { "this experiment".into() } else { describe_bindings(first) };
    let others = if missing.len() > 1 { format!(" and {} more", missing.len() - 1) } else { String::new() };
    let error = Error::negative(format!("this machine has no tuned setting, or only a stale one, for {which}{others}"));
    Err(if lookup.no_tune {
        error.help("leave out `--no-tune` to tune it")
    } else {
        error.help("tuning found no setting to store, for the reason given above")
    })
}

/// Returns the stored settings, and the problems that have none. With `ignores_store`, none has one.
fn look_up(
    loaded: &mut LoadedExperiment,
    store_file: &StoreFile,
    values: &Bindings,
    ignores_store: bool,
) -> Result<(Vec<StoredSetting>, Vec<Bindings>)> {
    let mut lookup = Lookup::new(loaded, store_file)?;
    let (mut settings, mut missing) = (Vec::new(), Vec::new());
    for problem in lookup.problems(values)? {
        match lookup.find(&problem)?.filter(|_| !ignores_store) {
            Some(setting) => settings.push(setting),
            None => missing.push(problem),
        }
    }
    Ok((settings, missing))
}

fn tune(
    loaded: &mut LoadedExperiment,
    store_file: &StoreFile,
    values: &Bindings,
    problems: &[Bindings],
    paired: &PairedArguments,
) -> Result<()> {
    view::say(format!("Tuning {} first", view::count(problems.len() as u64, "problem")));
    let options = RunOptions {
        only_problems: Some(problems.iter().map(Key::of).collect()),
        ..RunOptions::fresh(loaded.experiment.grid.pinned(values))
    };
    let document = loaded.experiment.document.clone();
    let mut folder = PathBuf::new();
    let new_folder = || locate::new_run(&document.site.results, &document.path).inspect(|made| folder.clone_from(made));
    engine::run(loaded, &options, new_folder, &view::Progress::default())?;
    let run = Run::open(&folder)?;
    let labels = PointNames::of(&run).labels;
    for problem in run.problems().iter().filter(|problem| Ranking::of(&run).leader(problem).is_none()) {
        view::say(view::printable(&view::outcomes::no_winner(&run, problem, &labels)));
    }
    let promotions = promote_winners(&run, loaded, store_file, SignificanceTest::Sequential, paired, false)?;
    view::say(view::text_table(&table::promotions(&loaded.experiment, &promotions), false));
    Ok(())
}
