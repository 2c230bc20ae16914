//! Renders a point's templates into the commands and files of one copy of the program.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use super::table::{CommandLine, CommandTable, InlineFile, arguments};
use crate::config::document::{Node, ShortOr, read_text};
use crate::config::experiment::Case;
use crate::config::expr::{Names, Scope, Template, root_name};
use crate::host::Program;
use crate::model::{Error, Result, Value, limits};

/// The names that this backend's templates can use besides the parameters.
pub const VARIABLES: [&str; 4] = ["rank", "sample", "build_dir", "sample_dir"];
pub const BUILD_DIR: &str = "<build_dir>";
const SAMPLE_DIR: &str = "<sample_dir>";

/// The values of [`VARIABLES`].
#[derive(Debug, Clone, Copy)]
pub struct LaunchVariables<'a> {
    pub rank: usize,
    pub sample: u32,
    pub build_dir: &'a Path,
    pub sample_dir: &'a Path,
}

impl LaunchVariables<'static> {
    /// Fixed values for a measurement's identity, which must not depend on the sample or on the run's folder.
    pub fn placeholders() -> Self {
        Self { rank: 0, sample: 0, build_dir: Path::new(BUILD_DIR), sample_dir: Path::new(SAMPLE_DIR) }
    }
}

/// A point's settings, rendered for one copy in one sample.
pub struct RenderedCommand {
    pub table: CommandTable,
    pub scope: Scope,
    pub cwd: PathBuf,
    /// The path and content of each of the `files`.
    pub files: Vec<(PathBuf, String)>,
    /// The text of the templates that use `rank` or `sample`. It goes into the identity, because one rendering doesn't
    /// show all that they can produce.
    pub varying_templates: Vec<String>,
    pub uses_sample_dir: bool,
}

/// Renders settings, and caches the templates under `files`.
#[derive(Default)]
pub struct CommandRenderer {
    file_contents: HashMap<PathBuf, Template>,
    file_names: HashMap<String, Template>,
}

impl CommandRenderer {
    pub fn template_files(&self) -> impl Iterator<Item = &PathBuf> {
        self.file_contents.keys()
    }

    pub fn render(&mut self, case: &Case, variables: LaunchVariables<'_>) -> Result<RenderedCommand> {
        static NAMES: LazyLock<Names> = LazyLock::new(|| VARIABLES.map(String::from).into());
        let folder = |path: &Path| Value::from(&*path.to_string_lossy());
        let LaunchVariables { rank, sample, build_dir, sample_dir } = variables;
        let values = [rank.into(), Value::Int(sample.into()), folder(build_dir), folder(sample_dir)];
        let scope = case.scope_with(&NAMES, &values);
        let tree = case.backend_table();
        let table: CommandTable = case.render(&scope)?.parse()?;
        let mut templates: Vec<Template> = tree.templates().into_iter().map(|(template, _)| template.clone()).collect();
        let mut files = Vec::new();
        for (name, content) in &table.files {
            let node = tree.nearest("files").get(name).unwrap_or(tree);
            let file = self.render_file(case, name, content, node, &scope, &mut templates);
            let (name, text) = file.map_err(|error| error.at(&node.origin))?;
            files.push((sample_dir.join(name), text));
        }
        let uses = |template: &Template, name: &str| template.paths().iter().any(|path| root_name(path) == name);
        let varying = templates.iter().filter(|template| uses(template, "rank") || uses(template, "sample"));
        let varying_templates = varying.map(|template| template.text().into()).collect();
        let uses_sample_dir = !files.is_empty() || templates.iter().any(|template| uses(template, "sample_dir"));
        let cwd = table.cwd.as_deref().unwrap_or(case.folder()).to_owned();
        Ok(RenderedCommand { table, scope, cwd, files, varying_templates, uses_sample_dir })
    }

    /// Renders the name and content of one entry of `files`, and adds the templates that it used to `used`.
    fn render_file(
        &mut self,
        case: &Case,
        name: &str,
        content: &ShortOr<String, InlineFile>,
        node: &Node,
        scope: &Scope,
        used: &mut Vec<Template>,
    ) -> Result<(String, String)> {
        let parse_checked = |text: &str| {
            let template = Template::parse(text)?;
            case.experiment.known_names().with(VARIABLES).check(template.paths()).map(|()| template)
        };
        if !self.file_names.contains_key(name) {
            self.file_names.insert(name.into(), parse_checked(name)?);
        }
        used.push(self.file_names[name].clone());
        let name = self.file_names[name].render(scope)?;
        let relative = match content {
            ShortOr::Long(inline) => return Ok((name, inline.text.clone())),
            ShortOr::Short(relative) => relative,
        };
        let path = node.origin.source.folder.join(relative);
        if !self.file_contents.contains_key(&path) {
            let text = read_text(&path, limits::FILE_BYTES)
                .map_err(|error| error.help("give a template's path, or the content as `{ text = \"…\" }`"))?;
            self.file_contents
                .insert(path.clone(), parse_checked(&text).map_err(|error| error.with_context(relative))?);
        }
        used.push(self.file_contents[&path].clone());
        Ok((
            name,
            self.file_contents[&path].render(scope).map_err(|error| case.label_error(error.with_context(relative)))?,
        ))
    }
}

impl RenderedCommand {
    pub fn program(&self, command: &CommandLine) -> Program {
        let env = self.table.env.iter().map(|(name, value)| (name.clone(), value.0.clone())).collect();
        Program { env, ..Program::new(arguments(command), &self.cwd) }
    }

    /// Checks the rules that parsing can't, such as keys that exclude each other. Returns the measured command.
    pub fn check(&self, case: &Case) -> Result<CommandLine> {
        let table = &self.table;
        let reject = |key: &str, message: &str, help: &str| Err(case.error_at(key, Error::input(message).help(help)));
        let Some(main) = table.main_command() else {
            let help = "give `run = [\"./program\", \"argument\"]` or `shell = \"…\"`";
            return reject("run", "there is no command", help);
        };
        if table.run.is_some() && table.shell.is_some() {
            return reject("shell", "there is both `run` and `shell`", "keep one");
        }
        if let Some((key, _)) = table.commands().find(|(_, command)| arguments(command).is_empty()) {
            return reject(key, "this command is empty", "start it with the program's name");
        }
        if table.copies() > limits::PROCS {
            let message = format!("`procs` is limited to {}", limits::PROCS);
            return reject("procs", &message, "use `ranks` to span several nodes");
        }
        if table.ranks.is_some() && (table.procs.is_some() || table.ready.is_some()) {
            let help = "the launcher starts the copies; remove the other key";
            return reject("ranks", "`ranks` goes with neither `procs` nor `ready`", help);
        }
        if table.copies() > 1 && table.table.is_some() {
            return reject("table", "`table` reads one process's output", "remove `procs`");
        }
        if let Some(name) = table.env.keys().find(|name| name.is_empty() || name.contains(['=', '\0'])) {
            let message = format!("`{name}` can't be a variable's name");
            return reject("env", &message, "write `env = { NAME = \"value\" }`");
        }
        Ok(main)
    }
}
