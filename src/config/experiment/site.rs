//! Site settings: what belongs to a machine or a project, and not to one experiment.

use std::env;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;

use super::file::SearchTable;
use super::measure::MeasureTable;
use crate::config::document::{FilePath, Node, OneOrMany, check_keys, parse_assignment, read_toml};
use crate::host::allowlist;
use crate::model::Result;

pub const FILE_NAME: &str = "runner.toml";
const SITE_KEYS: [&str; 4] = ["results", "cache", "compiler", "launcher"];
const TABLES: [&str; 3] = ["measure", "search", "slurm"];

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SiteTable {
    /// The folder for results. By default `results` in the project's folder.
    results: Option<FilePath>,
    /// The folder for compiled kernels. By default `runner` in the user's cache folder.
    cache: Option<FilePath>,
    /// The C compiler. By default `$CC`, else `cc`.
    compiler: Option<OneOrMany<String>>,
    /// The MPI launcher, with arguments of its own if need be.
    launcher: Option<OneOrMany<String>>,
}

/// Site settings for runner: `runner.toml` in a project, or in the user's config folder.
#[derive(JsonSchema)]
#[schemars(deny_unknown_fields, rename = "Site")]
#[expect(dead_code, reason = "it gives the schema")]
pub struct SiteFile {
    #[serde(flatten)]
    site: SiteTable,
    measure: Option<MeasureTable>,
    search: Option<SearchTable>,
    slurm: Option<super::Shape>,
}

#[derive(Debug, Clone)]
pub struct Site {
    pub results: PathBuf,
    pub cache: PathBuf,
    /// The program and its own arguments.
    pub compiler: Vec<String>,
    /// Empty where runner is to find one.
    pub launcher: Vec<String>,
}

impl Site {
    /// Where tuned settings are kept.
    pub fn store(&self) -> PathBuf {
        self.results.join("tuned")
    }

    /// The settings in force in a folder, apart from any experiment.
    pub fn for_folder(folder: &Path) -> Result<Self> {
        let mut root = parse_assignment("defaults", "site", "{}")?;
        layers(folder)?.into_iter().for_each(|layer| root.merge(layer));
        Self::resolve(&root, folder)
    }

    pub(super) fn resolve(root: &Node, folder: &Path) -> Result<Self> {
        let table: SiteTable = root.section("site")?;
        let words = |setting: Option<OneOrMany<String>>| match setting {
            Some(OneOrMany::Short(line)) if !Path::new(&line).exists() => {
                shlex::split(&line).unwrap_or_else(|| vec![line])
            }
            setting => setting.unwrap_or_default().as_slice().to_vec(),
        };
        let compiler = words(table.compiler.or_else(|| env::var("CC").ok().map(OneOrMany::Short)));
        let cache = || {
            user_folder("XDG_CACHE_HOME", ".cache")
                .unwrap_or_else(|| env::temp_dir().join(format!("runner-{}", crate::host::user_id())))
        };
        Ok(Self {
            results: table.results.map_or_else(|| project_folder(folder).join("results"), |path| path.0),
            cache: table.cache.map_or_else(cache, |path| path.0),
            compiler: if compiler.is_empty() { vec!["cc".into()] } else { compiler },
            launcher: words(table.launcher),
        })
    }
}

/// The site's layers for an experiment in `folder`, weakest first, in the shape of an experiment.
pub(super) fn layers(folder: &Path) -> Result<Vec<Node>> {
    let user = user_folder("XDG_CONFIG_HOME", ".config").map(|config| config.join(FILE_NAME));
    let project = project_folder(folder).join(FILE_NAME);
    let mut layers = user
        .into_iter()
        .chain([project])
        .filter(|path| path.is_file() && allowlist::admits(path))
        .map(|path| read_toml(&path))
        .collect::<Result<Vec<_>>>()?;
    for (name, value) in env::vars_os() {
        let (Some(name), Some(value)) = (name.to_str(), value.to_str()) else { continue };
        // Other tools use the prefix too, so a name that means nothing here is passed over.
        let Some(key) = name.strip_prefix("RUNNER_").map(str::to_ascii_lowercase).filter(|_| !value.is_empty()) else {
            continue;
        };
        match key.split_once('_') {
            Some((table, key)) if TABLES.contains(&table) => {
                layers.push(parse_assignment(name, &format!("{table}.{}", key.trim_start_matches('_')), value)?)
            }
            None if SITE_KEYS.contains(&key.as_str()) => layers.push(parse_assignment(name, &key, value)?),
            _ => {}
        }
    }
    if !layers.is_empty() {
        let schema = schemars::schema_for!(SiteFile);
        layers.iter().try_for_each(|layer| check_keys(layer, schema.as_value()))?;
    }
    for layer in &mut layers {
        let mut site = Node::empty_table(&layer.origin);
        SITE_KEYS.iter().for_each(|key| layer.remove(key).into_iter().for_each(|node| site.insert(key, node)));
        layer.insert("site", site);
    }
    Ok(layers)
}

fn user_folder(variable: &str, default: &str) -> Option<PathBuf> {
    let set = env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute());
    Some(set.or_else(|| Some(env::home_dir()?.join(default)))?.join("runner"))
}

/// The nearest folder above with a `runner.toml` or a git repository. Failing that, the working
/// folder if the experiment lies within it, else the experiment's own.
fn project_folder(folder: &Path) -> PathBuf {
    let working = env::current_dir().ok().filter(|working| folder.starts_with(working) && working.parent().is_some());
    marked_folder(folder).map(Path::to_owned).or(working).unwrap_or_else(|| folder.to_owned())
}

pub fn marked_folder(folder: &Path) -> Option<&Path> {
    folder.ancestors().find(|above| above.join(FILE_NAME).is_file() || above.join(".git").exists())
}
