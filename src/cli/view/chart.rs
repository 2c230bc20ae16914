//! A plot as plain data. `plot` draws a [`Chart`] as text, and `report::svg` draws it as SVG.

use indexmap::IndexMap;

use super::labels::Labels;
use super::span::{AxisRange, min_max};
use super::text::clipped;
use super::units::{quantity, round_quantity};
use crate::math::stats::{Interval, Verdict};
use crate::model::{Better, Bindings, Metric, StopReason, Value, describe_bindings};
use crate::results::run::{Estimate, Run};

/// The most lines that one chart can show.
pub const MAX_SERIES: usize = 6;
/// A heat map's colours cover at least this ratio of values, so that noise doesn't look like a real difference.
const MIN_CONTRAST: f64 = 1.25;

/// A metric over one or two axes.
#[derive(Debug)]
pub struct Chart {
    /// The parameter values that all of its points share, which tell it from the other charts.
    pub fixed: Bindings,
    pub title: String,
    pub metric: Metric,
    pub kind: ChartKind,
    pub x: ChartAxis,
    /// The rows of a heat map, or the series of a line chart.
    pub y: Option<ChartAxis>,
    pub cells: IndexMap<Position, Datum>,
    pub overlays: Vec<Overlay>,
}

/// An index into the values of `x`, and one into those of `y`. The second is 0 if there is no `y`.
pub type Position = (usize, usize);

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum ChartKind {
    /// Needs numbers on `x`.
    Lines,
    /// The progress of a search. Needs numbers on `x`.
    BestSoFar,
    /// Figures in the order of their commits, with their levels as an overlay.
    History,
    Bars,
    HeatMap,
    /// Intervals around 1, with a band in which a change is too small to count.
    Ratios {
        threshold: f64,
    },
}

/// What a chart shows at one position.
#[derive(Debug, Clone, Copy)]
pub struct Datum {
    /// The estimate, or the reason why there is none.
    pub estimate: Result<Estimate, &'static str>,
    pub highlight: Option<Highlight>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Highlight {
    Winner,
    Outlier,
    Verdict(Verdict),
}

/// Values that weren't measured in this run, such as an ideal speed-up or a paper's results.
#[derive(Debug)]
pub struct Overlay {
    pub name: String,
    /// Whether the values are drawn as a dashed line. Otherwise each is a marker.
    pub is_line: bool,
    pub values: Vec<(Position, f64)>,
}

#[derive(Debug, Clone)]
pub struct ChartAxis {
    /// The axis has several parameters if they vary together.
    pub params: Vec<String>,
    /// Numbers are in ascending order. Other values keep the order in which they first appear.
    pub values: Vec<Value>,
    pub unit: Option<&'static str>,
}

impl Datum {
    pub fn new(value: Option<f64>, interval: Option<Interval>, highlight: Option<Highlight>) -> Self {
        Self { estimate: value.map(|value| Estimate { value, interval }).ok_or("missing"), highlight }
    }

    /// A point's estimate. Without a finite one, the reason is its failure, or why its sampling stopped early.
    pub fn of_point(run: &Run, point: usize, estimate: Option<Estimate>) -> Self {
        let result = &run.points()[point];
        let reason = match result.stopped {
            _ if result.failure.is_some() => result.status().name(),
            StopReason::Done => "no value",
            stopped => stopped.name(),
        };
        Self { estimate: estimate.filter(|estimate| estimate.value.is_finite()).ok_or(reason), highlight: None }
    }

    pub fn interval(&self) -> Option<Interval> {
        self.estimate.ok()?.interval
    }

    /// The value as `format` writes it, or the reason why there is none.
    pub fn describe(&self, format: impl Fn(f64) -> String) -> String {
        self.estimate.map_or_else(String::from, |estimate| format(estimate.value))
    }

    pub fn value(&self) -> Option<f64> {
        self.estimate.ok().map(|estimate| estimate.value)
    }
}

impl ChartAxis {
    /// Returns the axis of the distinct `values`, and the index on it of each item of `values`. Values that are
    /// spelled alike count as one, so those of parameters must have been through [`Labels`].
    pub fn of(params: Vec<String>, values: impl Iterator<Item = Value>) -> (Self, Vec<usize>) {
        let mut distinct: IndexMap<String, (usize, Value)> = IndexMap::new();
        let mut intern = |value: Value| {
            let next = distinct.len();
            distinct.entry(value.to_string()).or_insert((next, value)).0
        };
        let ids: Vec<usize> = values.map(&mut intern).collect();
        let mut distinct: Vec<(usize, Value)> = distinct.into_values().collect();
        if distinct.iter().all(|(_, value)| value.as_f64().is_some()) {
            distinct.sort_by(|(_, a), (_, b)| a.as_f64().unwrap_or(0.0).total_cmp(&b.as_f64().unwrap_or(0.0)));
        }
        let mut indices = vec![0; distinct.len()];
        distinct.iter().enumerate().for_each(|(index, (id, _))| indices[*id] = index);
        let axis = Self { params, values: distinct.into_iter().map(|(_, value)| value).collect(), unit: None };
        (axis, ids.into_iter().map(|id| indices[id]).collect())
    }

