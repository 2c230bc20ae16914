//! Fuzzes reading, analysing and appending to journals.

use std::path::Path;

use super::{attempt, file, two_files};
use crate::engine::team::{Member, Team};
use crate::model::{InvocationFinish, Phase, Record, Result};
use crate::results::journal::{self, History, Journal};
use crate::results::run::{self as results, Claim, Importance, Outliers, Ranking, ReferenceCheck, Run};
use crate::workflow::compare::{Comparison, ComparisonSide};

/// The input is a journal, and after a form feed that of a second job. A line without a checksum is given the right
/// one, so that its record gets parsed.
pub fn journal(input: &[u8]) {
    let with_checksum = |line: &[u8]| match line.strip_prefix(b"{").filter(|rest| !rest.starts_with(b"\"crc")) {
        Some(rest) => [format!("{{\"crc\":\"{:08x}\",", crc32fast::hash(line)).as_bytes(), rest].concat(),
        None => line.to_vec(),
    };
    let [first, second] =
        two_files(input).map(|text| Vec::from_iter(text.split(|byte| *byte == b'\n').map(with_checksum)).join(&b'\n'));
    let (path, helper) = (file("run/journal.jsonl", &first), file("run/journal.job-2.jsonl", &second));
    if second.is_empty() {
        std::fs::remove_file(helper).unwrap();
    }
    attempt(|| follow_claims(&path));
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

/// Reads the journals as the first job of their team does.
fn follow_claims(path: &Path) -> Result<()> {
    let Some(info) = journal::first_start(path).and_then(|start| start.team) else { return Ok(()) };
    let mut team = Team::new(Member { info, ..Member::alone() }, &path.with_file_name(""), path, true);
    team.catch_up(&mut History::default())?;
    team.take_over();
    assert!(team.declared().iter().all(|point| team.is_open(point.key)), "the first job may finish any point");
    Ok(())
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
        Importance::of(&run, run.shown_metric()),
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
