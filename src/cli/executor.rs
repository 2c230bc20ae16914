//! Chooses where a run is measured: on this machine or on Slurm.

use std::path::{Path, PathBuf};

use super::common::display_path;
use super::view;
use crate::backend::Registry;
use crate::config::experiment::Layers;
use crate::model::{Cause, Error, Result};
use crate::workflow::slurm::{JobSpec, SlurmFolder, SlurmRun};

#[derive(Debug, Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Executor {
    Local,
    Slurm,
}

#[derive(clap::Args)]
pub struct ExecutorArguments {
    /// Where to measure. A run that is resumed stays where it began
    #[arg(long, value_enum)]
    pub on: Option<Executor>,
    /// Submit the Slurm jobs, and return at once
    #[arg(long)]
    pub detach: bool,
}

impl ExecutorArguments {
    /// Whether the run goes to Slurm. `existing` is the run's folder, if that is known already.
    pub fn is_slurm(&self, existing: Option<&Path>, resume: bool) -> Result<bool> {
        let began_on_slurm = existing.filter(|folder| resume && SlurmFolder::of(folder).exists());
        match (self.on, began_on_slurm) {
            (Some(Executor::Local), Some(folder)) => {
                Err(Error::input(format!("the run in {} is on Slurm", folder.display()))
                    .help("leave out `--on local`, or choose another `--out`"))
            }
            (Some(Executor::Slurm), _) | (_, Some(_)) => Ok(true),
            _ if self.detach => Err(Error::input("`--detach` is for jobs on Slurm").help("add `--on slurm`")),
            _ => Ok(false),
        }
    }

    /// Submits the run and waits for it. Returns `false` if it didn't wait, because of `--detach`.
    pub fn on_slurm(
        &self,
        layers: Layers,
        spec: JobSpec,
        folders: (Option<&Path>, impl FnOnce() -> Result<PathBuf>),
        resume: bool,
        registry: &Registry,
    ) -> Result<bool> {
        let progress = view::Progress::default();
        let mut slurm_run = SlurmRun::begin(layers, spec, folders, resume, registry, &progress)?;
        let name = display_path(slurm_run.folder());
        slurm_run.follow(!self.detach).map_err(|error| match error.cause() {
            Cause::Interrupted if SlurmFolder::of(slurm_run.folder()).is_cancelled() => {
                error.help("all that was measured is kept; go on with `--resume`")
            }
            Cause::Interrupted => error
                .help(format!("the jobs go on: follow them with `--resume`, or end them with `runner cancel {name}`")),
            _ => error,
        })?;
        if self.detach {
            view::say(format!("The jobs are on their own. See how far they are with: runner status {name}"));
        }
        Ok(!self.detach)
    }
}
