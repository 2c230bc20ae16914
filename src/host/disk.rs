//! File and path helpers, including atomic writes, which never leave a partial file after a crash or on a full disk.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Component, Path, PathBuf};

use rustix::fs::{FallocateFlags, fallocate};
use rustix::io::Errno;
use rustix::process::{Resource, getrlimit};

use super::temporary::Temporary;
use crate::model::{Error, Result};

/// Reserves `length` bytes from `offset` without changing the file's size. Many file systems can't reserve space, so
/// this fails only if the space is known to be unavailable.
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

/// Writes a file, and creates its parent folders.
pub fn write(path: &Path, content: &[u8]) -> Result<()> {
    path.parent().map(create_folder).transpose()?;
    fs::write(path, content).map_err(|error| Error::unwritable(path, error))
}

/// Removes `.` and `..` from a path lexically, without following symbolic links.
pub fn normalize(path: &Path) -> PathBuf {
    let mut normalized = PathBuf::new();
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir if normalized.file_name().is_some() => _ = normalized.pop(),
            other => normalized.push(other),
        }
    }
    normalized
}

/// The relative path from the folder `from` to `path`. Both must be absolute.
pub fn relative(path: &Path, from: &Path) -> PathBuf {
    let shared = path.components().zip(from.components()).take_while(|(a, b)| a == b).count();
    from.components().skip(shared).map(|_| Component::ParentDir).chain(path.components().skip(shared)).collect()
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
        fs::rename(write_temporary(folder, content)?.path(), path)
    };
    write().map_err(|error| Error::unwritable(path, error))
}

/// Creates a file atomically, unless it exists. If several processes race, the first one's content is kept.
pub fn write_unless_present(path: &Path, content: &[u8]) -> Result<()> {
    if path.exists() {
        return Ok(());
    }
    let written = write_temporary(path.parent().unwrap_or(path), content);
    let persist = |file: Temporary| {
        tempfile::TempPath::try_from_path(file.path())?.persist_noclobber(path).map_err(|error| error.error)
    };
    match written.and_then(persist) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(Error::unwritable(path, error)),
        _ => Ok(()),
    }
}

fn write_temporary(folder: &Path, content: &[u8]) -> io::Result<Temporary> {
    let temporary = Temporary::path_in(folder);
    let mut file = File::create_new(temporary.path())?;
    file.write_all(content)?;
    file.sync_data().map(|()| temporary)
}
