//! Draws line charts with their intervals, the progress of a search, and histories.

use std::collections::BTreeSet;

use super::frame::Frame;
use super::legend::{self, Sample};
use super::markup::Markup;
use super::ticks::{self, Tick};
use super::{
    diamond, dot, line, line_class, marker, percent, series_class, symbol_of, text, ticks_show_unit, tooltip, x_ticks,
    y_axis, y_axis_width,
};
use crate::cli::view::chart::{Chart, ChartKind, Datum, Position};
use crate::cli::view::history::shown_range;
use crate::cli::view::span::{AxisRange, min_max};
use crate::cli::view::text::clipped;
use crate::results::run::Estimate;

const HEIGHT: f64 = 230.0;
/// Path coordinates can't be percentages, so in a page, paths are drawn this wide and then stretched to fit.
const PATH_WIDTH: f64 = 1_000.0;
/// A long line is cut into this many buckets, and only the lowest and highest point of each is drawn.
const BUCKETS: usize = 200;
/// A line with more points than this is drawn without dots.
const MAX_DOTS: usize = 48;

type SeriesPoint<'c> = (Position, &'c Datum);

/// Maps a chart's values to coordinates, and draws its parts.
struct PlotArea<'c> {
    chart: &'c Chart,
    numbers: &'c [f64],
    x_range: AxisRange,
    y_range: AxisRange,
}

pub fn draw(page: &mut Markup, chart: &Chart, numbers: &[f64]) {
    let intervals = || chart.cells.values().filter_map(Datum::interval).filter(|_| chart.kind == ChartKind::Lines);
    let values = chart.cells.values().filter_map(Datum::value).chain(chart.overlay_values());
    let (low, high) = min_max(values).unwrap_or_default();
    let x_range = AxisRange::of_axis(numbers);
    // Ratios matter more than differences against a log axis and among a search's bad points, so a smaller spread is
    // enough for a log scale there.
    let is_log =
        low > 0.0 && high / low > if x_range.is_log || chart.kind == ChartKind::BestSoFar { 8.0 } else { 50.0 };
    let ends = intervals().flat_map(|interval| [interval.low, interval.high]);
    let (min, max) = min_max(ends.chain([low, high])).unwrap_or_default();
    // Limit the range, so that one very wide interval doesn't flatten the lines.
    let (min, max) = (min.max(low - low.abs() / 2.0), max.min(high + high.abs() / 2.0));
    let (low, high) = if is_log { (min, max) } else { (min.min(0.0), max.max(0.0)) };
    let area =
        PlotArea { chart, numbers, x_range, y_range: ticks::widened(AxisRange { low, high, is_log }, chart.unit()) };
    let y_ticks = ticks::round(area.y_range, chart.unit());
    let left = y_axis_width(page, &y_ticks);
    let scales = match (x_range.is_log, is_log) {
        (true, true) => "log axes",
        (false, true) => "log scale",
        (true, false) => "log scale across",
        (false, false) => "",
    };
    let unit = chart.unit().filter(|_| !ticks_show_unit(chart.unit())).unwrap_or_default();
    let remarks = [unit, intervals().next().map_or("", |_| "95% intervals"), scales].map(String::from).into();
    // On paper, nothing may reach past the figure's edge, as half of the last label would.
    let right = if page.is_printed() { 26.0 } else { 18.0 };
    let frame = Frame { height: HEIGHT, left, right, bottom: 42.0, remarks };
    let across = area.x_ticks(page, left + right);
    frame.draw(page, chart, |svg| {
        area.axes(svg, &across, &y_ticks, frame.left + frame.right);
        area.overlays(svg, true);
        let mut entries: Vec<SeriesPoint<'_>> =
            chart.cells.iter().map(|(position, datum)| (*position, datum)).collect();
        entries.sort_by_key(|((x, y), _)| (*y, *x));
        for series in entries.chunk_by(|(a, _), (b, _)| a.1 == b.1) {
            svg.element("g", &[("class", &series_class(series[0].0.1))], |svg| match chart.kind {
                ChartKind::BestSoFar => area.steps(svg, series),
                _ => area.series(svg, series),
            });
        }
        area.overlays(svg, false);
    });
    let mut entries = Vec::new();
    if let Some(y) = &chart.y {
        entries.extend((0..y.values.len()).map(|index| (Sample::Series(index), clipped(&y.setting(index), 80))));
    }
    if chart.kind == ChartKind::BestSoFar {
        let dots = if chart.cells.len() > 2 * BUCKETS { "● some of the points" } else { "● each point" };
        entries.extend([(Sample::Series(0), "best so far".into()), (Sample::None, dots.into())]);
    }
    let missing: BTreeSet<&str> = chart.cells.values().filter_map(|datum| datum.estimate.err()).collect();
    if !missing.is_empty() {
        entries.push((Sample::None, format!("✕ {}", Vec::from_iter(missing).join(", "))));
    }
    legend::draw_for(page, chart, entries);
}

