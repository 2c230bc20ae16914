//! Decides whether a metric depends on the machine's speed, and in which direction.

use crate::config::experiment::Formulas;
use crate::config::expr::Expr;
use crate::math::stats::Interval;
use crate::model::units::Unit;
use crate::model::{Better, Phase};
use crate::results::run::Run;

/// How a metric changes when the machine gets slower.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum SpeedDependence {
    /// It stays the same, as a size, an error or a count does.
    Independent,
    /// It grows, as a time does.
    Time,
    /// It shrinks, as a rate does.
    Rate,
    /// It may go either way, as a ratio of two times does.
    Ratio,
}

impl SpeedDependence {
    /// Classifies a metric by its unit or its formula. Where those don't tell, it depends on speed unless its samples
    /// repeat exactly.
    pub fn of(run: &Run, metric: usize) -> Self {
        let (layout, description) = (run.layout(), &run.metrics()[metric]);
        let unit = Unit::parse(description.unit.as_deref().unwrap_or_default());
        let is_timed = description.is_duration() || description.is_rate();
        let depends = match description.expr.as_deref().map(Expr::parse) {
            _ if is_timed => true,
            _ if unit.has_bytes() || description.name.ends_with("error") => false,
            // A run's formulas have been checked for cycles.
            Some(Ok(formula)) if !Formulas::reads_baseline(&formula, layout) => {
                let mut inputs = formula.names().filter_map(|name| run.metric(name).ok());
                inputs.any(|input| input != metric && Self::of(run, input) != Self::Independent)
            }
            _ => !repeats_exactly(run, metric),
        };
        let is_relative = || Formulas::new(layout).is_ok_and(|it| it.depends_on_baseline(&description.name, layout));
        match run.direction(metric) {
            _ if !depends => Self::Independent,
            _ if is_relative() => Self::Ratio,
            _ if is_timed && description.is_rate() => Self::Rate,
            _ if is_timed => Self::Time,
            Some(Better::Higher) => Self::Rate,
            Some(Better::Lower) => Self::Time,
            None => Self::Ratio,
        }
    }

    /// The range of factors on a figure, given those on the time of its point and on that of the point's baseline.
    pub fn factors(self, own: Interval, baseline: Interval) -> Interval {
        let inverse = |Interval { low, high }| Interval { low: high.recip(), high: low.recip() };
        match self {
            Self::Independent => Interval { low: 1.0, high: 1.0 },
            Self::Time => own,
            Self::Rate => inverse(own),
            Self::Ratio => {
                let largest = (own.high / baseline.low).max(baseline.high / own.low);
                Interval { low: largest.recip(), high: largest }
            }
        }
    }
}

/// Whether some point has several samples of a metric, and no point has two that differ.
fn repeats_exactly(run: &Run, metric: usize) -> bool {
    let series = (0..run.points().len()).map(|point| run.series(point, Phase::Explore, metric));
    let mut repeated = series.filter(|series| series.len() > 1).peekable();
    repeated.peek().is_some() && repeated.all(|series| series.first() == series.last())
}
