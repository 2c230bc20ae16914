//! The keys of `[backend.python]`, and what the worker must know about the rest of the experiment.

use std::collections::{BTreeMap, HashSet};
use std::sync::LazyLock;

use indexmap::IndexMap;
use regex::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::interpreter;
use crate::config::document::{FilePath, OneOrMany, Word};
use crate::config::experiment::Case;
use crate::host::Program;
use crate::model::{Error, Result};

/// A Python function, which is called with the parameters as keyword arguments.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PythonTable {
    /// The function to time, as `module:name` or `folder/file.py:name`. A dict that it returns gives further metrics.
    function: String,
    /// An untimed function that returns further arguments: a dict of keyword arguments, or positional ones. A name
    /// without a module is in the module of `function`.
    setup: Option<String>,
    /// A function that gives the right result for the same arguments.
    reference: Option<String>,
    /// The relative tolerance of that check. The default depends on the type. Integers must match exactly.
    pub(super) rtol: Option<f64>,
    /// The absolute tolerance of that check.
    pub(super) atol: Option<f64>,
    /// Whether arguments that a call changes are restored before the next call. The default is true.
    pub(super) restore: Option<bool>,
    /// The interpreter. The default is that of the virtual environment that runner was started from, or else `python3`.
    python: Option<String>,
    /// Environment variables to set, in addition to runner's own.
    #[serde(default)]
    env: IndexMap<String, Word>,
    /// The working directory, in which modules are looked for first. The default is the experiment file's folder.
    cwd: Option<FilePath>,
    /// Files, globs and folders whose content is part of a measurement's identity, besides the imported modules.
    #[serde(default)]
    pub(super) inputs: OneOrMany<String>,
    /// Set by `@autotune`: a hash of the function, which the Python program that started runner then times itself.
    pub(super) caller: Option<String>,
}

/// Where a function is.
#[derive(Serialize)]
pub struct FunctionName {
    /// The folder to import the module from, relative to the working directory, if it was given as a file.
    pub folder: Option<String>,
    pub module: String,
    name: String,
}

impl FunctionName {
    fn parse(text: &str) -> Option<Self> {
        static FORM: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"^(?:(.*/)?([\w-]+)\.py|(\w+(?:\.\w+)*)):(\w+(?:\.\w+)*)$").expect("the pattern is valid")
        });
        let found = FORM.captures(text)?;
        let folder = found.get(1).map(|folder| folder.as_str().into());
        Some(Self { folder, module: found.get(2).or(found.get(3))?.as_str().into(), name: found[4].into() })
    }
}

impl PythonTable {
    pub(super) fn check(&self, case: &Case) -> Result<()> {
        for (key, tolerance) in [("rtol", self.rtol), ("atol", self.atol)] {
            let mistake = match tolerance {
                Some(_) if self.reference.is_none() => "needs `reference`",
                Some(tolerance) if !(tolerance.is_finite() && tolerance >= 0.0) => "must be a number of at least 0",
                _ => continue,
            };
            return Err(case.error_at(key, Error::input(format!("`{key}` {mistake}"))));
        }
        Ok(())
    }

    /// The functions that the table names, by their keys.
    pub(super) fn functions(&self, case: &Case) -> Result<BTreeMap<&'static str, FunctionName>> {
        let module = self.function.rsplit_once(':').map_or("", |(module, _)| module);
        let named = [("function", Some(&self.function)), ("setup", self.setup.as_ref())];
        let parse = |(key, text): (&'static str, &String)| {
            let found = FunctionName::parse(text).or_else(|| FunctionName::parse(&format!("{module}:{text}")));
            let error =
                || Error::input(format!("`{text}` doesn't name a function")).help("write it like `module:name`");
            found.map(|name| (key, name)).ok_or_else(|| case.error_at(key, error()))
        };
        let named = named.into_iter().chain([("reference", self.reference.as_ref())]);
        named.filter_map(|(key, text)| Some((key, text?))).map(parse).collect()
    }

    /// The settings that change what is measured, apart from the environment.
    pub(super) fn identity(&self) -> impl Serialize {
        (&self.function, &self.setup, &self.reference, self.rtol, self.atol, self.restore, &self.python)
    }

    pub(super) fn names_interpreter(&self) -> bool {
        self.python.is_some()
    }

    /// The interpreter's name as a tool, which for the default one is the same on every machine.
    pub(super) fn interpreter_name(&self) -> String {
        self.python.clone().unwrap_or("python3".into())
    }

    /// The interpreter, without the worker's script.
    pub(super) fn program(&self, case: &Case) -> Program {
        let mut env: Vec<_> = self.env.iter().map(|(name, value)| (name.clone(), value.0.clone())).collect();
        env.sort();
        let python = self.python.clone().unwrap_or_else(interpreter::default);
        Program { env, ..Program::new(vec![python], self.cwd.as_deref().unwrap_or(case.folder())) }
    }
}

/// The metrics that the file declares without a formula, which the function must therefore return.
pub fn returned_metrics(case: &Case) -> Vec<&str> {
    let declared = case.experiment.document.root.entries_at("metrics");
    declared.filter(|(_, entry)| entry.node.get("expr").is_none()).map(|(name, _)| name).collect()
}

/// The parameters that no expression or template reads. They have no effect unless a function takes them.
pub fn params_for_functions(case: &Case) -> Vec<&String> {
    let root = &case.experiment.document.root;
    let text_of = |table: &str| root.get(table).map(|node| node.to_value().to_string()).unwrap_or_default();
    let backend = text_of("backend");
    let templates = ["{{", "{%"].into_iter().flat_map(|opening| backend.split(opening).skip(1));
    let mut texts: Vec<String> = templates.filter_map(|rest| rest.split('}').next()).map(String::from).collect();
    texts.extend(["derived", "constraints", "metrics", "checks", "override", "measure", "slurm"].map(text_of));
    let words: HashSet<&str> =
        texts.iter().flat_map(|text| text.split(|c: char| !c.is_alphanumeric() && c != '_')).collect();
    case.experiment.grid.params().iter().filter(|name| !words.contains(name.as_str())).collect()
}
