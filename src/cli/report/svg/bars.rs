//! Draws bar charts, and charts of ratios around 1. Each value gets a row, with its label above it.

use super::frame::{Frame, wrapped};
use super::legend::{self, Sample};
use super::markup::Markup;
use super::{
    CHAR_WIDTH, axis_title, diamond, dot, line, pixels, rectangle, symbol_of, text, ticks, tooltip, width_of, x_ticks,
};
use crate::cli::view::answer::Tone;
use crate::cli::view::chart::{Chart, ChartKind, Datum, Highlight};
use crate::cli::view::span::{AxisRange, min_max};
use crate::cli::view::text::clipped;

const MAX_ROWS: usize = 24;
const ROW_HEIGHT: f64 = 34.0;
/// The distance from a row's top to the middle of its label.
const LABEL_Y: f64 = 6.0;
/// The distance from a row's top to the middle of its bar.
const BAR_Y: f64 = 20.0;
/// The distance between the lines of a wrapped name.
const NAME_LINE_HEIGHT: f64 = 14.0;

pub fn draw(page: &mut Markup, chart: &Chart) {
    let rows: Vec<(usize, &Datum)> =
        chart.leading_rows(MAX_ROWS).into_iter().map(|x| (x, &chart.cells[&(x, 0)])).collect();
    let intervals = || rows.iter().filter_map(|(_, datum)| datum.interval());
    let threshold = if let ChartKind::Ratios { threshold } = chart.kind { Some(threshold) } else { None };
    // The range always includes 0 for bars, and twice the threshold's band for ratios.
    let anchors = threshold.map_or([0.0; 2], |threshold| [-2.0, 2.0].map(|side| 1.0 + side * threshold.max(0.01)));
    let ends = intervals().flat_map(|interval| [interval.low, interval.high]).chain(anchors);
    let values = rows.iter().filter_map(|(_, datum)| datum.value()).chain(ends).chain(chart.overlay_values());
    let (low, high) = min_max(values).unwrap_or_default();
    let span = AxisRange { low, high, is_log: threshold.is_some() && low > 0.0 && high / low > 8.0 };
    // In a page, the figures beside the bars take the place of an axis.
    let has_axis = threshold.is_some() || page.is_printed();
    let span = if has_axis { ticks::widened(span, chart.unit()) } else { span };
    let remarks =
        chart.rows_remark(MAX_ROWS).into_iter().chain(intervals().next().map(|_| "95% intervals".into())).collect();
    let (side, bottom) = match (page.is_printed(), has_axis) {
        (true, _) => (26.0, 42.0),
        (false, true) => (10.0, 20.0),
        (false, false) => (0.0, 0.0),
    };
    let width = page.paper.map(|paper| paper.width - 2.0 * side);
    let names = Vec::from_iter(rows.iter().map(|(x, datum)| name_lines(chart, *x, datum, width)));
    let wrapping_height = NAME_LINE_HEIGHT * (names.iter().map(Vec::len).max().unwrap_or(1) - 1) as f64;
    let height = (ROW_HEIGHT + wrapping_height) * rows.len() as f64;
    Frame { height, left: side, right: side, bottom, remarks }.draw(page, chart, |svg| {
        if let Some(threshold) = threshold {
            // A change within this band is too small to count.
            let band = (span.fraction(1.0 - threshold), span.fraction(1.0 + threshold));
            rectangle(svg, "band plain", band, (0.0, height));
        }
        if has_axis {
            x_ticks(svg, &ticks::round(span, chart.unit()), height, 14.0, 2.0 * side);
            line(svg, "base", (0.0, height), (1.0, height));
        }
        if svg.is_printed() {
            text(svg, ("50%", height + 34.0), "middle ink", &axis_title(&chart.metric));
        }
        for (row, (x, datum)) in rows.iter().enumerate() {
            let top = (ROW_HEIGHT + wrapping_height) * row as f64 + wrapping_height;
            svg.element("g", &[("class", &colour_class(datum))], |svg| {
                svg.leaf("title", &[], &tooltip(chart, (*x, 0), datum));
                labels(svg, &names[row], value_label(chart, datum), top);
                mark(svg, datum, span, top + BAR_Y, threshold.is_none());
            });
            for overlay in &chart.overlays {
                for (_, value) in overlay.values.iter().filter(|(position, _)| *position == (*x, 0)) {
                    let label = format!("{}: {}", overlay.name, chart.quantity(*value));
                    diamond(svg, "", (span.fraction(*value), top + BAR_Y), &label);
                }
            }
        }
    });
    let band = threshold.map(|_| (Sample::None, "Within the shaded band, a change doesn't count.".into()));
    legend::draw_for(page, chart, Vec::from_iter(band));
}

