//! Reports: sections of text, tables and plots, written as HTML or Markdown.

mod comment;
mod comparison;
mod findings;
mod html;
mod markup;
mod plain;
mod private;
mod review;
mod rows;
mod run;
mod summary;
mod svg;

pub use self::findings::evidence;
pub use self::summary::summary;
use super::table::DataTable;
use super::view::answer::Answer;
use super::view::chart::Chart;
use super::view::choice::Charts;

/// All its text is plain. Writing it escapes that text, and takes out paths and the user's name.
#[derive(Debug)]
pub struct Report {
    pub title: String,
    /// Short facts that place it, such as the file and the date.
    pub context: Vec<String>,
    /// The first holds the answer.
    pub sections: Vec<Section>,
}

#[derive(Debug)]
pub struct Section {
    /// Empty for none.
    pub title: String,
    pub blocks: Vec<Block>,
}

#[derive(Debug)]
pub enum Block {
    Answer(Answer),
    Text(String),
    /// What to know before trusting the figures. Its `code` is set as such.
    Warning(String),
    Facts(Vec<(String, String)>),
    /// The gist of a table. Put the rows that matter first, since Markdown may leave out the last.
    Table(DataTable),
    /// The same for a table to search, which a page gives a filter and a comment folds away.
    Listing(DataTable),
    /// Every column of a table.
    WideTable(DataTable),
    Plots(Charts),
}

impl Section {
    pub fn new(title: &str, blocks: impl IntoIterator<Item = Block>) -> Self {
        Self { title: title.into(), blocks: blocks.into_iter().collect() }
    }
}

impl Report {
    /// One page that needs no other file and no network.
    pub fn html(self) -> String {
        html::page(&self.for_sharing())
    }

    /// It fits a GitHub comment, and says what it leaves out.
    pub fn markdown(self) -> String {
        comment::within(&self.for_sharing(), comment::LIMIT)
    }

    pub fn charts_mut(&mut self) -> impl Iterator<Item = &mut Chart> {
        let blocks = self.sections.iter_mut().flat_map(|section| &mut section.blocks);
        blocks
            .filter_map(|block| if let Block::Plots(charts) = block { Some(&mut charts.shown) } else { None })
            .flatten()
    }

    fn for_sharing(mut self) -> Self {
        self.sections.retain(|section| !section.blocks.is_empty());
        private::Privacy::of_this_user().clean(&mut self);
        self
    }
}

/// The stretches of a warning, and whether each is code.
fn code_spans(text: &str) -> Vec<(&str, bool)> {
    let stretches: Vec<&str> = text.split('`').collect();
    if stretches.len().is_multiple_of(2) || text.contains("``") {
        return vec![(text, false)];
    }
    stretches.into_iter().zip([false, true].into_iter().cycle()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cli::view::chart::{Axis, Form, Spot};
    use crate::model::{Bindings, Metric};
    use crate::results::run::Estimate;

    #[test]
    fn figures_from_elsewhere_are_marked_where_they_belong() {
        let point =
            |size: f64, scheme: &str| Bindings::from([("n".into(), size.into()), ("scheme".into(), scheme.into())]);
        let figures = [(point(2.0, "hll"), 40.0), (point(1.0, "waf"), 50.0), (point(9.0, "hll"), 60.0)];
        let report = |form| {
            let spot = Spot { figure: Ok(Estimate { value: 1.0, interval: None }), flag: None };
            let cells = [((0, 0), spot), ((1, 0), spot)].into();
            let chart = Chart::new(Metric::time(), form, Axis::counting("n", 2), None, cells);
            let shown = vec![Chart { fixed: [("scheme".into(), "hll".into())].into(), ..chart }];
            let sections = vec![Section::new("Plots", [Block::Plots(Charts { shown, left_out: 0 })])];
            let mut report = Report { title: "T".into(), context: Vec::new(), sections };
            for chart in report.charts_mut() {
                chart.mark("paper", figures.iter().map(|(point, figure)| (point, *figure)));
                assert_eq!(chart.guides[0].values, [((1, 0), 40.0)]);
            }
            report
        };
        for form in [Form::Lines, Form::Bars] {
            assert_eq!(report(form).html().matches(r#"class="reference""#).count(), 1);
            // The mark, and its key.
            assert_eq!(report(form).markdown().matches('◇').count(), 2);
        }
    }
}
