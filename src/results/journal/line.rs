//! Encodes and decodes one line of a journal.
//!
//! A line is `{"crc":"xxxxxxxx","KIND":…}`. It is valid JSON, and `crc` is the CRC-32 of `{"KIND":…}`.

use crate::model::Record;

const OPENING: &[u8] = br#"{"crc":""#;
/// The length of the opening, eight hexadecimal digits, a quote and a comma.
const PREFIX_BYTES: usize = OPENING.len() + 10;

/// Appends a record's line to `output`.
pub fn encode(record: &Record, output: &mut Vec<u8>) -> serde_json::Result<()> {
    let start = output.len();
    output.resize(start + PREFIX_BYTES - 1, 0);
    serde_json::to_writer(&mut *output, record)?;
    let checksum = crc32fast::hash(&output[start + PREFIX_BYTES - 1..]);
    output[start..start + PREFIX_BYTES].copy_from_slice(&[OPENING, format!("{checksum:08x}\",").as_bytes()].concat());
    output.push(b'\n');
    Ok(())
}

/// Appends a line's records to `records`, and returns whether any of the line is damaged.
///
/// A damaged line break joins two good lines, so a line that fails its checksum is searched for whole records.
pub fn decode(line: &[u8], records: &mut Vec<Record>) -> bool {
    let line = line.trim_ascii_end();
    if let Some(record) = decode_exact(line) {
        records.push(record);
        return false;
    }
    let starts: Vec<usize> =
        (0..line.len()).filter(|start| line[*start..].starts_with(OPENING)).chain([line.len()]).collect();
    let pieces = starts.windows(2).map(|ends| &line[ends[0]..ends[1]]);
    records.extend(pieces.filter_map(|piece| decode_exact(piece).or_else(|| decode_exact(&piece[..piece.len() - 1]))));
    !line.is_empty()
}

fn decode_exact(line: &[u8]) -> Option<Record> {
    let (prefix, rest) = line.split_at_checked(PREFIX_BYTES)?;
    let digits = prefix.strip_prefix(OPENING)?.strip_suffix(b"\",")?;
    let json = [b"{", rest].concat();
    if u32::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()? != crc32fast::hash(&json) {
        return None;
    }
    serde_json::from_str(str::from_utf8(&json).ok()?).ok()
}
