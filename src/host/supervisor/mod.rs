//! The supervisor: starts processes for runner, times them, and ends all that they leave behind.
//!
//! It is a program of its own for two reasons. A child's peak memory can't read below that of the
//! process that started it, so the starter must be small. And as the subreaper it inherits every
//! orphan, so it can end the whole tree when its input closes, even after runner got SIGKILL.

mod job;
mod sys;
mod tree;
pub mod wire;

use std::fs::File;
use std::io::{self, BufReader};
use std::os::fd::AsFd;

pub fn main() -> io::Result<()> {
    let signals = sys::become_supervisor()?;
    let mut requests = BufReader::new(File::from(io::stdin().as_fd().try_clone_to_owned()?));
    let mut events = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    let mut buffer = vec![0; 1 << 16];
    while let Ok(launch) = wire::Launch::read(&mut requests) {
        if job::run(&launch, &signals, &mut events, &mut buffer).is_err() {
            break;
        }
    }
    Ok(())
}
