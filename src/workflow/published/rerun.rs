//! Unpacks a published folder so that its experiment can be measured again.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde_json::Value as Json;

use super::checksums::hash_file;
use super::manifest::{FileStorage, ManifestFile};
use super::privacy::{UserIdentity, map_text, mapped};
use super::{FILES_FOLDER, PublishedFolder, public_journal};
use crate::backend::Registry;
use crate::config::document::{TreeSnapshot, check_keys, read_toml};
use crate::config::experiment::{ExperimentRequest, Layers, find_project_root};
use crate::host::disk;
use crate::model::{Error, Point, Result};
use crate::results::run::{Claim, Ranking, Run};

/// The host facts from which grids are commonly built. They keep their published values, so that the same commands run.
const PRESERVED_FACTS: [&str; 5] = ["cores", "physical_cores", "memory", "gpus", "gpu_api"];
/// The tables that decide which points there are.
const GRID_TABLES: [&str; 3] = ["params", "constraints", "search"];

/// A published run that is to be measured again.
pub struct Rerun<'a> {
    pub published: &'a PublishedFolder,
    pub run: &'a Run,
    /// The profiles and settings that the command line adds.
    request: ExperimentRequest,
    /// Whether every point that a search visited is measured, as `--all` asks.
    all_points: bool,
    /// The files that were published only by their hash, each with the path of a local copy.
    local_copies: Vec<(&'a ManifestFile, PathBuf)>,
}

/// A published experiment whose files have been written to a working folder.
pub struct UnpackedExperiment {
    pub layers: Layers,
    /// The points to measure, or `None` if the command line asks for a different grid.
    pub points: Option<Vec<Point>>,
    /// The folders and files that the experiment needs to read, for the read allowlist.
    pub folders: Vec<PathBuf>,
    pub identity: UserIdentity,
}

impl<'a> Rerun<'a> {
    /// Finds a local copy of each file that was published only by its hash, and fails if one is missing.
    ///
    /// It looks in `inputs`, in the project of the published folder, in that of the working folder, and in the working
    /// folder itself. In each, it tries the file's published path and then its bare name.
    pub fn new(
        published: &'a PublishedFolder,
        run: &'a Run,
        request: ExperimentRequest,
        all_points: bool,
        inputs: Option<&Path>,
    ) -> Result<Self> {
        let [folder, working] = [&published.folder, Path::new(".")].map(|path| path.canonicalize().unwrap_or_default());
        let search_path = [inputs, find_project_root(&folder), find_project_root(&working), Some(&working)];
        let (mut local_copies, mut missing) = (Vec::new(), Vec::new());
        for entry in published.manifest.files.iter().filter(|entry| entry.kept == FileStorage::Hash) {
            let names = [Path::new(&entry.path), Path::new(Path::new(&entry.path).file_name().unwrap_or_default())];
            let mut candidates = search_path.iter().flatten().flat_map(|folder| names.map(|name| folder.join(name)));
            let is_copy = |path: &PathBuf| {
                path.metadata().is_ok_and(|file| file.is_file() && file.len() == entry.bytes)
                    && hash_file(path).is_ok_and(|hash| hash == entry.blake3)
            };
            match candidates.find(is_copy).and_then(|path| path.canonicalize().ok()) {
                Some(path) => local_copies.push((entry, path)),
                None => missing.push(format!("{} ({} bytes, BLAKE3 {:.16}…)", entry.path, entry.bytes, entry.blake3)),
            }
        }
        if !missing.is_empty() {
            let message = format!("what is published only by its hash isn't here: {}", missing.join(", "));
            return Err(Error::machine(message).help("get a copy, and name its folder with `--inputs`"));
        }
        Ok(Self { published, run, request, all_points, local_copies })
    }

    /// The indices of the published points to measure again. Of a search, these are by default only its winners, its
    /// baselines and the points that its claims read.
    pub(super) fn selected_points(&self) -> BTreeSet<usize> {
        let run = self.run;
        if self.all_points || !run.layout().is_search || run.layout().objective.is_none() {
            return (0..run.points().len()).collect();
        }
        let winners_and_baselines = run
            .problems()
            .iter()
            .flat_map(|problem| Ranking::of(run).front(problem).iter().copied().chain(problem.baseline));
        winners_and_baselines.chain(Claim::all(run).into_iter().flat_map(|claim| claim.points)).collect()
    }

