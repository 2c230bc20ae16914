//! A plot as plain data, which is drawn in text or as SVG.

use indexmap::IndexMap;

use super::span::{Span, extremes};
use super::units::round_quantity;
use crate::math::stats::Verdict;
use crate::model::{Better, Bindings, Metric, Value, describe_bindings};
use crate::results::run::{Estimate, Run};

/// The most lines that one chart can show.
pub const MOST_SERIES: usize = 6;
/// How much worse than the best the dark end of a heat map is at least, so that noise doesn't look like contrast.
const LEAST_CONTRAST: f64 = 1.25;

/// A metric over one or two axes.
#[derive(Debug)]
pub struct Chart {
    /// What all its points have in common, where there are several charts.
    pub fixed: Bindings,
    pub title: String,
    pub metric: Metric,
    pub form: Form,
    pub x: Axis,
    /// What runs down a heat map, or tells lines apart.
    pub y: Option<Axis>,
    pub cells: IndexMap<Place, Spot>,
    pub guides: Vec<Guide>,
}

/// Places on `x` and `y`.
pub type Place = (usize, usize);

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Form {
    /// These two need numbers on `x`.
    Lines,
    BestSoFar,
    Bars,
    HeatMap,
    /// Intervals around 1, with the band in which a change doesn't count.
    Ratios {
        threshold: f64,
    },
}

#[derive(Debug, Clone, Copy)]
pub struct Spot {
    /// Or why there is none.
    pub figure: Result<Estimate, &'static str>,
    pub flag: Option<Flag>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Flag {
    Winner,
    Outlier,
    Judged(Verdict),
}

/// Figures that weren't measured here, such as an ideal or a paper's.
#[derive(Debug)]
pub struct Guide {
    pub name: String,
    /// Whether they form a dashed line. Otherwise they are bare marks.
    pub is_line: bool,
    pub values: Vec<(Place, f64)>,
}

#[derive(Debug)]
pub struct Axis {
    /// Several, where they vary together.
    pub params: Vec<String>,
    /// Numbers ascend; other values keep their order.
    pub values: Vec<Value>,
    pub unit: Option<&'static str>,
}

impl Spot {
    pub fn value(&self) -> Option<f64> {
        self.figure.ok().map(|estimate| estimate.value)
    }
}

impl Axis {
    /// The axis of the distinct `values`, and the place of each of them on it.
    pub fn of(params: Vec<String>, values: impl Iterator<Item = Value>) -> (Self, Vec<usize>) {
        let mut distinct: IndexMap<String, (usize, Value)> = IndexMap::new();
        let mut enrol = |value: Value| {
            let next = distinct.len();
            distinct.entry(value.to_string()).or_insert((next, value)).0
        };
        let arrivals: Vec<usize> = values.map(&mut enrol).collect();
        let mut distinct: Vec<(usize, Value)> = distinct.into_values().collect();
        if distinct.iter().all(|(_, value)| value.as_f64().is_some()) {
            distinct.sort_by(|(_, a), (_, b)| a.as_f64().unwrap_or(0.0).total_cmp(&b.as_f64().unwrap_or(0.0)));
        }
        let mut places = vec![0; distinct.len()];
        distinct.iter().enumerate().for_each(|(place, (arrival, _))| places[*arrival] = place);
        let axis = Self { params, values: distinct.into_iter().map(|(_, value)| value).collect(), unit: None };
        (axis, arrivals.into_iter().map(|arrival| places[arrival]).collect())
    }

    /// 1, 2, … `count`.
    pub fn counting(name: &str, count: usize) -> Self {
        Self { params: vec![name.into()], values: (1..=count).map(Value::from).collect(), unit: None }
    }

    /// What stands for a point on an axis of `params`.
    pub fn value_of(params: &[String], point: &Bindings) -> Value {
        match params {
            [only] if point.contains_key(only) => point[only].clone(),
            _ => describe_bindings(params.iter().filter_map(|name| point.get_key_value(name))).into(),
        }
    }

    pub fn name(&self) -> String {
        self.params.join(", ")
    }

    pub fn numbers(&self) -> Option<Vec<f64>> {
        self.values.first()?;
        self.values.iter().map(|value| value.as_f64().filter(|number| number.is_finite())).collect()
    }

    pub fn label(&self, place: usize) -> String {
        match (self.unit, self.values[place].as_f64()) {
            (Some(_), Some(number)) => round_quantity(number, self.unit),
            _ => self.values[place].to_string(),
        }
    }

    /// `name=value`.
    pub fn setting(&self, place: usize) -> String {
        if let [only] = &self.params[..] { format!("{only}={}", self.label(place)) } else { self.label(place) }
    }

    /// Whether its numbers grow by factors over magnitudes, as sizes do.
    pub fn holds_sizes(&self) -> bool {
        let span = self.numbers().map(|numbers| Span::of_axis(&numbers));
        span.is_some_and(|span| span.is_log && span.high / span.low >= 100.0)
    }

