//! Prepares a git revision to be measured.

use std::collections::BTreeSet;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use super::export::{RevisionExport, paths_within};
use super::footprint::Footprint;
use super::isolation::IsolationCheck;
use super::versions::{Version, planned_points, points_if_any};
use super::{files, own_experiment, redirects};
use crate::backend::Registry;
use crate::config::experiment::{ExperimentRequest, SITE_FILE};
use crate::engine::{Event, LoadedExperiment, Observer, SideCheck, Step};
use crate::host::{disk, git, signals, tool};
use crate::model::{Error, Point, Result};

const SAME_EXPERIMENT_HELP: &str = "`--same-experiment` measures both sides with the working tree's file";

/// A revision's files, with an experiment that measures them. Dropping it deletes the files.
///
/// The constructors take the `points` of the working tree's experiment, which say what a checkout needs besides the
/// files that git has.
pub struct Checkout {
    pub loaded: LoadedExperiment,
    pub isolation: IsolationCheck,
    /// Why it has the working tree's experiment file, if it was meant to have its own.
    pub notes: Vec<String>,
    /// The tracked files that the experiment needs and the revision lacks, which it got from the working tree.
    pub borrowed: Vec<PathBuf>,
    /// The paths of all the files that it got from the working tree.
    copies: BTreeSet<PathBuf>,
    _redirects: redirects::Redirects,
    export: RevisionExport,
}

/// A revision that has been exported, and has yet to get its experiment.
struct Draft<'a> {
    working: &'a LoadedExperiment,
    registry: &'a Registry,
    export: RevisionExport,
    /// The files that came from the working tree, relative to its top.
    copied: Vec<PathBuf>,
}

impl Checkout {
    /// Measures a revision with the working tree's experiment file.
    pub fn new(working: &LoadedExperiment, points: &[Point], revision: &str, registry: &Registry) -> Result<Self> {
        Draft::new(working, revision, registry)?.with_working_experiment(points, Vec::new())
    }

    /// Measures a revision with its own experiment file. If it has none that loads, the working tree's is used.
    /// `condition` is the expression of `--where`.
    pub fn with_own_experiment(
        working: &LoadedExperiment,
        points: &[Point],
        revision: &str,
        condition: Option<&str>,
        registry: &Registry,
    ) -> Result<Self> {
        let mut draft = Draft::new(working, revision, registry)?;
        let (path, root) = (&working.experiment.document.path, draft.export.root.clone());
        let own_file = own_experiment::find(&draft.export, path)?;
        let file = own_file.clone().unwrap_or_else(|| disk::relative(path, &root));
        let mut notes = Vec::new();
        if own_file.is_none() {
            // The copy still extends the revision's own files.
            draft.export.copy_from_working_tree(&file)?;
            notes.push(format!("`{revision}` has no {}, so both sides use the working tree's", file.display()));
        }
        draft.copy_inputs(&draft.working_footprint(points)?, own_file.is_none())?;
        let is_unchanged = own_file.is_none() || !draft.export.differs(&file);
        let error = match draft.load(&file, condition, own_file.is_none()) {
            Ok((loaded, footprint)) => return draft.finish(loaded, &footprint, notes),
            Err(error) => error,
        };
        let reason = draft.export.without_tree(&error.to_string());
        let has_other_layers = draft.differing()?.iter().any(|file| files::is_settings(file));
        if !is_unchanged || (has_other_layers && own_file.is_some()) {
            // Only a file that is broken by itself may be replaced. Otherwise its settings would go unmeasured.
            let plain = ExperimentRequest { file: draft.export.tree.join(&file), ..ExperimentRequest::default() };
            let loads_plainly = LoadedExperiment::load(&plain, registry).and_then(|loaded| {
                Footprint::of(loaded.relocated(&root, &root, registry)?, &planned_points(&loaded, None)?)
            });
            let mut control = Draft::of_working_tree(working, revision, registry)?;
            control.copy_inputs(&control.working_footprint(points)?, true)?;
            if loads_plainly.is_ok() || control.load(&disk::relative(path, &root), condition, true).is_err() {
                let message = format!("{} can't be loaded at `{revision}`: {reason}", file.display());
                return Err(Error::input(message).help(SAME_EXPERIMENT_HELP));
            }
            notes.push(format!(
                "{} is broken at `{revision}`, so both sides use the working tree's: {reason}",
                file.display()
            ));
        }
        draft.with_working_experiment(points, notes)
    }

    /// A checkout of the working tree's own files. What fails there, but not in the working tree, can't run in any
    /// checkout. `revision` only has to exist.
    pub(super) fn of_working_tree(
        working: &LoadedExperiment,
        points: &[Point],
        revision: &str,
        registry: &Registry,
    ) -> Result<Self> {
        Draft::of_working_tree(working, revision, registry)?.with_working_experiment(points, Vec::new())
    }

