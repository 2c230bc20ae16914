//! Finds the finalists that lie at the end of an axis of numbers or quantities which could go further. That takes the
//! grid, which a run's results lack, so it is recorded with the final stage.

use super::trial::Trial;
use crate::config::experiment::Experiment;
use crate::config::grid::Grid;
use crate::model::{AxisEdge, Quantity, Value};

/// Counts and fractions end at these values, so an axis isn't expected to go past them.
const NATURAL_BOUNDS: [f64; 2] = [0.0, 1.0];
/// A parameter is multiplied by these to see whether the end of an axis that reads it follows.
const PROBE_FACTORS: [f64; 4] = [2.0, 64.0, 1.0 / 2.0, 1.0 / 64.0];

pub fn open_edges(experiment: &Experiment, finalists: &[&Trial]) -> Vec<AxisEdge> {
    let (grid, mut edges) = (&experiment.grid, Vec::new());
    for (slot, name) in grid.params().iter().enumerate().filter(|(_, name)| experiment.is_tuned(name)) {
        let written = experiment.document.root.nearest("params").get(name).map(|node| node.to_value().to_string());
        let axis = TunedAxis { grid, slot, written: written.unwrap_or_default() };
        let fixed = grid.axis_values(name).and_then(ends);
        for trial in finalists {
            let params = &trial.case().point[..grid.params().len()];
            let computed = axis.computed_ends(params);
            for end in fixed.iter().chain(&computed).flatten().filter(|end| end.value.matches(&params[slot])) {
                let is_allowed = |next: Value| {
                    let point = grid.complete_point(&replaced(params, slot, next));
                    point.is_ok_and(|point| grid.rejection(&point).is_none())
                };
                if end.next_values().any(is_allowed)
                    && !(end.is_largest && axis.reads_machine(experiment))
                    && !(computed.is_some() && axis.follows_parameters(end, params))
                {
                    edges.push(AxisEdge { key: trial.planned.key, param: name.clone(), is_largest: end.is_largest });
                }
            }
        }
    }
    edges
}

struct TunedAxis<'g> {
    grid: &'g Grid,
    slot: usize,
    /// Its entry in `[params]`.
    written: String,
}

impl TunedAxis<'_> {
    /// Whether it is computed from a number such as `host.cores`, so that it already goes as far as the machine does.
    fn reads_machine(&self, experiment: &Experiment) -> bool {
        experiment.layout.facts.iter().any(|(table, facts)| {
            let Value::Table(facts) = facts else { return false };
            let is_read = |fact: &String| self.written.contains(&format!("{table}.{fact}"));
            facts.iter().any(|(fact, value)| value.as_f64().is_some() && is_read(fact))
        })
    }

    /// Its ends at a point, if an expression computes its values from other parameters.
    fn computed_ends(&self, params: &[Value]) -> Option<[End; 2]> {
        let (grid, name) = (self.grid, &self.grid.params()[self.slot]);
        if grid.axis_lengths().get(name.as_str()) != Some(&None) || grid.is_offered(name) {
            return None;
        }
        let others = grid.params().iter().cloned().zip(params.iter().cloned()).filter(|(other, _)| other != name);
        let values = grid.unconstrained().pinned(&others.collect()).combinations_of(std::slice::from_ref(name)).ok()?;
        ends(&Vec::from_iter(values.into_iter().flat_map(|values| values.into_values())))
    }

    /// Whether another parameter sets an end, as `n` does the top of `powers_of_two(8, n)`. That is a bound of the
    /// problem, whereas the 8 was chosen.
    fn follows_parameters(&self, end: &End, params: &[Value]) -> bool {
        let mut read =
            (0..params.len()).filter(|it| *it != self.slot && self.written.contains(&self.grid.params()[*it]));
        read.any(|slot| {
            let Some(number) = params[slot].as_f64() else { return false };
            // How far the end moves outwards if the parameter has another value.
            let shift = |number: f64| {
                let is_whole = matches!(params[slot], Value::Int(_));
                let value = if is_whole { Value::Int(number as i64) } else { Value::Float(number) };
                let ends = self.computed_ends(&replaced(params, slot, value));
                ends.map_or(0.0, |ends| (ends[usize::from(end.is_largest)].size - end.size) * end.direction())
            };
            // In `min(n, 256)` a larger `n` moves nothing, so only a slightly smaller one shows that it is the bound.
            PROBE_FACTORS.iter().any(|factor| shift(number * factor) > 0.0) || shift(number * 0.999) != 0.0
        })
    }
}

