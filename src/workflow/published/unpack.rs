//! Sets a published experiment up to be measured again.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::checksums::digest;
use super::manifest::{Entry, Kept};
use super::privacy::{Identity, map_text, mapped};
use super::{FILES, Published, record};
use crate::backend::Registry;
use crate::config::document::{Frozen, check_keys, read_toml};
use crate::config::experiment::{Layers, Request, marked_folder};
use crate::host::disk;
use crate::model::{Bindings, Error, Point, Result};
use crate::results::run::{Claim, Ranking, Run};

/// The facts that grids are commonly made from. They keep their published values, so that the commands do.
const COUNTED_FACTS: [&str; 4] = ["cores", "memory", "gpus", "gpu_api"];
/// The tables that decide which points there are.
const GRID_TABLES: [&str; 3] = ["params", "constraints", "search"];

pub struct Rerun<'a> {
    pub published: &'a Published,
    pub run: &'a Run,
    /// The profiles and settings that the command line adds.
    pub request: Request,
    /// Whether a search's points are all measured.
    pub everything: bool,
    /// The files that were published by their hash, and where each was found.
    large: Vec<(&'a Entry, PathBuf)>,
}

pub struct Unpacked {
    pub layers: Layers,
    /// `None` where the command line asks for another grid.
    pub points: Option<Vec<Point>>,
    /// All that the experiment has reason to read.
    pub folders: Vec<PathBuf>,
    pub identity: Identity,
}

