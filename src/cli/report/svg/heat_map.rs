//! Draws heat maps. On a large grid, each cell shows the best of a block of points.

use indexmap::IndexMap;

use super::frame::Frame;
use super::legend::{self, Sample};
use super::markup::{Attributes, Markup};
use super::ticks::{self, Tick, max_label_width};
use super::{CHAR_WIDTH, percent, pixels, rotated_text, symbol_of, text, tooltip, width_of};
use crate::cli::view::chart::{Chart, ChartAxis, Datum, Highlight, Position};
use crate::cli::view::text::clipped;
use crate::cli::view::units::Scale;

/// The colours from worst to best. They grow steadily lighter, so they can be read without colour vision.
const RAMP: [[u8; 3]; 5] = [[45, 42, 104], [45, 98, 145], [37, 152, 143], [126, 203, 106], [246, 229, 92]];
/// The limit for all the heat maps of a page together. Each gets an equal share.
const MAX_CELLS: usize = 9_216;
const MAX_CELLS_PER_SIDE: usize = 64;
/// The legend shows the colours in this many steps.
const LEGEND_STEPS: u8 = 24;

fn colour(score: f64) -> String {
    let at = score * (RAMP.len() - 1) as f64;
    let (below, above) = (RAMP[at.floor() as usize].map(f64::from), RAMP[at.ceil() as usize].map(f64::from));
    let mix = |channel: usize| (below[channel] * (1.0 - at.fract()) + above[channel] * at.fract()) as u8;
    format!("#{:02x}{:02x}{:02x}", mix(0), mix(1), mix(2))
}

/// The values of an axis, grouped into `count` blocks of `size`.
struct Blocks<'c> {
    axis: &'c ChartAxis,
    size: usize,
    count: usize,
}

impl<'c> Blocks<'c> {
    fn new(axis: &'c ChartAxis, max: usize) -> Self {
        let size = axis.values.len().div_ceil(max);
        Self { axis, size, count: axis.values.len().div_ceil(size) }
    }

    fn ticks(&self, max_chars: usize) -> Vec<Tick> {
        let label = |block: usize| self.axis.short_label(block * self.size, max_chars);
        let tick = |block: usize| Tick { fraction: (block as f64 + 0.5) / self.count as f64, label: label(block) };
        (0..self.count).map(tick).collect()
    }
}

