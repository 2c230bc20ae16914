//! `runner doctor`: lists what this machine can run.

use std::path::Path;

use crate::backend::survey;
use crate::cli::output::OutputArguments;
use crate::cli::table::{Column, DataTable};
use crate::config::experiment::Site;
use crate::model::Result;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    output: OutputArguments,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let findings = survey(&Site::for_folder(&std::env::current_dir().unwrap_or_else(|_| Path::new("/").into()))?)?;
    let columns = vec![
        Column::values("what", findings.iter().map(|(what, _)| Some(what.as_str()))),
        Column::values("state", findings.iter().map(|(_, found)| Some(if found.is_ok() { "ok" } else { "missing" }))),
        Column::values(
            "detail",
            findings.iter().map(|(_, found)| Some(found.as_ref().unwrap_or_else(|remedy| remedy).as_str())),
        ),
    ];
    arguments.output.table(&DataTable::new(findings.len(), columns))
}
