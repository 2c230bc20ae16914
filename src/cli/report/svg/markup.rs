//! Writes the elements of a figure. Element and attribute names are fixed in the source, and all else is escaped.

use std::fmt::Display;

use crate::cli::view::printable;

pub type Attributes<'a> = &'a [(&'static str, &'a dyn Display)];

#[derive(Default)]
pub struct Markup(String);

impl Markup {
    pub fn text(&mut self, text: &str) {
        for c in printable(text).chars() {
            match c {
                '<' => self.0 += "&lt;",
                '>' => self.0 += "&gt;",
                '&' => self.0 += "&amp;",
                '"' => self.0 += "&quot;",
                _ => self.0.push(c),
            }
        }
    }

    /// Writes an element around `content`. An attribute whose value is empty is left out.
    pub fn element(&mut self, name: &'static str, attributes: Attributes<'_>, content: impl FnOnce(&mut Self)) {
        self.0.extend(["<", name]);
        for (key, value) in attributes.iter().map(|(key, value)| (*key, value.to_string())) {
            if !value.trim().is_empty() {
                self.0.extend([" ", key, "=\""]);
                self.text(value.trim());
                self.0 += "\"";
            }
        }
        self.0 += ">";
        content(self);
        self.0.extend(["</", name, ">"]);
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
        self.0
    }
}