    /// Writes the experiment and its files under `folder`, so that no command touches the published ones.
    pub fn unpack(&self, folder: &Path, registry: &Registry) -> Result<UnpackedExperiment> {
        let (manifest, format) = (&self.published.manifest, registry.format());
        disk::create_folder(&folder.join(FILES_FOLDER))?;
        let project = folder.join(FILES_FOLDER).canonicalize().map_err(|error| Error::unwritable(folder, error))?;
        let identity = UserIdentity::new(&project);
        for entry in manifest.files.iter().filter(|entry| entry.kept != FileStorage::Outside) {
            self.unpack_file(entry, &project, &identity)?;
        }

        let source = self.published.folder.join(FILES_FOLDER).join(&manifest.experiment);
        let parsed = read_toml(&source)?;
        check_keys(&parsed, &format.schema)?;
        let mut frozen = TreeSnapshot { folders: manifest.folders.clone(), ..TreeSnapshot::of(&parsed) };
        public_journal::remove_site_settings(&mut frozen.tree);
        map_text(&mut frozen.tree, &|text| identity.unmark(text));
        let request = ExperimentRequest { file: project.join(&manifest.experiment), ..self.request.clone() };
        let experiment_folder: PathBuf = request.file.with_file_name("").components().collect();
        let site = std::env::current_dir().unwrap_or_default();
        let layers = |frozen: &TreeSnapshot| {
            Layers::from_tree(
                frozen.restore(&source.to_string_lossy(), &experiment_folder)?,
                Some(&site),
                &request,
                &format,
            )
        };
        let keeps_grid = !layers(&frozen)?.request_changes(&GRID_TABLES);
        // The search isn't repeated. The selected points are measured as a plain grid.
        if keeps_grid && self.run.layout().is_search {
            let races = self.all_points && frozen.tree["search"]["race"].as_bool().unwrap_or(true);
            frozen.tree["search"] = serde_json::json!({ "strategy": "grid", "race": races });
        }
        // The backend's working folder doesn't exist yet if it holds no published file.
        for (name, table) in frozen.tree["backend"].as_object().into_iter().flatten() {
            let paths = crate::backend::info(name).folder_keys.iter().flat_map(|key| texts_at(table, key));
            for path in paths.filter(|path| manifest.is_in_project(path) && !path.contains('{')) {
                disk::create_folder(&request.file.with_file_name(path))?;
            }
        }
        disk::write(&request.file, frozen.to_toml().as_bytes())?;

        let mut facts = self.run.layout().host();
        facts.retain(|name, _| PRESERVED_FACTS.contains(&name.as_str()));
        let params = |index: usize| {
            let params = Point::from(&self.run.points()[index].point[..self.run.layout().params.len()]);
            mapped(&params, &|text| identity.unmark(text))
        };
        let points = keeps_grid.then(|| self.selected_points().into_iter().map(params).collect());
        let layers = if keeps_grid {
            layers(&frozen)?.with_pinned_facts(facts)
        } else {
            layers(&frozen)?.with_assumed_facts(facts)
        };
        let folders = self.local_copies.iter().map(|(_, path)| path.clone()).chain([project]).collect();
        Ok(UnpackedExperiment { layers, points, folders, identity })
    }

    /// Writes one file into `project` with its placeholders filled in, or links to its local copy.
    fn unpack_file(&self, entry: &ManifestFile, project: &Path, identity: &UserIdentity) -> Result<()> {
        let (from, to) = (self.published.folder.join(FILES_FOLDER).join(&entry.path), project.join(&entry.path));
        to.parent().map(disk::create_folder).transpose()?;
        drop(fs::remove_file(&to));
        if let Some((_, copy)) = self.local_copies.iter().find(|(file, _)| file.path == entry.path) {
            return std::os::unix::fs::symlink(copy, &to).map_err(|error| Error::unwritable(&to, error));
        }
        let mut bytes = fs::read(&from).map_err(|error| Error::unreadable(&from, error))?;
        if entry.kept == FileStorage::Marked {
            bytes = identity.unmark(&String::from_utf8_lossy(&bytes)).into_bytes();
        }
        disk::write(&to, &bytes)?;
        let mode = fs::Permissions::from_mode(if entry.executable { 0o755 } else { 0o644 });
        fs::set_permissions(&to, mode).map_err(|error| Error::unwritable(&to, error))
    }
}

/// The texts at a dotted path, in which `*` stands for any key.
fn texts_at<'j>(tree: &'j Json, path: &str) -> Vec<&'j str> {
    let descend = |nodes: Vec<&'j Json>, step: &str| {
        let entries = nodes.into_iter().filter_map(Json::as_object).flatten();
        entries.filter(|(key, _)| step == "*" || *key == step).map(|(_, value)| value).collect()
    };
    path.split('.').fold(vec![tree], descend).into_iter().filter_map(Json::as_str).collect()
}