fn colour_class(datum: &Datum) -> &'static str {
    match datum.highlight {
        Some(Highlight::Verdict(verdict)) => Tone::of_word(verdict.name()).name(),
        Some(Highlight::Winner) => "s2",
        Some(Highlight::Outlier) => "bad",
        None => "s0",
    }
}

/// The class and the text of what stands at the right of a row.
fn value_label(chart: &Chart, datum: &Datum) -> (&'static str, String) {
    let value = datum.describe(|value| clipped(&chart.quantity(value), 24));
    match datum.highlight {
        Some(Highlight::Verdict(verdict)) if datum.estimate.is_ok() => {
            ("end solid", format!("{} {value}", verdict.name()))
        }
        _ if datum.estimate.is_ok() => ("end strong", value),
        _ => ("end", value),
    }
}

/// A row's name. Print has no tooltips, so there it is wrapped to fit into `width` beside the value.
fn name_lines(chart: &Chart, x: usize, datum: &Datum, width: Option<f64>) -> Vec<String> {
    let name = symbol_of(datum).to_owned() + &clipped(&chart.x.setting(x), if width.is_some() { 400 } else { 120 });
    let Some(width) = width else { return vec![name] };
    wrapped(&name, width - width_of(&value_label(chart, datum).1) - 2.0 * CHAR_WIDTH)
}

fn labels(svg: &mut Markup, name: &[String], (class, label): (&str, String), top: f64) {
    if svg.is_printed() {
        for (above, line) in name.iter().rev().enumerate().rev() {
            text(svg, ("0", top + LABEL_Y - NAME_LINE_HEIGHT * above as f64), "ink", line);
        }
    } else {
        // A nested viewport clips a long name before it reaches the value.
        svg.element("svg", &[("y", &pixels(top + LABEL_Y - 8.0)), ("width", &"66%"), ("height", &16)], |svg| {
            text(svg, ("0", 8.0), "ink", &name.concat());
        });
    }
    text(svg, ("100%", top + LABEL_Y), class, &label);
}

/// Draws a bar, or a dot for a ratio, with its interval.
fn mark(svg: &mut Markup, datum: &Datum, span: AxisRange, y: f64, is_bar: bool) {
    if is_bar && !svg.is_printed() {
        rectangle(svg, "track", (0.0, 1.0), (y - 5.0, 10.0));
    } else {
        line(svg, "grid", (0.0, y), (1.0, y));
    }
    let Ok(estimate) = datum.estimate else { return };
    if is_bar {
        rectangle(svg, "bar", (span.fraction(0.0), span.fraction(estimate.value)), (y - 5.0, 10.0));
    }
    if let Some(interval) = estimate.interval.filter(|interval| interval.low < interval.high) {
        let class = if is_bar { "error" } else { "whisker" };
        let (low, high) = (span.fraction(interval.low), span.fraction(interval.high));
        line(svg, class, (low, y), (high, y));
        [low, high].into_iter().for_each(|end| line(svg, class, (end, y - 3.0), (end, y + 3.0)));
    }
    if !is_bar {
        dot(svg, "dot", (span.fraction(estimate.value), y), 4.5, "");
    }
}
