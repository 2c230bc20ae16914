//! Reads CSV files as people and spreadsheets save them: with any common separator, decimal commas, a byte-order mark,
//! title lines above the header, and empty rows.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::cells::{self, BadCell, CellValues, Cells, KnownValues, could_be_grouped};
use super::document::read_text;
use crate::model::units::is_known;
use crate::model::{Bindings, Error, Result, limits};

const SEPARATORS: [u8; 4] = *b",;\t|";
/// The number of rows at the top of a file in which the header is looked for.
const HEADER_SEARCH_ROWS: usize = 30;
/// For the size limit, a row counts as at least this many cells, because each row has a fixed cost in memory.
const MIN_CELLS_PER_ROW: usize = 8;

/// A parsed CSV file. Every row has one cell for each column of the header.
#[derive(Debug)]
pub struct Sheet {
    path: PathBuf,
    /// The text above the header, and the comments below it.
    pub remarks: String,
    pub header: Vec<String>,
    pub rows: Vec<SheetRow>,
    /// Whether the file writes 0.5 as `0,5`.
    pub decimal_comma: bool,
}

#[derive(Debug)]
pub struct SheetRow {
    /// The row's line number in the file.
    pub line: u64,
    pub cells: Vec<String>,
}

impl SheetRow {
    fn filled_cells(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.is_empty()).count()
    }
}

impl Sheet {
    /// Reads a file of at most `limit` bytes. The `expected` column names help to distinguish the header from a title.
    pub fn read(path: &Path, limit: u64, expected: &[String]) -> Result<Self> {
        Self::parse(path, &read_text(path, limit)?, expected)
    }

    pub fn parse(path: &Path, text: &str, expected: &[String]) -> Result<Self> {
        check_cell_count(path, text.bytes().filter(|byte| SEPARATORS.contains(byte)).count())?;
        let head = |separator| -> Vec<SheetRow> { parse_rows(text, separator).take(HEADER_SEARCH_ROWS).collect() };
        // Choose the separator by the header alone. Decimal commas can split the data rows as well as the real
        // separator does.
        let header_quality = |separator: &u8| {
            let rows = head(*separator);
            let header = find_header(&rows, expected).map(|index| &rows[index]);
            header.map_or((0, 0), |header| (count_expected(header, expected), header.filled_cells()))
        };
        let separator = SEPARATORS.into_iter().rev().max_by_key(header_quality).unwrap_or(b',');
        let no_header = || {
            Error::input(format!("{} has no header row", path.display())).help("start it with a row of column names")
        };
        let header_index = find_header(&head(separator), expected).ok_or_else(no_header)?;
        let mut rows = parse_rows(text, separator).skip(header_index);
        let header = rows.next().ok_or_else(no_header)?;
        let mut sheet = Self::with_header(path, &header.cells)?;
        let is_remark = |(line, number): &(&str, u64)| {
            *number < header.line || line.trim_start_matches(['"', ' ']).starts_with("# ")
        };
        sheet.remarks = text.split_inclusive('\n').zip(1..).filter(is_remark).map(|(line, _)| line).collect();
        for row in rows.filter(|row| row.cells != header.cells) {
            sheet.add_row(row, &header.cells)?;
        }
        sheet.decimal_comma = sheet.uses_decimal_comma(separator);
        Ok(sheet)
    }

    /// Creates a sheet without rows. Columns that have no name are left out.
    fn with_header(path: &Path, cells: &[String]) -> Result<Self> {
        let header: Vec<String> = cells.iter().filter(|name| !name.is_empty()).cloned().collect();
        if header.len() > limits::COLUMNS {
            return Err(Error::input(format!("{} has more than {} columns", path.display(), limits::COLUMNS)));
        }
        let mut seen = HashSet::new();
        if let Some(name) = header.iter().find(|name| !seen.insert(*name)) {
            return Err(Error::input(format!("{} has two columns called `{name}`", path.display())).help("rename one"));
        }
        Ok(Self { path: path.into(), remarks: String::new(), header, rows: Vec::new(), decimal_comma: false })
    }

    /// Adds a row, keeping one cell for each named column. `names` is the header as written, with its empty cells.
    fn add_row(&mut self, mut row: SheetRow, names: &[String]) -> Result<()> {
        check_cell_count(&self.path, (self.rows.len() + 1) * self.header.len().max(MIN_CELLS_PER_ROW))?;
        let is_unnamed = |column: usize| names.get(column).is_none_or(String::is_empty);
        // An unnamed first column is allowed, since pandas and R write row numbers there.
        let mut cells = row.cells.iter().enumerate().skip(1);
        if let Some((column, cell)) = cells.find(|(column, cell)| is_unnamed(*column) && !cell.is_empty()) {
            let error = self.error(&row, format!("`{cell}` is in column {}, which has no name", column + 1));
            return Err(error.help("name the column, and put quotes round cells that hold the separator"));
        }
        let mut columns = 0..;
        row.cells.retain(|_| !columns.next().is_some_and(is_unnamed));
        row.cells.resize(self.header.len(), String::new());
        self.rows.push(row);
        Ok(())
    }