    /// The points of its experiment that meet `condition`. Finding those of a suite builds and launches it.
    pub fn points(&mut self, condition: Option<&str>, observer: &dyn Observer) -> Result<Vec<Point>> {
        let at_revision = |error: Error| error.with_context(format!("at revision {:.12}", self.export.commit));
        let planned = points_if_any(&self.loaded, condition).map_err(at_revision)?;
        let cases = planned.iter().map(|point| self.loaded.check(point.clone()));
        let cases = cases.collect::<Result<Vec<_>>>().map_err(at_revision)?;
        // The check must not take runner's own reading of the inputs for the revision's.
        self.loaded.files.hash_new_inputs();
        // Without a repository, nothing else would tell that a copied input is the build's to remake. An input that
        // an absolute path names in the working tree is the other side's to remake.
        let is_working = |path: &Path| path.starts_with(&self.export.root) && !path.starts_with(&self.export.tree);
        self.loaded.files.expect_rewrites(|path| is_working(path) || self.copies.contains(&disk::normalize(path)));
        if cases.is_empty() || self.loaded.backend.found_axis().is_none_or(|axis| axis.is_found()) {
            return Ok(planned);
        }
        // A suite builds in a folder of its own.
        self.isolation.begin(Step::Build)?;
        let progress = |done, total| observer.on_event(Event::Building { done, total });
        self.loaded.backend.build(&Vec::from_iter(&cases), Path::new(""), &progress)?;
        self.isolation.end(Step::Build)?;
        let grid = self.loaded.grid_where(condition)?;
        self.isolation.begin(Step::Launch)?;
        self.loaded.find_benchmarks(&grid, observer).map_err(at_revision)?;
        self.isolation.end(Step::Launch)?;
        points_if_any(&self.loaded, condition).map_err(at_revision)
    }

    /// This revision as one side of a comparison of these of its points.
    pub fn version<'a>(&'a mut self, points: &'a [Point]) -> Version<'a> {
        Version { loaded: &mut self.loaded, points, isolation: Some(&mut self.isolation) }
    }

    pub(super) fn export(&self) -> &RevisionExport {
        &self.export
    }
}

impl<'a> Draft<'a> {
    fn new(working: &'a LoadedExperiment, revision: &str, registry: &'a Registry) -> Result<Self> {
        let document = &working.experiment.document;
        // A clean stop ends git before the files that it is writing are removed.
        signals::install_handlers()?;
        let export = RevisionExport::new(&document.path, revision, &document.site.cache.join("checkouts"))?;
        disk::create_folder(&export.tree.join(disk::relative(document.folder(), &export.root)))?;
        // Site settings that git doesn't have describe this machine.
        let above = document.folder().ancestors().filter_map(|folder| folder.strip_prefix(&export.root).ok());
        let site_files: Vec<PathBuf> = above.map(|folder| folder.join(SITE_FILE)).collect();
        for file in git::untracked(&export.root, &site_files, false)? {
            export.copy_from_working_tree(&file)?;
        }
        Ok(Self { working, registry, export, copied: Vec::new() })
    }

    fn of_working_tree(working: &'a LoadedExperiment, revision: &str, registry: &'a Registry) -> Result<Self> {
        let draft = Self::new(working, revision, registry)?;
        let (RevisionExport { root, tree, .. }, site) = (&draft.export, &working.experiment.document.site);
        let mut unadded = git::unadded(root)?;
        unadded.retain(|file| [&site.results, &site.cache].iter().all(|own| !root.join(file).starts_with(own)));
        for file in draft.differing()?.iter().chain(&unadded) {
            let (original, copy) = (root.join(file), tree.join(file));
            drop(std::fs::remove_file(&copy));
            if let Ok(target) = std::fs::read_link(&original) {
                copy.parent().map(disk::create_folder).transpose()?;
                symlink(target, &copy).map_err(|error| Error::unwritable(&copy, error))?;
            } else if original.is_file() {
                draft.export.copy_from_working_tree(file)?;
            }
        }
        Ok(draft)
    }

    /// The working tree's experiment with its paths under `top`.
    fn relocated(&self, top: &Path) -> Result<LoadedExperiment> {
        self.working.relocated(&self.export.root, top, self.registry)
    }

    fn working_footprint(&self, points: &[Point]) -> Result<Footprint> {
        Footprint::of(self.relocated(&self.export.root)?, points)
    }

    fn with_working_experiment(mut self, points: &[Point], notes: Vec<String>) -> Result<Checkout> {
        let in_working_tree = self.working_footprint(points)?;
        self.copy_inputs(&in_working_tree, true)?;
        if Footprint::of(self.relocated(&self.export.tree)?, points).is_err() {
            // The revision lacks something under `inputs`, as when the change adds a benchmark with its sources.
            let mut all_named = Footprint::default();
            all_named.named.clone_from(&in_working_tree.listed);
            self.copy_inputs(&all_named, true)?;
        }
        // Any other fault is reported when the points are identified.
        let footprint = Footprint::of(self.relocated(&self.export.tree)?, points).unwrap_or(in_working_tree);
        let loaded = self.relocated(&self.export.tree)?;
        self.finish(loaded, &footprint, notes)
    }

