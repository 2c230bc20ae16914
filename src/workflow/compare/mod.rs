//! Compares an old and a new set of samples, and gives a verdict for each point.
//!
//! [`compare`] matches the points of two finished sides, each of them a `ComparisonSide` that was read from a run or
//! from another tool's file. The result is a [`Comparison`].
//!
//! [`compare_versions`] measures two sides in the same rounds instead. A side that is a git revision is a [`Checkout`],
//! whose files are in a [`RevisionExport`]. `redirects` keeps its programs away from the working tree, and its
//! `IsolationCheck` refuses it if they get there anyway. [`Gate`] does all this for `run --against`, and sums it up as
//! [`Findings`].

mod checkout;
mod export;
mod files;
mod findings;
mod footprint;
mod gate;
mod home;
mod import;
mod isolation;
mod own_experiment;
mod redirects;
mod side;
mod units;
mod versions;

use std::collections::HashMap;

use indexmap::IndexMap;

pub use self::checkout::Checkout;
pub use self::export::{RevisionExport, paths_within};
pub use self::findings::Findings;
pub use self::gate::Gate;
pub(crate) use self::gate::direction;
pub use self::import::{ImportOptions, is_harness_folder};
pub use self::side::ComparisonSide;
pub use self::versions::{compare_versions, planned_points};
use crate::math::stats::{SignificanceTest, TestResult, VerdictRule};
use crate::model::{self, Better, Bindings, Error, Metric, Result, Value, describe_bindings};
use crate::results::run::{Run, facets_by};

/// The verdicts on one metric, with a row for each point.
#[derive(Debug)]
pub struct Comparison {
    pub metric: Metric,
    /// The parameters by which the points of the two sides were matched.
    pub params: Vec<String>,
    pub rows: Vec<(Bindings, TestResult)>,
    /// What a reader should know before trusting the verdicts.
    pub notes: Vec<String>,
}

impl Comparison {
    /// The verdicts of a run that was made with `--against`. The nth old sample of a point pairs with its nth new one.
    pub fn of_paired_run(run: &Run, threshold: f64) -> Self {
        let (metric, params) = (run.primary_metric(), run.layout().params.clone());
        let mut pairs = facets_by(run, &Vec::from_iter(0..params.len()));
        // A baseline that was measured only because a formula needs it has no old side.
        pairs.retain(|(_, sides)| {
            sides.len() > 1 || run.problems()[run.points()[sides[0]].problem].baseline != Some(sides[0])
        });
        let readings = |sides: &[usize], side| -> Vec<f64> {
            let results = sides.iter().map(|point| &run.points()[*point]).filter(|result| result.side == Some(side));
            // An old side that failed keeps its earlier readings, as it did in the comparison itself.
            let rows = results.filter(|it| side == model::Side::Old || it.failure.is_none()).flat_map(|it| &it.explore);
            rows.map(|row| run.samples().metrics[metric][*row as usize]).filter(|value| !value.is_nan()).collect()
        };
        let both = |sides: &[usize]| [model::Side::Old, model::Side::New].map(|side| readings(sides, side));
        let samples: Vec<_> = pairs.iter().map(|(_, sides)| both(sides)).collect();
        let better = units::infer_direction(&run.metrics()[metric], &run.metrics()[metric], false, &mut Vec::new());
        let higher_is_better = better.is_ok_and(|better| better == Better::Higher);
        let rule = VerdictRule { test: SignificanceTest::Sequential, threshold, higher_is_better };
        let judgements = rule.compare(samples.iter().map(|[old, new]| (&old[..], &new[..])));
        let rows = pairs.into_iter().map(|(point, _)| point).zip(judgements).collect();
        Self { metric: run.metrics()[metric].clone(), params, rows, notes: Vec::new() }
    }

    /// The parameters whose values differ between rows.
    pub fn varying(&self) -> Vec<String> {
        let differs = |name: &&String| self.rows.iter().any(|(point, _)| point.get(*name) != self.rows[0].0.get(*name));
        self.params.iter().filter(differs).cloned().collect()
    }
}