/// Draws the figure of each commit as a dot, and their levels as a staircase.
pub fn draw_history(page: &mut Markup, chart: &Chart) {
    let ((low, high), count) = (shown_range(chart), chart.x.values.len());
    let numbers: Vec<f64> = (0..count).map(|position| position as f64).collect();
    let x_range = AxisRange { low: 0.0, high: (count - 1) as f64, is_log: false };
    let y_range = if low < high { AxisRange::new(low, high) } else { AxisRange::new(low.min(0.0), high.max(0.0)) };
    let area = PlotArea { chart, numbers: &numbers, x_range, y_range: ticks::widened(y_range, chart.unit()) };
    let y_ticks = ticks::round(area.y_range, chart.unit());
    let unit = chart.unit().filter(|_| !ticks_show_unit(chart.unit())).unwrap_or_default();
    let is_cut = chart.range().is_some_and(|(min, max)| min < area.y_range.low || max > area.y_range.high);
    let remarks =
        [unit, if y_range.is_log { "log scale" } else { "" }, if is_cut { "far outliers lie on the edge" } else { "" }];
    let left = y_axis_width(page, &y_ticks);
    let frame = Frame { height: HEIGHT, left, right: 28.0, bottom: 42.0, remarks: remarks.map(String::from).into() };
    frame.draw(page, chart, |svg| {
        let tick = |x: usize| Tick { fraction: x_range.fraction(x as f64), label: chart.x.short_label(x, 12) };
        let commits: Vec<Tick> = (0..count).step_by((count - 1).div_ceil(8)).map(tick).collect();
        area.axes(svg, &commits, &y_ticks, frame.left + frame.right);
        svg.element("g", &[("class", &series_class(0))], |svg| area.history(svg));
    });
    let dots = if count > 2 * BUCKETS { "● the extremes among the commits" } else { "● each commit" };
    legend::draw(page, &[(Sample::Series(0), "level".into()), (Sample::None, dots.into())]);
}

/// The entries to draw: all of a short series, or the extremes of each bucket, so that no spike is lost.
fn downsample<'c>(series: &[SeriesPoint<'c>]) -> Vec<SeriesPoint<'c>> {
    if series.len() <= 2 * BUCKETS {
        return series.into();
    }
    let ends = |segment: &[SeriesPoint<'c>]| {
        let measured = || segment.iter().filter_map(|entry| Some((entry.1.value()?, *entry)));
        let found = [measured().min_by(|a, b| a.0.total_cmp(&b.0)), measured().max_by(|a, b| a.0.total_cmp(&b.0))];
        let mut ends = found.map(|end| end.map_or(segment[0], |(_, entry)| entry));
        ends.sort_by_key(|(position, _)| *position);
        ends
    };
    series.chunks(series.len().div_ceil(BUCKETS)).flat_map(ends).collect()
}

