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
mod svg;

pub use self::findings::evidence;
use super::table::Table;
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
    Table(Table),
    /// The same for a table to search, which a page gives a filter and a comment folds away.
    Listing(Table),
    /// Every column of a table.
    WideTable(Table),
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
