//! Charts as inline SVG. Places across are percentages and heights are pixels, so text keeps its size at any width.

mod heat;
mod lines;
mod rows;
mod ticks;

use super::markup::Markup;
use crate::cli::table::RATIO;
use crate::cli::view::chart::{Chart, Flag, Form, Place, Spot};
use crate::cli::view::text::clipped;
use crate::cli::view::units::{prefixes, quantity};
use crate::model::Better;

/// The pixels of a typical character.
const CHARACTER: f64 = 6.8;

/// The height of what is drawn, the room around it for labels, and what explains it.
#[derive(Default)]
struct Frame {
    height: f64,
    left: f64,
    right: f64,
    bottom: f64,
    /// Under the title.
    remarks: Vec<String>,
}

/// `charts` is how many share the page.
pub fn figure(page: &mut Markup, chart: &Chart, charts: usize) {
    let Some(range) = chart.range() else { return };
    page.element("figure", &[("class", &"card")], |page| match (chart.form, &chart.y, chart.x.numbers()) {
        (Form::Lines | Form::BestSoFar, _, Some(numbers)) => lines::draw(page, chart, &numbers),
        (_, Some(y), _) => heat::draw(page, chart, y, range, charts),
        _ => rows::draw(page, chart),
    });
}

impl Frame {
    fn draw(&self, page: &mut Markup, chart: &Chart, content: impl FnOnce(&mut Markup)) {
        let direction = chart
            .metric
            .better
            .map(|better| if better == Better::Higher { "higher is better" } else { "lower is better" });
        let remarks: Vec<&str> =
            self.remarks.iter().map(String::as_str).chain(direction).filter(|remark| !remark.is_empty()).collect();
        let heading = clipped(&chart.heading(), 200);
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

fn percent(share: f64) -> String {
    format!("{:.2}%", share * 100.0)
}

fn pixels(length: f64) -> String {
    format!("{length:.1}")
}

fn width_of(label: &str) -> f64 {
    label.chars().count() as f64 * CHARACTER
}

fn text(svg: &mut Markup, (x, y): (&str, f64), class: &str, words: &str) {
    svg.leaf("text", &[("x", &x), ("y", &pixels(y)), ("class", &class)], words);
}

/// From one share of the width and a height to another.
fn line(svg: &mut Markup, class: &str, (x1, y1): (f64, f64), (x2, y2): (f64, f64)) {
    let (x1, y1, x2, y2) = (percent(x1), pixels(y1), percent(x2), pixels(y2));
    svg.leaf("line", &[("class", &class), ("x1", &x1), ("y1", &y1), ("x2", &x2), ("y2", &y2)], "");
}

/// Between two shares of the width, and from a height down by some pixels.
fn rectangle(svg: &mut Markup, class: &str, (from, to): (f64, f64), (top, height): (f64, f64)) {
    let (x, width) = (percent(from.min(to)), percent((to - from).abs()));
    svg.leaf(
        "rect",
        &[
            ("class", &class),
            ("x", &x),
            ("width", &width),
            ("y", &pixels(top)),
            ("height", &pixels(height)),
            ("rx", &2),
        ],
        "",
    );
}

fn dot(svg: &mut Markup, class: &str, (x, y): (f64, f64), radius: f64, tip: &str) {
    svg.element("circle", &[("class", &class), ("cx", &percent(x)), ("cy", &pixels(y)), ("r", &radius)], |svg| {
        if !tip.is_empty() {
            svg.leaf("title", &[], tip);
        }
    });
}

/// A figure from elsewhere.
fn diamond(svg: &mut Markup, class: &str, (x, y): (f64, f64), tip: &str) {
    svg.element("svg", &[("class", &format!("free {class}")), ("x", &percent(x)), ("y", &pixels(y))], |svg| {
        svg.element("path", &[("class", &"reference"), ("d", &"M0 -5.5L5.5 0L0 5.5L-5.5 0Z")], |svg| {
            svg.leaf("title", &[], tip)
        });
    });
}

/// What hovering over a spot tells.
fn tip(chart: &Chart, place @ (x, y): Place, spot: &Spot) -> String {
    let axes = [(Some(&chart.x), x), (chart.y.as_ref(), y)].into_iter().filter_map(|(axis, at)| Some((axis?, at)));
    let names: Vec<String> = axes.map(|(axis, at)| clipped(&axis.setting(at), 120)).collect();
    let show = |value| quantity(value, chart.unit());
    let mut tip =
        format!("{}: {}", names.join(" "), spot.figure.map_or_else(String::from, |estimate| show(estimate.value)));
    let interval = spot.figure.ok().and_then(|estimate| estimate.interval);
    tip.extend(interval.map(|interval| format!(" ({} to {})", show(interval.low), show(interval.high))));
    for guide in &chart.guides {
        tip.extend(
            guide
                .values
                .iter()
                .find(|(at, _)| *at == place)
                .map(|(_, value)| format!(", {} {}", guide.name, show(*value))),
        );
    }
    tip
}

/// `entries` explains the chart's own marks. Flags and guides follow.
fn legend(page: &mut Markup, chart: &Chart, entries: impl FnOnce(&mut Markup)) {
    page.element("div", &[("class", &"legend")], |page| {
        entries(page);
        for (flag, words) in
            [(Flag::Winner, "★ winner, by fresh samples"), (Flag::Outlier, "▲ clearly worse than its like")]
        {
            if chart.cells.values().any(|spot| spot.flag == Some(flag)) {
                page.leaf("span", &[], words);
            }
        }
        for guide in &chart.guides {
            let (class, mark) = if guide.is_line { ("key dashed", "") } else { ("", "◇ ") };
            page.leaf("span", &[("class", &class)], &format!("{mark}{}", guide.name));
        }
    });
}

fn flag_mark(spot: &Spot) -> &'static str {
    match spot.flag {
        Some(Flag::Winner) => "★ ",
        Some(Flag::Outlier) => "▲ ",
        _ => "",
    }
}

/// Whether each tick carries the unit. Otherwise the caption does.
fn ticks_carry(unit: Option<&str>) -> bool {
    matches!(unit, Some("×" | RATIO)) || !prefixes(unit).is_empty()
}
