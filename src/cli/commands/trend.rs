//! `runner trend`.

use crate::backend::Registry;
use crate::cli::Exit;
use crate::model::{Error, Result};

#[derive(clap::Args)]
pub struct Arguments {}

pub fn run(_: &Arguments, _: &Registry) -> Result<Exit> {
    Err(Error::machine("this command is not written yet"))
}
