//! `run --against REV`: measures a git revision and the working tree in the same rounds, and prints the verdicts.

use std::path::PathBuf;

use super::output::OutputArguments;
use super::verdicts::{PairedArguments, print_comparison};
use super::{Exit, view};
use crate::backend::Registry;
use crate::engine::{LoadedExperiment, Pair, PairedComparison, RunOptions, RunPlan};
use crate::math::stats::SignificanceTest;
use crate::model::{Error, Metric, Result, Value};
use crate::workflow::compare::{Checkout, Comparison};

pub struct Against<'a> {
    pub revision: &'a str,
    pub paired: &'a PairedArguments,
    pub output: OutputArguments,
}

impl Against<'_> {
    pub fn run(
        &self,
        loaded: &mut LoadedExperiment,
        options: &RunOptions,
        folder: impl FnOnce() -> Result<PathBuf>,
        registry: &Registry,
    ) -> Result<Exit> {
        let experiment = loaded.experiment.clone();
        let layout = &experiment.layout;
        if layout.is_search && options.grid.list_up_to(experiment.search.budget())?.is_none() {
            return Err(Error::input(
                "`--against` measures every point, and this grid has more than the search's budget",
            )
            .help("choose the points with `--where`"));
        }
        // Each side would be divided by one reading of its own baseline, so that reading's noise would bias all rounds.
        if experiment.formulas.depends_on_baseline(&layout.primary_metric, layout) {
            let error = Error::input(format!(
                "`{}` is relative to a baseline, so two revisions can't be compared by it",
                layout.primary_metric
            ));
            return Err(error.help("compare what it is computed from, as with `--set measure.metric=time`"));
        }
        let points: Vec<_> = RunPlan::whole(&experiment, &options.grid)?
            .problems
            .into_iter()
            .flat_map(|problem| problem.points)
            .collect();
        let mut checkout = Checkout::new(loaded, &points, self.revision, registry)?;
        let unmeasured = "the experiment file's backend settings have changed, but both sides use the working tree's, so that change is NOT measured; to compare two settings, make them an axis";
        let notes = checkout.has_other_settings.then(|| unmeasured.into()).into_iter().collect();
        if checkout.is_identical && !checkout.has_other_settings {
            view::warn(&format!(
                "both sides run identical files, as far as the command and `inputs` name them; is `{}` the revision that you meant?",
                self.revision
            ));
        }
        let metric = layout.metric(&layout.primary_metric).cloned().unwrap_or_else(Metric::time);
        let comparison_options =
            self.paired.options(SignificanceTest::Sequential, metric.better.unwrap_or_default(), false);
        let pairs = points.iter().map(|point| Pair { old: Some(point.clone()), new: point.clone() }).collect();
        let comparison =
            PairedComparison { loaded, old: Some(&mut checkout.loaded), pairs, options: comparison_options };
        let results = comparison.run(options, folder, &view::Progress::default())?;
        let has_broken = results.iter().any(|result| result.new.is_empty() && !result.old.is_empty())
            || results.iter().all(|result| result.new.is_empty() || result.old.is_empty());
        let row = |point: &[Value]| layout.params.iter().cloned().zip(point.iter().cloned()).collect();
        let rows = points.iter().zip(results).map(|(point, result)| (row(point), result.judgement)).collect();
        let exit = print_comparison(&Comparison { metric, params: layout.params.clone(), rows, notes }, &self.output)?;
        Ok(if has_broken { Exit::Negative } else { exit })
    }
}
