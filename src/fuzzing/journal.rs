//! Fuzzes reading, analysing and appending to journals.

use std::path::Path;

use super::{attempt, file};
use crate::model::{InvocationFinish, Phase, Record, Result};
use crate::results::journal::{self, Journal};
use crate::results::run::{self as results, Claim, Outliers, Ranking, ReferenceCheck, Run};
use crate::workflow::compare::{Comparison, ComparisonSide};

/// The input is a journal. A line without a checksum is given the right one, so that its record gets parsed.
pub fn journal(input: &[u8]) {
    let with_checksum = |line: &[u8]| match line.strip_prefix(b"{").filter(|rest| !rest.starts_with(b"\"crc")) {
        Some(rest) => [format!("{{\"crc\":\"{:08x}\",", crc32fast::hash(line)).as_bytes(), rest].concat(),
        None => line.to_vec(),
    };
    let lines: Vec<Vec<u8>> = input.split(|byte| *byte == b'\n').map(with_checksum).collect();
    let path = file("run/journal.jsonl", &lines.join(&b'\n'));
    drop(journal::first_start(&path));
    attempt(|| examine(&path.with_file_name("")));
    attempt(|| {
        let count = || {
            let mut count = 0;
            journal::read(&path, |_| count += 1).map(|_| count)
        };
        let (before, mut writer) = (count()?, Journal::lock(&path)?);
        writer.begin()?;
        writer.append(&Record::Finish(InvocationFinish::default()))?;
        assert!(count()? > before, "appending must lose no record");
        Ok(())
    });
}

/// Runs every analysis that tables and reports use.
pub(super) fn examine(folder: &Path) -> Result<()> {
    let run = Run::open(folder)?;
    drop((
        Claim::all(&run),
        ReferenceCheck::all(&run),
        results::quality_warnings(&run),
        Ranking::of(&run).is_negative(),
        run.backend(),
    ));
    let points: Vec<usize> = (0..run.points().len()).collect();
    for (point, phase) in points.iter().flat_map(|point| [(*point, Phase::Explore), (*point, Phase::Final)]) {
        _ = (Ranking::of(&run).speedup(point, phase), run.estimate(point, phase, run.shown_metric()));
    }
    drop(Ranking::of(&run).pareto(&points, &(0..run.metrics().len()).collect::<Vec<_>>()));
    drop(Comparison::of_paired_run(&run, run.start().threshold.unwrap_or_default()));
    drop(ComparisonSide::of_run(&run, &run.layout().primary_metric));
    Outliers::find(&run).map(drop)
}
