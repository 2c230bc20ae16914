//! Draws charts as SVG, within an HTML page or as a file for print.
//!
//! [`figures`] and [`chart_file`] are the entry points. `lines`, `heat_map`, `bars` and `scatter` each draw one kind of
//! chart, with a `frame` and a `legend`, using the shapes defined here; `ticks` labels the axes, and `markup` writes the
//! elements. Horizontal positions are percentages and vertical ones are pixels, so a chart stretches to any width while
//! its text keeps its size. In a page the browser does that, and for print `paper` does.

mod bars;
mod frame;
mod heat_map;
mod legend;
mod lines;
mod markup;
mod paper;
mod scatter;
mod ticks;

use self::markup::{Attributes, Markup};
use self::ticks::Tick;
use crate::cli::view::chart::{Chart, ChartKind, Datum, Highlight, MAX_SERIES, Position};
use crate::cli::view::interval::ends;
use crate::cli::view::text::clipped;
use crate::cli::view::trade_off::TradeOff;
use crate::cli::view::units::{is_ratio, scales};
use crate::model::Metric;

/// The width of a typical character, in pixels.
const CHAR_WIDTH: f64 = 6.8;
const LINE_HEIGHT: f64 = 16.0;
pub const PIXELS_PER_MM: f64 = 96.0 / 25.4;
/// The white space around a printed figure, in pixels.
const BORDER: f64 = 4.0;

/// A `<figure>` for each chart that has any values.
pub fn figures(charts: &[Chart]) -> String {
    let mut page = Markup::default();
    for chart in charts.iter().filter(|chart| chart.range().is_some()) {
        page.element("figure", &[("class", &"card")], |page| draw_chart(page, chart, charts.len()));
    }
    page.finish()
}

/// A `<figure>` for each trade-off.
pub fn trade_offs(plots: &[TradeOff]) -> String {
    let mut page = Markup::default();
    plots.iter().for_each(|plot| page.element("figure", &[("class", &"card")], |page| scatter::draw(page, plot)));
    page.finish()
}

/// An SVG file of one chart, `width` pixels wide.
pub fn chart_file(chart: &Chart, width: f64) -> String {
    file(&chart.heading(), width, |page| draw_chart(page, chart, 1))
}

pub fn trade_off_file(plot: &TradeOff, width: f64) -> String {
    file(&plot.heading, width, |page| scatter::draw(page, plot))
}

/// `chart_count` is the number of charts in the page.
fn draw_chart(page: &mut Markup, chart: &Chart, chart_count: usize) {
    match (chart.kind, &chart.y, chart.x.numbers()) {
        (ChartKind::Lines | ChartKind::BestSoFar, _, Some(numbers)) => lines::draw(page, chart, &numbers),
        (ChartKind::History, ..) => lines::draw_history(page, chart),
        (_, Some(y), _) => heat_map::draw(page, chart, y, chart.range().unwrap_or_default(), chart_count),
        _ => bars::draw(page, chart),
    }
}

fn file(title: &str, width: f64, draw: impl FnOnce(&mut Markup)) -> String {
    let (mut drawing, mut file) = (Markup::on_paper(width - 2.0 * BORDER), Markup::on_paper(width));
    draw(&mut drawing);
    let height = drawing.paper.map_or(0.0, |paper| paper.height) + 2.0 * BORDER;
    let [width_mm, height_mm] = [width, height].map(|length| format!("{:.2}mm", length / PIXELS_PER_MM));
    let (width, height) = (pixels(width), pixels(height));
    let root: Attributes<'_> = &[
        ("xmlns", &"http://www.w3.org/2000/svg"),
        ("width", &width_mm),
        ("height", &height_mm),
        ("viewBox", &format!("0 0 {width} {height}")),
        ("role", &"img"),
        ("class", &"figure"),
    ];
    file.element("svg", root, |svg| {
        svg.leaf("title", &[], &clipped(title, 200));
        svg.leaf("rect", &[("class", &"sheet"), ("width", &width), ("height", &height)], "");
        svg.element("g", &[("transform", &format!("translate({BORDER} {BORDER})"))], |svg| svg.append(drawing));
    });
    format!("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n{}\n", file.finish())
}

fn percent(fraction: f64) -> String {
    format!("{:.2}%", fraction * 100.0)
}

fn pixels(length: f64) -> String {
    format!("{length:.1}")
}

fn width_of(label: &str) -> f64 {
    console::measure_text_width(label) as f64 * CHAR_WIDTH
}

fn text(svg: &mut Markup, (x, y): (&str, f64), class: &str, label: &str) {
    svg.leaf("text", &[("x", &x), ("y", &pixels(y)), ("class", &class)], label);
}

/// Draws `content` with its origin at (`x`, `y`).
fn shifted(svg: &mut Markup, (x, y): (&str, f64), class: &str, content: impl FnOnce(&mut Markup)) {
    let Some(paper) = svg.paper else {
        // A transform can't have a percentage, but a nested viewport can.
        return svg.element("svg", &[("class", &format!("free {class}")), ("x", &x), ("y", &pixels(y))], content);
    };
    let x = paper.length(x).map_or_else(|| x.into(), pixels);
    svg.element("g", &[("class", &class), ("transform", &format!("translate({x} {y:.1})"))], content);
}

/// Draws text that reads upwards.
fn rotated_text(svg: &mut Markup, at: (&str, f64), class: &str, label: &str) {
    shifted(svg, at, "", |svg| svg.leaf("text", &[("class", &class), ("transform", &"rotate(-90)")], label));
}

