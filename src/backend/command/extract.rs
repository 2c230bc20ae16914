//! Reads the metrics that `[metrics]` declares with `regex`, `json` or `file_size` from a program's output or files.

use std::borrow::Cow;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use regex::{Regex, RegexBuilder};
use serde_json::Value as Json;

use super::render::{RenderedCommand, VARIABLES};
use crate::config::document::Node;
use crate::config::experiment::{Case, MetricTable, Take};
use crate::config::expr::Template;
use crate::host::{Capture, ProcessOutput};
use crate::model::{Error, Result, number};

/// Reads one declared metric.
pub struct Extractor {
    pub name: String,
    pub table: MetricTable,
    /// The metric's declaration, for the position of errors.
    node: Node,
    regex: Option<Regex>,
    /// The path of the file whose content or size is read, unless the metric comes from stdout or stderr.
    file: Option<Template>,
}

/// Compiles a regex in which `^` and `$` match at the start and end of each line.
pub fn line_regex(pattern: &str) -> Result<Regex> {
    RegexBuilder::new(pattern).multi_line(true).crlf(true).build().map_err(|error| {
        let text = error.to_string();
        let cause = text.lines().next_back().unwrap_or_default().trim_start_matches("error: ");
        Error::input(format!("invalid regex: {cause}")).help("in single quotes, backslashes stay as they are")
    })
}

impl Extractor {
    pub fn new(name: &str, table: MetricTable, node: &Node) -> Result<Self> {
        let regex = table.regex.as_deref().map(line_regex).transpose();
        let regex = regex.map_err(|error| error.at(&node.nearest("regex").origin))?;
        if regex.as_ref().is_some_and(|regex| regex.captures_len() < 2) {
            let error = node.nearest("regex").error("this regex has no group");
            return Err(error.help("put parentheses round the number, as in 'took (\\S+) s'"));
        }
        let file =
            table.file_size.as_deref().or(table.from.as_deref().filter(|from| !["stdout", "stderr"].contains(from)));
        let file = file.map(Template::parse).transpose().map_err(|error| error.at(&node.origin))?;
        Ok(Self { name: name.into(), table, node: node.clone(), regex, file })
    }

    /// Whether the file's path depends on `variable`.
    pub fn path_uses(&self, variable: &str) -> bool {
        self.file.as_ref().is_some_and(|file| file.paths().iter().any(|path| path == variable))
    }

    /// Whether there is one value for all copies of the command, because it is in a file that they share.
    pub fn is_shared(&self) -> bool {
        self.file.is_some() && !self.path_uses("rank")
    }

    /// Checks that the metric can be read at this point.
    pub fn check(&self, case: &Case, rendered: &RenderedCommand) -> Result<()> {
        let copies = rendered.table.copies();
        if copies > 1 && self.table.combine.is_none() && !self.is_shared() {
            let error = self.node.error(format!("metric `{}` has a value from each of {copies} processes", self.name));
            return Err(error.help("say how to fold them, as in `combine = \"sum\"`"));
        }
        let Some(file) = &self.file else { return Ok(()) };
        let known_names = case.experiment.known_names().with(VARIABLES);
        known_names.check(file.paths()).map_err(|error| error.at(&self.node.origin))?;
        self.path(rendered).map(drop).map_err(|error| case.label_error(error))
    }

    /// The file that the metric is read from for one copy, if it is read from a file.
    pub fn path(&self, rendered: &RenderedCommand) -> Result<Option<PathBuf>> {
        let Some(file) = &self.file else { return Ok(None) };
        let relative = file.render(&rendered.scope).map_err(|error| error.at(&self.node.origin))?;
        Ok(Some(rendered.cwd.join(relative)))
    }

    /// Reads one copy's value, or says why there is none. `path` is the result of [`Self::path`].
    pub fn read(&self, output: &ProcessOutput, path: Option<&Path>) -> Result<f64, String> {
        let from_file;
        let (capture, source): (&Capture, Cow<'_, str>) = match (path, self.table.from.as_deref()) {
            (Some(path), _) => {
                let unreadable = |error| format!("can't read {}: {error}", path.display());
                if self.table.file_size.is_some() {
                    return path.metadata().map(|file| file.len() as f64).map_err(unreadable);
                }
                from_file = Capture::of_file(path).map_err(unreadable)?;
                (&from_file, path.to_string_lossy())
            }
            (None, Some("stderr")) => (&output.stderr, "stderr".into()),
            (None, _) => (&output.stdout, "stdout".into()),
        };
        let text = capture.text();
        let text = number::strip_escapes(&text);
        match &self.regex {
            Some(regex) => self.read_matches(regex, &text, &source, capture.is_complete()),
            None => read_json(&text, self.table.json.as_deref().unwrap_or_default(), &source),
        }
    }