fn replaced(params: &[Value], slot: usize, value: Value) -> Vec<Value> {
    let mut params = params.to_vec();
    params[slot] = value;
    params
}

/// The smallest or the largest value of an axis.
struct End {
    value: Value,
    is_largest: bool,
    /// The value as a number, and its neighbour. Those of quantities are in one unit.
    size: f64,
    inner: f64,
    is_whole: bool,
    bounds: &'static [f64],
}

/// The smallest and the largest of some numbers or quantities. An axis of two is a switch, whose winner is always at an
/// end, so it has none.
fn ends(values: &[Value]) -> Option<[End; 2]> {
    let last = values.len().checked_sub(1).filter(|last| *last >= 2)?;
    let numbers = values.iter().map(Value::as_f64).collect::<Option<Vec<f64>>>();
    let (sizes, bounds) = numbers.map(|numbers| (numbers, &NATURAL_BOUNDS[..])).or_else(|| quantities(values))?;
    let mut order = Vec::from_iter(0..values.len());
    order.sort_by(|a, b| sizes[*a].total_cmp(&sizes[*b]));
    let is_whole = values.iter().all(|value| matches!(value, Value::Int(_)));
    Some([(false, order[0], order[1]), (true, order[last], order[last - 1])].map(|(is_largest, own, inner)| End {
        value: values[own].clone(),
        is_largest,
        size: sizes[own],
        inner: sizes[inner],
        is_whole,
        bounds,
    }))
}

/// The sizes of texts such as `4 KiB` or `250ms` in one unit, and the natural bounds of those.
fn quantities(values: &[Value]) -> Option<(Vec<f64>, &'static [f64])> {
    let all = values.iter().map(|value| Quantity::parse(value.as_str()?).ok()).collect::<Option<Vec<_>>>()?;
    // Texts without a unit may be versions, whose order isn't that of numbers.
    let first = all.iter().find(|quantity| quantity.unit.is_some())?;
    let unit = first.base_unit();
    let converted = all.iter().map(|quantity| quantity.in_unit(&unit, (unit == "B").then_some(1024.0)).ok());
    let alike = || -> Option<Vec<f64>> {
        all.iter().map(|quantity| (quantity.unit == first.unit).then_some(quantity.value)).collect()
    };
    let bounds: &[f64] = match unit.as_str() {
        _ if first.unit.as_deref() == Some("%") => return Some((alike()?, &[0.0, 100.0][..])),
        "" | "B" => &NATURAL_BOUNDS,
        _ => &[0.0],
    };
    Some((converted.collect::<Option<Vec<f64>>>().or_else(alike)?, bounds))
}

impl End {
    fn direction(&self) -> f64 {
        if self.is_largest { 1.0 } else { -1.0 }
    }

    /// The values with which the axis might go on: by the same step, or by the same factor.
    fn next_values(&self) -> impl Iterator<Item = Value> {
        let Self { size, inner, is_whole, .. } = *self;
        let stop_at = move |next: f64, bound: &f64| if (bound - size) * (next - bound) >= 0.0 { *bound } else { next };
        let bounded = move |next: f64| self.bounds.iter().fold(if is_whole { next.round() } else { next }, stop_at);
        let steps = [size + (size - inner), size * (size / inner)].into_iter().filter(|next| next.is_finite());
        steps.map(bounded).filter(move |next| (next - size) * self.direction() > 0.0).filter_map(|next| self.like(next))
    }

    /// The value of another size, written like this one.
    fn like(&self, size: f64) -> Option<Value> {
        let Some(text) = self.value.as_str() else {
            return Some(if self.is_whole { Value::Int(size as i64) } else { Value::Float(size) });
        };
        let unit = text.trim_start_matches(|character: char| character.is_ascii_digit() || character == '.');
        let number: f64 = text[..text.len() - unit.len()].parse().ok()?;
        Some(Value::Text(format!("{}{unit}", number * size / self.size).into()))
    }
}
