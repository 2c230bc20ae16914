//! Lines with their intervals, and a search's best so far.

use std::collections::BTreeSet;

use super::ticks::{self, Tick};
use super::{Frame, diamond, dot, flag_mark, legend, line, percent, text, ticks_carry, tip, width_of};
use crate::cli::report::markup::Markup;
use crate::cli::view::chart::{Chart, Form, MOST_SERIES, Place, Spot};
use crate::cli::view::span::{Span, extremes};
use crate::cli::view::text::clipped;
use crate::cli::view::units::quantity;
use crate::results::run::Estimate;

const HEIGHT: f64 = 230.0;
/// Paths are drawn this wide, and then stretched.
const PATH_WIDTH: f64 = 1_000.0;
/// A longer line keeps the lowest and highest point of each of this many stretches.
const STRETCHES: usize = 200;
/// A longer line has no dots.
const MOST_DOTS: usize = 48;

type Entry<'c> = (Place, &'c Spot);

struct Plane<'c> {
    chart: &'c Chart,
    numbers: &'c [f64],
    across: Span,
    down: Span,
}

pub fn draw(page: &mut Markup, chart: &Chart, numbers: &[f64]) {
    let estimates = || chart.cells.values().filter_map(|spot| spot.figure.ok());
    let (low, high) =
        extremes(estimates().map(|estimate| estimate.value).chain(chart.guide_values())).unwrap_or_default();
    let across = Span::of_axis(numbers);
    // Against a log axis, and among a search's bad points, ratios are what the eye should compare.
    let is_log = low > 0.0 && high / low > if across.is_log || chart.form == Form::BestSoFar { 8.0 } else { 50.0 };
    let ends = estimates().filter_map(|estimate| estimate.interval).flat_map(|interval| [interval.low, interval.high]);
    let (least, most) = extremes(ends.filter(|_| chart.form == Form::Lines).chain([low, high])).unwrap_or_default();
    // One wild interval must not flatten the lines.
    let (least, most) = (least.max(low - low.abs() / 2.0), most.min(high + high.abs() / 2.0));
    let down = if is_log {
        Span { low: least, high: most, is_log }
    } else {
        Span { low: least.min(0.0), high: most.max(0.0), is_log }
    };
    let plane = Plane { chart, numbers, across, down: ticks::widened(down, chart.unit()) };
    let levels = ticks::round(plane.down, chart.unit());
    let left = levels.iter().map(|tick| width_of(&tick.label)).fold(0.0, f64::max) + 12.0;
    let scales = match (across.is_log, is_log) {
        (true, true) => "log axes",
        (false, true) => "log scale",
        (true, false) => "log scale across",
        (false, false) => "",
    };
    let has_intervals = chart.form == Form::Lines && estimates().any(|estimate| estimate.interval.is_some());
    let unit = chart.unit().filter(|_| !ticks_carry(chart.unit())).unwrap_or_default();
    let remarks = [unit, if has_intervals { "95% intervals" } else { "" }, scales].map(String::from).into();
    let frame = Frame { height: HEIGHT, left, right: 18.0, bottom: 42.0, remarks };
    frame.draw(page, chart, |svg| {
        plane.axes(svg, &levels, frame.left + frame.right);
        plane.guides(svg, true);
        let mut entries: Vec<Entry<'_>> = chart.cells.iter().map(|(place, spot)| (*place, spot)).collect();
        entries.sort_by_key(|((x, y), _)| (*y, *x));
        for series in entries.chunk_by(|(a, _), (b, _)| a.1 == b.1) {
            svg.element("g", &[("class", &colour(series[0].0.1))], |svg| match chart.form {
                Form::BestSoFar => plane.steps(svg, series),
                _ => plane.series(svg, series),
            });
        }
        plane.guides(svg, false);
    });
    legend(page, chart, |page| {
        if let Some(y) = &chart.y {
            for place in 0..y.values.len() {
                page.leaf("span", &[("class", &format!("key {}", colour(place)))], &clipped(&y.setting(place), 80));
            }
        }
        if chart.form == Form::BestSoFar {
            page.leaf("span", &[("class", &"key s0")], "best so far");
            page.leaf(
                "span",
                &[],
                if chart.cells.len() > 2 * STRETCHES { "● some of the points" } else { "● each point" },
            );
        }
        let absences: BTreeSet<&str> = chart.cells.values().filter_map(|spot| spot.figure.err()).collect();
        if !absences.is_empty() {
            page.leaf("span", &[], &format!("✕ {}", Vec::from_iter(absences).join(", ")));
        }
    });
}

