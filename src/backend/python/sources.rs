//! Finds the source files and the installed packages that a Python function depends on, by reading `import` statements.
//!
//! Planning must start no program, so this can't ask Python. It misses an import that is computed, or that needs a change
//! to `sys.path`. The worker warns of those.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use indexmap::IndexSet;
use regex::Regex;

use super::interpreter::{matching, site_folders};
use super::table::FunctionName;
use crate::host::{Program, allowlist, disk};

#[derive(Default)]
pub struct Dependencies {
    /// The functions' modules, and the user's modules that those import, directly or not.
    pub files: IndexSet<PathBuf>,
    /// The version of each installed package that one of `files` imports.
    pub packages: BTreeMap<String, String>,
    /// The folders in which the user's modules are looked for.
    roots: Vec<PathBuf>,
    sites: Vec<PathBuf>,
    /// The top-level names that have been looked for among the installed packages.
    looked_up: HashSet<String>,
}

impl Dependencies {
    pub fn find<'f>(program: &Program, functions: impl Iterator<Item = &'f FunctionName> + Clone) -> Self {
        let declared = program.env.iter().find(|(name, _)| name == "PYTHONPATH").map(|(_, list)| list.clone());
        let python_path = declared.or_else(|| std::env::var("PYTHONPATH").ok()).unwrap_or_default();
        let folders = functions.clone().filter_map(|function| function.folder.as_deref());
        let roots = folders.chain([""]).chain(python_path.split(':')).map(|it| disk::normalize(&program.cwd.join(it)));
        let sites = site_folders(program);
        let roots = roots.chain(sites.iter().flat_map(|site| editable_roots(site))).collect();
        let mut found = Self { roots, sites, ..Self::default() };
        for function in functions {
            if !found.import(&function.module) {
                let installed = found.sites.iter().flat_map(|site| module_files(site, &function.module).pop());
                found.files.extend(installed.take(1));
            }
        }
        let mut next = 0;
        while let Some(file) = found.files.get_index(next).cloned() {
            if !found.is_installed(&file) {
                found.follow_imports(&file);
            }
            next += 1;
        }
        found
    }

    pub fn is_installed(&self, file: &Path) -> bool {
        self.sites.iter().any(|site| file.starts_with(site))
    }

    fn follow_imports(&mut self, file: &Path) {
        for module in imported_names(&read(file)) {
            let name = module.trim_start_matches('.');
            match module.len() - name.len() {
                0 => _ = self.import(name),
                dots => self.files.extend(file.ancestors().nth(dots).into_iter().flat_map(|it| module_files(it, name))),
            }
        }
    }

    /// Adds a module by its absolute name, and returns whether it is one of the user's.
    fn import(&mut self, module: &str) -> bool {
        if let Some(files) = self.roots.iter().map(|root| module_files(root, module)).find(|files| !files.is_empty()) {
            self.files.extend(files);
            return true;
        }
        let top = module.split('.').next().unwrap_or(module);
        if self.looked_up.insert(top.into())
            && let Some(folder) = self.sites.iter().find_map(|site| distribution(site, top))
        {
            self.packages.extend(name_and_version(&folder));
            // A package that was built from a folder changes without a new version. `RECORD` has its files' hashes.
            if read(&folder.join("direct_url.json")).contains("\"dir_info\"") {
                self.files.insert(folder.join("RECORD"));
            }
        }
        false
    }
}

fn read(file: &Path) -> String {
    String::from_utf8_lossy(&std::fs::read(file).unwrap_or_default()).into_owned()
}

/// The files that run when a dotted name is imported from `root`: each package's `__init__.py`, and then the module.
fn module_files(root: &Path, module: &str) -> Vec<PathBuf> {
    let (mut folder, mut files) = (root.to_owned(), Vec::new());
    for part in module.split('.') {
        let candidates = [folder.join(part).join("__init__.py"), folder.join(format!("{part}.py"))];
        let source = candidates.into_iter().find(|file| allowlist::allows(file) && file.is_file());
        let extension = || [".so", ".*.so"].iter().find_map(|end| matching(&folder, &format!("{part}{end}")).pop());
        files.extend(source.or_else(extension));
        folder.push(part);
    }
    files
}

/// The dotted names that a source may import. `from a import b` gives `a.b`, whether or not `b` is a module.
fn imported_names(source: &str) -> Vec<String> {
    static COMMENT: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"#[^\n]*").expect("the pattern is valid"));
    static IMPORT: LazyLock<Regex> = LazyLock::new(|| {
        let statement = r"(?m)(?:^|[;:])[ \t]*(?:from[ \t]+([\w.]+)[ \t]+)?import[ \t]*(\([^)]*|[ \t*][^;\r\n]*)";
        Regex::new(statement).expect("the pattern is valid")
    });
    let source = COMMENT.replace_all(source.trim_start_matches('\u{feff}'), "").replace("\\\n", " ");
    let mut names = Vec::new();
    for found in IMPORT.captures_iter(&source) {
        let from = found.get(1).map_or("", |from| from.as_str());
        let separator = if from.is_empty() || from.ends_with('.') { "" } else { "." };
        for item in found[2].trim_start_matches('(').split(',').filter_map(|item| item.split_whitespace().next()) {
            let is_name = item.chars().all(|c| c.is_alphanumeric() || "_.".contains(c));
            names.push(if is_name { format!("{from}{separator}{item}") } else { from.into() });
        }
    }
    names.retain(|name| !name.trim_start_matches('.').is_empty());
    names
}

/// The folders that `pip install -e` has added, by a `.pth` file or by the mapping in setuptools' finder.
fn editable_roots(site: &Path) -> Vec<PathBuf> {
    let mut roots = Vec::new();
    for file in matching(site, "*.pth") {
        roots.extend(
            read(&file).lines().filter(|line| line.starts_with('/')).map(|line| PathBuf::from(line.trim_end())),
        );
    }
    for file in matching(site, "__editable__*finder.py") {
        let text = read(&file);
        let mapping = text.lines().find(|line| line.starts_with("MAPPING")).unwrap_or_default();
        let packages = mapping.split('\'').filter(|word| word.starts_with('/'));
        roots.extend(packages.filter_map(|package| Some(Path::new(package).parent()?.to_owned())));
    }
    roots
}

/// The `.dist-info` folder of the distribution that has installed a top-level package or module.
fn distribution(site: &Path, top: &str) -> Option<PathBuf> {
    if !site.join(top).is_dir() && module_files(site, top).is_empty() {
        return None;
    }
    let prefixes = ['/', '.'].map(|end| format!("{top}{end}"));
    let has_name = |folder: &&PathBuf| name_and_version(folder).is_some_and(|(name, _)| name.eq_ignore_ascii_case(top));
    let has_installed = |folder: &&PathBuf| {
        read(&folder.join("RECORD")).lines().any(|line| prefixes.iter().any(|prefix| line.starts_with(prefix)))
    };
    let folders = matching(site, "*.dist-info");
    folders.iter().find(has_name).or_else(|| folders.iter().find(has_installed)).cloned()
}

fn name_and_version(distribution: &Path) -> Option<(String, String)> {
    let (name, version) = distribution.file_stem()?.to_str()?.split_once('-')?;
    Some((name.to_lowercase(), version.to_owned()))
}
