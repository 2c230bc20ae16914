//! The flags that `bisect` and `trend --measure` share, and the folder in which they keep their runs.

use std::path::{Path, PathBuf};

use super::common::{LayerArguments, WhereArgument};
use super::view;
use crate::backend::Registry;
use crate::engine::{LoadedExperiment, Observer};
use crate::host::disk;
use crate::model::{Error, Result};
use crate::results::locate;
use crate::workflow::history::{CommitRange, Revisions, Workload};
use crate::workflow::published;

#[derive(clap::Args)]
pub struct RangeArguments {
    /// Go on with the newest measurement of the same range, measuring only what is missing
    #[arg(long)]
    resume: bool,
    /// Measure every commit with the working tree's experiment file, and not with its own
    #[arg(long)]
    same_experiment: bool,
    #[command(flatten)]
    layers: LayerArguments,
    #[command(flatten)]
    filter: WhereArgument,
}

impl RangeArguments {
    /// Whether any of these flags was given.
    pub fn is_given(&self) -> bool {
        let request = self.layers.request(Path::new(""));
        let has_layers = !(request.profiles.is_empty() && request.sets.is_empty());
        self.resume || self.same_experiment || has_layers || self.filter.condition.is_some()
    }

    /// Prepares to measure an experiment over a range. Without `out`, the runs go into a folder under `results/runs`
    /// that is named after the file, the command and the range.
    pub fn revisions<'a>(
        &'a self,
        (command, file, range): (&str, &Path, &str),
        out: Option<&Path>,
        registry: &'a Registry,
        observer: &'a dyn Observer,
    ) -> Result<Revisions<'a>> {
        let working = LoadedExperiment::load(&self.layers.request(file), registry)?;
        let document = &working.experiment.document;
        let (range, results) = (CommitRange::read(&document.path, range)?, document.site.results.clone());
        let folder = |range: &CommitRange| match out {
            Some(out) => self.check_given_folder(out),
            None => {
                let (stem, last) = (file.file_stem().unwrap_or_default().display(), range.commits.len() - 1);
                let ends = [0, last].map(|end| range.commits[end].short()).join("-");
                // The functions of `locate` name a folder after a file's stem.
                let namesake = PathBuf::from(format!("{stem}.{command}-{ends}.toml"));
                let newest = if self.resume { locate::named_after(&results, &namesake).pop() } else { None };
                if self.resume && newest.is_none() {
                    view::note("this range hasn't been measured before, so there is nothing to resume");
                }
                newest.map_or_else(|| locate::new_run(&results, &namesake), Ok)
            }
        };
        let (condition, same_experiment) = (self.filter.condition.as_deref(), self.same_experiment);
        Revisions::new(range, Workload { working, condition, same_experiment, registry }, folder, observer)
    }

    fn check_given_folder(&self, folder: &Path) -> Result<PathBuf> {
        published::ensure_not_published(folder)?;
        if !self.resume && folder.read_dir().is_ok_and(|mut entries| entries.next().is_some()) {
            return Err(Error::input(format!("{} is not empty", folder.display()))
                .help("continue with `--resume`, or choose another `--out`"));
        }
        disk::create_folder(folder).map(|()| folder.into())
    }
}
