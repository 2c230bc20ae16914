//! What tuning looks for: its objectives, and the limits of `objective.subject_to`.
//!
//! A limit is a condition on a point's medians. A median is known only to lie in an interval, so limits are evaluated
//! by interval arithmetic, as claims are, and the answer may be open.

use indexmap::IndexSet;

use super::Formulas;
use super::metrics::no_baseline;
use crate::config::document::Node;
use crate::config::expr::{Expr, IntervalExpr, IntervalValue, KnownNames, MetricUnits, PointLookup};
use crate::model::{Better, Error, Result, RunLayout, Value};

/// With more metrics than this, there are too many corners of their intervals to evaluate a limit at each.
const MAX_CORNER_METRICS: usize = 8;

/// The least and the greatest value that a figure may have, or `None` if nothing is known.
pub type Range = Option<(f64, f64)>;

/// The objectives and limits of a layout, compiled. A study has neither.
#[derive(Debug, Clone, Default)]
pub struct Goal {
    /// The slots in the layout's metrics of the objectives, and then of the other metrics that limits read. Lists of
    /// a point's figures are in this order.
    pub metrics: Vec<usize>,
    /// The direction of each objective.
    pub directions: Vec<Better>,
    pub limits: Vec<Limit>,
    metric_names: IndexSet<String>,
    /// The names of a point's values.
    setting_names: Vec<String>,
}

#[derive(Debug, Clone)]
pub struct Limit {
    pub name: String,
    pub expression: Expr,
    /// The slots in the layout's metrics of those that it reads of the point itself.
    pub metrics: Vec<usize>,
    /// The conditions that it joins with `and`.
    parts: Vec<IntervalExpr>,
}

/// What a limit is evaluated on. The lists are in the order of [`Goal::metrics`], and may be empty.
#[derive(Debug, Clone, Copy, Default)]
pub struct Figures<'a> {
    pub point: &'a [Value],
    pub own: &'a [Range],
    pub baseline: &'a [Range],
    /// Whether the point is the baseline, so that each figure has one and the same value in both lists.
    pub is_baseline: bool,
}

/// One condition of a limit, at a point's medians.
#[derive(Debug, Clone, Copy)]
pub struct Comparison {
    /// The side that must be the smaller, and the other side. They are NaN unless the condition orders two numbers.
    pub value: f64,
    pub bound: f64,
    pub is_met: bool,
}

impl Comparison {
    /// By how much it misses, which is negative if it is met. Between positive sides that is the logarithm of their
    /// ratio. A condition without sides misses by 1, or has all the room there is.
    pub fn margin(&self) -> f64 {
        let excess = (self.value - self.bound) / if self.bound == 0.0 { 1.0 } else { self.bound.abs() };
        match excess {
            _ if self.value > 0.0 && self.bound > 0.0 => (self.value / self.bound).ln(),
            excess if excess.is_finite() => excess.abs().ln_1p().copysign(excess),
            _ if self.is_met => f64::NEG_INFINITY,
            _ => 1.0,
        }
    }
}

/// Whether all of some conditions hold, each of which may be open.
pub fn all_hold(answers: impl IntoIterator<Item = Option<bool>>) -> Option<bool> {
    let mut all = Some(true);
    for answer in answers {
        match answer {
            Some(false) => return Some(false),
            Some(true) => {}
            None => all = None,
        }
    }
    all
}

