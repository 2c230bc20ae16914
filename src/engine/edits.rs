//! Calls the backend to build, prepare and sample, and stops the run if an input has been edited meanwhile. A point's
//! key covers its inputs as they were when it was planned, so nothing measured with other content may get that key.
//!
//! Some experiments write their own inputs, as when `setup` generates a script or a build leaves object files in a
//! folder under `inputs`. Linux doesn't tell who wrote a file, so the step during which it changed is run again. If the
//! file changes again, the experiment writes it. Otherwise someone else did.

use std::collections::HashSet;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use super::files;
use super::loaded::LoadedExperiment;
use crate::backend::{Backend, Progress, Readiness, SampleError, SampleRequest};
use crate::config::experiment::Case;
use crate::host::{disk, git, signals};
use crate::model::{Error, InputFile, Key, Result};
use crate::results::journal::History;

/// How often a step is run while files keep being touched without a change to their content.
const MAX_ATTEMPTS: usize = 4;

/// What a step may plausibly write.
#[derive(Clone, Copy, PartialEq)]
enum MayWrite {
    /// The same step has run before, and left every watched file alone.
    Nothing,
    /// Any file but the programs that it starts with.
    Data,
    /// Any file. A tool such as `make` writes its products only when they are out of date, so those need not change
    /// again.
    Products,
}

impl LoadedExperiment {
    pub(super) fn build(&mut self, cases: &[&Case], scratch: &Path, progress: &Progress<'_>) -> Result<()> {
        cases.iter().try_for_each(|case| self.check_fits_job(case))?;
        self.files.hash_new_inputs();
        self.backend.build(cases, scratch, progress)?;
        let builds = self.experiment.info.build.is_some_and(|keys| has_key(cases, keys.command));
        self.unless_edited(Ok(()), if builds { MayWrite::Products } else { MayWrite::Data }, |backend| {
            backend.forget_builds(cases);
            backend.build(cases, scratch, progress)
        })?
    }

    pub(super) fn prepare(&mut self, case: &Case) -> Result<Readiness, SampleError> {
        self.files.hash_new_inputs();
        let readiness = self.backend.prepare(case);
        if matches!(readiness, Ok(Readiness::Warm) | Err(SampleError::Run(_))) {
            return readiness;
        }
        let is_first = self.steps_run.insert(Key::of(&case.id()));
        self.unless_edited(readiness, if is_first { MayWrite::Data } else { MayWrite::Nothing }, |backend| {
            backend.release(case);
            backend.restart();
            backend.prepare(case)
        })?
    }

    /// Samples a point, and any that share its launch, by calling `launch`.
    pub(super) fn launch<T>(
        &mut self,
        case: &Case,
        request: &SampleRequest,
        mut launch: impl FnMut(&mut dyn Backend) -> T,
    ) -> Result<T> {
        let result = launch(&mut *self.backend);
        let may_write = match self.steps_run.insert(Key::of(&(case.id(), request.warmup))) {
            false => MayWrite::Nothing,
            true if has_key(&[case], "setup") => MayWrite::Products,
            true => MayWrite::Data,
        };
        self.unless_edited(result, may_write, launch)
    }

