//! `runner promote`: moves a run's winners into the store.

use std::path::PathBuf;

use crate::backend::Registry;
use crate::cli::common::{display_path, open_run, request_of};
use crate::cli::output::{Format, OutputArguments, parse_folder};
use crate::cli::verdicts::{PairedArguments, TestName};
use crate::cli::{Exit, table, view};
use crate::engine::LoadedExperiment;
use crate::math::stats::SignificanceTest;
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
    #[arg(long, value_name = "DIR", value_parser = parse_folder)]
    out: Option<PathBuf>,
    /// The significance test. The sequential one stops when it can; the others judge 20 rounds
    #[arg(long, value_enum, default_value = "sequential")]
    test: TestName,
    #[command(flatten)]
    paired: PairedArguments,
    #[arg(long, value_enum)]
    format: Option<Format>,
}

pub fn run(arguments: &Arguments, registry: &Registry) -> Result<Exit> {
    let output = OutputArguments::stdout(arguments.format);
    output.format()?;
    let run = open_run(&arguments.run, registry)?;
    let request = request_of(&run);
    let mut loaded =
        LoadedExperiment::load(&request, registry).map_err(|error| error.with_context("the run's experiment"))?;
    let mut store_file = StoreFile::new(&loaded.experiment, arguments.store.as_deref());
    if let Some(out) = &arguments.out {
        store_file.read()?;
        store::copy_store(&arguments.store.clone().unwrap_or_else(|| loaded.experiment.document.site.store()), out)?;
        store_file = StoreFile::new(&loaded.experiment, Some(out));
    }
    // Flags may have narrowed the axes for this run only, so a stored setting that is off them must still be beaten.
    let is_narrowed = !request.sets.is_empty() || !request.profiles.is_empty();
    let promotions =
        promote_winners(&run, &mut loaded, &store_file, arguments.test.into(), &arguments.paired, is_narrowed)?;
    output.table(&table::promotions(&loaded.experiment, &promotions))?;
    let has_failed = |promotion: &Promotion| {
        promotion.decision == Decision::Failed || promotion.judgement.is_some_and(|judgement| judgement.new.is_none())
    };
    Ok(Exit::negative_if(promotions.iter().any(has_failed)))
}

pub fn promote_winners(
    run: &Run,
    loaded: &mut LoadedExperiment,
    store_file: &StoreFile,
    test: SignificanceTest,
    paired: &PairedArguments,
    compares_off_grid: bool,
) -> Result<Vec<Promotion>> {
    let objective = run.layout().objective.as_ref().filter(|objective| {
        loaded.experiment.layout.objective.as_ref() == Some(objective)
            && loaded.experiment.layout.per == run.layout().per
    });
    let objective = objective.ok_or_else(|| {
        Error::input("this run has no winners for the experiment's objective")
            .help("set `objective.minimize` or `objective.maximize`, and run it again")
    })?;
    if loaded.experiment.layout.goal_key() != run.layout().goal_key() {
        return Err(Error::input(
            "the experiment's limits or objectives, or facts that they read, have changed since this run",
        )
        .help("repeat the run with `--resume`, which reuses its samples and chooses its winners again"));
    }
    let folder = || locate::new_folder(&run.folder().join("promotions"), "promotion");
    let (options, progress) = (paired.options(test, objective.better, true), view::Progress::default());
    let promotions = store::promote(run, loaded, store_file, options, compares_off_grid, folder, &progress)?;
    if store_file.path.exists() {
        view::say(format!("The tuned settings are in {}", display_path(&store_file.path)));
    }
    Ok(promotions)
}
