//! Bars, and ratios around 1: a row for each value, with its label above it.

use super::{Frame, diamond, dot, flag_mark, legend, line, percent, pixels, rectangle, text, ticks, tip};
use crate::cli::report::markup::Markup;
use crate::cli::table::RATIO;
use crate::cli::view::answer::Tone;
use crate::cli::view::chart::{Chart, Flag, Form, Spot};
use crate::cli::view::span::{Span, extremes};
use crate::cli::view::text::clipped;
use crate::cli::view::units::quantity;

const MOST_ROWS: usize = 24;
const ROW: f64 = 34.0;
/// From a row's top to the middle of its label, and to that of its bar.
const LABEL: f64 = 6.0;
const BAR: f64 = 20.0;

pub fn draw(page: &mut Markup, chart: &Chart) {
    let rows: Vec<(usize, &Spot)> =
        chart.leading_rows(MOST_ROWS).into_iter().map(|x| (x, &chart.cells[&(x, 0)])).collect();
    let estimates = || rows.iter().filter_map(|(_, spot)| spot.figure.ok());
    let intervals = || estimates().filter_map(|estimate| estimate.interval);
    let (threshold, anchors) = match chart.form {
        Form::Ratios { threshold } => {
            (Some(threshold), [1.0 - 2.0 * threshold.max(0.01), 1.0 + 2.0 * threshold.max(0.01)])
        }
        _ => (None, [0.0; 2]),
    };
    let ends = intervals().flat_map(|interval| [interval.low, interval.high]);
    let values = estimates().map(|estimate| estimate.value).chain(ends).chain(chart.guide_values()).chain(anchors);
    let (low, high) = extremes(values).unwrap_or_default();
    let span = Span { low, high, is_log: threshold.is_some() && low > 0.0 && high / low > 8.0 };
    let span = if threshold.is_some() { ticks::widened(span, chart.unit()) } else { span };
    let remarks =
        chart.rows_remark(MOST_ROWS).into_iter().chain(intervals().next().map(|_| "95% intervals".into())).collect();
    let (height, side) = (ROW * rows.len() as f64, if threshold.is_some() { 10.0 } else { 0.0 });
    Frame { height, left: side, right: side, bottom: 2.0 * side, remarks }.draw(page, chart, |svg| {
        if let Some(threshold) = threshold {
            scale(svg, span, threshold, height);
        }
        for (row, (x, spot)) in rows.iter().enumerate() {
            let top = ROW * row as f64;
            svg.element("g", &[("class", &tone(spot))], |svg| {
                svg.leaf("title", &[], &tip(chart, (*x, 0), spot));
                labels(svg, chart, *x, spot, top);
                mark(svg, spot, span, top + BAR, threshold.is_none());
            });
            for guide in &chart.guides {
                for (_, value) in guide.values.iter().filter(|(place, _)| *place == (*x, 0)) {
                    let words = format!("{}: {}", guide.name, quantity(*value, chart.unit()));
                    diamond(svg, "", (span.share(*value), top + BAR), &words);
                }
            }
        }
    });
    legend(page, chart, |page| {
        if threshold.is_some() {
            page.leaf("span", &[], "Within the shaded band, a change doesn't count.");
        }
    });
}

fn tone(spot: &Spot) -> &'static str {
    match spot.flag {
        Some(Flag::Judged(verdict)) => Tone::of_word(verdict.name()).name(),
        Some(Flag::Winner) => "s2",
        Some(Flag::Outlier) => "bad",
        None => "s0",
    }
}

fn scale(svg: &mut Markup, span: Span, threshold: f64, height: f64) {
    rectangle(svg, "band plain", (span.share(1.0 - threshold), span.share(1.0 + threshold)), (0.0, height));
    let ticks = ticks::round(span, Some(RATIO));
    for (tick, class) in ticks.iter().zip(ticks::fitted(&ticks, 20.0)) {
        line(svg, "base", (tick.share, height), (tick.share, height + 4.0));
        class.into_iter().for_each(|class| {
            text(svg, (&percent(tick.share), height + 14.0), &format!("middle {class}"), &tick.label)
        });
    }
    line(svg, "base", (0.0, height), (1.0, height));
}

fn labels(svg: &mut Markup, chart: &Chart, x: usize, spot: &Spot, top: f64) {
    // Its own viewport cuts a long label off before it reaches the figure.
    svg.element("svg", &[("y", &pixels(top + LABEL - 8.0)), ("width", &"66%"), ("height", &16)], |svg| {
        text(svg, ("0", 8.0), "ink", &(flag_mark(spot).to_owned() + &clipped(&chart.x.setting(x), 120)));
    });
    let figure = spot.figure.map_or_else(String::from, |estimate| clipped(&quantity(estimate.value, chart.unit()), 24));
    let (class, words) = match spot.flag {
        Some(Flag::Judged(verdict)) if spot.figure.is_ok() => ("end solid", format!("{} {figure}", verdict.name())),
        _ if spot.figure.is_ok() => ("end strong", figure),
        _ => ("end", figure),
    };
    text(svg, ("100%", top + LABEL), class, &words);
}

fn mark(svg: &mut Markup, spot: &Spot, span: Span, y: f64, is_bar: bool) {
    if is_bar {
        rectangle(svg, "track", (0.0, 1.0), (y - 5.0, 10.0));
    } else {
        line(svg, "grid", (0.0, y), (1.0, y));
    }
    let Ok(estimate) = spot.figure else { return };
    if is_bar {
        rectangle(svg, "solid", (span.share(0.0), span.share(estimate.value)), (y - 5.0, 10.0));
    }
    if let Some(interval) = estimate.interval.filter(|interval| interval.low < interval.high) {
        let (class, low, high) =
            (if is_bar { "error" } else { "whisker" }, span.share(interval.low), span.share(interval.high));
        line(svg, class, (low, y), (high, y));
        [low, high].into_iter().for_each(|end| line(svg, class, (end, y - 3.0), (end, y + 3.0)));
    }
    if !is_bar {
        dot(svg, "dot", (span.share(estimate.value), y), 4.5, "");
    }
}