impl Goal {
    /// Compiles the goal of an experiment file, and tries each limit on placeholder figures, so that mistakes show
    /// before anything is measured. `point` has the names that a point defines.
    pub(super) fn read(root: &Node, layout: &RunLayout, point: &KnownNames, units: &MetricUnits) -> Result<Self> {
        let metrics: Vec<String> = layout.row_names().cloned().collect();
        let known = point.with(&metrics).with_table("baseline", metrics).with_units(units.clone());
        let mut goal = Self::of_objectives(layout);
        for (name, entry) in root.entries_at("objective.subject_to") {
            let expression = entry.node.expression(&known)?;
            let limit = check_inputs(&expression, layout).and_then(|()| goal.compile(name, expression, layout, units));
            let limit = limit.map_err(|error| error.at(&entry.node.origin))?;
            let mut placeholder = |lookup: &PointLookup| {
                let is_metric = goal.metric_names.contains(&lookup.column);
                Ok(if is_metric { IntervalValue::Between(1.0, 2.0) } else { IntervalValue::Unknown })
            };
            for part in &limit.parts {
                let help = "write a comparison, such as `p99 < '2 ms'`";
                part.holds(&mut placeholder).map_err(|error| error.help(help).at(&entry.node.origin))?;
            }
            goal.limits.push(limit);
        }
        Ok(goal)
    }

    /// The goal of a stored run.
    pub fn of_stored(layout: &RunLayout) -> Result<Self> {
        let mut goal = Self::of_objectives(layout);
        for (name, text) in &layout.limits {
            let formulas = Formulas::of_stored(layout)?;
            let limit = Expr::parse_with_units(text, formulas.units(), None)
                .and_then(|expression| goal.compile(name, expression, layout, formulas.units()));
            goal.limits.push(limit.map_err(|error| error.with_context(format!("limit `{name}`")))?);
        }
        Ok(goal)
    }

    fn of_objectives(layout: &RunLayout) -> Self {
        let setting_names = layout.params.iter().chain(&layout.derived).cloned().collect();
        let mut goal = Self { setting_names, ..Self::default() };
        for objective in layout.objectives() {
            if goal.add_metric(&objective.metric, layout).is_some() && goal.directions.len() < goal.metrics.len() {
                goal.directions.push(objective.better);
            }
        }
        goal
    }

    /// Makes a metric one of the goal's, and returns its slot in the layout. Any other name gives `None`.
    fn add_metric(&mut self, name: &str, layout: &RunLayout) -> Option<usize> {
        let slot = layout.metrics.iter().position(|metric| metric.name == name)?;
        if self.metric_names.insert(name.into()) {
            self.metrics.push(slot);
        }
        Some(slot)
    }

    fn compile(&mut self, name: &str, expression: Expr, layout: &RunLayout, units: &MetricUnits) -> Result<Limit> {
        let variables: Vec<String> = self.setting_names.iter().chain(layout.row_names()).cloned().collect();
        let condition = IntervalExpr::compile_for_point(expression.text(), &variables, &layout.facts, units)?;
        let metrics = expression.paths().iter().filter_map(|path| self.add_metric(path, layout)).collect();
        for metric in expression.paths().iter().filter_map(|path| path.strip_prefix("baseline.")) {
            self.add_metric(metric, layout);
        }
        Ok(Limit { name: name.into(), expression, metrics, parts: condition.conjuncts() })
    }

    /// Whether the answer is a Pareto front, and not one winner.
    pub fn has_front(&self) -> bool {
        self.directions.len() > 1
    }

    /// Whether every limit holds for all values in the ranges, or `None` if the ranges leave that open.
    pub fn holds(&self, figures: Figures<'_>) -> Option<bool> {
        all_hold(self.limits.iter().map(|limit| self.limit_holds(limit, figures)))
    }

    /// The same for one limit. One that can't be evaluated, as after a division by zero, stays open.
    pub fn limit_holds(&self, limit: &Limit, figures: Figures<'_>) -> Option<bool> {
        let holds = |figures: Figures<'_>| all_hold(limit.parts.iter().map(|part| self.part_holds(part, figures)));
        let answer = holds(figures);
        if answer.is_some() || !figures.is_baseline || figures.own.len() > MAX_CORNER_METRICS {
            return answer;
        }
        // The baseline meets `p99 < 1.1 * baseline.p99` however wide its interval, since both sides move together.
        let at_corner = |corner: usize| {
            let end = |(index, range): (usize, &Range)| {
                range.map(|(low, high)| if corner >> index & 1 == 0 { (low, low) } else { (high, high) })
            };
            let ends: Vec<Range> = figures.own.iter().enumerate().map(end).collect();
            holds(Figures { own: &ends, baseline: &ends, ..figures })
        };
        let reads_baseline = limit.expression.names().any(|name| name == "baseline");
        (reads_baseline && (0..1 << figures.own.len()).all(|corner| at_corner(corner) == Some(true))).then_some(true)
    }