    fn place_of(&self, point: &Bindings) -> Option<usize> {
        let wanted = Self::value_of(&self.params, point);
        self.values.iter().position(|value| value.matches(&wanted))
    }
}

impl Chart {
    pub fn new(metric: Metric, form: Form, x: Axis, y: Option<Axis>, cells: IndexMap<Place, Spot>) -> Self {
        Self { fixed: Bindings::new(), title: metric.name.clone(), metric, form, x, y, cells, guides: Vec::new() }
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

    /// Adds as bare marks those of `figures` that name a place of this chart.
    pub fn mark<'b>(&mut self, name: &str, figures: impl IntoIterator<Item = (&'b Bindings, f64)>) {
        let place = |point: &Bindings| {
            let fits = self.fixed.iter().all(|(name, value)| point.get(name).is_none_or(|own| own.matches(value)));
            Some((self.x.place_of(point)?, self.y.as_ref().map_or(Some(0), |y| y.place_of(point))?)).filter(|_| fits)
        };
        let values: Vec<_> = figures.into_iter().filter_map(|(point, figure)| Some((place(point)?, figure))).collect();
        if !values.is_empty() {
            self.guides.push(Guide { name: name.into(), is_line: false, values });
        }
    }

    /// The least and the greatest median.
    pub fn range(&self) -> Option<(f64, f64)> {
        extremes(self.cells.values().filter_map(Spot::value))
    }

    pub fn guide_values(&self) -> impl Iterator<Item = f64> {
        self.guides.iter().flat_map(|guide| &guide.values).map(|(_, value)| *value)
    }

    /// Less is better, and no figure is worst.
    pub fn loss(&self, spot: &Spot) -> f64 {
        spot.value().map_or(f64::INFINITY, |value| self.metric.better.unwrap_or_default().loss(value))
    }

    /// What a heat map's colours run over.
    pub fn heat_span(&self, (low, high): (f64, f64)) -> Span {
        let (low, high) = match self.metric.better {
            _ if low <= 0.0 => (low, high),
            Some(Better::Higher) => (low.min(high / LEAST_CONTRAST), high),
            _ => (low, high.max(low * LEAST_CONTRAST)),
        };
        // Otherwise a few very bad cells would leave one colour for all the good ones.
        Span { low, high, is_log: low > 0.0 && high / low > 4.0 }
    }

    /// From 0 at the worse end of `span` to 1 at the better.
    pub fn merit(&self, value: f64, span: Span) -> f64 {
        if self.metric.better == Some(Better::Higher) { span.share(value) } else { 1.0 - span.share(value) }
    }

    /// Each new best along `x`, with its place.
    pub fn records(&self) -> Vec<(usize, f64)> {
        let mut best = f64::INFINITY;
        let is_record = |(_, spot): &(&Place, &Spot)| {
            let before = best;
            best = best.min(self.loss(spot));
            best < before
        };
        self.cells.iter().filter(is_record).filter_map(|((x, _), spot)| Some((*x, spot.value()?))).collect()
    }

    /// The places of at most `most` rows of bars or ratios: those that matter most, where not all fit.
    pub fn leading_rows(&self, most: usize) -> Vec<usize> {
        let mut rows: Vec<(usize, &Spot)> = self.cells.iter().map(|((x, _), spot)| (*x, spot)).collect();
        rows.sort_by_key(|(x, _)| *x);
        if rows.len() > most {
            let rank = |spot: &Spot| match spot.flag {
                Some(Flag::Judged(verdict)) => (verdict as u8, -spot.value().map_or(0.0, |ratio| (ratio - 1.0).abs())),
                flag => (u8::from(flag.is_none()), self.loss(spot)),
            };
            rows.sort_by(|(_, a), (_, b)| rank(a).0.cmp(&rank(b).0).then(rank(a).1.total_cmp(&rank(b).1)));
        }
        rows.into_iter().take(most).map(|(x, _)| x).collect()
    }

    /// Says which rows [`Self::leading_rows`] keeps.
    pub fn rows_remark(&self, most: usize) -> Option<String> {
        let which = if self.form == Form::Bars { "best" } else { "most changed" };
        (self.cells.len() > most)
            .then(|| format!("the {most} {which} of {}", super::count(self.cells.len() as u64, "row")))
    }
}

pub fn spot(run: &Run, point: usize, estimate: Option<Estimate>) -> Spot {
    let outcome = &run.points()[point];
    let absence = if outcome.failure.is_some() { outcome.status().name() } else { outcome.stopped.name() };
    Spot { figure: estimate.filter(|estimate| estimate.value.is_finite()).ok_or(absence), flag: None }
}

/// The axis of some parameters over `members`, and the place of each of them.
pub fn axis_over(run: &Run, slots: &[usize], members: &[usize]) -> (Axis, Vec<usize>) {
    let params: Vec<String> = slots.iter().map(|slot| run.layout().params[*slot].clone()).collect();
    let value = |member: &usize| -> Value {
        match slots {
            [only] => run.points()[*member].point[*only].clone(),
            _ => Axis::value_of(&params, &run.bindings(*member, slots)),
        }
    };
    let (axis, places) = Axis::of(params.clone(), members.iter().map(value));
    let written = &run.start().experiment["params"][axis.name()]["to"];
    let is_bytes = axis.name().contains("bytes") || written.as_str().is_some_and(|size| size.ends_with('B'));
    (Axis { unit: is_bytes.then_some("B"), ..axis }, places)
}
