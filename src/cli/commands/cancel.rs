use std::path::PathBuf;
use std::time::{Duration, Instant};

use crate::backend::Registry;
use crate::cli::common::{find_run, shown};
use crate::cli::view;
use crate::host::lock;
use crate::model::{Error, Result};
use crate::results::journal;
use crate::workflow::slurm::{self, SlurmFolder};

/// How long a runner gets to end its programs.
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
pub struct Arguments {
    /// A run's folder, or an experiment file for its newest run
    run: PathBuf,
}

pub fn run(arguments: &Arguments, registry: &Registry) -> Result<()> {
    let folder = find_run(&arguments.run, registry)?;
    let written = || journal::files_in(&folder).into_iter().filter(|path| lock::is_held(path));
    let desk = SlurmFolder::of(&folder);
    if desk.exists() && !desk.is_done()? {
        slurm::cancel(&desk)?;
    } else if written().next().is_none() {
        view::say(format!("Nothing is running in {}.", shown(&folder)));
        return Ok(());
    } else if let Some(path) = written().find(|path| !lock::stop_holder(path) && lock::is_held(path)) {
        return Err(Error::machine(format!(
            "{} is being written by another user or from another machine",
            path.display()
        ))
        .help("cancel it there"));
    }
    let deadline = Instant::now() + PATIENCE;
    while written().next().is_some() && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(50));
    }
    view::say(format!(
        "Cancelled. All that was measured is in {}; `runner run --resume` goes on with it.",
        shown(&folder)
    ));
    Ok(())
}
