//! `runner query`: answers SQL over one or more runs.

use std::collections::HashMap;
use std::path::PathBuf;

use crate::backend::Registry;
use crate::cli::common::open_run;
use crate::cli::output::OutputArguments;
use crate::cli::table::{self, Column, DataTable};
use crate::cli::view;
use crate::model::Result;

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
    for path in &arguments.runs {
        let run = open_run(path, registry)?;
        let folder = run.folder().canonicalize().unwrap_or_else(|_| run.folder().into());
        if let Some(earlier) = seen.insert(folder, path) {
            view::warn(&format!("{} and {} are the same run, so it counts once", earlier.display(), path.display()));
            continue;
        }
        let labelled = |table: DataTable| {
            if table.column("run").is_some() || (arguments.runs.len() == 1 && !mentions("run")) {
                return table;
            }
            let label = Column::constant("run", &path.to_string_lossy(), table.height());
            table.edit_columns(|columns| columns.push(label))
        };
        if mentions("points") {
            tables.push(("points", labelled(table::points(&run)?)));
        }
        if mentions("samples") {
            tables.push(("samples", labelled(table::samples(&run, true, None))));
        }
    }
    let output = OutputArguments { wide: true, out: arguments.output.out.clone(), ..arguments.output };
    output.table(&table::query(&arguments.sql, &tables)?)
}
