//! From weakest to strongest: site settings, extended files, the file, profiles and `--set`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use indexmap::IndexMap;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::site::{self, Site};
use super::{FileFormat, MetricTable};
use crate::config::document::{FilePath, Frozen, Node, check_keys, parse_assignment, read_toml};
use crate::config::expr::{Scope, Vocabulary};
use crate::model::{Bindings, Error, Result, Value, limits};

/// An experiment file, and what the command line adds to it.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Request {
    pub file: PathBuf,
    pub profiles: Vec<String>,
    /// `KEY=VALUE`.
    pub sets: Vec<String>,
}

/// The layers, read and checked for unknown keys, but not yet chosen from.
#[derive(Clone)]
pub struct Layers {
    path: PathBuf,
    files: Node,
    request: Request,
    sets: Vec<Node>,
    /// What `--set host.…` stands in for.
    stand_ins: Vec<Node>,
    /// Host facts that hold whatever machine this is: unless `--set` says otherwise, and even then.
    assumed: Bindings,
    pinned: Bindings,
}

/// The one tree that the layers make.
#[derive(Debug, Clone)]
pub struct Document {
    /// Absolute.
    pub path: PathBuf,
    pub root: Node,
    /// The name of the one backend table.
    pub backend: String,
    pub site: Site,
    pub facts: Bindings,
    pub request: Request,
    /// The profiles that apply.
    pub profiles: Vec<String>,
    /// All the profiles that the file has.
    offered: Node,
}

impl Layers {
    pub fn read(request: &Request, format: &FileFormat) -> Result<Self> {
        let own = read_with_bases(&request.file, format, &mut Vec::new())?;
        let site = own.origin.source.folder.clone();
        Self::of_tree(own, Some(&site), request, format)
    }

    /// With `own` in place of the request's file, over the settings of the site in a folder, if any.
    pub fn of_tree(own: Node, site: Option<&Path>, request: &Request, format: &FileFormat) -> Result<Self> {
        let path = own.origin.source.folder.join(request.file.file_name().unwrap_or_default());
        let mut files = Node::empty_table(&own.origin);
        site.map(site::layers).transpose()?.into_iter().flatten().chain([own]).for_each(|layer| files.merge(layer));
        let (mut sets, mut stand_ins) = (Vec::new(), Vec::new());
        for set in &request.sets {
            let (key, value) = set.split_once('=').ok_or_else(|| {
                Error::input(format!("`--set {set}` has no `=`")).help("write it like `--set params.n=[1,2]`")
            })?;
            let mut layer = parse_assignment("--set", key, value)?;
            stand_ins.extend(layer.remove("host"));
            if let Some(node) = layer.get("extends").or(layer.get("profile")) {
                return Err(node
                    .error("`--set` can't change `extends` or a profile")
                    .help("set the key itself: `--set` is the strongest layer"));
            }
            check_keys(&layer, &format.schema)?;
            sets.push(layer);
        }
        Ok(Self {
            path,
            files,
            request: request.clone(),
            sets,
            stand_ins,
            assumed: Bindings::new(),
            pinned: Bindings::new(),
        })
    }

    /// With these facts in place of the host's.
    #[must_use]
    pub fn assuming(self, assumed: Bindings) -> Self {
        Self { assumed, ..self }
    }

    /// The same, with facts that `--set` can't change.
    #[must_use]
    pub fn pinning(self, pinned: Bindings) -> Self {
        Self { pinned, ..self }
    }

    /// What the files and the site say, the request, and the facts that are pinned.
    pub fn freeze(&self) -> (Frozen, Request, Bindings) {
        (Frozen::of(&self.files), Request { file: self.path.clone(), ..self.request.clone() }, self.pinned.clone())
    }

    pub fn has_profile(&self, name: &str) -> bool {
        self.files.get("profile").is_some_and(|profiles| profiles.get(name).is_some())
    }

    /// What `--set host.…` says of a fact.
    pub fn stand_in(&self, fact: &str) -> Option<Value> {
        self.stand_ins.iter().rev().find_map(|table| table.get(fact)).map(Node::to_value)
    }

    /// Whether the command line changes one of these tables.
    pub fn changes(&self, tables: &[&str]) -> bool {
        let profiles = self.request.profiles.iter().filter_map(|name| self.files.get("profile")?.get(name));
        profiles.chain(&self.sets).any(|layer| tables.iter().any(|table| layer.get(table).is_some()))
    }

    /// Whether some string holds `text`, so that facts which are slow to find can be left out.
    pub fn mentions(&self, text: &str) -> bool {
        self.sets.iter().chain([&self.files]).any(|layer| layer.to_value().to_string().contains(text))
    }

