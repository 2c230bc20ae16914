//! Writes tables as CSV and JSON.

use std::io::{self, Write};

use crate::cli::table::{Cell, DataTable};
use crate::model::Value;

/// The characters that start a formula in a spreadsheet.
const FORMULA_STARTS: [char; 8] = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];

/// Writes every value unchanged, for programs to read.
pub fn write_csv(table: &DataTable, output: &mut dyn Write) -> io::Result<()> {
    write_rows(table, false, output)
}

/// Writes CSV in which an apostrophe keeps text from being taken for a formula, a number or a date.
pub fn write_spreadsheet(table: &DataTable, output: &mut dyn Write) -> io::Result<()> {
    // Without a byte-order mark, Excel assumes a legacy encoding.
    output.write_all("\u{feff}".as_bytes())?;
    write_rows(table, true, output)
}

/// The first text that a spreadsheet would run, as opposed to a flag such as `-O3` that it would only misread.
pub fn first_formula(table: &DataTable) -> Option<String> {
    let columns = table.columns();
    let cells = columns.iter().filter(|column| !column.holds_numbers()).flat_map(|column| column.cells());
    let texts = cells.filter_map(|cell| cell.as_value()?.as_str());
    let is_formula = |text: &&str| {
        text.trim_start().starts_with(FORMULA_STARTS) && (text.starts_with('=') || text.contains(['(', '|']))
    };
    columns.iter().map(|column| column.name.as_str()).chain(texts).find(is_formula).map(String::from)
}

fn escape_for_spreadsheet(text: &str) -> String {
    let is_numeral = text.contains(|c: char| c.is_ascii_digit())
        && text.chars().all(|c| c.is_ascii_digit() || "eE+-/:.,% ".contains(c));
    // A spreadsheet that is set to another separator splits the text there despite the quotes, so each piece is
    // escaped.
    let guard =
        |part: &str| match part.trim_start_matches(|c: char| c.is_whitespace() || c == '"').starts_with(FORMULA_STARTS)
        {
            true => format!("'{part}"),
            false => part.into(),
        };
    if is_numeral { format!("'{text}") } else { text.split_inclusive([';', '\t', '\n', '\r']).map(guard).collect() }
}

fn write_rows(table: &DataTable, guards_text: bool, output: &mut dyn Write) -> io::Result<()> {
    let columns = table.columns();
    let mut writer = csv::Writer::from_writer(output);
    let io_error = |error: csv::Error| {
        if let csv::ErrorKind::Io(error) = error.into_kind() { error } else { io::ErrorKind::InvalidData.into() }
    };
    let name = |name: &String| if guards_text { escape_for_spreadsheet(name) } else { name.clone() };
    writer.write_record(columns.iter().map(|column| name(&column.name))).map_err(io_error)?;
    let mut field = Vec::new();
    for row in 0..table.height() {
        for column in &columns {
            field.clear();
            match column.cell(row) {
                Cell::Missing => {}
                Cell::Number(number) => serde_json::to_writer(&mut field, &number)?,
                Cell::Value(value) if guards_text && value.as_f64().is_none() => {
                    field.extend(escape_for_spreadsheet(&value.to_string()).bytes())
                }
                Cell::Value(value) => write!(field, "{value}")?,
            }
            writer.write_field(&field).map_err(io_error)?;
        }
        writer.write_record(None::<&[u8]>).map_err(io_error)?;
    }
    writer.flush()
}

/// Writes one array of flat objects. A value that is a list or a table is written as a string of JSON.
pub fn write_json(table: &DataTable, output: &mut dyn Write) -> io::Result<()> {
    let columns = table.columns();
    let names = columns.iter().map(|column| serde_json::to_vec(&column.name)).collect::<Result<Vec<_>, _>>()?;
    let mut line = Vec::new();
    output.write_all(b"[")?;
    for row in 0..table.height() {
        line.clear();
        line.extend(if row == 0 { &b"\n{"[..] } else { b",\n{" });
        for (index, (column, name)) in columns.iter().zip(&names).enumerate() {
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
