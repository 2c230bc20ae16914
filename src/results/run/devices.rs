//! Warns if the devices of a run's jobs may differ or be broken, since that would pass for a difference between points.

use std::collections::{BTreeMap, BTreeSet};

use super::Run;
use crate::math::stats;
use crate::model::{Phase, device_name, list_first};

/// The smallest relative difference between two devices' medians of a baseline that counts as a disagreement.
const DISAGREEMENT: f64 = 0.05;

/// A device on which fewer points than this have failed may just have been given those that fail anywhere.
const MIN_SUSPICIOUS_FAILURES: usize = 3;

/// One device's readings of a baseline.
struct Readings<'r> {
    device: &'r str,
    sorted: Vec<f64>,
    median: f64,
}

pub fn device_warnings(run: &Run) -> Vec<String> {
    [broken_device_warning(run), cores_warning(run), speed_warning(run)].into_iter().flatten().collect()
}

/// The number of cores that all the run's figures were measured with, if `--jobs` made that fewer than the machine's.
pub fn cores_per_job(run: &Run) -> Option<usize> {
    let [Some(cores)] = core_counts(run)[..] else { return None };
    Some(cores as usize)
}

/// The distinct numbers of cores behind the run's figures. `None` stands for the whole machine.
fn core_counts(run: &Run) -> Vec<Option<u32>> {
    let rows = run.points().iter().flat_map(|point| point.rows(Phase::Explore).iter().chain(point.rows(Phase::Final)));
    let mut counts = BTreeSet::new();
    counts.extend(rows.map(|row| run.samples().cores[*row as usize]));
    counts.into_iter().collect()
}

/// Warns of a run that was resumed with another number of jobs. No baseline can show that this does no harm, because
/// points may differ in how they gain from more cores.
pub(super) fn cores_warning(run: &Run) -> Option<String> {
    let counts = core_counts(run);
    if counts.len() < 2 || run.layout().device("kind").is_some_and(|kind| kind != "cpu") {
        return None;
    }
    let counts = counts.iter().flatten().map(u32::to_string).chain(counts.contains(&None).then(|| "all".into()));
    let effect =
        if run.is_tuning() { "the best point may have missed the final stage" } else { "the points can't be compared" };
    Some(format!(
        "samples were taken on different numbers of cores ({}); if the program's speed depends on that, {effect}; \
         start a new run, and keep to one `--jobs`",
        Vec::from_iter(counts).join(", ")
    ))
}

/// Warns of a device on which nothing has worked. Without a baseline, only that can show it to be broken.
fn broken_device_warning(run: &Run) -> Option<String> {
    let mut failures = BTreeMap::<&str, usize>::new();
    let failed_on = run.points().iter().filter_map(|point| point.failed_on.as_deref());
    failed_on.for_each(|device| *failures.entry(device).or_default() += 1);
    let (broken, failed, working) = failures.into_iter().find_map(|(device, failed)| {
        let working = exploring_devices(run);
        (failed >= MIN_SUSPICIOUS_FAILURES && !working.contains(device)).then_some((device, failed, *working.first()?))
    })?;
    Some(format!(
        "all {failed} points on {} have failed, while points on {} work; if the device is at fault, leave it out and \
         go on with `--resume --retry-failed`",
        device_name(broken),
        device_name(working)
    ))
}

/// The devices that explored the points which work.
fn exploring_devices(run: &Run) -> BTreeSet<&str> {
    run.points().iter().flat_map(|point| run.samples().exploring_devices(point.rows(Phase::Explore))).collect()
}

fn speed_warning(run: &Run) -> Option<String> {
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
        device_name(high),
        device_name(low),
    ))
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
    let used = exploring_devices(run);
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
        list_first(4, used.into_iter().map(device_name))
    ))
}
