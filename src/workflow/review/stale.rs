//! Finds an experiment's published folders, and says why they no longer describe it.

use std::path::{Path, PathBuf};

use serde_json::{Value as Json, json};

use super::settings;
use crate::backend::Registry;
use crate::config::experiment::{ExperimentRequest, Layers, SITE_FILE, find_project_root};
use crate::config::expr::{Expr, Names, Scope};
use crate::engine::LoadedExperiment;
use crate::host::{allowlist, disk};
use crate::model::Result;
use crate::results::run::Run;
use crate::workflow::published::{self, FileStorage, Manifest, PublishedFolder, UserIdentity};

/// How many levels below the results folder are searched for published folders.
const MAX_DEPTH: usize = 3;

/// A published folder whose results the experiment may no longer give.
pub struct StalePublication {
    /// The folder, relative to the top of the repository.
    pub folder: PathBuf,
    pub reasons: Vec<String>,
    /// Whether it was already stale at the old revision.
    pub was_stale: bool,
}

/// A published folder whose checksums have been verified, with its run.
pub struct Publication {
    manifest: Manifest,
    pub run: Run,
}

/// The publications of the experiment `file` under `results`, oldest first. A damaged one is reported in `notes`.
pub fn publications(results: &Path, file: &Path, notes: &mut Vec<String>) -> Vec<Publication> {
    // A manifest gives the experiment's path from the project's folder, or from a folder above it.
    let in_project = disk::relative(file, find_project_root(file).unwrap_or(file));
    let is_this_file = |published: &Path| file.ends_with(published) && published.ends_with(&in_project);
    let open = |folder: &Path| -> Result<Publication> {
        Ok(Publication { manifest: PublishedFolder::open(folder)?.manifest, run: Run::open(folder)? })
    };
    let (mut found, mut pending) = (Vec::new(), vec![(results.to_owned(), 0)]);
    while let Some((folder, depth)) = pending.pop() {
        if !published::is_published(&folder) {
            for entry in folder.read_dir().into_iter().flatten().flatten() {
                let is_skipped = entry.file_name() == "runs" || entry.file_name().to_string_lossy().starts_with('.');
                if depth < MAX_DEPTH && !is_skipped && entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    pending.push((entry.path(), depth + 1));
                }
            }
        } else if Manifest::read(&folder).is_ok_and(|manifest| is_this_file(Path::new(&manifest.experiment))) {
            match open(&folder) {
                Ok(publication) => found.push(publication),
                Err(error) => notes.push(error.to_string()),
            }
        }
    }
    found.sort_by(|a, b| a.run.start().time.cmp(&b.run.start().time));
    found
}

impl Publication {
    /// Checks it against the experiment `file`, and returns `None` if it is up to date. `old_file` is that experiment
    /// at the old revision, and `root` is the top of the repository.
    pub fn staleness(
        &self,
        file: &Path,
        old_file: &Path,
        root: &Path,
        registry: &Registry,
    ) -> Option<StalePublication> {
        let reasons_for = |file: &Path| {
            self.stale_reasons(file, registry)
                .unwrap_or_else(|error| vec![format!("the experiment no longer loads as it was run: {error}")])
        };
        let reasons = if file.exists() { reasons_for(file) } else { vec!["the experiment is gone".into()] };
        (!reasons.is_empty()).then(|| StalePublication {
            folder: disk::relative(self.run.folder(), root),
            reasons,
            was_stale: old_file.exists() && !reasons_for(old_file).is_empty(),
        })
    }

