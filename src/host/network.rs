use std::net::Ipv4Addr;

/// The addresses at which other nodes may reach this one, and last, that of loopback.
pub fn own_addresses() -> Vec<Ipv4Addr> {
    let mut addresses = Vec::new();
    let mut first = std::ptr::null_mut();
    // SAFETY: the list is only read, between getting it and freeing it, and an AF_INET address is a `sockaddr_in`.
    unsafe {
        if libc::getifaddrs(&raw mut first) == 0 {
            for interface in std::iter::successors(first.as_ref(), |interface| interface.ifa_next.as_ref()) {
                let is_up = interface.ifa_flags & libc::IFF_RUNNING as u32 != 0;
                if interface
                    .ifa_addr
                    .as_ref()
                    .is_some_and(|address| is_up && i32::from(address.sa_family) == libc::AF_INET)
                {
                    addresses.push(Ipv4Addr::from(u32::from_be(
                        interface.ifa_addr.cast::<libc::sockaddr_in>().read_unaligned().sin_addr.s_addr,
                    )));
                }
            }
            libc::freeifaddrs(first);
        }
    }
    addresses.sort_by_key(Ipv4Addr::is_loopback);
    addresses
}
