//! Draws charts as inline SVG.
//!
//! [`figures`] is the entry point. `lines`, `heat_map`, `bars` and `scatter` each draw one kind of chart inside a
//! [`Frame`], using the shapes defined here; `ticks` labels the axes, and `markup` writes the elements. Horizontal
//! positions are percentages and vertical ones are pixels, so a chart stretches to any width while its text keeps its
//! size.

mod bars;
mod heat_map;
mod lines;
mod markup;
mod scatter;
mod ticks;

use self::markup::Markup;
use self::ticks::Tick;
use crate::cli::view::chart::{Chart, ChartKind, Datum, Highlight, Position};
use crate::cli::view::interval::ends;
use crate::cli::view::text::clipped;
use crate::cli::view::trade_off::TradeOff;
use crate::cli::view::units::{is_ratio, scales};
use crate::model::Better;

/// The width of a typical character, in pixels.
const CHAR_WIDTH: f64 = 6.8;

/// The height of a plot and the margins for its labels, in pixels.
struct Frame {
    height: f64,
    left: f64,
    right: f64,
    bottom: f64,
    /// Notes to show under the title.
    remarks: Vec<String>,
}

/// A `<figure>` for each chart that has any values.
pub fn figures(charts: &[Chart]) -> String {
    let mut page = Markup::default();
    for (chart, range) in charts.iter().filter_map(|chart| Some((chart, chart.range()?))) {
        page.element("figure", &[("class", &"card")], |page| match (chart.kind, &chart.y, chart.x.numbers()) {
            (ChartKind::Lines | ChartKind::BestSoFar, _, Some(numbers)) => lines::draw(page, chart, &numbers),
            (ChartKind::History, ..) => lines::draw_history(page, chart),
            (_, Some(y), _) => heat_map::draw(page, chart, y, range, charts.len()),
            _ => bars::draw(page, chart),
        });
    }
    page.finish()
}

/// A `<figure>` for each trade-off.
pub fn trade_offs(plots: &[TradeOff]) -> String {
    let mut page = Markup::default();
    plots.iter().for_each(|plot| page.element("figure", &[("class", &"card")], |page| scatter::draw(page, plot)));
    page.finish()
}

impl Frame {
    fn draw(&self, page: &mut Markup, chart: &Chart, content: impl FnOnce(&mut Markup)) {
        self.draw_titled(page, &chart.heading(), chart.metric.better, content);
    }

    fn draw_titled(&self, page: &mut Markup, heading: &str, better: Option<Better>, content: impl FnOnce(&mut Markup)) {
        let direction = |better| if better == Better::Higher { "higher is better" } else { "lower is better" };
        let direction = better.map(direction);
        let remarks: Vec<&str> =
            self.remarks.iter().map(String::as_str).chain(direction).filter(|remark| !remark.is_empty()).collect();
        let heading = clipped(heading, 200);
        page.element("figcaption", &[], |page| {
            page.text(&heading);
            page.leaf("small", &[], &remarks.join(" · "));
        });
        let style = format!("padding:8px {:.0}px {:.0}px {:.0}px", self.right, self.bottom, self.left);
        page.element("div", &[("class", &"area"), ("style", &style)], |page| {
            page.element("svg", &[("height", &self.height), ("role", &"img"), ("aria-label", &heading)], content);
        });
    }
}

fn percent(fraction: f64) -> String {
    format!("{:.2}%", fraction * 100.0)
}

fn pixels(length: f64) -> String {
    format!("{length:.1}")
}

fn width_of(label: &str) -> f64 {
    label.chars().count() as f64 * CHAR_WIDTH
}

fn text(svg: &mut Markup, (x, y): (&str, f64), class: &str, label: &str) {
    svg.leaf("text", &[("x", &x), ("y", &pixels(y)), ("class", &class)], label);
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
    for (Tick { fraction, label }, class) in ticks.iter().zip(ticks::label_classes(ticks, margins)) {
        line(svg, "base", (*fraction, y), (*fraction, y + 4.0));
        if let Some(class) = class {
            text(svg, (&percent(*fraction), y + label_offset), &format!("middle {class}"), label);
        }
    }
}

fn dot(svg: &mut Markup, class: &str, (x, y): (f64, f64), radius: f64, tooltip: &str) {
    svg.shape("circle", &[("class", &class), ("cx", &percent(x)), ("cy", &pixels(y)), ("r", &radius)], tooltip);
}

/// Draws the marker of a reference value.
fn diamond(svg: &mut Markup, class: &str, (x, y): (f64, f64), tooltip: &str) {
    svg.element("svg", &[("class", &format!("free {class}")), ("x", &percent(x)), ("y", &pixels(y))], |svg| {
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

/// Writes the chart's own `entries`, and then entries for highlights and overlays.
fn legend(page: &mut Markup, chart: &Chart, entries: impl FnOnce(&mut Markup)) {
    let highlights =
        [(Highlight::Winner, "★ winner, by fresh samples"), (Highlight::Outlier, "▲ clearly worse than its like")];
    page.element("div", &[("class", &"legend")], |page| {
        entries(page);
        for (highlight, label) in highlights {
            if chart.cells.values().any(|datum| datum.highlight == Some(highlight)) {
                page.leaf("span", &[], label);
            }
        }
        for overlay in &chart.overlays {
            let (class, mark) = if overlay.is_line { ("key dashed", "") } else { ("", "◇ ") };
            page.leaf("span", &[("class", &class)], &format!("{mark}{}", overlay.name));
        }
    });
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
