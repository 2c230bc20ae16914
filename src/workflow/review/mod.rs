//! What a change to an experiment means. Nothing that the files name is started, and nothing
//! outside the repository is read, so the change may be a stranger's.

mod cost;
mod points;
mod settings;
mod stale;

use std::collections::BTreeSet;
use std::fs::File;
use std::path::{Path, PathBuf};

pub use self::cost::Cost;
use self::points::Side;
pub use self::points::{Change, PointChange};
pub use self::settings::Setting;
pub use self::stale::Stale;
use super::compare::Export;
use crate::backend::Registry;
use crate::config::experiment::{Layers, Request};
use crate::engine::LoadedExperiment;
use crate::host::allowlist::{self, ReadAllowlist};
use crate::host::{disk, git};
use crate::model::{Error, Key, Result};

pub struct Review {
    /// Within the repository.
    pub file: PathBuf,
    pub commit: String,
    pub points: Vec<PointChange>,
    pub unchanged: usize,
    pub settings: Vec<Setting>,
    /// The files that the experiment names, and whose content differs.
    pub sources: Vec<PathBuf>,
    pub stale: Vec<Stale>,
    /// Of running it as it is now.
    pub cost: Option<Cost>,
    pub notes: Vec<String>,
}

impl Review {
    /// `condition` is a `--where`.
    pub fn of(request: &Request, revision: &str, condition: Option<&str>, registry: &Registry) -> Result<Self> {
        let absolute = std::path::absolute(&request.file).map_err(|error| Error::unreadable(&request.file, error))?;
        let absolute = absolute
            .parent()
            .and_then(|folder| folder.canonicalize().ok())
            .map_or(disk::tidy(&absolute), |folder| folder.join(absolute.file_name().unwrap_or_default()));
        // The site's cache may be wherever the branch says.
        let export = Export::new(&absolute, revision, &std::env::temp_dir())?;
        let (root, tree) = (&export.root, &export.tree);
        git::adopt(tree)?;
        let _allowlist = ReadAllowlist::around([root, tree]);
        let file = disk::relative(&absolute, root);
        let (old_file, mut notes) = (tree.join(&file), Vec::new());

        let load = |request: &Request| Side::new(LoadedExperiment::load(request, registry)?, condition);
        let new = (absolute.symlink_metadata().is_ok() || !old_file.exists()).then(|| load(request)).transpose()?;
        let inside = |side: &Option<Side>, top: &Path| -> BTreeSet<PathBuf> {
            let paths = side.iter().flat_map(|side| side.subject.files.paths());
            paths.filter_map(|path| Some(disk::tidy(path).strip_prefix(top).ok()?.to_owned())).collect()
        };
        let named: Vec<PathBuf> = inside(&new, root).into_iter().collect();
        let untracked = git::untracked(root, &named, false)?;
        untracked
            .iter()
            .filter(|file| allowlist::admits(&tree.join(file)) && !tree.join(file).exists())
            .try_for_each(|file| export.lend(file))?;

        let load_old = || {
            let mut request = Request { file: old_file.clone(), ..request.clone() };
            let offered = Layers::read(&Request { profiles: Vec::new(), ..request.clone() }, &registry.format())?;
            request.profiles.retain(|name| offered.has_profile(name));
            load(&request)
        };
        let old = old_file.exists().then(load_old).transpose().unwrap_or_else(|error| {
            let reason = error.to_string().replace(&format!("{}/", tree.display()), "");
            notes.push(format!("the file doesn't load at `{revision}`, so all of it counts as new: {reason}"));
            None
        });
        let hash = |path: PathBuf| {
            Some(path)
                .filter(|path| allowlist::admits(path))
                .and_then(|path| File::open(path).and_then(Key::of_reader).ok())
        };
        let sources: Vec<PathBuf> = inside(&old, tree)
            .into_iter()
            .chain(named)
            .collect::<BTreeSet<_>>()
            .into_iter()
            .filter(|file| old.is_some() && new.is_some() && hash(root.join(file)) != hash(tree.join(file)))
            .collect();
        if [&old, &new].into_iter().flatten().any(|side| !side.is_listed) {
            notes.push("the grid is too large to list, so only one point of each problem is compared".into());
        }
        let is_a_points = |file: &PathBuf| new.iter().all(|side| !side.grid_files.contains(&root.join(file)));
        let (points, unchanged) = points::changes(old.as_ref(), new.as_ref(), sources.iter().any(is_a_points));
        let results = new.as_ref().or(old.as_ref()).map(|side| &side.subject.experiment.document.site.results);
        let results = results
            .map(|results| results.strip_prefix(tree).map_or(results.clone(), |inner| root.join(inner)))
            .filter(|results| allowlist::admits(results));
        let publications =
            results.as_deref().map(|results| stale::publications(results, &absolute, &mut notes)).unwrap_or_default();
        Ok(Self {
            settings: settings::changes(old.as_ref(), new.as_ref()),
            stale: publications
                .iter()
                .filter_map(|publication| publication.staleness(&absolute, &old_file, root, registry))
                .collect(),
            cost: new.as_ref().map(|new| Cost::of(new, results.as_deref(), &publications)),
            commit: export.commit.clone(),
            file,
            points,
            unchanged,
            sources,
            notes,
        })
    }

    pub fn count(&self, is_wanted: fn(&Change) -> bool) -> usize {
        self.points.iter().filter(|point| is_wanted(&point.change)).count()
    }
}
