//! Writes HTML and SVG. Names are fixed in the source, and every value and text is escaped.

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

    /// Markup that is part of runner.
    pub fn fixed(&mut self, markup: &'static str) {
        self.0 += markup;
    }

    /// An attribute whose value is empty is left out.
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

    /// An element that holds only text.
    pub fn leaf(&mut self, name: &'static str, attributes: Attributes<'_>, text: &str) {
        self.element(name, attributes, |markup| markup.text(text));
    }

    /// Data for the page's script. With no `<` in it, nothing can close the element early.
    pub fn json(&mut self, data: &serde_json::Value) {
        let text = data.to_string().replace('<', "\\u003c");
        self.element("script", &[("type", &"application/json")], |markup| markup.0 += &text);
    }

    pub fn finish(self) -> String {
        self.0
    }
}
