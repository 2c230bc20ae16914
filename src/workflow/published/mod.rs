//! Published results: a small folder that holds all that is needed to read a run and to measure it again.

mod checksums;
mod gather;
mod manifest;
mod privacy;
mod record;
mod unpack;
mod verdicts;
mod write;

use std::path::{Path, PathBuf};

pub use self::checksums::digest;
pub use self::manifest::{Entry, Kept, Manifest};
pub use self::privacy::{HOME_MARK, Identity, PROJECT_MARK, mapped};
pub use self::unpack::Rerun;
pub use self::verdicts::{Figure, Reproduction};
pub use self::write::{default_folder, publish};
use crate::model::{Error, Result};

/// Where the experiment and its files lie, as they did in their project.
const FILES: &str = "files";

/// A published folder whose checksums hold.
pub struct Published {
    pub folder: PathBuf,
    pub manifest: Manifest,
}

pub fn is_published(folder: &Path) -> bool {
    [manifest::FILE_NAME, checksums::FILE_NAME].iter().any(|name| folder.join(name).exists())
}

pub fn refuse_to_write(folder: &Path) -> Result<()> {
    if !is_published(folder) {
        return Ok(());
    }
    Err(Error::input(format!("{} holds published results, which are never changed", folder.display()))
        .help("choose another `--out`"))
}

impl Published {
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