impl PlotArea<'_> {
    fn at(&self, x: usize, value: f64) -> (f64, f64) {
        (self.x_range.fraction(self.numbers[x]), HEIGHT * (1.0 - self.y_range.fraction(value)))
    }

    fn path(svg: &mut Markup, class: &str, points: impl Iterator<Item = (f64, f64)>) {
        let width = svg.paper.map_or(PATH_WIDTH, |paper| paper.part_width);
        let decimals = usize::from(svg.is_printed());
        let points: Vec<String> = points.map(|(x, y)| format!("{:.decimals$} {y:.1}", x * width)).collect();
        let draw =
            |svg: &mut Markup| svg.leaf("path", &[("class", &class), ("d", &format!("M{}", points.join(" ")))], "");
        match points.len() {
            0 | 1 => {}
            _ if svg.is_printed() => draw(svg),
            _ => {
                let view = format!("0 0 {PATH_WIDTH} {HEIGHT}");
                svg.element("svg", &[("class", &"free"), ("viewBox", &view), ("preserveAspectRatio", &"none")], draw);
            }
        }
    }

    fn axes(&self, svg: &mut Markup, across: &[Tick], y_ticks: &[Tick], margins: f64) {
        y_axis(svg, y_ticks, HEIGHT, &self.chart.metric);
        line(svg, "base", (0.0, HEIGHT), (1.0, HEIGHT));
        x_ticks(svg, across, HEIGHT, 15.0, margins);
        text(svg, ("50%", HEIGHT + 34.0), "middle ink", &clipped(&self.chart.x.name(), 36));
    }

    fn x_ticks(&self, page: &Markup, margins: f64) -> Vec<Tick> {
        let x = &self.chart.x;
        let measured =
            |index: usize| Tick { fraction: self.x_range.fraction(self.numbers[index]), label: x.label(index) };
        let measured: Vec<Tick> = (0..self.numbers.len()).map(measured).take(33).collect();
        let always_shown =
            ticks::label_classes(page, &measured, margins).into_iter().filter(|class| *class == Some("")).count();
        // The measured values make the best ticks, if enough of them fit.
        let are_usable =
            measured.len() <= if self.x_range.is_log { 32 } else { 12 } && always_shown >= measured.len().min(3);
        if are_usable { measured } else { ticks::round(self.x_range, x.unit) }
    }

    fn series(&self, svg: &mut Markup, series: &[SeriesPoint<'_>]) {
        let (entries, index) = (downsample(series), series[0].0.1);
        let class = line_class(svg, index);
        // A line is interrupted at a point without a value.
        for segment in entries.split(|(_, datum)| datum.estimate.is_err()) {
            let points = || segment.iter().filter_map(|((x, _), datum)| Some((*x, datum.estimate.ok()?)));
            let edge = |(x, estimate): (usize, Estimate), is_high: bool| {
                let end = estimate.interval.map(|interval| if is_high { interval.high } else { interval.low });
                self.at(x, end.unwrap_or(estimate.value))
            };
            if points().any(|(_, estimate)| estimate.interval.is_some()) {
                let lows = points().rev().map(|point| edge(point, false));
                Self::path(svg, "band", points().map(|point| edge(point, true)).chain(lows));
            }
            Self::path(svg, &class, points().map(|(x, estimate)| self.at(x, estimate.value)));
            for (point, (position, datum)) in points().zip(segment) {
                if series.len() <= MAX_DOTS || segment.len() == 1 {
                    line(svg, "whisker", edge(point, false), edge(point, true));
                    marker(svg, index, self.at(position.0, point.1.value), &tooltip(self.chart, *position, datum));
                }
            }
        }
        for (position, datum) in series.iter().filter(|(_, datum)| datum.highlight.is_some()).take(MAX_DOTS) {
            let (x, y) = self.at(position.0, datum.value().unwrap_or_default());
            text(svg, (&percent(x), y - 12.0), "middle ink over", symbol_of(datum));
        }
        self.missing(svg, series);
    }

    /// Draws a search's points as faint dots, and its best value so far as a staircase.
    fn steps(&self, svg: &mut Markup, series: &[SeriesPoint<'_>]) {
        for (position, datum) in series.iter().step_by(series.len().div_ceil(2 * BUCKETS)) {
            datum.value().into_iter().for_each(|value| dot(svg, "faint", self.at(position.0, value), 2.5, ""));
        }
        let improvements = self.chart.improvements();
        let improvements: Vec<_> =
            improvements.iter().rev().step_by(improvements.len().div_ceil(BUCKETS).max(1)).rev().collect();
        let ends = improvements.iter().skip(1).map(|(x, _)| *x).chain([self.numbers.len() - 1]);
        let corners =
            improvements.iter().zip(ends).flat_map(|((x, best), end)| [self.at(*x, *best), self.at(end, *best)]);
        Self::path(svg, "line", corners);
        for (x, best) in improvements.iter().rev().take(MAX_DOTS) {
            dot(svg, "dot", self.at(*x, *best), 3.5, &tooltip(self.chart, (*x, 0), &self.chart.cells[&(*x, 0)]));
        }
        self.missing(svg, series);
    }

    fn history(&self, svg: &mut Markup) {
        let figures: Vec<SeriesPoint<'_>> =
            self.chart.cells.iter().map(|(position, datum)| (*position, datum)).collect();
        for (position, datum) in downsample(&figures) {
            let place = self.at(position.0, datum.value().unwrap_or_default());
            dot(svg, "faint", place, 2.5, &tooltip(self.chart, position, datum));
        }
        let levels = self.chart.overlays.first().map_or(&[][..], |overlay| &overlay.values);
        let segments: Vec<_> = levels.chunk_by(|a, b| a.1 == b.1).map(|run| (run[0].0.0, run[0].1)).collect();
        let ends = segments.iter().skip(1).map(|(x, _)| *x).chain([self.numbers.len() - 1]);
        let corners =
            segments.iter().zip(ends).flat_map(|((x, level), end)| [self.at(*x, *level), self.at(end, *level)]);
        Self::path(svg, "line", corners);
        for ((_, old), (x, new)) in segments.iter().zip(segments.iter().skip(1)) {
            let [before, after] = [old, new].map(|level| self.chart.quantity(*level));
            dot(svg, "dot", self.at(*x, *new), 4.0, &format!("{}: {before} → {after}", self.chart.x.setting(*x)));
        }
    }

    /// Draws a cross above the x axis for points without a value.
    fn missing(&self, svg: &mut Markup, series: &[SeriesPoint<'_>]) {
        let missing: Vec<_> = series.iter().filter(|(_, datum)| datum.estimate.is_err()).collect();
        for (position, datum) in missing.iter().step_by(missing.len().div_ceil(MAX_DOTS).max(1)) {
            let class = if self.chart.y.is_some() { "middle solid" } else { "middle" };
            let x = percent(self.at(position.0, 0.0).0);
            svg.element("text", &[("x", &x), ("y", &(HEIGHT - 8.0)), ("class", &class)], |svg| {
                svg.text("✕");
                svg.leaf("title", &[], &tooltip(self.chart, *position, datum));
            });
        }
    }

    /// Draws either the overlays that are lines, which go under the data, or the markers, which go over it.
    fn overlays(&self, svg: &mut Markup, lines: bool) {
        for overlay in self.chart.overlays.iter().filter(|overlay| overlay.is_line == lines) {
            let values = overlay.values.iter().step_by(overlay.values.len().div_ceil(2 * BUCKETS).max(1));
            if lines {
                Self::path(svg, "ideal", values.map(|((x, _), value)| self.at(*x, *value)));
                continue;
            }
            for ((x, y), value) in values {
                let label = format!("{}: {}", overlay.name, self.chart.quantity(*value));
                diamond(svg, &series_class(*y), self.at(*x, *value), &label);
            }
        }
    }
}
