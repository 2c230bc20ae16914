//! What running an experiment would take.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::time::Duration;

use super::points::{Definition, Side};
use super::stale::Publication;
use crate::math::stats;
use crate::model::Key;
use crate::results::locate;
use crate::results::run::Run;

pub struct Cost {
    pub points: u64,
    /// The fewest and the most, with warm-ups.
    pub samples: (u64, u64),
    /// With the name of the run that it is judged by.
    pub time: Option<(Duration, String)>,
}

impl Cost {
    pub(super) fn of(side: &Side, results: Option<&Path>, publications: &[Publication]) -> Self {
        let experiment = &side.subject.experiment;
        let listed = side.points.len();
        let budget = experiment.search.budget().saturating_mul(side.problems);
        let points = match (experiment.layout.is_search, side.is_listed) {
            (false, _) => listed,
            (true, true) => budget.min(listed),
            (true, false) => budget,
        };
        let total = |each: &dyn Fn(&Definition) -> f64| {
            side.points.values().map(each).sum::<f64>() * points as f64 / listed as f64
        };
        let samples = |count: fn(&Definition) -> u32| {
            total(&|point| f64::from(count(point)) + f64::from(point.case.measure.warmup)).round() as u64
        };
        let local = results
            .and_then(|results| locate::newest_run(results, &experiment.document.path, |_| true))
            .and_then(|folder| Run::open(&folder).ok());
        let timed = |run: &Run| {
            let paces = paces(run);
            let usual = stats::median(&stats::sorted(paces.values().map(|(seconds, _)| *seconds)))?;
            let seconds = total(&|point| {
                let (measure, known) = (point.case.measure, paces.get(&point.case.id()));
                let (seconds, count) =
                    known.copied().unwrap_or((usual, (measure.repeat.time.as_secs_f64() / usual) as u32));
                let least = if experiment.search.races() { 1 } else { measure.repeat.min };
                seconds * (f64::from(count.clamp(least, measure.repeat.max)) + f64::from(measure.warmup))
            });
            let finals: f64 = run
                .points()
                .iter()
                .flat_map(|outcome| &outcome.finals)
                .map(|row| run.samples().elapsed[*row as usize])
                .sum();
            let limit =
                experiment.search.time.map_or(f64::INFINITY, |span| span.0.as_secs_f64() * side.problems as f64);
            Some((
                Duration::try_from_secs_f64(seconds.min(limit) + finals).ok()?,
                run.folder().file_name()?.to_string_lossy().into(),
            ))
        };
        Self {
            points: points as u64,
            samples: (samples(|point| point.case.measure.repeat.min), samples(|point| point.case.measure.repeat.max)),
            time: local.iter().chain(publications.iter().rev().map(|publication| &publication.run)).find_map(timed),
        }
    }
}

/// By a point's parameters: the seconds of one sample, and how many were taken.
fn paces(run: &Run) -> HashMap<Key, (f64, u32)> {
    let measured = run.points().iter().filter(|outcome| !outcome.explore.is_empty());
    measured
        .map(|outcome| {
            let seconds: f64 = outcome.explore.iter().map(|row| run.samples().elapsed[*row as usize]).sum();
            let id = Key::of(&run.layout().params.iter().zip(&outcome.point).collect::<BTreeMap<_, _>>());
            (id, (seconds / outcome.explore.len() as f64, outcome.explore.len() as u32))
        })
        .collect()
}
