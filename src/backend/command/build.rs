//! The `build` command. It runs before measuring, once for all the points for which it renders the same.

use std::fs;
use std::path::{Path, PathBuf};

use super::render::{BUILD_DIR, RenderedCommand};
use crate::backend::prefixed;
use crate::config::document::Node;
use crate::config::experiment::Case;
use crate::config::expr::root_name;
use crate::host::{Job, Program, Supervisor, disk};
use crate::model::{Failure, Key, Result};

/// Environment variables that affect a compiler even if the command doesn't mention them. So does any `…FLAGS`.
const COMPILER_VARIABLES: [&str; 7] = ["CC", "CXX", "FC", "NVCC", "LD", "LIBS", "PATH"];

pub struct BuildStep {
    program: Program,
    /// The path and content of each of the `files` that is inside `build_dir`.
    files: Vec<(PathBuf, String)>,
}

impl BuildStep {
    /// Returns `None` if the point has no `build`. `folder` is the `build_dir` that `rendered` was rendered with.
    pub fn new(case: &Case, rendered: &RenderedCommand, folder: &Path) -> Option<Self> {
        let mut program = rendered.program(rendered.table.build.as_ref()?);
        // An `env` variable that differs between points would give each point its own build, although most such
        // variables are meant for the measured command. So the build gets one only if it mentions it, or if it affects
        // compilers.
        let tree = case.backend_table();
        let script = program.args.join(" ");
        program.env.retain(|(name, _)| {
            let is_fixed = tree.nearest("env").get(name).is_some_and(|value| value.templates().is_empty());
            let affects_compilers = name.ends_with("FLAGS") || COMPILER_VARIABLES.contains(&name.as_str());
            is_fixed || affects_compilers || script.contains(name.as_str())
        });
        let files = rendered.files.iter().filter(|(path, _)| path.starts_with(folder)).cloned().collect();
        Some(Self { program, files })
    }

    /// Identifies the build. Like `uses_build_dir`, it is only for a build that was rendered with placeholders.
    pub fn key(&self) -> Key {
        Key::of(&(&self.program.args, &self.program.env, &self.program.cwd, &self.files))
    }

    pub fn uses_build_dir(&self) -> bool {
        self.program.shell_line().contains(BUILD_DIR)
    }

    /// Whether its templates read a parameter or a derived value, so that another point may have another build.
    pub fn reads_point(&self, case: &Case) -> bool {
        let tree = case.backend_table();
        let env = self.program.env.iter().filter_map(|(name, _)| tree.get("env")?.get(name));
        let mut templates = tree.get("build").into_iter().chain(env).flat_map(Node::templates);
        templates.any(|(template, _)| template.paths().iter().any(|path| case.get(root_name(path)).is_some()))
    }

    /// Runs the build with `folder` emptied, and returns its failure if it fails.
    pub fn run(self, case: &Case, folder: &Path) -> Result<Option<Failure>> {
        drop(fs::remove_dir_all(folder));
        disk::create_folder(folder)?;
        self.files.iter().try_for_each(|(path, content)| disk::write(path, content.as_bytes()))?;
        let job = Job::new(vec![self.program], Some(case.timeout()));
        let failure = Supervisor::start()?.run(&job)?.build_failure(&job);
        Ok(failure.map(|failure| prefixed("build: ", failure)))
    }
}
