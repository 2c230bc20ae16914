//! Turns a point's settings into the programs and files of one copy.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use super::table::{Script, Table, arguments};
use crate::config::document::{Node, ShortOr, read_text};
use crate::config::experiment::Case;
use crate::config::expr::{Names, Scope, Template, root};
use crate::host::Program;
use crate::model::{Error, Result, Value, limits};

pub const VARIABLES: [&str; 4] = ["rank", "sample", "build_dir", "sample_dir"];
pub const BUILD_DIR: &str = "<build_dir>";
pub const SAMPLE_DIR: &str = "<sample_dir>";

/// The values of [`VARIABLES`].
#[derive(Debug, Clone, Copy)]
pub struct Place<'a> {
    pub rank: usize,
    pub sample: u32,
    pub build_dir: &'a Path,
    pub sample_dir: &'a Path,
}

impl Place<'static> {
    /// Stands for every place, in a measurement's identity.
    pub fn anywhere() -> Self {
        Self { rank: 0, sample: 0, build_dir: Path::new(BUILD_DIR), sample_dir: Path::new(SAMPLE_DIR) }
    }
}

pub struct Rendered {
    pub table: Table,
    pub scope: Scope,
    pub cwd: PathBuf,
    /// Each with its content.
    pub files: Vec<(PathBuf, String)>,
    /// The templates that read `rank` or `sample`, which one rendering doesn't capture.
    pub varying: Vec<String>,
    pub uses_sample_dir: bool,
}

/// Renders settings, reading each template file once.
#[derive(Default)]
pub struct Renderer {
    from_files: HashMap<PathBuf, Template>,
    names: HashMap<String, Template>,
}

impl Renderer {
    pub fn template_files(&self) -> impl Iterator<Item = &PathBuf> {
        self.from_files.keys()
    }

    pub fn render(&mut self, case: &Case, place: Place<'_>) -> Result<Rendered> {
        static NAMES: LazyLock<Names> = LazyLock::new(|| VARIABLES.map(String::from).into());
        let folder = |path: &Path| Value::from(&*path.to_string_lossy());
        let values =
            [place.rank.into(), Value::Int(place.sample.into()), folder(place.build_dir), folder(place.sample_dir)];
        let scope = case.scope_over(&NAMES, &values);
        let tree = case.backend_table();
        let table: Table = case.render(&scope)?.parse()?;
        let mut templates: Vec<Template> = tree.templates().into_iter().map(|(template, _)| template.clone()).collect();
        let mut files = Vec::new();
        for (name, content) in &table.files {
            let node = tree.nearest("files").get(name).unwrap_or(&tree);
            let file =
                self.file(case, name, content, node, &scope, &mut templates).map_err(|error| error.at(&node.origin))?;
            files.push((place.sample_dir.join(file.0), file.1));
        }
        let reads =
            |template: &Template, names: &[&str]| template.paths().iter().any(|path| names.contains(&root(path)));
        Ok(Rendered {
            cwd: table.cwd.as_deref().unwrap_or(case.folder()).to_owned(),
            varying: templates
                .iter()
                .filter(|template| reads(template, &["rank", "sample"]))
                .map(|template| template.text().into())
                .collect(),
            uses_sample_dir: !files.is_empty() || templates.iter().any(|template| reads(template, &["sample_dir"])),
            table,
            scope,
            files,
        })
    }

    fn file(
        &mut self,
        case: &Case,
        name: &str,
        content: &ShortOr<String, super::table::InlineFile>,
        node: &Node,
        scope: &Scope,
        used: &mut Vec<Template>,
    ) -> Result<(String, String)> {
        let checked = |text: &str| {
            let template = Template::parse(text)?;
            case.experiment.vocabulary().with(VARIABLES).check(template.paths()).map(|()| template)
        };
        if !self.names.contains_key(name) {
            self.names.insert(name.into(), checked(name)?);
        }
        used.push(self.names[name].clone());
        let name = self.names[name].render(scope)?;
        let written = match content {
            ShortOr::Long(inline) => return Ok((name, inline.text.clone())),
            ShortOr::Short(written) => written,
        };
        let path = node.origin.source.folder.join(written);
        if !self.from_files.contains_key(&path) {
            let text = read_text(&path, limits::FILE_BYTES)
                .map_err(|error| error.help("give a template's path, or the content as `{ text = \"…\" }`"))?;
            self.from_files.insert(path.clone(), checked(&text).map_err(|error| error.within(written))?);
        }
        used.push(self.from_files[&path].clone());
        Ok((name, self.from_files[&path].render(scope).map_err(|error| case.blame(error.within(written)))?))
    }
}

impl Rendered {
    pub fn program(&self, script: &Script) -> Program {
        let env = self.table.env.iter().map(|(name, value)| (name.clone(), value.0.clone())).collect();
        Program { env, ..Program::new(arguments(script), &self.cwd) }
    }

    /// Finds what the types can't rule out.
    pub fn check(&self, case: &Case) -> Result<Script> {
        let table = &self.table;
        let refuse = |key: &str, message: &str, help: &str| Err(case.error_at(key, Error::input(message).help(help)));
        let Some(main) = table.main_script() else {
            return refuse(
                "run",
                "there is no command",
                "give `run = [\"./program\", \"argument\"]` or `shell = \"…\"`",
            );
        };
        if table.run.is_some() && table.shell.is_some() {
            return refuse("shell", "there is both `run` and `shell`", "keep one");
        }
        for (key, script) in [
            ("run", Some(&main)),
            ("build", table.build.as_ref()),
            ("setup", table.setup.as_ref()),
            ("teardown", table.teardown.as_ref()),
        ] {
            if script.is_some_and(|script| arguments(script).is_empty()) {
                return refuse(key, "this command is empty", "start it with the program's name");
            }
        }
        if table.copies() > limits::PROCS {
            return refuse(
                "procs",
                &format!("`procs` is limited to {}", limits::PROCS),
                "use `ranks` to span several nodes",
            );
        }
        if table.ranks.is_some() && (table.procs.is_some() || table.ready.is_some()) {
            return refuse(
                "ranks",
                "`ranks` goes with neither `procs` nor `ready`",
                "the launcher starts the copies; remove the other key",
            );
        }
        if table.copies() > 1 && table.table.is_some() {
            return refuse("table", "`table` reads one process's output", "remove `procs`");
        }
        if let Some(name) = table.env.keys().find(|name| name.is_empty() || name.contains(['=', '\0'])) {
            return refuse(
                "env",
                &format!("`{name}` can't be a variable's name"),
                "write `env = { NAME = \"value\" }`",
            );
        }
        Ok(main)
    }
}
