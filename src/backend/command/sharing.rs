//! What several jobs have in common when they run a command: files, ports and builds.

use std::path::Path;

use super::CommandBackend;
use super::build::BuildStep;
use super::render::{BUILD_DIR, LaunchVariables, RenderedService};
use super::table::ReadyPort;
use crate::config::experiment::Case;
use crate::host::confinement::Confinement;
use crate::host::{disk, lock};
use crate::model::{Error, Failure, Key, Result};

impl CommandBackend {
    /// Fails if two jobs are known to write the same file for their points.
    pub(super) fn check_shared_files(&mut self, case: &Case) -> Result<()> {
        let rendered = self.renderer.render(case, LaunchVariables::placeholders())?;
        let build = BuildStep::new(case, &rendered, Path::new(BUILD_DIR));
        if build.is_some_and(|it| !it.uses_build_dir() && it.reads_point(case)) || self.in_place_keys.len() > 1 {
            return refuse(case, "build", "the builds may overwrite each other", "build into `{{ build_dir }}`");
        }
        let suite_output = rendered.table.from.as_deref().filter(|from| !["stdout", "stderr"].contains(from));
        let mut files = Vec::from_iter(suite_output.map(|from| rendered.cwd.join(from)));
        files.extend(rendered.files.iter().map(|(path, _)| path.clone()));
        for extractor in &self.extractors {
            files.extend(extractor.path(&rendered)?);
        }
        let Some(shared) = files.iter().find(|path| !is_in_own_folder(path)) else { return Ok(()) };
        let what = format!("all would use the file {}", disk::relative(shared, case.folder()).display());
        refuse(case, "run", &what, "put it into `{{ sample_dir }}`")
    }

    /// Fails if two jobs on one machine would need the same address or the same further nodes for their points.
    pub(super) fn check_shared_addresses(&mut self, case: &Case) -> Result<()> {
        if let Some(port) = case.services().find_map(|(_, table)| case.fixed_port(table)) {
            let what = format!("several services would listen on port {port}");
            return refuse(case, "services", &what, "remove the parameter `port`, so that each gets a free one");
        }
        let rendered = self.renderer.render(case, LaunchVariables::placeholders())?;
        // A job whose service can't bind its address would find another job's ready there, and measure that.
        let has_own_address = |service: &RenderedService| {
            let waits_for_port = matches!(service.table.ready.port, Some(ReadyPort::Number(_)));
            let reads_port = service.uses("port") || service.reads_service(&service.name);
            reads_port || (service.uses("service_dir") && !waits_for_port)
        };
        if let Some(RenderedService { name, .. }) = rendered.services.iter().find(|it| !has_own_address(it)) {
            let what = format!("each starts the service `{name}`, which has no address of its own");
            return refuse(case, "services", &what, "have it listen on `{{ port }}` or in `{{ service_dir }}`");
        }
        if rendered.table.ranks.is_some() && case.nodes > 1 {
            return refuse(case, "ranks", "the ranks of several points would share their nodes", "keep to one node");
        }
        Ok(())
    }
}

fn refuse(case: &Case, key: &str, what: &str, help: &str) -> Result<()> {
    let error = Error::input(format!("with several jobs, {what}"));
    Err(case.error_at(key, error.help(format!("{help}, or take one job"))))
}

/// Whether a path has the placeholder of a sample's, a build's or a service's folder. Each job has its own of those.
fn is_in_own_folder(path: &Path) -> bool {
    path.to_string_lossy().contains("dir>")
}

/// Runs a build that writes outside `build_dir`, unless another job has. A second run could replace the program while
/// the first job is measuring it.
pub fn build_once(key: Key, build: impl FnOnce() -> Result<Option<Failure>>) -> Result<Option<Failure>> {
    let Some(Confinement { shared_folder, .. }) = Confinement::current() else { return build() };
    let (_lock, mark) = (lock::lock_folder(shared_folder)?, shared_folder.join(key.to_string()));
    if mark.exists() {
        return Ok(None);
    }
    let failure = build()?;
    if failure.is_none() {
        disk::write(&mark, b"")?;
    }
    Ok(failure)
}

/// Makes [`build_once`] run a build again.
pub fn forget_build(key: Key) {
    if let Some(Confinement { shared_folder, .. }) = Confinement::current() {
        drop(std::fs::remove_file(shared_folder.join(key.to_string())));
    }
}