/// `chart_count` is the number of charts that share [`MAX_CELLS`].
pub fn draw(page: &mut Markup, chart: &Chart, y: &ChartAxis, range: (f64, f64), chart_count: usize) {
    let max = (MAX_CELLS / chart_count).isqrt().min(MAX_CELLS_PER_SIDE);
    let (x_blocks, y_blocks) = (Blocks::new(&chart.x, max), Blocks::new(y, max));
    let mut cells: IndexMap<Position, (Position, &Datum)> = IndexMap::new();
    for (position, datum) in &chart.cells {
        let known = cells.entry((position.0 / x_blocks.size, position.1 / y_blocks.size)).or_insert((*position, datum));
        if chart.prefers(datum, known.1) {
            *known = (*position, datum);
        }
    }
    let (scale, span) = (Scale::for_range(range, chart.unit()), chart.colour_range(range));
    let row_height =
        (300.0 / y_blocks.count as f64).clamp(if y.numbers().is_some() { 5.0 } else { 16.0 }, 46.0).floor();
    let (columns, rows) = (x_blocks.ticks(14), y_blocks.ticks(14));
    let left = max_label_width(&rows) + 30.0;
    let classes = ticks::label_classes(page, &columns, left);
    // Unlike numbers, text labels can't be inferred from their neighbours, so all are shown, rotated if necessary.
    let is_rotated = chart.x.numbers().is_none() && classes.iter().any(|class| *class != Some(""));
    let below = if is_rotated { max_label_width(&columns) + 8.0 } else { 22.0 };
    let blocks = (x_blocks.size * y_blocks.size > 1)
        .then(|| format!("each cell is the best of {} × {} points", x_blocks.size, y_blocks.size));
    let remarks = [scale.unit.clone()].into_iter().chain(blocks).collect();
    let frame = Frame { height: row_height * y_blocks.count as f64, left, right: 0.0, bottom: below + 18.0, remarks };
    let cell_label = |datum: &Datum| symbol_of(datum).to_owned() + &datum.describe(|value| scale.digits(value));
    let paper = page.paper;
    let class_for = |label: &str| {
        let width = (width_of(label) + 4.0) * x_blocks.count as f64 + left;
        let class = paper.map_or_else(|| ticks::class_for_width(width), |paper| (width <= paper.width).then_some(""));
        class.filter(|_| row_height >= 16.0)
    };
    let labels = cells.values().filter(|(_, datum)| datum.estimate.is_ok()).map(|(_, datum)| cell_label(datum));
    let values_class = class_for(&labels.max_by_key(|label| label.chars().count()).unwrap_or_default());
    let width = percent(1.0 / x_blocks.count as f64);
    let draw_cell = |svg: &mut Markup, (column, row): Position, class: &str, fill: &str, tooltip: &str| {
        let (x, y) = (percent(column as f64 / x_blocks.count as f64), pixels(row as f64 * row_height));
        let attributes: Attributes<'_> =
            &[("class", &class), ("x", &x), ("y", &y), ("width", &width), ("height", &row_height), ("fill", &fill)];
        svg.shape("rect", attributes, tooltip);
    };
    frame.draw(page, chart, |svg| {
        let border = if x_blocks.count.max(y_blocks.count) > 24 { "dense" } else { "cell" };
        for (block, (position, datum)) in &cells {
            let fill = datum.value().map(|value| colour(chart.score(value, span)));
            let class = format!("{border} {}", if fill.is_none() { "track" } else { "" });
            draw_cell(svg, *block, &class, &fill.unwrap_or_default(), &tooltip(chart, *position, datum));
        }
        // Each cell shows its full label if the figure is wide enough, and otherwise only a symbol.
        for (block @ (column, row), (_, datum)) in &cells {
            let at = (&*percent(columns[*column].fraction), (*row as f64 + 0.5) * row_height);
            let ink =
                datum.value().map_or("", |value| if chart.score(value, span) > 0.5 { "on-light" } else { "on-dark" });
            let (label, symbol, class) = match datum.estimate {
                Ok(_) => (cell_label(datum), symbol_of(datum), values_class),
                Err(reason) => (reason.into(), class_for("✕").map_or("", |_| "✕"), class_for(reason)),
            };
            if let Some(class) = class {
                text(svg, at, &format!("middle over {ink} {class}"), &label);
            }
            if class != Some("") && !symbol.is_empty() {
                let unless = class.map(|class| format!("unless-{class}")).unwrap_or_default();
                text(svg, at, &format!("middle over {ink} {unless}"), symbol);
            }
            if datum.highlight == Some(Highlight::Outlier) {
                draw_cell(svg, *block, "ring bad over", "", "");
            }
        }
        for Tick { fraction, label } in rows.iter().step_by((16.0 / row_height).ceil() as usize) {
            text(svg, ("-7", fraction * frame.height), "end", label);
        }
        for (Tick { fraction, label }, class) in columns.iter().zip(classes) {
            match class {
                _ if is_rotated => rotated_text(svg, (&percent(*fraction), frame.height + 5.0), "end", label),
                Some(class) => text(svg, (&percent(*fraction), frame.height + 12.0), &format!("middle {class}"), label),
                None => {}
            }
        }
        text(svg, ("50%", frame.height + below + 9.0), "middle ink", &clipped(&chart.x.name(), 30));
        let max_chars = ((frame.height + 30.0) / CHAR_WIDTH) as usize;
        rotated_text(svg, (&pixels(7.0 - left), frame.height / 2.0), "middle ink", &clipped(&y.name(), max_chars));
    });
    let step_colour = |step: u8| colour(chart.score(span.at(f64::from(step) / f64::from(LEGEND_STEPS)), span));
    let ramp = Sample::Ramp { low: chart.quantity(span.low), colours: (0..=LEGEND_STEPS).map(step_colour).collect() };
    let high = chart.quantity(span.high) + if span.is_log { ", log scale" } else { "" };
    legend::draw_for(page, chart, vec![(ramp, high)]);
}
