use std::path::PathBuf;

use crate::backend::Registry;
use crate::cli::common::open_run;
use crate::cli::output::OutputArguments;
use crate::cli::table::{self, Column, Table};
use crate::model::{Phase, Result};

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
    let mut tables = Vec::new();
    for path in &arguments.runs {
        let run = open_run(path, registry)?;
        let labelled = |mut table: Table| {
            if table.column("run").is_none() && (arguments.runs.len() > 1 || mentions("run")) {
                table
                    .columns
                    .push(Column::values("run", [Some(&*path.to_string_lossy())]).via(&vec![0; table.height].into()));
            }
            table
        };
        if mentions("points") {
            tables.push((
                "points",
                labelled(table::points(&run, &(0..run.points().len()).collect::<Vec<_>>(), Phase::Explore)?),
            ));
        }
        if mentions("samples") {
            tables.push(("samples", labelled(table::samples(&run, true))));
        }
    }
    let output = OutputArguments { wide: true, out: arguments.output.out.clone(), ..arguments.output };
    output.table(&table::query(&arguments.sql, &tables)?)
}
