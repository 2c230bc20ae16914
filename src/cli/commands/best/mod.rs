//! `runner best`: prints the stored settings, and tunes the problems that have none.

mod pick;

use std::collections::HashSet;
use std::path::PathBuf;

use self::pick::Picker;
use super::promote::promote_winners;
use crate::backend::Registry;
use crate::cli::common::LayerArguments;
use crate::cli::output::{Format, OutputArguments};
use crate::cli::verdicts::PairedArguments;
use crate::cli::view::definitions::Definitions;
use crate::cli::view::labels::PointNames;
use crate::cli::{table, view};
use crate::config::experiment::Experiment;
use crate::engine::{self, LoadedExperiment, RunOptions};
use crate::math::stats::SignificanceTest;
use crate::model::{Bindings, Error, Key, Result, c_text, describe_bindings, list_first};
use crate::results::locate;
use crate::results::run::Run;
use crate::workflow::store::{Lookup, LookupTable, StoreFile, StoredSetting};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    lookup: LookupArguments,
    #[command(flatten)]
    output: OutputArguments,
    /// What the names of a C header's table and lookup function start with; by default the experiment file's name
    #[arg(long, value_parser = parse_identifier)]
    name: Option<String>,
}

pub fn parse_identifier(text: &str) -> Result<String, String> {
    let is_word = text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    is_word.then(|| text.into()).ok_or("use letters, digits and `_`, and start with a letter".into())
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
    /// Pick the best stored setting for which this holds, as in "size < '1 MiB'"; exit 1 if there is none
    #[arg(long = "where", value_name = "EXPR")]
    condition: Option<String>,
    #[command(flatten)]
    layers: LayerArguments,
    #[command(flatten)]
    paired: PairedArguments,
}

impl LookupArguments {
    pub fn load(&self, registry: &Registry) -> Result<LoadedExperiment> {
        LoadedExperiment::load(&self.layers.request(&self.file), registry)
    }

    /// Fails if the answer would be a whole front, for a caller that needs one setting of each problem.
    pub fn ensure_one_setting(&self, experiment: &Experiment) -> Result<()> {
        if !experiment.layout.has_front() || self.condition.is_some() {
            return Ok(());
        }
        Err(Error::input("this experiment has several objectives, so no one setting is best")
            .help("pick one with `--where`; `runner best FILE` lists the front"))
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
        let picker = self.condition.as_deref().map(|text| Picker::new(&loaded.experiment, text)).transpose()?;
        let (mut fronts, mut missing) = look_up(loaded, &store_file, &values, self.force)?;
        check(fronts.len() + missing.len())?;
        if !missing.is_empty() && !self.no_tune {
            tune(loaded, &store_file, &values, &missing, self)?;
            (fronts, missing) = look_up(loaded, &store_file, &values, false)?;
        }
        let Some(picker) = picker else { return Ok((fronts.concat(), missing)) };
        Ok((picker.pick(&loaded.experiment, &fronts)?, missing))
    }
}

pub fn run(arguments: &Arguments, registry: &Registry) -> Result<()> {
    let format = arguments.output.format()?;
    if matches!(format, Format::Html | Format::T4) {
        return Err(
            Error::input("tuned settings can't be written in this format").help("use table, csv, json, shell or c")
        );
    }
    if arguments.name.is_some() && format != Format::C {
        return Err(Error::input("`--name` is for a C header").help("add `--format c`"));
    }
    let mut loaded = arguments.lookup.load(registry)?;
    if matches!(format, Format::Shell | Format::C) {
        arguments.lookup.ensure_one_setting(&loaded.experiment)?;
    }
    let (settings, missing) = arguments.lookup.settings(&mut loaded, |_| Ok(()))?;
    let experiment = &loaded.experiment.clone();
    let define = |Definitions { text, notes }| {
        notes.iter().for_each(|note| view::note(note));
        arguments.output.text(&text)
    };
    // Definitions are written for all problems or for none, because a script would not notice that some are missing.
    match format {
        Format::Shell | Format::C if !missing.is_empty() => {}
        Format::Shell => define(view::shell_variables(experiment, &settings))?,
        Format::C => define(c_header(arguments, &mut loaded, &settings)?)?,
        _ if settings.is_empty() => {}
        _ => arguments.output.table(&table::stored(experiment, &settings))?,
    }
    fail_if_missing(&missing, &arguments.lookup)
}

