//! Renders a point's templates into the commands and files of one copy of the program.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use indexmap::IndexMap;

use super::table::{CommandLine, CommandTable, InlineFile, ServiceTable, arguments};
use crate::config::document::{Node, ShortOr, Word, read_text};
use crate::config::experiment::{Case, SERVICE_VARIABLES, SERVICES, ServiceAddress};
use crate::config::expr::{Names, Scope, Template, root_name};
use crate::host::{Program, disk};
use crate::model::{Error, Key, Result, Value, limits};

/// The names that tell a command about its launch.
pub const LAUNCH_VARIABLES: [&str; 4] = ["rank", "sample", "build_dir", "sample_dir"];
/// All the names that the command's templates can use besides the parameters.
pub const VARIABLES: [&str; 5] = ["rank", "sample", "build_dir", "sample_dir", SERVICES];
pub const BUILD_DIR: &str = "<build_dir>";
const SAMPLE_DIR: &str = "<sample_dir>";

/// The values of [`VARIABLES`].
#[derive(Debug, Clone, Copy)]
pub struct LaunchVariables<'a> {
    pub rank: usize,
    pub sample: u32,
    pub build_dir: &'a Path,
    pub sample_dir: &'a Path,
    /// Those of the point's services, in order. Without them, the services get placeholders.
    pub addresses: Option<&'a [ServiceAddress]>,
}

impl LaunchVariables<'static> {
    /// Fixed values for a measurement's identity, which must not depend on the sample or on the run's folder.
    pub fn placeholders() -> Self {
        Self { rank: 0, sample: 0, build_dir: Path::new(BUILD_DIR), sample_dir: Path::new(SAMPLE_DIR), addresses: None }
    }
}

/// A point's settings, rendered for one copy in one sample.
pub struct RenderedCommand {
    pub table: CommandTable,
    pub scope: Scope,
    pub cwd: PathBuf,
    pub files: Vec<RenderedFile>,
    /// The text of the templates that use `rank` or `sample`. It goes into the identity, because one rendering doesn't
    /// show all that they can produce.
    pub varying_templates: Vec<String>,
    pub uses_sample_dir: bool,
    pub services: Vec<RenderedService>,
}

/// The path and content of one of the `files`.
type RenderedFile = (PathBuf, String);

/// The settings of one of a point's services.
pub struct RenderedService {
    pub name: String,
    pub table: ServiceTable,
    cwd: PathBuf,
    pub files: Vec<RenderedFile>,
    templates: Vec<Template>,
}

fn uses(template: &Template, name: &str) -> bool {
    template.paths().iter().any(|path| root_name(path) == name)
}

fn program(command: &CommandLine, env: &IndexMap<String, Word>, cwd: &Path) -> Program {
    let env = env.iter().map(|(name, value)| (name.clone(), value.0.clone())).collect();
    Program { env, ..Program::new(arguments(command), cwd) }
}

/// The key, message and remedy of a mistake in a table.
type Mistake = (&'static str, String, &'static str);

