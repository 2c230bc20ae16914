//! The sections on claims and reference values, and the reports of a publication and of a reproduction.

use indexmap::IndexMap;

use super::run::{context, title};
use super::{Block, Report, Section};
use crate::cli::table::{self, Column, DataTable};
use crate::cli::view::answer::{Conclusion, Tone};
use crate::cli::view::interval::with_ends;
use crate::model::Result;
use crate::results::run::{Claim, Evidence, ReferenceCheck, Run};
use crate::workflow::published::{Figure, FileStorage, Manifest, Reproduction};

/// Describes the values that decided a claim.
pub fn describe_evidence(claim: &Claim) -> String {
    let describe = |evidence: &Evidence| match evidence {
        Evidence::Remark(text) => text.clone(),
        Evidence::Figure(name, estimate, unit) => format!("{name} = {}", with_ends(*estimate, unit.as_deref())),
    };
    claim.evidence.iter().map(describe).collect::<Vec<_>>().join("; ")
}

/// A block for each claim: its verdict and the given suffix, then its statement and its evidence.
fn verdicts<'c>(claims: impl Iterator<Item = (&'c Claim, String)>) -> Vec<Block> {
    let block = |(claim, suffix): (&Claim, String)| {
        let headline = format!("{}: {}{suffix}", claim.name, claim.verdict());
        let remarks = vec![claim.text.clone(), describe_evidence(claim)];
        Block::Answer(Conclusion { tone: Tone::of_word(claim.verdict()), headline, remarks })
    };
    claims.map(block).collect()
}

/// A table of text with these column names, or `None` if it has no rows.
pub(super) fn text_table(names: [&str; 3], rows: Vec<[Option<&str>; 3]>) -> Option<Block> {
    let columns = (0..3).map(|index| Column::values(names[index], rows.iter().map(|row| row[index])));
    (!rows.is_empty()).then(|| Block::WideTable(DataTable::new(rows.len(), columns)))
}

impl Section {
    /// The sections on a run's claims and on its reference values. Either may be empty.
    pub fn of_findings(run: &Run) -> [Self; 2] {
        let (reference, checks) = (&run.layout().reference, ReferenceCheck::all(run));
        let facts = [
            ("Source", reference.source.clone()),
            ("Hardware", reference.hardware.clone()),
            ("Tolerance", Some(reference.tolerance.to_string())),
        ];
        let facts = facts.into_iter().filter_map(|(name, fact)| Some((name.into(), fact?))).collect();
        let mut by_metric: IndexMap<&str, Vec<_>> = IndexMap::new();
        checks.iter().for_each(|check| by_metric.entry(&check.figure.metric).or_default().push(check.clone()));
        let blocks = [Block::Facts(facts)]
            .into_iter()
            .chain(by_metric.values().map(|checks| Block::Table(table::reference_checks(run, checks))));
        [
            Self::new("Claims", verdicts(Claim::all(run).iter().map(|claim| (claim, String::new())))),
            Self::new("Reference", blocks.filter(|_| !checks.is_empty())),
        ]
    }
}

impl Report {
    /// Adds the run's reference values to the plots that show their metric and their point.
    pub(super) fn add_reference_values(&mut self, run: &Run) {
        let reference = &run.layout().reference;
        let name = reference.hardware.as_deref().unwrap_or("reference");
        for chart in self.charts_mut() {
            let metric = chart.metric.name.clone();
            let figures = reference.figures.iter().filter(|figure| figure.metric == metric);
            chart.add_reference(name, figures.map(|figure| (&figure.at, figure.value)));
        }
    }

    /// The README of a published folder: the run's report, and a section on the folder's files.
    pub fn of_publication(run: &Run, manifest: &Manifest) -> Result<Self> {
        let mut report = Self::of_run(run)?;
        let kept = |kept| match kept {
            FileStorage::Copy | FileStorage::Marked => "in files/",
            FileStorage::Hash => "by its hash",
            FileStorage::Outside => "by its hash, outside the project",
        };
        let files = manifest.files.iter().map(|entry| (entry.path.clone(), kept(entry.kept).into()));
        let usage = format!(
            "`runner reproduce DIR` measures this again, and `runner show DIR` prints every column. \
             The resolved experiment is `files/{}`.",
            manifest.experiment
        );
        report.sections.push(Section::new("This folder", [Block::Warning(usage), Block::Facts(files.collect())]));
        Ok(report)
    }

    /// `run` is the published run, not the new one.
    pub fn of_reproduction(run: &Run, reproduction: &Reproduction) -> Self {
        let (headline, remarks) = reproduction.conclusion();
        let tone = if reproduction.is_conclusive() { Tone::Good } else { Tone::Doubtful };
        let tone = if reproduction.is_negative() { Tone::Bad } else { tone };
        let mut by_metric: IndexMap<usize, Vec<&Figure>> = IndexMap::new();
        reproduction.figures.iter().for_each(|figure| by_metric.entry(figure.metric).or_default().push(figure));
        let listing = |mut figures: Vec<&Figure>| {
            figures.sort_by_key(|figure| std::cmp::Reverse(figure.verdict));
            Block::Listing(table::reproduced_figures(run, &figures))
        };
        let suffix = |(now, then): &(Claim, Option<Claim>)| {
            let earlier = then.as_ref().filter(|then| then.holds != now.holds || now.holds != Some(true));
            earlier.map(|then| format!(" (published: {})", then.verdict())).unwrap_or_default()
        };
        let differences = reproduction.differences.iter().map(|row| [&row.0, &row.1, &row.2].map(|text| Some(&**text)));
        let sections = vec![
            Section::new("", [Block::Answer(Conclusion { tone, headline: headline.into(), remarks })]),
            Section::new("Differences", text_table(["what", "published", "here"], differences.collect())),
            Section::new("Figures", by_metric.into_values().map(listing)),
            Section::new("Claims", verdicts(reproduction.claims.iter().map(|pair| (&pair.0, suffix(pair))))),
        ];
        Self { title: title(run), context: context(run), sections }
    }
}
