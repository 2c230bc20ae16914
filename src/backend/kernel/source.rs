//! Makes one self-contained text of a kernel's source: rendered, with its own headers and its
//! macros written in. Every compiler can take that, and its hash covers all that it depends on.

use std::collections::{HashMap, HashSet};
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use indexmap::IndexMap;
use regex::Regex;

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
/// Comments, strings and numbers, which hide what looks like a name, or else a name.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r#"//[^\n]*|/\*(?s:.*?)\*/|"(?:\\.|[^"\\\n])*"|[0-9.][A-Za-z0-9_.]*|[A-Za-z_][A-Za-z0-9_]*"#)
});
static MARKUP: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\{%-?\s*(?:if|for|set|macro|raw)[\s(-]|\{\{-?( ?)([A-Za-z_(][^{};\n]*)\}\}"));

struct File {
    text: Arc<str>,
    template: Option<Template>,
}

#[derive(Default)]
pub struct Sources {
    files: HashMap<PathBuf, File>,
    /// By rendered text and include folders: the text with its headers, and the names in it.
    expanded: HashMap<Key, Arc<(String, HashSet<String>)>>,
}

pub struct Request<'a> {
    pub path: &'a Path,
    pub is_template: Option<bool>,
    /// `None` asks for the parameters that the source names.
    pub defines: Option<IndexMap<String, String>>,
    /// Names that must not become macros by themselves.
    pub arguments: Vec<&'a str>,
    pub flags: &'a [String],
}

impl Sources {
    /// Every source and header that has been read.
    pub fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.files.keys()
    }

    pub fn prepare(&mut self, case: &Case, request: Request<'_>) -> Result<String> {
        let name = request.path.file_name().unwrap_or_default().to_string_lossy();
        let file = self.read(request.path)?;
        let is_template =
            request.is_template.unwrap_or_else(|| file.template.is_some() || has_markup(&file.text, case));
        if is_template && file.template.is_none() {
            let template = Template::parse(&file.text)
                .and_then(|template| case.experiment.vocabulary().check(template.paths()).map(|()| template));
            file.template = Some(template.map_err(|error| error.within(&name))?);
        }
        let text = match &file.template {
            Some(template) if is_template => {
                template.render(&case.scope()).map_err(|error| case.blame(error.within(&name)))?
            }
            _ => file.text.to_string(),
        };
        let expanded = self.with_headers(&text, request.path, &include_folders(request.flags, case.folder()))?;
        let is_wanted =
            |name: &String| !is_template && expanded.1.contains(name) && !request.arguments.contains(&name.as_str());
        let defines = request.defines.unwrap_or_else(|| {
            case.values()
                .filter(|(name, _)| is_wanted(name))
                .map(|(name, value)| (name.clone(), macro_text(value)))
                .collect()
        });
        let mut source = String::new();
        for (name, value) in &defines {
            let value = [("true", "1"), ("false", "0")]
                .iter()
                .find(|(word, _)| word == value)
                .map_or(value.as_str(), |(_, digit)| digit);
            let _ = writeln!(source, "#define {name} {}", value.replace('\n', " "));
        }
        // Not every compiler expands macros in this pragma. Tuners write 0 for "the compiler decides".
        let unroll = |found: &regex::Captures<'_>| match defines.get(&found[2]).map(String::as_str) {
            Some("0") => String::new(),
            Some(count) => format!("{} {count}", &found[1]),
            None => found[0].to_owned(),
        };
        Ok(source + &UNROLL.replace_all(&expanded.0, unroll))
    }

    fn read(&mut self, path: &Path) -> Result<&mut File> {
        let file = self.files.remove(path).map_or_else(
            || read_text(path, limits::FILE_BYTES).map(|text| File { text: text.into(), template: None }),
            Ok,
        )?;
        Ok(self.files.entry(path.into()).or_insert(file))
    }

    fn with_headers(&mut self, text: &str, path: &Path, folders: &[PathBuf]) -> Result<Arc<(String, HashSet<String>)>> {
        let key = Key::of(&(Key::of_bytes(text.as_bytes()), path, folders));
        if !self.expanded.contains_key(&key) {
            let mut whole = String::new();
            self.expand(text, &mut vec![path.into()], folders, &mut whole)?;
            let names = TOKEN.find_iter(&whole).map(|token| token.as_str().to_owned()).collect();
            // A template may render differently at every point.
            if self.expanded.len() > 64 {
                self.expanded.clear();
            }
            self.expanded.insert(key, Arc::new((whole, names)));
        }
        Ok(Arc::clone(&self.expanded[&key]))
    }

    /// `open` holds the files being expanded, this one last.
    fn expand(&mut self, text: &str, open: &mut Vec<PathBuf>, folders: &[PathBuf], whole: &mut String) -> Result<()> {
        let path = open.last().cloned().unwrap_or_default();
        let line_mark =
            |number: usize| format!("#line {number} {:?}\n", path.file_name().unwrap_or_default().to_string_lossy());
        if whole.len() as u64 > limits::FILE_BYTES || open.len() > limits::NESTING {
            return Err(Error::input(format!(
                "with its headers, the source is past the limit of {} MiB or {} levels",
                limits::FILE_BYTES >> 20,
                limits::NESTING
            )));
        }
        *whole += &line_mark(1);
        let mut is_in_comment = false;
        for (index, line) in text.lines().enumerate() {
            let header = (!is_in_comment).then(|| INCLUDE.captures(line)).flatten().and_then(|found| {
                let beside = path.parent().filter(|_| &found[1] == "\"").map(Path::to_owned);
                beside
                    .iter()
                    .chain(folders)
                    .find_map(|folder| folder.join(&found[2]).canonicalize().ok().filter(|header| header.is_file()))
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
                let guard =
                    PRAGMA_ONCE.is_match(&text).then(|| format!("RUNNER_ONCE_{}", Key::of_bytes(text.as_bytes())));
                whole.extend(guard.as_ref().map(|guard| format!("#ifndef {guard}\n#define {guard}\n")));
                open.push(header);
                self.expand(&PRAGMA_ONCE.replace_all(&text, ""), open, folders, whole)?;
                open.pop();
                whole.extend(guard.map(|_| "#endif\n"));
            }
            *whole += &line_mark(index + 2);
        }
        Ok(())
    }
}

/// Tells `{{ width }}` from C's `{{a, b}}`.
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

fn include_folders(flags: &[String], base: &Path) -> Vec<PathBuf> {
    let folder = |(index, flag): (usize, &String)| {
        flag.strip_prefix("-I").map(|joined| {
            if joined.is_empty() { flags.get(index + 1).cloned().unwrap_or_default() } else { joined.into() }
        })
    };
    flags.iter().enumerate().filter_map(folder).map(|folder| base.join(folder)).collect()
}
