//! Reads the records of one journal file, skipping and reporting damaged lines.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::Path;

use rayon::prelude::*;

use super::{FORMAT, line};
use crate::host::allowlist;
use crate::model::{Error, InvocationStart, Record, Result};

const CHUNK_BYTES: u64 = 1 << 20;
/// A longer line counts as damaged. It is read in pieces, so that it can't exhaust memory.
const MAX_LINE_BYTES: u64 = 256 << 20;

/// Calls `visit` for every whole record in order, and returns a message if there was damage.
pub fn read(path: &Path, mut visit: impl FnMut(Record)) -> Result<Option<String>> {
    let unreadable = |error| Error::unreadable(path, error);
    allowlist::check(path)?;
    let mut file = BufReader::new(File::open(path).map_err(unreadable)?);
    let (mut number, mut damaged, mut is_truncated) = (0, Vec::new(), false);
    loop {
        // Decoding costs more than reading, so several chunks of whole lines are decoded in parallel.
        let mut chunks = Vec::new();
        while chunks.len() < 8 {
            let mut chunk = Vec::new();
            file.by_ref().take(CHUNK_BYTES).read_to_end(&mut chunk).map_err(unreadable)?;
            file.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut chunk).map_err(unreadable)?;
            if chunk.is_empty() {
                break;
            }
            is_truncated = !chunk.ends_with(b"\n");
            chunks.push(chunk);
        }
        let decoded: Vec<_> = match chunks.as_slice() {
            [] => break,
            [only] => vec![decode(only)],
            _ => chunks.par_iter().map(|chunk| decode(chunk)).collect(),
        };
        for (records, lines) in decoded {
            damaged
                .extend(lines.iter().enumerate().filter(|(_, damaged)| **damaged).map(|(index, _)| number + index + 1));
            number += lines.len();
            for record in records {
                if let Record::Format(version @ FORMAT..) = record
                    && version != FORMAT
                {
                    return Err(Error::newer_format(path, "journal", version, FORMAT));
                }
                visit(record);
            }
        }
    }
    Ok(match damaged.as_slice() {
        [] => None,
        [only] if *only == number && is_truncated => {
            Some(format!("{}: line {only}, the last, is incomplete and was passed over", path.display()))
        }
        [only] => Some(format!("{}: line {only} is damaged and was passed over", path.display())),
        [first, ..] => Some(format!(
            "{}: {} lines are damaged and were passed over, the first being line {first}",
            path.display(),
            damaged.len()
        )),
    })
}

/// Calls `visit` for the records from `offset` on, and returns the offset after them. A last line that is still being
/// written is left for the next call.
pub(super) fn read_from(path: &Path, mut offset: u64, mut visit: impl FnMut(Record)) -> Result<u64> {
    let unreadable = |error| Error::unreadable(path, error);
    let mut file = BufReader::new(File::open(path).map_err(unreadable)?);
    file.seek(SeekFrom::Start(offset)).map_err(unreadable)?;
    let (mut text, mut records) = (Vec::new(), Vec::new());
    loop {
        text.clear();
        let length = file.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut text).map_err(unreadable)? as u64;
        if !text.ends_with(b"\n") && length < MAX_LINE_BYTES {
            return Ok(offset);
        }
        offset += length;
        line::decode(&text, &mut records);
        records.drain(..).for_each(&mut visit);
    }
}

/// Returns the records of a chunk, and for each of its lines whether it is damaged.
fn decode(mut chunk: &[u8]) -> (Vec<Record>, Vec<bool>) {
    let (mut records, mut damaged) = (Vec::new(), Vec::new());
    while !chunk.is_empty() {
        let rest = chunk;
        let length = chunk.skip_until(b'\n').unwrap_or(rest.len());
        damaged.push(line::decode(&rest[..length], &mut records));
    }
    (records, damaged)
}

/// The record that began the first invocation. The samples after it are not read.
pub fn first_start(path: &Path) -> Option<InvocationStart> {
    allowlist::check(path).ok()?;
    let mut file = BufReader::new(File::open(path).ok()?);
    let mut lines = std::iter::from_fn(|| {
        let mut text = Vec::new();
        file.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut text).is_ok_and(|length| length > 0).then_some(text)
    });
    lines.find_map(|text| {
        let mut records = Vec::new();
        text.get(..32).filter(|head| head.windows(7).any(|word| word == b"\"start\""))?;
        line::decode(&text, &mut records);
        if let Record::Start(start) = records.pop()? { Some(*start) } else { None }
    })
}
