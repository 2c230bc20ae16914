//! Claims and reference figures in a report, and the reports of a publication and a reproduction.

use indexmap::IndexMap;

use super::run::{context, title};
use super::{Block, Report, Section};
use crate::cli::table::{self, Column, DataTable};
use crate::cli::view::answer::{Answer, Tone};
use crate::cli::view::units::{quantity, stretch};
use crate::model::Result;
use crate::results::run::{Claim, Evidence, ReferenceCheck, Run};
use crate::workflow::published::{Figure, Kept, Manifest, Reproduction};

/// The figures that a claim was judged by.
pub fn evidence(claim: &Claim) -> String {
    let words = |evidence: &Evidence| match evidence {
        Evidence::Remark(text) => text.clone(),
        Evidence::Figure(name, estimate, unit) => {
            let interval = estimate.interval.filter(|interval| interval.low < interval.high);
            let interval =
                interval.map(|interval| format!(" ({})", stretch((interval.low, interval.high), unit.as_deref())));
            format!("{name} = {}{}", quantity(estimate.value, unit.as_deref()), interval.unwrap_or_default())
        }
    };
    claim.evidence.iter().map(words).collect::<Vec<_>>().join("; ")
}

/// Each claim's verdict, with its statement and evidence below it.
fn verdicts<'c>(claims: impl Iterator<Item = (&'c Claim, String)>) -> Vec<Block> {
    let block = |(claim, aside): (&Claim, String)| {
        let headline = format!("{}: {}{aside}", claim.name, claim.verdict());
        Block::Answer(Answer {
            tone: Tone::of_word(claim.verdict()),
            headline,
            remarks: vec![claim.text.clone(), evidence(claim)],
        })
    };
    claims.map(block).collect()
}

impl Section {
    /// A run's claims, and its reference figures beside the measured ones. Either may be empty.
    pub fn of_findings(run: &Run) -> [Self; 2] {
        let (reference, bearings) = (&run.layout().reference, ReferenceCheck::all(run));
        let facts = [
            ("Source", reference.source.clone()),
            ("Hardware", reference.hardware.clone()),
            ("Tolerance", Some(reference.tolerance.to_string())),
        ];
        let facts = facts.into_iter().filter_map(|(name, fact)| Some((name.into(), fact?))).collect();
        let mut by_metric: IndexMap<&str, Vec<_>> = IndexMap::new();
        bearings.iter().for_each(|bearing| by_metric.entry(&bearing.figure.metric).or_default().push(bearing.clone()));
        let beside = [Block::Facts(facts)]
            .into_iter()
            .chain(by_metric.values().map(|bearings| Block::Table(table::reference_checks(run, bearings))));
        [
            Self::new("Claims", verdicts(Claim::all(run).iter().map(|claim| (claim, String::new())))),
            Self::new("Reference", beside.filter(|_| !bearings.is_empty())),
        ]
    }
}

impl Report {
    /// Marks the reference figures on the plots that have a place for them.
    pub(super) fn mark_reference(&mut self, run: &Run) {
        let reference = &run.layout().reference;
        let name = reference.hardware.as_deref().unwrap_or("reference");
        for chart in self.charts_mut() {
            let figures: Vec<_> =
                reference.figures.iter().filter(|figure| figure.metric == chart.metric.name).collect();
            chart.mark(name, figures.into_iter().map(|figure| (&figure.at, figure.value)));
        }
    }

    /// The summary in a published folder, which leaves the rows of the points to `show`.
    pub fn of_publication(run: &Run, manifest: &Manifest) -> Result<Self> {
        let mut report = Self::of_run(run)?;
        let kept = |kept| match kept {
            Kept::Copy | Kept::Marked => "in files/",
            Kept::Hash => "by its hash",
            Kept::Outside => "by its hash, outside the project",
        };
        let files = manifest.files.iter().map(|entry| (entry.path.clone(), kept(entry.kept).into()));
        let how = format!(
            "`runner reproduce DIR` measures this again, and `runner show DIR` prints every column. The resolved experiment is `files/{}`.",
            manifest.experiment
        );
        report.sections.push(Section::new("This folder", [Block::Warning(how), Block::Facts(files.collect())]));
        Ok(report)
    }

    /// `run` is the published one.
    pub fn of_reproduction(run: &Run, reproduction: &Reproduction) -> Self {
        let (headline, remarks) = reproduction.conclusion();
        let tone = match () {
            () if reproduction.is_negative() => Tone::Bad,
            () if reproduction.is_certain() => Tone::Good,
            () => Tone::Doubtful,
        };
        let mut by_metric: IndexMap<usize, Vec<&Figure>> = IndexMap::new();
        reproduction.figures.iter().for_each(|figure| by_metric.entry(figure.metric).or_default().push(figure));
        let listing = |mut figures: Vec<&Figure>| {
            figures.sort_by_key(|figure| std::cmp::Reverse(figure.verdict));
            Block::Listing(table::reproduced_figures(run, &figures))
        };
        let aside = |(now, then): &(Claim, Option<Claim>)| {
            let earlier = then.as_ref().filter(|then| then.holds != now.holds || now.holds != Some(true));
            earlier.map(|then| format!(" (published: {})", then.verdict())).unwrap_or_default()
        };
        let differences = &reproduction.differences;
        let column = |name: &str, part: fn(&(String, String, String)) -> &str| {
            Column::values(name, differences.iter().map(|row| Some(part(row))))
        };
        let columns =
            vec![column("what", |row| &row.0), column("published", |row| &row.1), column("here", |row| &row.2)];
        let sections = vec![
            Section::new("", [Block::Answer(Answer { tone, headline: headline.into(), remarks })]),
            Section::new(
                "Differences",
                (!differences.is_empty()).then(|| Block::WideTable(DataTable::new(differences.len(), columns))),
            ),
            Section::new("Figures", by_metric.into_values().map(listing)),
            Section::new("Claims", verdicts(reproduction.claims.iter().map(|pair| (&pair.0, aside(pair))))),
        ];
        Self { title: title(run), context: context(run), sections }
    }
}
