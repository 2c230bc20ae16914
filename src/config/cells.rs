//! Gives types to parameters' values that were written without any: the cells of a CSV file, the strings in which
//! hyperfine and KTT record parameters, and the value of a flag.
//!
//! [`Cells`] decides for a whole column at once, and never so that two different cells become one value. Where an
//! experiment or a run has the parameter already, its [`KnownValues`] decide instead.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use indexmap::IndexSet;
use regex::Regex;

use crate::model::{Error, Value, number};

/// The value of each cell of a column.
pub type CellValues = HashMap<String, Value>;

/// A cell that can't be given a value, and the reason.
#[derive(Debug)]
pub struct BadCell {
    pub cell: String,
    pub error: Error,
}

impl BadCell {
    fn new(cell: &str, message: impl std::fmt::Display, help: &str) -> Self {
        Self { cell: cell.into(), error: Error::input(message).help(help) }
    }

    fn duplicate(first: &str, second: &str, help: &str) -> Self {
        Self::new(second, format!("`{first}` and `{second}` would be one value"), help)
    }
}

/// The values that an experiment or a run gives a parameter, by the ways in which they may be written.
#[derive(Debug, Default)]
pub struct KnownValues {
    by_label: HashMap<String, Value>,
    /// The values that aren't text, by their loose keys.
    typed: HashMap<String, Value>,
    texts: HashSet<String>,
    /// Whether some text, such as "3.10", has only digits and dots.
    has_numerals: bool,
}

impl KnownValues {
    pub fn new<'v>(values: impl Iterator<Item = &'v Value> + Clone) -> Self {
        let (label, mut known) = (Value::labeller(values.clone()), Self::default());
        for value in values {
            known.by_label.insert(label(value), value.clone());
            match value.as_str() {
                Some(text) => drop(known.texts.insert(text.into())),
                None => drop(known.typed.insert(value.loose_key(), value.clone())),
            }
        }
        known.has_numerals = known.texts.iter().any(|text| is_dotted_digits(text));
        known
    }

    /// Whether the parameter's values are names that look like numbers, as versions are. Any other number is then such
    /// a name too.
    pub fn are_numerals(&self) -> bool {
        self.has_numerals && self.typed.is_empty()
    }

    pub fn are_numbers(&self) -> bool {
        self.texts.is_empty() && !self.typed.is_empty() && self.typed.values().all(|value| value.as_f64().is_some())
    }

    pub fn has_text(&self, text: &str) -> bool {
        self.texts.contains(text)
    }

    /// The value that `spelling` stands for. `value` is what it would mean by itself.
    pub fn interpret(&self, spelling: &str, value: Value) -> Value {
        match (self.by_label.get(spelling), value.as_str()) {
            (_, Some(text)) if self.has_text(text) => value,
            (Some(known), _) => known.clone(),
            (None, None) if self.are_numerals() => spelling.into(),
            (None, None) => self.typed.get(&value.loose_key()).cloned().unwrap_or(value),
            (None, Some(_)) => value,
        }
    }
}

/// The different cells of one column.
#[derive(Debug)]
pub struct Cells {
    cells: IndexSet<String>,
    decimal_comma: bool,
}

impl Cells {
    pub fn new<S: AsRef<str>>(all: impl IntoIterator<Item = S>, decimal_comma: bool) -> Self {
        let mut cells = IndexSet::new();
        for cell in all {
            if !cells.contains(cell.as_ref()) {
                cells.insert(cell.as_ref().to_owned());
            }
        }
        Self { cells, decimal_comma }
    }

    fn filled(&self) -> impl Iterator<Item = &str> {
        self.cells.iter().map(String::as_str).filter(|cell| !cell.is_empty())
    }

    fn parse(&self, cell: &str) -> Value {
        parse_value(cell, self.decimal_comma).unwrap_or_else(|_| cell.into())
    }

    /// Whether a cell, such as `5%` or `1O`, is text that is neither an ordinary word nor a name made of digits.
    fn is_odd(&self, cell: &str) -> bool {
        let is_text = parse_value(cell, self.decimal_comma).is_ok_and(|value| value.as_str().is_some());
        is_text && !(cell.is_empty() || is_word(cell) || is_code(cell))
    }

    /// The cells that are numbers, flags or lists, each with its value, and the cells that are text.
    fn split(&self) -> (Vec<(&str, Value)>, Vec<&str>) {
        let (texts, typed): (Vec<_>, Vec<_>) =
            self.filled().map(|cell| (cell, self.parse(cell))).partition(|(_, value)| value.as_str().is_some());
        (typed, texts.into_iter().map(|(cell, _)| cell).collect())
    }

    /// Whether all the cells are text, even those that look like numbers. Ordinary words may stand among numbers.
    pub fn are_text(&self) -> bool {
        let (typed, texts) = self.split();
        let is_respelled = |(cell, value): &(&str, Value)| *cell != value.to_string();
        let has_next_version = |cell: &&str| {
            let major = cell.strip_suffix(".9").filter(|major| *major != "0");
            major.is_some_and(|major| self.cells.contains(&format!("{major}.10")))
        };
        !texts.iter().all(|cell| is_word(cell))
            || (texts.len() > typed.len() && typed.iter().any(is_respelled))
            || first_duplicate(typed.iter().map(|(cell, value)| (*cell, value))).is_some()
            || self.filled().any(|cell| has_next_version(&cell) || is_hash(cell))
    }