    fn read_matches(&self, regex: &Regex, text: &str, source: &str, is_whole: bool) -> Result<f64, String> {
        let first_group =
            |found: regex::Captures<'_>| found.iter().skip(1).flatten().next().map_or("", |group| &text[group.range()]);
        let matches: Vec<&str> = regex.captures_iter(text).map(first_group).collect();
        let chosen = match (self.table.take, matches.as_slice()) {
            (_, []) => return Err(format!("`{regex}` matches nothing in {source}")),
            (Some(Take::First), [one, ..]) | (Some(Take::Last), [.., one]) | (None, [one]) => std::slice::from_ref(one),
            (None, all) => {
                return Err(format!("`{regex}` matches {} times in {source}; choose with `take`", all.len()));
            }
            (_, _) if !is_whole => {
                return Err(format!("{source} is too long to keep whole, so not every match can be seen"));
            }
            (_, all) => all,
        };
        Ok(fold(self.table.take, &chosen.iter().map(|text| number::parse(text)).collect::<Result<Vec<_>, _>>()?))
    }
}

/// Combines `values`, which must not be empty, into one.
pub fn fold(how: Option<Take>, values: &[f64]) -> f64 {
    match how {
        None | Some(Take::First) => values[0],
        Some(Take::Last) => values[values.len() - 1],
        Some(Take::Min) => values.iter().copied().fold(f64::INFINITY, f64::min),
        Some(Take::Max) => values.iter().copied().fold(f64::NEG_INFINITY, f64::max),
        Some(Take::Sum) => values.iter().sum(),
        Some(Take::Mean) => values.iter().sum::<f64>() / values.len() as f64,
    }
}

/// Reads a number from the last JSON object in `text`. `path` is a key, or keys and indices joined by dots.
fn read_json(text: &str, path: &str, source: &str) -> Result<f64, String> {
    let text = number::replace_bare_nan(text);
    let (mut last, mut rest) = (None, &*text);
    while let Some(start) = rest.find('{') {
        let mut values = serde_json::Deserializer::from_str(&rest[start..]).into_iter::<Json>();
        let object = values.next().and_then(Result::ok);
        rest = &rest[start + if object.is_some() { values.byte_offset() } else { 1 }..];
        last = object.or(last);
    }
    let object = last.ok_or_else(|| format!("there is no JSON object in {source}"))?;
    let nested = || {
        path.split('.').try_fold(&object, |value, key| value.get(key).or_else(|| value.get(key.parse::<usize>().ok()?)))
    };
    match object.get(path).or_else(nested) {
        Some(Json::Number(number)) => number::parse(&number.to_string()),
        Some(Json::String(text)) => number::parse(text),
        Some(Json::Bool(flag)) => Ok(f64::from(*flag)),
        Some(_) => Err(format!("`{path}` in {source} is not a finite number")),
        None => Err(format!("the last JSON object in {source} has no `{path}`")),
    }
}

/// A file's inode and change time. Comparing it before and after a sample shows whether the program wrote the file, so
/// that an earlier sample's file isn't read as a new result.
#[derive(Debug, PartialEq)]
pub struct FileStamp {
    inode: u64,
    seconds: i64,
    nanoseconds: i64,
}

impl FileStamp {
    /// Returns `None` if there is no such file, or if its file system keeps only whole seconds.
    pub fn of(path: &Path) -> Option<Self> {
        let file = path.metadata().ok().filter(|file| file.is_file() && file.ctime_nsec() != 0)?;
        Some(Self { inode: file.ino(), seconds: file.ctime(), nanoseconds: file.ctime_nsec() })
    }

    /// Takes the stamp, and waits until any further write is certain to change it. File times advance in ticks of up to
    /// 10 ms, so a write within the same tick as the last one would go unnoticed.
    pub fn before_write(path: &Path) -> Option<Self> {
        const TICK: Duration = Duration::from_millis(11);
        let stamp = Self::of(path)?;
        let changed = UNIX_EPOCH + Duration::new(u64::try_from(stamp.seconds).ok()?, stamp.nanoseconds as u32);
        std::thread::sleep(TICK.saturating_sub(changed.elapsed().unwrap_or_default()));
        Some(stamp)
    }
}
