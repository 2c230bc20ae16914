//! File and path helpers, including atomic writes, which never leave a partial file after a crash or on a full disk.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use rustix::fs::{FallocateFlags, fallocate};
use rustix::io::Errno;
use rustix::process::{Resource, getrlimit};

use crate::model::{Error, Result};

const TEMPORARY_PREFIX: &str = ".draft-";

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

/// Flushes a temporary file that another program wrote, and then renames it to `path`.
pub fn sync_and_rename(temporary: &Path, path: &Path) -> Result<()> {
    let synced = File::open(temporary).and_then(|file| file.sync_data());
    synced.and_then(|()| fs::rename(temporary, path)).map_err(|error| Error::unwritable(path, error))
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
        write_temporary(folder, content)?.persist(path).map(drop).map_err(|error| error.error)
    };
    write().map_err(|error| Error::unwritable(path, error))
}

/// Creates a file atomically, unless it exists. If several processes race, the first one's content is kept.
pub fn write_unless_present(path: &Path, content: &[u8]) -> Result<()> {
    if path.exists() {
        return Ok(());
    }
    let written = write_temporary(path.parent().unwrap_or(path), content);
    match written.and_then(|file| file.persist_noclobber(path).map_err(|error| error.error)) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(Error::unwritable(path, error)),
        _ => Ok(()),
    }
}

/// Removes the temporary files that killed processes left. No other process may be writing in the folder.
pub fn remove_temporary_files(folder: &Path) {
    for entry in folder.read_dir().into_iter().flatten().flatten() {
        if entry.file_name().to_string_lossy().starts_with(TEMPORARY_PREFIX) {
            drop(fs::remove_file(entry.path()));
        }
    }
}

fn write_temporary(folder: &Path, content: &[u8]) -> io::Result<tempfile::NamedTempFile> {
    let permissions = fs::Permissions::from_mode(0o666);
    let mut file = tempfile::Builder::new().prefix(TEMPORARY_PREFIX).permissions(permissions).tempfile_in(folder)?;
    file.write_all(content)?;
    file.as_file().sync_data().map(|()| file)
}
