//! `run --against REV`: measures a git revision and the working tree in the same rounds, and prints the verdicts.

use std::path::PathBuf;

use super::output::{Format, OutputArguments};
use super::verdicts::{PairedArguments, is_undecided, print_comparison};
use super::{Exit, view};
use crate::backend::Registry;
use crate::engine::{LoadedExperiment, RunOptions};
use crate::math::stats::SignificanceTest;
use crate::model::{Better, Result};
use crate::workflow::compare::{Findings, Gate};

#[derive(clap::Args)]
pub struct AgainstArguments {
    /// Measure this git revision and the working tree in the same rounds, and print the comparison
    #[arg(long, value_name = "REV")]
    pub against: Option<String>,
    /// Measure the revision with the working tree's experiment file, in place of its own
    #[arg(long, requires = "against")]
    same_experiment: bool,
    /// Also exit 1 if a verdict is `inconclusive`, or if the working tree lacks a point or fails at it
    #[arg(long, requires = "against")]
    strict: bool,
    #[command(flatten)]
    paired: PairedArguments,
}

pub struct Against<'a> {
    pub revision: &'a str,
    pub arguments: &'a AgainstArguments,
    /// The expression of `--where`.
    pub condition: Option<&'a str>,
    pub output: OutputArguments,
}

impl Against<'_> {
    pub fn run(
        &self,
        loaded: &mut LoadedExperiment,
        run_options: &RunOptions,
        folder: impl Fn() -> Result<PathBuf>,
        registry: &Registry,
    ) -> Result<Exit> {
        let AgainstArguments { same_experiment, strict, paired, .. } = self.arguments;
        let options = paired.options(SignificanceTest::Sequential, Better::default(), false);
        let gate = Gate {
            revision: self.revision,
            same_experiment: *same_experiment,
            condition: self.condition,
            options,
            registry,
        };
        let Findings { mut comparison, warnings, has_failed, has_doubts } =
            gate.run(loaded, run_options, folder, &view::Progress::default())?;
        // Whoever reads Markdown doesn't see stderr, where the warnings went.
        if self.output.format()? == Format::Markdown {
            comparison.notes.extend(warnings);
        }
        let exit = print_comparison(&comparison, &self.output)?;
        Ok(if has_failed || (*strict && (has_doubts || is_undecided(&comparison))) { Exit::Negative } else { exit })
    }
}
