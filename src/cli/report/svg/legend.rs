//! Draws the legend under a plot.

use super::frame::wrapped;
use super::markup::Markup;
use super::{LINE_HEIGHT, diamond, line, line_class, marker, percent, series_class, text, width_of};
use crate::cli::view::chart::{Chart, Highlight};

/// The length of a line in a printed legend, which shows a whole period of each pattern of dashes.
const LINE_LENGTH: f64 = 34.0;
const RAMP_LENGTH: f64 = 100.0;
/// The space after a sample, and between two entries.
const GAPS: (f64, f64) = (5.0, 12.0);

/// The sample that stands before an entry's label.
pub enum Sample {
    None,
    /// The line of the series with this index, with its marker.
    Series(usize),
    /// The line of an overlay.
    Dashed,
    Limit,
    /// The marker of a reference value.
    Diamond,
    /// A character, in the colour of a class.
    Symbol {
        tone: &'static str,
        symbol: &'static str,
    },
    /// A heat map's colours at even steps, after the label of the first.
    Ramp {
        low: String,
        colours: Vec<String>,
    },
}

pub type Entry = (Sample, String);

/// Draws the chart's own `entries`, and then entries for highlights and overlays.
pub fn draw_for(page: &mut Markup, chart: &Chart, mut entries: Vec<Entry>) {
    let highlights =
        [(Highlight::Winner, "★ winner, by fresh samples"), (Highlight::Outlier, "▲ clearly worse than its like")];
    for (highlight, label) in highlights {
        if chart.cells.values().any(|datum| datum.highlight == Some(highlight)) {
            entries.push((Sample::None, label.into()));
        }
    }
    let sample = |is_line| if is_line { Sample::Dashed } else { Sample::Diamond };
    entries.extend(chart.overlays.iter().map(|overlay| (sample(overlay.is_line), overlay.name.clone())));
    draw(page, &entries);
}

pub fn draw(page: &mut Markup, entries: &[Entry]) {
    match page.paper {
        Some(paper) => draw_on_paper(page, entries, paper.width),
        None => page.element("div", &[("class", &"legend")], |page| entries.iter().for_each(|it| write_html(page, it))),
    }
}

fn write_html(page: &mut Markup, (sample, label): &Entry) {
    let class = match sample {
        Sample::Series(index) => format!("key {}", series_class(*index)),
        Sample::Dashed => "key dashed".into(),
        Sample::Limit => "key dashed bad".into(),
        _ => String::new(),
    };
    page.element("span", &[("class", &class)], |page| {
        match sample {
            Sample::Diamond => page.text("◇ "),
            Sample::Symbol { tone, symbol } => page.leaf("span", &[("class", &format!("symbol {tone}"))], symbol),
            Sample::Ramp { low, colours } => {
                let style = format!("background:linear-gradient(90deg,{})", colours.join(","));
                page.text(low);
                page.leaf("span", &[("class", &"ramp"), ("style", &style)], "");
            }
            _ => {}
        }
        page.text(label);
    });
}

/// Sets the entries side by side, and starts a new line where one doesn't fit.
fn draw_on_paper(page: &mut Markup, entries: &[Entry], width: f64) {
    let (mut x, mut y, mut placed) = (0.0, LINE_HEIGHT / 2.0, Vec::new());
    for (sample, label) in entries {
        if x > 0.0 && x + sample.width() + width_of(label) > width {
            (x, y) = (0.0, y + LINE_HEIGHT);
        }
        let lines = wrapped(label, width - sample.width());
        let further_height = LINE_HEIGHT * lines.len().saturating_sub(1) as f64;
        placed.push((sample, (x, y), lines));
        (x, y) = (x + sample.width() + width_of(label) + GAPS.1, y + further_height);
    }
    if placed.is_empty() {
        return;
    }
    page.skip(LINE_HEIGHT / 4.0);
    page.part((0.0, 0.0), y + LINE_HEIGHT / 2.0, |svg| {
        for (sample, (x, y), lines) in placed {
            sample.draw(svg, |offset| ((x + offset) / width, y));
            for (index, line) in lines.iter().enumerate() {
                text(svg, (&percent((x + sample.width()) / width), y + LINE_HEIGHT * index as f64), "", line);
            }
        }
    });
}

impl Sample {
    /// The pixels that it takes on paper, with the space after it.
    fn width(&self) -> f64 {
        match self {
            Self::None => 0.0,
            Self::Series(_) | Self::Dashed | Self::Limit => LINE_LENGTH + GAPS.0,
            Self::Diamond | Self::Symbol { .. } => 12.0 + GAPS.0,
            Self::Ramp { low, .. } => width_of(low) + RAMP_LENGTH + 2.0 * GAPS.0,
        }
    }

    /// `at` gives the point that lies some pixels to the right of its start.
    fn draw(&self, svg: &mut Markup, at: impl Fn(f64) -> (f64, f64)) {
        let mut label = |offset: f64, class: &str, label: &str| {
            text(svg, (&percent(at(offset).0), at(offset).1), class, label);
        };
        match self {
            Self::None => {}
            Self::Symbol { tone, symbol } => label(6.0, &format!("middle solid {tone}"), symbol),
            Self::Ramp { low, colours } => {
                label(width_of(low), "end", low);
                let step = RAMP_LENGTH / colours.len() as f64;
                for (index, colour) in colours.iter().enumerate() {
                    let (x, y) = at(width_of(low) + GAPS.0 + step * index as f64);
                    // Each step reaches under the next, so that no renderer leaves a gap between them.
                    let (x, y, width) = (percent(x), y - 4.5, step + 0.5);
                    svg.leaf("rect", &[("x", &x), ("y", &y), ("width", &width), ("height", &9), ("fill", colour)], "");
                }
            }
            Self::Series(index) => svg.element("g", &[("class", &series_class(*index))], |svg| {
                let class = line_class(svg, *index);
                line(svg, &class, at(0.0), at(LINE_LENGTH));
                marker(svg, *index, at(LINE_LENGTH / 2.0), "");
            }),
            Self::Dashed => line(svg, "ideal", at(0.0), at(LINE_LENGTH)),
            Self::Limit => line(svg, "limit", at(0.0), at(LINE_LENGTH)),
            Self::Diamond => diamond(svg, "", at(6.0), ""),
        }
    }
}
