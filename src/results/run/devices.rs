//! Warns if the devices of a run's jobs may differ in speed, since that would pass for a difference between points.

use std::collections::{BTreeMap, BTreeSet};

use super::Run;
use crate::math::stats;
use crate::model::{Phase, list_first};

/// The smallest relative difference between two devices' medians of a baseline that counts as a disagreement.
const DISAGREEMENT: f64 = 0.05;

/// One device's readings of a baseline.
struct Readings<'r> {
    device: &'r str,
    sorted: Vec<f64>,
    median: f64,
}

pub fn device_warning(run: &Run) -> Option<String> {
    if run.samples().devices.len() < 2 {
        return None;
    }
    let baselines = run.problems().iter().filter_map(|problem| problem.baseline);
    let readings: Vec<Vec<Readings>> = baselines.map(|baseline| by_device(run, baseline)).collect();
    let disagreements = readings.iter().filter_map(|devices| disagreement(devices));
    let Some((gap, low, high)) = disagreements.max_by(|a, b| a.0.total_cmp(&b.0)) else {
        return unchecked_warning(run, &readings);
    };
    let effect = if run.is_tuning() {
        "the finalists were compared on one device, but other figures depend on where they were taken"
    } else {
        "differences of that size between points may be the devices'"
    };
    Some(format!(
        "the jobs disagree about the baseline: its `{}` is {:.0}% higher on {} than on {}; {effect}; `device` in \
         `show --samples` tells which job took what; use fewer jobs, or devices that are alike",
        run.metrics()[run.primary_metric()].name,
        gap * 100.0,
        name(high),
        name(low),
    ))
}

fn name(device: &str) -> &str {
    if device.is_empty() { "the whole machine" } else { device }
}

/// A point's readings of the primary metric on each device, from the lowest median to the highest.
fn by_device(run: &Run, point: usize) -> Vec<Readings<'_>> {
    let (samples, mut values) = (run.samples(), BTreeMap::<&str, Vec<f64>>::new());
    for row in run.points()[point].rows(Phase::Explore).iter().map(|row| *row as usize) {
        let value = samples.metrics[run.primary_metric()][row];
        values.entry(samples.device_of(row)).or_default().extend(Some(value).filter(|value| !value.is_nan()));
    }
    let readings = values.into_iter().filter_map(|(device, values)| {
        let sorted = stats::sorted(values);
        Some(Readings { device, median: stats::median(&sorted)?, sorted })
    });
    let mut readings: Vec<Readings> = readings.collect();
    readings.sort_by(|a, b| a.median.total_cmp(&b.median));
    readings
}

/// The relative gap between the lowest and the highest device, and their names, if it is large and more than noise.
fn disagreement<'r>(devices: &[Readings<'r>]) -> Option<(f64, &'r str, &'r str)> {
    let [low, .., high] = devices else { return None };
    let gap = (high.median - low.median) / low.median.abs();
    // A few samples can't make the test significant, so ranges that don't overlap count too.
    let is_real = || low.sorted.last() < high.sorted.first() || stats::mann_whitney(&low.sorted, &high.sorted) < 0.01;
    (gap.is_finite() && gap > DISAGREEMENT && is_real()).then_some((gap, low.device, high.device))
}

/// Warns of a study that was timed on devices which no one baseline has compared. Tuning needs no warning, because its
/// final stages run on one device.
fn unchecked_warning(run: &Run, baselines: &[Vec<Readings>]) -> Option<String> {
    let rows = run.points().iter().flat_map(|point| point.rows(Phase::Explore));
    let used: BTreeSet<&str> = rows.map(|row| run.samples().device_of(*row as usize)).collect();
    let has_all = |devices: &Vec<Readings>| used.iter().all(|used| devices.iter().any(|it| it.device == *used));
    let metric = &run.metrics()[run.primary_metric()];
    if used.len() < 2 || run.is_tuning() || baselines.iter().any(has_all) || !(metric.is_duration() || metric.is_rate())
    {
        return None;
    }
    let remedy = if baselines.is_empty() { "`objective.baseline` would have every job check that, and " } else { "" };
    Some(format!(
        "points were measured on {}, and nothing shows that those are equally fast; {remedy}`device` in \
         `show --samples` tells which job took what",
        list_first(4, used.into_iter().map(name))
    ))
}
