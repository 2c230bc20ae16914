//! Tables for other programs.

use std::io::{self, Write};

use super::text::{gist, in_full, is_numeric};
use crate::model::Value;
use crate::table::{Cell, Table};

pub fn write_csv(table: &Table, output: &mut dyn Write) -> io::Result<()> {
    let mut writer = csv::Writer::from_writer(output);
    let unwrap = |error: csv::Error| {
        if let csv::ErrorKind::Io(error) = error.into_kind() { error } else { io::ErrorKind::InvalidData.into() }
    };
    writer.write_record(table.columns.iter().map(|column| &column.name)).map_err(unwrap)?;
    let mut field = Vec::new();
    for row in 0..table.height {
        for column in &table.columns {
            field.clear();
            match column.cell(row) {
                Cell::Missing => {}
                Cell::Number(number) => serde_json::to_writer(&mut field, &number)?,
                Cell::Value(value) => write!(field, "{value}")?,
            }
            writer.write_field(&field).map_err(unwrap)?;
        }
        writer.write_record(None::<&[u8]>).map_err(unwrap)?;
    }
    writer.flush()
}

/// One array of flat objects. A list is given as its JSON text.
pub fn write_json(table: &Table, output: &mut dyn Write) -> io::Result<()> {
    let names = table.columns.iter().map(|column| serde_json::to_vec(&column.name)).collect::<Result<Vec<_>, _>>()?;
    let mut line = Vec::new();
    output.write_all(b"[")?;
    for row in 0..table.height {
        line.clear();
        line.extend(if row == 0 { &b"\n{"[..] } else { b",\n{" });
        for (index, (column, name)) in table.columns.iter().zip(&names).enumerate() {
            line.extend(b",".iter().filter(|_| index > 0).chain(name).chain(b":"));
            match column.cell(row) {
                Cell::Missing => line.extend(b"null"),
                Cell::Number(number) => serde_json::to_writer(&mut line, &number)?,
                Cell::Value(value @ (Value::List(_) | Value::Table(_))) => {
                    serde_json::to_writer(&mut line, &value.to_string())?
                }
                Cell::Value(value) => serde_json::to_writer(&mut line, value)?,
            }
        }
        line.push(b'}');
        output.write_all(&line)?;
    }
    output.write_all(b"\n]\n")
}

/// Text that Markdown shows as it is.
pub fn escape_markdown(text: &str) -> String {
    let characters: Vec<char> = super::printable(text).chars().collect();
    let within_word = |index: usize| {
        index > 0
            && characters[index - 1].is_alphanumeric()
            && characters.get(index + 1).is_some_and(|next| next.is_alphanumeric())
    };
    let escape = |(index, c): (usize, &char)| match c {
        '<' => "&lt;".into(),
        '>' => "&gt;".into(),
        '&' => "&amp;".into(),
        '_' if within_word(index) => "_".into(),
        '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '$' | '#' => format!("\\{c}"),
        _ => c.to_string(),
    };
    characters.iter().enumerate().map(escape).collect()
}

/// With `wide`, every column; else the gist.
pub fn write_markdown(table: &Table, wide: bool, output: &mut dyn Write) -> io::Result<()> {
    let columns = if wide { in_full(table) } else { gist(table) };
    let mut line = |cells: Vec<String>| writeln!(output, "| {} |", cells.join(" | "));
    line(columns.iter().map(|(column, _)| escape_markdown(&column.name)).collect())?;
    line(
        columns
            .iter()
            .map(|(column, _)| if is_numeric(column, table.height) { "---:" } else { "---" }.into())
            .collect(),
    )?;
    (0..table.height)
        .try_for_each(|row| line(columns.iter().map(|(_, cells)| escape_markdown(cells[row].trim())).collect()))
}
