//! Writes a run into a published folder, for `runner publish`.

use std::path::{Path, PathBuf};

use super::collect::{FileCollector, experiment_file};
use super::manifest::{self, Manifest};
use super::{FILES_FOLDER, checksums, public_journal};
use crate::backend;
use crate::config::document::TreeSnapshot;
use crate::config::experiment::Site;
use crate::host::temporary::{self, Temporary};
use crate::host::{disk, git};
use crate::model::{Error, Machine, Result};
use crate::results::journal::Part;
use crate::results::run::{Run, cores_per_job};

const SUMMARY_FILE: &str = "README.md";
/// These files keep git from converting line endings or ignoring a file, either of which would break the checksums.
const GIT_FILES: [(&str, &str); 2] = [(".gitattributes", "* -text\n"), (".gitignore", "!*\n")];
/// A journal larger than this causes a warning.
const LARGE_JOURNAL_BYTES: usize = 20 << 20;

/// The folder to publish to without `--to`. It is `NAME-DATE` in the results folder, numbered if that name is taken.
pub fn default_folder(run: &Run) -> Result<PathBuf> {
    let (file, folder) = (experiment_file(run)?, run.folder().canonicalize().unwrap_or_default());
    let results = match folder.parent().filter(|runs| runs.ends_with("runs")).and_then(Path::parent) {
        Some(results) => results.to_owned(),
        None => Site::for_folder(&file.with_file_name(""))?.results,
    };
    let date = run.start().time.get(..10).unwrap_or_default();
    let name = format!("{}-{date}", file.file_stem().unwrap_or_default().display());
    let names = [name.clone()].into_iter().chain((2..).map(|number| format!("{name}-{number}")));
    Ok(names.map(|name| results.join(name)).find(|folder| !folder.exists()).unwrap_or_default())
}

/// Publishes a run to the folder `to`, and returns the manifest and any warnings.
///
/// The folder is written as a draft and then renamed, so it is either complete or absent. `summarise` returns the text
/// of the README. It is given the run as read back from the draft, so it sees nothing private.
pub fn publish(
    run: &Run,
    to: &Path,
    summarise: impl FnOnce(&Run, &Manifest) -> Result<String>,
) -> Result<(Manifest, Vec<String>)> {
    check_publishable(run, to)?;
    run.ensure_one_version()?;
    let to = std::path::absolute(to).map(|to| disk::normalize(&to)).map_err(|error| Error::unwritable(to, error))?;
    let parent = to.parent().unwrap_or(&to);
    disk::create_folder(parent)?;
    let scratch = Temporary::folder_in(parent).map_err(|error| Error::unwritable(parent, error))?;
    // If runner is killed, the draft stays until a later runner sweeps it up, and it must not be committed.
    disk::write(&scratch.path().join(".gitignore"), b"*\n")?;
    let draft = scratch.path().join("folder");

    let mut collector = FileCollector::new(run)?;
    let files = collector.collect(&draft.join(FILES_FOLDER))?;
    let FileCollector { file, project, identity, mut warnings, .. } = collector;
    let mut start = public_journal::public_start(run.start(), &identity);
    // The last invocation may have had the whole machine, and have found nothing left to measure.
    start.machine.cores = cores_per_job(run).unwrap_or(start.machine.cores);
    let public_machine = |machine: &Machine| Machine { name: identity.hide(&machine.name), ..machine.clone() };
    let mut manifest = Manifest {
        format: manifest::FORMAT,
        experiment: disk::relative(&file, &project).to_string_lossy().into(),
        folders: Default::default(),
        files,
        machines: run.machines().iter().map(public_machine).collect(),
        tools: start.tools.clone(),
        git: start.git.clone(),
    };
    start.folders.retain(|pointer, path| start.experiment.pointer(pointer).is_some() && manifest.is_in_project(path));
    manifest.folders.clone_from(&start.folders);
    // A folder inside the project refers to the project's experiment file. Any other refers to its own copy.
    let copy = Path::new(FILES_FOLDER).join(&manifest.experiment);
    start.file =
        if to.starts_with(&project) { disk::relative(&file, &to) } else { copy.clone() }.to_string_lossy().into();
    let experiment = TreeSnapshot { tree: start.experiment.clone(), ..TreeSnapshot::default() }.to_toml();
    warnings.extend(identity.is_named_in(&experiment).then(|| "the experiment mentions your user name".into()));
    warnings.extend(reproducibility_warnings(run, &file)?);

    let journal = public_journal::encode(run, start, &identity)?;
    if journal.len() > LARGE_JOURNAL_BYTES {
        warnings.push(format!("the samples take {} MiB, which is much to commit", journal.len() >> 20));
    }
    let write = |name: &Path, content: &[u8]| disk::write_atomically(&draft.join(name), content);
    write(&copy, experiment.as_bytes())?;
    write(&Part::Whole.journal(Path::new("")), &journal)?;
    write(manifest::FILE_NAME.as_ref(), format!("{:#}\n", serde_json::json!(manifest)).as_bytes())?;
    GIT_FILES.iter().try_for_each(|(name, text)| write(name.as_ref(), text.as_bytes()))?;
    write(SUMMARY_FILE.as_ref(), summarise(&Run::open(&draft)?, &manifest)?.as_bytes())?;
    checksums::write(&draft)?;
    temporary::persist(&draft, &to).map_err(|error| Error::unwritable(&to, error))?;
    Ok((manifest, warnings))
}

