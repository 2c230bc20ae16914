//! Turns a kernel's source into one self-contained text: its template is rendered, its local headers are inlined, and
//! its macros are defined at the top. Every compiler accepts such a text, and its hash covers all that it depends on.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use indexmap::IndexMap;
use regex::Regex;

use super::table::KernelTable;
use crate::config::document::read_text;
use crate::config::experiment::Case;
use crate::config::expr::Template;
use crate::model::{Error, Key, Result, Value, limits};

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

static INCLUDE: LazyLock<Regex> = LazyLock::new(|| pattern(r#"^[ \t]*#[ \t]*include[ \t]*(["<])([^">]+)[">]"#));
static PRAGMA_ONCE: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?m)^[ \t]*#[ \t]*pragma[ \t]+once"));
static UNROLL: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?m)^([ \t]*#[ \t]*pragma[ \t]+unroll)[ \t]+([A-Za-z_][A-Za-z0-9_]*)[ \t]*$"));
/// Matches an identifier. It also matches whole comments, strings and numbers, so that words inside them aren't taken
/// for identifiers.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r#"//[^\n]*|/\*(?s:.*?)\*/|"(?:\\.|[^"\\\n])*"|[0-9.][A-Za-z0-9_.]*|[A-Za-z_][A-Za-z0-9_]*"#)
});
/// Matches a template statement, or `{{ … }}`. Its groups are the space after the braces and the text inside them.
static MARKUP: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\{%-?\s*(?:if|for|set|macro|raw)[\s(-]|\{\{-?( ?)([A-Za-z_(][^{};\n]*)\}\}"));

/// A template may render differently at every point, so the cache of expanded sources is cleared beyond this size.
const MAX_CACHED_EXPANSIONS: usize = 64;

struct SourceFile {
    text: Arc<str>,
    /// Set once the file has been used as a template.
    template: Option<Template>,
}

/// A source with its headers inlined.
struct Expanded {
    text: String,
    tokens: HashSet<String>,
}

/// Prepares sources, reading each file only once.
#[derive(Default)]
pub struct SourceCache {
    files: HashMap<PathBuf, SourceFile>,
    /// By the rendered text, its path and the include folders.
    expanded: HashMap<Key, Expanded>,
}

impl SourceCache {
    /// Every source and header that has been read.
    pub fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.files.keys()
    }

    /// The self-contained text of the source at `path`, for one point. `flags` give the include folders.
    pub fn prepare(&mut self, case: &Case, table: &KernelTable, path: &Path, flags: &[String]) -> Result<String> {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let file = self.read(path)?;
        // The `template` key applies only to the measured kernel's source.
        let declared = table.template.filter(|_| path == &*table.source);
        let is_template = declared.unwrap_or_else(|| file.template.is_some() || has_markup(&file.text, case));
        if is_template && file.template.is_none() {
            let template = Template::parse(&file.text)
                .and_then(|template| case.experiment.known_names().check(template.paths()).map(|()| template));
            file.template = Some(template.map_err(|error| error.with_context(&name))?);
        }
        let text = match &file.template {
            Some(template) if is_template => {
                template.render(&case.scope()).map_err(|error| case.label_error(error.with_context(&name)))?
            }
            _ => file.text.to_string(),
        };
        let expanded = self.expand(&text, path, &include_folders(flags, case.folder()))?;
        // By default a parameter becomes a macro if the source mentions it, unless a kernel argument has that name.
        let is_macro = |name: &String| !is_template && expanded.tokens.contains(name) && !table.args.contains_key(name);
        let macros = case.values().filter(|(name, _)| is_macro(name));
        let defines: IndexMap<&str, String> = match &table.defines {
            Some(defines) => defines.iter().map(|(name, value)| (&**name, value.0.clone())).collect(),
            None => macros.map(|(name, value)| (&**name, macro_text(value))).collect(),
        };
        let mut source = String::new();
        for (name, value) in &defines {
            let value = match value.as_str() {
                "true" => "1",
                "false" => "0",
                value => value,
            };
            let _ = writeln!(source, "#define {name} {}", value.replace('\n', " "));
        }
        // Not every compiler expands macros in `#pragma unroll`, so the count is written in. As in other tuners, a
        // count of 0 leaves the choice to the compiler.
        let unroll = |found: &regex::Captures<'_>| match defines.get(&found[2]).map(String::as_str) {
            Some("0") => String::new(),
            Some(count) => format!("{} {count}", &found[1]),
            None => found[0].to_owned(),
        };
        Ok(source + &UNROLL.replace_all(&expanded.text, unroll))
    }

    fn read(&mut self, path: &Path) -> Result<&mut SourceFile> {
        Ok(match self.files.entry(path.into()) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                entry.insert(SourceFile { text: read_text(path, limits::FILE_BYTES)?.into(), template: None })
            }
        })
    }

    fn expand(&mut self, text: &str, path: &Path, folders: &[PathBuf]) -> Result<&Expanded> {
        let key = Key::of(&(Key::of_bytes(text.as_bytes()), path, folders));
        if !self.expanded.contains_key(&key) {
            let mut whole = String::new();
            self.inline(text, &mut vec![path.into()], folders, &mut whole)?;
            let tokens = TOKEN.find_iter(&whole).map(|token| token.as_str().to_owned()).collect();
            if self.expanded.len() > MAX_CACHED_EXPANSIONS {
                self.expanded.clear();
            }
            self.expanded.insert(key, Expanded { text: whole, tokens });
        }
        Ok(&self.expanded[&key])
    }

    /// Appends `text` to `whole`, replacing each `#include` of a header that is found beside the file or in `folders`.
    /// Other includes are left to the compiler. `#line` marks keep the compiler's messages pointing at the right lines.
    /// `open` is the stack of files that are being inlined, with this one last.
    fn inline(&mut self, text: &str, open: &mut Vec<PathBuf>, folders: &[PathBuf], whole: &mut String) -> Result<()> {
        let path = open.last().cloned().unwrap_or_default();
        let line_mark =
            |number: usize| format!("#line {number} {:?}\n", path.file_name().unwrap_or_default().to_string_lossy());
        if whole.len() as u64 > limits::FILE_BYTES || open.len() > limits::NESTING {
            let limit = format!("{} MiB or {} levels", limits::FILE_BYTES >> 20, limits::NESTING);
            return Err(Error::input(format!("with its headers, the source is past the limit of {limit}")));
        }
        *whole += &line_mark(1);
        let mut is_in_comment = false;
        for (index, line) in text.lines().enumerate() {
            let header = (!is_in_comment).then(|| INCLUDE.captures(line)).flatten().and_then(|found| {
                let beside = path.parent().filter(|_| &found[1] == "\"").map(Path::to_owned);
                let mut candidates = beside.iter().chain(folders).map(|folder| folder.join(&found[2]));
                candidates.find_map(|header| header.canonicalize().ok().filter(|header| header.is_file()))
            });
            let code = line.split("//").next().unwrap_or_default();
            is_in_comment =
                code.rfind("/*").map_or(is_in_comment && !line.contains("*/"), |start| !line[start..].contains("*/"));
            let Some(header) = header else {
                *whole += line;
                *whole += "\n";
                continue;
            };
            if !open.contains(&header) {
                let text = Arc::clone(&self.read(&header)?.text);
                // `#pragma once` has no effect in inlined text, so it is replaced by an include guard.
                let guard =
                    PRAGMA_ONCE.is_match(&text).then(|| format!("RUNNER_ONCE_{}", Key::of_bytes(text.as_bytes())));
                whole.extend(guard.as_ref().map(|guard| format!("#ifndef {guard}\n#define {guard}\n")));
                open.push(header);
                self.inline(&PRAGMA_ONCE.replace_all(&text, ""), open, folders, whole)?;
                open.pop();
                whole.extend(guard.map(|_| "#endif\n"));
            }
            *whole += &line_mark(index + 2);
        }
        Ok(())
    }
}

/// Whether a source looks like a template. `{{ width }}` does, and a C initialiser such as `{{a, b}}` doesn't.
fn has_markup(text: &str, case: &Case) -> bool {
    MARKUP.captures_iter(text).any(|found| match found.get(2).map(|inner| inner.as_str()) {
        None => true,
        Some(inner) if inner.contains(',') && !inner.contains('(') => false,
        Some(inner) => !found[1].is_empty() || TOKEN.find_iter(inner).any(|name| case.get(name.as_str()).is_some()),
    })
}

fn macro_text(value: &Value) -> String {
    match value {
        Value::List(items) => format!("{{{}}}", items.iter().map(macro_text).collect::<Vec<_>>().join(", ")),
        value => value.to_string(),
    }
}

/// The folders that `-Ifolder` or `-I folder` name among `flags`.
fn include_folders(flags: &[String], base: &Path) -> Vec<PathBuf> {
    let folder = |(index, flag): (usize, &String)| match flag.strip_prefix("-I")? {
        "" => Some(base.join(flags.get(index + 1).map_or("", String::as_str))),
        folder => Some(base.join(folder)),
    };
    flags.iter().enumerate().filter_map(folder).collect()
}
