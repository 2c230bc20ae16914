//! Ending every descendant, whatever group or session it has moved to.

use std::fs;
use std::time::{Duration, Instant};

use super::sys::{self, Reaped};

/// Terminates, waits, kills and reaps. `pause` passes a little time while output is kept flowing.
pub fn end_all(grace: Duration, mut pause: impl FnMut(Duration)) {
    if !has_children() {
        return;
    }
    for pid in descendants() {
        sys::kill(pid, sys::SIGTERM);
        sys::kill(pid, sys::SIGCONT);
    }
    let started = Instant::now();
    // A process that changed its user, or is stuck in the kernel, can't be waited for without end.
    while has_children() && started.elapsed() < grace + Duration::from_secs(30) {
        if started.elapsed() >= grace {
            for pid in descendants() {
                sys::kill(pid, sys::SIGKILL);
            }
        }
        pause(Duration::from_millis(5));
    }
}

/// Reaps those that have ended, and tells whether any are left.
pub fn has_children() -> bool {
    loop {
        match sys::reap() {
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
        // The name before these fields may hold spaces and parentheses.
        let parent: i32 = String::from_utf8_lossy(&stat).rsplit_once(')')?.1.split_whitespace().nth(1)?.parse().ok()?;
        Some((pid, parent))
    };
    let processes: Vec<(i32, i32)> =
        fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(parent_of).collect();
    let mut family = vec![std::process::id() as i32];
    let mut next = 0;
    while let Some(&current) = family.get(next) {
        family.extend(processes.iter().filter(|(_, parent)| *parent == current).map(|(pid, _)| *pid));
        next += 1;
    }
    family.split_off(1)
}