    /// Loads `file` with the published run's profiles, `--set` flags and host facts, and lists what has changed.
    fn stale_reasons(&self, file: &Path, registry: &Registry) -> Result<Vec<String>> {
        let (start, layout) = (self.run.start(), self.run.layout());
        let project = file.ancestors().nth(Path::new(&self.manifest.experiment).components().count()).unwrap_or(file);
        let identity = UserIdentity::new(project);
        let mut reasons = Vec::new();
        for entry in self.manifest.files.iter().filter(|entry| entry.kept != FileStorage::Outside) {
            let path = project.join(&entry.path);
            match allowlist::allows(&path).then(|| published::hash_file(&path)) {
                Some(Ok(hash)) if hash != entry.blake3 => reasons.push(format!("{} has changed", entry.path)),
                // It is normal for an untracked file, such as a large input or a built program, to be absent.
                Some(Err(_)) if entry.tracked => reasons.push(format!("{} is gone", entry.path)),
                _ => {}
            }
        }

        let sets = start.sets.iter().map(|set| identity.unmark(set)).collect();
        let request = ExperimentRequest { file: file.into(), profiles: start.profiles.clone(), sets };
        let layers = Layers::read(&request, &registry.format())?.with_pinned_facts(layout.host());
        let mut loaded = LoadedExperiment::of(layers, registry)?;
        let experiment = loaded.experiment.clone();
        // The files read so far hold rows and reference figures. They are no point's source, so they are discarded.
        loaded.files.take_new();
        let tree = published::mapped(&experiment.document.to_json(), &|text| identity.mark(text));
        let changed =
            settings::diff(&relevant_settings(&self.run, &start.experiment), &relevant_settings(&self.run, &tree));
        reasons.extend(changed.iter().map(|setting| format!("`{}` has changed", setting.key)));

        let mut is_on_grid = |index: usize| {
            let result = &self.run.points()[index];
            let value = |name: &String| {
                let slot = layout.params.iter().position(|known| known == name)?;
                Some(published::mapped(&result.point[slot], &|text| identity.unmark(text)))
            };
            let params: Option<Vec<_>> = experiment.layout.params.iter().map(value).collect();
            let point = params
                .filter(|params| params.len() == layout.params.len())
                .and_then(|params| experiment.grid.complete_point(&params).ok());
            let is_baseline = self.run.problems()[result.problem].baseline == Some(index);
            point.is_some_and(|point| (is_baseline || experiment.grid.contains(&point)) && loaded.check(point).is_ok())
        };
        let total = self.run.points().len();
        let off_grid = (0..total).filter(|index| !is_on_grid(*index)).count();
        reasons.extend((off_grid > 0).then(|| format!("{off_grid} of its {total} points are no longer on the grid")));

        // Checking the points has recorded the files that they need now.
        for input in loaded.files.take_new() {
            let path = disk::normalize(&file.with_file_name(&input.path));
            let is_source = input.hash.is_some() && Path::new(&input.path).is_relative();
            let in_project = disk::relative(&path, project);
            let is_listed = self.manifest.files.iter().any(|entry| Path::new(&entry.path) == in_project);
            if is_source && !is_listed && path != file && !path.ends_with(SITE_FILE) {
                reasons.push(format!("{} is new", in_project.display()));
            }
        }
        Ok(reasons)
    }
}

/// The settings of an experiment's `tree` on which a run's figures depend. Settings that only ask for more
/// samples or more points are left out, since the figures stay true when they change.
pub fn relevant_settings(run: &Run, tree: &Json) -> Json {
    let (facts, names): (_, Names) = (Scope::new(&run.layout().facts), run.names().cloned().collect());
    let applies_to_a_point = |layer: &&Json| {
        let when = layer["when"].as_str().and_then(|text| Expr::parse(text).ok());
        when.is_none_or(|when| {
            run.points().iter().any(|result| when.holds(&facts.with(&names, &result.point)).unwrap_or(true))
        })
    };
    let point_settings = |layer: &Json| {
        let (warmup, nodes) = (&layer["measure"]["warmup"], &layer["slurm"]["nodes"]);
        json!({ "backend": layer["backend"], "measure": { "warmup": warmup }, "slurm": { "nodes": nodes } })
    };
    let metric_source = |name: &String| {
        let mut table = tree["metrics"][name].clone();
        table.as_object_mut().into_iter().for_each(|table| table.retain(|key, _| key != "unit" && key != "better"));
        (name.clone(), table)
    };
    let overrides = tree["override"].as_array().into_iter().flatten().filter(applies_to_a_point);
    let mut relevant = point_settings(tree);
    relevant["override"] =
        overrides.map(point_settings).filter(|layer| *layer != point_settings(&Json::Null)).collect();
    relevant["metrics"] = run.metrics().iter().map(|metric| metric_source(&metric.name)).collect();
    relevant["derived"] =
        run.layout().derived.iter().map(|name| (name.clone(), tree["derived"][name].clone())).collect();
    for table in ["checks", "objective"] {
        relevant[table] = tree.get(table).cloned().unwrap_or(json!({}));
    }
    relevant
}
