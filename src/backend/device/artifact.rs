//! Files of compiled code. Each ends in a checksum, so that one that was cut or changed is never loaded. The loader of
//! a shared library ignores these last bytes.

use std::path::Path;

use crate::host::disk;
use crate::model::{Key, Result};

const CHECKSUM_BYTES: usize = 8;

/// It covers the name too, which says what the file was compiled from.
fn checksum(path: &Path, content: &[u8]) -> [u8; CHECKSUM_BYTES] {
    Key::of(&(path.file_name(), Key::of_bytes(content))).0.to_le_bytes()
}

pub fn write(path: &Path, content: &[u8]) -> Result<()> {
    disk::write_atomically(path, &[content, &checksum(path, content)].concat())
}

/// The file's content, or `None` if it is missing or damaged.
pub fn read(path: &Path) -> Option<Vec<u8>> {
    let mut content = std::fs::read(path).ok()?;
    let stored = content.split_off(content.len().checked_sub(CHECKSUM_BYTES)?);
    (stored == checksum(path, &content)).then_some(content)
}
