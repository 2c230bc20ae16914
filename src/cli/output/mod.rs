//! `--format` and `--out`: writes tables and reports to stdout or to a file.

mod endings;

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

pub use self::endings::{choose_format, parse_folder};
use super::report::Report;
use super::table::{self, Column, DataTable};
use super::view;
use crate::host::disk;
use crate::model::{Error, Result};
use crate::results::journal;
use crate::workflow::published;

/// How many rows of each table a report shows on a terminal.
const MAX_ROWS: usize = 48;

#[derive(Debug, Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    Table,
    Csv,
    /// CSV in which no text can be taken for a formula
    #[value(alias = "excel")]
    Spreadsheet,
    Json,
    #[value(alias = "md")]
    Markdown,
    /// A `tabular`, with units in its headings
    #[value(alias = "tex")]
    Latex,
    /// A page, for `compare`, `reproduce` and `plan --against`
    Html,
    /// Needs `--out`
    Parquet,
    /// The autotuning community's JSON, for the points of `show`
    T4,
    /// Variables to `eval`, for `best`
    #[value(alias = "sh", alias = "env")]
    Shell,
    /// A C header, for `best`
    #[value(alias = "header", alias = "c-header")]
    C,
}

#[derive(clap::Args, Default)]
pub struct OutputArguments {
    /// By default what the ending of `--out` names, else `table`
    #[arg(long, value_enum)]
    pub format: Option<Format>,
    /// Write to this file instead of stdout
    #[arg(long, value_name = "FILE")]
    pub out: Option<PathBuf>,
    /// Show every column in a `table`, in Markdown or in LaTeX, as the other formats do
    #[arg(long)]
    pub wide: bool,
}

impl OutputArguments {
    /// For a command that has `--format`, but writes only to stdout.
    pub fn stdout(format: Option<Format>) -> Self {
        Self { format, ..Self::default() }
    }

    pub fn format(&self) -> Result<Format> {
        let format = choose_format(self.format, self.out.as_deref())?.unwrap_or(Format::Table);
        if format == Format::Parquet && self.out.is_none() {
            return Err(Error::input("Parquet isn't written to stdout").help("name a file with `--out`"));
        }
        Ok(format)
    }

    /// Whether a table is written as a summary for people, with each interval beside its estimate.
    pub fn is_summary(&self) -> Result<bool> {
        Ok(!self.wide && matches!(self.format()?, Format::Table | Format::Markdown | Format::Latex))
    }

    pub fn table(&self, table: &DataTable) -> Result<()> {
        let format = self.format()?;
        let bytes = match format {
            Format::T4 => {
                return Err(Error::input("T4 holds a run's points").help("use it with `runner show RUN` alone"));
            }
            Format::Shell | Format::C => {
                return Err(Error::input("this format holds tuned settings").help("use it with `runner best`"));
            }
            Format::Html => {
                return Err(Error::input("this command writes no HTML").help("use `runner report RUN`"));
            }
            Format::Parquet => table::to_parquet(table)?,
            _ => Vec::new(),
        };
        if let Some(text) = (format == Format::Csv).then(|| view::first_formula(table)).flatten() {
            view::warn(&format!("a spreadsheet would run `{text}` as a formula; for one, use `--format spreadsheet`"));
        }
        let distinct =
            || table.clone().edit_columns(|all| *all = all.drain(..).map(Column::with_distinct_text).collect());
        self.emit(|output| match format {
            Format::Table => output.write_all(view::text_table(table, self.wide).as_bytes()),
            Format::Csv => view::write_csv(&distinct(), output),
            Format::Spreadsheet => view::write_spreadsheet(&distinct(), output),
            Format::Json => view::write_json(table, output),
            Format::Markdown => view::write_markdown(table, self.wide, output),
            Format::Latex => view::write_latex(table, self.wide, output),
            _ => output.write_all(&bytes),
        })
    }

    /// Writes a report if the format is text, Markdown or HTML, and returns whether it did.
    pub fn report(&self, report: impl FnOnce() -> Report) -> Result<bool> {
        let text = match self.format()? {
            Format::Table => report().text(
                if self.wide { usize::MAX } else { MAX_ROWS },
                self.out.is_none() && view::supports_colour(&io::stdout()),
            ),
            Format::Markdown => report().markdown(),
            Format::Html => report().html(),
            _ => return Ok(false),
        };
        self.text(&text).map(|()| true)
    }

    pub fn text(&self, text: &str) -> Result<()> {
        self.emit(|output| output.write_all(text.as_bytes()))
    }

    /// Writes to `--out` or to stdout. It refuses to overwrite a journal or to change a published folder.
    pub fn emit(&self, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
        let Some(path) = &self.out else { return print(write) };
        let folder = path.parent().map(|folder| folder.join("."));
        if folder.iter().flat_map(|folder| journal::files_in(folder)).any(|it| it.file_name() == path.file_name()) {
            return Err(Error::input(format!("{} is a run's journal", path.display())).help("choose another `--out`"));
        }
        folder.as_deref().map(published::ensure_not_published).transpose()?;
        let mut bytes = Vec::new();
        write(&mut bytes).map_err(|error| Error::unwritable(path, error))?;
        disk::write_atomically(path, &bytes)
    }
}

/// Writes to stdout. It is not an error if the reader closes the pipe early, as `head` does.
pub fn print(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let mut stdout = BufWriter::with_capacity(1 << 16, io::stdout().lock());
    match write(&mut stdout).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Error::machine(format!("can't write to stdout: {error}")))
        }
        _ => Ok(()),
    }
}
