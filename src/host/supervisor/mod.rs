//! The supervisor: a small program that starts processes for runner, times them, and kills whatever they leave behind.
//!
//! It is a separate program for two reasons. A child's peak memory never reads lower than that of the process which
//! started it, so that process must be small. And as a subreaper it inherits every orphaned descendant, so it can kill
//! the whole tree when its standard input closes, even if runner itself got SIGKILL.
//!
//! It reads a [`Job`](wire::Job) from standard input, and writes [`SupervisorEvent`](wire::SupervisorEvent)s to
//! standard output. `build.rs` compiles this folder on its own, so the code here can use only the standard library.

mod job;
pub mod schedstat;
mod sys;
mod tree;
pub mod wire;

use std::fs::File;
use std::io::{self, BufReader};
use std::os::fd::AsFd;

pub fn main() -> io::Result<()> {
    let child_signals = sys::become_supervisor()?;
    let mut requests = BufReader::new(File::from(io::stdin().as_fd().try_clone_to_owned()?));
    let mut events = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    let mut buffer = vec![0; 1 << 16];
    // Either call fails only when runner has disconnected, which is the normal way to stop.
    while let Ok(job) = wire::Job::read(&mut requests)
        && job::run(&job, &child_signals, &mut events, &mut buffer).is_ok()
    {}
    Ok(())
}
