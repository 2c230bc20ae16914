//! Published results that no longer describe their experiment.

use std::path::{Path, PathBuf};

use serde_json::{Value as Json, json};

use super::settings;
use crate::backend::Registry;
use crate::config::experiment::{Layers, Request, SITE_FILE, marked_folder};
use crate::config::expr::{Expr, Names, Scope};
use crate::engine::LoadedExperiment;
use crate::host::{allowlist, disk};
use crate::model::Result;
use crate::results::run::Run;
use crate::workflow::published::{self, Entry, Identity, Kept, Manifest, Published};

/// How far below the results folder publications are looked for.
const DEPTH: usize = 3;

pub struct Stale {
    /// Within the repository.
    pub folder: PathBuf,
    pub reasons: Vec<String>,
    /// Whether it was stale at the old revision too.
    pub was_stale: bool,
}

pub struct Publication {
    manifest: Manifest,
    pub run: Run,
}

/// Those of the experiment `file`, the oldest first.
pub fn publications(results: &Path, file: &Path, notes: &mut Vec<String>) -> Vec<Publication> {
    // A published path starts at the project, or above it.
    let within = disk::relative(file, marked_folder(file).unwrap_or(file));
    let is_of_file = |published: &Path| file.ends_with(published) && published.ends_with(&within);
    let (mut found, mut pending) = (Vec::new(), vec![(results.to_owned(), 0)]);
    while let Some((folder, depth)) = pending.pop() {
        if !published::is_published(&folder) {
            let inner = folder
                .read_dir()
                .into_iter()
                .flatten()
                .flatten()
                .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
            let inner = inner.filter(|entry| {
                depth < DEPTH && entry.file_name() != "runs" && !entry.file_name().to_string_lossy().starts_with('.')
            });
            pending.extend(inner.map(|entry| (entry.path(), depth + 1)));
        } else if Manifest::read(&folder).is_ok_and(|manifest| is_of_file(Path::new(&manifest.experiment))) {
            match Published::open(&folder)
                .and_then(|published| Ok(Publication { run: Run::open(&folder)?, manifest: published.manifest }))
            {
                Ok(publication) => found.push(publication),
                Err(error) => notes.push(error.to_string()),
            }
        }
    }
    found.sort_by(|a, b| a.run.start().time.cmp(&b.run.start().time));
    found
}

impl Publication {
    pub fn staleness(&self, file: &Path, old_file: &Path, root: &Path, registry: &Registry) -> Option<Stale> {
        let reasons = |file: &Path| match file.exists() {
            true => self
                .reasons(file, registry)
                .unwrap_or_else(|error| vec![format!("the experiment no longer loads as it was run: {error}")]),
            false => vec!["the experiment is gone".into()],
        };
        let now = Some(reasons(file)).filter(|reasons| !reasons.is_empty())?;
        Some(Stale {
            folder: disk::relative(self.run.folder(), root),
            reasons: now,
            was_stale: old_file.exists() && !reasons(old_file).is_empty(),
        })
    }

