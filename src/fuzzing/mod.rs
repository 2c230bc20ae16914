//! The entry points that the programs in `fuzz/` call, one for each family of parsers.
//!
//! Each takes arbitrary bytes. It may refuse them, but must not panic, hang or exhaust memory. They are here and not in
//! `fuzz/` because they use the crate's private modules.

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

/// The scratch folder. It holds a copy of the shipped experiments, so that the files which seed inputs name exist.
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

/// Divides an input that holds two files at its first form feed. Without one, the second is empty.
fn two_files(input: &[u8]) -> [&[u8]; 2] {
    let mut files = input.splitn(2, |byte| *byte == b'\x0c');
    [(); 2].map(|()| files.next().unwrap_or_default())
}

/// Runs `read` with access to the scratch folder only, and renders its error as it would be for a user.
fn attempt(read: impl FnOnce() -> Result<()>) {
    let _allowlist = ReadAllowlist::restrict_to([&*SCRATCH]);
    if let Err(error) = read() {
        assert!(!error.report(false).is_empty());
    }
}
