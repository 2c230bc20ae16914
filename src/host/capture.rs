//! Captures a program's output in bounded memory.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::Path;

use crate::model::limits;

/// At least this much is kept from each end, which is as much as the supervisor sends at once.
const MIN_END_BYTES: usize = 1 << 16;

/// The output of one stream. If there is too much, only its start and its end are kept.
#[derive(Debug, Clone)]
pub struct Capture {
    head: Vec<u8>,
    tail: VecDeque<u8>,
    /// The number of bytes that were dropped between `head` and `tail`.
    dropped: u64,
    /// The capacity of each of `head` and `tail`.
    end_bytes: usize,
}

impl Capture {
    /// An empty capture for one of `streams` streams, which share the size limit equally.
    pub(super) fn new(streams: usize) -> Self {
        Self { end_bytes: (limits::OUTPUT_END_BYTES / streams.max(1)).max(MIN_END_BYTES), ..Self::for_log() }
    }

    /// An empty capture for output that only a person will read.
    pub(super) fn for_log() -> Self {
        Self { head: Vec::new(), tail: VecDeque::new(), dropped: 0, end_bytes: MIN_END_BYTES }
    }

    /// Reads a file, with the same size limit as a single stream.
    pub fn of_file(path: &Path) -> io::Result<Self> {
        let (mut file, mut capture) = (File::open(path)?, Self::new(1));
        file.by_ref().take(capture.end_bytes as u64).read_to_end(&mut capture.head)?;
        capture.dropped = file.metadata()?.len().saturating_sub(2 * capture.end_bytes as u64);
        if capture.dropped > 0 {
            file.seek_relative(capture.dropped as i64)?;
        }
        io::copy(&mut file.take(capture.end_bytes as u64), &mut capture.tail)?;
        Ok(capture)
    }

    pub(super) fn push(&mut self, bytes: &[u8]) {
        let (head, tail) = bytes.split_at(bytes.len().min(self.end_bytes - self.head.len()));
        self.head.extend(head);
        let excess = (self.tail.len() + tail.len()).saturating_sub(self.end_bytes).min(self.tail.len());
        self.tail.drain(..excess);
        self.tail.extend(tail);
        self.dropped += excess as u64;
    }

    /// Whether nothing was dropped.
    pub fn is_complete(&self) -> bool {
        self.dropped == 0
    }

    /// The captured text. A marker line replaces anything that was dropped, along with the partial lines around it.
    pub fn text(&self) -> String {
        let mut bytes = self.head.clone();
        let mut skip = 0;
        if !self.is_complete() {
            bytes.truncate(bytes.iter().rposition(|byte| *byte == b'\n').map_or(0, |last| last + 1));
            bytes.extend(b"[output left out]\n");
            skip = self.tail.iter().position(|byte| *byte == b'\n').map_or(0, |first| first + 1);
        }
        bytes.extend(self.tail.range(skip..));
        String::from_utf8(bytes).unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned())
    }
}