    /// Whether a cell of each column is the same number although they may be different versions, as 3.1 and 3.10 are.
    pub fn clash_with(&self, other: &Self) -> bool {
        let has_shorter = |long: &Self, short: &Self| {
            let is_only_long = |cell: &&str| may_be_version(cell) && !short.cells.contains(*cell);
            long.filled().filter(is_only_long).any(|cell| short.cells.contains(cell.trim_end_matches('0')))
        };
        has_shorter(self, other) || has_shorter(other, self)
    }

    pub fn as_text(&self) -> CellValues {
        self.cells.iter().map(|cell| (cell.clone(), cell.as_str().into())).collect()
    }

    /// The cells' values, judged by the column alone.
    pub fn values(&self) -> CellValues {
        if self.are_text() {
            self.as_text()
        } else {
            self.cells.iter().map(|it| (it.clone(), self.parse(it))).collect()
        }
    }

    /// The cells' values, as values of a parameter that is known to take `known`.
    pub fn values_among(&self, known: &KnownValues) -> Result<CellValues, BadCell> {
        if known.typed.is_empty() {
            let interpret = |(cell, value): (String, Value)| (cell.clone(), known.interpret(&cell, value));
            return Ok(self.values().into_iter().map(interpret).collect());
        }
        let mut values = Vec::new();
        for cell in &self.cells {
            let value = match known.by_label.get(cell) {
                Some(value) => value.clone(),
                None if is_placeholder(cell) || (known.texts.is_empty() && self.is_odd(cell)) => {
                    return Err(BadCell::new(
                        cell,
                        format!("`{cell}` is not like the parameter's values"),
                        "correct it, or remove its row",
                    ));
                }
                None => {
                    let value = parse_value(cell, self.decimal_comma);
                    known.interpret(cell, value.map_err(|cause| BadCell::new(cell, cause, PLAIN_NUMBERS))?)
                }
            };
            values.push((cell.as_str(), value));
        }
        // A parameter that is known to be a flag has only two values, however they are written.
        let numbers = values.iter().filter(|(_, value)| !matches!(value, Value::Bool(_)));
        if let Some((first, second)) = first_duplicate(numbers.map(|(cell, value)| (*cell, value))) {
            let help = "spell them alike or, if they are names, make the parameter's values strings";
            return Err(BadCell::duplicate(first, second, help));
        }
        Ok(values.into_iter().map(|(cell, value)| (cell.to_owned(), value)).collect())
    }

    /// Refuses a cell that is probably a mistake: a spreadsheet's error, or a stray among numbers, flags or lists.
    /// `help` says how to declare the column to be text.
    pub fn check_strays(&self, help: &str) -> Result<(), BadCell> {
        for cell in self.filled() {
            parse_value(cell, self.decimal_comma).map_err(|cause| BadCell::new(cell, cause, help))?;
        }
        let (typed, texts) = self.split();
        let others = texts.iter().filter(|cell| !is_placeholder(cell)).count();
        let is_mostly_typed = !typed.is_empty() && typed.len() >= others;
        let is_stray = |cell: &&&str| {
            is_spreadsheet_error(cell)
                || (is_mostly_typed && (is_placeholder(cell) || is_summary_label(cell) || self.is_odd(cell)))
        };
        if let Some(cell) = texts.iter().find(is_stray) {
            let message = match typed.first() {
                Some((example, _)) => format!("`{cell}` is not a value like `{example}`"),
                None => format!("`{cell}` is a spreadsheet's error"),
            };
            return Err(BadCell::new(cell, message, help));
        }
        // As text, `false` would count as true in a condition.
        let flags = typed.iter().filter(|(_, value)| matches!(value, Value::Bool(_)));
        let duplicate = first_duplicate(flags.map(|(cell, value)| (*cell, value)));
        duplicate.map_or(Ok(()), |(first, second)| Err(BadCell::duplicate(first, second, help)))
    }
}

pub const PLAIN_NUMBERS: &str = "save plain numbers, without grouping";

/// The first two cells that have matching values. `1` and `1.0` are no such pair where they stay an integer and a
/// float, as they do in TOML.
fn first_duplicate<'c>(cells: impl Iterator<Item = (&'c str, &'c Value)>) -> Option<(&'c str, &'c str)> {
    let mut seen = HashMap::new();
    for (cell, value) in cells {
        let is_exact = cell == value.to_string();
        if let Some((other, other_is_exact)) = seen.insert(value.match_key(), (cell, is_exact))
            && !(is_exact && other_is_exact)
        {
            return Some((other, cell));
        }
    }
    None
}

