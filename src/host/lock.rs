//! Advisory file locks. The kernel releases a lock when the process that holds it exits.

use std::fs::{self, File, TryLockError};
use std::path::Path;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

/// Tries to lock a file exclusively, and returns `false` if another process holds it. On a file system without locks,
/// as some network file systems are, it returns `true` so that runner remains usable.
pub fn try_acquire(file: &File) -> bool {
    // Retry briefly, because `is_held` in another process takes the lock for an instant.
    (0..5).any(|attempt| {
        std::thread::sleep(Duration::from_millis(10 * attempt));
        !matches!(file.try_lock(), Err(TryLockError::WouldBlock))
    })
}

/// Blocks until the folder is locked. Dropping the result unlocks it. On a file system without locks, it doesn't block.
pub fn lock_folder(folder: &Path) -> Option<File> {
    File::open(folder).ok().inspect(|folder| drop(folder.lock()))
}

/// Whether some process has locked the file exclusively.
pub fn is_held(path: &Path) -> bool {
    File::open(path).is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

/// Sends SIGTERM to the process that has locked a file. Returns `false` unless that is one of this user's processes on
/// this machine.
pub fn stop_holder(path: &Path) -> bool {
    let Ok(path) = path.canonicalize() else { return false };
    let holds = |process: &Path| {
        let descriptors = fs::read_dir(process.join("fd")).into_iter().flatten().flatten();
        descriptors
            .filter(|descriptor| fs::read_link(descriptor.path()).is_ok_and(|target| target == path))
            .filter_map(|descriptor| fs::read_to_string(process.join("fdinfo").join(descriptor.file_name())).ok())
            .any(|info| info.lines().any(|line| line.starts_with("lock:") && line.contains("WRITE")))
    };
    let processes = fs::read_dir("/proc").into_iter().flatten().flatten();
    let mut holders = processes.filter_map(|process| {
        Pid::from_raw(process.file_name().to_str()?.parse().ok()?).filter(|_| holds(&process.path()))
    });
    holders.any(|holder| kill_process(holder, Signal::TERM).is_ok())
}
