//! Site settings, which belong to a machine or a project and not to one experiment. They come from the user's
//! `runner.toml`, the project's `runner.toml` and `RUNNER_*` environment variables, in rising order of precedence.

use std::env;
use std::path::{Path, PathBuf};

use figment::providers::Env;
use schemars::JsonSchema;
use serde::Deserialize;

use super::measure::MeasureTable;
use super::{JobShape, SearchTable};
use crate::config::document::{FilePath, MergeRules, Node, OneOrMany, check_keys, parse_assignment, read_toml};
use crate::host::allowlist;
use crate::model::Result;

pub const SITE_FILE: &str = "runner.toml";
/// The keys that a site file has at its top level, and that an experiment file has under `[site]`.
const SITE_KEYS: [&str; 4] = ["results", "cache", "compiler", "launcher"];
/// The tables of an experiment that site settings can give defaults for.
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
    /// The MPI launcher, optionally with arguments.
    launcher: Option<OneOrMany<String>>,
}

/// Site settings for runner: `runner.toml` in a project, or in the user's config folder.
#[derive(JsonSchema)]
#[schemars(deny_unknown_fields, rename = "Site")]
#[expect(dead_code, reason = "it only defines the schema")]
pub struct SiteFile {
    #[serde(flatten)]
    site: SiteTable,
    measure: Option<MeasureTable>,
    search: Option<SearchTable>,
    slurm: Option<JobShape>,
}

/// The site settings in force, with defaults filled in.
#[derive(Debug, Clone)]
pub struct Site {
    pub results: PathBuf,
    pub cache: PathBuf,
    /// The C compiler and its arguments.
    pub compiler: Vec<String>,
    /// The MPI launcher and its arguments. If it is empty, runner looks for one.
    pub launcher: Vec<String>,
}

impl Site {
    /// The folder of the store, which keeps tuned settings.
    pub fn store(&self) -> PathBuf {
        self.results.join("tuned")
    }

    /// The settings that apply in a folder when there is no experiment.
    pub fn for_folder(folder: &Path) -> Result<Self> {
        let (empty, layers) = (parse_assignment("defaults", "site", "{}")?, read_layers(folder)?);
        Self::resolve(&MergeRules::default().merge([&empty].into_iter().chain(&layers))?, folder)
    }

    /// Reads the `site` table of a merged tree, for an experiment in `folder`.
    pub(super) fn resolve(root: &Node, folder: &Path) -> Result<Self> {
        let table: SiteTable = root.section("site")?;
        // A string is split as a shell would split it, unless it is the path of a file, which may contain spaces.
        let words = |setting: Option<OneOrMany<String>>| match setting {
            Some(OneOrMany::Short(line)) if !Path::new(&line).exists() => shlex::split(&line).unwrap_or(vec![line]),
            setting => setting.unwrap_or_default().as_slice().to_vec(),
        };
        let compiler = words(table.compiler.or_else(|| env::var("CC").ok().map(OneOrMany::Short)));
        let temporary = || env::temp_dir().join(format!("runner-{}", crate::host::user_id()));
        let cache = || user_folder("XDG_CACHE_HOME", ".cache").unwrap_or_else(temporary);
        Ok(Self {
            results: table.results.map_or_else(|| project_folder(folder).join("results"), |path| path.0),
            cache: table.cache.map_or_else(cache, |path| path.0),
            compiler: if compiler.is_empty() { vec!["cc".into()] } else { compiler },
            launcher: words(table.launcher),
        })
    }
}

/// The site's layers for an experiment in `folder`, weakest first. Each is laid out as an experiment file is.
pub(super) fn read_layers(folder: &Path) -> Result<Vec<Node>> {
    let folders = user_folder("XDG_CONFIG_HOME", ".config").into_iter().chain([project_folder(folder)]);
    let files = folders.map(|folder| folder.join(SITE_FILE)).filter(|path| path.is_file() && allowlist::allows(path));
    let mut layers = files.map(|path| read_toml(&path)).collect::<Result<Vec<_>>>()?;
    // Each variable is parsed into a layer of its own. Merging `Env` itself would read values by other rules than
    // TOML's, and an error could not name the variable. Values that are empty or not UTF-8 are ignored.
    let variables = Env::raw().filter(|name| env::var(name.as_str()).is_ok_and(|value| !value.is_empty()));
    for (name, value) in variables.lowercase(false).iter() {
        layers
            .extend(variable_key(name.as_str()).map(|key| parse_assignment(name.as_str(), &key, &value)).transpose()?);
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

/// The dotted key that a variable sets, such as `measure.warmup` for `RUNNER_MEASURE_WARMUP`. Other tools use the
/// prefix too, so a name that matches no site key or table is not an error.
fn variable_key(name: &str) -> Option<String> {
    let key = name.strip_prefix("RUNNER_")?.to_ascii_lowercase();
    let Some((table, rest)) = key.split_once('_') else { return SITE_KEYS.contains(&key.as_str()).then_some(key) };
    TABLES.contains(&table).then(|| format!("{table}.{}", rest.trim_start_matches('_')))
}

/// runner's folder under the XDG base directory in `variable`, or else under `default` in the home folder.
fn user_folder(variable: &str, default: &str) -> Option<PathBuf> {
    let set = env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute());
    Some(set.or_else(|| Some(env::home_dir()?.join(default)))?.join("runner"))
}

/// The project that `folder` belongs to. If no folder is marked as a project's root, it is the working folder if that
/// contains `folder` and isn't `/`, and otherwise `folder` itself.
fn project_folder(folder: &Path) -> PathBuf {
    let working = env::current_dir().ok().filter(|working| folder.starts_with(working) && working.parent().is_some());
    find_project_root(folder).map(Path::to_owned).or(working).unwrap_or_else(|| folder.to_owned())
}

/// The nearest of `folder` and its ancestors that has a `runner.toml` or a `.git`.
pub fn find_project_root(folder: &Path) -> Option<&Path> {
    folder.ancestors().find(|above| above.join(SITE_FILE).is_file() || above.join(".git").exists())
}
