//! `runner query`: answers SQL over one or more runs.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

use crate::backend::Registry;
use crate::cli::common::open_run;
use crate::cli::output::OutputArguments;
use crate::cli::table::{self, Column, DataTable};
use crate::cli::view;
use crate::model::Result;
use crate::model::units::Unit;

#[derive(clap::Args)]
pub struct Arguments {
    /// A query, such as "select * from points order by time limit 5"
    sql: String,
    /// Runs' folders or experiment files. With several, the column `run` tells them apart
    #[arg(required = true, value_name = "RUN")]
    runs: Vec<PathBuf>,
    #[command(flatten)]
    output: OutputArguments,
}

pub fn run(arguments: &Arguments, registry: &Registry) -> Result<()> {
    arguments.output.format()?;
    let mentions = |name: &str| {
        arguments.sql.to_lowercase().split(|c: char| !c.is_alphanumeric() && c != '_').any(|word| word == name)
    };
    let (mut tables, mut seen) = (Vec::new(), HashMap::new());
    let mut units = SharedUnits::default();
    for path in &arguments.runs {
        let run = open_run(path, registry)?;
        let folder = run.folder().canonicalize().unwrap_or_else(|_| run.folder().into());
        if let Some(earlier) = seen.insert(folder, path) {
            view::warn(&format!("{} and {} are the same run, so it counts once", earlier.display(), path.display()));
            continue;
        }
        if mentions("points") {
            tables.push(("points", path, units.convert(table::points(&run)?)));
        }
        if mentions("samples") {
            tables.push(("samples", path, units.convert(table::samples(&run, true, None))));
        }
    }
    // A parameter or metric called `run` keeps its name.
    let label = if tables.iter().any(|(.., table)| table.column("run").is_some()) { "run_path" } else { "run" };
    let needs_label = arguments.runs.len() > 1 || mentions(label);
    let labelled = |(name, path, table): (_, &PathBuf, DataTable)| {
        let column = needs_label.then(|| Column::constant(label, &path.to_string_lossy(), table.height()));
        (name, table.edit_columns(|columns| columns.extend(column)))
    };
    let tables: Vec<_> = tables.into_iter().map(labelled).collect();
    for (name, (first, other)) in units.unlike.iter().filter(|(name, _)| mentions(&name.to_lowercase())) {
        view::warn(&format!("`{name}` is in {first} in one run and in {other} in another, which can't be converted"));
    }
    let output = OutputArguments { wide: true, out: arguments.output.out.clone(), ..arguments.output };
    output.table(&table::query(&arguments.sql, &tables)?)
}

/// Gives columns of one name the unit that the first of them has, since SQL would compare their bare numbers.
#[derive(Default)]
struct SharedUnits {
    by_column: HashMap<String, String>,
    /// The columns whose units measure different things, with two of those units.
    unlike: BTreeMap<String, (String, String)>,
}

impl SharedUnits {
    fn convert(&mut self, table: DataTable) -> DataTable {
        table.edit_columns(|columns| {
            for column in columns {
                let Some(own) = column.unit.clone() else { continue };
                let first = self.by_column.entry(column.name.clone()).or_insert_with(|| own.clone());
                let (from, to) = (Unit::parse(&own), Unit::parse(first));
                if !from.is_like(&to) {
                    self.unlike.insert(column.name.clone(), (first.clone(), own));
                } else if from != to {
                    let numbers = column.cells().map(|cell| Some(from.convert(cell.as_f64()?, &to)));
                    *column = Column::numbers(&column.name, numbers);
                }
            }
        })
    }
}
