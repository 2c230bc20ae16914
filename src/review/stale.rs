//! Published results that no longer describe their experiment.

use std::path::{Path, PathBuf};

use serde_json::{Value as Json, json};

use super::settings;
use crate::backend::Registry;
use crate::engine::Subject;
use crate::error::Result;
use crate::experiment::{Layers, Request};
use crate::expr::{Expr, Names, Scope};
use crate::host::{disk, fence};
use crate::published::{self, Identity, Kept, Manifest, Published};
use crate::results::Run;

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
        } else if Manifest::read(&folder).is_ok_and(|manifest| file.ends_with(manifest.experiment)) {
            match Published::open(&folder)
                .and_then(|published| Ok(Publication { run: Run::open(&folder)?, manifest: published.manifest }))
            {
                Ok(publication) => found.push(publication),
                Err(error) => notes.push(error.to_string()),
            }
        }
    }
    found.sort_by(|a, b| a.run.start.time.cmp(&b.run.start.time));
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
            folder: disk::relative(&self.run.folder, root),
            reasons: now,
            was_stale: old_file.exists() && !reasons(old_file).is_empty(),
        })
    }

    fn reasons(&self, file: &Path, registry: &Registry) -> Result<Vec<String>> {
        let (start, layout) = (&self.run.start, self.run.layout());
        let project = file.ancestors().nth(Path::new(&self.manifest.experiment).components().count()).unwrap_or(file);
        let identity = Identity::new(project);
        let own = self
            .manifest
            .files
            .iter()
            .filter(|entry| entry.kept != Kept::Outside)
            .map(|entry| (entry, project.join(&entry.path)));
        // What git doesn't hold, such as a large input or a built program, may well be absent.
        let edited = own.filter(|(entry, path)| {
            path.is_file() && fence::admits(path) && published::digest(path).is_ok_and(|hash| hash != entry.blake3)
        });
        let mut reasons: Vec<String> = edited.map(|(entry, _)| format!("{} has changed", entry.path)).collect();

        let request = Request {
            file: file.into(),
            profiles: start.profiles.clone(),
            sets: start.sets.iter().map(|set| identity.unmark(set)).collect(),
        };
        let subject = Subject::of(Layers::read(&request, &registry.schema())?.pinning(layout.host()), registry)?;
        let experiment = &subject.experiment;
        let now = published::mapped(&experiment.document.to_json(), &|text| identity.mark(text));
        let changed = settings::between(&self.what_counts(&start.experiment), &self.what_counts(&now));
        reasons.extend(changed.iter().map(|setting| format!("`{}` has changed", setting.key)));

        let is_kept = |point: &usize| {
            let outcome = &self.run.points[*point];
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
            self.run.problems[outcome.problem].baseline == Some(*point)
                || now.is_some_and(|point| experiment.grid.contains(&point))
        };
        let left = (0..self.run.points.len()).filter(|point| !is_kept(point)).count();
        reasons.extend(
            (left > 0).then(|| format!("{left} of its {} points are no longer on the grid", self.run.points.len())),
        );
        Ok(reasons)
    }

    /// The settings that the published figures rest on. More samples or further points leave them true.
    fn what_counts(&self, tree: &Json) -> Json {
        let (facts, names): (_, Names) = (Scope::new(&self.run.layout().facts), self.run.names().cloned().collect());
        let applies = |layer: &&Json| {
            let when = layer["when"].as_str().and_then(|text| Expr::parse(text).ok());
            when.is_none_or(|when| {
                self.run.points.iter().any(|outcome| when.holds(&facts.with(&names, &outcome.point)).unwrap_or(true))
            })
        };
        let measured =
            |layer: &Json| json!({ "backend": layer["backend"], "measure": { "warmup": layer["measure"]["warmup"] } });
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
        counted["metrics"] = self.run.metrics.iter().map(|metric| source(&metric.name)).collect();
        ["derived", "checks", "objective"]
            .into_iter()
            .for_each(|table| counted[table] = tree.get(table).cloned().unwrap_or(json!({})));
        counted
    }
}
