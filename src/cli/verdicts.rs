//! The flags and the output that `compare`, `promote` and `run --against` share.

use std::time::Duration;

use super::output::{Format, OutputArguments};
use super::report::Report;
use super::{Exit, table, view};
use crate::config::document::{Fraction, TimeSpan, parse_assignment};
use crate::engine::ComparisonOptions;
use crate::math::stats::{SignificanceTest, Verdict, VerdictRule};
use crate::model::{Better, Result};
use crate::workflow::compare::Comparison;

pub const DEFAULT_THRESHOLD: f64 = 0.01;

#[derive(Debug, Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum TestName {
    MannWhitney,
    Mood,
    /// Only where both sides are measured in the same rounds
    Sequential,
}

impl From<TestName> for SignificanceTest {
    fn from(name: TestName) -> Self {
        match name {
            TestName::MannWhitney => Self::MannWhitney,
            TestName::Mood => Self::Mood,
            TestName::Sequential => Self::Sequential,
        }
    }
}

/// Parses a flag's value with the syntax that it has in an experiment file.
pub fn parse_flag<T: serde::de::DeserializeOwned>(text: &str) -> Result<T> {
    parse_assignment("the flag", "value", text)?.nearest("value").parse()
}

#[derive(clap::Args)]
pub struct PairedArguments {
    /// The least change that counts as better or worse [default: 1%]
    #[arg(long, value_name = "SHARE", value_parser = parse_flag::<Fraction>)]
    threshold: Option<Fraction>,
    /// The most rounds in which two sides are measured against each other
    #[arg(long, default_value_t = 400, value_name = "N")]
    max_rounds: u32,
    /// The most wall time for those rounds, once a verdict is possible [default: 10m against a revision, 1m for a promotion]
    #[arg(long, value_name = "TIME", value_parser = parse_flag::<TimeSpan>)]
    max_time: Option<TimeSpan>,
}

impl PairedArguments {
    pub fn options(&self, test: SignificanceTest, better: Better, for_promotion: bool) -> ComparisonOptions {
        let time = self.max_time.map_or(Duration::from_secs(if for_promotion { 60 } else { 600 }), |span| span.0);
        let threshold = self.threshold.map_or(DEFAULT_THRESHOLD, |share| share.0);
        ComparisonOptions {
            rule: VerdictRule { test, threshold, higher_is_better: better == Better::Higher },
            max_rounds: self.max_rounds,
            max_time: time,
            for_promotion,
        }
    }
}

pub fn exit_for(comparison: &Comparison) -> Exit {
    Exit::negative_if(comparison.rows.iter().any(|(_, judgement)| judgement.verdict == Verdict::Worse))
}

/// Whether `--strict` fails a comparison: a verdict is open, or only the old side has a figure.
pub fn is_undecided(comparison: &Comparison) -> bool {
    comparison.rows.iter().any(|(_, it)| it.verdict == Verdict::Inconclusive || (it.old.is_some() && it.new.is_none()))
}

/// Prints the table, the notes and a summary line. As Markdown, it prints as much as fits into a GitHub comment.
pub fn print_comparison(comparison: &Comparison, output: &OutputArguments) -> Result<Exit> {
    if output.format()? == Format::Markdown {
        output.text(&Report::of_verdicts(comparison, output.wide).markdown())?;
        return Ok(exit_for(comparison));
    }
    output.table(&table::comparison(comparison))?;
    let summary = view::printable(&view::Conclusion::of_comparison(comparison).headline);
    comparison.notes.iter().for_each(|note| view::say(format!("note: {}", view::printable(note))));
    if output.out.is_none() && output.format()? == Format::Table {
        super::output::print(|stdout| writeln!(stdout, "\n{summary}"))?;
    } else {
        view::say(summary);
    }
    Ok(exit_for(comparison))
}
