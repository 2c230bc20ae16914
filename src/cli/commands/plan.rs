//! `runner plan`: checks experiments and shows what they would measure, or what has changed since a revision.

use std::path::{Path, PathBuf};

use crate::backend::Registry;
use crate::cli::common::{LayerArguments, WhereArgument};
use crate::cli::executor::Executor;
use crate::cli::output::{Format, OutputArguments};
use crate::cli::report::Report;
use crate::cli::table::{Column, DataTable};
use crate::cli::view;
use crate::config::experiment::{Case, Layers};
use crate::config::grid::Grid;
use crate::engine::{LoadedExperiment, RunOptions, RunPlan};
use crate::model::{Bindings, Error, Result};
use crate::workflow::review::Review;
use crate::workflow::slurm::{self, JobPlan};

#[derive(clap::Args)]
pub struct Arguments {
    /// The experiment files
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Print only the number of points
    #[arg(long)]
    count: bool,
    /// Say what has changed since this git revision, reading nothing outside the repository
    #[arg(long, value_name = "REV", conflicts_with_all = ["count", "on", "rejected"])]
    against: Option<String>,
    /// With `slurm`, plan for its nodes, and show the batch scripts and the node-hours
    #[arg(long, value_enum)]
    on: Option<Executor>,
    /// List the points that a constraint or the backend rejects, each with the reason
    #[arg(long, conflicts_with = "count")]
    rejected: bool,
    #[command(flatten)]
    layers: LayerArguments,
    #[command(flatten)]
    filter: WhereArgument,
    #[command(flatten)]
    output: OutputArguments,
}

pub fn run(arguments: &Arguments, registry: &Registry) -> Result<()> {
    let format = arguments.output.format()?;
    if let Some(revision) = &arguments.against {
        return review(arguments, revision, registry);
    }
    let holds_a_number = !matches!(format, Format::Html | Format::Parquet | Format::T4 | Format::Shell | Format::C);
    if arguments.count && arguments.output.out.is_some() && !holds_a_number {
        return Err(Error::input("`--count` prints a bare number, which isn't in this format")
            .help("write it to a `.txt` file"));
    }
    let is_for_slurm = arguments.on == Some(Executor::Slurm);
    let (mut texts, mut tables) = (Vec::new(), Vec::new());
    for file in &arguments.files {
        let layers = Layers::read(&arguments.layers.request(file), &registry.format())?;
        let facts = if is_for_slurm { slurm::guess_facts(&layers)? } else { Bindings::new() };
        if is_for_slurm && facts.is_empty() {
            view::warn(
                "Slurm tells nothing of its nodes here, so the plan is for this machine; `--set host.cores=…` gives theirs",
            );
        }
        let mut loaded = LoadedExperiment::of(layers.with_assumed_facts(facts), registry)?;
        let grid = loaded.grid_where(arguments.filter.condition.as_deref())?;
        if arguments.count {
            texts.push(format!("{}\n", count(&mut loaded, &grid)?));
        } else if arguments.rejected {
            check(&mut loaded, &grid)?;
            let rejections = view::rejections(&loaded.experiment, &grid)?;
            tables.push(with_file_column(rejections, file, arguments.files.len() > 1));
        } else if format == Format::Table {
            let cases = check(&mut loaded, &grid)?;
            let mut text = view::plan(file, &loaded.experiment, &grid, &cases, arguments.output.wide)?;
            if is_for_slurm {
                text += &view::jobs(
                    &JobPlan::new(&mut loaded, &RunOptions::fresh(grid), &[])?,
                    loaded.experiment.document.folder(),
                );
            }
            texts.push(text);
        } else {
            let cases = check(&mut loaded, &grid)?;
            let points = if loaded.experiment.layout.is_search {
                grid.list()?
            } else {
                cases.into_iter().map(|case| case.point).collect()
            };
            tables.push(with_file_column(
                view::candidates(&loaded.experiment, &points),
                file,
                arguments.files.len() > 1,
            ));
        }
        loaded.backend.take_warnings().iter().for_each(|warning| view::warn(warning));
    }
    if tables.is_empty() {
        return arguments.output.text(&texts.join(if arguments.count { "" } else { "\n" }));
    }
    arguments.output.table(&DataTable::stack(&tables))
}

fn review(arguments: &Arguments, revision: &str, registry: &Registry) -> Result<()> {
    let review = |file: &PathBuf| {
        Review::of(&arguments.layers.request(file), revision, arguments.filter.condition.as_deref(), registry)
    };
    let reviews = arguments.files.iter().map(review).collect::<Result<Vec<_>>>()?;
    let is_shared = arguments.output.format()? != Format::Table;
    if arguments.output.report(|| Report::of_reviews(&reviews, revision, is_shared))? {
        return Ok(());
    }
    reviews.iter().flat_map(|review| &review.notes).for_each(|note| view::warn(note));
    let tables: Vec<DataTable> = reviews
        .iter()
        .map(|review| with_file_column(crate::cli::table::changes(review), &review.file, reviews.len() > 1))
        .collect();
    arguments.output.table(&DataTable::stack(&tables))
}

/// Checks the settings of every point that will be measured. For a search, it checks a few example points.
fn check(loaded: &mut LoadedExperiment, grid: &Grid) -> Result<Vec<Case>> {
    let plan = RunPlan::new(&loaded.experiment, grid)?;
    plan.problems
        .into_iter()
        .flat_map(|problem| problem.points)
        .chain(plan.examples)
        .map(|point| loaded.check(point))
        .collect()
}

fn count(loaded: &mut LoadedExperiment, grid: &Grid) -> Result<u128> {
    let counts = grid.counts()?;
    let first = grid.first()?.ok_or_else(|| grid.empty_error(&counts))?;
    loaded.check(first).map(|_| counts.points)
}

fn with_file_column(table: DataTable, file: &Path, among_several: bool) -> DataTable {
    if among_several && table.column("file").is_none() {
        let label = Column::constant("file", &file.to_string_lossy(), table.height());
        return table.edit_columns(|columns| columns.insert(0, label));
    }
    table
}
