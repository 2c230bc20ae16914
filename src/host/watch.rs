//! Tells which files of a set have been written, replaced or deleted. It is cheap enough to ask after every sample.

use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rustix::fs::inotify::{self, CreateFlags, WatchFlags};

/// This many files are examined at every check. Any further ones are examined only after inotify has reported an event.
const POLLED_FILES: usize = 32;
/// The `statfs` types of ext4, XFS, Btrfs, tmpfs and overlayfs. Elsewhere inotify may miss another machine's writes.
const LOCAL_FILE_SYSTEMS: [u32; 5] = [0xef53, 0x5846_5342, 0x9123_683e, 0x0102_1994, 0x794c_7630];

/// What any write to a file changes. Unlike the modification time, the change time can't be set back.
#[derive(Debug, Clone, Copy, PartialEq)]
struct Stamp {
    inode: u64,
    length: u64,
    changed: SystemTime,
}

impl Stamp {
    fn of(path: &Path) -> Option<Self> {
        let file = path.metadata().ok()?;
        let changed = UNIX_EPOCH + Duration::new(file.ctime().try_into().unwrap_or(0), file.ctime_nsec() as u32);
        Some(Self { inode: file.ino(), length: file.len(), changed })
    }

    /// Waits until a further write is certain to change the stamp. File times advance in ticks of up to 10 ms, or of a
    /// second on some file systems.
    fn wait_for_next_tick(self) {
        let has_fraction = self.changed.duration_since(UNIX_EPOCH).is_ok_and(|time| time.subsec_nanos() != 0);
        let tick = Duration::from_millis(if has_fraction { 11 } else { 1011 });
        // A time in the future comes from a file server's clock, and waiting for that could take long.
        std::thread::sleep(self.changed.elapsed().map_or(Duration::ZERO, |age| tick.saturating_sub(age)));
    }
}

/// Files are identified by their indices, in the order in which they were added.
#[derive(Default)]
pub struct FileWatch {
    files: Vec<(PathBuf, Option<Stamp>)>,
    /// How many of `files` have been assigned to either `polled` or `inotify`.
    assigned: usize,
    polled: Vec<usize>,
    inotify: Option<OwnedFd>,
}

impl FileWatch {
    /// Adds a file. A change made after `since` is reported by the next check.
    pub fn add(&mut self, path: &Path, since: SystemTime) {
        let stamp = Stamp::of(path).filter(|stamp| !(since..=SystemTime::now()).contains(&stamp.changed));
        self.files.push((path.into(), stamp));
    }

    /// Whether a file is as it was when it was added or last reported.
    pub fn is_untouched(&self, index: usize) -> bool {
        let (path, stamp) = &self.files[index];
        Stamp::of(path).inspect(|stamp| stamp.wait_for_next_tick()) == *stamp
    }

    /// Returns the files that have been touched since the last call, among those that `is_wanted` accepts.
    pub fn take_touched(&mut self, is_wanted: impl Fn(usize) -> bool) -> Vec<usize> {
        let mut checks_all = self.assigned < self.files.len();
        for index in std::mem::replace(&mut self.assigned, self.files.len())..self.files.len() {
            if index < POLLED_FILES || !self.subscribe(index) {
                self.polled.push(index);
            }
        }
        while self.inotify.as_ref().is_some_and(|events| rustix::io::read(events, &mut [0_u8; 4096]).is_ok()) {
            checks_all = true;
        }
        let mut touched = if checks_all { (0..self.files.len()).collect() } else { self.polled.clone() };
        touched.retain(|&index| is_wanted(index) && Stamp::of(&self.files[index].0) != self.files[index].1);
        for &index in &touched {
            let (path, stamp) = &mut self.files[index];
            *stamp = Stamp::of(path).inspect(|stamp| stamp.wait_for_next_tick());
            // The path may lead to another inode now, which inotify isn't watching.
            if !self.polled.contains(&index) && !self.subscribe(index) {
                self.polled.push(index);
            }
        }
        touched
    }

    /// Returns whether inotify will report changes to a file.
    fn subscribe(&mut self, index: usize) -> bool {
        if self.inotify.is_none() {
            self.inotify = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok();
        }
        // Replacing or deleting a file lowers its link count, which is an attribute.
        let flags = WatchFlags::MODIFY | WatchFlags::ATTRIB | WatchFlags::CLOSE_WRITE | WatchFlags::MOVE_SELF;
        let path = &self.files[index].0;
        rustix::fs::statfs(path).is_ok_and(|system| LOCAL_FILE_SYSTEMS.contains(&(system.f_type as u32)))
            && !path.is_symlink()
            && self.inotify.as_ref().is_some_and(|events| inotify::add_watch(events, path, flags).is_ok())
    }
}