/// The value that one cell would have in TOML. `007`, and an integer that doesn't fit in 64 bits, stay text.
pub fn parse_value(cell: &str, decimal_comma: bool) -> Result<Value, String> {
    let digits = cell.trim_start_matches(['+', '-']);
    let looks_numeric = digits.starts_with(|c: char| c.is_ascii_digit() || c == '.')
        && digits.chars().all(|c| c.is_ascii_digit() || ".,eE+-".contains(c));
    Ok(match cell.parse() {
        _ if cell.eq_ignore_ascii_case("true") => Value::Bool(true),
        _ if cell.eq_ignore_ascii_case("false") => Value::Bool(false),
        _ if cell.starts_with('[') => serde_json::from_str(cell).unwrap_or_else(|_| cell.into()),
        _ if is_zero_padded(digits) || !looks_numeric => cell.into(),
        Ok(integer) => Value::Int(integer),
        Err(_) if digits.bytes().all(|byte| byte.is_ascii_digit()) => cell.into(),
        Err(_) => match parse_number(cell, decimal_comma) {
            Ok(number) => Value::Float(number),
            Err(cause) if could_be_grouped(cell, ',') || could_be_grouped(cell, '.') => return Err(cause),
            Err(_) => cell.into(),
        },
    })
}

/// The number in a cell of a file that does or doesn't write 0.5 as `0,5`.
pub fn parse_number(cell: &str, decimal_comma: bool) -> Result<f64, String> {
    if !decimal_comma {
        number::parse(cell)
    } else if could_be_grouped(cell, '.') {
        Err(format!("`{cell}` is ambiguous, since other cells have decimal commas"))
    } else {
        number::parse(&cell.replacen(',', ".", 1)).map_err(|_| format!("`{cell}` is not a number"))
    }
}

/// Whether a cell such as `1,234` could be an integer with `mark` as its thousands separator.
pub fn could_be_grouped(cell: &str, mark: char) -> bool {
    let Some((head, tail)) = cell.trim_start_matches('-').split_once(mark) else { return false };
    let digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
    (1..=3).contains(&head.len()) && !head.starts_with('0') && digits(head) && tail.len() == 3 && digits(tail)
}

/// Whether a number such as `3.10` would lose a zero that matters in a version.
pub fn may_be_version(text: &str) -> bool {
    let is_part = |part: &str| !part.starts_with('0') && part.parse::<u32>().is_ok();
    text.ends_with('0') && text.split_once('.').is_some_and(|(major, minor)| is_part(major) && is_part(minor))
}

/// Whether a cell marks a value as missing or broken, or is a number with grouped digits.
pub fn is_placeholder(cell: &str) -> bool {
    static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
        let grouped = r"-?[1-9][0-9]{0,2}(?:[\s'’_,][0-9]{3})+(?:[.,][0-9]+)?";
        Regex::new(&format!(r"^(?:(?i:n[/.]?a\.?|<na>|-?nan|null|tbd)|[-–—?]+|{grouped})$"))
            .expect("the pattern is valid")
    });
    is_spreadsheet_error(cell) || PLACEHOLDER.is_match(cell)
}

/// Whether a cell is what Excel, LibreOffice or Google Sheets show for a formula that failed.
fn is_spreadsheet_error(cell: &str) -> bool {
    let is_excels = cell.starts_with('#') && cell.ends_with(['!', '?']) && !cell.contains(char::is_lowercase);
    is_excels || cell == "#N/A" || cell.strip_prefix("Err:").is_some_and(is_dotted_digits)
}

/// Whether a cell is what a spreadsheet's footer starts with. In lower case, `sum` and `mean` are ordinary values.
pub fn is_summary_label(cell: &str) -> bool {
    let word = cell.trim_end_matches(':').to_lowercase();
    ["total", "totals", "subtotal", "grand total"].contains(&word.as_str())
        || (cell.starts_with(char::is_uppercase)
            && ["sum", "mean", "average", "avg", "median"].contains(&word.as_str()))
}

/// Whether a cell looks like a commit's hash, which has at least seven digits. `1234e56` is one, and no number.
fn is_hash(cell: &str) -> bool {
    let digits = cell.bytes().filter(u8::is_ascii_digit).count();
    cell.len() >= 7 && (1..cell.len()).contains(&digits) && cell.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn is_word(cell: &str) -> bool {
    cell.starts_with(char::is_alphabetic) && cell.chars().all(|c| c.is_alphanumeric() || "_- ".contains(c))
}

/// Whether a cell that isn't a number is plainly a name made of digits, such as `007`, `1.2.3` or `0x1f`.
fn is_code(cell: &str) -> bool {
    let is_hexadecimal = |digits: &str| digits.bytes().all(|byte| byte.is_ascii_hexdigit());
    is_dotted_digits(cell) || is_hash(cell) || cell.strip_prefix("0x").is_some_and(is_hexadecimal)
}

fn is_dotted_digits(text: &str) -> bool {
    text.split('.').all(|part| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit()))
}

fn is_zero_padded(digits: &str) -> bool {
    digits.starts_with('0') && digits[1..].starts_with(|c: char| c.is_ascii_digit())
}
