//! The backends that an experiment file can name, and the schema that they make together.

use std::collections::HashSet;

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde_json::{Value as Json, json};

use super::{Backend, command, fft, kernel, mpi, plugin, replay};
use crate::config::experiment::{BackendInfo, Document, File, FileFormat};
use crate::model::{Error, Result};

type Opener = Box<dyn Fn(&Document) -> Result<Box<dyn Backend>>>;

struct Kind {
    name: String,
    open: Opener,
    schema: fn(&mut SchemaGenerator) -> Schema,
    info: BackendInfo,
}

/// The built-in backends, and any that a program adds.
pub struct Registry(Vec<Kind>);

impl Default for Registry {
    fn default() -> Self {
        Self(Vec::new())
            .with_kind::<command::Table, _>("command", command::INFO, command::Command::open)
            .with_kind::<kernel::Table, _>("kernel", kernel::INFO, kernel::Kernel::open)
            .with_kind::<mpi::Table, _>("mpi", mpi::INFO, mpi::Mpi::open)
            .with_kind::<fft::Table, _>("fft", BackendInfo::DEFAULT, fft::Fft::open)
            .with_kind::<replay::Table, _>("replay", replay::INFO, replay::Replay::open)
            .with_kind::<plugin::Table, _>("plugin", BackendInfo::DEFAULT, |_| Ok(plugin::Plugin::default()))
    }
}

impl Registry {
    /// Adds `[backend.NAME]`. `Settings` gives the keys of its table, and `new` makes the backend.
    #[must_use]
    pub fn with<Settings: JsonSchema, B: Backend + 'static>(self, name: &str, new: impl Fn() -> B + 'static) -> Self {
        self.with_kind::<Settings, B>(name, BackendInfo::DEFAULT, move |_| Ok(new()))
    }

    fn with_kind<Settings: JsonSchema, B: Backend + 'static>(
        mut self,
        name: &str,
        info: BackendInfo,
        open: impl Fn(&Document) -> Result<B> + 'static,
    ) -> Self {
        let open: Opener = Box::new(move |document| Ok(Box::new(open(document)?)));
        self.0.retain(|kind| kind.name != name);
        self.0.push(Kind { name: name.into(), open, schema: SchemaGenerator::subschema_for::<Settings>, info });
        self
    }

    pub(crate) fn open(&self, document: &Document) -> Result<(Box<dyn Backend>, BackendInfo)> {
        let kind = self.0.iter().find(|kind| kind.name == document.backend);
        let kind =
            kind.ok_or_else(|| Error::unknown("backend", &document.backend, self.0.iter().map(|kind| &kind.name)))?;
        Ok(((kind.open)(document)?, kind.info))
    }

    pub(crate) fn format(&self) -> FileFormat {
        FileFormat {
            schema: self.schema(),
            backends: self.0.iter().map(|kind| (kind.name.clone(), kind.info)).collect(),
        }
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

/// What the backend of this name declares. Only built-in backends declare anything, so a stored run's name is enough.
pub fn info(name: &str) -> BackendInfo {
    Registry::default().0.iter().find(|kind| kind.name == name).map_or(BackendInfo::DEFAULT, |kind| kind.info)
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
