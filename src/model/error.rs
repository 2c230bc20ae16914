//! The crate's error type. An error has a cause, a message, and optionally a location in a file and a remedy.

use std::fmt;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The kind of an error, which decides the exit code.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub enum Cause {
    /// A file or an argument is invalid.
    Input,
    /// The machine lacks something, or results could not be written.
    Machine,
    /// Nothing is broken, but the command's answer is negative, as when there is no tuned setting to look up.
    Negative,
    /// A signal asked the run to stop.
    Interrupted,
}

/// A text that settings were read from: a file, a command-line flag or an environment variable.
#[derive(Debug)]
pub struct SourceText {
    pub name: String,
    pub text: String,
    /// The folder against which relative paths in the text are resolved.
    pub folder: PathBuf,
}

/// A range of bytes in a [`SourceText`].
#[derive(Debug, Clone)]
pub struct Origin {
    pub source: Arc<SourceText>,
    pub span: Range<usize>,
}

/// An error with a message for the user. [`report`](Self::report) formats it in full.
#[derive(Debug, Clone)]
pub struct Error(Box<Details>);

#[derive(Debug, Clone)]
struct Details {
    cause: Cause,
    message: String,
    help: Option<String>,
    origin: Option<Origin>,
    /// The name that an expression used and that doesn't exist there, if that is the error.
    unknown_name: Option<String>,
    /// The name of any kind that doesn't exist, if that is the error.
    unknown: Option<String>,
}

impl Error {
    pub(crate) fn new(cause: Cause, message: impl fmt::Display) -> Self {
        Self(Box::new(Details {
            cause,
            message: message.to_string(),
            help: None,
            origin: None,
            unknown_name: None,
            unknown: None,
        }))
    }

    /// An error in a file or an argument.
    pub fn input(message: impl fmt::Display) -> Self {
        Self::new(Cause::Input, message)
    }

    /// An error caused by the machine, such as a missing tool or a full disk.
    pub fn machine(message: impl fmt::Display) -> Self {
        Self::new(Cause::Machine, message)
    }

    pub(crate) fn negative(message: impl fmt::Display) -> Self {
        Self::new(Cause::Negative, message)
    }

    pub(crate) fn interrupted() -> Self {
        Self::new(Cause::Interrupted, "interrupted")
    }

    pub(crate) fn unreadable(path: &Path, error: impl fmt::Display) -> Self {
        Self::input(format!("can't read {}: {error}", path.display()))
    }

    pub(crate) fn unwritable(path: &Path, error: impl fmt::Display) -> Self {
        Self::machine(format!("can't write {}: {error}", path.display()))
    }

    /// The error for a file whose format version is later than this runner supports.
    pub(crate) fn newer_format(path: &Path, kind: &str, version: u32, known: u32) -> Self {
        Self::input(format!("{} has {kind} format {version}, and this runner reads up to {known}", path.display()))
            .help("it was written by a newer version: upgrade runner")
    }

    /// The error for an unknown name. Its remedy suggests the most similar known name, or lists them all.
    pub(crate) fn unknown_name<S: AsRef<str>>(kind: &str, name: &str, known: impl IntoIterator<Item = S>) -> Self {
        let known: Vec<S> = known.into_iter().collect();
        let known: Vec<&str> = known.iter().map(AsRef::as_ref).collect();
        let mut error = Self::input(format!("unknown {kind} `{name}`"));
        error.0.unknown_name = (kind == "name").then(|| name.into());
        error.0.unknown = Some(name.into());
        match most_similar(name, &known) {
            Some(similar) => error.help(format!("did you mean `{similar}`?")),
            None if known.is_empty() => error.help(format!("no {kind} is defined here")),
            None => error.help(format!("use one of: {}", known.join(", "))),
        }
    }

    /// The name, if this is the error for an unknown one.
    pub(crate) fn unknown(&self) -> Option<&str> {
        self.0.unknown.as_deref()
    }

    /// Rewords the error for an unknown name if the name is one of `metrics`, used where nothing is measured yet.
    #[must_use]
    pub(crate) fn explain_metric<'a>(mut self, mut metrics: impl Iterator<Item = &'a str>) -> Self {
        let Some(name) = self.0.unknown_name.take().filter(|name| metrics.any(|metric| metric == name)) else {
            return self;
        };
        self.0.message = format!("`{name}` is a metric, and has no value until a point is measured");
        self.help("metrics can be used in [checks], in [claims], in a metric's `expr` and in `runner show --where`")
    }

    /// Sets the remedy, which tells the user what to do.
    #[must_use]
    pub fn help(mut self, help: impl fmt::Display) -> Self {
        self.0.help = Some(help.to_string());
        self
    }

    /// Replaces some words of the remedy, if it has them.
    #[must_use]
    #[cfg(feature = "cli")]
    pub(crate) fn replace_in_help(mut self, from: &str, to: &str) -> Self {
        self.0.help = self.0.help.take().map(|help| help.replace(from, to));
        self
    }

    /// Sets the error's location, unless it has one already. The location that was set first is the more precise.
    #[must_use]
    pub(crate) fn at(mut self, origin: &Origin) -> Self {
        self.0.origin.get_or_insert_with(|| origin.clone());
        self
    }

    /// Prefixes the message with `context`.
    #[must_use]
    pub(crate) fn with_context(mut self, context: impl fmt::Display) -> Self {
        self.0.message = format!("{context}: {}", self.0.message);
        self
    }

    pub fn cause(&self) -> Cause {
        self.0.cause
    }

    /// Formats the message, the source line and the remedy in the style of a compiler's diagnostic.
    pub fn report(&self, colour: bool) -> String {
        let mut group = Group::with_title(Level::ERROR.primary_title(&self.0.message));
        if let Some(Origin { source, span }) = &self.0.origin {
            let span = source.text.floor_char_boundary(span.start)..source.text.floor_char_boundary(span.end);
            let marked = AnnotationKind::Primary.span(span);
            group = group.element(Snippet::source(&source.text).path(&source.name).annotation(marked));
        }
        if let Some(help) = &self.0.help {
            group = group.element(Level::HELP.message(help));
        }
        let renderer = if colour { Renderer::styled() } else { Renderer::plain() };
        renderer.render(&[group])
    }
}

/// Finds the known name that `name` is most likely a misspelling or an abbreviation of.
fn most_similar<'a>(name: &str, known: &[&'a str]) -> Option<&'a str> {
    let name = name.to_lowercase();
    let max_distance = (name.chars().count() / 3).max(1);
    known
        .iter()
        // Long names are skipped, because the edit distance costs time and memory in proportion to both lengths.
        .filter(|candidate| name.len().max(candidate.len()) <= 200)
        .map(|candidate| (strsim::damerau_levenshtein(&name, &candidate.to_lowercase()), *candidate))
        .filter(|(distance, candidate)| *distance <= max_distance || (name.len() >= 3 && candidate.starts_with(&name)))
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, candidate)| candidate)
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)?;
        self.0.help.as_ref().map_or(Ok(()), |help| write!(f, "; {help}"))
    }
}

impl std::error::Error for Error {}
