//! Comparisons: of two sets of finished samples, and of the working tree with a git revision.

mod against;
mod export;
mod side;
mod units;

use indexmap::IndexMap;

pub use self::against::Checkout;
pub use self::export::Export;
pub use self::side::{Side, Wanted};
use crate::math::stats::{Judgement, Rule, Test};
use crate::model::{self, Better, Bindings, Error, Metric, Phase, Result};
use crate::results::recording::spelling;
use crate::results::run::{Run, facets_by};

#[derive(Debug)]
pub struct Comparison {
    pub metric: Metric,
    pub params: Vec<String>,
    pub rows: Vec<(Bindings, Judgement)>,
    /// What a reader should know before trusting the verdicts.
    pub notes: Vec<String>,
}

impl Comparison {
    /// The verdicts of a run made with `--against`, whose samples pair up by their order.
    pub fn of_duel(run: &Run, threshold: f64) -> Self {
        let (metric, params) = (run.primary_metric(), run.layout().params.clone());
        let slots: Vec<usize> = (0..params.len()).collect();
        let mut pairs = facets_by(run, &slots);
        // A baseline that was measured only for the formulas' sake has no old side.
        pairs.retain(|(_, sides)| {
            sides.len() > 1 || run.problems()[run.points()[sides[0]].problem].baseline != Some(sides[0])
        });
        let readings = |sides: &[usize], side| -> Vec<f64> {
            let outcomes = sides.iter().map(|point| &run.points()[*point]).filter(|outcome| outcome.side == Some(side));
            let rows = outcomes.flat_map(|outcome| outcome.rows(Phase::Explore));
            rows.map(|row| run.samples().metrics[metric][*row as usize]).filter(|value| !value.is_nan()).collect()
        };
        let samples: Vec<_> = pairs
            .iter()
            .map(|(_, sides)| [model::Side::Old, model::Side::New].map(|side| readings(sides, side)))
            .collect();
        let rule = Rule { test: Test::Sequential, threshold, higher_is_better: run.better(metric) == Better::Higher };
        let judgements = rule.judge(samples.iter().map(|[old, new]| (&old[..], &new[..])));
        let rows = pairs.into_iter().map(|(point, _)| point).zip(judgements).collect();
        Self { metric: run.metrics()[metric].clone(), params, rows, notes: Vec::new() }
    }

    /// The parameters whose values differ between rows.
    pub fn varying(&self) -> Vec<String> {
        let differs = |name: &&String| self.rows.iter().any(|(point, _)| point.get(*name) != self.rows[0].0.get(*name));
        self.params.iter().filter(differs).cloned().collect()
    }
}

/// A point's old and new samples, where the side has it.
type Sides<'a> = [Option<&'a [f64]>; 2];

pub fn compare(
    mut old: Side,
    new: Side,
    by: &[String],
    test: Test,
    threshold: f64,
    better: Option<Better>,
) -> Result<Comparison> {
    let mut notes = differences(&old, &new);
    let factor = units::factor(&old.metric, &new.metric)?;
    old.points.iter_mut().flat_map(|(_, samples)| samples).for_each(|sample| *sample *= factor);
    let better = better.map_or_else(|| direction(&old.metric, &new.metric, &mut notes), Ok)?;
    let params: Vec<String> = if by.is_empty() {
        new.params.iter().filter(|name| old.params.contains(name)).cloned().collect()
    } else {
        by.to_vec()
    };
    let mut matched: IndexMap<Vec<String>, (Bindings, Sides<'_>)> = IndexMap::new();
    for (place, side) in [(1, &new), (0, &old)] {
        if let Some(unknown) = params.iter().find(|name| !side.params.contains(name)) {
            return Err(Error::unknown("parameter", unknown, &side.params).within(&side.name));
        }
        for (point, samples) in &side.points {
            let values: Bindings =
                params.iter().filter_map(|name| Some((name.clone(), point.get(name)?.clone()))).collect();
            let (_, sides) = matched.entry(values.values().map(spelling).collect()).or_insert((values, [None; 2]));
            if sides[place].replace(samples).is_some() {
                let own: Vec<&str> =
                    side.params.iter().filter(|name| !params.contains(name)).map(String::as_str).collect();
                let error = Error::input(format!(
                    "the points of {} differ in `{}`, which the sides aren't matched by",
                    side.name,
                    own.join("`, `")
                ));
                return Err(error.help("compare runs with the same parameters, or name a CSV's with `--by`"));
            }
        }
    }
    if !matched.values().any(|(_, sides)| sides.iter().all(Option::is_some)) {
        let example = |side: &Side| {
            side.points.first().map_or("nothing".into(), |(point, _)| crate::model::describe_bindings(point))
        };
        let error = Error::input(format!(
            "the two sides have no point in common: one has {}, and the other {}",
            example(&old),
            example(&new)
        ));
        return Err(error.help("name the parameters to match them by with `--by`"));
    }
    let pairs = || matched.values().map(|(_, [old, new])| (old.unwrap_or_default(), new.unwrap_or_default()));
    let judgements = Rule { test, threshold, higher_is_better: better == Better::Higher }.judge(pairs());
    let sizes: Vec<(usize, usize)> =
        pairs().map(|(old, new)| (old.len(), new.len())).filter(|(old, new)| old * new > 0).collect();
    let mut distinct = sizes.clone();
    distinct.sort_unstable();
    let too_few: usize = distinct
        .chunk_by(|a, b| a == b)
        .filter(|alike| !test.can_decide(alike[0].0, alike[0].1, sizes.len()))
        .map(<[_]>::len)
        .sum();
    if too_few > 0 {
        notes.push(format!("{too_few} of {0} points have too few samples to be called better or worse: with {0} points, each side needs {1}", sizes.len(), test.samples_needed(sizes.len())));
    }
    notes.push("runs made at different times differ by drift that neither run's samples show; `runner run FILE --against REV` measures both in the same rounds".into());
    let unit = new.metric.unit.clone().or(old.metric.unit.clone());
    let metric = Metric { unit, better: Some(better), ..new.metric.clone() };
    Ok(Comparison {
        metric,
        params,
        rows: matched.into_values().map(|(values, _)| values).zip(judgements).collect(),
        notes,
    })
}

fn direction(old: &Metric, new: &Metric, notes: &mut Vec<String>) -> Result<Better> {
    match (old.better, new.better) {
        (Some(a), Some(b)) if a != b => {
            Err(Error::input(format!("the two sides disagree on which way `{}` is better", new.name))
                .help("settle it with `--better`"))
        }
        (Some(better), _) | (_, Some(better)) => Ok(better),
        _ if new.name.contains("time") || old.is_duration() || new.is_duration() => Ok(Better::Lower),
        _ if old.is_rate() || new.is_rate() => Ok(Better::Higher),
        _ => {
            notes.push(format!(
                "nothing says which way `{}` is better, so lower is assumed; if not, add `--better higher`",
                new.name
            ));
            Ok(Better::Lower)
        }
    }
}

/// What differs between the machines and tools, where both sides tell.
fn differences(old: &Side, new: &Side) -> Vec<String> {
    let differs = |(name, before): (&String, &String)| {
        new.circumstances
            .get(name)
            .filter(|after| *after != before)
            .map(|after| format!("the {name} differs: {before} → {after}"))
    };
    old.circumstances.iter().filter_map(differs).collect()
}
