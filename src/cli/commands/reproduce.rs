//! `runner reproduce`: measures a published folder again and compares the results.

use std::path::{Path, PathBuf};

use crate::backend::Registry;
use crate::cli::common::{LayerArguments, display_path, with_resume_help};
use crate::cli::executor::ExecutorArguments;
use crate::cli::output::{Format, OutputArguments, parse_folder};
use crate::cli::report::Report;
use crate::cli::table::{self, DataTable};
use crate::cli::{Exit, view};
use crate::config::experiment::{Layers, Site};
use crate::engine::{self, LoadedExperiment, RunOptions};
use crate::host::allowlist::ReadAllowlist;
use crate::host::temporary::Temporary;
use crate::host::{disk, machine};
use crate::model::{Bindings, Error, InvocationStart, Result, list_first};
use crate::results::run::{Run, cores_per_job};
use crate::results::{journal, locate};
use crate::workflow::published::{self, PublishedFolder, Rerun};
use crate::workflow::slurm::JobSpec;

/// How many lines of commands are shown with `--yes`. Without it, all are.
const MAX_PREVIEW_LINES: usize = 12;
/// The file in a reproduction's folder that holds the path of the published folder.
const SOURCE_FILE: &str = "reproduces.txt";

#[derive(clap::Args)]
pub struct Arguments {
    /// A folder that `publish` wrote
    #[arg(value_name = "DIR")]
    published: PathBuf,
    /// The new run's folder; by default a new one under results/runs/
    #[arg(long, value_name = "DIR", value_parser = parse_folder)]
    out: Option<PathBuf>,
    /// Run the commands without asking
    #[arg(long, short)]
    yes: bool,
    /// Measure every point that a search visited, and not only its winners and baselines
    #[arg(long, alias = "everything")]
    all: bool,
    /// Continue the reproduction in `--out`, else the newest one of DIR
    #[arg(long)]
    resume: bool,
    /// Where to find the files that were published only by their hash
    #[arg(long, value_name = "DIR")]
    inputs: Option<PathBuf>,
    #[command(flatten)]
    layers: LayerArguments,
    #[command(flatten)]
    executor: ExecutorArguments,
    /// A row for each figure and claim, or a report
    #[arg(long, value_enum)]
    format: Option<Format>,
}

pub fn run(arguments: &Arguments, registry: &Registry) -> Result<Exit> {
    if matches!(arguments.format, Some(Format::Parquet | Format::T4 | Format::Shell | Format::C)) {
        return Err(Error::input("`reproduce` prints only text").help("use `--format json` or `--format csv`"));
    }
    let published = PublishedFolder::open(&arguments.published)?;
    let old = Run::open(&published.folder)?;
    let rerun = Rerun::new(
        &published,
        &old,
        arguments.layers.request(Path::new("")),
        arguments.all,
        arguments.inputs.as_deref(),
    )?;
    let results = Site::for_folder(&std::env::current_dir().unwrap_or_default())?.results;
    let name = PathBuf::from(format!(
        "reproduce-{}.toml",
        Path::new(&published.manifest.experiment).file_stem().unwrap_or_default().display()
    ));
    let source = published.folder.canonicalize().map_err(|error| Error::unreadable(&published.folder, error))?;
    let source = source.as_os_str().as_encoded_bytes();
    let is_of_source = |folder: &PathBuf| std::fs::read(folder.join(SOURCE_FILE)).is_ok_and(|path| path == source);
    let newest = || locate::named_after(&results, &name).into_iter().rfind(is_of_source);
    let existing = arguments.out.clone().or_else(|| arguments.resume.then(newest).flatten());
    let is_slurm = arguments.executor.is_slurm(existing.as_deref(), arguments.resume)?;
    if let Some(out) = &arguments.out {
        check_out(out, &published.folder, arguments.resume)?;
    }
    preview(&rerun, arguments.yes, is_slurm, registry)?;

    let folder = existing.map_or_else(|| locate::new_run(&results, &name), Ok)?;
    disk::write(&folder.join(SOURCE_FILE), source)?;
    let unpacked = rerun.unpack(&folder, registry)?;
    let host_overrides = host_overrides(&unpacked.layers);
    if is_slurm {
        let mut spec = JobSpec::of(&unpacked.layers);
        spec.points = unpacked.points;
        let folders = (Some(folder.as_path()), || Ok(folder.clone()));
        if !arguments.executor.on_slurm(unpacked.layers, spec, folders, arguments.resume, registry)? {
            view::say(format!(
                "For the verdicts, repeat this command with `--out {} --resume` and without `--detach`.",
                display_path(&folder)
            ));
            return Ok(Exit::Success);
        }
    } else {
        let mut loaded = LoadedExperiment::of(unpacked.layers, registry)?;
        let options = RunOptions {
            points: unpacked.points,
            resume: arguments.resume,
            ..RunOptions::fresh(loaded.experiment.grid.clone())
        };
        engine::run(&mut loaded, &options, || Ok(folder.clone()), &view::Progress::default())
            .map_err(|error| with_resume_help(error, &folder))?;
    }

    let new = Run::open(&folder)?;
    crate::results::run::quality_warnings(&new).iter().for_each(|warning| view::warn(warning));
    let reproduction = rerun.compare(&new, &host_overrides, &unpacked.identity);
    let output = OutputArguments::stdout(arguments.format);
    if !output.report(|| Report::of_reproduction(&old, &reproduction))? {
        let figures = table::reproduced_figures(&old, &reproduction.figures.iter().collect::<Vec<_>>());
        output.table(&DataTable::stack([
            &figures,
            &table::reproduced_claims(&reproduction, crate::cli::report::describe_evidence),
        ]))?;
        let (answer, remarks) = reproduction.conclusion();
        view::say(format!("{answer} {}", remarks.join(" ")));
    }
    view::say(format!("The new run is in {}", display_path(&folder)));
    Ok(Exit::negative_if(reproduction.is_negative()))
}

