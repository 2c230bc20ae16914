//! `runner run`: measures an experiment and prints its summary.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};
use std::time::Instant;

use crate::backend::Registry;
use crate::cli::against::{Against, AgainstArguments};
use crate::cli::common::{LayerArguments, WhereArgument, display_path, with_resume_help};
use crate::cli::executor::ExecutorArguments;
use crate::cli::output::{self, Format, OutputArguments};
use crate::cli::{Exit, report, table, view};
use crate::config::experiment::{Document, Layers};
use crate::engine::{self, JobCount, LoadedExperiment, LocalJob, RunOptions, host_facts};
use crate::model::{Error, InvocationStart, Result};
use crate::results::journal::{self, Part, Shard};
use crate::results::locate;
use crate::results::run::{self as results, Ranking, Run};
use crate::workflow::published;
use crate::workflow::slurm::JobSpec;

#[derive(clap::Args)]
pub struct Arguments {
    /// The experiment file
    file: PathBuf,
    /// The run's folder; by default a new one under results/runs/
    #[arg(long, value_name = "DIR", value_parser = output::parse_folder)]
    out: Option<PathBuf>,
    /// Continue the run in `--out`, else the file's newest run, measuring only what is missing
    #[arg(long)]
    resume: bool,
    /// With `--resume`, try the points that failed again
    #[arg(long, requires = "resume")]
    retry_failed: bool,
    /// Stop at the first point that fails
    #[arg(long)]
    fail_fast: bool,
    #[command(flatten)]
    layers: LayerArguments,
    #[command(flatten)]
    filter: WhereArgument,
    /// Print the winners, or a study's points, in place of the summary
    #[arg(long, value_enum)]
    format: Option<Format>,
    #[command(flatten)]
    comparing: AgainstArguments,
    /// Measure only the I-th of N shards of the points, counted from 1
    #[arg(long, value_name = "I/N", conflicts_with = "against")]
    shard: Option<Shard>,
    /// Measure N points at a time, each on a GPU or on cores of its own; `auto` takes one job for each GPU
    #[arg(long, value_name = "N", conflicts_with = "against")]
    jobs: Option<JobCount>,
    /// Which of those jobs this process is
    #[arg(long, hide = true)]
    as_job: Option<LocalJob>,
    #[command(flatten)]
    executor: ExecutorArguments,
}

pub fn run(arguments: &Arguments, registry: &Registry) -> Result<Exit> {
    let (job, started) = arguments.as_job.as_ref().map(LocalJob::enter).transpose()?.unzip();
    let started = started.unwrap_or_else(Instant::now);
    if let Some(folder) = job.as_ref().and_then(|job| job.run.clone()) {
        engine::run_as_helper(|relay| {
            let layers = Layers::read(&arguments.layers.request(&arguments.file), &registry.format())?;
            let (mut loaded, options) = load(arguments, job, started, layers, registry)?;
            let options = RunOptions { resume: true, ..options };
            engine::run_part(&mut loaded, &options, Some(&folder), || Ok(folder.clone()), relay)
        });
        return Ok(Exit::Success);
    }
    if matches!(arguments.format, Some(Format::Html | Format::Parquet | Format::T4 | Format::Shell | Format::C)) {
        return Err(Error::input("`run` prints only text tables")
            .help("afterwards, use `runner report RUN` or `runner show RUN --format parquet --out FILE`"));
    }
    let layers = Layers::read(&arguments.layers.request(&arguments.file), &registry.format())?;
    let Document { path: file, site, .. } = layers.clone().resolve(host_facts(false)?)?;
    let existing = existing_folder(arguments, &site.results, &file)?;
    let folder = OnceCell::new();
    let choose_folder = || {
        let chosen = match (existing.clone(), arguments.shard) {
            (Some(existing), _) => Ok(existing),
            (None, Some(shard)) => locate::for_shard(&site.results, &file, shard),
            (None, None) => locate::new_run(&site.results, &file),
        }?;
        Ok(folder.get_or_init(|| chosen).clone())
    };
    let exit = if arguments.executor.is_slurm(existing.as_deref(), arguments.resume)? {
        if arguments.shard.is_some() || arguments.comparing.against.is_some() {
            return Err(Error::input("a run on Slurm takes neither `--shard` nor `--against`")
                .help("call runner from a batch script of your own"));
        }
        let mut spec = JobSpec::of(&layers);
        (spec.condition, spec.fail_fast, spec.retry_failed) =
            (arguments.filter.condition.clone(), arguments.fail_fast, arguments.retry_failed);
        spec.jobs = arguments.jobs;
        let folders = (existing.as_deref(), choose_folder);
        if !arguments.executor.on_slurm(layers, spec, folders, arguments.resume, registry)? {
            return Ok(Exit::Success);
        }
        None
    } else {
        let (loaded, options) = load(arguments, job, started, layers, registry)?;
        measure_here(arguments, loaded, &options, existing.as_deref(), choose_folder, registry).map_err(|error| {
            match folder.get() {
                Some(folder) => with_resume_help(error, folder),
                None => error,
            }
        })?
    };
    let folder = folder.into_inner().unwrap_or_default();
    let exit = exit.map_or_else(|| print_results(&folder, arguments), Ok)?;
    view::say(format!(
        "Done in {}. For every column: runner show {} --wide",
        view::duration(started.elapsed()),
        display_path(&folder)
    ));
    Ok(exit)
}

