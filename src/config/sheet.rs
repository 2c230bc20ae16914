//! Reads CSV files as people and spreadsheets save them: with any common separator, decimal commas, a byte-order mark,
//! title lines above the header, and empty rows.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::document::read_text;
use crate::model::{Bindings, Error, Result, Value, limits, number};

const SEPARATORS: [u8; 4] = *b",;\t|";
/// The number of rows at the top of a file in which the header is looked for.
const HEADER_SEARCH_ROWS: usize = 30;
/// For the size limit, a row counts as at least this many cells, because each row has a fixed cost in memory.
const MIN_CELLS_PER_ROW: usize = 8;

/// A parsed CSV file. Every row has one cell for each column of the header.
#[derive(Debug)]
pub struct Sheet {
    path: PathBuf,
    pub header: Vec<String>,
    pub rows: Vec<SheetRow>,
    /// Whether the file writes 0.5 as `0,5`.
    decimal_comma: bool,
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
        Ok(Self { path: path.into(), header, rows: Vec::new(), decimal_comma: false })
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
        let parsed = if !self.decimal_comma {
            number::parse(cell)
        } else if could_be_grouped(cell, '.') {
            Err(format!("`{cell}` is ambiguous, since other cells have decimal commas"))
        } else {
            number::parse(&cell.replacen(',', ".", 1)).map_err(|_| format!("`{cell}` is not a number"))
        };
        parsed.map(Some).map_err(|cause| {
            self.error(row, format!("in column `{}`, {cause}", self.header[column]))
                .help("save plain numbers, without grouping or units")
        })
    }

    /// The value of a cell, with the type that it would have in TOML, or `None` for an empty cell. `007` stays text.
    pub fn value(&self, row: &SheetRow, column: usize) -> Result<Option<Value>> {
        let cell = row.cells[column].as_str();
        let digits = cell.trim_start_matches(['+', '-']);
        let is_zero_padded = digits.starts_with('0') && digits[1..].starts_with(|c: char| c.is_ascii_digit());
        let looks_numeric = digits.starts_with(|c: char| c.is_ascii_digit() || c == '.')
            && digits.chars().all(|c| c.is_ascii_digit() || ".,eE+-".contains(c));
        Ok(Some(match cell.to_ascii_lowercase().as_str() {
            "" => return Ok(None),
            "true" => Value::Bool(true),
            "false" => Value::Bool(false),
            _ if cell.starts_with('[') => serde_json::from_str(cell).unwrap_or_else(|_| cell.into()),
            _ if is_zero_padded || !looks_numeric => cell.into(),
            _ => match (cell.parse(), self.number(row, column)) {
                (Ok(integer), _) => Value::Int(integer),
                (_, Ok(number)) => return Ok(number.map(Value::Float)),
                (_, Err(error)) if could_be_grouped(cell, ',') || could_be_grouped(cell, '.') => return Err(error),
                _ => cell.into(),
            },
        }))
    }

    /// Rejects a column in which different cells, such as `1.1` and `1.10`, would silently become the same number.
    pub fn check_spellings(&self, column: usize) -> Result<()> {
        let mut seen = HashMap::new();
        for row in &self.rows {
            let cell = &row.cells[column];
            if let Some(Value::Float(number)) = self.value(row, column)?
                && number.fract() != 0.0
                && let Some(other) = seen.insert(number.to_bits(), cell).filter(|other| *other != cell)
            {
                let name = &self.header[column];
                let error = self.error(row, format!("in column `{name}`, `{other}` and `{cell}` are one number"));
                return Err(error.help("spell them alike or, if they are names, start them with a letter"));
            }
        }
        Ok(())
    }

    /// The values of each row by column name. Empty cells are left out.
    pub fn bindings(&self) -> Result<Vec<Bindings>> {
        (0..self.header.len()).try_for_each(|column| self.check_spellings(column))?;
        let cell = |row, column: usize| Ok(self.value(row, column)?.map(|value| (self.header[column].clone(), value)));
        let bindings = |row| (0..self.header.len()).filter_map(|column| cell(row, column).transpose()).collect();
        self.rows.iter().map(bindings).collect()
    }
}

fn check_cell_count(path: &Path, count: usize) -> Result<()> {
    if count <= limits::IMPORTED_VALUES {
        return Ok(());
    }
    let (cells, rows) = (limits::IMPORTED_VALUES, limits::IMPORTED_VALUES / MIN_CELLS_PER_ROW);
    Err(Error::input(format!("{} is past the limit of {cells} cells or {rows} rows", path.display())))
}

/// Whether a cell such as `1,234` could be an integer with `mark` as its thousands separator.
fn could_be_grouped(cell: &str, mark: char) -> bool {
    let Some((head, tail)) = cell.trim_start_matches('-').split_once(mark) else { return false };
    let digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
    (1..=3).contains(&head.len()) && !head.starts_with('0') && digits(head) && tail.len() == 3 && digits(tail)
}

/// Parses the rows, skipping empty ones, comments, and Excel's `sep=` line.
fn parse_rows(text: &str, separator: u8) -> impl Iterator<Item = SheetRow> {
    let reader =
        csv::ReaderBuilder::new().delimiter(separator).has_headers(false).flexible(true).from_reader(text.as_bytes());
    let row = |record: csv::StringRecord| SheetRow {
        line: record.position().map_or(0, csv::Position::line),
        cells: record.iter().map(|cell| unquote(cell.trim()).to_owned()).collect(),
    };
    let has_data =
        |row: &SheetRow| row.filled_cells() > 0 && !["# ", "sep="].iter().any(|it| row.cells[0].starts_with(it));
    reader.into_records().flatten().map(row).filter(has_data)
}

/// Removes the quotes that the CSV reader leaves on a cell when there is a space after the separator.
fn unquote(cell: &str) -> &str {
    cell.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(cell)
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
        Ok(serde_json::to_string(&Sheet::parse(Path::new("t.csv"), text, &[])?.bindings()?).unwrap())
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
            ("v\n1.1\n1.10\n", "one number"),
        ] {
            assert!(read(text).unwrap_err().to_string().contains(cause), "{text}");
        }
    }
}