    /// An axis of the numbers from 1 to `count`.
    pub fn counting(name: &str, count: usize) -> Self {
        Self { params: vec![name.into()], values: (1..=count).map(Value::from).collect(), unit: None }
    }

    /// A point's value on an axis of `params`. For several parameters, that is a text such as `a=1 b=2`.
    pub fn value_of(params: &[String], point: &Bindings) -> Value {
        match params {
            [only] if point.contains_key(only) => point[only].clone(),
            _ => describe_bindings(params.iter().filter_map(|name| point.get_key_value(name))).into(),
        }
    }

    pub fn name(&self) -> String {
        self.params.join(", ")
    }

    /// The values as numbers, if there are any and all are finite numbers.
    pub fn numbers(&self) -> Option<Vec<f64>> {
        self.values.first()?;
        self.values.iter().map(|value| value.as_f64().filter(|number| number.is_finite())).collect()
    }

    pub fn label(&self, index: usize) -> String {
        match (self.unit, self.values[index].as_f64()) {
            (Some(_), Some(number)) => round_quantity(number, self.unit),
            _ => self.values[index].to_string(),
        }
    }

    /// A label of at most `max_chars`. One that is too long first loses the start that all labels share.
    pub fn short_label(&self, index: usize, max_chars: usize) -> String {
        let label = self.label(index);
        let excess = label.chars().count().saturating_sub(max_chars);
        if excess == 0 {
            return label;
        }
        let shared = |other: usize| self.label(other).chars().zip(label.chars()).take_while(|(a, b)| a == b).count();
        match (0..self.values.len()).map(shared).min().unwrap_or(0).min(excess + 1) {
            0 | 1 => clipped(&label, max_chars),
            skipped => clipped(&String::from_iter(['…'].into_iter().chain(label.chars().skip(skipped))), max_chars),
        }
    }

    /// A value with its parameter's name, as in `n=8`.
    pub fn setting(&self, index: usize) -> String {
        if let [only] = &self.params[..] { format!("{only}={}", self.label(index)) } else { self.label(index) }
    }

    /// Whether the values grow by factors and cover at least two orders of magnitude, as sizes do.
    pub fn holds_sizes(&self) -> bool {
        let span = self.numbers().map(|numbers| AxisRange::of_axis(&numbers));
        span.is_some_and(|span| span.is_log && span.high / span.low >= 100.0)
    }

    fn index_of(&self, point: &Bindings) -> Option<usize> {
        let wanted = Self::value_of(&self.params, point);
        self.values.iter().position(|value| value.matches(&wanted))
    }
}

impl Chart {
    pub fn new(
        metric: Metric,
        kind: ChartKind,
        x: ChartAxis,
        y: Option<ChartAxis>,
        cells: IndexMap<Position, Datum>,
    ) -> Self {
        Self { fixed: Bindings::new(), title: metric.name.clone(), metric, kind, x, y, cells, overlays: Vec::new() }
    }

    pub fn heading(&self) -> String {
        if self.fixed.is_empty() {
            return self.title.clone();
        }
        format!("{}: {}", describe_bindings(&self.fixed), self.title)
    }

    pub fn unit(&self) -> Option<&str> {
        self.metric.unit.as_deref()
    }

