//! Tells a claim about a problem that only another suite has from one about a problem that is misspelt.
//!
//! A *suite* is the set of problems that one choice of `[params]` gives: the file's own, or that of a profile.

use std::cell::LazyCell;
use std::path::Path;

use super::Document;
use super::expectations::{claim_lookups, match_key};
use crate::config::document::{Node, read_toml};
use crate::config::grid::Grid;
use crate::model::{Bindings, RunLayout};

/// The names of the claims that name problems, and only such as some suite has. See [`RunLayout::optional_claims`].
pub fn optional_claims(document: &Document, grid: &Grid, layout: &RunLayout) -> Vec<String> {
    let is_optional = |(name, text): &(&String, &String)| {
        let lookups = claim_lookups(text, layout);
        let problems: Vec<Bindings> = lookups.iter().filter_map(|it| layout.problem_among(&it.arguments)).collect();
        // Reading the other suites takes time, and is seldom needed.
        let others = LazyCell::new(|| other_suites(document, name));
        let exists = |problem| has_problem(grid, problem) || others.iter().any(|grid| has_problem(grid, problem));
        !problems.is_empty() && problems.iter().all(exists)
    };
    layout.claims.iter().filter(is_optional).map(|(name, _)| name.clone()).collect()
}

fn has_problem(grid: &Grid, values: &Bindings) -> bool {
    let has_values = |problem: &Bindings| {
        values.iter().all(|(name, value)| problem.get(name).is_some_and(|own| match_key(own) == match_key(value)))
    };
    grid.combinations_of(&Vec::from_iter(values.keys().cloned())).is_ok_and(|all| all.iter().any(has_values))
}

/// The grids without `--set`: with no profile, with each one, and as the file that states the claim has it, since a
/// file that extends that one inherits the claim. A grid that can't be read is left out.
fn other_suites(document: &Document, claim: &str) -> Vec<Grid> {
    let source = document.root.get("claims").and_then(|claims| claims.get(claim)).map(|node| &node.origin.source);
    let stating_file = source.and_then(|it| read_toml(&it.folder.join(Path::new(&it.name).file_name()?)).ok());
    let profiles = document.all_profiles.entries().map(|(_, profile)| &profile.node);
    let changes = profiles.chain(&stating_file).filter_map(|layer| layer.get("params"));
    let read = |change: Option<&Node>| {
        let mut params = Node::empty_table(&document.root.origin);
        for (name, entry) in document.unprofiled_params.iter().chain(change).flat_map(Node::entries) {
            // The parameters whose values a backend offers are settings, and name no problem.
            if entry.node.get("offered").is_none() {
                params.insert(name, entry.node.clone());
            }
        }
        let mut file = Node::empty_table(&document.root.origin);
        file.insert("params", params);
        Grid::read(&file, &document.facts, None).ok()
    };
    [None].into_iter().chain(changes.map(Some)).filter_map(read).collect()
}
