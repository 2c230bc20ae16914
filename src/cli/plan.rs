use std::path::{Path, PathBuf};

use super::common::{LayerArguments, WhereArgument};
use super::output::{Format, OutputArguments};
use crate::backend::Registry;
use crate::engine::{Plan, Subject};
use crate::error::Result;
use crate::experiment::Case;
use crate::grid::Grid;
use crate::table::{self, Column, Table};
use crate::view;

#[derive(clap::Args)]
pub struct Arguments {
    /// The experiment files
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Print only the number of points
    #[arg(long)]
    count: bool,
    #[command(flatten)]
    layers: LayerArguments,
    #[command(flatten)]
    filter: WhereArgument,
    #[command(flatten)]
    output: OutputArguments,
}

pub fn run(arguments: &Arguments, registry: &Registry) -> Result<()> {
    let format = arguments.output.format()?;
    let (mut texts, mut tables) = (Vec::new(), Vec::new());
    for file in &arguments.files {
        let mut subject = Subject::load(&arguments.layers.request(file), registry)?;
        let grid = subject.grid_where(arguments.filter.condition.as_deref())?;
        if arguments.count {
            texts.push(format!("{}\n", count(&mut subject, &grid)?));
        } else if format == Format::Table {
            let cases = check(&mut subject, &grid)?;
            texts.push(view::plan(file, &subject.experiment, &grid, &cases, arguments.output.wide)?);
        } else {
            let cases = check(&mut subject, &grid)?;
            let points = if subject.experiment.layout.is_search {
                grid.list()?
            } else {
                cases.into_iter().map(|case| case.point).collect()
            };
            tables.push(labelled(table::grid(&subject.experiment.layout, &points), file, arguments.files.len() > 1));
        }
        subject.backend.take_warnings().iter().for_each(|warning| view::warn(warning));
    }
    if tables.is_empty() {
        return arguments
            .output
            .emit(|output| output.write_all(texts.join(if arguments.count { "" } else { "\n" }).as_bytes()));
    }
    arguments.output.table(&Table::stack(&tables.iter().collect::<Vec<_>>()))
}

/// Checks the settings of every point that is known to be measured, and of examples for a search.
fn check(subject: &mut Subject, grid: &Grid) -> Result<Vec<Case>> {
    let plan = Plan::new(&subject.experiment, grid)?;
    plan.problems
        .into_iter()
        .flat_map(|problem| problem.points)
        .chain(plan.examples)
        .map(|point| subject.check(point))
        .collect()
}

fn count(subject: &mut Subject, grid: &Grid) -> Result<u128> {
    let census = grid.census()?;
    let first = grid.first()?.ok_or_else(|| grid.explain_emptiness(&census))?;
    subject.check(first).map(|_| census.points)
}

fn labelled(mut table: Table, file: &Path, among_several: bool) -> Table {
    if among_several && table.column("file").is_none() {
        let name = file.to_string_lossy();
        table.columns.insert(0, Column::values("file", (0..table.height).map(|_| Some(&*name))));
    }
    table
}
