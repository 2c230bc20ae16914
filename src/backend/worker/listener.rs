//! Where a worker connects back to: a private Unix socket, and TCP for one on another node.

use std::fs::File;
use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixListener;

use tempfile::TempDir;

use crate::host;

pub struct WorkerListener {
    local: UnixListener,
    remote: Option<TcpListener>,
    folder: TempDir,
}

impl WorkerListener {
    pub fn open(to_other_nodes: bool) -> io::Result<Self> {
        let folder = tempfile::Builder::new().prefix("runner-").tempdir()?;
        let remote = to_other_nodes.then(|| TcpListener::bind((Ipv4Addr::UNSPECIFIED, 0))).transpose()?;
        Ok(Self { local: UnixListener::bind(folder.path().join("socket"))?, remote, folder })
    }

    /// One address on each line, to be tried in order.
    pub fn addresses(&self) -> io::Result<String> {
        let mut addresses = vec![format!("unix:{}", self.folder.path().join("socket").display())];
        if let Some(remote) = &self.remote {
            let port = remote.local_addr()?.port();
            addresses.extend(host::own_addresses().into_iter().map(|address| format!("tcp:{address}:{port}")));
        }
        Ok(addresses.join("\n"))
    }

    /// The local one first.
    pub fn listeners(&self) -> Vec<BorrowedFd<'_>> {
        [self.local.as_fd()].into_iter().chain(self.remote.as_ref().map(AsFd::as_fd)).collect()
    }

    pub fn accept(&self, listener: usize) -> io::Result<File> {
        let socket: OwnedFd = match self.remote.as_ref().filter(|_| listener > 0) {
            Some(remote) => remote.accept().and_then(|(socket, _)| socket.set_nodelay(true).map(|()| socket.into()))?,
            None => self.local.accept()?.0.into(),
        };
        Ok(socket.into())
    }
}
