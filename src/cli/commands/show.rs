//! `runner show`: prints a table of a run.

use std::path::PathBuf;

use crate::backend::Registry;
use crate::cli::common::{WhereArgument, open_run, warn_of_newer_claims};
use crate::cli::output::{Format, OutputArguments};
use crate::cli::table::{self, Column, DataTable};
use crate::cli::view::{self, labels::PointNames};
use crate::model::units::Unit;
use crate::model::{Error, Phase, Result};
use crate::results::run::{Claim, Ranking, ReferenceCheck, Run, device_warnings};
use crate::workflow::slurm::SlurmFolder;

#[derive(clap::Args)]
pub struct Arguments {
    /// A run's folder, or an experiment file for its newest run
    run: PathBuf,
    /// A row for each winner, or each setting of the Pareto front, from the finalists' fresh samples
    #[arg(long, group = "rows")]
    best: bool,
    /// A row for each sample, in the order taken
    #[arg(long, group = "rows")]
    samples: bool,
    /// A row for each claim, with its verdict
    #[arg(long, group = "rows")]
    claims: bool,
    /// A row for each reference figure, beside the measured one
    #[arg(long, group = "rows")]
    reference: bool,
    /// A row for each point within the limits that no other beats on all of these metrics
    #[arg(long, group = "rows", value_name = "M,M", value_delimiter = ',')]
    pareto: Vec<String>,
    /// Show only these columns, in this order. In a table, Markdown or LaTeX, a metric comes with its interval
    #[arg(long, value_name = "C,C", value_delimiter = ',')]
    columns: Vec<String>,
    #[command(flatten)]
    filter: WhereArgument,
    #[command(flatten)]
    output: OutputArguments,
}

pub fn run(arguments: &Arguments, registry: &Registry) -> Result<()> {
    let format = arguments.output.format()?;
    if format == Format::T4 && !arguments.columns.is_empty() {
        return Err(Error::input("T4 has fixed fields, so `--columns` doesn't apply").help("use `--format json`"));
    }
    let run = open_run(&arguments.run, registry)?;
    let of_jobs = SlurmFolder::of(run.folder()).warnings();
    of_jobs.iter().chain(&device_warnings(&run)).for_each(|warning| view::warn(warning));
    if arguments.claims || arguments.reference {
        warn_of_newer_claims(&run, registry);
    }
    let table = match arguments {
        Arguments { best: true, .. } if run.layout().objective.is_none() => {
            return Err(Error::input("this run is a study, so it has no winners")
                .help("set `objective.minimize` or `objective.maximize`, or use `--pareto`"));
        }
        Arguments { best: true, .. } => {
            view::outcomes::without_winner(&run, &PointNames::of(&run))
                .for_each(|line| view::say(view::printable(&line)));
            table::best(&run)?
        }
        Arguments { claims: true, .. } => {
            table::claims(&Claim::all(&run).iter().collect::<Vec<_>>(), crate::cli::report::describe_evidence)
        }
        Arguments { reference: true, .. } => table::reference_checks(&run, &ReferenceCheck::all(&run)),
        Arguments { samples: true, .. } => table::samples(&run, arguments.filter.condition.is_some(), None),
        _ => table::points(&run)?,
    };
    let kept = arguments
        .filter
        .condition
        .as_ref()
        .map(|condition| table::rows_where(&table, condition, run.layout()))
        .transpose()?;
    let are_points = !(arguments.best || arguments.samples || arguments.claims || arguments.reference)
        && arguments.pareto.is_empty();
    if format == Format::T4 && are_points {
        let points = kept.unwrap_or_else(|| (0..table.height() as u32).collect());
        return arguments
            .output
            .emit(|output| writeln!(output, "{}", view::t4(&run, points.iter().map(|point| *point as usize))));
    }
    let table = match kept {
        _ if !arguments.pareto.is_empty() => pareto_front(&run, table, kept, &arguments.pareto)?,
        Some(rows) if arguments.samples => {
            drop(table);
            table::samples(&run, false, Some(&rows))
        }
        Some(rows) => table.take(&rows),
        None => table,
    };
    let table = match &arguments.columns[..] {
        [] => table,
        names => table::select_columns(&table, names, arguments.output.is_summary()?)?,
    };
    let is_csv = matches!(format, Format::Csv | Format::Spreadsheet);
    arguments.output.table(&if arguments.samples && is_csv { with_unit_columns(table) } else { table })
}

/// Adds a column such as `time_unit` for each metric whose unit has a prefix, since `compare` and the replay backend
/// read these files back.
fn with_unit_columns(table: DataTable) -> DataTable {
    let height = table.height();
    let unit_column = |metric: &Column| {
        let (text, unit) = metric.unit.as_deref().map(|text| (text, Unit::parse(text)))?;
        let has_prefix = unit.factor != 1.0 && (unit.is_known() || unit.is_rate());
        has_prefix.then(|| Column::constant(&format!("{}_unit", metric.name), text, height))
    };
    table.edit_columns(|columns| {
        let units: Vec<Column> = columns.iter().filter_map(unit_column).collect();
        columns.extend(units);
    })
}

fn pareto_front(run: &Run, table: DataTable, kept: Option<Vec<u32>>, names: &[String]) -> Result<DataTable> {
    let metrics = names.iter().map(|name| run.metric(name.trim())).collect::<Result<Vec<_>>>()?;
    let mut points: Vec<usize> =
        kept.map_or_else(|| (0..table.height()).collect(), |rows| rows.iter().map(|row| *row as usize).collect());
    points.retain(|point| Ranking::of(run).feasible(*point, Phase::Explore) != Some(false));
    let table = table.edit_columns(|columns| {
        columns
            .iter_mut()
            .filter(|column| names.contains(&column.name))
            .for_each(|column| column.role = table::Role::Estimate);
        // A varying parameter is shown even if all points of the front have the same value.
        run.varying().into_iter().for_each(|slot| columns[slot].role = table::Role::Plain);
    });
    Ok(table
        .take(&Ranking::of(run).pareto(&points, &metrics).into_iter().map(|point| point as u32).collect::<Vec<_>>()))
}
