//! Finds and kills all of the supervisor's descendants, including those that moved to another process group or session.

use std::fs;
use std::time::{Duration, Instant};

use super::sys::{self, Reaped};

/// Sends SIGTERM to every descendant, sends SIGKILL to those that remain after `grace`, and reaps them. `pause` must
/// wait for about the given time while it keeps reading their output.
pub fn kill_all(grace: Duration, mut pause: impl FnMut(Duration)) {
    if !has_children() {
        return;
    }
    for pid in descendants() {
        sys::kill(pid, sys::SIGTERM);
        sys::kill(pid, sys::SIGCONT);
    }
    let started = Instant::now();
    // The wait is bounded, because a process that changed its user or is stuck in the kernel can't be killed.
    while has_children() && started.elapsed() < grace + Duration::from_secs(30) {
        if started.elapsed() >= grace {
            for pid in descendants() {
                sys::kill(pid, sys::SIGKILL);
            }
        }
        pause(Duration::from_millis(5));
    }
}

/// Reaps the children that have exited, and returns whether any remain.
pub fn has_children() -> bool {
    loop {
        match sys::reap(-1) {
            Reaped::Child { .. } => {}
            Reaped::AllRunning => return true,
            Reaped::NoChildren => return false,
        }
    }
}

fn descendants() -> Vec<i32> {
    let parent_of = |entry: fs::DirEntry| {
        let pid: i32 = entry.file_name().to_str()?.parse().ok()?;
        let stat = fs::read(entry.path().join("stat")).ok()?;
        // The parent's ID is the second field after the command name, which may contain spaces and parentheses.
        let parent: i32 = String::from_utf8_lossy(&stat).rsplit_once(')')?.1.split_whitespace().nth(1)?.parse().ok()?;
        Some((pid, parent))
    };
    let processes: Vec<(i32, i32)> =
        fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(parent_of).collect();
    let mut tree = vec![std::process::id() as i32];
    let mut next = 0;
    while let Some(&current) = tree.get(next) {
        tree.extend(processes.iter().filter(|(_, parent)| *parent == current).map(|(pid, _)| *pid));
        next += 1;
    }
    tree.split_off(1)
}
