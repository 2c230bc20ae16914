//! Reads declared metrics out of what a program printed or wrote.

use std::borrow::Cow;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use regex::{Regex, RegexBuilder};
use serde_json::Value as Json;

use super::render::{Rendered, VARIABLES};
use crate::config::document::Node;
use crate::config::experiment::{Case, MetricTable, Take};
use crate::config::expr::Template;
use crate::host::{Capture, Output};
use crate::model::{Error, Result, number};

pub struct Extractor {
    pub name: String,
    pub table: MetricTable,
    node: Node,
    regex: Option<Regex>,
    /// The file to read or to measure.
    file: Option<Template>,
}

/// A pattern whose `^` and `$` match at each line.
pub fn line_regex(pattern: &str) -> Result<Regex> {
    RegexBuilder::new(pattern).multi_line(true).crlf(true).build().map_err(|error| {
        let text = error.to_string();
        let cause = text.lines().next_back().unwrap_or_default().trim_start_matches("error: ");
        Error::input(format!("invalid regex: {cause}")).help("in single quotes, backslashes stay as they are")
    })
}

impl Extractor {
    pub fn new(name: &str, table: MetricTable, node: &Node) -> Result<Self> {
        let regex = table
            .regex
            .as_deref()
            .map(line_regex)
            .transpose()
            .map_err(|error| error.at(&node.nearest("regex").origin))?;
        if regex.as_ref().is_some_and(|regex| regex.captures_len() < 2) {
            return Err(node
                .nearest("regex")
                .error("this regex has no group")
                .help("put parentheses round the number, as in 'took (\\S+) s'"));
        }
        let file =
            table.file_size.as_deref().or(table.from.as_deref().filter(|from| !["stdout", "stderr"].contains(from)));
        let file = file.map(Template::parse).transpose().map_err(|error| error.at(&node.origin))?;
        Ok(Self { name: name.into(), table, node: node.clone(), regex, file })
    }

    pub fn reads(&self, variable: &str) -> bool {
        self.file.as_ref().is_some_and(|file| file.paths().iter().any(|path| path == variable))
    }

    /// Whether all copies of a command yield the one value.
    pub fn is_shared(&self) -> bool {
        self.file.is_some() && !self.reads("rank")
    }

    pub fn check(&self, case: &Case, rendered: &Rendered) -> Result<()> {
        if rendered.table.copies() > 1 && self.table.combine.is_none() && !self.is_shared() {
            let error = self.node.error(format!(
                "metric `{}` has a value from each of {} processes",
                self.name,
                rendered.table.copies()
            ));
            return Err(error.help("say how to fold them, as in `combine = \"sum\"`"));
        }
        let Some(file) = &self.file else { return Ok(()) };
        case.experiment
            .vocabulary()
            .with(VARIABLES)
            .check(file.paths())
            .map_err(|error| error.at(&self.node.origin))?;
        self.path(rendered).map(drop).map_err(|error| case.blame(error))
    }

    pub fn path(&self, rendered: &Rendered) -> Result<Option<PathBuf>> {
        let written = self
            .file
            .as_ref()
            .map(|file| file.render(&rendered.scope))
            .transpose()
            .map_err(|error| error.at(&self.node.origin))?;
        Ok(written.map(|written| rendered.cwd.join(written)))
    }

    /// One copy's value, or why there is none.
    pub fn read(&self, output: &Output, path: Option<&Path>) -> Result<f64, String> {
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
        let text = number::without_colour(&text);
        match &self.regex {
            Some(regex) => self.read_matches(regex, &text, &source, capture.is_whole()),
            None => read_json(&text, self.table.json.as_deref().unwrap_or_default(), &source),
        }
    }

    fn read_matches(&self, regex: &Regex, text: &str, source: &str, is_whole: bool) -> Result<f64, String> {
        let first_group =
            |found: regex::Captures<'_>| found.iter().skip(1).flatten().next().map_or("", |group| &text[group.range()]);
        let matches: Vec<&str> = regex.captures_iter(text).map(first_group).collect();
        let chosen = match (self.table.take, matches.as_slice()) {
            (_, []) => return Err(format!("`{regex}` matches nothing in {source}")),
            (Some(Take::First), [first, ..]) | (Some(Take::Last), [.., first]) | (None, [first]) => {
                std::slice::from_ref(first)
            }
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

/// Folds at least one value.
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

fn read_json(text: &str, path: &str, source: &str) -> Result<f64, String> {
    let text = number::without_bare_nan(text);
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

/// Tells whether a file was written again, so that an old one isn't read as a new result.
#[derive(Debug, PartialEq)]
pub struct Stamp(u64, i64, i64);

impl Stamp {
    /// `None` where there is no file, or its clock is too coarse to tell.
    pub fn of(path: &Path) -> Option<Self> {
        let file = path.metadata().ok().filter(|file| file.is_file() && file.ctime_nsec() != 0)?;
        Some(Self(file.ino(), file.ctime(), file.ctime_nsec()))
    }

    /// The stamp, once the file's clock has ticked on, so that any write changes it.
    pub fn settled(path: &Path) -> Option<Self> {
        const TICK: Duration = Duration::from_millis(11);
        let stamp = Self::of(path)?;
        let changed = SystemTime::UNIX_EPOCH + Duration::new(u64::try_from(stamp.1).ok()?, stamp.2 as u32);
        std::thread::sleep(TICK.saturating_sub(changed.elapsed().unwrap_or_default()));
        Some(stamp)
    }
}
