//! Writing files so that a crash or a full disk can't leave half of one.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use rustix::fs::{FallocateFlags, fallocate};
use rustix::io::Errno;
use rustix::process::{Resource, getrlimit};

use crate::model::{Error, Result};

const DRAFT: &str = ".draft-";

/// Sets aside `length` bytes from `offset` without changing the file's size. Fails only if the
/// space is known to be lacking; many file systems can't reserve at all.
pub fn reserve(file: &File, offset: u64, length: u64) -> io::Result<()> {
    if getrlimit(Resource::Fsize).current.is_some_and(|limit| offset + length > limit) {
        return Err(Errno::FBIG.into());
    }
    match fallocate(file, FallocateFlags::KEEP_SIZE, offset, length) {
        Err(error @ (Errno::NOSPC | Errno::DQUOT | Errno::ROFS)) => Err(error.into()),
        _ => Ok(()),
    }
}

pub fn create_folder(path: &Path) -> Result<()> {
    fs::create_dir_all(path).map_err(|error| Error::unwritable(path, error))
}

/// Writes a file, and makes the folders above it.
pub fn write(path: &Path, content: &[u8]) -> Result<()> {
    path.parent().map(create_folder).transpose()?;
    fs::write(path, content).map_err(|error| Error::unwritable(path, error))
}

/// The path without its `.` and `..`, going by its text alone.
pub fn tidy(path: &Path) -> PathBuf {
    let mut tidied = PathBuf::new();
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir if tidied.file_name().is_some() => _ = tidied.pop(),
            other => tidied.push(other),
        }
    }
    tidied
}

/// The way from the folder `from` to `path`. Both are absolute.
pub fn relative(path: &Path, from: &Path) -> PathBuf {
    let shared = path.components().zip(from.components()).take_while(|(a, b)| a == b).count();
    from.components().skip(shared).map(|_| Component::ParentDir).chain(path.components().skip(shared)).collect()
}

/// Gives a file that another program wrote its real name, once it is safely on disk.
pub fn publish_draft(draft: &Path, path: &Path) -> Result<()> {
    File::open(draft)
        .and_then(|file| file.sync_data())
        .and_then(|()| fs::rename(draft, path))
        .map_err(|error| Error::unwritable(path, error))
}

/// Replaces `path` with `content` in one step.
pub fn write_atomically(path: &Path, content: &[u8]) -> Result<()> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    create_folder(folder)?;
    let write = || -> io::Result<()> {
        // A device or a pipe, such as /dev/stdout, can't be replaced.
        if path.metadata().is_ok_and(|existing| !existing.is_file()) {
            return fs::write(path, content);
        }
        draft(folder, content)?.persist(path).map(drop).map_err(|error| error.error)
    };
    write().map_err(|error| Error::unwritable(path, error))
}

/// Of several processes that write `path` at once, one succeeds, and the others leave its file alone.
pub fn write_unless_present(path: &Path, content: &[u8]) -> Result<()> {
    let write = || draft(path.parent().unwrap_or(path), content)?.persist_noclobber(path).map_err(|error| error.error);
    match if path.exists() { Ok(()) } else { write().map(drop) } {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(Error::unwritable(path, error)),
        _ => Ok(()),
    }
}

/// Removes what killed writers left, in a folder where nobody else is writing.
pub fn remove_drafts(folder: &Path) {
    for entry in folder.read_dir().into_iter().flatten().flatten() {
        if entry.file_name().to_string_lossy().starts_with(DRAFT) {
            drop(fs::remove_file(entry.path()));
        }
    }
}

fn draft(folder: &Path, content: &[u8]) -> io::Result<tempfile::NamedTempFile> {
    let mut draft =
        tempfile::Builder::new().prefix(DRAFT).permissions(fs::Permissions::from_mode(0o666)).tempfile_in(folder)?;
    draft.write_all(content)?;
    draft.as_file().sync_data().map(|()| draft)
}
