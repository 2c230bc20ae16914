//! Starts a real Slurm cluster of two nodes for one test, by way of `scripts/cluster`.

use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use crate::project::{TestProject, repo_path, send_signal};

/// A running cluster. Dropping it stops the daemons.
pub struct Cluster {
    script: Child,
    config: PathBuf,
}

impl Cluster {
    pub fn start() -> Self {
        Self::start_with(&[])
    }

    /// Takes variables for `scripts/cluster`, which change the cluster's settings.
    pub fn start_with(env: &[(&str, &str)]) -> Self {
        let mut command = Command::new(repo_path("scripts/cluster"));
        let mut script =
            command.envs(env.iter().copied()).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let config =
            BufReader::new(script.stdout.take().unwrap()).lines().next().expect("the cluster didn't start").unwrap();
        Self { script, config: config.into() }
    }

    /// A project that submits to this cluster. Its `bin/` comes first on the `PATH`, for [`intercept`].
    pub fn project(&self, experiment: &str) -> TestProject {
        let project = TestProject::with(experiment).env("SLURM_CONF", &self.config);
        let path = format!("{}:{}", project.path("bin").display(), std::env::var("PATH").unwrap());
        project.env("PATH", path)
    }

    /// Kills a node's `slurmd`, which leaves the node's jobs running.
    pub fn kill_daemon(&self, node: &str) {
        let id = std::fs::read_to_string(self.config.with_file_name(format!("{node}.pid"))).unwrap();
        send_signal(id.trim().parse().unwrap(), "KILL");
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        // `wait` closes the script's stdin, which tells it to stop.
        drop(self.script.wait());
    }
}

/// Replaces one of Slurm's commands with a script, which can call the original as `$real`.
pub fn intercept(project: &TestProject, command: &str, script: &str) {
    let real = which::which(command).unwrap();
    project.write_executable(&format!("bin/{command}"), &format!("#!/bin/sh\nreal={}\n{script}\n", real.display()));
}
