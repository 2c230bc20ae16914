//! Reads an experiment's layers and merges them into one document.
//!
//! From weakest to strongest, the layers are site settings, extended files, the file, profiles and `--set`. Which
//! profiles apply depends on the host's facts, so the files are merged first and the rest once those facts are known.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use indexmap::IndexMap;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::backend_info::merge_rules;
use super::site::{self, Site};
use super::{FileFormat, MetricTable};
use crate::config::cells::KnownValues;
use crate::config::document::{
    FilePath, MergeRules, Node, NodeKind, TreeSnapshot, check_closed, check_keys, parse_assignment, read_toml,
};
use crate::config::expr::{KnownNames, Scope};
use crate::model::{Bindings, Error, Result, Value, limits};

/// An experiment file, and what the command line adds to it.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct ExperimentRequest {
    pub file: PathBuf,
    /// The values of `--profile`.
    pub profiles: Vec<String>,
    /// The values of `--set`, each as `KEY=VALUE`.
    pub sets: Vec<String>,
}

/// An experiment's layers, read and checked for unknown keys, before profiles and `--set` are applied.
#[derive(Clone)]
pub struct Layers {
    /// The request, with the file's path as it was given.
    request: ExperimentRequest,
    /// The file's absolute path.
    path: PathBuf,
    rules: MergeRules,
    /// The site settings, the extended files and the file, merged.
    files: Node,
    /// A layer for each `--set`, without its `host` table.
    sets: Vec<Node>,
    /// The `host` table of each `--set`, which replaces facts about the host.
    set_facts: Vec<Node>,
    /// Facts that replace the host's, but that `--set` can still change.
    assumed_facts: Bindings,
    /// Facts that replace both the host's and those of `--set`.
    pinned_facts: Bindings,
}

/// The tree that results from merging all the layers, and what was decided on the way.
#[derive(Debug, Clone)]
pub struct Document {
    /// The experiment file's absolute path.
    pub path: PathBuf,
    pub root: Node,
    /// The name of the one table under `backend`.
    pub backend: String,
    pub site: Site,
    /// The `host` table, and any facts that the backend adds.
    pub facts: Bindings,
    pub request: ExperimentRequest,
    /// The names of the profiles that were applied, in order.
    pub profiles: Vec<String>,
    /// Every profile that the files define, without its `when`.
    pub(super) all_profiles: Node,
    /// `[params]` before profiles and `--set` changed it.
    pub(super) unprofiled_params: Option<Node>,
}

impl Layers {
    pub fn read(request: &ExperimentRequest, format: &FileFormat) -> Result<Self> {
        let file = read_with_bases(&request.file, format, &mut Vec::new())?;
        let folder = file.origin.source.folder.clone();
        Self::from_tree(file, Some(&folder), request, format)
    }

    /// Uses the tree `file` in place of the request's file. Site settings are read for the folder `site`, if given.
    pub fn from_tree(
        file: Node,
        site: Option<&Path>,
        request: &ExperimentRequest,
        format: &FileFormat,
    ) -> Result<Self> {
        let path = file.origin.source.folder.join(request.file.file_name().unwrap_or_default());
        let (site, rules) = (site.map(site::read_layers).transpose()?.unwrap_or_default(), rules_of(format));
        let files = Node { origin: file.origin.clone(), ..rules.merge(site.iter().chain([&file]))? };
        let (sets, set_facts) = request.sets.iter().map(|set| read_set(set, format)).collect::<Result<_>>()?;
        let (assumed_facts, pinned_facts) = Default::default();
        Ok(Self { request: request.clone(), path, rules, files, sets, set_facts, assumed_facts, pinned_facts })
    }

    /// Replaces some of the host's facts. `--set` can still change them.
    #[must_use]
    pub fn with_assumed_facts(self, assumed_facts: Bindings) -> Self {
        Self { assumed_facts, ..self }
    }

    /// Replaces some of the host's facts, whatever `--set` says.
    #[must_use]
    pub fn with_pinned_facts(self, pinned_facts: Bindings) -> Self {
        Self { pinned_facts, ..self }
    }

    /// What is needed to make these layers again elsewhere: the merged files, the request and the pinned facts.
    pub fn snapshot(&self) -> (TreeSnapshot, ExperimentRequest, Bindings) {
        let request = ExperimentRequest { file: self.path.clone(), ..self.request.clone() };
        (TreeSnapshot::of(&self.files), request, self.pinned_facts.clone())
    }

    fn profile(&self, name: &str) -> Option<&Node> {
        self.files.get("profile")?.get(name)
    }

    pub fn has_profile(&self, name: &str) -> bool {
        self.profile(name).is_some()
    }

