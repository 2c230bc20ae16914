//! What an experiment's settings say about the files that it uses.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::files;
use crate::config::experiment::Case;
use crate::engine::LoadedExperiment;
use crate::model::{Point, Result, Value};

/// Files that a build tool reads without being told to.
const BUILD_SCRIPTS: [&str; 6] =
    ["Makefile", "makefile", "GNUmakefile", "justfile", "CMakeLists.txt", "CMakePresets.json"];
const MAX_SCRIPTS: usize = 200;

#[derive(Default)]
pub struct Footprint {
    /// The files that the commands name.
    pub named: BTreeSet<PathBuf>,
    /// The files that are only listed as inputs, or that the grid is read from.
    pub listed: BTreeSet<PathBuf>,
    /// The variables under `env`.
    pub variables: HashMap<String, String>,
    pub has_build: bool,
    /// Every text among the backend's settings, as rendered for any point.
    texts: BTreeSet<String>,
}

impl Footprint {
    /// `loaded` must not have seen any point yet, since a backend reports each file only once.
    pub fn of(mut loaded: LoadedExperiment, points: &[Point]) -> Result<Self> {
        let mut footprint = Self { listed: loaded.files.paths().cloned().collect(), ..Self::default() };
        for point in points {
            let case = Case::new(&loaded.experiment, point.clone())?;
            let fingerprint = loaded.fingerprint(&case)?;
            footprint.named.extend(fingerprint.named.into_iter().chain(fingerprint.mentioned));
            footprint.listed.extend(fingerprint.listed);
            let build = loaded.experiment.info.build;
            footprint.has_build |= build.is_some_and(|keys| case.backend_table().get(keys.command).is_some());
            case.preview_settings().iter().for_each(|settings| footprint.add_texts(settings));
        }
        Ok(footprint)
    }

    fn add_texts(&mut self, value: &Value) {
        match value {
            Value::Text(text) => _ = self.texts.insert(text.to_string()),
            Value::List(items) => items.iter().for_each(|item| self.add_texts(item)),
            Value::Table(table) => {
                if let Some(Value::Table(env)) = table.get("env") {
                    self.variables.extend(env.iter().map(|(name, value)| (name.clone(), value.to_string())));
                }
                table.values().for_each(|item| self.add_texts(item));
            }
            _ => {}
        }
    }

    pub fn variable(&self, name: &str) -> Option<String> {
        self.variables.get(name).cloned().or_else(|| std::env::var(name).ok())
    }

    /// Every word that may be an absolute path, in the settings, in the scripts that they name, and in the build
    /// scripts among `tracked`. The paths need not exist yet.
    pub fn absolute_paths(&self, tracked: impl Iterator<Item = PathBuf>) -> BTreeSet<PathBuf> {
        static VARIABLE: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"\$[{(]?(\w+)(?::-([^}]*))?[})]?|(^|=)~").expect("the pattern is valid"));
        let expand = |found: &Captures<'_>| match found.get(1) {
            Some(name) => {
                self.variable(name.as_str()).unwrap_or_else(|| found.get(2).map_or("?", |it| it.as_str()).into())
            }
            None => format!("{}{}", &found[3], self.variable("HOME").unwrap_or_default()),
        };
        let is_script = |path: &&PathBuf| path.metadata().is_ok_and(|metadata| files::is_program(path, &metadata));
        let is_build_script = |path: &PathBuf| {
            BUILD_SCRIPTS.iter().any(|name| path.ends_with(name)) || files::has_extension(path, &["mk", "sh"])
        };
        let scripts =
            self.named.iter().filter(is_script).cloned().chain(tracked.filter(is_build_script).take(MAX_SCRIPTS));
        let scripts: Vec<String> = scripts.filter_map(|path| files::small_text(&path)).collect();
        let mut paths = BTreeSet::new();
        for line in self.texts.iter().chain(&scripts).flat_map(|text| text.lines()) {
            let words = shlex::split(line).unwrap_or_else(|| line.split_whitespace().map(String::from).collect());
            for word in words.iter().map(String::as_str).chain([line]).filter(|word| word.contains(['/', '$'])) {
                for part in VARIABLE.replace_all(word, expand).split(|c| "=:;,|&<>()[]".contains(c)) {
                    let path = if part.starts_with('-') { part.get(2..).unwrap_or_default() } else { part };
                    paths.extend(path.starts_with('/').then(|| PathBuf::from(path)));
                }
            }
        }
        paths
    }
}
