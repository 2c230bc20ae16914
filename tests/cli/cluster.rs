//! A real Slurm cluster of two nodes, for one test.

use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use crate::lab::{Lab, project};

pub struct Cluster {
    script: Child,
    config: PathBuf,
}

impl Cluster {
    pub fn start() -> Self {
        let mut script =
            Command::new(project("scripts/cluster")).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let config =
            BufReader::new(script.stdout.take().unwrap()).lines().next().expect("the cluster didn't start").unwrap();
        Self { script, config: config.into() }
    }

    /// A lab on its login node.
    pub fn lab(&self, experiment: &str) -> Lab {
        let lab = Lab::with(experiment).env("SLURM_CONF", &self.config);
        let path = format!("{}:{}", lab.path("bin").display(), std::env::var("PATH").unwrap());
        lab.env("PATH", path)
    }

    pub fn kill_daemon(&self, node: &str) {
        let id = std::fs::read_to_string(self.config.with_file_name(format!("{node}.pid"))).unwrap();
        assert!(Command::new("sh").args(["-c", &format!("kill -KILL {id}")]).status().unwrap().success());
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        // Waiting closes its stdin.
        drop(self.script.wait());
    }
}

/// Puts a script in the place of one of Slurm's commands, which it can call as `$real`.
pub fn intercept(lab: &Lab, command: &str, script: &str) {
    let real = which::which(command).unwrap();
    lab.write(&format!("bin/{command}"), format!("#!/bin/sh\nreal={}\n{script}\n", real.display()));
    lab.shell(&format!("chmod +x bin/{command}")).exits(0);
}
