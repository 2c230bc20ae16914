//! Says which knobs mattered: the parameters that vary within a problem, and that a metric was found to depend on.

use std::collections::HashSet;

use indexmap::{IndexMap, IndexSet};

use super::{ProblemResult, Run};
use crate::math::search::{self, Errors, Observation, SearchDimension};
use crate::math::stats;
use crate::model::{Phase, Value};

/// The model's cost is cubic in its points and quadratic in its knobs.
const MAX_POINTS: usize = 200;
const MAX_KNOBS: usize = 40;
/// With more problems than this, each would have too few of the points.
const MAX_PROBLEMS: usize = 8;
/// An effect below 1% is of no interest, however certain it is.
const MIN_EFFECT: f64 = 0.01;
/// Up to this many points say too little about their own noise, so the scatter of their samples bounds it.
const FEW_POINTS: usize = 32;
const MIN_SAMPLES: usize = 3;
/// A metric counts as exact if this many points have several samples, and no point's samples differ.
const MIN_EXACT_POINTS: usize = 4;
/// That bound is at least 2%, because a memory layout can favour a point in all its samples.
const MIN_NOISE_BOUND: f64 = 0.02;

#[derive(Debug)]
pub struct Importance {
    /// Those with the largest effect come first.
    pub knobs: Vec<Knob>,
    /// Whether effects are ratios. They are differences if the metric has values at or below zero.
    pub has_ratios: bool,
    /// How many of the run's points were used.
    pub points: usize,
    /// How many parameters vary, counting those that name problems as one.
    pub axes: usize,
}

#[derive(Debug)]
pub struct Knob {
    /// Its parameter, followed by any that only ever change with that one.
    pub slots: Vec<usize>,
    /// How much the metric changes between its best and its worst value, unless chance could explain that.
    pub effect: Option<f64>,
    /// The smallest and the largest effect that it has in a problem, if there are several.
    pub range: Option<(f64, f64)>,
}

/// One parameter's values at the chosen points.
struct Levels {
    slots: Vec<usize>,
    dimension: SearchDimension,
    count: usize,
    /// The level of each point.
    codes: Vec<u32>,
}

impl Importance {
    /// Returns `None` if there is no knob, or if the run is a paired comparison.
    pub fn of(run: &Run, metric: usize) -> Option<Self> {
        let (points, slots) = choose_points(run, metric);
        let levels = merge_dependent(run, slots.iter().map(|slot| Levels::new(run, &points, *slot)).collect());
        if !(1..=MAX_KNOBS).contains(&levels.len()) || run.points().iter().any(|point| point.side.is_some()) {
            return None;
        }
        let series: Vec<Vec<f64>> = points.iter().map(|point| run.series(*point, Phase::Explore, metric)).collect();
        let has_ratios = series.iter().flatten().all(|value| *value > 0.0);
        // Other values are divided by the largest of them, so that the same bounds suit both scales.
        let largest = series.iter().flatten().fold(f64::MIN_POSITIVE, |largest, value| value.abs().max(largest));
        let scaled = |value: &f64| if has_ratios { value.ln() } else { value / largest };
        let unscaled = |effect: f64| if has_ratios { effect.exp() } else { effect * largest };
        let series: Vec<Vec<f64>> = series.iter().map(|values| values.iter().map(scaled).collect()).collect();
        let observation = |(index, point): (usize, &usize)| Observation {
            point: levels.iter().map(|levels| levels.codes[index]).collect(),
            problem: run.points()[*point].problem,
            time: if run.layout().is_search { *point as f64 / run.points().len() as f64 } else { 0.0 },
            value: stats::median(&series[index]).unwrap_or_default(),
        };
        let observations: Vec<Observation> = points.iter().enumerate().map(observation).collect();
        let dimensions: Vec<SearchDimension> = levels.iter().map(|levels| levels.dimension.clone()).collect();
        let errors = noise_bound(run, &series).map_or(Errors::Unbounded(run.direction(metric)), Errors::Bounded);
        let effects = search::importance(&dimensions, &observations, errors);
        let problems: IndexSet<usize> = observations.iter().map(|observation| observation.problem).collect();
        let knob = |(levels, effects): (Levels, Option<Vec<f64>>)| {
            let in_problem = |problem: &usize| {
                let own = effects.iter().flatten().zip(&observations).filter(|(_, it)| it.problem == *problem);
                mean(&Vec::from_iter(own.map(|(effect, _)| *effect)))
            };
            let each = stats::sorted(problems.iter().map(in_problem));
            let (least, most) = (each[0], each[each.len() - 1]);
            let effect = (most >= MIN_EFFECT).then(|| unscaled(mean(&each)));
            let range = effect.filter(|_| each.len() > 1).map(|_| (unscaled(least), unscaled(most)));
            Knob { slots: levels.slots, effect, range }
        };
        let axes = levels.len() + usize::from(run.problems().len() > 1);
        let mut knobs: Vec<Knob> = levels.into_iter().zip(effects).map(knob).collect();
        knobs.sort_by(|a, b| b.effect.unwrap_or(0.0).total_cmp(&a.effect.unwrap_or(0.0)));
        Some(Self { knobs, has_ratios, points: points.len(), axes })
    }