/// Loads the experiment for this machine, or for one `job` on it.
fn load(
    arguments: &Arguments,
    job: Option<LocalJob>,
    started: Instant,
    layers: Layers,
    registry: &Registry,
) -> Result<(LoadedExperiment, RunOptions)> {
    let host = job.as_ref().map(|job| job.host.clone()).unwrap_or_default();
    let loaded = LoadedExperiment::of(layers.with_assumed_facts(host), registry)?;
    let options = RunOptions {
        resume: arguments.resume,
        fail_fast: arguments.fail_fast,
        retry_failed: arguments.retry_failed,
        part: arguments.shard.map_or(Part::Whole, Part::Shard),
        reads_other_parts: arguments.resume,
        job,
        started,
        ..RunOptions::fresh(loaded.grid_where(arguments.filter.condition.as_deref())?)
    };
    Ok((loaded, options))
}

/// Measures on this machine. With `--against` it also prints the comparison, and returns its result.
fn measure_here(
    arguments: &Arguments,
    mut loaded: LoadedExperiment,
    options: &RunOptions,
    existing: Option<&Path>,
    folder: impl Fn() -> Result<PathBuf>,
    registry: &Registry,
) -> Result<Option<Exit>> {
    let progress = view::Progress::default();
    if let Some(count) = arguments.jobs.filter(|_| options.job.is_none())
        && let Some(first) = LocalJob::first(&loaded.experiment, count, &progress)?
    {
        drop(loaded);
        return Err(first.exec(options.started));
    }
    announce(&loaded);
    if let Some(revision) = &arguments.comparing.against {
        let output = OutputArguments::stdout(arguments.format);
        return Against {
            revision,
            arguments: &arguments.comparing,
            condition: arguments.filter.condition.as_deref(),
            output,
        }
        .run(&mut loaded, options, folder, registry)
        .map(Some);
    }
    engine::run_part(&mut loaded, options, existing, folder, &progress).map(|()| None)
}

/// The run's folder, if `--out` or `--resume` determines it.
fn existing_folder(arguments: &Arguments, results: &Path, file: &Path) -> Result<Option<PathBuf>> {
    let is_same_kind = |start: &InvocationStart| start.against.is_some() == arguments.comparing.against.is_some();
    let Some(out) = &arguments.out else {
        return Ok(arguments.resume.then(|| locate::newest_run(results, file, is_same_kind)).flatten());
    };
    if arguments.resume && journal::first_start(&Part::Whole.journal(out)).is_some_and(|start| !is_same_kind(&start)) {
        let how = if arguments.comparing.against.is_some() { "without" } else { "with" };
        return Err(Error::input(format!("{} was begun {how} `--against`", out.display()))
            .help("resume it in the same way, or choose another `--out`"));
    }
    published::ensure_not_published(out).map(|()| Some(out.clone()))
}

/// Prints which profiles and which device were chosen.
fn announce(loaded: &LoadedExperiment) {
    let document = &loaded.experiment.document;
    if !document.profiles.is_empty() {
        view::say(format!("Profile: {}", view::printable(&document.profiles.join(", "))));
    }
    let layout = &loaded.experiment.layout;
    if let Some((kind, name)) = layout.device("kind").zip(layout.device("name")) {
        view::say(format!("Device: {kind}, {name}"));
    }
}

/// Prints the finished run's summary or table.
fn print_results(folder: &Path, arguments: &Arguments) -> Result<Exit> {
    let (run, format) = (Run::open(folder)?, arguments.format);
    if let Some(shard) = arguments.shard.filter(|_| !run.is_finished()) {
        view::outcomes::without_winner_in_shard(&run, shard)?.iter().for_each(|line| view::say(view::printable(line)));
        results::device_warnings(&run).iter().for_each(|warning| view::warn(warning));
        view::say(
            "This shard is done. With the journals of all shards in one folder, `runner run --resume` holds any finals that are left.",
        );
        return Ok(Exit::negative_if(
            run.layout().objective.is_none() && run.points().iter().any(|point| point.status().is_fault()),
        ));
    }
    if format.is_none_or(|format| format == Format::Table) {
        let summary = report::summary(&run, view::supports_colour(&std::io::stdout()))?;
        output::print(|stdout| stdout.write_all(summary.as_bytes()))?;
    } else {
        let names = view::labels::PointNames::of(&run);
        view::outcomes::without_winner(&run, &names)
            .filter(|_| run.is_tuning())
            .for_each(|line| view::say(view::printable(&line)));
        let table = if run.layout().objective.is_some() { table::best(&run)? } else { table::points(&run)? };
        OutputArguments::stdout(format).table(&table)?;
    }
    results::quality_warnings(&run).iter().for_each(|warning| view::warn(warning));
    Ok(Exit::negative_if(Ranking::of(&run).is_negative() || !run.is_finished()))
}
