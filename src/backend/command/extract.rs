//! Reads the metrics that `[metrics]` declares from a program's output or files.

use std::borrow::Cow;
use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use regex::{Captures, Match, Regex, RegexBuilder};

use super::json;
use super::render::{RenderedCommand, VARIABLES};
use super::values::{MetricValue, PrintedValue, ValueReader, failure, unit_group};
use crate::backend::SampleError;
use crate::config::document::Node;
use crate::config::experiment::{Case, Experiment, MetricTable, Take};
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
        let file = table
            .file_size
            .as_deref()
            .or(table.file_hash.as_deref())
            .or(table.from.as_deref().filter(|from| !["stdout", "stderr"].contains(from)));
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

    /// Whether the regex has a group for the unit, besides one for the value.
    pub fn has_unit_group(&self) -> bool {
        self.regex
            .as_ref()
            .is_some_and(|regex| regex.captures_len() > 2 && regex.capture_names().any(|it| it == Some("unit")))
    }

    /// Reads one copy's value. `path` is the result of [`Self::path`].
    pub fn read(
        &self,
        output: &ProcessOutput,
        path: Option<&Path>,
        experiment: &Experiment,
        reader: &mut ValueReader,
    ) -> Result<MetricValue, SampleError> {
        let fail = |cause: String| failure(&experiment.layout, &self.name, cause);
        let from_file;
        let (capture, source): (&Capture, Cow<'_, str>) = match (path, self.table.from.as_deref()) {
            (Some(path), _) => {
                let unreadable = |error| fail(format!("can't read {}: {error}", path.display()));
                if self.table.file_hash.is_some() {
                    return Ok(MetricValue::Text(hash_file(path).map_err(unreadable)?));
                }
                if self.table.file_size.is_some() {
                    let text = regular_file(path).map_err(unreadable)?.len().to_string();
                    let size = PrintedValue { text, stated_unit: Some("B".into()), ..PrintedValue::default() };
                    return reader.read(experiment, &self.name, &self.table, &size);
                }
                from_file = Capture::of_file(path).map_err(unreadable)?;
                (&from_file, path.to_string_lossy())
            }
            (None, Some("stderr")) => (&output.stderr, "stderr".into()),
            (None, _) => (&output.stdout, "stdout".into()),
        };
        let text = capture.text();
        let text = number::strip_escapes(&text);
        let printed = match &self.regex {
            Some(regex) => {
                let matches = self.choose_matches(regex, &text, &source, capture.is_complete()).map_err(fail)?;
                matches.iter().map(|found| self.printed_value(found, &text, reader)).collect()
            }
            None => vec![json::read(&text, self.table.json.as_deref().unwrap_or_default(), &source).map_err(fail)?],
        };
        let values = printed.iter().map(|printed| reader.read(experiment, &self.name, &self.table, printed));
        Ok(MetricValue::fold(self.table.take, &values.collect::<Result<Vec<_>, _>>()?))
    }

    /// The matches that `take` asks for.
    fn choose_matches<'t>(
        &self,
        regex: &Regex,
        text: &'t str,
        source: &str,
        is_whole: bool,
    ) -> Result<Vec<Captures<'t>>, String> {
        let mut matches: Vec<_> = regex.captures_iter(text).collect();
        match (self.table.take, matches.len()) {
            (_, 0) => Err(format!("`{regex}` matches nothing in {source}")),
            (Some(Take::First), _) | (None, 1) => Ok(vec![matches.swap_remove(0)]),
            (Some(Take::Last), count) => Ok(matches.split_off(count - 1)),
            (None, count) => Err(format!("`{regex}` matches {count} times in {source}; choose with `take`")),
            _ if !is_whole => Err(format!("{source} is too long to keep whole, so not every match can be seen")),
            _ => Ok(matches),
        }
    }

    /// The value in the first group that took part in a match, with the unit in the group `unit`.
    fn printed_value(&self, found: &Captures<'_>, text: &str, reader: &mut ValueReader) -> PrintedValue {
        let unit = unit_group(found, "unit").filter(|_| self.has_unit_group() && !self.table.is_text());
        let mut groups = found.iter().skip(1).flatten().filter(|group| Some(*group) != unit);
        let Some(value) = groups.next() else { return PrintedValue::default() };
        let is_within =
            |group: &Match<'_>, outer: Match<'_>| outer.start() <= group.start() && group.end() <= outer.end();
        let is_ignored =
            |group: &Match<'_>| !group.is_empty() && ![value].into_iter().chain(unit).any(|it| is_within(group, it));
        if groups.any(|group| is_ignored(&group)) {
            reader.warnings.insert(format!(
                "metric `{}` is its regex's first group, and the other groups are ignored; write `(?<unit>…)` for a unit, \
                 or `(?:…)` for a group that only matches",
                self.name
            ));
        }
        PrintedValue::of_group(text, found.get_match(), value, unit)
    }
}

/// The size of a folder says nothing about its content, and reading a pipe could block for ever.
fn regular_file(path: &Path) -> io::Result<Metadata> {
    Some(path.metadata()?).filter(Metadata::is_file).ok_or_else(|| io::Error::other("it is not a regular file"))
}

fn hash_file(path: &Path) -> io::Result<String> {
    regular_file(path)?;
    Ok(blake3::Hasher::new().update_reader(File::open(path)?)?.finalize().to_string())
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
        Self::exact(path).filter(|stamp| stamp.nanoseconds != 0)
    }

    /// The stamp of a file on any file system.
    pub fn exact(path: &Path) -> Option<Self> {
        let file = path.metadata().ok().filter(Metadata::is_file)?;
        Some(Self { inode: file.ino(), seconds: file.ctime(), nanoseconds: file.ctime_nsec() })
    }

    /// Takes the stamp, and waits until any further write is certain to change it. File times advance in ticks of up to
    /// 10 ms, so a write within the same tick as the last one would go unnoticed.
    pub fn before_write(path: &Path) -> Option<Self> {
        Self::of(path).and_then(|_| Self::settled(path))
    }

    /// Like [`before_write`](Self::before_write), and waits up to 2 s on a file system that keeps whole seconds.
    pub fn settled(path: &Path) -> Option<Self> {
        let stamp = Self::exact(path)?;
        let tick = Duration::from_millis(if stamp.nanoseconds == 0 { 2_011 } else { 11 });
        let changed = UNIX_EPOCH + Duration::new(u64::try_from(stamp.seconds).ok()?, stamp.nanoseconds as u32);
        std::thread::sleep(tick.saturating_sub(changed.elapsed().unwrap_or_default()));
        Some(stamp)
    }
}