fn colour(series: usize) -> String {
    format!("s{}", series % MOST_SERIES)
}

/// The entries to draw: all, or the extremes of each stretch, so that no spike is lost.
fn thinned<'c>(series: &[Entry<'c>]) -> Vec<Entry<'c>> {
    if series.len() <= 2 * STRETCHES {
        return series.into();
    }
    let ends = |stretch: &[Entry<'c>]| {
        let measured = || stretch.iter().filter_map(|entry| Some((entry.1.value()?, *entry)));
        let found = [measured().min_by(|a, b| a.0.total_cmp(&b.0)), measured().max_by(|a, b| a.0.total_cmp(&b.0))];
        let mut ends = found.map(|end| end.map_or(stretch[0], |(_, entry)| entry));
        ends.sort_by_key(|(place, _)| *place);
        ends
    };
    series.chunks(series.len().div_ceil(STRETCHES)).flat_map(ends).collect()
}

impl Plane<'_> {
    fn at(&self, x: usize, value: f64) -> (f64, f64) {
        (self.across.share(self.numbers[x]), HEIGHT * (1.0 - self.down.share(value)))
    }

    fn path(svg: &mut Markup, class: &str, points: impl Iterator<Item = (f64, f64)>) {
        let points: Vec<String> = points.map(|(x, y)| format!("{:.0} {y:.1}", x * PATH_WIDTH)).collect();
        if points.len() > 1 {
            let view = format!("0 0 {PATH_WIDTH} {HEIGHT}");
            svg.element("svg", &[("class", &"free"), ("viewBox", &view), ("preserveAspectRatio", &"none")], |svg| {
                svg.leaf("path", &[("class", &class), ("d", &format!("M{}", points.join(" ")))], "");
            });
        }
    }

    fn axes(&self, svg: &mut Markup, levels: &[Tick], margins: f64) {
        for Tick { share, label } in levels {
            let y = HEIGHT * (1.0 - share);
            line(svg, "grid", (0.0, y), (1.0, y));
            text(svg, ("-10", y), "end", label);
        }
        line(svg, "base", (0.0, HEIGHT), (1.0, HEIGHT));
        let x = &self.chart.x;
        let own = |place: usize| Tick { share: self.across.share(self.numbers[place]), label: x.label(place) };
        let own: Vec<Tick> = (0..self.numbers.len()).map(own).take(33).collect();
        let always_shown = ticks::fitted(&own, margins).into_iter().filter(|class| *class == Some("")).count();
        // The values that were measured make the best ticks, where enough of them fit.
        let suits = own.len() <= if self.across.is_log { 32 } else { 12 } && always_shown >= own.len().min(3);
        let ticks = if suits { own } else { ticks::round(self.across, x.unit) };
        for (Tick { share, label }, class) in ticks.iter().zip(ticks::fitted(&ticks, margins)) {
            line(svg, "base", (*share, HEIGHT), (*share, HEIGHT + 4.0));
            class
                .into_iter()
                .for_each(|class| text(svg, (&percent(*share), HEIGHT + 15.0), &format!("middle {class}"), label));
        }
        text(svg, ("50%", HEIGHT + 34.0), "middle ink", &clipped(&x.name(), 36));
    }

    fn series(&self, svg: &mut Markup, series: &[Entry<'_>]) {
        let entries = thinned(series);
        // A line doesn't pass over a point that failed.
        for stretch in entries.split(|(_, spot)| spot.figure.is_err()) {
            let figures = || stretch.iter().filter_map(|((x, _), spot)| Some((*x, spot.figure.ok()?)));
            let edge = |(x, estimate): (usize, Estimate), is_high: bool| {
                let end = estimate.interval.map(|interval| if is_high { interval.high } else { interval.low });
                self.at(x, end.unwrap_or(estimate.value))
            };
            if figures().any(|(_, estimate)| estimate.interval.is_some()) {
                let lows = figures().rev().map(|figure| edge(figure, false));
                Self::path(svg, "band", figures().map(|figure| edge(figure, true)).chain(lows));
            }
            Self::path(svg, "line", figures().map(|(x, estimate)| self.at(x, estimate.value)));
            for (figure, (place, spot)) in figures().zip(stretch) {
                if series.len() <= MOST_DOTS || stretch.len() == 1 {
                    line(svg, "whisker", edge(figure, false), edge(figure, true));
                    dot(svg, "dot", self.at(place.0, figure.1.value), 3.5, &tip(self.chart, *place, spot));
                }
            }
        }
        for (place, spot) in series.iter().filter(|(_, spot)| spot.flag.is_some()).take(MOST_DOTS) {
            let (x, y) = self.at(place.0, spot.value().unwrap_or_default());
            text(svg, (&percent(x), y - 12.0), "middle ink over", flag_mark(spot));
        }
        self.absences(svg, series);
    }

    fn steps(&self, svg: &mut Markup, series: &[Entry<'_>]) {
        for (place, spot) in series.iter().step_by(series.len().div_ceil(2 * STRETCHES)) {
            spot.value().into_iter().for_each(|value| dot(svg, "faint", self.at(place.0, value), 2.5, ""));
        }
        let records = self.chart.records();
        let records: Vec<_> = records.iter().rev().step_by(records.len().div_ceil(STRETCHES).max(1)).rev().collect();
        let ends = records.iter().skip(1).map(|(x, _)| *x).chain([self.numbers.len() - 1]);
        Self::path(
            svg,
            "line",
            records.iter().zip(ends).flat_map(|((x, best), end)| [self.at(*x, *best), self.at(end, *best)]),
        );
        for (x, best) in records.iter().rev().take(MOST_DOTS) {
            dot(svg, "dot", self.at(*x, *best), 3.5, &tip(self.chart, (*x, 0), &self.chart.cells[&(*x, 0)]));
        }
        self.absences(svg, series);
    }

    fn absences(&self, svg: &mut Markup, series: &[Entry<'_>]) {
        let absent: Vec<_> = series.iter().filter(|(_, spot)| spot.figure.is_err()).collect();
        for (place, spot) in absent.iter().step_by(absent.len().div_ceil(MOST_DOTS).max(1)) {
            let class = if self.chart.y.is_some() { "middle solid" } else { "middle" };
            svg.element(
                "text",
                &[("x", &percent(self.at(place.0, 0.0).0)), ("y", &(HEIGHT - 8.0)), ("class", &class)],
                |svg| {
                    svg.text("✕");
                    svg.leaf("title", &[], &tip(self.chart, *place, spot));
                },
            );
        }
    }

    /// Lines lie under what was measured, and marks over it.
    fn guides(&self, svg: &mut Markup, lines: bool) {
        for guide in self.chart.guides.iter().filter(|guide| guide.is_line == lines) {
            let values = guide.values.iter().step_by(guide.values.len().div_ceil(2 * STRETCHES).max(1));
            if lines {
                Self::path(svg, "ideal", values.map(|((x, _), value)| self.at(*x, *value)));
                continue;
            }
            for ((x, y), value) in values {
                let words = format!("{}: {}", guide.name, quantity(*value, self.chart.unit()));
                diamond(svg, &colour(*y), self.at(*x, *value), &words);
            }
        }
    }
}
