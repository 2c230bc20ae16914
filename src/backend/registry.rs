//! The list of backends that an experiment file can name, and the JSON Schema of such a file.

use std::collections::HashSet;

use indexmap::IndexMap;
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde_json::{Value as Json, json};

use super::{Backend, command, fft, kernel, mpi, plugin, python, replay};
use crate::config::experiment::{BackendInfo, Document, ExperimentFile, FileFormat};
use crate::model::{Error, Result};

/// What is assumed about a backend that a program adds, since it can't declare anything: its keys and metrics mean what
/// the command backend's of the same names do, except that no value is quoted for a shell.
const CUSTOM_INFO: BackendInfo = BackendInfo {
    commands: command::INFO.commands,
    build: command::INFO.build,
    secondary_metrics: &super::USAGE_METRICS,
    ..BackendInfo::DEFAULT
};

type OpenBackend = Box<dyn Fn(&Document) -> Result<Box<dyn Backend>>>;

struct Registration {
    open: OpenBackend,
    table_schema: fn(&mut SchemaGenerator) -> Schema,
    info: BackendInfo,
}

/// The backends that experiment files can use. The default has the built-in ones, and [`with`](Self::with) adds more.
pub struct Registry(IndexMap<String, Registration>);

impl Default for Registry {
    fn default() -> Self {
        Self(IndexMap::new())
            .register::<command::CommandTable, _>("command", command::INFO, command::CommandBackend::open)
            .register::<kernel::KernelTable, _>("kernel", kernel::INFO, kernel::KernelBackend::open)
            .register::<mpi::MpiTable, _>("mpi", mpi::INFO, mpi::MpiBackend::open)
            .register::<fft::FftTable, _>("fft", fft::INFO, fft::FftBackend::open)
            .register::<replay::ReplayTable, _>("replay", replay::INFO, replay::ReplayBackend::open)
            .register::<plugin::PluginTable, _>("plugin", plugin::INFO, |_| Ok(plugin::PluginBackend::default()))
            // It declares nothing, so the stored runs of a program's own backend of this name are read as before.
            .with::<python::PythonTable, _>("python", python::PythonBackend::default)
    }
}

impl Registry {
    /// Adds `[backend.NAME]`, replacing any backend of that name. `Settings` describes the keys of its table, and `new`
    /// makes the backend each time an experiment is loaded.
    #[must_use]
    pub fn with<Settings: JsonSchema, B: Backend + 'static>(self, name: &str, new: impl Fn() -> B + 'static) -> Self {
        self.register::<Settings, B>(name, CUSTOM_INFO, move |_| Ok(new()))
    }

    fn register<Settings: JsonSchema, B: Backend + 'static>(
        mut self,
        name: &str,
        info: BackendInfo,
        open: impl Fn(&Document) -> Result<B> + 'static,
    ) -> Self {
        let open: OpenBackend = Box::new(move |document| Ok(Box::new(open(document)?)));
        self.0.shift_remove(name);
        self.0
            .insert(name.into(), Registration { open, table_schema: SchemaGenerator::subschema_for::<Settings>, info });
        self
    }

    /// Makes the backend that `document` names.
    pub(crate) fn open(&self, document: &Document) -> Result<(Box<dyn Backend>, BackendInfo)> {
        let name = &document.backend;
        let backend = self.0.get(name).ok_or_else(|| Error::unknown_name("backend", name, self.0.keys()))?;
        Ok(((backend.open)(document)?, backend.info))
    }

    pub(crate) fn format(&self) -> FileFormat {
        let backends = self.0.iter().map(|(name, backend)| (name.clone(), backend.info)).collect();
        FileFormat { schema: self.schema(), backends }
    }

    /// The JSON Schema of an experiment file.
    pub(crate) fn schema(&self) -> Json {
        let mut generator = SchemaSettings::draft07().into_generator();
        let tables: serde_json::Map<String, Json> =
            self.0.iter().map(|(name, it)| (name.clone(), (it.table_schema)(&mut generator).to_value())).collect();
        let mut schema = generator.into_root_schema_for::<ExperimentFile>().to_value();
        schema["definitions"]["Backends"] =
            json!({ "type": "object", "properties": tables, "additionalProperties": false, "maxProperties": 1 });
        schema["definitions"]["Template"] = json!({ "type": "string", "pattern": "\\{[{%]" });
        // Templates are allowed in `[measure]`, `[slurm]`, the backends' tables, and every definition that those use.
        let mut seen = HashSet::new();
        let mut pending = vec!["MeasureTable".to_owned(), "SlurmTable".to_owned()];
        collect_references(&schema["definitions"]["Backends"], &mut pending);
        while let Some(name) = pending.pop() {
            if seen.insert(name.clone()) {
                collect_references(&schema["definitions"][&name], &mut pending);
                allow_templates(&mut schema["definitions"][&name]);
            }
        }
        schema
    }
}

/// The facts about the backend called `name`. Only built-in backends declare any, so this needs no registry, and works
/// for a stored run whose backend this program doesn't have.
#[cfg(feature = "engine")]
pub fn info(name: &str) -> BackendInfo {
    Registry::default().0.get(name).map_or(CUSTOM_INFO, |backend| backend.info)
}

/// Whether any built-in backend takes a string under this key as a shell script.
#[cfg(feature = "engine")]
pub fn is_script_key(key: &str) -> bool {
    Registry::default()
        .0
        .values()
        .flat_map(|backend| backend.info.scripts)
        .any(|path| path.rsplit('.').next() == Some(key))
}

/// Adds the names of the definitions that `schema` refers to.
fn collect_references(schema: &Json, found: &mut Vec<String>) {
    match schema {
        Json::String(text) => found.extend(text.strip_prefix("#/definitions/").map(String::from)),
        Json::Array(items) => items.iter().for_each(|item| collect_references(item, found)),
        Json::Object(entries) => entries.values().for_each(|value| collect_references(value, found)),
        _ => {}
    }
}

/// Changes a table's schema so that any value may be a template. No key is required, because another layer may give it.
fn allow_templates(schema: &mut Json) {
    let Json::Object(schema) = schema else { return };
    schema.shift_remove("required");
    let mut values: Vec<&mut Json> = Vec::new();
    for (keyword, inner) in schema.iter_mut() {
        match (keyword.as_str(), inner) {
            ("properties", Json::Object(properties)) => values.extend(properties.values_mut()),
            ("items" | "additionalProperties", inner @ Json::Object(_)) => values.push(inner),
            ("anyOf", Json::Array(forms)) => forms.iter_mut().for_each(allow_templates),
            _ => {}
        }
    }
    for value in values {
        allow_templates(value);
        let description = value.as_object_mut().and_then(|value| value.shift_remove("description"));
        *value = json!({ "anyOf": [value.take(), { "$ref": "#/definitions/Template" }] });
        description.into_iter().for_each(|description| value["description"] = description);
    }
}
