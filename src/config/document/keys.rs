//! Finds unknown keys by comparing a tree with a JSON Schema. Deserialising would find only some of them: it never
//! sees settings that don't apply to this run, and it can't read a table that still holds templates.

use serde_json::Value as Json;

use super::Node;
use crate::model::{Error, Result};

/// Fails at the first key that `schema` doesn't allow. Values are not checked.
pub fn check_keys(node: &Node, schema: &Json) -> Result<()> {
    check(node, schema, schema)
}

fn check(node: &Node, schema: &Json, root: &Json) -> Result<()> {
    let mut forms = Vec::new();
    collect_forms(schema, root, &mut forms);
    if let Some(item_schema) = single(forms.iter().filter_map(|form| form.get("items"))) {
        node.items().iter().try_for_each(|item| check(item, item_schema, root))?;
    }
    // Where a table has several forms, the code that reads it tells them apart and checks it.
    let is_table = |form: &&Json| form.get("properties").is_some() || form.get("additionalProperties").is_some();
    let Some(form) = single(forms.into_iter().filter(is_table)) else { return Ok(()) };
    let known = || form["properties"].as_object().into_iter().flat_map(|properties| properties.keys());
    for (name, entry) in node.entries() {
        match (form["properties"].get(name), form.get("additionalProperties")) {
            (None, Some(Json::Bool(false))) => return Err(Error::unknown_name("key", name, known()).at(&entry.key)),
            (Some(inner), _) | (None, Some(inner)) => check(&entry.node, inner, root)?,
            (None, None) => {}
        }
    }
    Ok(())
}

/// The item, if there is exactly one.
fn single<T>(mut items: impl Iterator<Item = T>) -> Option<T> {
    items.next().filter(|_| items.next().is_none())
}

/// Collects `schema` itself and every schema that it refers to or offers as an alternative.
fn collect_forms<'a>(schema: &'a Json, root: &'a Json, forms: &mut Vec<&'a Json>) {
    if let Some(target) = schema["$ref"].as_str().and_then(|target| root.pointer(target.strip_prefix('#')?)) {
        collect_forms(target, root, forms);
    }
    for choice in ["anyOf", "oneOf", "allOf"].iter().filter_map(|keyword| schema[keyword].as_array()).flatten() {
        collect_forms(choice, root, forms);
    }
    forms.push(schema);
}