/// Checks the keys that the command and a service have in common. The first of `commands` must be the main one.
fn find_mistake(
    commands: &[(&'static str, CommandLine)],
    has_run_and_shell: bool,
    env: &IndexMap<String, Word>,
) -> Option<Mistake> {
    if commands.first().is_none_or(|(key, _)| *key != "run") {
        let help = "give `run = [\"./program\", \"argument\"]` or `shell = \"…\"`";
        Some(("run", "there is no command".into(), help))
    } else if has_run_and_shell {
        Some(("shell", "there is both `run` and `shell`".into(), "keep one"))
    } else if let Some((key, _)) = commands.iter().find(|(_, command)| arguments(command).is_empty()) {
        Some((key, "this command is empty".into(), "start it with the program's name"))
    } else {
        let name = env.keys().find(|name| name.is_empty() || name.contains(['=', '\0']))?;
        Some(("env", format!("`{name}` can't be a variable's name"), "write `env = { NAME = \"value\" }`"))
    }
}

impl RenderedService {
    pub fn program(&self, command: &CommandLine) -> Program {
        program(command, &self.table.env, &self.cwd)
    }

    /// Whether any of its templates reads `name`.
    pub fn uses(&self, name: &str) -> bool {
        self.templates.iter().any(|template| uses(template, name))
    }

    /// Whether its templates may read the address of the service `other`. With a computed name, they may read any.
    pub fn reads_service(&self, other: &str) -> bool {
        let paths = self.templates.iter().flat_map(Template::paths).filter(|path| root_name(path) == SERVICES);
        paths.map(|path| path.split('.').nth(1)).any(|name| name.is_none_or(|name| name == other))
    }

    /// A hash of its settings, which must have been rendered with placeholders.
    pub fn identity(&self, case: &Case) -> Key {
        Key::of(&(&self.name, &self.table, disk::relative(&self.cwd, case.folder()), &self.files))
    }

    fn check(&self, case: &Case) -> Result<()> {
        let table = &self.table;
        let is_unusable = |line: &String| line.trim().is_empty() || line.contains('\n');
        let line = table.ready.line.as_ref().filter(|line| is_unusable(line)).map(|_| {
            ("ready.line", "this must be a part of one line".into(), "give some words that the service prints")
        });
        let has_both = table.run.is_some() && table.shell.is_some();
        let mistake = find_mistake(&Vec::from_iter(table.commands()), has_both, &table.env).or(line);
        mistake.map_or(Ok(()), |(key, message, help)| {
            Err(case.error_at(&format!("{SERVICES}.{}.{key}", self.name), Error::input(message).help(help)))
        })
    }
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
        static NAMES: LazyLock<Names> = LazyLock::new(|| LAUNCH_VARIABLES.map(String::from).into());
        let folder = |path: &Path| Value::from(&*path.to_string_lossy());
        let LaunchVariables { rank, sample, build_dir, sample_dir, addresses } = variables;
        let addresses = addresses.map_or_else(|| case.placeholder_addresses(), Vec::from);
        let values = [rank.into(), Value::Int(sample.into()), folder(build_dir), folder(sample_dir)];
        let scope_for = |own| case.scope_with_services(&NAMES, &values, &addresses, own);
        let (scope, tree) = (scope_for(None), case.backend_table());
        let mut table: CommandTable = case.render_with_services(&NAMES, &values, &addresses)?.parse()?;
        let (files, templates) = self.render_files(case, tree, &table.files, &scope, &VARIABLES, sample_dir)?;
        let mut services = Vec::new();
        for (((name, mut table), (_, tree)), address) in table.services.drain(..).zip(case.services()).zip(&addresses) {
            let scope = scope_for(Some(address));
            let (files, templates) =
                self.render_files(case, tree, &table.files, &scope, &SERVICE_VARIABLES, &address.folder)?;
            table.env.sort_keys();
            let cwd = table.cwd.as_deref().unwrap_or(case.folder()).to_owned();
            services.push(RenderedService { name, table, cwd, files, templates });
        }
        let varying = templates.iter().filter(|template| uses(template, "rank") || uses(template, "sample"));
        let varying_templates = varying.map(|template| template.text().into()).collect();
        let uses_sample_dir = !files.is_empty() || templates.iter().any(|template| uses(template, "sample_dir"));
        let cwd = table.cwd.as_deref().unwrap_or(case.folder()).to_owned();
        Ok(RenderedCommand { table, scope, cwd, files, varying_templates, uses_sample_dir, services })
    }

    /// Renders the `files` of the table `tree` into paths under `folder` and their contents. Also returns all the
    /// templates of the table and of those files, which may use `variables`.
    fn render_files(
        &mut self,
        case: &Case,
        tree: &Node,
        files: &IndexMap<String, ShortOr<String, InlineFile>>,
        scope: &Scope,
        variables: &[&str],
        folder: &Path,
    ) -> Result<(Vec<RenderedFile>, Vec<Template>)> {
        let mut templates: Vec<Template> = tree.templates().into_iter().map(|(template, _)| template.clone()).collect();
        let mut rendered = Vec::new();
        for (name, content) in files {
            let node = tree.nearest("files").get(name).unwrap_or(tree);
            let file = self.render_file(case, (name, content), node, scope, variables, &mut templates);
            let (name, text) = file.map_err(|error| error.at(&node.origin))?;
            rendered.push((folder.join(name), text));
        }
        Ok((rendered, templates))
    }

    /// Renders the name and content of one entry of `files`, and adds the templates that it used to `used`.
    fn render_file(
        &mut self,
        case: &Case,
        (name, content): (&str, &ShortOr<String, InlineFile>),
        node: &Node,
        scope: &Scope,
        variables: &[&str],
        used: &mut Vec<Template>,
    ) -> Result<(String, String)> {
        let parse_checked = |text: &str| {
            let template = Template::parse(text)?;
            case.experiment.known_names().with(variables).check(template.paths()).map(|()| template)
        };
        if !self.file_names.contains_key(name) {
            self.file_names.insert(name.into(), parse_checked(name)?);
        }
        used.push(self.file_names[name].clone());
        let name = self.file_names[name].render(scope)?;
        let relative = match content {
            ShortOr::Long(inline) => return Ok((name, inline.text.0.clone())),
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
        program(command, &self.table.env, &self.cwd)
    }

    /// Checks the rules that parsing can't, such as keys that exclude each other.
    pub fn check(&self, case: &Case) -> Result<()> {
        let table = &self.table;
        let reject = |key: &str, message: &str, help: &str| Err(case.error_at(key, Error::input(message).help(help)));
        let has_both = table.run.is_some() && table.shell.is_some();
        if let Some((key, message, help)) = find_mistake(&Vec::from_iter(table.commands()), has_both, &table.env) {
            return reject(key, &message, help);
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
        let build = case.backend_table().get("build").map(Node::templates).unwrap_or_default();
        if case.get(SERVICES).is_none() && build.iter().any(|(template, _)| uses(template, SERVICES)) {
            let help = "to load data into a service, give the service a `setup`";
            return reject("build", "no service is running yet when `build` runs", help);
        }
        self.services.iter().try_for_each(|service| service.check(case))
    }
}
