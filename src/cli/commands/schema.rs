//! `runner schema`: prints or writes JSON Schemas.

use std::path::PathBuf;

use clap::ValueEnum;
use schemars::generate::SchemaSettings;

use crate::backend::Registry;
use crate::backend::worker::protocol::ProtocolMessage;
use crate::cli::output::{self, parse_folder};
use crate::config::experiment::SiteFile;
use crate::host::disk;
use crate::model::{Record, Result};

#[derive(clap::Args)]
pub struct Arguments {
    /// Which one; `experiment` by default
    #[arg(value_enum)]
    name: Option<Name>,
    /// Write NAME.schema.json into this folder: all of them, unless one is named
    #[arg(long, value_name = "DIR", value_parser = parse_folder)]
    out: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Name {
    Experiment,
    /// runner.toml
    Site,
    /// A line of the worker protocol
    Protocol,
    /// A line of a journal, without its `crc`
    Journal,
    /// A line of the tuning store
    Store,
    /// published.json
    Published,
}

pub fn run(arguments: &Arguments, registry: &Registry) -> Result<()> {
    let Some(folder) = &arguments.out else {
        return output::print(|stdout| {
            stdout.write_all(text(arguments.name.unwrap_or(Name::Experiment), registry).as_bytes())
        });
    };
    for name in arguments.name.as_ref().map_or(Name::value_variants(), std::slice::from_ref) {
        let stem = name.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default();
        disk::write_atomically(&folder.join(format!("{stem}.schema.json")), text(*name, registry).as_bytes())?;
    }
    Ok(())
}

fn text(name: Name, registry: &Registry) -> String {
    let generator = SchemaSettings::draft07().into_generator();
    let schema = match name {
        Name::Experiment => registry.schema(),
        Name::Site => generator.into_root_schema_for::<SiteFile>().to_value(),
        Name::Protocol => generator.into_root_schema_for::<ProtocolMessage>().to_value(),
        Name::Store => generator.into_root_schema_for::<crate::workflow::store::StoreLine>().to_value(),
        Name::Published => generator.into_root_schema_for::<crate::workflow::published::Manifest>().to_value(),
        Name::Journal => generator.into_root_schema_for::<Record>().to_value(),
    };
    format!("{schema:#}\n")
}
