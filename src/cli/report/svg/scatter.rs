//! Draws a trade-off between two metrics, with its front and its limits.

use super::frame::Frame;
use super::legend::{self, Sample};
use super::markup::Markup;
use super::ticks::{self, Tick};
use super::{axis_title, dot, line, percent, rectangle, text, ticks_show_unit, x_ticks, y_axis, y_axis_width};
use crate::cli::view::interval::with_ends;
use crate::cli::view::span::AxisRange;
use crate::cli::view::text::clipped;
use crate::cli::view::trade_off::{LimitLine, Mark, Standing, TradeOff, X, Y};
use crate::model::Better;

const HEIGHT: f64 = 280.0;
/// Of the points with one standing, an even sample of at most this many is drawn.
const MAX_MARKS: usize = 600;

struct ScatterArea<'p> {
    plot: &'p TradeOff,
    ranges: [AxisRange; 2],
}

pub fn draw(page: &mut Markup, plot: &TradeOff) {
    let area = ScatterArea { plot, ranges: [X, Y].map(|axis| ticks::widened(plot.range(axis), plot.unit(axis))) };
    let y_ticks = ticks::round(area.ranges[Y], plot.unit(Y));
    let scales = match area.ranges.map(|range| range.is_log) {
        [true, true] => "log axes",
        [false, true] => "log scale",
        [true, false] => "log scale across",
        [false, false] => "",
    };
    let unit = plot.unit(Y).filter(|_| !ticks_show_unit(plot.unit(Y))).unwrap_or_default();
    let remarks = vec![unit.into(), scales.into(), plot.direction().unwrap_or_default()];
    let left = y_axis_width(page, &y_ticks);
    let frame = Frame { height: HEIGHT, left, right: 24.0, bottom: 42.0, remarks };
    let groups = || plot.marks.chunk_by(|a, b| a.standing == b.standing);
    frame.draw_titled(page, &plot.heading, None, |svg| {
        area.axes(svg, &y_ticks, frame.left + frame.right);
        plot.limits.iter().filter(|limit| plot.shows(limit)).for_each(|limit| area.limit(svg, limit));
        area.staircase(svg);
        for marks in groups() {
            marks.iter().step_by(marks.len().div_ceil(MAX_MARKS)).for_each(|mark| area.mark(svg, mark));
        }
    });
    let entry = |marks: &[Mark]| {
        let ((tone, symbol), some) =
            (style(marks[0].standing), if marks.len() > MAX_MARKS { " (a sample)" } else { "" });
        (Sample::Symbol { tone, symbol }, format!("{}{some}", marks[0].standing.name()))
    };
    let limits = plot.limits.iter().map(|limit| (Sample::Limit, clipped(&plot.describe(limit), 120)));
    legend::draw(page, &Vec::from_iter(groups().rev().map(entry).chain(limits)));
}

/// The CSS class that gives a standing its colour, and its symbol in the legend.
fn style(standing: Standing) -> (&'static str, &'static str) {
    match standing {
        Standing::Infeasible => ("bad", "○"),
        Standing::Other => ("plain", "•"),
        Standing::NearestMiss => ("bad", "●"),
        Standing::Front => ("s0", "●"),
        Standing::Winner => ("s0", "★"),
    }
}

impl ScatterArea<'_> {
    fn at(&self, x: f64, y: f64) -> (f64, f64) {
        (self.ranges[X].fraction(x), HEIGHT * (1.0 - self.ranges[Y].fraction(y)))
    }

    fn axes(&self, svg: &mut Markup, y_ticks: &[Tick], margins: f64) {
        y_axis(svg, y_ticks, HEIGHT, &self.plot.metrics[Y]);
        line(svg, "base", (0.0, HEIGHT), (1.0, HEIGHT));
        x_ticks(svg, &ticks::round(self.ranges[X], self.plot.unit(X)), HEIGHT, 15.0, margins);
        text(svg, ("50%", HEIGHT + 34.0), "middle ink", &axis_title(&self.plot.metrics[X]));
    }

    /// Draws a limit as a dashed line, and shades the side that misses it.
    fn limit(&self, svg: &mut Markup, limit: &LimitLine) {
        let (x, y) = self.at(limit.value, limit.value);
        if limit.axis == X {
            rectangle(svg, "excluded", (x, if limit.is_upper { 1.0 } else { 0.0 }), (0.0, HEIGHT));
            line(svg, "limit", (x, 0.0), (x, HEIGHT));
        } else {
            rectangle(svg, "excluded", (0.0, 1.0), if limit.is_upper { (0.0, y) } else { (y, HEIGHT - y) });
            line(svg, "limit", (0.0, y), (1.0, y));
        }
    }

    /// Joins the front by steps, because a slope would suggest settings between those that were measured. With more
    /// than two objectives, the steps pass by the members that only another objective puts on the front.
    fn staircase(&self, svg: &mut Markup) {
        let [Some(across), Some(down)]: [Option<Better>; 2] = [X, Y].map(|axis| self.plot.metrics[axis].better) else {
            return;
        };
        let front = self.plot.marks.iter().filter(|mark| mark.standing == Standing::Front);
        let mut corners: Vec<[f64; 2]> = front.map(|mark| mark.at.map(|estimate| estimate.value)).collect();
        corners.sort_by(|a, b| across.loss(a[X]).total_cmp(&across.loss(b[X])));
        corners.dedup_by(|later, kept| down.loss(later[Y]) >= down.loss(kept[Y]));
        for pair in corners.windows(2).take(MAX_MARKS) {
            let bend = self.at(pair[1][X], pair[0][Y]);
            line(svg, "step s0", self.at(pair[0][X], pair[0][Y]), bend);
            line(svg, "step s0", bend, self.at(pair[1][X], pair[1][Y]));
        }
    }

    fn mark(&self, svg: &mut Markup, Mark { label, at: [x, y], standing }: &Mark) {
        let figure =
            |axis: usize, it| format!("{} {}", self.plot.metrics[axis].name, with_ends(it, self.plot.unit(axis)));
        let tooltip = format!("{}: {}, {}", clipped(label, 200), figure(Y, *y), figure(X, *x));
        let (centre, (tone, symbol)) = (self.at(x.value, y.value), style(*standing));
        match standing {
            Standing::Infeasible => return dot(svg, &format!("hollow {tone}"), centre, 3.0, &tooltip),
            Standing::Other => return dot(svg, "faint", centre, 3.0, &tooltip),
            Standing::NearestMiss | Standing::Front | Standing::Winner => {}
        }
        let whiskers = [
            x.interval.map(|ends| (self.at(ends.low, y.value), self.at(ends.high, y.value))),
            y.interval.map(|ends| (self.at(x.value, ends.low), self.at(x.value, ends.high))),
        ];
        whiskers.into_iter().flatten().for_each(|(from, to)| line(svg, &format!("whisker {tone}"), from, to));
        let is_winner = *standing == Standing::Winner;
        dot(svg, &format!("dot {tone}"), centre, if is_winner { 8.0 } else { 4.5 }, &tooltip);
        if is_winner {
            text(svg, (&percent(centre.0), centre.1), "middle on-dark over", symbol);
        }
    }
}
