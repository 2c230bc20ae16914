//! Explains what a change to an experiment means, for `plan --against`.
//!
//! A [`Review`] loads the experiment from the working tree and from a git revision. It lists what makes the evidence
//! weaker ([`Weakening`]), the points that differ ([`PointChange`]), the settings that differ (`SettingChange`) and the
//! published results that no longer describe the experiment ([`StalePublication`]), and it estimates what a run would
//! cost (`CostEstimate`).
//!
//! The change may come from a stranger. So a review starts no program that the files name, and reads nothing outside
//! the repository.

mod cost;
mod findings;
mod objectives;
mod points;
mod settings;
mod stale;
mod strictness;
mod weakening;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

pub use self::cost::{CostEstimate, EarlierTiming};
use self::points::ExperimentVersion;
pub use self::points::{PointChange, PointChangeKind};
pub use self::settings::SettingChange;
pub use self::stale::StalePublication;
pub use self::weakening::Weakening;
use super::compare::{RevisionExport, paths_within};
use crate::backend::Registry;
use crate::config::experiment::{ExperimentRequest, Layers};
use crate::engine::LoadedExperiment;
use crate::host::allowlist::{self, ReadAllowlist};
use crate::host::{disk, git};
use crate::model::{Error, Result};

/// How an experiment in the working tree differs from the same one at a git revision.
pub struct Review {
    /// The experiment file, relative to the top of the repository.
    pub file: PathBuf,
    /// The commit that the revision resolved to.
    pub commit: String,
    pub weakenings: Vec<Weakening>,
    pub points: Vec<PointChange>,
    /// The number of points that are the same in both versions.
    pub unchanged: usize,
    pub settings: Vec<SettingChange>,
    /// The files that the experiment names, and whose content differs.
    pub sources: Vec<PathBuf>,
    pub stale: Vec<StalePublication>,
    /// The cost of running the working tree's version. It is `None` if the file has been deleted.
    pub cost: Option<CostEstimate>,
    /// What the review could not compare or read.
    pub notes: Vec<String>,
}

impl Review {
    /// Reviews the experiment of `request` against `revision`. `condition` is the expression of `--where`.
    pub fn of(
        request: &ExperimentRequest,
        revision: &str,
        condition: Option<&str>,
        registry: &Registry,
    ) -> Result<Self> {
        // Only the file's folder is resolved, since the file itself may have been deleted.
        let new_file = std::path::absolute(&request.file).map_err(|error| Error::unreadable(&request.file, error))?;
        let new_file = new_file
            .parent()
            .and_then(|folder| folder.canonicalize().ok())
            .map_or(disk::normalize(&new_file), |folder| folder.join(new_file.file_name().unwrap_or_default()));
        // The site's cache isn't used, because the change under review could point it at any folder.
        let export = RevisionExport::new(&new_file, revision, &std::env::temp_dir())?;
        let (root, tree) = (&export.root, &export.tree);
        git::init_and_track_all(tree)?;
        let _allowlist = ReadAllowlist::restrict_to([root, tree]);
        let file = disk::relative(&new_file, root);
        let (old_file, mut notes) = (tree.join(&file), Vec::new());

        let load =
            |request: &ExperimentRequest| ExperimentVersion::new(LoadedExperiment::load(request, registry)?, condition);
        // If the file is in neither version, loading it gives the error.
        let new = (new_file.symlink_metadata().is_ok() || !old_file.exists()).then(|| load(request)).transpose()?;
        let named_files = |version: &Option<ExperimentVersion>, top: &Path| -> BTreeSet<PathBuf> {
            paths_within(top, version.iter().flat_map(|version| version.loaded.files.paths()))
        };
        let new_files = named_files(&new, root);
        // The old version may need untracked files too, and no revision has them.
        for file in git::untracked(root, &Vec::from_iter(new_files.clone()), false)? {
            if allowlist::allows(&tree.join(&file)) && !tree.join(&file).exists() {
                export.copy_from_working_tree(&file)?;
            }
        }

        // A profile that the old version doesn't have yet is left out.
        let load_old = || {
            let mut request = ExperimentRequest { file: old_file.clone(), ..request.clone() };
            let layers =
                Layers::read(&ExperimentRequest { profiles: Vec::new(), ..request.clone() }, &registry.format())?;
            request.profiles.retain(|name| layers.has_profile(name));
            load(&request)
        };
        let old = old_file.exists().then(load_old).transpose().unwrap_or_else(|error| {
            let reason = error.to_string().replace(&format!("{}/", tree.display()), "");
            notes.push(format!("the file doesn't load at `{revision}`, so all of it counts as new: {reason}"));
            None
        });

        let mut sources = Vec::from_iter(&named_files(&old, tree) | &new_files);
        sources.retain(|file| old.is_some() && new.is_some() && export.differs(file));
        let is_point_source = |file: &PathBuf| new.iter().all(|new| !new.grid_files.contains(&root.join(file)));
        let (points, unchanged) = points::changes(old.as_ref(), new.as_ref(), sources.iter().any(is_point_source));
        // Results are always read from the working tree, even if only the old version says where they are.
        let results = new.as_ref().or(old.as_ref()).map(|version| &version.loaded.experiment.document.site.results);
        let results = results
            .map(|results| results.strip_prefix(tree).map_or(results.clone(), |inner| root.join(inner)))
            .filter(|results| allowlist::allows(results));
        let mut publications =
            results.as_deref().map(|results| stale::publications(results, &new_file, &mut notes)).unwrap_or_default();
        let stale = publications.iter().filter_map(|found| found.staleness(&new_file, &old_file, root, registry));
        let stale: Vec<_> = stale.collect();
        let settings = settings::changes(old.as_ref(), new.as_ref());
        let is_unlisted = [&old, &new].into_iter().flatten().any(|version| !version.is_listed);
        if is_unlisted && !(settings.is_empty() && sources.is_empty()) {
            notes.push("the grid is too large to list, so only one point of each problem is compared".into());
        }

        let mut weakenings = match (&old, &new) {
            (Some(old), Some(new)) => weakening::between(old, new),
            (_, None) => vec![Weakening::new("experiment", "deleted, with its checks and claims")],
            (None, Some(_)) => Vec::new(),
        };
        if let Some(new) = &new {
            weakenings.extend(findings::without_points(old.as_ref(), new));
            weakenings.extend(findings::of_publications(old.as_ref(), new, &mut publications, &stale, &export));
        }
        let cost = new.as_ref().map(|new| CostEstimate::of(new, results.as_deref(), &publications));
        Ok(Self {
            file,
            commit: export.commit.clone(),
            weakenings,
            points,
            unchanged,
            settings,
            sources,
            stale,
            cost,
            notes,
        })
    }

    /// Whether the change leaves the experiment and its published results as they were.
    pub fn is_unchanged(&self) -> bool {
        self.weakenings.is_empty()
            && self.points.is_empty()
            && self.settings.is_empty()
            && self.sources.is_empty()
            && self.notes.is_empty()
            && self.stale.iter().all(|stale| stale.was_stale)
    }

    /// The number of points whose change satisfies a predicate.
    pub fn count(&self, predicate: fn(&PointChangeKind) -> bool) -> usize {
        self.points.iter().filter(|point| predicate(&point.change)).count()
    }
}