fn check_publishable(run: &Run, to: &Path) -> Result<()> {
    let name = run.folder().display();
    if super::is_published(run.folder()) {
        Err(Error::input(format!("{name} is published already")).help("copy the folder"))
    } else if run.points().iter().any(|result| result.side.is_some()) {
        Err(Error::input(format!("{name} compares two sides, which can't be reproduced from one folder"))
            .help("publish a plain run, or keep its `runner report`"))
    } else if run.samples().len() == 0 {
        Err(Error::input(format!("{name} has no samples")).help("measure it first"))
    } else if to.exists() && to.read_dir().map_or(true, |mut entries| entries.next().is_some()) {
        Err(Error::input(format!("{} exists already", to.display())).help("choose another `--to`, or remove it"))
    } else {
        Ok(())
    }
}

/// Warns of what may keep others from getting the same results. `file` is the run's experiment file.
fn reproducibility_warnings(run: &Run, file: &Path) -> Result<Vec<String>> {
    let (tree, (backend, _)) = (&run.start().experiment, run.backend());
    let layers = || [tree].into_iter().chain(tree["override"].as_array().into_iter().flatten());
    let is_set = |key: &str| {
        layers().any(|layer| layer["backend"][backend].get(key).is_some_and(|value| *value != serde_json::json!([])))
    };
    let is_uncommitted = match &run.start().git {
        Some(state) => state.dirty || (file.exists() && !git::tracks(file)?),
        None => false,
    };
    let has_job_setup = layers().any(|layer| ["setup", "options"].iter().any(|key| layer["slurm"].get(key).is_some()));
    let warnings = [
        (!run.is_finished(), "the run is unfinished; `runner run --resume` goes on with it"),
        (is_uncommitted, "the run was made with uncommitted changes, so its commit doesn't tell what was measured"),
        (
            backend::info(backend).build.is_some_and(|keys| is_set(keys.command) && !is_set(keys.sources)),
            "the `build`'s sources aren't in `inputs`, so only files that its command names are published; list them \
             there, and resume",
        ),
        (
            has_job_setup,
            "`slurm.setup` and `slurm.options` count as this site's, and aren't published; say in the description what \
             others must load",
        ),
    ];
    Ok(warnings.into_iter().filter(|(applies, _)| *applies).map(|(_, text)| text.into()).collect())
}
