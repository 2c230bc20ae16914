//! The sockets that a worker connects back to: a private Unix socket, and a TCP port if it may be on another node.

use std::fs::File;
use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixListener;

use crate::host;
use crate::host::temporary::Temporary;

/// A socket's path is limited to 107 bytes, so a longer `TMPDIR` leaves no room for the names below it.
const MAX_PARENT_BYTES: usize = 60;

pub struct WorkerListener {
    local: UnixListener,
    remote: Option<TcpListener>,
    /// Holds the Unix socket, and is removed when the listener is dropped.
    folder: Temporary,
}

impl WorkerListener {
    pub fn open(may_be_remote: bool) -> io::Result<Self> {
        let parent = Some(std::env::temp_dir()).filter(|parent| parent.as_os_str().len() <= MAX_PARENT_BYTES);
        let parent = parent.unwrap_or("/tmp".into());
        let folder = Temporary::folder_in(&parent)?;
        let remote = may_be_remote.then(|| TcpListener::bind((Ipv4Addr::UNSPECIFIED, 0))).transpose()?;
        Ok(Self { local: UnixListener::bind(folder.path().join("socket"))?, remote, folder })
    }

    /// The addresses for the worker to try in order, one on each line.
    pub fn addresses(&self) -> io::Result<String> {
        let mut addresses = vec![format!("unix:{}", self.folder.path().join("socket").display())];
        if let Some(remote) = &self.remote {
            let port = remote.local_addr()?.port();
            addresses.extend(host::own_addresses().into_iter().map(|address| format!("tcp:{address}:{port}")));
        }
        Ok(addresses.join("\n"))
    }

    /// The descriptors to wait on. The Unix socket is the first.
    pub fn fds(&self) -> Vec<BorrowedFd<'_>> {
        [self.local.as_fd()].into_iter().chain(self.remote.as_ref().map(AsFd::as_fd)).collect()
    }

    pub fn accept(&self, is_local: bool) -> io::Result<File> {
        let socket: OwnedFd = match self.remote.as_ref().filter(|_| !is_local) {
            Some(remote) => remote.accept().and_then(|(socket, _)| socket.set_nodelay(true).map(|()| socket.into()))?,
            None => self.local.accept()?.0.into(),
        };
        Ok(socket.into())
    }
}
