//! Names the process that made a file, so that another process can tell whether the file is still in use.

use std::fmt;
use std::fs;
use std::sync::LazyLock;

use rustix::io::Errno;
use rustix::process::{Pid, getpid, test_kill_process};

use crate::model::Key;

/// The number of hexadecimal digits in the hashes of the host, the boot and the PID namespace.
const HASH_DIGITS: usize = 6;

/// A process on some machine. Its text is short, because it is part of the paths of Unix sockets.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Owner {
    host: u32,
    boot: u32,
    namespace: u32,
    pub pid: Pid,
}

impl Owner {
    pub fn this_process() -> Self {
        static OWN: LazyLock<Owner> = LazyLock::new(|| {
            let hash = |bytes: &[u8]| (Key::of_bytes(bytes).0 >> (64 - 4 * HASH_DIGITS)) as u32;
            let namespace = fs::read_link("/proc/self/ns/pid").unwrap_or_default();
            Owner {
                host: hash(rustix::system::uname().nodename().to_bytes()),
                boot: hash(&fs::read("/proc/sys/kernel/random/boot_id").unwrap_or_default()),
                namespace: hash(namespace.as_os_str().as_encoded_bytes()),
                pid: getpid(),
            }
        });
        *OWN
    }

    pub fn parse(text: &str) -> Option<Self> {
        let hash = |index: usize| u32::from_str_radix(text.get(index * HASH_DIGITS..)?.get(..HASH_DIGITS)?, 16).ok();
        let pid = Pid::from_raw(i32::from_str_radix(text.get(3 * HASH_DIGITS..)?, 16).ok().filter(|pid| *pid > 0)?)?;
        Some(Self { host: hash(0)?, boot: hash(1)?, namespace: hash(2)?, pid })
    }

    /// Whether its `pid` means the same process here.
    pub fn is_local(self) -> bool {
        let own = Self::this_process();
        (self.boot, self.namespace) == (own.boot, own.namespace)
    }

    /// Whether the process is known to have ended. That is never known of one on another host or in another container.
    pub fn has_ended(self) -> bool {
        let own = Self::this_process();
        if self.is_local() {
            test_kill_process(self.pid) == Err(Errno::SRCH)
        } else {
            self.host == own.host && self.boot != own.boot
        }
    }
}

impl fmt::Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        [self.host, self.boot, self.namespace].iter().try_for_each(|hash| write!(f, "{hash:0HASH_DIGITS$x}"))?;
        write!(f, "{:x}", self.pid.as_raw_nonzero())
    }
}
