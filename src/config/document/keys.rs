//! Finds unknown keys by walking a JSON Schema. Unlike reading the Rust types, this also reaches
//! profiles and overrides that don't apply today, and tables that still hold templates.

use serde_json::Value as Json;

use super::{Kind, Node};
use crate::model::{Error, Result};

pub fn check_keys(node: &Node, schema: &Json) -> Result<()> {
    walk(node, schema, schema)
}

fn walk(node: &Node, schema: &Json, root: &Json) -> Result<()> {
    let mut forms = Vec::new();
    collect_forms(schema, root, &mut forms);
    if let Kind::List(items) = &node.kind {
        let Some(item_schema) = only(forms.iter().filter_map(|form| form.get("items"))) else { return Ok(()) };
        return items.iter().try_for_each(|item| walk(item, item_schema, root));
    }
    // Where a table has several forms, the code that reads it tells them apart and checks it.
    let Some(form) = only(forms.iter().filter(|form| is_table(form))) else { return Ok(()) };
    let properties = form.get("properties").and_then(Json::as_object);
    for (name, entry) in node.entries() {
        match (properties.and_then(|known| known.get(name)), form.get("additionalProperties")) {
            (None, Some(Json::Bool(false))) => {
                return Err(
                    Error::unknown("key", name, properties.into_iter().flat_map(|known| known.keys())).at(&entry.key)
                );
            }
            (Some(inner), _) | (None, Some(inner)) => walk(&entry.node, inner, root)?,
            (None, None) => {}
        }
    }
    Ok(())
}

fn is_table(form: &Json) -> bool {
    form.get("properties").is_some() || form.get("additionalProperties").is_some()
}

fn only<T>(mut items: impl Iterator<Item = T>) -> Option<T> {
    items.next().filter(|_| items.next().is_none())
}

fn collect_forms<'a>(schema: &'a Json, root: &'a Json, forms: &mut Vec<&'a Json>) {
    if let Some(target) = schema["$ref"].as_str().and_then(|target| root.pointer(target.strip_prefix('#')?)) {
        collect_forms(target, root, forms);
    }
    for choice in ["anyOf", "oneOf", "allOf"].iter().filter_map(|word| schema[word].as_array()).flatten() {
        collect_forms(choice, root, forms);
    }
    forms.push(schema);
}
