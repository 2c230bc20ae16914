//! `build`: runs once for each distinct rendering, ahead of measuring.

use std::fs;
use std::path::{Path, PathBuf};

use super::render::{BUILD_DIR, Rendered};
use crate::config::experiment::Case;
use crate::host::{Job, Program, Supervisor, disk};
use crate::model::{Failure, Key, Result};

const COMPILER_VARIABLES: [&str; 7] = ["CC", "CXX", "FC", "NVCC", "LD", "LIBS", "PATH"];

pub struct Build {
    pub program: Program,
    /// The `files` that lie in `build_dir`.
    files: Vec<(PathBuf, String)>,
}

impl Build {
    pub fn of(case: &Case, rendered: &Rendered, folder: &Path) -> Option<Self> {
        let mut program = rendered.program(rendered.table.build.as_ref()?);
        // A variable that differs between points would call for a build each. Most are meant for
        // the run, so the build gets only those that it names or that steer compilers.
        let tree = case.backend_table();
        let script = program.args.join(" ");
        program.env.retain(|(name, _)| {
            let is_fixed = tree.nearest("env").get(name).is_some_and(|value| value.templates().is_empty());
            is_fixed
                || script.contains(name.as_str())
                || name.ends_with("FLAGS")
                || COMPILER_VARIABLES.contains(&name.as_str())
        });
        Some(Self {
            program,
            files: rendered.files.iter().filter(|(path, _)| path.starts_with(folder)).cloned().collect(),
        })
    }

    /// Tells builds apart, when rendered for no particular place.
    pub fn key(&self) -> Key {
        Key::of(&(&self.program.args, &self.program.env, &self.program.cwd, &self.files))
    }

    pub fn has_own_folder(&self) -> bool {
        self.program.shell_line().contains(BUILD_DIR)
    }

    pub fn run(self, case: &Case, folder: &Path) -> Result<Option<Failure>> {
        drop(fs::remove_dir_all(folder));
        disk::create_folder(folder)?;
        self.files.iter().try_for_each(|(path, content)| disk::write(path, content.as_bytes()))?;
        let job = Job::new(vec![self.program], Some(case.timeout()));
        let failure = Supervisor::start()?.run(&job)?.build_failure(&job);
        Ok(failure.map(|failure| Failure { reason: format!("build: {}", failure.reason), ..failure }))
    }
}
