//! Locks on files, which end with the process that holds them.

use std::fs::{self, File, TryLockError};
use std::path::Path;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

/// Whether the file is now this process's alone. Some network file systems have no locks, and must still be usable.
pub fn take(file: &File) -> bool {
    // Somebody who only asks whether it is held, holds it for an instant.
    (0..5).any(|tries| {
        std::thread::sleep(Duration::from_millis(10 * tries));
        !matches!(file.try_lock(), Err(TryLockError::WouldBlock))
    })
}

/// Takes a turn at a folder, which lasts until the result is dropped. Where there are no locks, nobody waits.
pub fn wait_for(folder: &Path) -> Option<File> {
    File::open(folder).ok().inspect(|folder| drop(folder.lock()))
}

pub fn is_held(path: &Path) -> bool {
    File::open(path).is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

/// Asks the process that holds a file to stop. `false` if it isn't one of this user's on this machine.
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
