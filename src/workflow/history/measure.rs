//! Measures a range of commits in shared rounds, and finds the steps between them.

use indexmap::IndexMap;

use super::revisions::Revisions;
use super::trend::{Series, Trend};
use crate::host::git::Commit;
use crate::math::{stats, steps};
use crate::model::{Bindings, Error, Metric, Phase, Result, units};
use crate::results::run::Run;

pub struct MeasureOptions<'a> {
    /// The metric, if it isn't the experiment's primary one.
    pub metric: Option<&'a str>,
    pub rounds: u32,
    /// Of a longer range, this many commits are measured, evenly spaced. It is at least 2.
    pub max_commits: usize,
    /// The smallest relative change that counts as a step.
    pub threshold: f64,
}

/// The readings of one point, for each commit at which it ran.
#[derive(Default)]
struct Readings {
    name: Bindings,
    commits: Vec<usize>,
    rounds: Vec<Vec<f64>>,
}

pub fn measure(revisions: &Revisions<'_>, options: &MeasureOptions<'_>) -> Result<Trend> {
    let (commits, mut notes) = (revisions.range.commits.clone(), Vec::new());
    let count = options.max_commits.min(commits.len());
    let chosen: Vec<usize> = (0..count).map(|index| index * (commits.len() - 1) / (count - 1)).collect();
    if count < commits.len() {
        notes.push(format!(
            "only {count} of the {} commits were measured, so a step may lie anywhere in its `range`; `runner bisect` \
             finds the commit, and `--max-commits` measures more",
            commits.len()
        ));
    }
    let metric = revisions.metric(options.metric)?;
    let (mut points, mut incomplete) = (IndexMap::<String, Readings>::new(), Vec::new());
    let mut described = metric.clone();
    for (commit, folder) in chosen.iter().zip(revisions.measure(&chosen, options.rounds)?) {
        let run = folder.map(|folder| Run::open(&folder)).transpose()?;
        let is_complete = match &run {
            Some(run) => add_run(&mut points, run, *commit, &mut described, options.rounds as usize)?,
            None => false,
        };
        incomplete.extend((!is_complete).then(|| &commits[*commit]));
    }
    if points.values().all(|point| point.commits.len() < 2) {
        return Err(Error::input(format!("no point has a `{}` at two of the commits", metric.name)));
    }
    if !incomplete.is_empty() {
        let names: Vec<&str> = incomplete.into_iter().map(Commit::short).collect();
        notes.push(format!("some or all points failed at these commits, and are left out there: {}", names.join(" ")));
    }
    let series = |Readings { name, commits, rounds }| {
        let figures =
            rounds.iter().filter_map(|rounds| stats::median(&stats::sorted(rounds.iter().copied()))).collect();
        Series { name, commits, figures, fit: steps::in_shared_rounds(&rounds, options.threshold) }
    };
    Ok(Trend { metric: described, commits, series: points.into_values().map(series).collect(), notes })
}

/// Adds a commit's readings, and returns whether all its points had them. A metric without a unit takes the run's.
fn add_run(
    points: &mut IndexMap<String, Readings>,
    run: &Run,
    commit: usize,
    metric: &mut Metric,
    rounds: usize,
) -> Result<bool> {
    let Ok(index) = run.metric(&metric.name) else { return Ok(false) };
    let (own, params) = (&run.metrics()[index], Vec::from_iter(0..run.layout().params.len()));
    metric.unit = metric.unit.take().or(own.unit.clone());
    let mut is_complete = true;
    for (point, result) in run.points().iter().enumerate() {
        let readings = result.rows(Phase::Explore).iter().map(|row| run.samples().metrics[index][*row as usize]);
        let readings: Vec<f64> = readings.filter(|reading| reading.is_finite()).take(rounds).collect();
        if readings.len() < rounds {
            is_complete = false;
            continue;
        }
        let factor = match own.unit.as_deref().zip(metric.unit.as_deref()) {
            Some((from, to)) => units::conversion(from, to).ok_or_else(|| {
                Error::input(format!("`{}` is in {from} at one commit and in {to} at another", metric.name))
            })?,
            None => 1.0,
        };
        let name = run.bindings(point, &params);
        let series = points.entry(format!("{name:?}")).or_insert(Readings { name, ..Readings::default() });
        series.commits.push(commit);
        series.rounds.push(readings.into_iter().map(|reading| reading * factor).collect());
    }
    Ok(is_complete)
}