    /// The conditions of a limit, at figures that are exact. Their number and order are the same at every point.
    pub fn comparisons(&self, limit: &Limit, medians: Figures<'_>) -> Vec<Comparison> {
        let compare = |part: &IntervalExpr| {
            let sides = part.ordered_sides().map(|sides| sides.map(|side| self.number(&side, medians)));
            let (value, bound) = sides.and_then(|[value, bound]| value.zip(bound)).unwrap_or((f64::NAN, f64::NAN));
            Comparison { value, bound, is_met: self.part_holds(part, medians) == Some(true) }
        };
        limit.parts.iter().map(compare).collect()
    }

    /// The conditions of a limit that compare a metric with a number which doesn't depend on the point's own figures.
    /// Each gives the metric's slot in the layout, the number, and whether the metric must stay below it.
    pub fn bounds(&self, limit: &Limit, point: &[Value], baseline: &[Range]) -> Vec<(usize, f64, bool)> {
        let bound = |metric: &IntervalExpr, other: &IntervalExpr, is_upper: bool| {
            let lookup = metric.as_lookup().filter(|lookup| lookup.function.is_empty())?;
            let slot = self.metrics[self.metric_names.get_index_of(&lookup.column)?];
            Some((slot, self.number(other, Figures { point, baseline, ..Figures::default() })?, is_upper))
        };
        let sides = limit.parts.iter().filter_map(IntervalExpr::ordered_sides);
        sides.filter_map(|[low, high]| bound(&low, &high, true).or_else(|| bound(&high, &low, false))).collect()
    }

    fn part_holds(&self, part: &IntervalExpr, figures: Figures<'_>) -> Option<bool> {
        part.holds(&mut |lookup| Ok(self.look_up(lookup, figures))).ok().flatten()
    }

    fn number(&self, expression: &IntervalExpr, figures: Figures<'_>) -> Option<f64> {
        match expression.value(&mut |lookup| Ok(self.look_up(lookup, figures))) {
            Ok(IntervalValue::Exactly(value)) => value.as_f64(),
            _ => None,
        }
    }

    fn look_up(&self, lookup: &PointLookup, figures: Figures<'_>) -> IntervalValue {
        let known = if let Some(index) = self.metric_names.get_index_of(&lookup.column) {
            let ranges = if lookup.function.is_empty() { figures.own } else { figures.baseline };
            ranges.get(index).copied().flatten().map(|(low, high)| IntervalValue::between(low, high))
        } else {
            let slot = self.setting_names.iter().position(|name| *name == lookup.column);
            slot.and_then(|slot| figures.point.get(slot)).cloned().map(IntervalValue::Exactly)
        };
        known.unwrap_or(IntervalValue::Unknown)
    }
}

/// Checks that a limit reads figures which have medians, and only such.
fn check_inputs(expression: &Expr, layout: &RunLayout) -> Result<()> {
    if !layout.has_baseline && Formulas::reads_baseline(expression, layout) {
        return Err(no_baseline());
    }
    let mut names = expression.paths().iter().map(|path| path.trim_start_matches("baseline."));
    if let Some(name) = names.find(|name| layout.text_metrics.iter().any(|text| text == name)) {
        let error = Error::input(format!("metric `{name}` is text, which has no median"));
        return Err(error.help("compare texts in [checks]"));
    }
    if expression.paths().iter().all(|path| layout.metric(path).is_none()) {
        let error = Error::input("this limit reads no metric of the point");
        return Err(error.help("a condition on parameters belongs under [constraints]"));
    }
    Ok(())
}
