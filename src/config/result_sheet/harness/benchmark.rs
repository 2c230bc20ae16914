//! What the readers of all harnesses produce, and how repeated and ambiguous names are settled.

use std::collections::{BTreeSet, HashMap};

use indexmap::{IndexMap, IndexSet};

use super::Harness;
use crate::config::result_sheet::counter_direction;
use crate::math::stats;
use crate::model::units::Unit;
use crate::model::{BenchmarkName, Failure, Metric, Quantity};

/// One benchmark in a harness's output.
#[derive(Debug, Clone)]
pub struct Benchmark {
    pub id: BenchmarkName,
    /// Its place among the benchmarks that nothing else tells it from, as in `1 of 2`.
    pub place: Option<String>,
    /// The values of hyperfine's parameters.
    pub params: IndexMap<String, String>,
    /// Its `time` and then its counters, by name, or the reason why it has none.
    pub outcome: Result<IndexMap<String, Series>, Failure>,
    /// Whether its time was printed with so few digits that a change of several per cent may not show.
    pub is_rounded: bool,
}

/// The readings of one metric.
#[derive(Debug, Clone)]
pub struct Series {
    pub metric: Metric,
    pub samples: Vec<f64>,
    /// The harness's own summary of the samples, where that isn't their median.
    estimate: Option<f64>,
}

impl Series {
    /// The one figure that stands for the samples.
    pub fn value(&self) -> f64 {
        self.estimate.or_else(|| stats::median(&stats::sorted(self.samples.iter().copied()))).unwrap_or(f64::NAN)
    }
}

/// One result that a harness reports. Entries that differ only in their outcome are repetitions of one benchmark.
#[derive(Debug, Clone)]
pub struct Entry {
    pub name: String,
    /// What tells it from other benchmarks of the same name, such as its package.
    pub scope: Vec<String>,
    /// Which it is of one program's benchmarks with this name and scope.
    pub occurrence: Option<usize>,
    /// See [`BenchmarkName::stem`].
    pub stem: Option<String>,
    /// See [`BenchmarkName::is_ambiguous`].
    pub is_ambiguous: bool,
    pub params: IndexMap<String, String>,
    pub outcome: Result<IndexMap<String, Series>, Failure>,
    /// The program that ran it, if the output names that.
    pub program: Option<String>,
    /// The index of the part of the output that it is in, and that of the part's list of names among the distinct ones.
    part: Option<(usize, usize)>,
    /// The significant digits of its time, if that was printed as text.
    digits: Option<usize>,
}

impl Entry {
    /// An entry whose times, in `unit`, are the `samples`. A unit such as `ops/s` makes them rates of iterations.
    pub fn timed(name: &str, samples: Vec<f64>, estimate: Option<f64>, unit: &str) -> Self {
        let (parsed, second, hertz) = (Unit::parse(unit), Unit::parse("s"), Unit::parse("1/s"));
        let is_rate = parsed.is_like(&hertz);
        if !is_rate && !parsed.is_like(&second) {
            return Self::failed(name, format!("its figure is in `{unit}`, which is no unit of time"));
        }
        let seconds =
            |value| if is_rate { parsed.convert(value, &hertz).recip() } else { parsed.convert(value, &second) };
        let (samples, estimate): (Vec<f64>, _) = (samples.into_iter().map(seconds).collect(), estimate.map(seconds));
        if samples.is_empty() || samples.iter().chain(&estimate).any(|time| !time.is_finite() || *time < 0.0) {
            return Self::failed(name, "its time is missing, infinite or below zero");
        }
        Self::new(name, Ok([("time".into(), Series { metric: Metric::time(), samples, estimate })].into()))
    }

    /// An entry whose time was printed as `number`, with a decimal point and without separators of thousands.
    pub fn printed(name: &str, number: &str, unit: &str) -> Self {
        let Ok(value) = number.parse::<f64>() else {
            return Self::failed(name, format!("its time `{number}` is not a number"));
        };
        let mantissa = number.split(['e', 'E']).next().unwrap_or_default();
        let digits = mantissa.chars().filter(char::is_ascii_digit).skip_while(|digit| *digit == '0').count();
        Self { digits: Some(digits), ..Self::timed(name, vec![value], None, unit) }
    }