impl<'a> Rerun<'a> {
    /// Files that are published by their hash are looked for under `inputs`, else in the project around.
    pub fn new(
        published: &'a Published,
        run: &'a Run,
        request: Request,
        everything: bool,
        inputs: Option<&Path>,
    ) -> Result<Self> {
        let around =
            [published.folder.as_path(), Path::new(".")].map(|folder| folder.canonicalize().unwrap_or_default());
        let places: Vec<&Path> = inputs
            .into_iter()
            .chain(around.iter().filter_map(|folder| marked_folder(folder)))
            .chain([&*around[1]])
            .collect();
        let find = |entry: &'a Entry| {
            let names = [Path::new(&entry.path), Path::new(Path::new(&entry.path).file_name().unwrap_or_default())];
            let mut candidates = places.iter().flat_map(|place| names.map(|name| place.join(name)));
            let is_it = |path: &PathBuf| {
                path.metadata().is_ok_and(|file| file.is_file() && file.len() == entry.bytes)
                    && digest(path).is_ok_and(|hash| hash == entry.blake3)
            };
            (entry, candidates.find(is_it).and_then(|path| path.canonicalize().ok()))
        };
        let found: Vec<_> =
            published.manifest.files.iter().filter(|entry| entry.kept == Kept::Hash).map(find).collect();
        let describe = |entry: &Entry| format!("{} ({} bytes, BLAKE3 {:.16}…)", entry.path, entry.bytes, entry.blake3);
        let missing: Vec<String> =
            found.iter().filter(|(_, path)| path.is_none()).map(|(entry, _)| describe(entry)).collect();
        if !missing.is_empty() {
            return Err(Error::machine(format!(
                "what is published only by its hash isn't here: {}",
                missing.join(", ")
            ))
            .help("get a copy, and name its folder with `--inputs`"));
        }
        let large = found.into_iter().filter_map(|(entry, path)| Some((entry, path?))).collect();
        Ok(Self { published, run, request, everything, large })
    }

    /// The published points to measure again.
    pub fn chosen(&self) -> Vec<usize> {
        let run = self.run;
        if self.everything || !run.layout().is_search || run.layout().goal.is_none() {
            return (0..run.points().len()).collect();
        }
        let decisive = run.problems().iter().flat_map(|problem| {
            Ranking::of(run).winner(problem).map(|winner| winner.point).into_iter().chain(problem.baseline)
        });
        decisive
            .chain(Claim::all(run).into_iter().flat_map(|claim| claim.points))
            .collect::<BTreeSet<_>>()
            .into_iter()
            .collect()
    }

    /// Writes the files under `folder`, so that no command touches the published ones.
    pub fn unpack(&self, folder: &Path, registry: &Registry) -> Result<Unpacked> {
        let (manifest, format) = (&self.published.manifest, registry.format());
        disk::create_folder(&folder.join(FILES))?;
        let project = folder.join(FILES).canonicalize().map_err(|error| Error::unwritable(folder, error))?;
        let identity = Identity::new(&project);
        manifest.files.iter().try_for_each(|entry| self.place(entry, &project, &identity))?;

        let source = self.published.folder.join(FILES).join(&manifest.experiment);
        let written = read_toml(&source)?;
        check_keys(&written, &format.schema)?;
        let mut frozen = Frozen { folders: manifest.folders.clone(), ..Frozen::of(&written) };
        record::drop_site_settings(&mut frozen.tree);
        map_text(&mut frozen.tree, &|text| identity.unmark(text));
        let request = Request { file: project.join(&manifest.experiment), ..self.request.clone() };
        let site = std::env::current_dir().unwrap_or_default();
        let layers = |frozen: &Frozen| {
            let tree = frozen
                .thaw(&source.to_string_lossy(), &request.file.with_file_name("").components().collect::<PathBuf>())?;
            Layers::of_tree(tree, Some(&site), &request, &format)
        };
        let keeps_points = !layers(&frozen)?.changes(&GRID_TABLES);
        if keeps_points && self.run.layout().is_search {
            let races = self.everything && frozen.tree["search"]["race"].as_bool().unwrap_or(true);
            frozen.tree["search"] = serde_json::json!({ "strategy": "grid", "race": races });
        }
        // A folder that holds no published file isn't there yet.
        let folders =
            frozen.tree["backend"].as_object().into_iter().flatten().filter_map(|(_, table)| table["cwd"].as_str());
        folders
            .filter(|way| manifest.leads_inside(way) && !way.contains('{'))
            .try_for_each(|way| disk::create_folder(&request.file.with_file_name(way)))?;
        disk::write(&request.file, frozen.to_toml().as_bytes())?;

        let facts: Bindings =
            self.run.layout().host().into_iter().filter(|(name, _)| COUNTED_FACTS.contains(&name.as_str())).collect();
        let params = |point: usize| {
            mapped(&Point::from(&self.run.points()[point].point[..self.run.layout().params.len()]), &|text| {
                identity.unmark(text)
            })
        };
        let points = keeps_points.then(|| self.chosen().into_iter().map(params).collect());
        let layers = if keeps_points { layers(&frozen)?.pinning(facts) } else { layers(&frozen)?.assuming(facts) };
        Ok(Unpacked {
            layers,
            points,
            folders: self.large.iter().map(|(_, path)| path.clone()).chain([project]).collect(),
            identity,
        })
    }

    fn place(&self, entry: &Entry, project: &Path, identity: &Identity) -> Result<()> {
        if entry.kept == Kept::Outside {
            return Ok(());
        }
        let (from, to) = (self.published.folder.join(FILES).join(&entry.path), project.join(&entry.path));
        to.parent().map(disk::create_folder).transpose()?;
        drop(fs::remove_file(&to));
        if let Some((_, found)) = self.large.iter().find(|(large, _)| large.path == entry.path) {
            return std::os::unix::fs::symlink(found, &to).map_err(|error| Error::unwritable(&to, error));
        }
        let bytes = fs::read(&from).map_err(|error| Error::unreadable(&from, error))?;
        disk::write(
            &to,
            &if entry.kept == Kept::Marked {
                identity.unmark(&String::from_utf8_lossy(&bytes)).into_bytes()
            } else {
                bytes
            },
        )?;
        let mode = fs::Permissions::from_mode(if entry.executable { 0o755 } else { 0o644 });
        fs::set_permissions(&to, mode).map_err(|error| Error::unwritable(&to, error))
    }
}
