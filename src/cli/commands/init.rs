//! `runner init`: writes a starter experiment or a shipped one.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use crate::cli::common::display_path;
use crate::cli::{examples, starter, view};
use crate::host::disk;
use crate::model::{Error, Result};

#[derive(clap::Args)]
pub struct Arguments {
    /// The file to write; by default experiment.toml, or the example's name
    file: Option<PathBuf>,
    #[arg(long, value_name = "NAME", conflicts_with = "command", help = example_help())]
    example: Option<String>,
    /// A command to measure. Its numeric options become parameters, unless it runs a benchmark suite
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<String>,
}

fn example_help() -> String {
    format!(
        "Write a shipped experiment with the files that it needs: {}",
        examples::names().collect::<Vec<_>>().join(", ")
    )
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let example = arguments.example.as_deref().map(examples::files).transpose()?.unwrap_or_default();
    let name = example.first().map_or("experiment.toml", |(name, _)| name);
    let file = arguments
        .file
        .as_ref()
        .map_or_else(|| name.into(), |file| if file.is_dir() { file.join(name) } else { file.clone() });
    let text = example.first().map_or_else(|| starter(&arguments.command, &file), |(_, text)| Ok((*text).into()))?;
    // Examples may share a file, so one that already exists with the same content is skipped.
    let others = example.iter().skip(1).map(|(path, text)| (file.with_file_name(path), *text));
    let others = others.filter(|(path, text)| fs::read(path).ok().as_deref() != Some(text.as_bytes()));
    let files: Vec<(PathBuf, &str)> = [(file.clone(), text.as_str())].into_iter().chain(others).collect();
    if let Some((path, _)) = files.iter().find(|(path, _)| path.symlink_metadata().is_ok()) {
        return Err(Error::input(format!("{} already exists", path.display()))
            .help("name another file, as in `runner init new/sweep.toml`"));
    }
    for (path, text) in &files {
        path.parent().map(disk::create_folder).transpose()?;
        File::create_new(path)
            .and_then(|mut file| file.write_all(text.as_bytes()))
            .map_err(|error| Error::unwritable(path, error))?;
    }
    let written: Vec<String> = files.iter().map(|(path, _)| display_path(path)).collect();
    view::say(format!("Wrote {}. Edit its axes, then: runner run {}", written.join(", "), written[0]));
    Ok(())
}

fn starter(command: &[String], file: &Path) -> Result<String> {
    let file = std::path::absolute(file).map_err(|error| Error::unwritable(file, error))?;
    let working = std::env::current_dir().unwrap_or_default();
    Ok(starter::experiment(command, &disk::relative(&working, file.parent().unwrap_or(&working))))
}
