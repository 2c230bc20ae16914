//! Tells which files of a set have been opened or executed. Linux doesn't say by which process.

use std::collections::{BTreeSet, HashMap};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::path::PathBuf;

use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::io::Errno;

pub struct OpenWatch {
    events: OwnedFd,
    /// The paths of each watch. Links to one file share a watch.
    files: HashMap<i32, Vec<PathBuf>>,
}

impl OpenWatch {
    /// Starts watching those of `files` that exist and can be read.
    pub fn start(files: impl IntoIterator<Item = PathBuf>) -> io::Result<Self> {
        let mut watch =
            Self { events: inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?, files: HashMap::new() };
        for file in files {
            match inotify::add_watch(&watch.events, &file, WatchFlags::OPEN | WatchFlags::ONESHOT) {
                Ok(id) => watch.files.entry(id).or_default().push(file),
                Err(error @ (Errno::NOSPC | Errno::NOMEM)) => return Err(error.into()),
                Err(_) => {}
            }
        }
        Ok(watch)
    }

    /// Ends the watch, and returns the files that have been opened since it started.
    pub fn opened(mut self) -> BTreeSet<PathBuf> {
        let (mut buffer, mut opened) = ([MaybeUninit::uninit(); 4096], BTreeSet::new());
        let mut reader = inotify::Reader::new(&self.events, &mut buffer);
        while let Ok(event) = reader.next() {
            if event.events().contains(ReadFlags::OPEN) {
                opened.extend(self.files.remove(&event.wd()).unwrap_or_default());
            }
        }
        opened
    }
}
