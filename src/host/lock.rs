//! Advisory locks on files and folders.
//!
//! A lock is normally the kernel's, which is released when its holder exits. Some file systems refuse those, such as
//! Lustre without `flock` and NFS without a lock daemon. There the lock is a lease: a file that is created exclusively,
//! names its holder, and is touched regularly so that other machines can tell that the holder is alive.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::{Duration, SystemTime};

use rustix::process::{Pid, Signal, kill_process};

use super::owner::Owner;
use super::signals;
use crate::model::{Error, Result};

const RENEW_EVERY: Duration = Duration::from_secs(20);
/// This is well above the minute for which NFS may cache a file's times.
const LEASE_EXPIRY: Duration = Duration::from_secs(180);

/// An exclusive lock, which is held until it is dropped.
pub struct Lock {
    _file: File,
    _lease: Option<Lease>,
}

/// Tries to lock `file`, which is open at `path`. Returns `None` if another process holds the lock.
pub fn try_acquire(file: &File, path: &Path) -> Result<Option<Lock>> {
    // Retry briefly, because `is_held` in another process takes the lock for an instant.
    for attempt in 0..5 {
        std::thread::sleep(Duration::from_millis(10 * attempt));
        if let Some(lock) = try_once(file, path).map_err(|error| lock_error(path, &error))? {
            return Ok(Some(lock));
        }
    }
    Ok(None)
}

/// Blocks until the folder is locked.
pub fn lock_folder(folder: &Path) -> Result<Lock> {
    let failed = |error| lock_error(folder, &error);
    let file = File::open(folder).map_err(failed)?;
    loop {
        match try_once(&file, folder).map_err(failed)? {
            Some(lock) => return Ok(lock),
            None => signals::sleep(Duration::from_millis(10))?,
        }
    }
}

fn try_once(file: &File, path: &Path) -> io::Result<Option<Lock>> {
    let (file, lease_path) = (file.try_clone()?, Lease::path_for(path));
    Ok(match file.try_lock() {
        // Another machine may mount the same file system without locks.
        Ok(()) => (!Lease::is_valid(&lease_path)).then_some(Lock { _file: file, _lease: None }),
        Err(TryLockError::WouldBlock) => None,
        Err(TryLockError::Error(_)) => Lease::take(&lease_path)?.map(|lease| Lock { _file: file, _lease: Some(lease) }),
    })
}

fn lock_error(path: &Path, error: &io::Error) -> Error {
    Error::machine(format!("can't lock {}: {error}", path.display()))
}

/// Whether some process has locked the file.
pub fn is_held(path: &Path) -> bool {
    File::open(path).is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
        || Lease::is_valid(&Lease::path_for(path))
}

/// Sends SIGTERM to the process that has locked a file. Returns `false` unless that is one of this user's processes on
/// this machine.
pub fn stop_holder(path: &Path) -> bool {
    let Ok(path) = path.canonicalize() else { return false };
    let lease_holder = Lease::holder(&Lease::path_for(&path)).filter(|owner| owner.is_local()).map(|owner| owner.pid);
    let holds = |pid: Pid, process: &Path| {
        let descriptors = fs::read_dir(process.join("fd")).into_iter().flatten().flatten();
        let is_lock = |line: &str| line.starts_with("lock:") && line.contains("WRITE");
        descriptors
            .filter(|descriptor| fs::read_link(descriptor.path()).is_ok_and(|target| target == path))
            .filter_map(|descriptor| fs::read_to_string(process.join("fdinfo").join(descriptor.file_name())).ok())
            .any(|info| lease_holder == Some(pid) || info.lines().any(is_lock))
    };
    let processes = fs::read_dir("/proc").into_iter().flatten().flatten();
    let mut holders = processes.filter_map(|process| {
        Pid::from_raw(process.file_name().to_str()?.parse().ok()?).filter(|pid| holds(*pid, &process.path()))
    });
    holders.any(|holder| kill_process(holder, Signal::TERM).is_ok())
}

struct Lease {
    path: PathBuf,
    /// Dropping it ends the thread that renews the lease.
    _renewal: Sender<()>,
}

impl Lease {
    fn path_for(locked: &Path) -> PathBuf {
        if locked.is_dir() { locked.join(".lease") } else { locked.with_added_extension("lease") }
    }

    fn holder(path: &Path) -> Option<Owner> {
        Owner::parse(&fs::read_to_string(path).ok()?)
    }

    /// Whether the lease exists, has been renewed lately, and has a holder that may be alive.
    fn is_valid(path: &Path) -> bool {
        // Opening the file makes an NFS client fetch its current times.
        let Ok(renewed) = File::open(path).and_then(|file| file.metadata()?.modified()) else { return false };
        renewed.elapsed().unwrap_or_default() < LEASE_EXPIRY && !Self::holder(path).is_some_and(Owner::has_ended)
    }

    fn take(path: &Path) -> io::Result<Option<Self>> {
        let is_abandoned = || path.exists() && !Self::is_valid(path);
        // Removing an abandoned lease needs a lease too. Otherwise a slower process could remove its successor.
        if is_abandoned()
            && let Some(_removal) = Self::take(&Self::path_for(path))?
            && is_abandoned()
        {
            fs::remove_file(path)?;
        }
        let mut file = match File::create_new(path) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => return Ok(None),
            created => created?,
        };
        let written = file.write_all(Owner::this_process().to_string().as_bytes()).and_then(|()| file.sync_data());
        written.inspect_err(|_| drop(fs::remove_file(path)))?;
        let (renewal, dropped) = mpsc::channel();
        std::thread::spawn(move || {
            while dropped.recv_timeout(RENEW_EVERY) == Err(RecvTimeoutError::Timeout) {
                drop(file.set_modified(SystemTime::now()));
            }
        });
        Ok(Some(Self { path: path.into(), _renewal: renewal }))
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        // If this process was suspended for long, the lease has expired and may be another's now.
        if Self::holder(&self.path) == Some(Owner::this_process()) {
            drop(fs::remove_file(&self.path));
        }
    }
}