    /// The site settings, without profiles that depend on the host.
    pub fn site(&self) -> Result<Site> {
        Site::resolve(&self.files, &self.files.origin.source.folder)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn resolve(self, mut host: Bindings) -> Result<Document> {
        host.extend(self.assumed);
        for table in &self.stand_ins {
            for (name, entry) in table.expect_table("`host`")?.entries() {
                let real =
                    host.get(name).ok_or_else(|| Error::unknown("host fact", name, host.keys()).at(&entry.key))?;
                let value = if real.as_str().is_some() {
                    Value::from(entry.node.to_value().to_string().as_str())
                } else {
                    Value::from(entry.node.parse::<usize>()?)
                };
                host.insert(name.into(), value);
            }
        }
        host.extend(self.pinned);
        let facts = Bindings::from([("host".into(), Value::Table(Arc::new(host)))]);
        let mut root = self.files;
        let offered = root.remove("profile").unwrap_or_else(|| Node::empty_table(&root.origin));
        let profiles = choose_profiles(offered.expect_table("`profile`")?, &self.request.profiles, &facts)?;
        for name in &profiles {
            let mut layer = offered.get(name).unwrap_or(&offered).expect_table("a profile")?.clone();
            layer.remove("when");
            root.merge(layer);
        }
        self.sets.into_iter().for_each(|layer| root.merge(layer));
        let site = Site::resolve(&root, &root.origin.source.folder)?;
        Ok(Document {
            path: self.path,
            backend: backend_name(&root)?,
            root,
            site,
            facts,
            profiles,
            offered,
            request: self.request,
        })
    }
}

fn read_with_bases(path: &Path, format: &FileFormat, chain: &mut Vec<PathBuf>) -> Result<Node> {
    let mut file = read_toml(path)?;
    check_keys(&file, &format.schema)?;
    let Some(extends) = file.remove("extends") else { return Ok(file) };
    chain.push(path.canonicalize().map_err(|error| Error::unreadable(path, error))?);
    let base_path: FilePath = extends.parse()?;
    if base_path.canonicalize().is_ok_and(|base| chain.contains(&base)) || chain.len() > limits::NESTING {
        return Err(extends.error("these files extend each other in a cycle").help("remove one `extends`"));
    }
    let mut base = read_with_bases(&base_path, format, chain).map_err(|error| error.at(&extends.origin))?;
    base.origin = file.origin.clone();
    base.merge(file);
    Ok(base)
}

/// Those whose `when` holds, in the file's order, then those asked for.
fn choose_profiles(offered: &Node, asked: &[String], facts: &Bindings) -> Result<Vec<String>> {
    if let Some(unknown) = asked.iter().find(|name| offered.get(name).is_none()) {
        return Err(Error::unknown("profile", unknown, offered.entries().map(|(name, _)| name)));
    }
    let mut chosen = Vec::new();
    for (name, entry) in offered.entries() {
        let Some(when) = entry.node.get("when") else { continue };
        let holds = when
            .expression(&Vocabulary::of_facts(facts))?
            .holds(&Scope::new(facts))
            .map_err(|error| error.at(&when.origin))?;
        if holds && !asked.iter().any(|wanted| wanted == name) {
            chosen.push(name.to_owned());
        }
    }
    chosen.extend_from_slice(asked);
    Ok(chosen)
}

fn backend_name(root: &Node) -> Result<String> {
    let mut tables = root.get("backend").into_iter().flat_map(Node::entries);
    match (tables.next(), tables.next()) {
        (Some((name, _)), None) => Ok(name.into()),
        (Some((first, _)), Some((second, entry))) => {
            Err(Error::input(format!("there are two backends, `{first}` and `{second}`"))
                .help("keep exactly one [backend.*] table")
                .at(&entry.key))
        }
        (None, _) => Err(root
            .nearest("backend")
            .error("there is no backend")
            .help("add one, such as [backend.command] with `run = [\"./program\"]`")),
    }
}

impl Document {
    /// The experiment file's folder.
    pub fn folder(&self) -> &Path {
        &self.root.origin.source.folder
    }

    /// The file's path within its project, without its ending.
    pub fn name(&self) -> PathBuf {
        let project = site::marked_folder(self.folder()).unwrap_or(self.folder());
        self.path.strip_prefix(project).unwrap_or(&self.path).with_extension("")
    }

    /// The backend's table, before templates and overrides.
    pub fn backend_table(&self) -> &Node {
        self.root.nearest("backend").nearest(&self.backend)
    }

    /// A backend setting, where it is given and is the same for every point.
    pub fn fixed<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        let Some(mut node) = self.backend_table().get(key).cloned() else { return Ok(None) };
        node.compile(&[])?;
        let known = Vocabulary::of_facts(&self.facts);
        if node.templates().iter().any(|(template, _)| known.check(template.paths()).is_err()) {
            return Ok(None);
        }
        node.render(&Scope::new(&self.facts))?.parse().map(Some)
    }

    pub fn declared_metrics(&self) -> Result<IndexMap<String, MetricTable>> {
        self.root.section("metrics")
    }

    /// The tree as it is recorded with a run. Its profiles apply only when they are asked for.
    pub fn freeze(&self) -> Frozen {
        let (mut root, mut profiles) = (self.root.clone(), Node::empty_table(&self.root.origin));
        for (name, entry) in self.offered.entries() {
            let mut profile = entry.node.clone();
            profile.remove("when");
            profiles.insert(name, profile);
        }
        if profiles.entries().next().is_some() {
            root.insert("profile", profiles);
        }
        Frozen::of(&root)
    }

    pub fn to_json(&self) -> serde_json::Value {
        serde_json::to_value(self.root.to_value()).unwrap_or_default()
    }
}