    /// Loads an exported experiment file, and copies the inputs that it needs.
    fn load(&mut self, file: &Path, condition: Option<&str>, is_new: bool) -> Result<(LoadedExperiment, Footprint)> {
        let loaded = own_experiment::load(&self.export, file, &self.working.experiment, self.registry)?;
        let (root, tree) = (self.export.root.clone(), self.export.tree.clone());
        let points = points_if_any(&loaded, condition)?;
        // The file may name ignored inputs that the working tree's no longer does.
        if let Ok(footprint) = loaded.relocated(&tree, &root, self.registry).and_then(|it| Footprint::of(it, &points)) {
            self.copy_inputs(&footprint, is_new)?;
        }
        let footprint = Footprint::of(loaded.relocated(&tree, &tree, self.registry)?, &points)?;
        Ok((loaded, footprint))
    }

    /// Copies the untracked files that an experiment in the working tree names. With `adds_named`, it also copies the
    /// tracked ones that a command names and the revision lacks.
    fn copy_inputs(&mut self, footprint: &Footprint, adds_named: bool) -> Result<()> {
        let RevisionExport { root, tree, commit, .. } = &self.export;
        let named = paths_within(root, &footprint.named);
        let mut inputs = Vec::from_iter(paths_within(root, footprint.named.union(&footprint.listed)));
        inputs.retain(|file| !self.copied.contains(file));
        let (ignored, untracked) = (git::untracked(root, &inputs, true)?, git::untracked(root, &inputs, false)?);
        for file in inputs {
            // A virtual environment can't be copied file by file, so the checkout links to it.
            let is_environment = |above: &&Path| above.parent().is_some() && files::is_environment(&root.join(above));
            if let Some(environment) = file.ancestors().skip(1).find(is_environment) {
                let link = tree.join(environment);
                if link.symlink_metadata().is_err() && !tool::is_on_path(&root.join(&file)) {
                    link.parent().map(disk::create_folder).transpose()?;
                    symlink(root.join(environment), &link).map_err(|error| Error::unwritable(&link, error))?;
                }
                if link.is_symlink() || !link.exists() {
                    continue;
                }
            }
            // A listed file that the revision lacks may be a new source.
            let is_needed = named.contains(&file) && (adds_named || untracked.contains(&file));
            if (ignored.contains(&file) || is_needed) && !tree.join(&file).exists() && root.join(&file).is_file() {
                let former = if untracked.contains(&file) { None } else { git::former_name(root, commit, &file)? };
                self.export.copy_from_working_tree(&file)?;
                // A file that was renamed keeps the revision's content.
                match former.map(|former| std::fs::copy(tree.join(former), tree.join(&file))) {
                    Some(copied) => _ = copied.map_err(|error| Error::unwritable(&tree.join(&file), error))?,
                    None => self.copied.push(file),
                }
            }
        }
        Ok(())
    }

    /// The files of the export, relative to its top.
    fn files(&self) -> Vec<PathBuf> {
        let tree = &self.export.tree;
        files::walk(tree, usize::MAX, |_| true).iter().map(|(path, _)| disk::relative(path, tree)).collect()
    }

    /// The files that differ between the export and the working tree, without those that git doesn't track.
    fn differing(&self) -> Result<BTreeSet<PathBuf>> {
        let RevisionExport { root, tree, commit, .. } = &self.export;
        let differs = |file: &PathBuf| match [root, tree].map(|top| std::fs::read_link(top.join(file)).ok()) {
            [None, None] => self.export.differs(file),
            [original, copy] => original != copy && copy != Some(root.join(file)),
        };
        let candidates = self.files().into_iter().filter(|file| !self.copied.contains(file));
        Ok(candidates.chain(git::added_since(root, commit)?).filter(differs).collect())
    }

    fn finish(self, mut loaded: LoadedExperiment, footprint: &Footprint, notes: Vec<String>) -> Result<Checkout> {
        let (differing, all, document) = (self.differing()?, self.files(), &self.working.experiment.document);
        let RevisionExport { root, tree, .. } = &self.export;
        let is_own_link = |file: &&PathBuf| tree.join(file).is_symlink() && !files::is_environment(&root.join(file));
        let linked = redirects::mend_links(&self.export, &Vec::from_iter(all.iter().filter(is_own_link).cloned()))?;
        let uses_python = all.iter().chain(&differing).any(|file| files::has_extension(file, &["py"]));
        let _redirects = redirects::activate(&self.export, document.folder(), uses_python, footprint)?;
        let mut mentioned = footprint.absolute_paths(all.iter().map(|file| tree.join(file)));
        mentioned.extend(linked);
        let isolation =
            IsolationCheck::new(&self.export, footprint, &document.site, differing, &self.copied, mentioned)?;
        loaded.share_benchmark_names(self.working);
        loaded.revision = Some(self.export.commit.clone());
        let untracked = git::untracked(root, &self.copied, false)?;
        let borrowed = self.copied.iter().filter(|file| !untracked.contains(*file)).cloned().collect();
        let copies = self.copied.iter().map(|file| tree.join(file)).collect();
        Ok(Checkout { loaded, isolation, notes, borrowed, copies, _redirects, export: self.export })
    }
}
