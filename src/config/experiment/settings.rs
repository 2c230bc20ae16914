//! The settings that may differ between points: the backend's table, `[measure]` and `[slurm]`. Their strings are
//! templates, and `[[override]]` tables change them for some points.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use super::BackendInfo;
use super::backend_info::merge_rules;
use super::services::check_names;
use crate::config::document::{MergeRules, Node, NodeKind, OneOrMany};
use crate::config::expr::{Expr, KnownNames, Scope};
use crate::model::{Result, Value};

#[derive(Debug)]
pub struct PointSettings {
    /// All three tables, under the backend's name, `measure` and `slurm`.
    base: Node,
    /// Each override's condition, and those of the tables that it has. The node's origin is that of the condition.
    overrides: Vec<(Expr, Node)>,
    rules: MergeRules,
    /// The merged tables for each combination of overrides so far, since merging for every point would be slow.
    merged: Mutex<HashMap<Vec<usize>, Arc<Node>>>,
}

impl PointSettings {
    pub fn read(root: &Node, backend: &str, known: &KnownNames, info: BackendInfo) -> Result<Self> {
        let mut base = compile_tables(root, backend, known, info)?;
        for key in ["measure", "slurm"] {
            base.insert(key, base.get(key).cloned().unwrap_or_else(|| Node::empty_table(&root.origin)));
        }
        if let Some(node) = root.get("override").filter(|node| !matches!(node.kind, NodeKind::List(_))) {
            let error = node.error("`override` must be a list of tables");
            return Err(error.help("write the heading with double brackets: [[override]]"));
        }
        let mut overrides = Vec::new();
        for item in root.get("override").into_iter().flat_map(Node::items) {
            let help = "say which points it is for, as in `when = \"n > 8\"`";
            let when = item.get("when").ok_or_else(|| item.error("this override has no `when`").help(help))?;
            if let Some(metric) = item.find("measure.metric") {
                return Err(metric
                    .error("`measure.metric` can't differ between points")
                    .help("set it under [measure]"));
            }
            let tables = Node { origin: when.origin.clone(), ..compile_tables(item, backend, known, info)? };
            overrides.push((when.expression(known)?, tables));
        }
        Ok(Self { base, overrides, rules: merge_rules([(backend, info)]), merged: Mutex::default() })
    }

    /// The three tables with the overrides that match a point applied. Their templates are not yet rendered.
    pub fn for_point(&self, scope: &Scope) -> Result<Arc<Node>> {
        let mut matching = Vec::new();
        for (index, (when, tables)) in self.overrides.iter().enumerate() {
            matching.extend(when.holds(scope).map_err(|error| error.at(&tables.origin))?.then_some(index));
        }
        let mut merged = self.merged.lock().unwrap_or_else(PoisonError::into_inner);
        if !merged.contains_key(&matching) {
            let layers = [&self.base].into_iter().chain(matching.iter().map(|index| &self.overrides[*index].1));
            merged.insert(matching.clone(), Arc::new(self.rules.merge(layers)?));
        }
        Ok(Arc::clone(&merged[&matching]))
    }

    /// Whether one of the tables has a template or an override.
    pub fn varies(&self, key: &str) -> bool {
        !self.base.nearest(key).templates().is_empty() || self.overrides.iter().any(|(_, it)| it.get(key).is_some())
    }
}

/// The backend's table, `measure` and `slurm`, where `layer` has them, with their templates compiled and checked.
fn compile_tables(layer: &Node, backend: &str, known: &KnownNames, info: BackendInfo) -> Result<Node> {
    if let Some((other, entry)) = layer.entries_at("backend").find(|(name, _)| *name != backend) {
        let error = entry.key_error(format!("this experiment's backend is `{backend}`, not `{other}`"));
        return Err(error.help(format!("write `backend.{backend}`")));
    }
    // The lines of `slurm.setup` are joined, because values are quoted only in a script that is one string.
    let mut slurm = layer.get("slurm").cloned();
    if let Some(slurm) = &mut slurm
        && let Some(lines) = slurm.remove("setup")
    {
        let script = Value::from(lines.parse::<OneOrMany<String>>()?.as_slice().join("\n"));
        slurm.insert("setup", Node::from_value(&script, &lines.origin));
    }
    let mut tables = Node::empty_table(&layer.origin);
    for (key, table, info) in [
        (backend, layer.get("backend").and_then(|tables| tables.get(backend)), info),
        ("measure", layer.get("measure"), BackendInfo::DEFAULT),
        ("slurm", slurm.as_ref(), BackendInfo { scripts: &["setup"], ..BackendInfo::DEFAULT }),
    ] {
        let Some(table) = table else { continue };
        let mut table = table.expect_table(&format!("`{key}`"))?.clone();
        table.compile(info.scripts)?;
        check_names(&table, known, info)?;
        tables.insert(key, table);
    }
    Ok(tables)
}
