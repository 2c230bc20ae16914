//! Measures in the Python program that started runner, as `@autotune` asks.
//!
//! That program listens on a socket. In place of a worker, runner starts a relay, which tells it the address and the
//! token that a worker would get. The program then connects as the worker, and the relay lives for as long as it serves.

use std::os::unix::process::parent_id;

use crate::backend::worker::client::Preparation;
use crate::config::experiment::Case;
use crate::host::interference::{CpuUsage, WorkerSnapshot};
use crate::model::{Error, Result};

/// The environment variable with the path of the program's socket.
const SOCKET_VARIABLE: &str = "RUNNER_PYTHON_CALLER";

#[derive(Default)]
pub struct Caller {
    last_usage: CpuUsage,
}

impl Caller {
    pub fn preparation(case: &Case) -> Result<Preparation> {
        let socket = std::env::var(SOCKET_VARIABLE).map_err(|_| {
            let error = Error::input("only the Python program that calls this function can measure it");
            case.error_at("caller", error.help("run that program, or remove `caller`"))
        })?;
        Preparation::for_own_worker(&["relay", &socket], case.folder(), serde_json::Map::new())
    }

    /// Takes a sample, and notes how the program ran and waited. The engine looks only at runner's descendants.
    pub fn observe<T>(&mut self, sample: impl FnOnce() -> T) -> T {
        let before = WorkerSnapshot::of(vec![parent_id()]);
        let reading = sample();
        self.last_usage = before.usage_since();
        reading
    }

    pub fn cpu_usage(&self) -> CpuUsage {
        self.last_usage.clone()
    }
}

/// The relay's process.
#[cfg(feature = "engine")]
pub fn relay(socket: &str) -> std::io::Result<()> {
    use std::io::Write;

    use crate::backend::worker::protocol::{ADDRESS_VARIABLE, TOKEN_VARIABLE};

    let mut caller = std::os::unix::net::UnixStream::connect(socket)?;
    let [address, token] = [ADDRESS_VARIABLE, TOKEN_VARIABLE].map(|name| std::env::var(name).unwrap_or_default());
    caller.write_all(format!("{}\n", serde_json::json!({ "address": address, "token": token })).as_bytes())?;
    std::io::copy(&mut caller, &mut std::io::sink()).map(drop)
}