/// Draws a line. In each point, x is a fraction of the width and y is in pixels.
fn line(svg: &mut Markup, class: &str, (x1, y1): (f64, f64), (x2, y2): (f64, f64)) {
    let (x1, y1, x2, y2) = (percent(x1), pixels(y1), percent(x2), pixels(y2));
    svg.leaf("line", &[("class", &class), ("x1", &x1), ("y1", &y1), ("x2", &x2), ("y2", &y2)], "");
}

/// Draws a rectangle. `from` and `to` are fractions of the width; `top` and `height` are in pixels.
fn rectangle(svg: &mut Markup, class: &str, (from, to): (f64, f64), (top, height): (f64, f64)) {
    let (x, width) = (percent(from.min(to)), percent((to - from).abs()));
    let (y, height) = (pixels(top), pixels(height));
    svg.leaf(
        "rect",
        &[("class", &class), ("x", &x), ("width", &width), ("y", &y), ("height", &height), ("rx", &2)],
        "",
    );
}

/// Draws a horizontal axis's ticks at height `y`, with the labels that fit `label_offset` pixels below.
fn x_ticks(svg: &mut Markup, ticks: &[Tick], y: f64, label_offset: f64, margins: f64) {
    for (Tick { fraction, label }, class) in ticks.iter().zip(ticks::label_classes(svg, ticks, margins)) {
        line(svg, "base", (*fraction, y), (*fraction, y + 4.0));
        if let Some(class) = class {
            text(svg, (&percent(*fraction), y + label_offset), &format!("middle {class}"), label);
        }
    }
}

/// The margin that [`y_axis`] needs on the left.
fn y_axis_width(page: &Markup, ticks: &[Tick]) -> f64 {
    ticks::max_label_width(ticks) + if page.is_printed() { 32.0 } else { 12.0 }
}

/// Draws a vertical axis's labels and grid lines. For print, it also gets a line and a title.
fn y_axis(svg: &mut Markup, ticks: &[Tick], height: f64, metric: &Metric) {
    for Tick { fraction, label } in ticks {
        let y = height * (1.0 - fraction);
        line(svg, "grid", (0.0, y), (1.0, y));
        text(svg, ("-10", y), "end", label);
    }
    if svg.is_printed() {
        line(svg, "base", (0.0, 0.0), (0.0, height));
        let x = pixels(7.0 - y_axis_width(svg, ticks));
        rotated_text(svg, (&x, height / 2.0), "middle ink", &axis_title(metric));
    }
}

/// A metric's name, with its unit unless the ticks show that.
fn axis_title(metric: &Metric) -> String {
    let unit = metric.unit.as_deref().filter(|unit| !ticks_show_unit(Some(unit)));
    clipped(&format!("{}{}", metric.name, unit.map(|unit| format!(" ({unit})")).unwrap_or_default()), 36)
}

/// The class that gives a series its colour.
fn series_class(series: usize) -> String {
    format!("s{}", series % MAX_SERIES)
}

/// The class of a series' line. For print, each has its own dashes.
fn line_class(svg: &Markup, series: usize) -> String {
    if svg.is_printed() { format!("line dash{}", series % MAX_SERIES) } else { "line".into() }
}

/// Draws a point of a series. For print, each series has its own shape.
fn marker(svg: &mut Markup, series: usize, at @ (x, y): (f64, f64), tooltip: &str) {
    const SQUARE: &str = "M-3 -3H3V3H-3Z";
    const TRIANGLE: &str = "M0 3.9L4.2 -3.1H-4.2Z";
    let index = if svg.is_printed() { series % MAX_SERIES } else { 0 };
    let class = if index < 3 { "dot" } else { "open" };
    match [None, Some(SQUARE), Some(TRIANGLE)][index % 3] {
        Some(outline) => {
            shifted(svg, (&percent(x), y), "", |svg| svg.shape("path", &[("class", &class), ("d", &outline)], tooltip));
        }
        None => dot(svg, class, at, 3.5, tooltip),
    }
}

fn dot(svg: &mut Markup, class: &str, (x, y): (f64, f64), radius: f64, tooltip: &str) {
    svg.shape("circle", &[("class", &class), ("cx", &percent(x)), ("cy", &pixels(y)), ("r", &radius)], tooltip);
}

/// Draws the marker of a reference value.
fn diamond(svg: &mut Markup, class: &str, (x, y): (f64, f64), tooltip: &str) {
    shifted(svg, (&percent(x), y), class, |svg| {
        svg.shape("path", &[("class", &"reference"), ("d", &"M0 -5.5L5.5 0L0 5.5L-5.5 0Z")], tooltip);
    });
}

/// The text that appears when the pointer is over a datum.
fn tooltip(chart: &Chart, position @ (x, y): Position, datum: &Datum) -> String {
    let axes = [(Some(&chart.x), x), (chart.y.as_ref(), y)].into_iter().filter_map(|(axis, at)| Some((axis?, at)));
    let names: Vec<String> = axes.map(|(axis, at)| clipped(&axis.setting(at), 120)).collect();
    let show = |value| chart.quantity(value);
    let mut tooltip = format!("{}: {}", names.join(" "), datum.describe(show));
    tooltip += &ends(datum.interval(), chart.unit());
    for overlay in &chart.overlays {
        let found = overlay.values.iter().find(|(at, _)| *at == position);
        tooltip.extend(found.map(|(_, value)| format!(", {} {}", overlay.name, show(*value))));
    }
    tooltip
}

fn symbol_of(datum: &Datum) -> &'static str {
    match datum.highlight {
        Some(Highlight::Winner) => "★ ",
        Some(Highlight::Outlier) => "▲ ",
        _ => "",
    }
}

/// Whether each tick's label includes the unit. If not, the caption shows it.
fn ticks_show_unit(unit: Option<&str>) -> bool {
    is_ratio(unit) || !scales(unit).is_empty()
}
