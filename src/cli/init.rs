use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use super::common::shown;
use crate::error::{Error, Result};
use crate::host::disk;
use crate::{starter, view};

#[derive(clap::Args)]
pub struct Arguments {
    /// The file to write
    #[arg(default_value = "experiment.toml")]
    file: PathBuf,
    /// A command to measure. Its numeric options become parameters
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<String>,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let file = std::path::absolute(&arguments.file).map_err(|error| Error::unwritable(&arguments.file, error))?;
    let working = std::env::current_dir().unwrap_or_default();
    let cwd = disk::relative(&working, file.parent().unwrap_or(&working));
    create(&arguments.file, starter::experiment(&arguments.command, &cwd).as_bytes())?;
    view::say(format!("Wrote {0}. Edit its axes, then: runner run {0}", shown(&arguments.file)));
    Ok(())
}

fn create(path: &Path, content: &[u8]) -> Result<()> {
    path.parent().map(disk::create_folder).transpose()?;
    File::create_new(path).and_then(|mut file| file.write_all(content)).map_err(|error| match error.kind() {
        ErrorKind::AlreadyExists => Error::input(format!("{} already exists", path.display()))
            .help("name another file, as in `runner init sweep.toml`"),
        _ => Error::unwritable(path, error),
    })
}