    /// The value that `--set host.FACT=…` gives a fact.
    pub fn fact_override(&self, fact: &str) -> Option<Value> {
        self.set_facts.iter().rev().find_map(|table| table.get(fact)).map(Node::to_value)
    }

    /// Whether `--profile` or `--set` changes one of these top-level tables.
    pub fn request_changes(&self, tables: &[&str]) -> bool {
        let profiles = self.request.profiles.iter().filter_map(|name| self.profile(name));
        profiles.chain(&self.sets).any(|layer| tables.iter().any(|table| layer.get(table).is_some()))
    }

    /// Whether `text` occurs in any layer. A fact that is slow to find can be skipped if nothing mentions it.
    pub fn mentions(&self, text: &str) -> bool {
        self.sets.iter().chain([&self.files]).any(|layer| layer.to_value().to_string().contains(text))
    }

    /// The site settings before profiles and `--set` are applied, which needs no facts about the host.
    pub fn site(&self) -> Result<Site> {
        Site::resolve(&self.files, &self.files.origin.source.folder)
    }

    /// The experiment file's absolute path.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Applies the profiles and `--set`, given the facts about the host.
    pub fn resolve(mut self, mut host: Bindings) -> Result<Document> {
        let mut given = self.assumed_facts;
        for table in &self.set_facts {
            given.extend(read_facts(&host, table)?);
        }
        given.extend(self.pinned_facts);
        // Given cores are those of another machine, about which this one's physical cores say nothing.
        host.extend(given.get("cores").map(|cores| ("physical_cores".into(), cores.clone())));
        host.extend(given);
        let facts = Bindings::from([("host".into(), Value::Table(Arc::new(host)))]);
        let written = self.files.remove("profile").unwrap_or_else(|| Node::empty_table(&self.files.origin));
        let profiles = choose_profiles(written.expect_table("`profile`")?, &self.request.profiles, &facts)?;
        let mut all_profiles = Node::empty_table(&self.files.origin);
        for (name, entry) in written.entries() {
            let mut profile = entry.node.clone();
            profile.remove("when");
            all_profiles.insert(name, profile);
        }
        let mut layers = vec![&self.files];
        for profile in profiles.iter().filter_map(|name| all_profiles.get(name)) {
            layers.push(profile.expect_table("a profile")?);
        }
        self.sets.iter_mut().for_each(|set| keep_text(set, &layers));
        let root = self.rules.merge(layers.into_iter().chain(&self.sets))?;
        let (site, backend) = (Site::resolve(&root, &root.origin.source.folder)?, backend_name(&root)?);
        let unprofiled_params = self.files.remove("params");
        Ok(Document {
            path: self.path,
            root,
            backend,
            site,
            facts,
            request: self.request,
            profiles,
            all_profiles,
            unprofiled_params,
        })
    }
}

fn rules_of(format: &FileFormat) -> MergeRules {
    merge_rules(format.backends.iter().map(|(name, info)| (name.as_str(), *info)))
}

/// Reads a file and merges it over the one that it extends. `chain` holds the files that extend this one.
fn read_with_bases(path: &Path, format: &FileFormat, chain: &mut Vec<PathBuf>) -> Result<Node> {
    let mut file = read_toml(path)?;
    check_keys(&file, &format.schema)?;
    let Some(extends) = file.remove("extends") else { return Ok(file) };
    chain.push(path.canonicalize().map_err(|error| Error::unreadable(path, error))?);
    let base_path: FilePath = extends.parse()?;
    if base_path.canonicalize().is_ok_and(|base| chain.contains(&base)) || chain.len() > limits::NESTING {
        return Err(extends.error("these files extend each other in a cycle").help("remove one `extends`"));
    }
    let base = read_with_bases(&base_path, format, chain).map_err(|error| error.at(&extends.origin))?;
    Ok(Node { origin: file.origin.clone(), ..rules_of(format).merge([&base, &file])? })
}

/// Reads one `--set` into a layer, and separately its `host` table, which may be empty.
fn read_set(set: &str, format: &FileFormat) -> Result<(Node, Node)> {
    let error = || Error::input(format!("`--set {set}` has no `=`")).help("write it like `--set params.n=[1,2]`");
    let (key, value) = set.split_once('=').ok_or_else(error)?;
    if key.trim().strip_prefix("params.").is_some_and(|name| !name.contains('.')) {
        check_closed("--set", key, value)?;
    }
    let mut layer = parse_assignment("--set", key, value)?;
    let host = layer.remove("host").unwrap_or_else(|| Node::empty_table(&layer.origin));
    if let Some(node) = layer.get("extends").or(layer.get("profile")) {
        let error = node.error("`--set` can't change `extends` or a profile");
        return Err(error.help("set the key itself: `--set` is the strongest layer"));
    }
    check_keys(&layer, &format.schema).map(|()| (layer, host))
}