    /// Whether the parameter in this slot was found to matter.
    pub fn credits(&self, slot: usize) -> bool {
        self.knobs.iter().any(|knob| knob.effect.is_some() && knob.slots.contains(&slot))
    }
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len().max(1) as f64
}

/// The points to model, and the slots of the parameters that vary within their problems. Of a large run, it takes
/// problems at even steps, and a random sample of their points. When tuning, half of the sample is the best points.
fn choose_points(run: &Run, metric: usize) -> (Vec<usize>, Vec<usize>) {
    let step = run.problems().len().div_ceil(MAX_PROBLEMS).max(1);
    let problems: Vec<&ProblemResult> = run.problems().iter().step_by(step).collect();
    let sample = |problem: &&ProblemResult| {
        let scored = |point: &usize| {
            let median = run.median(*point, Phase::Explore, metric).filter(|median| median.is_finite())?;
            let better = run.direction(metric).filter(|_| run.is_tuning());
            Some((*point, better.map_or(run.points()[*point].key.0 as f64, |better| -better.loss(median))))
        };
        let (members, scores): (Vec<usize>, Vec<f64>) = problem.members.iter().filter_map(scored).unzip();
        let chosen = search::select_for_model(&scores, MAX_POINTS / problems.len());
        chosen.into_iter().map(|index| members[index]).collect::<Vec<_>>()
    };
    let mut samples: Vec<Vec<usize>> = problems.iter().map(sample).collect();
    // A baseline may be off the grid, and a constant in which only it differs is no knob.
    let is_baseline = |point: &usize| run.problems()[run.points()[*point].problem].baseline == Some(*point);
    let differs = |a: usize, b: usize, slot: usize| !run.points()[a].point[slot].matches(&run.points()[b].point[slot]);
    let varies = |slot: &usize| {
        samples.iter().any(|sample| {
            let mut others = sample.iter().filter(|point| !is_baseline(point));
            others.next().is_some_and(|first| others.any(|other| differs(*first, *other, *slot)))
        })
    };
    let (slots, constants): (Vec<usize>, Vec<usize>) = (0..run.layout().params.len()).partition(varies);
    for sample in &mut samples {
        let Some(other) = sample.iter().copied().find(|point| !is_baseline(point)) else { continue };
        sample.retain(|point| !constants.iter().any(|slot| differs(*point, other, *slot)));
    }
    (samples.into_iter().filter(|sample| sample.len() > 1).flatten().collect(), slots)
}

impl Levels {
    fn new(run: &Run, points: &[usize], slot: usize) -> Self {
        let values = || points.iter().map(|point| &run.points()[*point].point[slot]);
        let mut distinct: IndexMap<String, Option<f64>> = values().map(|it| (it.match_key(), it.as_f64())).collect();
        distinct.sort_by(|_, a, _, b| a.unwrap_or(0.0).total_cmp(&b.unwrap_or(0.0)));
        let (count, numbers) = (distinct.len(), distinct.values().copied().collect::<Option<Vec<f64>>>());
        let code = |value: &Value| distinct.get_index_of(&value.match_key()).unwrap_or(0) as u32;
        let dimension = numbers.map_or(SearchDimension::Categorical(count), SearchDimension::Ordered);
        Self { slots: vec![slot], dimension, count, codes: values().map(code).collect() }
    }

    fn determines(&self, other: &Self) -> bool {
        self.codes.iter().zip(&other.codes).collect::<HashSet<_>>().len() == self.count
    }
}

/// Joins a parameter to one that determines it, as in a table of rows. Their effects can't be told apart.
fn merge_dependent(run: &Run, mut levels: Vec<Levels>) -> Vec<Levels> {
    levels.sort_by_key(|levels| std::cmp::Reverse(levels.count));
    let mut merged: Vec<Levels> = Vec::new();
    for own in levels {
        // In a mere sample of the grid, a parameter whose values seldom recur seems to determine all others.
        let is_whole_grid = !run.layout().is_search && run.points().len() <= MAX_POINTS;
        let is_source =
            |other: &&mut Levels| (is_whole_grid || other.count * 4 <= own.codes.len()) && other.determines(&own);
        match merged.iter_mut().find(is_source) {
            Some(source) => source.slots.extend(own.slots),
            None => merged.push(own),
        }
    }
    merged.sort_by_key(|levels| levels.slots[0]);
    merged
}

/// The standard deviation of a single sample, which a median's error stays below. That holds only for points that
/// shared their rounds and their machine, or for a metric that repeats exactly, such as a size or a count.
fn noise_bound(run: &Run, series: &[Vec<f64>]) -> Option<f64> {
    let variance = |values: &Vec<f64>| {
        let centre = mean(values);
        values.iter().map(|value| (value - centre).powi(2)).sum::<f64>() / (values.len() - 1) as f64
    };
    let repeated: Vec<&Vec<f64>> = series.iter().filter(|values| values.len() > 1).collect();
    if repeated.len() >= MIN_EXACT_POINTS && repeated.iter().all(|values| values.iter().all(|it| *it == values[0])) {
        return Some(MIN_NOISE_BOUND);
    }
    let is_fair = !run.layout().is_search && run.samples().nodes.len() == 1;
    (is_fair && series.len() <= FEW_POINTS && series.iter().all(|values| values.len() >= MIN_SAMPLES))
        .then(|| mean(&Vec::from_iter(series.iter().map(variance))).sqrt().max(MIN_NOISE_BOUND))
}
