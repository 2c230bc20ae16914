//! A service's port and folder.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::SystemTime;

use crate::config::experiment::ServiceAddress;
use crate::host::{FreePort, disk};
use crate::model::{Error, Key, Result, Value};

/// Dropping it removes the folder, unless that is kept.
pub struct Address {
    pub port: u16,
    /// The port, if the experiment chose it.
    pub fixed_port: Option<u16>,
    folder: PathBuf,
    keeps_folder: bool,
    _claim: Option<FreePort>,
}

impl Address {
    pub fn new(scratch: &Path, fixed_port: Option<u16>) -> Result<Self> {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        let claim = fixed_port.is_none().then(FreePort::find).transpose();
        let claim = claim.map_err(|error| Error::machine(format!("can't find a free loopback port: {error}")))?;
        let port = fixed_port.or(claim.as_ref().map(FreePort::number)).unwrap_or_default();
        // The name differs from that of any folder which was kept after a failure, even by an earlier invocation.
        let name = format!("service-{}", Key::of(&(SystemTime::now(), COUNT.fetch_add(1, Ordering::Relaxed))));
        Ok(Self { port, fixed_port, folder: scratch.join(name), keeps_folder: false, _claim: claim })
    }

    pub fn for_templates(&self, name: &str) -> ServiceAddress {
        ServiceAddress { name: name.into(), port: Value::Int(self.port.into()), folder: self.folder.clone() }
    }

    /// Creates the folder, and removes what an earlier start left in it.
    pub fn empty_folder(&self) -> Result<()> {
        drop(fs::remove_dir_all(&self.folder));
        disk::create_folder(&self.folder)
    }

    /// Leaves the folder for the user to look into, since it may hold the service's settings and logs.
    pub fn keep_folder(&mut self) {
        self.keeps_folder = true;
    }
}

impl Drop for Address {
    fn drop(&mut self) {
        if !self.keeps_folder {
            drop(fs::remove_dir_all(&self.folder));
        }
    }
}
