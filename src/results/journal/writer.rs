//! Appends records to a journal, so that no finished sample is lost to a crash, a full disk, or the deletion or
//! replacement of the file.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::{FORMAT, line};
use crate::host::disk;
use crate::host::lock::{self, Lock};
use crate::model::{Error, Record, Result};

const SYNC_EVERY: Duration = Duration::from_secs(2);
/// Disk space that must be reserved before a sample is taken, so that a full disk stops the run and loses nothing.
const HEADROOM: u64 = 2 << 10;
/// How much is reserved at a time, so that most samples need no system call for it.
const RESERVE: u64 = 64 << 10;
/// How many of the latest bytes are kept in memory, to restore them if the file is overwritten in place.
const RECENT_BYTES: usize = 16 << 20;

/// The only writer of a journal file. It holds a lock on the file until it is dropped.
pub struct Journal {
    file: File,
    /// It is `None` only while the journal is being moved to another file.
    lock: Option<Lock>,
    path: PathBuf,
    inode: u64,
    length: u64,
    reserved: u64,
    synced: Instant,
    /// The end of the file's content, followed by the lines that are not yet written.
    buffer: Vec<u8>,
    /// How much of `buffer` is in the file.
    flushed: usize,
}

impl Journal {
    /// Opens or creates the file and locks it. Nothing is written until [`begin`](Self::begin).
    pub fn lock(path: &Path) -> Result<Self> {
        Self::try_lock(path)?.ok_or_else(|| {
            Error::input(format!("another runner is writing {}", path.display()))
                .help("wait for it, or choose another `--out`")
        })
    }

    /// Like [`lock`](Self::lock), but returns `None` while another runner is writing the file.
    pub fn try_lock(path: &Path) -> Result<Option<Self>> {
        let file = File::options()
            .read(true)
            .append(true)
            .create(true)
            .open(path)
            .map_err(|error| Error::unwritable(path, error))?;
        let Some(lock) = lock::try_acquire(&file, path)? else { return Ok(None) };
        let metadata = file.metadata().map_err(|error| Error::unwritable(path, error))?;
        Ok(Some(Self {
            file,
            lock: Some(lock),
            path: path.into(),
            inode: metadata.ino(),
            length: metadata.len(),
            reserved: metadata.len(),
            synced: Instant::now(),
            buffer: Vec::new(),
            flushed: 0,
        }))
    }

    pub fn is_empty(&self) -> bool {
        self.length == 0
    }

    /// Makes the file ready for appending, even if the last write to it was interrupted.
    pub fn begin(&mut self) -> Result<()> {
        self.repair_tail().and_then(|()| self.read_recent()).map_err(|error| self.write_error(&error))?;
        if self.is_empty() {
            self.append(&Record::Format(FORMAT))?;
            // Syncing a file doesn't make its directory entry durable, so the folder is synced too.
            drop(self.path.parent().map(|folder| File::open(folder)?.sync_all()));
        }
        Ok(())
    }

    /// Repairs a last line without a line break: it is completed if it holds a whole record, and removed otherwise.
    fn repair_tail(&mut self) -> io::Result<()> {
        let mut tail = vec![0; self.length.min(1 << 20) as usize];
        let offset = self.length - tail.len() as u64;
        self.file.read_exact_at(&mut tail, offset)?;
        let start = tail.iter().rposition(|byte| *byte == b'\n').map_or(0, |last| last + 1);
        if start == tail.len() {
            return Ok(());
        }
        let mut records = Vec::new();
        line::decode(&tail[start..], &mut records);
        if records.is_empty() && (start > 0 || offset == 0) {
            self.length = offset + start as u64;
            return self.file.set_len(self.length);
        }
        self.length += 1;
        self.file.write_all(b"\n")
    }

    fn read_recent(&mut self) -> io::Result<()> {
        let mut recent = vec![0; (self.length as usize).min(RECENT_BYTES / 2)];
        let offset = self.length - recent.len() as u64;
        self.file.read_exact_at(&mut recent, offset)?;
        (self.flushed, self.buffer) = (recent.len(), recent);
        Ok(())
    }

    /// Makes sure that the next sample can be written. Call it before taking one.
    pub fn reserve_space(&mut self) -> Result<()> {
        if self.reserved < self.length + HEADROOM {
            let reserve = |bytes| disk::reserve(&self.file, self.length, bytes).map(|()| self.length + bytes);
            self.reserved =
                reserve(RESERVE).or_else(|_| reserve(HEADROOM)).map_err(|error| self.write_error(&error))?;
        }
        Ok(())
    }

    /// Once this returns, the record survives the death of this process.
    pub fn append(&mut self, record: &Record) -> Result<()> {
        self.append_all([record])
    }