fn check_out(out: &Path, published: &Path, resume: bool) -> Result<()> {
    let real =
        std::path::absolute(out).ok().and_then(|out| out.ancestors().find_map(|above| above.canonicalize().ok()));
    real.iter().flat_map(|real| real.ancestors()).try_for_each(published::ensure_not_published)?;
    let is_taken = !journal::files_in(out).is_empty() || (out.join("files").exists() && !out.join("slurm").exists());
    if is_taken && !resume {
        return Err(Error::input(format!("{} already holds a run", out.display()))
            .help(format!("continue reproducing {} with `--resume`, or choose another `--out`", published.display())));
    }
    Ok(())
}

/// Shows what would run and how this machine differs, and asks for consent.
fn preview(rerun: &Rerun<'_>, has_consent: bool, is_slurm: bool, registry: &Registry) -> Result<()> {
    let scratch =
        Temporary::folder_in(&std::env::temp_dir()).map_err(|error| Error::unwritable(&std::env::temp_dir(), error))?;
    let unpacked = rerun.unpack(scratch.path(), registry)?;
    let host_overrides = host_overrides(&unpacked.layers);
    let _allowlist = ReadAllowlist::restrict_to(&unpacked.folders);
    let mut loaded = LoadedExperiment::of(unpacked.layers, registry)?;
    let plan = RunOptions { points: unpacked.points, ..RunOptions::fresh(loaded.experiment.grid.clone()) }
        .plan(&loaded.experiment)?;
    let points = plan.problems.into_iter().flat_map(|problem| problem.points).chain(plan.examples);
    let cases = points.map(|point| loaded.check(point)).collect::<Result<Vec<_>>>()?;
    let text =
        view::commands(&cases, &rerun.published.manifest, if has_consent { MAX_PREVIEW_LINES } else { usize::MAX })?;
    view::say(
        unpacked.identity.mark(&text).replace(published::PROJECT_MARK, "<files>").replace(published::HOME_MARK, "~"),
    );
    if !is_slurm {
        let here = InvocationStart {
            machine: machine().clone(),
            layout: loaded.experiment.layout.clone(),
            tools: Default::default(),
            ..rerun.run.start().clone()
        };
        let differences = rerun.differences(&here, &[], &host_overrides, &unpacked.identity);
        view::say(if differences.is_empty() {
            "This machine is like the published one."
        } else {
            "This machine differs from the published one:"
        });
        differences
            .iter()
            .for_each(|(what, then, now)| view::say(view::printable(&format!("  {what}: {then} → {now}"))));
        if let Some(cores) = cores_per_job(rerun.run).filter(|cores| *cores < machine().cores) {
            let devices = rerun.run.samples().devices.iter().filter(|device| !device.is_empty());
            view::say(view::printable(&format!(
                "The published run used `--jobs`, and each job had {} ({}). To compare figures, keep to the cores of \
                 one job: taskset -c LIST runner reproduce …",
                view::count(cores as u64, "core"),
                list_first(2, Vec::from_iter(devices).into_iter())
            )));
        }
    }
    if has_consent {
        return Ok(());
    }
    view::say("These commands, and the files that they run, can do whatever you can. Run them? [y/N]");
    let mut answer = String::new();
    drop(std::io::stdin().read_line(&mut answer));
    match answer.trim().to_lowercase().as_str() {
        "y" | "yes" => Ok(()),
        _ => Err(Error::input("nothing was run").help("answer `y`, or add `--yes`, once you trust the commands")),
    }
}

/// The facts about this machine that `--set host.…` overrides.
fn host_overrides(layers: &Layers) -> Bindings {
    ["cpu", "cores", "name"].into_iter().filter_map(|fact| Some((fact.into(), layers.fact_override(fact)?))).collect()
}
