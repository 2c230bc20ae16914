//! Measures settings afresh in the same rounds, to read all their metrics and to check them against the limits. As in a
//! comparison, a failure or a missed limit counts only once it has repeated.

use std::cell::OnceCell;
use std::path::PathBuf;

use indexmap::IndexMap;

use super::group::{Points, geometric_means};
use crate::config::experiment::Case;
use crate::engine::{ComparisonOptions, Event, LoadedExperiment, Observer, Pair, PairedComparison, RunOptions};
use crate::model::{Phase, Point, Result, Status};
use crate::results::run::{Ranking, Run};
use crate::results::store_file::Figure;

const FAILS: &str = "fails now";

pub struct Candidate {
    pub points: Points,
    /// Whether its intervals have already met the current limits under the current code. Its medians then only have to
    /// bear that out.
    pub is_proven: bool,
}

#[derive(Debug, Clone)]
pub enum Outcome {
    Passed(Measurement),
    /// The reason completes a sentence that starts with the setting, as in `fails now`.
    Rejected(String),
    /// The machine lost a sample, so nothing is known.
    Unconfirmed,
}

#[derive(Debug, Clone)]
pub struct Measurement {
    /// For each problem, the figure of every metric.
    pub figures: Vec<IndexMap<String, Figure>>,
    /// For each objective, its reading in each round. Over several problems, that is their geometric mean.
    pub objectives: Vec<Vec<f64>>,
    pub samples: usize,
}

impl Outcome {
    pub fn measurement(&self) -> Option<&Measurement> {
        if let Self::Passed(measurement) = self { Some(measurement) } else { None }
    }
}

/// Returns the outcome of each candidate of each group. A group's candidates must be distinct.
pub fn verify(
    groups: &[Vec<Candidate>],
    loaded: &mut LoadedExperiment,
    options: ComparisonOptions,
    folder: impl Fn() -> Result<PathBuf>,
    observer: &dyn Observer,
) -> Result<Vec<Vec<Outcome>>> {
    let measure = |candidates: Vec<&Candidate>, loaded: &mut LoadedExperiment| {
        let points = candidates.iter().flat_map(|candidate| &candidate.points);
        let pairs = points.map(|point| Pair { old: None, new: point.clone() }).collect();
        let (run_options, made) = (RunOptions::fresh(loaded.experiment.grid.clone()), OnceCell::new());
        let new_folder = || folder().map(|path| made.get_or_init(|| path).clone());
        PairedComparison { loaded, old: None, pairs, options }.run(&run_options, new_folder, observer)?;
        let run = Run::open(&made.into_inner().unwrap_or_default())?;
        Result::Ok(candidates.into_iter().map(|candidate| judge(&run, candidate)).collect::<Vec<_>>())
    };
    let candidates: Vec<&Candidate> = groups.iter().flatten().collect();
    let mut outcomes = if candidates.is_empty() { Vec::new() } else { measure(candidates.clone(), loaded)? };
    // An unproven setting that ran gets no second chance, which would double its odds of passing by luck.
    let may_retry = |index: &usize| match &outcomes[*index] {
        Outcome::Passed(_) => false,
        Outcome::Rejected(reason) => candidates[*index].is_proven || reason == FAILS,
        Outcome::Unconfirmed => true,
    };
    let again: Vec<usize> = (0..candidates.len()).filter(may_retry).collect();
    if !again.is_empty() {
        observer.on_event(Event::Note("Measuring again where a setting failed or missed a limit."));
        forget_failures(loaded, again.iter().flat_map(|index| &candidates[*index].points))?;
        for (index, outcome) in again.iter().zip(measure(again.iter().map(|it| candidates[*it]).collect(), loaded)?) {
            if outcome.measurement().is_some() || !matches!(outcomes[*index], Outcome::Unconfirmed) {
                outcomes[*index] = outcome;
            }
        }
    }
    let mut outcomes = outcomes.into_iter();
    Ok(groups.iter().map(|group| outcomes.by_ref().take(group.len()).collect()).collect())
}

/// Makes the backend start afresh on these points. It remembers a failed build, which would seem to have failed again.
pub fn forget_failures<'p>(loaded: &mut LoadedExperiment, points: impl Iterator<Item = &'p Point>) -> Result<()> {
    let cases = points.map(|point| Case::new(&loaded.experiment, point.clone())).collect::<Result<Vec<_>>>()?;
    loaded.backend.forget_builds(&Vec::from_iter(&cases));
    loaded.backend.restart();
    Ok(())
}

fn judge(run: &Run, candidate: &Candidate) -> Outcome {
    let index_of = |point: &Point| run.points().iter().position(|result| result.point == *point);
    let Some(points) = candidate.points.iter().map(index_of).collect::<Option<Vec<usize>>>() else {
        return Outcome::Unconfirmed;
    };
    let statuses = || points.iter().map(|point| run.points()[*point].status());
    if statuses().any(|status| status == Status::Lost) {
        return Outcome::Unconfirmed;
    }
    let rounds = |metric: usize| {
        let readings = |point: &usize| {
            let rows = run.points()[*point].rows(Phase::Explore).iter();
            rows.map(|row| run.samples().metrics[metric][*row as usize]).filter(|it| !it.is_nan()).collect()
        };
        let series: Vec<Vec<f64>> = points.iter().map(readings).collect();
        geometric_means(&Vec::from_iter(series.iter().map(Vec::as_slice)))
    };
    let objectives: Vec<Vec<f64>> = run.objectives().into_iter().map(rounds).collect();
    if objectives.iter().any(Vec::is_empty) {
        return Outcome::Rejected(FAILS.into());
    }
    for check in points.iter().flat_map(|point| Ranking::of(run).limit_checks(*point, Phase::Explore)) {
        if check.holds != Some(true) {
            return Outcome::Rejected(format!("misses the limit `{}`", check.name));
        }
        if !candidate.is_proven && check.certainly_holds != Some(true) {
            return Outcome::Rejected(format!("doesn't clearly meet the limit `{}`", check.name));
        }
    }
    let figures = |point: &usize| {
        let metrics = run.metrics().iter().enumerate();
        let figure = |index| Figure::of(&run.series(*point, Phase::Explore, index));
        metrics.filter_map(|(index, metric)| Some((metric.name.clone(), figure(index)?))).collect()
    };
    let samples = objectives.first().map_or(0, Vec::len);
    Outcome::Passed(Measurement { figures: points.iter().map(figures).collect(), objectives, samples })
}
