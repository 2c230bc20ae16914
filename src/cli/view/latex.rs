//! Writes a table as a LaTeX `tabular`, to `\input` into a document. It needs no package.

use std::io::{self, Write};

use super::span::min_max;
use super::text::{interval_columns, is_numeric, printable, readable, readable_columns, shown_columns};
use super::units::{Scale, is_ratio};
use crate::cli::table::{Cell, Column, DataTable, RATIO};

/// The rules are those of booktabs if the document loads it, and plain lines if not.
const OPENING: &str = "\\begingroup\n\\providecommand{\\toprule}{\\hline}\n\\providecommand{\\midrule}{\\hline}\n\
                       \\providecommand{\\bottomrule}{\\hline}\n";
/// In a column whose numbers are within this ratio, all get the same number of decimals, so that they line up.
const MAX_ALIGNED_RATIO: f64 = 1e4;

/// The small Greek letters, in the order of Unicode.
const GREEK: &str = concat!(
    r"\alpha \beta \gamma \delta \varepsilon \zeta \eta \theta \iota \kappa \lambda \mu \nu \xi o \pi \rho \varsigma ",
    r"\sigma \tau \upsilon \varphi \chi \psi \omega"
);

/// A column as LaTeX.
struct TypesetColumn {
    heading: String,
    alignment: char,
    cells: Vec<String>,
}

/// Writes every column if `wide`, and otherwise a summary, with an interval after each estimate.
pub fn write_latex(table: &DataTable, wide: bool, output: &mut dyn Write) -> io::Result<()> {
    let (all, mut columns) = (readable_columns(table, wide), Vec::new());
    for index in shown_columns(table, wide) {
        let column = &all[index];
        if column.holds_numbers() {
            columns.extend(numbers(column, interval_columns(&all, index).filter(|_| !wide)));
        } else {
            let is_numeric = is_numeric(column);
            let typeset = |text: String| if is_numeric { typeset_number(&text) } else { escape(&text) };
            let cells = (0..table.height()).map(|row| typeset(readable(column, row))).collect();
            let alignment = if is_numeric { 'r' } else { 'l' };
            columns.push(TypesetColumn { heading: escape(&column.name), alignment, cells });
        }
    }
    let line = |cell: &dyn Fn(&TypesetColumn) -> String| Vec::from_iter(columns.iter().map(cell)).join(" & ");
    let alignments: String = columns.iter().map(|column| column.alignment).collect();
    let headings = line(&|column| column.heading.clone());
    write!(output, "{OPENING}\\begin{{tabular}}{{{alignments}}}\n\\toprule\n{headings} \\\\\n\\midrule\n")?;
    for row in 0..table.height() {
        writeln!(output, "{} \\\\", line(&|column| column.cells[row].clone()))?;
    }
    output.write_all(b"\\bottomrule\n\\end{tabular}%\n\\endgroup\n")
}

/// A column of measured numbers in one unit, which its heading gives, and then their intervals if any has one.
fn numbers(column: &Column, ends: Option<[&Column; 2]>) -> Vec<TypesetColumn> {
    let format = NumberFormat::of(column);
    let heading = match format.scale.unit.as_str() {
        "" | RATIO => escape(&column.name),
        unit => escape(&format!("{} ({unit})", column.name)),
    };
    let text = |cell: Cell<'_>| cell.as_f64().map(|number| format.text(number));
    let cells = column.cells().map(|cell| text(cell).unwrap_or_default()).collect();
    let interval = |(low, high)| Some(format!("{{[{}, {}]}}", text(low)?, text(high)?));
    let intervals = ends.map(|[low, high]| TypesetColumn {
        heading: "95\\% CI".into(),
        alignment: 'c',
        cells: low.cells().zip(high.cells()).map(|ends| interval(ends).unwrap_or_default()).collect(),
    });
    let intervals = intervals.filter(|it| it.cells.iter().any(|cell| !cell.is_empty()));
    [TypesetColumn { heading, alignment: 'r', cells }].into_iter().chain(intervals).collect()
}

/// How the numbers of one column are written. Each keeps at least three significant digits.
struct NumberFormat {
    scale: Scale,
    /// The decimals that all of them get, unless they differ too much in size.
    decimals: Option<usize>,
}

impl NumberFormat {
    fn of(column: &Column) -> Self {
        let unit = column.unit.as_deref();
        let sizes = || column.cells().filter_map(Cell::as_f64).map(f64::abs).filter(|size| *size > 0.0);
        let (least, most) = min_max(sizes()).unwrap_or((1.0, 1.0));
        let scale = Scale::for_range((least, most), unit);
        let (least, most) = (least / scale.factor, most / scale.factor);
        let are_counts = matches!(&*scale.unit, "" | "B") && sizes().all(|size| size.fract() == 0.0);
        // Ratios have the decimals that they have in a terminal, or more.
        let fewest = if unit == Some(RATIO) { 3 } else { 2 * usize::from(is_ratio(unit)) };
        let decimals = match are_counts {
            true => Some(0),
            false if least < 1e-4 || most / least > MAX_ALIGNED_RATIO => None,
            false => Some(((2.0 - least.log10().floor()) as usize).max(fewest)),
        };
        Self { scale, decimals: decimals.filter(|_| most < 1e15) }
    }

    fn text(&self, number: f64) -> String {
        let scaled = number / self.scale.factor;
        typeset_number(&match self.decimals {
            // The end of an interval may be a fraction, or far smaller than the numbers that set the decimals.
            Some(decimals) if scaled.fract() == 0.0 || scaled.abs() >= 10_f64.powi(1 - decimals as i32) => {
                format!("{scaled:.decimals$}")
            }
            _ => self.scale.digits(number),
        })
    }
}

/// Gives a number such as `-1.5e-7` a real minus sign and a power of ten.
fn typeset_number(text: &str) -> String {
    match text.split_once('e') {
        Some((digits, exponent)) => format!("${digits}\\times10^{{{exponent}}}$"),
        None => text.replace('-', "$-$"),
    }
}

/// Escapes text so that LaTeX prints it literally, whatever the font encoding.
fn escape(text: &str) -> String {
    let (text, mut escaped) = (printable(text), String::new());
    for (index, c) in text.char_indices() {
        match c {
            '#' | '$' | '%' | '&' | '_' | '{' | '}' => escaped.extend(['\\', c]),
            '\\' => escaped += "\\textbackslash{}",
            '~' => escaped += "\\textasciitilde{}",
            '^' => escaped += "\\textasciicircum{}",
            '<' => escaped += "\\textless{}",
            '>' => escaped += "\\textgreater{}",
            '|' => escaped += "\\textbar{}",
            '`' => escaped += "\\textasciigrave{}",
            '\'' => escaped += "\\textquotesingle{}",
            // The default text font has no straight double quote.
            '"' => escaped += "\\texttt{\\char34}",
            'µ' | 'μ' => escaped += "\\textmu{}",
            '×' => escaped += "$\\times$",
            '≤' => escaped += "$\\leq$",
            '≥' => escaped += "$\\geq$",
            // pdfLaTeX has Greek letters only in formulas.
            'α'..='ω' => {
                escaped.extend(["$", GREEK.split(' ').nth(c as usize - 'α' as usize).unwrap_or_default(), "$"])
            }
            // At the start of a row, these would be read as arguments of the `\\` before it.
            '[' | '*' if text[..index].trim().is_empty() => escaped.extend(['{', c, '}']),
            // Two of these would be joined into a dash or a quotation mark.
            '-' | ',' if text[..index].ends_with(c) => escaped.extend(['{', '}', c]),
            _ => escaped.push(c),
        }
    }
    escaped
}