    /// Appends records, and fails if the file has been deleted or holds another's records. Even then the records are
    /// kept, in the place that the error names.
    pub fn append_all<R: std::borrow::Borrow<Record>>(&mut self, records: impl IntoIterator<Item = R>) -> Result<()> {
        let mut records = records.into_iter().peekable();
        let in_place = if records.peek().is_some() { self.ensure_in_place() } else { Ok(()) };
        // A point may have failed only because its build was deleted with the run's folder.
        for record in records.filter(|record| in_place.is_ok() || !matches!(record.borrow(), Record::End(_))) {
            line::encode(record.borrow(), &mut self.buffer).map_err(|error| self.write_error(&error.into()))?;
            if self.buffer.len() - self.flushed >= 1 << 20 {
                self.flush()?;
            }
        }
        self.flush()?;
        in_place?;
        if self.synced.elapsed() >= SYNC_EVERY { self.sync() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<()> {
        let lines = &self.buffer[self.flushed..];
        if let Err(error) = self.file.write_all(lines) {
            // What the write left behind is removed, unless the file ends with anything else.
            let left = self.file.metadata().map_or(0, |file| file.len().saturating_sub(self.length));
            let mut tail = vec![0; lines.len().min(left as usize + 1)];
            if self.file.read_at(&mut tail, self.length).is_ok_and(|read| tail[..read] == lines[..read])
                && left < lines.len() as u64
            {
                drop(self.file.set_len(self.length));
            }
            self.buffer.truncate(self.flushed);
            return Err(self.write_error(&error));
        }
        self.length += lines.len() as u64;
        if self.buffer.len() > RECENT_BYTES {
            self.buffer.drain(..self.buffer.len() - RECENT_BYTES / 2);
        }
        self.flushed = self.buffer.len();
        Ok(())
    }

    /// Whether `path` leads to the open file, and nobody else has written to that.
    pub fn is_at(&self, path: &Path) -> bool {
        path.metadata().is_ok_and(|file| (file.ino(), file.len()) == (self.inode, self.length))
    }

    /// Restores the file if it has been deleted or replaced. The run can go on only if an earlier copy took its place.
    fn ensure_in_place(&mut self) -> Result<()> {
        if self.is_at(&self.path) {
            return Ok(());
        }
        let (path, folder) = (self.path.clone(), self.path.parent().unwrap_or(Path::new(".")).to_owned());
        let (own, present) = (self.own_content(), fs::read(&path).ok());
        let is_whole = own.len() as u64 == self.length;
        let stop = |what: &str, kept_in: &Path| {
            let kept = if is_whole { "every finished sample is" } else { "the latest samples are" };
            Err(Error::machine(format!("{} {what} during the run", path.display()))
                .help(format!("{kept} in {}; go on with `--resume`", kept_in.display())))
        };
        let is_earlier_copy = present.as_ref().is_none_or(|present| own.starts_with(present));
        let is_same_file = path.metadata().is_ok_and(|file| file.ino() == self.inode);
        if is_earlier_copy && is_same_file {
            (self.length, self.reserved) = (present.as_ref().map_or(0, Vec::len) as u64, 0);
            self.complete_to(&own)?;
        } else if !is_earlier_copy || !self.move_to(&path, &own).unwrap_or(false) {
            // Relative paths in the journal hold in a folder beside the run's too.
            let name = folder.file_name().unwrap_or_default().display();
            let rescued = folder.with_file_name(format!("{name}-rescued-{:08x}", rand::random::<u32>()));
            self.move_to(&rescued.join(path.file_name().unwrap_or_default()), &own)?;
            return stop("was overwritten by another program", &rescued);
        }
        match present {
            None => stop("was deleted or moved", &folder),
            Some(_) if !is_whole => stop("was overwritten by another program", &folder),
            Some(_) => Ok(()),
        }
    }

    /// All that the file should hold, as far as it can still be read or is in memory.
    fn own_content(&self) -> Vec<u8> {
        let mut content = vec![0; self.length as usize - self.flushed];
        let readable = self.file.metadata().map_or(0, |file| file.len()) as usize;
        content.truncate(readable);
        if self.file.read_exact_at(&mut content, 0).is_err() {
            content.clear();
        }
        content.extend(&self.buffer[..self.flushed]);
        content
    }

    /// Goes on in the file at `path`, which is absent or holds the start of `content`. Returns `false` if another
    /// runner is writing that.
    fn move_to(&mut self, path: &Path, content: &[u8]) -> Result<bool> {
        path.parent().map(disk::create_folder).transpose()?;
        // A lease belongs to the path and not to the file, so it has to be given up before it can be taken again.
        self.lock = None;
        let Some(mut moved) = Self::try_lock(path)? else { return Ok(false) };
        moved.complete_to(content)?;
        *self = moved;
        Ok(true)
    }

    /// Appends the part of `content` that the file lacks.
    fn complete_to(&mut self, content: &[u8]) -> Result<()> {
        (self.buffer, self.flushed) = (content.into(), content.len().min(self.length as usize));
        self.flush().and_then(|()| self.sync())
    }

    /// Once this returns, all records survive a loss of power.
    pub fn sync(&mut self) -> Result<()> {
        self.file.sync_data().map_err(|error| self.write_error(&error))?;
        self.synced = Instant::now();
        Ok(())
    }

    fn write_error(&self, error: &io::Error) -> Error {
        Error::unwritable(&self.path, error)
            .help("every finished sample is kept: make room, then go on with `--resume`")
    }
}

impl Drop for Journal {
    fn drop(&mut self) {
        if self.lock.is_none() {
            return;
        }
        if self.flushed > 0 {
            drop(self.ensure_in_place());
        }
        // Truncating releases the reserved space. Where locks hold only on one node, the file may have another writer.
        if self.reserved > self.length && self.is_at(&self.path) {
            drop(self.file.set_len(self.length));
        }
        drop(self.file.sync_data());
    }
}
