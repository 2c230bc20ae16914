//! Appends records to a journal, so that a crash or a full disk loses no finished sample.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::{FORMAT, line};
use crate::host::{disk, lock};
use crate::model::{Error, Record, Result};

const SYNC_EVERY: Duration = Duration::from_secs(2);
/// Disk space that must be reserved before a sample is taken, so that a full disk stops the run and loses nothing.
const HEADROOM: u64 = 2 << 10;
/// How much is reserved at a time, so that most samples need no system call for it.
const RESERVE: u64 = 64 << 10;

/// The only writer of a journal file. It holds a lock on the file until it is dropped.
pub struct Journal {
    file: File,
    path: PathBuf,
    length: u64,
    reserved: u64,
    synced: Instant,
    buffer: Vec<u8>,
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
        if !lock::try_acquire(&file) {
            return Ok(None);
        }
        let length = file.metadata().map_err(|error| Error::unwritable(path, error))?.len();
        Ok(Some(Self { file, path: path.into(), length, reserved: length, synced: Instant::now(), buffer: Vec::new() }))
    }

    pub fn is_empty(&self) -> bool {
        self.length == 0
    }

    /// Makes the file ready for appending, even if the last write to it was interrupted.
    pub fn begin(&mut self) -> Result<()> {
        self.repair_tail().map_err(|error| self.write_error(&error))?;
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

    pub fn append_all<R: std::borrow::Borrow<Record>>(&mut self, records: impl IntoIterator<Item = R>) -> Result<()> {
        for record in records {
            line::encode(record.borrow(), &mut self.buffer).map_err(|error| self.write_error(&error.into()))?;
            if self.buffer.len() >= 1 << 20 {
                self.flush()?;
            }
        }
        self.flush()?;
        if self.synced.elapsed() >= SYNC_EVERY { self.sync() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<()> {
        let written = self.file.write_all(&self.buffer);
        if written.is_ok() {
            self.length += self.buffer.len() as u64;
        }
        self.buffer.clear();
        written.map_err(|error| self.write_error(&error))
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
        // Truncating releases the reserved space, and removes whatever a failed write left behind.
        if self.reserved > self.length || self.file.metadata().is_ok_and(|file| file.len() > self.length) {
            drop(self.file.set_len(self.length));
        }
        drop(self.file.sync_data());
    }
}