    /// A file of the experiment's own whose content isn't what all the journals of `history` were measured with.
    pub fn changed_file<'h>(&self, history: &'h History) -> Option<&'h String> {
        let document = &self.experiment.document;
        // The reference figures are only compared with the results.
        let reference = document.to_json()["reference"]["file"].clone();
        let has_changed = |input: &&InputFile| {
            let is_source = Path::new(&input.path).is_relative() && !input.rewritten && reference != input.path;
            is_source && input.hash.is_some() && input.hash != files::hash(&document.folder().join(&input.path))
        };
        history.mixed_files.first().or_else(|| Some(&history.files.values().find(has_changed)?.path))
    }

    /// The backend's warnings and this module's, since the last call.
    pub(super) fn take_warnings(&mut self) -> Vec<String> {
        self.backend.take_warnings().into_iter().chain(self.warnings.drain(..)).collect()
    }

    /// Returns the `result` of a step if no input was touched during it, and otherwise that of running it `again`. A
    /// file with its original content counts as touched too, because it may have been edited and restored.
    fn unless_edited<T>(
        &mut self,
        mut result: T,
        may_write: MayWrite,
        mut again: impl FnMut(&mut dyn Backend) -> T,
    ) -> Result<T> {
        let (mut suspects, mut attempts) = (Vec::new(), 1);
        loop {
            let mut touched = self.files.take_touched();
            if touched.is_empty() && suspects.is_empty() {
                return Ok(result);
            }
            let mut products = if may_write == MayWrite::Products { self.products(&touched)? } else { HashSet::new() };
            products.extend(touched.iter().filter(|index| is_own_output(self.files.input(**index).0)));
            let may_be_own = |index: &usize| match may_write {
                MayWrite::Nothing => false,
                MayWrite::Data => !self.files.input(*index).1.is_executed,
                MayWrite::Products => true,
            };
            let is_own =
                |index: &mut usize| products.contains(index) || (may_be_own(index) && suspects.contains(index));
            let own: Vec<usize> = touched.extract_if(.., is_own).collect();
            let is_last = attempts == MAX_ATTEMPTS;
            let not_repeated = suspects.iter().filter(|index| !own.contains(index));
            let mut foreign = not_repeated.chain(touched.iter().filter(|index| is_last || !may_be_own(index)));
            if let Some(edited) = foreign.find(|index| self.files.differs(**index)) {
                signals::check()?;
                return Err(self.edit_error(*edited));
            }
            self.accept_as_own(&own, &products);
            if touched.is_empty() || is_last {
                return Ok(result);
            }
            signals::check()?;
            (suspects, attempts, result) = (touched, attempts + 1, again(&mut *self.backend));
        }
    }

    /// Those of some inputs that look like a build's products: binaries, dependency lists, and what git ignores.
    fn products(&self, indices: &[usize]) -> Result<HashSet<usize>> {
        let root = git::repository(self.experiment.document.folder());
        let path = |index: &usize| self.files.input(*index).0;
        let inner = |index: &usize| Some(disk::normalize(path(index)).strip_prefix(root?).ok()?.to_owned());
        let paths: Vec<PathBuf> = indices.iter().filter_map(inner).collect();
        let ignored = root.map(|root| git::untracked(root, &paths, true)).transpose()?.unwrap_or_default();
        let is_product = |index: &usize| {
            is_binary(path(index))
                || path(index).extension().is_some_and(|extension| extension == "d")
                || inner(index).is_some_and(|path| ignored.contains(&path))
        };
        Ok(indices.iter().copied().filter(is_product).collect())
    }

    fn accept_as_own(&mut self, own: &[usize], products: &HashSet<usize>) {
        own.iter().for_each(|index| self.files.mark_rewritten(*index));
        if let Some(first) = own.iter().find(|index| !products.contains(index)).filter(|_| !self.has_own_inputs) {
            let name = self.files.portable_path(self.files.input(*first).0);
            self.warnings.push(format!(
                "the experiment's commands write their own input {}, so an edit to such a file would go unnoticed",
                name.display()
            ));
            self.has_own_inputs = true;
        }
    }

    fn edit_error(&self, index: usize) -> Error {
        let name = self.files.portable_path(self.files.input(index).0);
        Error::input(format!("{} was changed during the run", name.display())).help(
            "the samples from before the change are kept; undo it, or keep it to measure the new version, and go on \
             with `--resume`",
        )
    }
}

/// Whether the backend's table has this key for any of the points.
fn has_key(cases: &[&Case], key: &str) -> bool {
    cases.iter().any(|case| case.backend_table().get(key).is_some())
}

/// Whether runner's own output has been redirected to this file.
fn is_own_output(path: &Path) -> bool {
    let is_stream =
        |stream: &&str| std::fs::canonicalize(stream).is_ok_and(|real| path.canonicalize().ok() == Some(real));
    ["/proc/self/fd/1", "/proc/self/fd/2"].iter().any(is_stream)
}

/// Uses git's rule, which is a null byte among the first 8,000.
fn is_binary(path: &Path) -> bool {
    let mut head = Vec::new();
    File::open(path).and_then(|file| file.take(8000).read_to_end(&mut head)).is_ok() && head.contains(&0)
}