    pub fn failed(name: &str, reason: impl std::fmt::Display) -> Self {
        Self::new(name, Err(Failure::failed(reason)))
    }

    pub fn skipped(name: &str, reason: &str) -> Self {
        Self::new(name, Err(Failure::unsupported(format!("skipped: {reason}").trim_end_matches([':', ' ']))))
    }

    fn new(name: &str, outcome: Result<IndexMap<String, Series>, Failure>) -> Self {
        Self {
            name: name.into(),
            scope: Vec::new(),
            occurrence: None,
            stem: None,
            is_ambiguous: false,
            params: IndexMap::new(),
            outcome,
            program: None,
            part: None,
            digits: None,
        }
    }

    #[must_use]
    pub fn within(self, scope: Vec<String>) -> Self {
        Self { scope, ..self }
    }

    /// Adds a counter, under a name that expressions can use. One in a unit of time or size is converted to seconds or
    /// bytes, because a harness may print each benchmark's with another prefix.
    pub fn add_counter(&mut self, name: &str, samples: Vec<f64>, unit: &str) {
        let (Ok(metrics), parsed) = (&mut self.outcome, Unit::parse(unit)) else { return };
        let name = counter_name(name);
        // A counter that happens to be called `time` must not replace the benchmark's.
        let name = if name == "time" { "counter_time".into() } else { name };
        let (unit, factor) = if parsed.is_known() { (parsed.base_name(), parsed.factor) } else { (unit.into(), 1.0) };
        let better = counter_direction(&name, &unit);
        let scaled = |value: f64| Unit::ONE.scaled(factor).convert(value, &Unit::ONE);
        let samples: Vec<f64> = samples.into_iter().filter(|value| value.is_finite()).map(scaled).collect();
        if !samples.is_empty() {
            let metric = Metric::new(&name, &unit, better);
            metrics.entry(name).or_insert(Series { metric, samples, estimate: None });
        }
    }

    /// Gives a counter the direction of a unit that only some of its harness's formats state, so that it can't keep it.
    pub fn direct_counter(&mut self, name: &str, unit: &str) {
        let name = counter_name(name);
        if let Some(series) = self.outcome.as_mut().ok().and_then(|metrics| metrics.get_mut(&name)) {
            series.metric.better = counter_direction(&name, unit);
        }
    }

    pub fn is_fault(&self) -> bool {
        self.outcome.as_ref().is_err_and(|failure| failure.status.is_fault())
    }

    /// Adds a counter that was printed as a number and a unit, such as `1.2 ms`.
    pub fn add_printed_counter(&mut self, name: &str, text: &str) {
        if let Ok(Quantity { value, unit }) = Quantity::parse(text) {
            self.add_counter(name, vec![value], &unit.unwrap_or_default());
        }
    }
}

/// Makes a name such as `allocs/op` or `·gc.count` into `allocs_per_op` or `gc_count`.
fn counter_name(printed: &str) -> String {
    let spelled = printed.replace('/', " per ").replace('%', " percent ");
    let words: Vec<&str> = spelled.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').collect();
    let name = words.into_iter().filter(|word| !word.is_empty()).collect::<Vec<_>>().join("_");
    if name.starts_with(|c: char| !c.is_ascii_digit()) { name } else { format!("counter_{name}") }
}

/// Joins the outputs of several programs, or of several runs of one, noting which part each entry is from.
pub fn join_parts(parts: Vec<Vec<Entry>>) -> Vec<Entry> {
    let (mut lists, mut joined) = (IndexSet::new(), Vec::new());
    for (index, mut part) in parts.into_iter().filter(|part| !part.is_empty()).enumerate() {
        let names: BTreeSet<String> = part.iter().map(|entry| entry.name.clone()).collect();
        let list = lists.insert_full(names).0;
        part.iter_mut().for_each(|entry| entry.part = Some((index, list)));
        joined.append(&mut part);
    }
    joined
}

