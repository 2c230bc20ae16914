//! The backends that an experiment file can name, and the schema that they make together.

use std::collections::HashSet;

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde_json::{Value as Json, json};

use super::{Backend, command, fft, kernel, mpi, plugin, replay};
use crate::error::{Error, Result};
use crate::experiment::{Dialect, Document, File};

type Opener = Box<dyn Fn(&Document) -> Result<Box<dyn Backend>>>;

struct Kind {
    name: String,
    open: Opener,
    schema: fn(&mut SchemaGenerator) -> Schema,
    dialect: Dialect,
}

/// The built-in backends, and any that a program adds.
pub struct Registry(Vec<Kind>);

impl Default for Registry {
    fn default() -> Self {
        Self(Vec::new())
            .with_kind::<command::Table, _>("command", command::DIALECT, command::Command::open)
            .with_kind::<kernel::Table, _>("kernel", Dialect::default(), kernel::Kernel::open)
            .with_kind::<mpi::Table, _>("mpi", Dialect::default(), mpi::Mpi::open)
            .with_kind::<fft::Table, _>("fft", Dialect::default(), fft::Fft::open)
            .with_kind::<replay::Table, _>("replay", Dialect::default(), replay::Replay::open)
            .with_kind::<plugin::Table, _>("plugin", Dialect::default(), |_| Ok(plugin::Plugin::default()))
    }
}

impl Registry {
    /// Adds `[backend.NAME]`. `Settings` gives the keys of its table, and `new` makes the backend.
    #[must_use]
    pub fn with<Settings: JsonSchema, B: Backend + 'static>(self, name: &str, new: impl Fn() -> B + 'static) -> Self {
        self.with_kind::<Settings, B>(name, Dialect::default(), move |_| Ok(new()))
    }

    fn with_kind<Settings: JsonSchema, B: Backend + 'static>(
        mut self,
        name: &str,
        dialect: Dialect,
        open: impl Fn(&Document) -> Result<B> + 'static,
    ) -> Self {
        let open: Opener = Box::new(move |document| Ok(Box::new(open(document)?)));
        self.0.retain(|kind| kind.name != name);
        self.0.push(Kind { name: name.into(), open, schema: SchemaGenerator::subschema_for::<Settings>, dialect });
        self
    }

    pub(crate) fn open(&self, document: &Document) -> Result<(Box<dyn Backend>, Dialect)> {
        let kind = self.0.iter().find(|kind| kind.name == document.backend);
        let kind =
            kind.ok_or_else(|| Error::unknown("backend", &document.backend, self.0.iter().map(|kind| &kind.name)))?;
        Ok(((kind.open)(document)?, kind.dialect))
    }

    /// The JSON Schema of an experiment file.
    pub(crate) fn schema(&self) -> Json {
        let mut generator = SchemaSettings::draft07().into_generator();
        let tables: serde_json::Map<String, Json> =
            self.0.iter().map(|kind| (kind.name.clone(), (kind.schema)(&mut generator).to_value())).collect();
        let mut schema = generator.into_root_schema_for::<File>().to_value();
        schema["definitions"]["Backends"] =
            json!({ "type": "object", "properties": tables, "additionalProperties": false, "maxProperties": 1 });
        schema["definitions"]["Template"] = json!({ "type": "string", "pattern": "\\{[{%]" });
        let mut seen = HashSet::new();
        let mut pending = vec!["MeasureTable".to_owned(), "SlurmTable".to_owned()];
        references(&schema["definitions"]["Backends"], &mut pending);
        while let Some(name) = pending.pop() {
            if seen.insert(name.clone()) {
                references(&schema["definitions"][&name], &mut pending);
                admit_templates(&mut schema["definitions"][&name]);
            }
        }
        schema
    }
}

fn references(schema: &Json, found: &mut Vec<String>) {
    match schema {
        Json::String(text) => found.extend(text.strip_prefix("#/definitions/").map(String::from)),
        Json::Array(items) => items.iter().for_each(|item| references(item, found)),
        Json::Object(entries) => entries.values().for_each(|value| references(value, found)),
        _ => {}
    }
}

/// Lets a template stand for any value in a table, and lets a layer give only some of its keys.
fn admit_templates(schema: &mut Json) {
    let Json::Object(schema) = schema else { return };
    schema.shift_remove("required");
    let mut values: Vec<&mut Json> = Vec::new();
    for (word, inner) in schema.iter_mut() {
        match (word.as_str(), inner) {
            ("properties", Json::Object(properties)) => values.extend(properties.values_mut()),
            ("items" | "additionalProperties", inner @ Json::Object(_)) => values.push(inner),
            ("anyOf", Json::Array(forms)) => forms.iter_mut().for_each(admit_templates),
            _ => {}
        }
    }
    for value in values {
        admit_templates(value);
        let description = value.as_object_mut().and_then(|value| value.shift_remove("description"));
        *value = json!({ "anyOf": [value.take(), { "$ref": "#/definitions/Template" }] });
        description.into_iter().for_each(|description| value["description"] = description);
    }
}
