//! A line is `{"crc":"xxxxxxxx","KIND":…}`: still JSON, with a CRC-32 of `{"KIND":…}` in front.

use crate::model::Record;

const OPENING: &[u8] = br#"{"crc":""#;
/// The opening, eight digits, a quote and a comma.
const PREFIX_BYTES: usize = OPENING.len() + 10;

pub fn encode(record: &Record, output: &mut Vec<u8>) -> serde_json::Result<()> {
    let start = output.len();
    output.resize(start + PREFIX_BYTES - 1, 0);
    serde_json::to_writer(&mut *output, record)?;
    let checksum = crc32fast::hash(&output[start + PREFIX_BYTES - 1..]);
    output[start..start + PREFIX_BYTES].copy_from_slice(&[OPENING, format!("{checksum:08x}\",").as_bytes()].concat());
    output.push(b'\n');
    Ok(())
}

/// The records on a line, and whether any of it is damaged. Damage to a line break joins two
/// lines, so whole records are looked for within a line that fails its checksum.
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
