//! Chooses what to plot from the shape of a grid.

use indexmap::IndexMap;

use crate::model::{Better, Bindings, Metric, Phase, Value, describe_bindings};
use crate::results::Run;

/// A metric over one or two parameters.
#[derive(Debug)]
pub struct Chart {
    /// The problem, where there are several.
    pub title: String,
    pub metric: Metric,
    pub x: Axis,
    pub y: Option<Axis>,
    /// By place on `x` and `y`: the point, and its median unless it has none.
    pub cells: IndexMap<(usize, usize), (usize, Option<f64>)>,
    /// Whether a cell is the best of several points, which differ in further parameters.
    pub is_reduced: bool,
    pub winner: Option<usize>,
}

#[derive(Debug)]
pub struct Axis {
    pub name: String,
    pub slot: usize,
    /// Numbers ascend; other values keep the file's order.
    pub values: Vec<Value>,
}

impl Axis {
    fn of(run: &Run, members: &[usize], slot: usize) -> Self {
        let distinct: IndexMap<String, &Value> = members
            .iter()
            .map(|member| &run.points[*member].point[slot])
            .map(|value| (value.to_string(), value))
            .collect();
        let mut axis =
            Self { name: run.layout().params[slot].clone(), slot, values: distinct.into_values().cloned().collect() };
        if axis.numbers().is_some() {
            axis.values.sort_by(|a, b| a.as_f64().partial_cmp(&b.as_f64()).unwrap_or(std::cmp::Ordering::Equal));
        }
        axis
    }

    pub fn numbers(&self) -> Option<Vec<f64>> {
        self.values.iter().map(Value::as_f64).collect()
    }

    fn places(&self) -> IndexMap<String, usize> {
        self.values.iter().enumerate().map(|(place, value)| (value.to_string(), place)).collect()
    }
}

impl Chart {
    /// Those that `[report]` asks for. Otherwise one for each problem when tuning, else one for the whole run.
    pub fn all(run: &Run) -> impl Iterator<Item = Self> {
        let groups = match run.layout() {
            layout if layout.report.x.is_some() => run.facets(),
            layout if layout.goal.is_some() => {
                run.problems.iter().map(|problem| (problem.values.clone(), problem.members.clone())).collect()
            }
            _ => vec![(Bindings::new(), (0..run.points.len()).collect())],
        };
        let varying = run.varying();
        groups.into_iter().filter_map(move |(values, members)| {
            let chart = Self::new(run, &members, &varying, run.shown_metric())?;
            let winner = run.winner(&run.problems[run.points[members[0]].problem]).map(|winner| winner.point);
            Some(Self { title: describe_bindings(&values), winner, ..chart })
        })
    }

    fn new(run: &Run, members: &[usize], varying: &[usize], metric: usize) -> Option<Self> {
        let mut axes: Vec<Axis> =
            varying.iter().map(|slot| Axis::of(run, members, *slot)).filter(|axis| axis.values.len() > 1).collect();
        let report = &run.layout().report;
        axes.sort_by_key(|axis| (report.x.as_ref() != Some(&axis.name), std::cmp::Reverse(axis.values.len())));
        let x = (!axes.is_empty()).then(|| axes.remove(0))?;
        let with_axes = |y: Option<&Axis>| {
            let (across, down) = (x.places(), y.map(Axis::places));
            let mut cells: IndexMap<(usize, usize), (usize, Option<f64>)> = IndexMap::new();
            let loss = |median: Option<f64>| median.map_or(f64::INFINITY, |median| run.better(metric).loss(median));
            for member in members {
                let point = &run.points[*member].point;
                let place = (
                    across[&point[x.slot].to_string()],
                    y.zip(down.as_ref()).map_or(0, |(y, down)| down[&point[y.slot].to_string()]),
                );
                let median = run.median(*member, Phase::Explore, metric);
                if cells.get(&place).is_none_or(|(_, known)| loss(median) < loss(*known)) {
                    cells.insert(place, (*member, median));
                }
            }
            cells
        };
        // A parameter that only follows `x`, as in a group of rows, adds no second dimension.
        let y =
            axes.into_iter().find(|y| report.y.as_ref() == Some(&y.name) || with_axes(Some(y)).len() > x.values.len());
        let cells = with_axes(y.as_ref());
        let chart = Self {
            title: String::new(),
            metric: run.metrics[metric].clone(),
            is_reduced: cells.len() < members.len(),
            x,
            y,
            cells,
            winner: None,
        };
        chart.range().map(|_| chart)
    }

    /// The least and the greatest median.
    pub fn range(&self) -> Option<(f64, f64)> {
        self.cells
            .values()
            .filter_map(|(_, median)| Some(((*median)?, (*median)?)))
            .reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
    }

    /// From 0 for the worst median to 1 for the best.
    pub fn merit(&self, value: f64, (low, high): (f64, f64)) -> f64 {
        let share = Span::new(low, high).share(value);
        if self.metric.better == Some(Better::Higher) { share } else { 1.0 - share }
    }

    /// Whether the points are better joined by lines than set out in cells or bars.
    pub fn suits_lines(&self) -> bool {
        let series = self.y.as_ref().map_or(1, |y| y.values.len());
        self.x.numbers().is_some() && series <= 6 && self.x.values.len() > if series == 1 { 8 } else { 12 }
    }
}

/// A stretch of numbers to draw, on a log scale if it spans magnitudes.
#[derive(Debug, Clone, Copy)]
pub struct Span {
    pub low: f64,
    pub high: f64,
    pub is_log: bool,
}

impl Span {
    pub fn new(low: f64, high: f64) -> Self {
        Self { low, high, is_log: low > 0.0 && high / low > 50.0 }
    }

    pub fn share(self, value: f64) -> f64 {
        let share = if self.is_log {
            (value / self.low).ln() / (self.high / self.low).ln()
        } else {
            (value - self.low) / (self.high - self.low)
        };
        if share.is_finite() { share.clamp(0.0, 1.0) } else { 0.5 }
    }

    pub fn at(self, share: f64) -> f64 {
        if self.is_log {
            self.low * (self.high / self.low).powf(share)
        } else {
            self.low + (self.high - self.low) * share
        }
    }
}

/// The span of an axis's numbers: a log scale where they grow by factors, or none for 0 aside.
pub fn axis_span(numbers: &[f64]) -> Span {
    let (first, last) = (numbers[0], numbers[numbers.len() - 1]);
    let is_geometric = numbers.len() > 3 && numbers[numbers.len() / 2] < first + (last - first) / 5.0;
    let least_positive = numbers.iter().copied().find(|number| *number > 0.0).unwrap_or(1.0);
    match is_geometric && first >= 0.0 {
        true => Span { low: if first > 0.0 { first } else { least_positive / 2.0 }, high: last, is_log: true },
        false => Span { low: first, high: last, is_log: false },
    }
}
