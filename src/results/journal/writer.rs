use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::{FORMAT, line};
use crate::host::{disk, lock};
use crate::model::{Error, Record, Result};

const SYNC_EVERY: Duration = Duration::from_secs(2);
/// Room that is held for the next sample, so that a full disk stops the run before it is taken.
const HEADROOM: u64 = 2 << 10;
const RESERVE: u64 = 64 << 10;

/// The one writer of a journal file.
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

    /// `None` while another runner is writing it.
    pub fn try_lock(path: &Path) -> Result<Option<Self>> {
        let file = File::options()
            .read(true)
            .append(true)
            .create(true)
            .open(path)
            .map_err(|error| Error::unwritable(path, error))?;
        if !lock::take(&file) {
            return Ok(None);
        }
        let length = file.metadata().map_err(|error| Error::unwritable(path, error))?.len();
        Ok(Some(Self { file, path: path.into(), length, reserved: length, synced: Instant::now(), buffer: Vec::new() }))
    }

    pub fn is_empty(&self) -> bool {
        self.length == 0
    }

    /// Makes the file ready for appending, after a write that was cut short too.
    pub fn begin(&mut self) -> Result<()> {
        self.mend_tail().map_err(|error| self.failed(&error))?;
        if self.is_empty() {
            self.append(&Record::Format(FORMAT))?;
            // A file's own sync doesn't make its name durable.
            drop(self.path.parent().map(|folder| File::open(folder)?.sync_all()));
        }
        Ok(())
    }

    /// Drops a last line that holds no whole record, and ends one that does.
    fn mend_tail(&mut self) -> io::Result<()> {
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
    pub fn make_room(&mut self) -> Result<()> {
        if self.reserved < self.length + HEADROOM {
            let reserve = |bytes| disk::reserve(&self.file, self.length, bytes).map(|()| self.length + bytes);
            self.reserved = reserve(RESERVE).or_else(|_| reserve(HEADROOM)).map_err(|error| self.failed(&error))?;
        }
        Ok(())
    }

    /// Once this returns, the record survives the death of this process.
    pub fn append(&mut self, record: &Record) -> Result<()> {
        self.append_all([record])
    }

    pub fn append_all<R: std::borrow::Borrow<Record>>(&mut self, records: impl IntoIterator<Item = R>) -> Result<()> {
        for record in records {
            line::encode(record.borrow(), &mut self.buffer).map_err(|error| self.failed(&error.into()))?;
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
        written.map_err(|error| self.failed(&error))
    }

    /// Once this returns, all records survive a loss of power.
    pub fn sync(&mut self) -> Result<()> {
        self.file.sync_data().map_err(|error| self.failed(&error))?;
        self.synced = Instant::now();
        Ok(())
    }

    fn failed(&self, error: &io::Error) -> Error {
        Error::unwritable(&self.path, error)
            .help("every finished sample is kept: make room, then go on with `--resume`")
    }
}

impl Drop for Journal {
    fn drop(&mut self) {
        // Gives back the reserve, and removes what a failed write left.
        if self.reserved > self.length || self.file.metadata().is_ok_and(|file| file.len() > self.length) {
            drop(self.file.set_len(self.length));
        }
        drop(self.file.sync_data());
    }
}