/// The macros of these settings, and for several problems also a table of all that is stored.
fn c_header(arguments: &Arguments, loaded: &mut LoadedExperiment, settings: &[StoredSetting]) -> Result<Definitions> {
    let (experiment, LookupArguments { file, store, condition, .. }) = (loaded.experiment.clone(), &arguments.lookup);
    // The macros of a single setting have the parameters' own names, which the table's members need.
    if settings.windows(2).all(|pair| experiment.group_of(&pair[0].point) == experiment.group_of(&pair[1].point)) {
        if arguments.name.is_some() {
            return Err(Error::input("`--name` is for the lookup among several problems, and there is one")
                .help("leave out `--name` or `--for`"));
        }
        return Ok(view::c_header(&experiment, settings, None));
    }
    let table = match condition {
        Some(_) => LookupTable::of_picked(&experiment, settings),
        None => {
            LookupTable::of_store(&mut Lookup::new(loaded, &StoreFile::new(&experiment, store.as_deref()))?, settings)?
        }
    };
    let file_name = || c_text::identifier(&file.file_stem().unwrap_or_default().to_string_lossy());
    Ok(view::c_header(&experiment, settings, Some((&table, &arguments.name.clone().unwrap_or_else(file_name)))))
}

/// Fails if any problem has no setting.
pub fn fail_if_missing(missing: &[Bindings], lookup: &LookupArguments) -> Result<()> {
    if missing.is_empty() {
        return Ok(());
    }
    let name =
        |problem: &Bindings| if problem.is_empty() { "this experiment".into() } else { describe_bindings(problem) };
    let which = list_first(1, missing.iter().map(name));
    let error = Error::negative(format!("this machine has no tuned setting, or only a stale one, for {which}"));
    Err(if lookup.no_tune {
        error.help("leave out `--no-tune` to tune it")
    } else {
        error.help("tuning found no setting to store, for the reason given above")
    })
}

/// Returns the stored settings of each problem, and the problems that have none. With `ignores_store`, none has one.
fn look_up(
    loaded: &mut LoadedExperiment,
    store_file: &StoreFile,
    values: &Bindings,
    ignores_store: bool,
) -> Result<(Vec<Vec<StoredSetting>>, Vec<Bindings>)> {
    let mut lookup = Lookup::new(loaded, store_file)?;
    let (mut settings, mut missing) = (Vec::new(), Vec::new());
    for problem in lookup.problems(values)? {
        let found = lookup.find(&problem)?;
        if found.is_empty() || ignores_store { missing.push(problem) } else { settings.push(found) }
    }
    Ok((settings, missing))
}

fn tune(
    loaded: &mut LoadedExperiment,
    store_file: &StoreFile,
    values: &Bindings,
    problems: &[Bindings],
    LookupArguments { store, paired, .. }: &LookupArguments,
) -> Result<()> {
    // A setting that is shared across problems is tuned on all of them, whichever was asked for.
    let lookup = Lookup::new(loaded, store_file)?;
    let groups = problems.iter().map(|problem| lookup.group_of(problem)).collect::<Result<Vec<_>>>()?;
    let problems: HashSet<Key> = groups.iter().flatten().map(Key::of).collect();
    view::say(format!("Tuning {} first", view::count(problems.len() as u64, "problem")));
    let grid = loaded.experiment.grid.pinned(&loaded.experiment.layout.group_of(values));
    let options = RunOptions { only_problems: Some(problems), store: store.clone(), ..RunOptions::fresh(grid) };
    let document = loaded.experiment.document.clone();
    let mut folder = PathBuf::new();
    let new_folder = || locate::new_run(&document.site.results, &document.path).inspect(|made| folder.clone_from(made));
    engine::run(loaded, &options, new_folder, &view::Progress::default())?;
    let run = Run::open(&folder)?;
    view::outcomes::without_winner(&run, &PointNames::of(&run)).for_each(|line| view::say(view::printable(&line)));
    let promotions = promote_winners(&run, loaded, store_file, SignificanceTest::Sequential, paired, false)?;
    view::say(view::text_table(&table::promotions(&loaded.experiment, &promotions), false));
    Ok(())
}