    /// Whether the file uses decimal commas. It does if some cell can only be read that way. With semicolons as
    /// separators, it is enough that some cell could be read that way and none clearly has a decimal point.
    fn uses_decimal_comma(&self, separator: u8) -> bool {
        let cells = || self.rows.iter().flat_map(|row| &row.cells);
        let with_comma =
            || cells().filter(|cell| cell.contains(',') && cell.replacen(',', ".", 1).parse::<f64>().is_ok());
        let has_point =
            || cells().any(|cell| cell.contains('.') && cell.parse::<f64>().is_ok() && !could_be_grouped(cell, '.'));
        with_comma().any(|cell| !could_be_grouped(cell, ','))
            || (separator == b';' && with_comma().next().is_some() && !has_point())
    }

    /// Whether the first row has only units, each of them above a number.
    pub fn has_units_row(&self) -> bool {
        let is_unit_above_number = |(unit, below): (&String, &String)| {
            unit.is_empty() || (is_known(bare_unit(unit)) && cells::parse_number(below, self.decimal_comma).is_ok())
        };
        let top = self.rows.first_chunk::<2>();
        top.is_some_and(|[first, next]| first.cells.iter().zip(&next.cells).all(is_unit_above_number))
    }

    /// The column in which the last row is labelled as a total, if another column has the sum of the rows above there.
    pub fn total_label(&self) -> Option<usize> {
        let (last, above) = self.rows.split_last()?;
        let is_sum = |column: usize| {
            let number = |row: &SheetRow| cells::parse_number(&row.cells[column], self.decimal_comma).ok();
            let sum: Option<f64> = above.iter().map(number).sum();
            sum.zip(number(last)).is_some_and(|(sum, total)| (sum - total).abs() <= 1e-9 * total.abs())
        };
        last.cells.iter().position(|cell| cells::is_summary_label(cell)).filter(|_| (0..self.header.len()).any(is_sum))
    }

    /// Adds the file's name to an error.
    pub fn in_file(&self, error: Error) -> Error {
        error.with_context(self.path.display())
    }

    /// An error that names the file and the row's line.
    pub fn error(&self, row: &SheetRow, message: impl std::fmt::Display) -> Error {
        Error::input(format!("{}:{}: {message}", self.path.display(), row.line))
    }

    /// The number in a cell, or `None` for an empty one.
    pub fn number(&self, row: &SheetRow, column: usize) -> Result<Option<f64>> {
        let cell = &row.cells[column];
        if cell.is_empty() {
            return Ok(None);
        }
        cells::parse_number(cell, self.decimal_comma)
            .map(Some)
            .map_err(|cause| self.locate(row, column, Error::input(cause).help(cells::PLAIN_NUMBERS)))
    }

    /// Adds a cell's file, line and column to an error.
    pub fn locate(&self, row: &SheetRow, column: usize, error: Error) -> Error {
        error.with_context(format!("{}:{}: column `{}`", self.path.display(), row.line, self.header[column]))
    }

    /// Like [`locate`](Self::locate), for the first row that has the cell.
    fn locate_cell(&self, column: usize, BadCell { cell, error }: BadCell) -> Error {
        match self.rows.iter().find(|row| row.cells[column] == cell) {
            Some(row) => self.locate(row, column, error),
            None => error,
        }
    }

    fn cells(&self, column: usize) -> Cells {
        Cells::new(self.rows.iter().map(|row| &row.cells[column]), self.decimal_comma)
    }

    /// The values of a column's cells, for a parameter that is known to take `known`.
    pub fn values_among(&self, column: usize, known: &KnownValues) -> Result<CellValues> {
        self.cells(column).values_among(known).map_err(|bad| self.locate_cell(column, bad))
    }

    /// The values of each row by column name, for the columns that `is_wanted` selects. Those in `text` are text
    /// whatever they look like. Empty cells are left out.
    pub fn bindings(&self, is_wanted: impl Fn(&str) -> bool, text: &[String]) -> Result<Vec<Bindings>> {
        let mut rows = vec![Bindings::new(); self.rows.len()];
        for (column, name) in self.header.iter().enumerate().filter(|(_, name)| is_wanted(name)) {
            let cells = self.cells(column);
            let values = if text.contains(name) {
                cells.as_text()
            } else {
                cells.check_strays(&stray_help(name)).map_err(|bad| self.locate_cell(column, bad))?;
                cells.values()
            };
            for (row, bindings) in self.rows.iter().zip(&mut rows).filter(|(row, _)| !row.cells[column].is_empty()) {
                bindings.insert(name.clone(), values[&row.cells[column]].clone());
            }
        }
        Ok(rows)
    }
}

