//! The shipped experiments, built into the binary.

use std::path::Path;

use crate::model::{Error, Result};

/// Every file under `experiments/`, by its path there.
const FILES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/experiments.rs"));
/// An experiment's first line points editors to the schema. That path is valid only in the repository, so it is cut.
const SCHEMA_LINE: &str = "#:schema ";

/// The name and text of each experiment.
fn experiments() -> impl Iterator<Item = (&'static str, &'static str)> {
    FILES.iter().filter_map(|(path, text)| {
        Some((path.strip_suffix(".toml")?, text.strip_prefix(SCHEMA_LINE)?.split_once('\n')?.1))
    })
}

pub fn names() -> impl Iterator<Item = &'static str> {
    experiments().map(|(name, _)| name)
}

/// The name and text of an experiment's file, followed by those of the files that it needs.
/// `pingpong` is short for `mpi/pingpong`.
pub fn files(wanted: &str) -> Result<Vec<(String, &'static str)>> {
    let wanted = wanted.trim_end_matches(".toml");
    let (name, text) = experiments()
        .find(|(name, _)| Path::new(name).ends_with(wanted) && !wanted.is_empty())
        .ok_or_else(|| Error::unknown_name("example", wanted, names()))?;
    // A nested folder such as `kernels/shallow_water` is taken whole, because its sources include each other.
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