    /// Adds a marker for each of `references` whose point is on this chart.
    pub fn add_reference<'b>(&mut self, name: &str, references: impl IntoIterator<Item = (&'b Bindings, f64)>) {
        let locate = |point: &Bindings| {
            let fits = self.fixed.iter().all(|(name, value)| point.get(name).is_none_or(|own| own.matches(value)));
            Some((self.x.index_of(point)?, self.y.as_ref().map_or(Some(0), |y| y.index_of(point))?)).filter(|_| fits)
        };
        let values: Vec<_> =
            references.into_iter().filter_map(|(point, value)| Some((locate(point)?, value))).collect();
        if !values.is_empty() {
            self.overlays.push(Overlay { name: name.into(), is_line: false, values });
        }
    }

    /// The smallest and the largest value.
    pub fn range(&self) -> Option<(f64, f64)> {
        min_max(self.cells.values().filter_map(Datum::value))
    }

    pub fn overlay_values(&self) -> impl Iterator<Item = f64> {
        self.overlays.iter().flat_map(|overlay| &overlay.values).map(|(_, value)| *value)
    }

    /// A number that is lower for better values, and infinite for a missing one.
    pub fn loss(&self, datum: &Datum) -> f64 {
        datum.value().map_or(f64::INFINITY, |value| self.metric.better.unwrap_or_default().loss(value))
    }

    /// Whether to show `a` in place of `b` where both fall on one cell. A highlighted datum is preferred, and then
    /// the better one.
    pub fn prefers(&self, a: &Datum, b: &Datum) -> bool {
        (a.highlight.is_none(), self.loss(a)) < (b.highlight.is_none(), self.loss(b))
    }

    pub fn quantity(&self, value: f64) -> String {
        quantity(value, self.unit())
    }

    /// The range that a heat map's colours cover, given the range of its values.
    pub fn colour_range(&self, (low, high): (f64, f64)) -> AxisRange {
        let (low, high) = match self.metric.better {
            _ if low <= 0.0 => (low, high),
            Some(Better::Higher) => (low.min(high / MIN_CONTRAST), high),
            _ => (low, high.max(low * MIN_CONTRAST)),
        };
        // On a linear scale, a few very bad cells would leave a single colour for all the good ones.
        AxisRange { low, high, is_log: low > 0.0 && high / low > 4.0 }
    }

    /// How good a value is, from 0 at the worse end of `span` to 1 at the better end.
    pub fn score(&self, value: f64, span: AxisRange) -> f64 {
        if self.metric.better == Some(Better::Higher) { span.fraction(value) } else { 1.0 - span.fraction(value) }
    }

    /// Each value that beats all earlier ones, with its index on `x`.
    pub fn improvements(&self) -> Vec<(usize, f64)> {
        let mut best = f64::INFINITY;
        let is_improvement = |(_, datum): &(&Position, &Datum)| {
            let before = best;
            best = best.min(self.loss(datum));
            best < before
        };
        self.cells.iter().filter(is_improvement).filter_map(|((x, _), datum)| Some((*x, datum.value()?))).collect()
    }

    /// The indices on `x` of the bars or ratios to draw. If there are more than `max`, the most important are kept.
    pub fn leading_rows(&self, max: usize) -> Vec<usize> {
        let mut rows: Vec<(usize, &Datum)> = self.cells.iter().map(|((x, _), datum)| (*x, datum)).collect();
        rows.sort_by_key(|(x, _)| *x);
        if rows.len() > max {
            let rank = |datum: &Datum| match datum.highlight {
                Some(Highlight::Verdict(verdict)) => {
                    (verdict as u8, -datum.value().map_or(0.0, |ratio| (ratio - 1.0).abs()))
                }
                highlight => (u8::from(highlight.is_none()), self.loss(datum)),
            };
            rows.sort_by(|(_, a), (_, b)| rank(a).0.cmp(&rank(b).0).then(rank(a).1.total_cmp(&rank(b).1)));
        }
        rows.into_iter().take(max).map(|(x, _)| x).collect()
    }

    /// Says which rows [`Self::leading_rows`] keeps, if it drops any.
    pub fn rows_remark(&self, max: usize) -> Option<String> {
        let which = if self.kind == ChartKind::Bars { "best" } else { "most changed" };
        (self.cells.len() > max)
            .then(|| format!("the {max} {which} of {}", super::count(self.cells.len() as u64, "row")))
    }
}

/// Returns the axis of the parameters in `slots` over the points `members`, and each point's index on it.
pub fn axis_over(run: &Run, slots: &[usize], members: &[usize]) -> (ChartAxis, Vec<usize>) {
    let params: Vec<String> = slots.iter().map(|slot| run.layout().params[*slot].clone()).collect();
    let labels = Labels::of_points(run, slots, members.iter().copied());
    let value = |member: &usize| -> Value {
        match slots {
            [only] => labels.value(&params[0], &run.points()[*member].point[*only]),
            _ => labels.describe(&run.bindings(*member, slots)).into(),
        }
    };
    let (axis, indices) = ChartAxis::of(params.clone(), members.iter().map(value));
    let range_end = &run.start().experiment["params"][axis.name()]["to"];
    let is_bytes = axis.name().contains("bytes") || range_end.as_str().is_some_and(|size| size.ends_with('B'));
    (ChartAxis { unit: is_bytes.then_some("B"), ..axis }, indices)
}
