//! The network addresses of this machine.

use std::net::Ipv4Addr;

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
