//! The network addresses of this machine, and its loopback ports.

use std::io;
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::time::Duration;

/// A loopback port that was free when it was found, for a server that is about to start.
///
/// The port itself can't be held, since the server must bind it. But a server may take long to do that, while other
/// runners on the machine look for ports too. They keep out of each other's way by holding an abstract Unix socket that
/// is named after the port.
pub struct FreePort {
    number: u16,
    _claim: Option<UnixDatagram>,
}

impl FreePort {
    pub fn find() -> io::Result<Self> {
        // The rejected ports stay bound, so that the kernel doesn't offer them again.
        let mut rejected = Vec::new();
        loop {
            let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
            let number = listener.local_addr()?.port();
            match UnixDatagram::bind_addr(&SocketAddr::from_abstract_name(format!("runner-port-{number}"))?) {
                Err(error) if error.kind() == io::ErrorKind::AddrInUse => rejected.push(listener),
                claim => return Ok(Self { number, _claim: claim.ok() }),
            }
        }
    }

    pub fn number(&self) -> u16 {
        self.number
    }
}

/// Whether a loopback port accepts a connection.
pub fn is_listening(port: u16) -> bool {
    let stream = TcpStream::connect_timeout(&(Ipv4Addr::LOCALHOST, port).into(), Duration::from_millis(250));
    // If the kernel happens to choose the same port for this end, the socket connects to itself.
    stream.is_ok_and(|stream| stream.local_addr().is_ok_and(|own| own.port() != port))
}

/// The IPv4 addresses at which other nodes may be able to reach this one, with loopback addresses last.
pub fn own_addresses() -> Vec<Ipv4Addr> {
    let mut addresses = Vec::new();
    let mut first = std::ptr::null_mut();
    // SAFETY: the list is only read, between getting it and freeing it, and an AF_INET address is a `sockaddr_in`.
    unsafe {
        if libc::getifaddrs(&raw mut first) == 0 {
            for interface in std::iter::successors(first.as_ref(), |interface| interface.ifa_next.as_ref()) {
                let is_up = interface.ifa_flags & libc::IFF_RUNNING as u32 != 0;
                let family = interface.ifa_addr.as_ref().map(|address| i32::from(address.sa_family));
                if is_up && family == Some(libc::AF_INET) {
                    let address = interface.ifa_addr.cast::<libc::sockaddr_in>().read_unaligned().sin_addr;
                    addresses.push(Ipv4Addr::from(u32::from_be(address.s_addr)));
                }
            }
            libc::freeifaddrs(first);
        }
    }
    addresses.sort_by_key(Ipv4Addr::is_loopback);
    addresses
}