/// A unit without the brackets or the full stop that people write with it.
pub fn bare_unit(unit: &str) -> &str {
    unit.trim_matches(['(', ')', '[', ']', ' ', '.'])
}

/// The remedy for a stray cell in a file of rows.
pub fn stray_help(column: &str) -> String {
    format!("correct the cell or, if the column is text, add `text = [\"{column}\"]` beside `file`")
}

fn check_cell_count(path: &Path, count: usize) -> Result<()> {
    if count <= limits::IMPORTED_VALUES {
        return Ok(());
    }
    let (cells, rows) = (limits::IMPORTED_VALUES, limits::IMPORTED_VALUES / MIN_CELLS_PER_ROW);
    Err(Error::input(format!("{} is past the limit of {cells} cells or {rows} rows", path.display())))
}

/// Parses the rows, skipping empty ones, comments, Markdown's fences and Excel's `sep=` line.
fn parse_rows(text: &str, separator: u8) -> impl Iterator<Item = SheetRow> {
    let reader =
        csv::ReaderBuilder::new().delimiter(separator).has_headers(false).flexible(true).from_reader(text.as_bytes());
    // The reader gives a record the position of the empty lines before it.
    let line = |start: &csv::Position| {
        let rest = text.as_bytes().get(start.byte() as usize..).unwrap_or_default();
        start.line() + rest.iter().take_while(|byte| **byte == b'\n').count() as u64
    };
    let row = move |record: csv::StringRecord| SheetRow {
        line: record.position().map_or(0, line),
        cells: record.iter().map(|cell| unquote(cell).to_owned()).collect(),
    };
    let has_data =
        |row: &SheetRow| row.filled_cells() > 0 && !["# ", "sep=", "```"].iter().any(|it| row.cells[0].starts_with(it));
    reader.into_records().flatten().map(row).filter(has_data)
}

/// Trims a cell, and removes the quotes that the CSV reader leaves on it when there is a space after the separator.
fn unquote(cell: &str) -> &str {
    let quoted = cell.trim().strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
    quoted.filter(|_| cell.starts_with(char::is_whitespace)).unwrap_or(cell.trim())
}

fn count_expected(row: &SheetRow, expected: &[String]) -> usize {
    row.cells.iter().filter(|cell| expected.contains(cell)).count()
}

/// Finds the row with the most expected names. Ties go to the row with the most cells that start like a word, then to
/// one whose cells are all identifiers, and then to the first.
fn find_header(rows: &[SheetRow], expected: &[String]) -> Option<usize> {
    let words = |row: &SheetRow| {
        row.cells.iter().filter(|cell| cell.starts_with(|c: char| c.is_alphabetic() || c == '_')).count()
    };
    let is_name = |cell: &String| {
        cell.chars().all(|c| c.is_alphanumeric() || c == '_') && !cell.starts_with(|c: char| c.is_ascii_digit())
    };
    let score = |row: &SheetRow| (count_expected(row, expected), words(row), row.cells.iter().all(is_name));
    (0..rows.len()).rev().max_by_key(|index| score(&rows[*index]))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Result<String> {
        Ok(serde_json::to_string(&Sheet::parse(Path::new("t.csv"), text, &[])?.bindings(|_| true, &[])?).unwrap())
    }

    #[test]
    fn spreadsheet_forms_read_like_the_clean_file() {
        let clean = read("n,rate,id\n1,0.5,007\n2,1.25,x\n").unwrap();
        assert_eq!(clean, r#"[{"n":1,"rate":0.5,"id":"007"},{"n":2,"rate":1.25,"id":"x"}]"#);
        for text in [
            "n;rate;id\n1;0,5;007\n2;1,25;x\n",
            "My suite, second try\n\nn,rate,id\n1,0.5,007\n,,\n2,1.25,x\n\n",
            "sep=;\nTitle;;\nn;rate;id;;\n1;0,5;007;;\n2;1,25;x;;\n",
            "n\trate\tid\n1\t0.5\t007\n2\t1.25\tx",
            ",n,rate,id\n0,1,\"0,5\",007\n1,2,\"1,25\",x\n",
            "n, rate, id\n1, 0.5, \"007\"\n2, 1.25, x\n",
        ] {
            assert_eq!(read(text).unwrap(), clean, "{text}");
        }
    }

    #[test]
    fn ambiguous_cells_are_rejected_with_their_line() {
        for (text, cause) in [
            ("n,m\n\"1,234\",1\n", "t.csv:2"),
            ("n;m\n0,5;1.234\n", "ambiguous"),
            ("n,m\n1,2,5\n", "no name"),
            ("n,n\n1,2\n", "two columns"),
            ("n\n1\n\n\nn/a\n", "t.csv:5"),
        ] {
            assert!(read(text).unwrap_err().to_string().contains(cause), "{text}");
        }
    }
}
