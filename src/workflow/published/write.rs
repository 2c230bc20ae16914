//! `runner publish`.

use std::fs;
use std::path::{Path, PathBuf};

use super::gather::Gatherer;
use super::manifest::{self, Manifest};
use super::{FILES, checksums, record};
use crate::backend;
use crate::config::document::Frozen;
use crate::config::experiment::Site;
use crate::host::{disk, git};
use crate::model::{Error, Result};
use crate::results::journal::Part;
use crate::results::run::Run;

const SUMMARY: &str = "README.md";
/// Git must neither convert nor ignore what the checksums cover.
const GIT_SETTINGS: [(&str, &str); 2] = [(".gitattributes", "* -text\n"), (".gitignore", "!*\n")];
const LARGE_JOURNAL: usize = 20 << 20;

/// Beside the runs, named by the experiment and the day.
pub fn default_folder(run: &Run) -> Result<PathBuf> {
    let file = Gatherer::new(run)?.file;
    let beside = run
        .folder()
        .canonicalize()
        .ok()
        .and_then(|folder| Some(folder.parent().filter(|runs| runs.ends_with("runs"))?.parent()?.to_owned()));
    let results = beside.map_or_else(|| Site::for_folder(&file.with_file_name("")).map(|site| site.results), Ok)?;
    let name = format!(
        "{}-{}",
        file.file_stem().unwrap_or_default().to_string_lossy(),
        run.start().time.get(..10).unwrap_or_default()
    );
    let names = [name.clone()].into_iter().chain((2..).map(|number| format!("{name}-{number}")));
    Ok(names.map(|name| results.join(name)).find(|folder| !folder.exists()).unwrap_or_default())
}

/// Writes the folder whole or not at all, and returns what it holds, with warnings. `summarise` is given the run as it is published.
pub fn publish(
    run: &Run,
    to: &Path,
    summarise: impl FnOnce(&Run, &Manifest) -> Result<String>,
) -> Result<(Manifest, Vec<String>)> {
    check(run, to)?;
    let to = std::path::absolute(to).map(|to| disk::tidy(&to)).map_err(|error| Error::unwritable(to, error))?;
    let parent = to.parent().unwrap_or(&to);
    disk::create_folder(parent)?;
    let scratch = tempfile::Builder::new()
        .prefix(".draft-")
        .tempdir_in(parent)
        .map_err(|error| Error::unwritable(parent, error))?;
    // A draft that a kill leaves behind must not be committed.
    disk::write(&scratch.path().join(".gitignore"), b"*\n")?;
    let draft = scratch.path().join("folder");

    let mut gatherer = Gatherer::new(run)?;
    let files = gatherer.gather(&draft.join(FILES))?;
    let Gatherer { file, project, identity, mut warnings, .. } = gatherer;
    let mut start = record::public_start(run.start(), &identity);
    let mut manifest = Manifest {
        format: manifest::FORMAT,
        experiment: disk::relative(&file, &project).to_string_lossy().into(),
        folders: Default::default(),
        files,
        machines: run
            .machines()
            .iter()
            .map(|machine| crate::model::Machine { name: identity.hide(&machine.name), ..machine.clone() })
            .collect(),
        tools: start.tools.clone(),
        git: start.git.clone(),
    };
    start.folders.retain(|pointer, way| start.experiment.pointer(pointer).is_some() && manifest.leads_inside(way));
    manifest.folders.clone_from(&start.folders);
    let resolved = Path::new(FILES).join(&manifest.experiment);
    start.file =
        if to.starts_with(&project) { disk::relative(&file, &to) } else { resolved.clone() }.to_string_lossy().into();
    let experiment = Frozen { tree: start.experiment.clone(), ..Frozen::default() }.to_toml();
    warnings.extend(identity.is_named_in(&experiment).then(|| "the experiment mentions your user name".into()));
    warnings.extend(doubts(run, &file)?);

    let journal = record::journal(run, start, &identity)?;
    warnings.extend(
        (journal.len() > LARGE_JOURNAL)
            .then(|| format!("the samples take {} MiB, which is much to commit", journal.len() >> 20)),
    );
    let write = |name: &Path, content: &[u8]| disk::write_atomically(&draft.join(name), content);
    write(&resolved, experiment.as_bytes())?;
    write(&Part::Whole.journal(Path::new("")), &journal)?;
    write(manifest::FILE_NAME.as_ref(), format!("{:#}\n", serde_json::json!(manifest)).as_bytes())?;
    GIT_SETTINGS.iter().try_for_each(|(name, text)| write(name.as_ref(), text.as_bytes()))?;
    write(SUMMARY.as_ref(), summarise(&Run::open(&draft)?, &manifest)?.as_bytes())?;
    checksums::write(&draft)?;
    fs::rename(&draft, &to).map_err(|error| Error::unwritable(&to, error))?;
    Ok((manifest, warnings))
}

fn check(run: &Run, to: &Path) -> Result<()> {
    let name = run.folder().display();
    let (message, help) = match () {
        () if super::is_published(run.folder()) => (format!("{name} is published already"), "copy the folder"),
        () if run.points().iter().any(|outcome| outcome.side.is_some()) => (
            format!("{name} compares two sides, which can't be reproduced from one folder"),
            "publish a plain run, or keep its `runner report`",
        ),
        () if run.samples().len() == 0 => (format!("{name} has no samples"), "measure it first"),
        () if to.exists() && to.read_dir().map_or(true, |mut entries| entries.next().is_some()) => {
            (format!("{} exists already", to.display()), "choose another `--to`, or remove it")
        }
        () => return Ok(()),
    };
    Err(Error::input(message).help(help))
}

/// What may keep others from getting the same result.
fn doubts(run: &Run, file: &Path) -> Result<Vec<String>> {
    let tree = &run.start().experiment;
    let layers = || [tree].into_iter().chain(tree["override"].as_array().into_iter().flatten());
    let (name, _) = run.backend();
    let has = |key: &str| {
        layers().any(|layer| layer["backend"][name].get(key).is_some_and(|value| *value != serde_json::json!([])))
    };
    let is_uncommitted = match &run.start().git {
        Some(state) => state.dirty || (file.exists() && !git::tracks(file)?),
        None => false,
    };
    let has_own_job = layers().any(|layer| ["setup", "options"].iter().any(|key| layer["slurm"].get(key).is_some()));
    let doubts = [
        (!run.is_finished(), "the run is unfinished; `runner run --resume` goes on with it"),
        (is_uncommitted, "the run was made with uncommitted changes, so its commit doesn't tell what was measured"),
        (
            backend::info(name).build.is_some_and(|keys| has(keys.command) && !has(keys.sources)),
            "the `build`'s sources aren't in `inputs`, so only files that its command names are published; list them there, and resume",
        ),
        (
            has_own_job,
            "`slurm.setup` and `slurm.options` count as this site's, and aren't published; say in the description what others must load",
        ),
    ];
    Ok(doubts.into_iter().filter(|(holds, _)| *holds).map(|(_, text)| text.into()).collect())
}
