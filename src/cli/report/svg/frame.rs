//! Draws what surrounds a plot: its title, the remarks under that, and the margins for its labels.

use super::markup::Markup;
use super::{LINE_HEIGHT, text, width_of};
use crate::cli::view::chart::Chart;
use crate::cli::view::text::clipped;
use crate::model::Better;

/// How much wider bold text is.
const BOLD: f64 = 1.1;

/// The height of a plot and the margins for its labels, in pixels.
pub struct Frame {
    pub height: f64,
    pub left: f64,
    pub right: f64,
    pub bottom: f64,
    /// Notes to show under the title.
    pub remarks: Vec<String>,
}

impl Frame {
    pub fn draw(&self, page: &mut Markup, chart: &Chart, content: impl FnOnce(&mut Markup)) {
        self.draw_titled(page, &chart.heading(), chart.metric.better, content);
    }

    pub fn draw_titled(
        &self,
        page: &mut Markup,
        heading: &str,
        better: Option<Better>,
        content: impl FnOnce(&mut Markup),
    ) {
        let direction = |better| if better == Better::Higher { "higher is better" } else { "lower is better" };
        let remarks = self.remarks.iter().map(String::as_str).chain(better.map(direction));
        let remarks = Vec::from_iter(remarks.filter(|remark| !remark.is_empty())).join(" · ");
        let heading = clipped(heading, 200);
        if let Some(paper) = page.paper {
            let lines = wrapped(&heading, paper.width / BOLD).into_iter().map(|line| ("strong", line));
            for (class, line) in lines.chain(wrapped(&remarks, paper.width).into_iter().map(|line| ("", line))) {
                page.part((0.0, 0.0), LINE_HEIGHT, |svg| text(svg, ("0", LINE_HEIGHT / 2.0), class, &line));
            }
            // A label or a highlight may reach above the plot.
            page.skip(LINE_HEIGHT);
            return page.part((self.left, self.right), self.height + self.bottom, content);
        }
        page.element("figcaption", &[], |page| {
            page.text(&heading);
            page.leaf("small", &[], &remarks);
        });
        let style = format!("padding:8px {:.0}px {:.0}px {:.0}px", self.right, self.bottom, self.left);
        page.element("div", &[("class", &"area"), ("style", &style)], |page| {
            page.element("svg", &[("height", &self.height), ("role", &"img"), ("aria-label", &heading)], content);
        });
    }
}

/// Breaks text into lines of at most `width` pixels, between words where it can.
pub fn wrapped(text: &str, width: f64) -> Vec<String> {
    let (mut lines, mut line) = (Vec::new(), String::new());
    for c in text.chars() {
        line.push(c);
        if width_of(line.trim_end()) > width {
            let rest = line.split_off(line.trim_end().rfind(' ').map_or(line.len() - c.len_utf8(), |space| space + 1));
            lines.push(std::mem::replace(&mut line, rest).trim_end().to_owned());
        }
    }
    lines.extend((!line.is_empty()).then_some(line));
    lines
}
