use crate::backend::Registry;
use crate::error::{Error, Result};

#[derive(clap::Args)]
pub struct Arguments {}

pub fn run(_arguments: &Arguments, _registry: &Registry) -> Result<()> {
    Err(Error::input("this command isn't built yet"))
}
