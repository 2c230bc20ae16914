//! The arguments that several commands share, and how a RUN argument is resolved.

use std::path::{Path, PathBuf};

use super::view;
use crate::backend::Registry;
use crate::config::experiment::{ExperimentRequest, Layers};
use crate::model::{Cause, Error, InvocationStart, Result};
use crate::results::run::Run;
use crate::results::{journal, locate};
use crate::workflow::published;

#[derive(clap::Args, Default)]
pub struct LayerArguments {
    /// Apply a profile of the file; later ones win
    #[arg(long = "profile", value_name = "NAME")]
    profiles: Vec<String>,
    /// Set a key of the file, as in `params.n=[1,2]`
    #[arg(long = "set", value_name = "KEY=VALUE")]
    sets: Vec<String>,
}

impl LayerArguments {
    pub fn request(&self, file: &Path) -> ExperimentRequest {
        ExperimentRequest { file: file.into(), profiles: self.profiles.clone(), sets: self.sets.clone() }
    }
}

#[derive(clap::Args)]
pub struct WhereArgument {
    /// Keep only the points for which this expression holds
    #[arg(long = "where", value_name = "EXPR")]
    pub condition: Option<String>,
}

/// The folder that a RUN argument stands for: the folder itself, or an experiment file's newest run.
pub fn find_run(path: &Path, registry: &Registry) -> Result<PathBuf> {
    find_run_where(path, |_| true, registry)
}

/// Like [`find_run`], but of an experiment file's runs it considers only those that `accept` is true for.
pub fn find_run_where(path: &Path, accept: fn(&InvocationStart) -> bool, registry: &Registry) -> Result<PathBuf> {
    let help = "give a run's folder, or an experiment file that has been run";
    if published::is_published(path) {
        return published::PublishedFolder::open(path).map(|published| published.folder);
    }
    if path.is_dir() {
        let holds_run = !journal::files_in(path).is_empty();
        return holds_run
            .then(|| path.into())
            .ok_or_else(|| Error::input(format!("{} holds no run", path.display())).help(help));
    }
    if !path.exists() {
        return Err(Error::input(format!("{} doesn't exist", path.display())).help(help));
    }
    let layers =
        Layers::read(&ExperimentRequest { file: path.into(), ..ExperimentRequest::default() }, &registry.format())?;
    let results = layers.site()?.results;
    let none = || Error::input(format!("{} has no run under {}", path.display(), results.display()));
    locate::newest_run(&results, layers.path(), accept)
        .ok_or_else(|| none().help("run it first, or name the folder that was given to `--out`"))
}

/// Opens RUN, and warns if it is damaged or incomplete.
pub fn open_run(path: &Path, registry: &Registry) -> Result<Run> {
    let run = Run::open(&find_run(path, registry)?)?;
    run.damage().iter().for_each(|damage| view::warn(damage));
    if !run.is_finished() {
        view::warn(&format!(
            "the run in {} is unfinished; the `run` or `reproduce` that began it goes on with `--resume`",
            display_path(run.folder())
        ));
    }
    Ok(run)
}

/// The file and flags that a run was last started with.
pub fn request_of(run: &Run) -> ExperimentRequest {
    let InvocationStart { file, profiles, sets, .. } = run.start();
    ExperimentRequest { file: run.folder().join(file), profiles: profiles.clone(), sets: sets.clone() }
}

/// Warns if the file's claims differ from those that the run recorded, which are the ones that are evaluated.
pub fn warn_of_newer_claims(run: &Run, registry: &Registry) {
    let request = request_of(run);
    let resolved =
        || Layers::read(&request, &registry.format())?.resolve(run.layout().host()).map(|document| document.to_json());
    let differs = |now: serde_json::Value| {
        ["claims", "reference"].iter().any(|table| now[table] != run.start().experiment[table])
    };
    if !published::is_published(run.folder()) && resolved().is_ok_and(differs) {
        view::warn("the file's claims or reference have changed since this run; `runner run --resume` takes them in");
    }
}

/// Adds advice on resuming to an error that stopped a run.
pub fn with_resume_help(error: Error, folder: &Path) -> Error {
    match error.cause() {
        Cause::Interrupted | Cause::Negative => {
            let folder = display_path(folder);
            error.help(format!("all that was measured is in {folder}; to go on, repeat the command with `--resume`"))
        }
        _ => error,
    }
}

/// Gives advice that fits a command which measures but has no `--resume`.
pub fn with_restart_help(error: Error) -> Error {
    let advice = "repeat the command, which starts its measurements again";
    match error.cause() {
        Cause::Interrupted => error.help(advice),
        _ => error.replace_in_help("go on with `--resume`", advice),
    }
}

/// A path quoted for a shell, and relative to the working folder if it lies within that.
pub fn display_path(path: &Path) -> String {
    let working = std::env::current_dir().unwrap_or_default();
    crate::host::quote(
        &path.strip_prefix(working).ok().filter(|inner| *inner != Path::new("")).unwrap_or(path).to_string_lossy(),
    )
}