    fn reasons(&self, file: &Path, registry: &Registry) -> Result<Vec<String>> {
        let (start, layout) = (self.run.start(), self.run.layout());
        let project = file.ancestors().nth(Path::new(&self.manifest.experiment).components().count()).unwrap_or(file);
        let identity = Identity::new(project);
        let own = self
            .manifest
            .files
            .iter()
            .filter(|entry| entry.kept != Kept::Outside)
            .map(|entry| (entry, project.join(&entry.path)));
        let change =
            |(entry, path): (&Entry, PathBuf)| match allowlist::admits(&path).then(|| published::digest(&path))? {
                Ok(hash) => (hash != entry.blake3).then(|| format!("{} has changed", entry.path)),
                // What git doesn't hold, such as a large input or a built program, may well be absent.
                Err(_) => entry.tracked.then(|| format!("{} is gone", entry.path)),
            };
        let mut reasons: Vec<String> = own.filter_map(change).collect();

        let request = Request {
            file: file.into(),
            profiles: start.profiles.clone(),
            sets: start.sets.iter().map(|set| identity.unmark(set)).collect(),
        };
        let mut subject =
            LoadedExperiment::of(Layers::read(&request, &registry.format())?.pinning(layout.host()), registry)?;
        let experiment = subject.experiment.clone();
        // Rows and reference figures are no point's source.
        subject.files.take_new();
        let now = published::mapped(&experiment.document.to_json(), &|text| identity.mark(text));
        let changed = settings::between(&self.what_counts(&start.experiment), &self.what_counts(&now));
        reasons.extend(changed.iter().map(|setting| format!("`{}` has changed", setting.key)));

        let mut is_kept = |point: &usize| {
            let outcome = &self.run.points()[*point];
            let value = |name: &String| {
                layout
                    .params
                    .iter()
                    .position(|known| known == name)
                    .map(|slot| published::mapped(&outcome.point[slot], &|text| identity.unmark(text)))
            };
            let params: Option<Vec<_>> = experiment.layout.params.iter().map(value).collect();
            let now = params
                .filter(|params| params.len() == layout.params.len())
                .and_then(|params| experiment.grid.complete(&params).ok());
            let is_baseline = self.run.problems()[outcome.problem].baseline == Some(*point);
            now.is_some_and(|point| (is_baseline || experiment.grid.contains(&point)) && subject.check(point).is_ok())
        };
        let left = (0..self.run.points().len()).filter(|point| !is_kept(point)).count();
        reasons.extend(
            (left > 0).then(|| format!("{left} of its {} points are no longer on the grid", self.run.points().len())),
        );
        let named = subject
            .files
            .take_new()
            .into_iter()
            .filter(|input| input.hash.is_some() && Path::new(&input.path).is_relative());
        let named = named
            .map(|input| disk::tidy(&file.with_file_name(input.path)))
            .filter(|path| path != file && !path.ends_with(SITE_FILE));
        let new = named
            .map(|path| disk::relative(&path, project))
            .filter(|path| self.manifest.files.iter().all(|entry| Path::new(&entry.path) != path));
        reasons.extend(new.map(|path| format!("{} is new", path.display())));
        Ok(reasons)
    }

    /// The settings that the published figures rest on. More samples or further points leave them true.
    fn what_counts(&self, tree: &Json) -> Json {
        let (facts, names): (_, Names) = (Scope::new(&self.run.layout().facts), self.run.names().cloned().collect());
        let applies = |layer: &&Json| {
            let when = layer["when"].as_str().and_then(|text| Expr::parse(text).ok());
            when.is_none_or(|when| {
                self.run.points().iter().any(|outcome| when.holds(&facts.with(&names, &outcome.point)).unwrap_or(true))
            })
        };
        let measured = |layer: &Json| {
            let (warmup, nodes) = (&layer["measure"]["warmup"], &layer["slurm"]["nodes"]);
            json!({ "backend": layer["backend"], "measure": { "warmup": warmup }, "slurm": { "nodes": nodes } })
        };
        let overrides = tree["override"]
            .as_array()
            .into_iter()
            .flatten()
            .filter(applies)
            .map(measured)
            .filter(|layer| *layer != measured(&Json::Null));
        let source = |name: &String| {
            let mut table = tree["metrics"][name].clone();
            table.as_object_mut().into_iter().for_each(|table| table.retain(|key, _| key != "unit" && key != "better"));
            (name.clone(), table)
        };
        let mut counted = measured(tree);
        counted["override"] = overrides.collect();
        counted["metrics"] = self.run.metrics().iter().map(|metric| source(&metric.name)).collect();
        counted["derived"] =
            self.run.layout().derived.iter().map(|name| (name.clone(), tree["derived"][name].clone())).collect();
        ["checks", "objective"]
            .into_iter()
            .for_each(|table| counted[table] = tree.get(table).cloned().unwrap_or(json!({})));
        counted
    }
}
