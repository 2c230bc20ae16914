//! Escapes text and writes tables as Markdown.

use std::io::{self, Write};

use super::text::{clipped, is_numeric, margin, printable, readable, readable_columns, shown_columns};
use crate::cli::table::DataTable;

/// GitHub links `@name` and `#7` after it has removed escapes, so only an invisible character after the sign stops it.
const ZERO_WIDTH_SPACE: &str = "&#8203;";

/// Escapes text so that Markdown shows it literally on one line, without links or mentions.
pub fn escape_markdown(text: &str) -> String {
    let text = printable(text);
    let (text, mut escaped) = (text.trim(), String::new());
    for (index, c) in text.char_indices() {
        let (before, after) = (&text[..index], &text[index + c.len_utf8()..]);
        let ends_marker = after.is_empty() || after.starts_with(' ');
        let is_special = match c {
            '_' => !(before.ends_with(char::is_alphanumeric) && after.starts_with(char::is_alphanumeric)),
            '-' | '+' | '=' => before.is_empty() && (ends_marker || after.chars().all(|next| next == c || next == ' ')),
            '.' if before.get(before.len().saturating_sub(3)..).is_some_and(|end| end.eq_ignore_ascii_case("www")) => {
                true
            }
            '.' | ')' => ends_marker && !before.is_empty() && before.bytes().all(|byte| byte.is_ascii_digit()),
            ':' => after.starts_with("//"),
            _ => "\\`*[]|~$#".contains(c),
        };
        match c {
            '<' => escaped += "&lt;",
            '>' => escaped += "&gt;",
            '&' => escaped += "&amp;",
            _ => escaped.extend(is_special.then_some('\\').into_iter().chain([c])),
        }
        if (c == '@' && !ends_marker) || (c == '#' && after.starts_with(|next: char| next.is_ascii_digit())) {
            escaped += ZERO_WIDTH_SPACE;
        }
    }
    escaped
}

/// A table's two header lines, and its rows. Cells are cut to `max_chars` characters.
pub fn table_lines(table: &DataTable, wide: bool, max_chars: usize) -> (String, impl Iterator<Item = String>) {
    let (all, shown) = (readable_columns(table, wide), shown_columns(table, wide));
    let line = |cells: Vec<String>| format!("| {} |\n", cells.join(" | "));
    let columns = || shown.iter().map(|index| &all[*index]);
    let names = line(columns().map(|column| escape_markdown(&clipped(&column.name, max_chars))).collect());
    let rule = line(columns().map(|column| if is_numeric(column) { "---:" } else { "---" }.into()).collect());
    let cell = move |index: usize, row| {
        let margin = if wide { String::new() } else { margin(&all, index, row) };
        escape_markdown(&(clipped(&readable(&all[index], row), max_chars) + &margin))
    };
    (names + &rule, (0..table.height()).map(move |row| line(shown.iter().map(|index| cell(*index, row)).collect())))
}

/// Writes every column if `wide`, and otherwise a summary.
pub fn write_markdown(table: &DataTable, wide: bool, output: &mut dyn Write) -> io::Result<()> {
    let (head, rows) = table_lines(table, wide, usize::MAX);
    std::iter::once(head).chain(rows).try_for_each(|line| output.write_all(line.as_bytes()))
}

#[cfg(test)]
mod tests {
    use super::escape_markdown;

    #[test]
    fn markup_is_escaped_and_plain_text_is_left_alone() {
        for plain in ["block_width=8", "-O3", "1.50 ms", "time: 3 (a, b)", "é"] {
            assert_eq!(escape_markdown(plain), plain);
        }
        for (text, escaped) in [
            ("<b>&", "&lt;b&gt;&amp;"),
            ("![a](b) *c* _d_ `e`", r"!\[a\](b) \*c\* \_d\_ \`e\`"),
            ("a|b\n# c", r"a\|b \# c"),
            ("    - item", r"\- item"),
            ("---", r"\---"),
            ("12. item", r"12\. item"),
            ("http://a www.b", r"http\://a www\.b"),
            ("@all #7", r"@&#8203;all \#&#8203;7"),
        ] {
            assert_eq!(escape_markdown(text), escaped);
        }
    }
}
