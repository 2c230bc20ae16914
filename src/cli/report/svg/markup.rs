//! Writes the elements of a figure. Element and attribute names are fixed in the source, and all else is escaped.

use std::fmt::Display;

use super::paper::{AttributeValues, Paper};
use crate::cli::view::printable;

pub type Attributes<'a> = &'a [(&'static str, &'a dyn Display)];

#[derive(Default)]
pub struct Markup {
    written: String,
    /// Where a figure for print is drawn. A figure in an HTML page has none.
    pub paper: Option<Paper>,
}

impl Markup {
    pub fn on_paper(width: f64) -> Self {
        Self { written: String::new(), paper: Some(Paper { width, part_width: width, height: 0.0 }) }
    }

    pub fn is_printed(&self) -> bool {
        self.paper.is_some()
    }

    /// On paper, draws `content` under all that is there, between a left and a right margin.
    pub fn part(&mut self, (left, right): (f64, f64), height: f64, content: impl FnOnce(&mut Self)) {
        let Some(paper) = &mut self.paper else { return };
        let shift = format!("translate({left:.1} {:.1})", paper.height);
        (paper.part_width, paper.height) = (paper.width - left - right, paper.height + height);
        self.element("g", &[("transform", &shift)], content);
        self.written += "\n";
    }

    /// On paper, leaves some space before the next part.
    pub fn skip(&mut self, height: f64) {
        self.paper.iter_mut().for_each(|paper| paper.height += height);
    }

    /// Writes all that `other` holds.
    pub fn append(&mut self, other: Self) {
        self.written += &other.written;
    }

    pub fn text(&mut self, text: &str) {
        for c in printable(text).chars() {
            match c {
                '<' => self.written += "&lt;",
                '>' => self.written += "&gt;",
                '&' => self.written += "&amp;",
                '"' => self.written += "&quot;",
                // XML forbids these two.
                '\u{fffe}' | '\u{ffff}' => self.written.push(char::REPLACEMENT_CHARACTER),
                _ => self.written.push(c),
            }
        }
    }

    /// Writes an element around `content`. An attribute whose value is empty is left out.
    pub fn element(&mut self, name: &'static str, attributes: Attributes<'_>, content: impl FnOnce(&mut Self)) {
        let mut attributes: AttributeValues = attributes.iter().map(|(key, value)| (*key, value.to_string())).collect();
        if let Some(paper) = self.paper {
            attributes = paper.resolve(name, attributes);
        }
        self.written.extend(["<", name]);
        for (key, value) in attributes {
            if !value.trim().is_empty() {
                self.written.extend([" ", key, "=\""]);
                self.text(value.trim());
                self.written += "\"";
            }
        }
        self.written += ">";
        content(self);
        self.written.extend(["</", name, ">"]);
    }

    /// Writes an element that contains only text.
    pub fn leaf(&mut self, name: &'static str, attributes: Attributes<'_>, text: &str) {
        self.element(name, attributes, |markup| markup.text(text));
    }

    /// Writes a shape with a tooltip, unless that is empty.
    pub fn shape(&mut self, name: &'static str, attributes: Attributes<'_>, tooltip: &str) {
        self.element(name, attributes, |markup| {
            if !tooltip.is_empty() {
                markup.leaf("title", &[], tooltip);
            }
        });
    }

    pub fn finish(self) -> String {
        self.written
    }
}
