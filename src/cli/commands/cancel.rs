//! `runner cancel`: stops a run, on this machine or on Slurm.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use crate::backend::Registry;
use crate::cli::common::{display_path, find_run};
use crate::cli::view;
use crate::host::lock;
use crate::model::{Error, Result};
use crate::results::journal;
use crate::workflow::slurm::{self, SlurmFolder};

/// How long to wait for the cancelled runner to end its programs.
const STOP_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
pub struct Arguments {
    /// A run's folder, or an experiment file for its newest run
    run: PathBuf,
}

pub fn run(arguments: &Arguments, registry: &Registry) -> Result<()> {
    let folder = find_run(&arguments.run, registry)?;
    let locked = || journal::files_in(&folder).into_iter().filter(|path| lock::is_held(path));
    let slurm_folder = SlurmFolder::of(&folder);
    if slurm_folder.exists() && !slurm_folder.is_done()? {
        slurm::cancel(&slurm_folder)?;
    } else if locked().next().is_none() {
        view::say(format!("Nothing is running in {}.", display_path(&folder)));
        return Ok(());
    } else if let Some(path) = locked().find(|path| !lock::stop_holder(path) && lock::is_held(path)) {
        return Err(Error::machine(format!(
            "{} is being written by another user or from another machine",
            path.display()
        ))
        .help("cancel it there"));
    }
    let deadline = Instant::now() + STOP_TIMEOUT;
    while locked().next().is_some() && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(50));
    }
    view::say(format!(
        "Cancelled. All that was measured is in {}; the `run` or `reproduce` that began it goes on with `--resume`.",
        display_path(&folder)
    ));
    Ok(())
}