/// Compares two finished sides.
///
/// Points are matched by the parameters in `by`, or by all that both sides have if `by` is empty. `better` overrides
/// the direction that the sides give for the metric.
pub fn compare(
    mut old: ComparisonSide,
    mut new: ComparisonSide,
    by: &[String],
    test: SignificanceTest,
    threshold: f64,
    better: Option<Better>,
) -> Result<Comparison> {
    let mut notes = environment_differences(&old, &new);
    notes.extend([&old, &new].into_iter().filter_map(|side| side.failures.clone()));
    notes.extend([&old, &new].into_iter().flat_map(|side| side.notes.clone()));
    side::check_pooled(&old, &new)?;
    let factor = units::conversion_factor(&old.metric, &new.metric)?;
    old.points.iter_mut().flat_map(|(_, samples)| samples).for_each(|sample| *sample *= factor);
    let is_counter = old.benchmarks.is_some() || new.benchmarks.is_some();
    let better = better.map_or_else(|| units::infer_direction(&old.metric, &new.metric, is_counter, &mut notes), Ok)?;
    old.take_names(&new);
    old.take_benchmark_names(&new);
    let shared_params = new.params.iter().filter(|name| old.params.contains(name));
    let params = if by.is_empty() { shared_params.cloned().collect() } else { by.to_vec() };
    params.iter().try_for_each(|name| side::give_types(name, &mut old, &mut new))?;
    let matched = match_points(&old, &new, &params)?;

    let pairs = || matched.iter().map(|(_, [old, new])| (old.unwrap_or_default(), new.unwrap_or_default()));
    notes.extend(units::check_assumed_unit(&old, &new, pairs())?);
    let judgements = VerdictRule { test, threshold, higher_is_better: better == Better::Higher }.compare(pairs());
    let mut sizes: Vec<_> = pairs().map(|(old, new)| (old.len(), new.len())).filter(|(a, b)| a * b > 0).collect();
    // Sorting groups equal sample sizes, so that the test is asked only once about each.
    sizes.sort_unstable();
    let total = sizes.len();
    let undecidable = sizes.chunk_by(|a, b| a == b).filter(|group| !test.can_decide(group[0].0, group[0].1, total));
    let too_few: usize = undecidable.map(<[_]>::len).sum();
    if too_few > 0 {
        notes.push(format!(
            "{too_few} of {total} points have too few samples to be called better or worse: with {total} points, each \
             side needs {}",
            test.samples_needed(total)
        ));
    }
    notes.push(DRIFT_NOTE.into());
    let unit = new.metric.unit.clone().or(old.metric.unit.clone());
    let metric = Metric { unit, better: Some(better), ..new.metric.clone() };
    let rows = matched.into_iter().map(|(values, _)| values).zip(judgements).collect();
    Ok(Comparison { metric, params, rows, notes })
}

const DRIFT_NOTE: &str = "runs made at different times differ by drift that neither run's samples show; \
                          `runner run FILE --against REV` measures both in the same rounds";

/// A point's parameters, with its old and its new samples. A side that lacks the point has `None`.
type MatchedPoint<'a> = (Bindings, [Option<&'a [f64]>; 2]);

/// Matches the points of two sides by their values of `params`. The new side's points come first, in their order.
fn match_points<'a>(
    old: &'a ComparisonSide,
    new: &'a ComparisonSide,
    params: &[String],
) -> Result<Vec<MatchedPoint<'a>>> {
    let keys: Vec<_> = params.iter().map(|name| (name, key_function(name, [old, new]))).collect();
    let mut matched: IndexMap<Vec<Option<String>>, MatchedPoint<'a>> = IndexMap::new();
    for (index, side) in [(1, new), (0, old)] {
        if let Some(unknown) = params.iter().find(|name| !side.params.contains(name)) {
            return Err(Error::unknown_name("parameter", unknown, &side.params).with_context(&side.name));
        }
        for (point, samples) in &side.points {
            let values: Bindings =
                params.iter().filter_map(|name| Some((name.clone(), point.get(name)?.clone()))).collect();
            let key = keys.iter().map(|(name, key)| values.get(*name).map(key)).collect();
            let (_, sides) = matched.entry(key).or_insert((values, [None; 2]));
            if sides[index].replace(samples).is_some() {
                let others = side.params.iter().filter(|name| !params.contains(name));
                let (name, others) = (&side.name, others.cloned().collect::<Vec<_>>().join("`, `"));
                let message = format!("the points of {name} differ in `{others}`, which the sides aren't matched by");
                return Err(
                    Error::input(message).help("compare runs with the same parameters, or name a CSV's with `--by`")
                );
            }
        }
    }
    if !matched.values().any(|(_, sides)| sides.iter().all(Option::is_some)) {
        let example =
            |side: &ComparisonSide| side.points.first().map_or("nothing".into(), |(point, _)| describe_bindings(point));
        let (old, new) = (example(old), example(new));
        return Err(Error::input(format!("the two sides have no point in common: one has {old}, and the other {new}"))
            .help("name the parameters to match them by with `--by`"));
    }
    Ok(matched.into_values().collect())
}

/// The loosest key by which a parameter's values can be matched without merging two values of one side. So 1 in one
/// run finds "1" in the other, unless either run has both.
fn key_function(name: &str, sides: [&ComparisonSide; 2]) -> fn(&Value) -> String {
    let keeps_apart = |key: &fn(&Value) -> String| {
        sides.iter().all(|side| {
            let mut seen = HashMap::new();
            side.values(name).all(|value| *seen.entry(key(value)).or_insert(value) == value)
        })
    };
    let keys: [fn(&Value) -> String; 2] = [Value::loose_key, Value::match_key];
    keys.into_iter().find(keeps_apart).unwrap_or(|value| format!("{value:?}"))
}

/// A note for each fact about the machine or the tools that both sides record, with different values.
fn environment_differences(old: &ComparisonSide, new: &ComparisonSide) -> Vec<String> {
    let describe = |(name, before): (&String, &String)| {
        let after = new.environment.get(name)?;
        (after != before).then(|| format!("the {name} differs: {before} → {after}"))
    };
    old.environment.iter().filter_map(describe).collect()
}
