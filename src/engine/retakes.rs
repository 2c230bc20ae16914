//! Decides which samples were disturbed by the rest of the machine, and how often to take those again.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use crate::backend::{Backend, Reading, SampleError, SampleRequest};
use crate::config::experiment::{Case, Experiment};
use crate::config::expr::Expr;
use crate::host::interference::{InterferenceMonitor, WorkerSnapshot};
use crate::model::{Interference, Key, Metric, RunLayout, Value, seconds_in};

/// A longer sample isn't taken again. That would cost much, and it would hardly find the machine quiet throughout.
const MAX_RETAKEN_TIME: Duration = Duration::from_secs(1);

/// One call of the backend, with a reading for each point of the launch.
pub struct Attempt {
    pub readings: Vec<Result<Reading, SampleError>>,
    pub elapsed: Duration,
    pub interference: Option<Interference>,
}

impl Attempt {
    pub fn is_disturbed(&self) -> bool {
        self.interference.unwrap_or_default().disturbed
    }

    pub fn is_worth_retaking(&self) -> bool {
        self.is_disturbed() && self.elapsed <= MAX_RETAKEN_TIME
    }

    pub fn waited(&self) -> f64 {
        self.interference.unwrap_or_default().waited
    }
}

/// Takes samples, and notes the interference with each.
pub struct InterferenceMeter {
    /// There is none if the figures were recorded elsewhere.
    monitor: Option<InterferenceMonitor>,
    /// The measured times and rates that the primary metric, the objectives and the limits rest on.
    timings: Vec<Metric>,
    /// Whether there are timings, or the primary metric has no unit to tell by. Setting `retakes` then makes it one.
    may_be_timed: bool,
    /// Whether the experiment and the readings so far leave the metric's name to runner.
    is_name_free: bool,
    /// For each point, its first timing for as long as all later ones have repeated it exactly.
    constants: HashMap<Key, Option<f64>>,
}

impl InterferenceMeter {
    pub fn new(experiment: &Experiment) -> Self {
        let layout = &experiment.layout;
        let declared = experiment.document.root.entries_at("metrics").map(|(name, _)| name);
        let mut names = layout.params.iter().chain(&layout.derived).map(String::as_str).chain(declared);
        let is_name_free = !names.any(Interference::clashes_with);
        let monitor = (!experiment.info.is_recorded).then(InterferenceMonitor::start);
        let timings = timings(layout, &experiment.goal.metrics);
        let may_be_timed =
            !timings.is_empty() || layout.metric(&layout.primary_metric).is_some_and(|it| it.unit.is_none());
        Self { monitor, timings, may_be_timed, is_name_free, constants: HashMap::new() }
    }

    pub fn sample(&mut self, backend: &mut dyn Backend, cases: &[&Case], request: &SampleRequest) -> Attempt {
        let workers = (self.monitor.is_some() && backend.cpu_usage().is_none()).then(WorkerSnapshot::take);
        let started = Instant::now();
        let mut readings = backend.sample_together(cases, request);
        let elapsed = started.elapsed();
        let usage = workers.map(WorkerSnapshot::usage_since).or_else(|| backend.cpu_usage());
        let mut interference =
            self.monitor.as_mut().zip(usage).and_then(|(monitor, usage)| monitor.interference(&usage));
        if let Some(interference) = &mut interference {
            let mut is_timed = false;
            for (case, reading) in cases.iter().zip(&mut readings) {
                let Ok(reading) = reading else { continue };
                let asks_for_retakes = case.measure.retakes.is_some_and(|count| count > 0);
                is_timed |= self.is_timed(case, reading, elapsed) || (asks_for_retakes && self.may_be_timed);
                let has_own = reading.metrics.iter().any(|(name, _)| Interference::clashes_with(name))
                    || reading.labels.keys().any(|name| Interference::clashes_with(name));
                self.is_name_free &= !has_own;
                if self.is_name_free {
                    reading.metrics.set(Interference::METRIC, interference.waited);
                }
            }
            interference.disturbed &= is_timed;
        }
        Attempt { readings, elapsed, interference }
    }

    /// Whether a reading comes from a clock that ran during the sample. A time that is longer than the sample took, or
    /// that never varies, was simulated or looked up.
    fn is_timed(&mut self, case: &Case, reading: &Reading, elapsed: Duration) -> bool {
        let measured = |metric: &Metric| {
            let seconds_per_unit =
                metric.measured_in.as_deref().or(metric.unit.as_deref()).and_then(seconds_in).unwrap_or(0.0);
            reading.metrics.get(&metric.name).filter(|value| value * seconds_per_unit <= elapsed.as_secs_f64())
        };
        let Some(value) = self.timings.iter().find_map(measured) else { return false };
        let is_first = !self.constants.contains_key(&case.id());
        let constant = self.constants.entry(case.id()).or_insert(Some(value));
        constant.take_if(|constant| *constant != value);
        is_first || constant.is_none()
    }
}

/// The measured metrics that waiting for a core would change, among those that decide results.
fn timings(layout: &RunLayout, goal_metrics: &[usize]) -> Vec<Metric> {
    // A GPU times its kernels by its own clock.
    if matches!(layout.facts.get("device"), Some(Value::Table(device)) if device.get("gpu") == Some(&Value::Bool(true)))
    {
        return Vec::new();
    }
    let mut used: Vec<&Metric> = layout
        .metric(&layout.primary_metric)
        .into_iter()
        .chain(goal_metrics.iter().map(|slot| &layout.metrics[*slot]))
        .collect();
    let mut next = 0;
    while let Some(metric) = used.get(next) {
        let formula = metric.expr.as_deref().and_then(|text| Expr::parse(text).ok());
        for read in formula.iter().flat_map(Expr::names).filter_map(|name| layout.metric(name)) {
            used.extend((!used.contains(&read)).then_some(read));
        }
        next += 1;
    }
    let is_timing = |metric: &&Metric| {
        let is_cpu_time = ["user", "sys"].contains(&metric.name.as_str());
        metric.expr.is_none()
            && !is_cpu_time
            && (metric.is_duration() || metric.is_rate() || metric.name.ends_with("flops"))
    };
    used.into_iter().filter(is_timing).cloned().collect()
}
