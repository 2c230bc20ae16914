//! What the ending of `--out` says about the format. A file gets the format that its name promises, or isn't written.

use std::path::{Path, PathBuf};

use clap::ValueEnum;

use crate::model::{Error, Result};

/// A kind of file, as its ending tells it.
struct FileKind {
    endings: &'static str,
    /// The values of `--format` that write such a file, with the default first. There may be none.
    formats: &'static [&'static str],
    /// How to get such a file, for a command that doesn't write it.
    help: &'static str,
}

const fn kind(endings: &'static str, formats: &'static [&'static str], help: &'static str) -> FileKind {
    FileKind { endings, formats, help }
}

const FOR_TABLES: &str = "`runner show RUN` writes tables";
const FOR_SETTINGS: &str = "`runner best FILE` writes tuned settings in that format";

const KINDS: [FileKind; 14] = [
    kind("csv", &["csv", "spreadsheet"], FOR_TABLES),
    kind("json", &["json", "t4"], FOR_TABLES),
    kind("parquet pq", &["parquet"], FOR_TABLES),
    kind("tex latex", &["latex"], FOR_TABLES),
    kind("md markdown", &["markdown"], "`runner show RUN` and `runner report RUN` write Markdown"),
    kind("html htm", &["html"], "`runner report RUN` writes a page"),
    kind("svg", &["svg"], "`runner report RUN` and `runner report OLD NEW` write a figure"),
    kind("h hh hpp hxx cuh c cc cpp cxx cu", &["c"], FOR_SETTINGS),
    kind("sh bash env", &["shell"], FOR_SETTINGS),
    kind(
        "pdf png eps ps jpg jpeg gif webp tif tiff bmp emf svgz pgf tikz",
        &[],
        "write a figure with `runner report RUN --out f.svg`, and convert it, as with `rsvg-convert -f pdf -o f.pdf f.svg`",
    ),
    kind(
        "xlsx xls xlsm ods tsv",
        &[],
        "a spreadsheet opens what `runner show RUN --format spreadsheet --out t.csv` writes",
    ),
    kind("docx doc odt rtf pptx odp rst adoc typ org ipynb", &[], "write a `.md` or `.tex` file, and convert that"),
    kind(
        "jsonl ndjson yaml yml toml xml ini arrow feather ipc avro orc npy npz h5 hdf5 nc mat pkl pickle sqlite sqlite3 \
         db sql py rs",
        &[],
        "write a `.csv`, `.json` or `.parquet` file, and convert that",
    ),
    kind("gz bz2 xz zst zip tar tgz", &[], "leave out `--out`, and pipe the output to the compressor"),
];

/// A run's folder is often named after its experiment or its program, as in `sort.py` or `level9.xz`.
const FOLDER_ENDINGS: &str = "toml py rs sh bash env c cc cpp cxx cu sql db sqlite gz bz2 xz zst";

/// A path's ending in lower case, and its kind, if it names a format.
fn kind_of(path: &Path) -> Option<(String, &'static FileKind)> {
    let ending = path.extension()?.to_str()?.to_ascii_lowercase();
    let kind = KINDS.iter().find(|kind| kind.endings.split(' ').any(|known| known == ending))?;
    Some((ending, kind))
}

/// The format to write, among a command's formats `F`. It is `None` if neither `--format` nor `--out` says.
pub fn choose_format<F: ValueEnum + PartialEq>(given: Option<F>, out: Option<&Path>) -> Result<Option<F>> {
    let Some((path, (ending, kind))) = out.and_then(|path| Some((path.display(), kind_of(path)?))) else {
        return Ok(given);
    };
    let mut fitting = kind.formats.iter().filter_map(|name| F::from_str(name, false).ok()).peekable();
    if fitting.peek().is_none() {
        return Err(
            Error::input(format!("can't write {path}: this command writes no `.{ending}` files")).help(kind.help)
        );
    }
    let Some(given) = given else { return Ok(fitting.next()) };
    if fitting.any(|format| format == given) {
        return Ok(Some(given));
    }
    let name = given.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default();
    Err(Error::input(format!("`--format {name}` doesn't write a `.{ending}` file such as {path}"))
        .help("change the ending, or leave out `--format`"))
}

/// Reads an `--out` that names a folder. It refuses a new one that is named like a table or a figure.
pub fn parse_folder(text: &str) -> Result<PathBuf, String> {
    let path = PathBuf::from(text);
    let is_folder =
        |ending: &str| FOLDER_ENDINGS.split(' ').any(|it| it == ending) || text.ends_with('/') || path.is_dir();
    match kind_of(&path) {
        Some((ending, _)) if !is_folder(&ending) => Err(format!(
            "this command writes a folder, not a `.{ending}` file; `show`, `report` and `best` write files. For a folder \
             of this name, end it with `/`"
        )),
        _ => Ok(path),
    }
}
