//! Writes and reproduces published folders, which hold all that is needed to read a run and to measure it again.
//!
//! [`publish()`] writes a folder. It has the experiment and the files that it names, a journal without private details,
//! a [`Manifest`] that lists the files, and checksums. `PublishedFolder` opens and verifies one. A [`Rerun`] unpacks it
//! to be measured again, and then compares the new run with the published one, which gives a [`Reproduction`].
//! In that comparison, a `MachineAllowance` says how much of each change may be the machine's and not the program's.

mod allowance;
mod checksums;
mod collect;
mod conditions;
mod dependence;
mod figure;
mod hardware;
mod manifest;
mod privacy;
mod public_journal;
mod publish;
mod reproduction;
mod rerun;

use std::path::{Path, PathBuf};

pub use self::checksums::hash_file;
pub use self::figure::Figure;
pub use self::manifest::{FileStorage, Manifest};
pub use self::privacy::{HOME_MARK, PROJECT_MARK, UserIdentity, mapped};
pub use self::publish::{default_folder, publish};
pub use self::reproduction::Reproduction;
pub use self::rerun::Rerun;
use crate::model::{Error, Result};

/// The subfolder that holds the experiment and its files, laid out as they were in their project.
const FILES_FOLDER: &str = "files";

/// A published folder whose checksums have been verified.
pub struct PublishedFolder {
    pub folder: PathBuf,
    pub manifest: Manifest,
}

/// Whether a folder has a manifest or a list of checksums. Neither is verified.
pub fn is_published(folder: &Path) -> bool {
    [manifest::FILE_NAME, checksums::FILE_NAME].iter().any(|name| folder.join(name).exists())
}

/// Fails if a folder that is about to be written to is a published one.
pub fn ensure_not_published(folder: &Path) -> Result<()> {
    if !is_published(folder) {
        return Ok(());
    }
    Err(Error::input(format!("{} holds published results, which are never changed", folder.display()))
        .help("choose another `--out`"))
}

impl PublishedFolder {
    pub fn open(folder: &Path) -> Result<Self> {
        if !is_published(folder) {
            return Err(Error::input(format!("{} holds no published results", folder.display()))
                .help("`runner publish RUN` makes such a folder"));
        }
        manifest::check_version(folder)?;
        checksums::verify(folder)?;
        Ok(Self { folder: folder.into(), manifest: Manifest::read(folder)? })
    }
}
