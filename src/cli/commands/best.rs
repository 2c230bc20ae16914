use std::path::PathBuf;

use super::promote::into_store;
use crate::backend::Registry;
use crate::cli::common::LayerArguments;
use crate::cli::output::{Format, OutputArguments};
use crate::cli::verdicts::PairedArguments;
use crate::cli::{table, view};
use crate::config::document::parse_assignment;
use crate::engine::{self, LoadedExperiment, Options};
use crate::math::stats::Test;
use crate::model::{Bindings, Error, Key, Result, describe_bindings};
use crate::results::locate;
use crate::results::run::Run;
use crate::workflow::store::{Answer, Lookup, StoreFile};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    question: Question,
    #[command(flatten)]
    output: OutputArguments,
}

/// Which tuned settings are wanted.
#[derive(clap::Args)]
pub struct Question {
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
    duel: PairedArguments,
}

impl Question {
    pub fn subject(&self, registry: &Registry) -> Result<LoadedExperiment> {
        LoadedExperiment::load(&self.layers.request(&self.file), registry)
    }

    /// The answers, and the problems that have none. `check` is told how many there are, before any is tuned.
    pub fn answer(
        &self,
        subject: &mut LoadedExperiment,
        check: impl FnOnce(usize) -> Result<()>,
    ) -> Result<(Vec<Answer>, Vec<Bindings>)> {
        let shelf = StoreFile::new(&subject.experiment, self.store.as_deref());
        let values = self.values.iter().map(|text| assignment(text)).collect::<Result<Bindings>>()?;
        if values.len() < self.values.len() {
            return Err(
                Error::input("`--for` gives a parameter twice").help("ask for one value, or leave it out to get all")
            );
        }
        let (answers, lacking) = look_up(subject, &shelf, &values, self.force)?;
        check(answers.len() + lacking.len())?;
        if lacking.is_empty() || self.no_tune {
            return Ok((answers, lacking));
        }
        tune(subject, &shelf, &values, &lacking, &self.duel)?;
        look_up(subject, &shelf, &values, false)
    }
}

pub fn run(arguments: &Arguments, registry: &Registry) -> Result<()> {
    let format = arguments.output.format()?;
    let mut subject = arguments.question.subject(registry)?;
    let (answers, lacking) = arguments.question.answer(&mut subject, |_| Ok(()))?;
    let experiment = &subject.experiment;
    // A script that reads only some of its settings would go on with the wrong ones.
    match format {
        Format::Shell | Format::C if !lacking.is_empty() => {}
        Format::Shell => {
            arguments.output.emit(|output| output.write_all(view::shell_variables(experiment, &answers).as_bytes()))?
        }
        Format::C => {
            arguments.output.emit(|output| output.write_all(view::c_header(experiment, &answers).as_bytes()))?
        }
        _ if answers.is_empty() => {}
        _ => arguments.output.table(&table::stored(experiment, &answers))?,
    }
    lament(&lacking, &arguments.question)
}

/// Fails if any problem has no answer.
pub fn lament(lacking: &[Bindings], question: &Question) -> Result<()> {
    let Some(first) = lacking.first() else { return Ok(()) };
    let which = if first.is_empty() { "this experiment".into() } else { describe_bindings(first) };
    let others = if lacking.len() > 1 { format!(" and {} more", lacking.len() - 1) } else { String::new() };
    let error = Error::negative(format!("this machine has no tuned setting, or only a stale one, for {which}{others}"));
    Err(if question.no_tune {
        error.help("leave out `--no-tune` to tune it")
    } else {
        error.help("no point of it could be measured")
    })
}

fn assignment(text: &str) -> Result<(String, crate::Value)> {
    let (name, value) = text
        .split_once('=')
        .ok_or_else(|| Error::input(format!("`--for {text}` has no `=`")).help("write it like `--for n=1024`"))?;
    Ok((name.trim().into(), parse_assignment("--for", "value", value)?.nearest("value").to_value()))
}

/// The answers, and the problems that have none.
fn look_up(
    subject: &mut LoadedExperiment,
    shelf: &StoreFile,
    values: &Bindings,
    distrust: bool,
) -> Result<(Vec<Answer>, Vec<Bindings>)> {
    let mut lookup = Lookup::new(subject, shelf)?;
    let (mut answers, mut lacking) = (Vec::new(), Vec::new());
    for problem in lookup.problems(values)? {
        match lookup.find(&problem)?.filter(|_| !distrust) {
            Some(answer) => answers.push(answer),
            None => lacking.push(problem),
        }
    }
    Ok((answers, lacking))
}

fn tune(
    subject: &mut LoadedExperiment,
    shelf: &StoreFile,
    values: &Bindings,
    problems: &[Bindings],
    duel: &PairedArguments,
) -> Result<()> {
    view::say(format!("Tuning {} first", view::count(problems.len() as u64, "problem")));
    let options = Options {
        only: Some(problems.iter().map(Key::of).collect()),
        ..Options::fresh(subject.experiment.grid.pinned(values))
    };
    let document = subject.experiment.document.clone();
    let mut folder = PathBuf::new();
    let new_folder = || locate::new_run(&document.site.results, &document.path).inspect(|made| folder.clone_from(made));
    engine::run(subject, &options, new_folder, &view::Progress::default())?;
    let promotions = into_store(&Run::open(&folder)?, subject, shelf, Test::Sequential, duel, false)?;
    view::say(view::text_table(&table::promotions(&subject.experiment, &promotions), false));
    Ok(())
}
