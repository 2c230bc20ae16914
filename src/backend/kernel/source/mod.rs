//! Turns a kernel's source into the text that is compiled. Its template is rendered, `headers` inlines its own headers,
//! and `macros` defines the parameters at the top, going by the names that `outline` and `declarations` have found.
//! Every compiler accepts such a text, and its hash covers all that it depends on.

mod declarations;
mod headers;
mod lexer;
#[cfg(feature = "engine")]
mod linkage;
mod macros;
mod outline;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use self::headers::{Headers, include_folders};
use self::lexer::{pattern, tokens};
#[cfg(feature = "engine")]
pub use self::linkage::{ExternalNames, external_names, with_conditions_unchanged};
use self::macros::Macros;
use self::outline::Outline;
use super::table::KernelTable;
use crate::backend::device::protocol::KernelLaunch;
use crate::config::experiment::Case;
use crate::config::expr::Template;
use crate::model::{Key, Result};

/// Matches a template statement, or `{{ … }}`. Its groups are the space after the braces and the text inside them.
static MARKUP: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\{%-?\s*(?:if|for|set|macro|raw)[\s(-]|\{\{-?( ?)([A-Za-z_(][^{};\n]*)\}\}"));

/// A template may render differently at every point, so the cache of expanded sources is cleared beyond this size.
const MAX_CACHED_EXPANSIONS: usize = 64;

/// A source file, and what it is to be compiled for.
pub struct SourceUse<'a> {
    pub path: &'a Path,
    /// The compiler's arguments, which give the include folders.
    pub flags: &'a [String],
    /// Parameters in the kernels' names are replaced by their values.
    pub launches: &'a mut [KernelLaunch],
    /// Whether this is the kernel that is measured, which must not redefine a parameter.
    pub is_candidate: bool,
}

pub struct PreparedSource<'a> {
    pub text: String,
    outline: &'a Outline,
}

impl PreparedSource<'_> {
    pub fn mentions(&self, name: &str) -> bool {
        self.outline.mentions(name)
    }

    /// The `__constant__` variables that are zero unless the host sets them.
    pub fn uninitialised_constants(&self) -> &[String] {
        &self.outline.uninitialised_constants
    }

    /// Whether a source is C++ whatever its file is called. Kernel Tuner's kernels for the CPU are.
    pub fn needs_cpp(&self) -> bool {
        self.outline.has_linkage && !self.mentions("__cplusplus")
    }
}

/// Prepares sources, reading each file only once.
#[derive(Default)]
pub struct SourceCache {
    headers: Headers,
    templates: HashMap<PathBuf, Template>,
    /// Sources with their headers inlined, by the rendered text, its path and the include folders.
    expanded: HashMap<Key, (String, Outline)>,
}

impl SourceCache {
    /// Every source and header that has been read, apart from a toolkit's.
    pub fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.headers.paths()
    }

    pub fn prepare(&mut self, case: &Case, table: &KernelTable, source: SourceUse<'_>) -> Result<PreparedSource<'_>> {
        let path = source.path;
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let text = self.headers.read(path)?;
        // The `template` key applies only to the measured kernel's source.
        let declared = table.template.filter(|_| path == &*table.source);
        let is_template = declared.unwrap_or_else(|| self.templates.contains_key(path) || has_markup(&text, case));
        if is_template && !self.templates.contains_key(path) {
            let template = Template::parse(&text)
                .and_then(|template| case.experiment.known_names().check(template.paths()).map(|()| template));
            self.templates.insert(path.into(), template.map_err(|error| error.with_context(&name))?);
        }
        let rendered = self.templates.get(path).filter(|_| is_template).map(|template| template.render(&case.scope()));
        let rendered = rendered.transpose().map_err(|error| case.label_error(error.with_context(&name)))?;
        let folders = include_folders(source.flags, case.folder());
        let (text, outline) = self.expand(rendered.as_deref().unwrap_or(&text), path, &folders)?;
        let mut macros = Macros::choose(case, table, outline, (source.flags, &*source.launches), is_template);
        if !source.is_candidate {
            macros.allow_redefinition();
        }
        source.launches.iter_mut().for_each(|launch| launch.name = macros.fill_name(case, &launch.name));
        Ok(PreparedSource { text: macros.apply(text, outline), outline })
    }

    fn expand(&mut self, text: &str, path: &Path, folders: &[PathBuf]) -> Result<&(String, Outline)> {
        let key = Key::of(&(Key::of_bytes(text.as_bytes()), path, folders));
        if !self.expanded.contains_key(&key) {
            let (whole, further_names) = self.headers.inline(text, path, folders)?;
            let outline = Outline::of(&whole, further_names);
            if self.expanded.len() > MAX_CACHED_EXPANSIONS {
                self.expanded.clear();
            }
            self.expanded.insert(key, (whole, outline));
        }
        Ok(&self.expanded[&key])
    }
}

/// Whether a source looks like a template. `{{ width }}` does, and a C initialiser such as `{{a, b}}` doesn't.
fn has_markup(text: &str, case: &Case) -> bool {
    MARKUP.captures_iter(text).any(|found| match found.get(2).map(|inner| inner.as_str()) {
        None => true,
        Some(inner) if inner.contains(',') && !inner.contains('(') => false,
        Some(inner) => !found[1].is_empty() || tokens(inner).any(|name| case.get(name).is_some()),
    })
}
