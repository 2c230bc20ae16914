//! Reads a run's journals while their jobs are writing them.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use super::history::{History, InvocationState};
use super::reader;
use crate::model::{InvocationStart, Record, Result};

/// Remembers how far each journal has been read.
#[derive(Default)]
pub struct Follower {
    journals: HashMap<PathBuf, (u64, InvocationState)>,
}

impl Follower {
    /// Adds the measurements that have been written since the last call to `history`. `visit` sees each new record
    /// first, with its journal and the latest start record before it there.
    pub fn catch_up(
        &mut self,
        folder: &Path,
        history: &mut History,
        mut visit: impl FnMut(&Path, Option<&InvocationStart>, &Record),
    ) -> Result<()> {
        for path in super::files_in(folder) {
            let (offset, invocation) = self.journals.entry(path.clone()).or_default();
            *offset = reader::read_from(&path, *offset, |record| {
                visit(&path, invocation.start.as_ref(), &record);
                history.apply(record, invocation);
            })?;
        }
        Ok(())
    }
}
