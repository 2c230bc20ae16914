//! The shipped experiments, built into the binary.

use std::path::Path;

use crate::model::{Error, Result};

/// Every file under `experiments/`, by its path there.
const FILES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/experiments.rs"));
/// Editors find the schema by a path that holds only in the repository.
const SCHEMA_LINE: &str = "#:schema ";

/// Each with its file's content.
fn experiments() -> impl Iterator<Item = (&'static str, &'static str)> {
    FILES.iter().filter_map(|(path, text)| {
        Some((path.strip_suffix(".toml")?, text.strip_prefix(SCHEMA_LINE)?.split_once('\n')?.1))
    })
}

pub fn names() -> impl Iterator<Item = &'static str> {
    experiments().map(|(name, _)| name)
}

/// An experiment's file name and content, then those of the files that it needs. `pingpong` stands for `mpi/pingpong`.
pub fn files(wanted: &str) -> Result<Vec<(String, &'static str)>> {
    let wanted = wanted.trim_end_matches(".toml");
    let (name, text) = experiments()
        .find(|(name, _)| Path::new(name).ends_with(wanted) && !wanted.is_empty())
        .ok_or_else(|| Error::unknown("example", wanted, names()))?;
    // A folder below `kernels/` or the like holds what one experiment's sources include.
    let is_needed = |path: &str| {
        text.contains(path)
            || path.rsplit_once('/').is_some_and(|(folder, _)| folder.contains('/') && text.contains(folder))
    };
    let needed = FILES
        .iter()
        .filter(|(path, _)| path.contains('/') && is_needed(path))
        .map(|(path, text)| ((*path).into(), *text));
    Ok([(format!("{}.toml", name.rsplit('/').next().unwrap_or(name)), text)].into_iter().chain(needed).collect())
}
