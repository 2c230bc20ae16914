//! Reports on runs, comparisons, reviews and reproductions.
//!
//! A [`Report`] is a list of [`Section`]s, each made of [`Block`]s of text, tables and plots. `run`, `comparison`,
//! `review`, `findings` and `importance` build reports. `html` (with `html_table` and `svg`), `markdown` and `terminal`
//! render them, `figure` renders one of their plots, and `summary` is what `runner run` prints at the end.

mod comparison;
mod figure;
mod findings;
mod history;
mod html;
mod html_table;
mod importance;
mod markdown;
mod review;
mod run;
mod summary;
mod svg;
mod terminal;

pub use self::figure::FigureRequest;
pub use self::findings::describe_evidence;
pub use self::summary::summary;
pub use self::svg::PIXELS_PER_MM;
use super::table::DataTable;
use super::view::answer::Conclusion;
use super::view::chart::Chart;
use super::view::choice::Charts;
use super::view::trade_off::TradeOff;
use crate::workflow::published::UserIdentity;

/// A report before it is rendered. All of its text is plain: the renderers escape it. HTML and Markdown are made to be
/// shared, so they also leave out absolute paths and the user's name.
#[derive(Debug)]
pub struct Report {
    pub title: String,
    /// Short facts that identify the report, such as the file and the date.
    pub context: Vec<String>,
    /// The first section contains the answer.
    pub sections: Vec<Section>,
}

#[derive(Debug)]
pub struct Section {
    /// Empty if the section has no heading.
    pub title: String,
    pub blocks: Vec<Block>,
}

#[derive(Debug)]
pub enum Block {
    Answer(Conclusion),
    Text(String),
    /// Something to know before trusting the results. Text between backticks is shown as code.
    Warning(String),
    /// Names and their values.
    Facts(Vec<(String, String)>),
    /// The main columns of a table. Put the important rows first, because Markdown may leave out the last ones.
    Table(DataTable),
    /// Like `Table`, for long tables. HTML adds a filter, and Markdown collapses it.
    Listing(DataTable),
    /// Every column of a table.
    WideTable(DataTable),
    Plots(Charts),
    /// Plots of one metric against another, and how many more were left out.
    TradeOffs(Vec<TradeOff>, usize),
}

impl Block {
    fn row_count(&self) -> usize {
        match self {
            Self::Table(table) | Self::Listing(table) | Self::WideTable(table) => table.height(),
            _ => 0,
        }
    }
}

impl Section {
    pub fn new(title: &str, blocks: impl IntoIterator<Item = Block>) -> Self {
        Self { title: title.into(), blocks: blocks.into_iter().collect() }
    }
}

impl Report {
    fn untitled(sections: Vec<Section>) -> Self {
        Self { title: String::new(), context: Vec::new(), sections }
    }

    /// Renders one page that needs no other file and no network.
    pub fn html(self) -> String {
        html::render(&self.for_sharing()).expect("the templates are valid")
    }

    /// Renders Markdown that fits in a GitHub comment, and that says what it leaves out.
    pub fn markdown(self) -> String {
        markdown::render(&self.for_sharing(), markdown::MAX_BYTES)
    }

    fn charts_mut(&mut self) -> impl Iterator<Item = &mut Chart> {
        let blocks = self.sections.iter_mut().flat_map(|section| &mut section.blocks);
        blocks.flat_map(|block| if let Block::Plots(charts) = block { &mut charts.shown[..] } else { &mut [] })
    }

    /// Drops empty sections, shortens absolute paths, and removes the user's name from free text.
    fn for_sharing(mut self) -> Self {
        self.sections.retain(|section| !section.blocks.is_empty());
        let user = UserIdentity::new("/".as_ref());
        let shorten = |text: &mut String| *text = user.shorten_paths(text).into();
        let redact = |text: &mut String| *text = user.redact(text);
        shorten(&mut self.title);
        self.context.iter_mut().for_each(redact);
        for chart in self.charts_mut() {
            let axes = std::iter::once(&mut chart.x).chain(&mut chart.y).flat_map(|axis| &mut axis.values);
            axes.chain(chart.fixed.values_mut()).for_each(|value| user.redact_value(value, false));
            chart.overlays.iter_mut().for_each(|overlay| shorten(&mut overlay.name));
        }
        for block in self.sections.iter_mut().flat_map(|section| &mut section.blocks) {
            match block {
                Block::Answer(answer) => answer.remarks.iter_mut().chain([&mut answer.headline]).for_each(shorten),
                Block::Text(text) | Block::Warning(text) => redact(text),
                Block::Facts(facts) => facts.iter_mut().for_each(|(name, fact)| {
                    shorten(name);
                    redact(fact);
                }),
                Block::Table(table) | Block::Listing(table) | Block::WideTable(table) => table
                    .edit_values(|name, value| user.redact_value(value, name == "reason" || name.ends_with("host"))),
                Block::TradeOffs(plots, _) => {
                    for plot in plots {
                        shorten(&mut plot.heading);
                        plot.marks.iter_mut().for_each(|mark| shorten(&mut mark.label));
                        plot.limits.iter_mut().for_each(|limit| shorten(&mut limit.label));
                    }
                }
                Block::Plots(_) => {}
            }
        }
        self
    }
}

/// Splits a warning at its backticks, and says of each part whether it is code.
fn code_spans(text: &str) -> Vec<(&str, bool)> {
    let parts: Vec<&str> = text.split('`').collect();
    if parts.len().is_multiple_of(2) || text.contains("``") {
        return vec![(text, false)];
    }
    parts.into_iter().zip([false, true].into_iter().cycle()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cli::view::chart::{ChartAxis, ChartKind, Datum};
    use crate::model::{Bindings, Metric};

    #[test]
    fn reference_values_are_drawn_only_at_matching_points() {
        let point =
            |size: f64, scheme: &str| Bindings::from([("n".into(), size.into()), ("scheme".into(), scheme.into())]);
        let figures = [(point(2.0, "hll"), 40.0), (point(1.0, "waf"), 50.0), (point(9.0, "hll"), 60.0)];
        let report = |kind| {
            let datum = Datum::new(Some(1.0), None, None);
            let cells = [((0, 0), datum), ((1, 0), datum)].into();
            let chart = Chart::new(Metric::time(), kind, ChartAxis::counting("n", 2), None, cells);
            let shown = vec![Chart { fixed: [("scheme".into(), "hll".into())].into(), ..chart }];
            let sections = vec![Section::new("Plots", [Block::Plots(Charts { shown, omitted: 0 })])];
            let mut report = Report::untitled(sections);
            for chart in report.charts_mut() {
                chart.add_reference("paper", figures.iter().map(|(point, figure)| (point, *figure)));
                assert_eq!(chart.overlays[0].values, [((1, 0), 40.0)]);
            }
            report
        };
        for kind in [ChartKind::Lines, ChartKind::Bars] {
            assert_eq!(report(kind).html().matches(r#"class="reference""#).count(), 1);
            // One is the marker, and the other is in the legend.
            assert_eq!(report(kind).markdown().matches('◇').count(), 2);
        }
    }
}
