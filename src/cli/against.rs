//! `run --against REV`.

use std::path::PathBuf;

use super::output::OutputArguments;
use super::verdicts::{PairedArguments, print_comparison};
use super::{Answer, view};
use crate::backend::Registry;
use crate::engine::{LoadedExperiment, Options, Pair, PairedComparison, Plan};
use crate::math::stats::Test;
use crate::model::{Error, Metric, Result, Value};
use crate::workflow::compare::{Checkout, Comparison};

pub struct Against<'a> {
    pub revision: &'a str,
    pub duel: &'a PairedArguments,
    pub output: OutputArguments,
}

impl Against<'_> {
    pub fn run(
        &self,
        subject: &mut LoadedExperiment,
        options: &Options,
        folder: impl FnOnce() -> Result<PathBuf>,
        registry: &Registry,
    ) -> Result<Answer> {
        let experiment = subject.experiment.clone();
        let layout = &experiment.layout;
        if layout.is_search && options.grid.list_up_to(experiment.search.budget())?.is_none() {
            return Err(Error::input(
                "`--against` measures every point, and this grid has more than the search's budget",
            )
            .help("choose the points with `--where`"));
        }
        // Each side would be scaled by the noise of its own baseline's reading, in every round alike.
        if experiment.formulas.rests_on_baseline(&layout.watched, layout) {
            let error = Error::input(format!(
                "`{}` is relative to a baseline, so two revisions can't be compared by it",
                layout.watched
            ));
            return Err(error.help("compare what it is computed from, as with `--set measure.metric=time`"));
        }
        let points: Vec<_> =
            Plan::whole(&experiment, &options.grid)?.problems.into_iter().flat_map(|problem| problem.points).collect();
        let mut checkout = Checkout::new(subject, &points, self.revision, registry)?;
        let unmeasured = "the experiment file's backend settings have changed, but both sides use the working tree's, so that change is NOT measured; to compare two settings, make them an axis";
        let notes = checkout.has_other_settings.then(|| unmeasured.into()).into_iter().collect();
        if checkout.is_identical && !checkout.has_other_settings {
            view::warn(&format!(
                "both sides run identical files, as far as the command and `inputs` name them; is `{}` the revision that you meant?",
                self.revision
            ));
        }
        let metric =
            layout.metrics.iter().find(|metric| metric.name == layout.watched).cloned().unwrap_or_else(Metric::time);
        let terms = self.duel.terms(Test::Sequential, metric.better.unwrap_or_default(), false);
        let pairs = points.iter().map(|point| Pair { old: Some(point.clone()), new: point.clone() }).collect();
        let bouts = PairedComparison { subject, old: Some(&mut checkout.subject), pairs, terms }.fight(
            options,
            folder,
            &view::Progress::default(),
        )?;
        let has_broken = bouts.iter().any(|bout| bout.new.is_empty() && !bout.old.is_empty())
            || bouts.iter().all(|bout| bout.new.is_empty() || bout.old.is_empty());
        let row = |point: &[Value]| layout.params.iter().cloned().zip(point.iter().cloned()).collect();
        let rows = points.iter().zip(bouts).map(|(point, bout)| (row(point), bout.judgement)).collect();
        let answer =
            print_comparison(&Comparison { metric, params: layout.params.clone(), rows, notes }, &self.output)?;
        Ok(if has_broken { Answer::Negative } else { answer })
    }
}
