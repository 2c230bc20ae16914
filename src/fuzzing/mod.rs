//! What the programs in `fuzz/` call: one entry point for each family of parsers. Each takes any
//! bytes, may refuse them, and must neither panic nor run away.

mod experiment;
mod imports;
mod journal;
mod metrics;
mod protocol;
mod slurm;

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

pub use self::experiment::experiment;
pub use self::imports::imports;
pub use self::journal::journal;
pub use self::metrics::metrics;
pub use self::protocol::protocol;
pub use self::slurm::slurm;
use crate::host::allowlist::ReadAllowlist;
use crate::model::Result;

/// It holds a copy of the shipped experiments, so that the files which seeds name are there.
static SCRATCH: LazyLock<PathBuf> = LazyLock::new(|| {
    let scratch = tempfile::tempdir().unwrap().keep();
    copy(&Path::new(env!("CARGO_MANIFEST_DIR")).join("experiments"), &scratch);
    scratch
});

fn copy(from: &Path, to: &Path) {
    match from.read_dir() {
        Ok(entries) => entries.flatten().for_each(|entry| copy(&entry.path(), &to.join(entry.file_name()))),
        Err(_) => crate::host::disk::write(to, &std::fs::read(from).unwrap()).unwrap(),
    }
}

/// Writes a file in the scratch folder.
fn file(name: &str, content: &[u8]) -> PathBuf {
    let path = SCRATCH.join(name);
    crate::host::disk::write(&path, content).unwrap();
    path
}

/// Lets `read` see only the scratch folder, and lays its error out as a user would get it.
fn attempt(read: impl FnOnce() -> Result<()>) {
    let _allowlist = ReadAllowlist::around([&*SCRATCH]);
    if let Err(error) = read() {
        assert!(!error.report(false).is_empty());
    }
}
