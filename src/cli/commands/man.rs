//! `runner man`: prints or writes the man pages.

use std::path::PathBuf;

use crate::cli::output::parse_folder;
use crate::host::disk;
use crate::model::{Error, Result};

#[derive(clap::Args)]
pub struct Arguments {
    /// Write a page for each command into this folder, such as ~/.local/share/man/man1
    #[arg(long, value_name = "DIR", value_parser = parse_folder)]
    out: Option<PathBuf>,
}

pub fn run(arguments: &Arguments, command: clap::Command) -> Result<()> {
    let Some(folder) = &arguments.out else {
        return crate::cli::output::print(|stdout| clap_mangen::Man::new(command).render(stdout));
    };
    disk::create_folder(folder)?;
    clap_mangen::generate_to(command.disable_help_subcommand(true), folder)
        .map_err(|error| Error::unwritable(folder, error))
}