/// Makes `--set params.v=3.10` a text if the values that it replaces are texts such as "3.9". A shell removes quotes,
/// and the number would be 3.1.
fn keep_text(set: &mut Node, weaker: &[&Node]) {
    let NodeKind::Table(tables) = &mut set.kind else { return };
    let Some(NodeKind::Table(params)) = tables.get_mut("params").map(|entry| &mut entry.node.kind) else { return };
    for (name, entry) in params {
        let replaced = match weaker.iter().rev().find_map(|layer| layer.get("params")?.get(name)).map(Node::to_value) {
            Some(Value::List(values)) => values.to_vec(),
            other => Vec::from_iter(other),
        };
        if KnownValues::new(replaced.iter()).are_numerals() {
            entry.node = entry.node.numbers_as_text();
        }
    }
}

/// Reads the entries of `table` as facts. One that is text in `host` stays text, and any other must be a count.
fn read_facts(host: &Bindings, table: &Node) -> Result<Bindings> {
    let mut facts = Bindings::new();
    for (name, entry) in table.expect_table("`host`")?.entries() {
        let value = match host.get(name) {
            None => return Err(Error::unknown_name("host fact", name, host.keys()).at(&entry.key)),
            Some(Value::Text(_)) => entry.node.to_value().to_string().into(),
            Some(_) => entry.node.parse::<usize>()?.into(),
        };
        facts.insert(name.into(), value);
    }
    Ok(facts)
}

/// The names of the profiles to apply: those whose `when` holds, in the file's order, and then those requested.
fn choose_profiles(profiles: &Node, requested: &[String], facts: &Bindings) -> Result<Vec<String>> {
    if let Some(unknown) = requested.iter().find(|name| profiles.get(name).is_none()) {
        return Err(Error::unknown_name("profile", unknown, profiles.entries().map(|(name, _)| name)));
    }
    let mut chosen = Vec::new();
    for (name, entry) in profiles.entries() {
        let Some(when) = entry.node.get("when") else { continue };
        let holds = when.expression(&KnownNames::of_facts(facts))?.holds(&Scope::new(facts));
        if holds.map_err(|error| error.at(&when.origin))? && !requested.iter().any(|other| other == name) {
            chosen.push(name.to_owned());
        }
    }
    Ok([&chosen, requested].concat())
}

fn backend_name(root: &Node) -> Result<String> {
    let mut tables = root.entries_at("backend");
    let help = "add one, such as [backend.command] with `run = [\"./program\"]`";
    let (first, _) = tables.next().ok_or_else(|| root.nearest("backend").error("there is no backend").help(help))?;
    let Some((second, entry)) = tables.next() else { return Ok(first.into()) };
    let error = entry.key_error(format!("there are two backends, `{first}` and `{second}`"));
    Err(error.help("keep exactly one [backend.*] table"))
}

impl Document {
    /// The experiment file's folder.
    pub fn folder(&self) -> &Path {
        &self.root.origin.source.folder
    }

    /// The file's path within its project, without its extension.
    pub fn name(&self) -> PathBuf {
        let project = site::find_project_root(self.folder()).unwrap_or(self.folder());
        self.path.strip_prefix(project).unwrap_or(&self.path).with_extension("")
    }

    /// The backend's table, before overrides are applied and templates are compiled.
    pub fn backend_table(&self) -> &Node {
        self.root.nearest("backend").nearest(&self.backend)
    }

    /// A setting in the backend's table, unless it is absent or its templates need more than the facts.
    pub fn constant_setting<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        let Some(mut node) = self.backend_table().get(key).cloned() else { return Ok(None) };
        node.compile(&[])?;
        let known = KnownNames::of_facts(&self.facts);
        if node.templates().iter().any(|(template, _)| known.check(template.paths()).is_err()) {
            return Ok(None);
        }
        node.render(&Scope::new(&self.facts))?.parse().map(Some)
    }

    pub fn declared_metrics(&self) -> Result<IndexMap<String, MetricTable>> {
        self.root.section("metrics")
    }

    /// The tree as it is recorded with a run. Its profiles have no `when`, so they apply again only on request.
    pub fn snapshot(&self) -> TreeSnapshot {
        let mut root = self.root.clone();
        if self.all_profiles.entries().next().is_some() {
            root.insert("profile", self.all_profiles.clone());
        }
        TreeSnapshot::of(&root)
    }

    pub fn to_json(&self) -> serde_json::Value {
        serde_json::to_value(self.root.to_value()).unwrap_or_default()
    }
}
