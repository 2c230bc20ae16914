//! What the commands that give verdicts share.

use std::collections::BTreeMap;
use std::time::Duration;

use super::Answer;
use super::output::{Format, OutputArguments};
use crate::compare::Comparison;
use crate::document::{Fraction, Span, parse_assignment};
use crate::engine::Terms;
use crate::error::Result;
use crate::model::Better;
use crate::stats::{Rule, Test, Verdict};
use crate::{table, view};

#[derive(Debug, Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum TestName {
    MannWhitney,
    Mood,
    /// Only where both sides are measured in the same rounds
    Sequential,
}

impl From<TestName> for Test {
    fn from(name: TestName) -> Self {
        match name {
            TestName::MannWhitney => Self::MannWhitney,
            TestName::Mood => Self::Mood,
            TestName::Sequential => Self::Sequential,
        }
    }
}

/// A flag's value, read as the same thing in a file would be.
fn as_in_a_file<T: serde::de::DeserializeOwned>(text: &str) -> Result<T> {
    parse_assignment("the flag", "value", text)?.nearest("value").parse()
}

#[derive(clap::Args)]
pub struct ThresholdArgument {
    /// The least change that counts as better or worse
    #[arg(long, default_value = "1%", value_name = "SHARE", value_parser = as_in_a_file::<Fraction>)]
    pub threshold: Fraction,
}

#[derive(clap::Args)]
pub struct DuelArguments {
    #[command(flatten)]
    threshold: ThresholdArgument,
    /// The most rounds in which two sides are measured against each other
    #[arg(long, default_value_t = 400, value_name = "N")]
    max_rounds: u32,
    /// The most time for those rounds, once a verdict is possible [default: 10m against a revision, 1m for a promotion]
    #[arg(long, value_name = "TIME", value_parser = as_in_a_file::<Span>)]
    max_time: Option<Span>,
}

impl DuelArguments {
    pub fn terms(&self, test: Test, better: Better, for_promotion: bool) -> Terms {
        let time = self.max_time.map_or(Duration::from_secs(if for_promotion { 60 } else { 600 }), |span| span.0);
        Terms {
            rule: Rule { test, threshold: self.threshold.threshold.0, higher_is_better: better == Better::Higher },
            rounds: self.max_rounds,
            time,
            for_promotion,
        }
    }
}

/// The table, the notes, and one line that sums it up.
pub fn print_comparison(comparison: &Comparison, output: &OutputArguments) -> Result<Answer> {
    output.table(&table::comparison(comparison))?;
    let mut verdicts: BTreeMap<Verdict, usize> = BTreeMap::new();
    comparison.rows.iter().for_each(|(_, judgement)| *verdicts.entry(judgement.verdict).or_default() += 1);
    let counts: Vec<String> = verdicts.iter().map(|(verdict, count)| format!("{count} {}", verdict.name())).collect();
    let summary = view::printable(&format!(
        "{} at {}: {}.",
        comparison.metric.name,
        view::count(comparison.rows.len() as u64, "point"),
        counts.join(", ")
    ));
    comparison.notes.iter().for_each(|note| view::say(format!("note: {}", view::printable(note))));
    if output.out.is_none() && matches!(output.format()?, Format::Table | Format::Markdown) {
        super::output::print(|stdout| writeln!(stdout, "\n{summary}"))?;
    } else {
        view::say(summary);
    }
    Ok(Answer::negative_if(verdicts.contains_key(&Verdict::Worse)))
}
