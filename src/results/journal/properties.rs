//! Property tests: whatever records a journal holds and wherever it is damaged, only the damaged line is lost.

use std::fs;
use std::path::Path;

use proptest::prelude::*;

use super::{FORMAT, Journal, encode, read};
use crate::model::{InvocationFinish, Key, Phase, Record, Sample};

fn sample() -> impl Strategy<Value = Record> {
    let number = prop::num::f64::NORMAL | prop::num::f64::SUBNORMAL | prop::num::f64::NEGATIVE;
    // Text may hold line breaks, and what looks like the start of a line.
    let text = prop_oneof!["(?s).{0,6}", Just("\n{\"crc\":\"".to_owned())];
    (any::<u64>(), any::<u32>(), number, text).prop_map(|(key, round, value, text)| {
        Record::Sample(Sample {
            device: None,
            cores: None,
            probe: None,
            interference: None,
            replaced: false,
            key: Key(key),
            phase: Phase::Explore,
            final_stage: None,
            side: None,
            round,
            iterations: key,
            node: text.clone(),
            elapsed: 0.5,
            metrics: [(text, value)].into_iter().collect(),
            units: Default::default(),
            labels: Default::default(),
        })
    })
}

fn line(record: &Record) -> Vec<u8> {
    let mut line = Vec::new();
    encode(record, &mut line).unwrap();
    line
}

/// Returns the file's records encoded as lines again, and whether damage was reported.
fn reread(path: &Path) -> (Vec<Vec<u8>>, bool) {
    let mut lines = Vec::new();
    let damage = read(path, |record| lines.push(line(&record))).unwrap();
    (lines, damage.is_some())
}

/// A journal's lines, each with the offset of its end.
fn lines_with_ends(samples: &[Record]) -> Vec<(Vec<u8>, usize)> {
    let lines = [Record::Format(FORMAT)].iter().chain(samples).map(line).collect::<Vec<_>>();
    (0..lines.len()).map(|index| (lines[index].clone(), lines[..=index].concat().len() - 1)).collect()
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(8))]

    #[test]
    fn a_cut_at_any_offset_keeps_the_lines_before_it_and_can_be_appended_to(samples in [sample(), sample()]) {
        let (file, lines) = (tempfile::NamedTempFile::new_in("/dev/shm").unwrap(), lines_with_ends(&samples));
        let bytes: Vec<u8> = lines.iter().flat_map(|(line, _)| line.clone()).collect();
        for offset in 0..=bytes.len() {
            fs::write(&file, &bytes[..offset]).unwrap();
            let mut kept: Vec<_> = lines.iter().filter(|(_, end)| *end <= offset).map(|(line, _)| line.clone()).collect();
            let is_between_lines = offset == 0 || lines.iter().any(|(_, end)| [*end, end + 1].contains(&offset));
            prop_assert_eq!(reread(file.path()), (kept.clone(), !is_between_lines));

            let (mut journal, last) = (Journal::lock(file.path()).unwrap(), Record::Finish(InvocationFinish { time: "now".into(), out_of_time: false, grid_cut_by: None }));
            journal.begin().and_then(|()| journal.append(&last)).unwrap();
            kept.extend(kept.is_empty().then(|| lines[0].0.clone()).into_iter().chain([line(&last)]));
            prop_assert_eq!(reread(file.path()), (kept, false));
        }
    }

    #[test]
    fn a_wrong_byte_at_any_offset_costs_at_most_its_line_and_is_reported(samples in [sample(), sample()], mask in 1..=255_u8) {
        let (file, lines) = (tempfile::NamedTempFile::new_in("/dev/shm").unwrap(), lines_with_ends(&samples));
        let whole: Vec<_> = lines.iter().map(|(line, _)| line.clone()).collect();
        for offset in 0..whole.concat().len() {
            for wrong in [whole.concat()[offset] ^ mask, b'\n', 0] {
                let mut bytes = whole.concat();
                bytes[offset] = wrong;
                fs::write(&file, &bytes).unwrap();
                let mut others = whole.clone();
                others.remove(lines.iter().position(|(_, end)| offset <= *end).unwrap());
                let (found, is_reported) = reread(file.path());
                prop_assert!(found == whole || (found == others && is_reported), "{wrong} at {offset}");
            }
        }
    }
}