/// Numbers the benchmarks that a harness lists under one name.
#[derive(Default)]
pub struct Namesakes(HashMap<(String, u64), usize>);

impl Namesakes {
    /// The occurrence of the next entry with this name and this index among its benchmark's repetitions.
    pub fn next(&mut self, name: &str, repetition: u64) -> usize {
        let count = self.0.entry((name.into(), repetition)).or_default();
        *count += 1;
        *count
    }
}

/// Merges the repetitions of each benchmark, which has failed if any of them has. Where several benchmarks have one
/// name, each gets the parts of its scope that differ, as in `BenchmarkSort (pkg/a)`.
///
/// With `may_repeat`, parts of the output that list the same benchmarks are taken to be runs of one program.
pub fn merge(entries: Vec<Entry>, harness: Harness, may_repeat: bool) -> Vec<Benchmark> {
    let mut names: IndexMap<String, IndexMap<_, Benchmark>> = IndexMap::new();
    // An ending that only one name has is more likely to be a part of it.
    let has_several = entries.iter().any(|entry| entry.name != entries[0].name);
    for entry in entries {
        let Entry { name: printed, mut scope, occurrence, stem, is_ambiguous, params, mut outcome, digits, .. } = entry;
        let part = entry.part.filter(|_| entry.program.is_none());
        let part = part.map(|(index, list)| if may_repeat { list } else { index });
        scope.extend(entry.program);
        let name = stem.as_ref().filter(|_| has_several || !is_ambiguous).unwrap_or(&printed).clone();
        if let (Some(0 | 1), Some(option), true) = (digits, harness.exact_option(), outcome.is_ok()) {
            let reason = format!("its time is printed with too few digits to use; add `{option}`");
            outcome = Err(Failure::unsupported(reason));
        }
        let is_rounded = digits.is_some_and(|digits| digits < 3);
        let namesakes = names.entry(name.clone()).or_default();
        let key = (scope.clone(), part, occurrence);
        let Some(known) = namesakes.get_mut(&key) else {
            let id = BenchmarkName { name, printed, stem, is_ambiguous, scope, qualifiers: Vec::new() };
            namesakes.insert(key, Benchmark { id, place: None, params, outcome, is_rounded });
            continue;
        };
        known.is_rounded |= is_rounded;
        match (&mut known.outcome, outcome) {
            (Ok(metrics), Ok(more)) => more.into_iter().for_each(|(name, series)| match metrics.get_mut(&name) {
                Some(known) => {
                    known.samples.extend(series.samples);
                    known.estimate = None;
                }
                None => drop(metrics.insert(name, series)),
            }),
            (Err(failure), _) if failure.status.is_fault() => {}
            (_, Err(failure)) => known.outcome = Err(failure),
            (Err(_), Ok(_)) => {}
        }
    }
    names.into_values().flat_map(|namesakes| tell_apart(namesakes.into_values().collect())).collect()
}

/// Qualifies the names of benchmarks that share one. A place includes the total, because a first of two can't be
/// taken for a first of three.
fn tell_apart(mut namesakes: Vec<Benchmark>) -> Vec<Benchmark> {
    let mut by_scope: HashMap<Vec<String>, Vec<&mut Benchmark>> = HashMap::new();
    namesakes.iter_mut().for_each(|it| by_scope.entry(it.id.scope.clone()).or_default().push(it));
    let mut shared = by_scope.keys().next().cloned().unwrap_or_default();
    shared.retain(|part| by_scope.keys().all(|scope| scope.contains(part)));
    for alike in by_scope.into_values() {
        let total = alike.len();
        for (Benchmark { id, place, .. }, number) in alike.into_iter().zip(1..) {
            *place = (total > 1).then(|| format!("{number} of {total}"));
            id.scope.extend(place.clone());
            id.qualifiers = id.scope.iter().filter(|part| !shared.contains(part)).cloned().collect();
            id.name = id.qualify(&id.name);
        }
    }
    namesakes
}
