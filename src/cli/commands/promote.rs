use std::path::PathBuf;

use crate::backend::Registry;
use crate::cli::common::{open_run, shown};
use crate::cli::output::{Format, OutputArguments};
use crate::cli::verdicts::{PairedArguments, TestName};
use crate::cli::{Answer, table, view};
use crate::config::experiment::Request;
use crate::engine::LoadedExperiment;
use crate::math::stats::Test;
use crate::model::{Error, Result};
use crate::results::locate;
use crate::results::run::Run;
use crate::workflow::store::{self, Decision, Promotion, StoreFile};

#[derive(clap::Args)]
pub struct Arguments {
    /// A run's folder, or an experiment file for its newest run
    run: PathBuf,
    /// The store; results/tuned by default
    #[arg(long, value_name = "DIR")]
    store: Option<PathBuf>,
    /// Leave the store as it is, and write a merged copy here
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// The other two judge 20 rounds
    #[arg(long, value_enum, default_value = "sequential")]
    test: TestName,
    #[command(flatten)]
    duel: PairedArguments,
    #[arg(long, value_enum)]
    format: Option<Format>,
}

pub fn run(arguments: &Arguments, registry: &Registry) -> Result<Answer> {
    let output = OutputArguments { format: arguments.format, ..OutputArguments::default() };
    output.format()?;
    let run = open_run(&arguments.run, registry)?;
    let request = Request {
        file: run.folder().join(&run.start().file),
        profiles: run.start().profiles.clone(),
        sets: run.start().sets.clone(),
    };
    let mut subject =
        LoadedExperiment::load(&request, registry).map_err(|error| error.within("the run's experiment"))?;
    let mut shelf = StoreFile::new(&subject.experiment, arguments.store.as_deref());
    if let Some(out) = &arguments.out {
        shelf.read()?;
        store::copy_store(&arguments.store.clone().unwrap_or_else(|| subject.experiment.document.site.store()), out)?;
        shelf = StoreFile::new(&subject.experiment, Some(out));
    }
    // The command line may have narrowed the axes for this run alone.
    let is_narrowed = !request.sets.is_empty() || !request.profiles.is_empty();
    let promotions = into_store(&run, &mut subject, &shelf, arguments.test.into(), &arguments.duel, is_narrowed)?;
    output.table(&table::promotions(&subject.experiment, &promotions))?;
    let has_failed = |promotion: &Promotion| {
        promotion.decision == Decision::Failed || promotion.judgement.is_some_and(|judgement| judgement.new.is_none())
    };
    Ok(Answer::negative_if(promotions.iter().any(has_failed)))
}

pub fn into_store(
    run: &Run,
    subject: &mut LoadedExperiment,
    shelf: &StoreFile,
    test: Test,
    duel: &PairedArguments,
    defends_off_the_axes: bool,
) -> Result<Vec<Promotion>> {
    let goal = run.layout().goal.as_ref().filter(|goal| {
        subject.experiment.layout.goal.as_ref() == Some(goal) && subject.experiment.layout.per == run.layout().per
    });
    let goal = goal.ok_or_else(|| {
        Error::input("this run has no winners for the experiment's objective")
            .help("set `objective.minimize` or `objective.maximize`, and run it again")
    })?;
    let folder = || locate::new_folder(&run.folder().join("promotions"), "promotion");
    let promotions = store::promote(
        run,
        subject,
        shelf,
        duel.terms(test, goal.better, true),
        defends_off_the_axes,
        folder,
        &view::Progress::default(),
    )?;
    if shelf.path.exists() {
        view::say(format!("The tuned settings are in {}", shown(&shelf.path)));
    }
    Ok(promotions)
}
