//! Checks that imports in `src/` go one way, as `docs/architecture.md` describes.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use regex::Regex;

/// The top-level folders. Each may import only those before it.
const LAYERS: [&str; 10] =
    ["model", "math", "host", "config", "results", "backend", "engine", "workflow", "cli", "fuzzing"];
/// Each backend's module, and the only modules outside it that may import it.
const BACKENDS: [&str; 7] = ["command", "fft", "kernel", "mpi", "plugin", "python", "replay"];
const BACKEND_LISTS: [&str; 3] = ["registry", "dispatch", "survey"];
/// The root of the `runner-mpi` program, to which its `crate::` paths are relative.
const MPI_PROGRAM: [&str; 3] = ["backend", "mpi", "ranks"];

type Module = Vec<String>;

/// The code of every module under `folder`, without comments and unit tests.
fn read_modules(folder: &Path, module: &[String], found: &mut BTreeMap<Module, String>) {
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        let name = path.file_stem().unwrap().to_str().unwrap().to_owned();
        let is_root = ["mod", "lib", "main"].contains(&name.as_str());
        let inner = [module, &[name][..usize::from(!is_root)]].concat();
        if path.is_dir() {
            read_modules(&path, &inner, found);
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            let text = fs::read_to_string(&path).unwrap();
            let lines = text.lines().take_while(|line| *line != "mod tests {");
            let code = lines.filter(|line| !line.trim_start().starts_with("//"));
            found.entry(inner).or_default().extend(code.flat_map(|line| [line, "\n"]));
        }
    }
}

/// Expands `a::{b, c::{d as e}}` to `a::b` and `a::c::d as e`.
fn expand(tree: &str) -> Vec<String> {
    let Some((head, rest)) = tree.split_once('{') else { return vec![tree.trim().to_owned()] };
    let mut depth = 0;
    let items = rest[..rest.rfind('}').unwrap()].split(|c| {
        depth += i32::from(c == '{') - i32::from(c == '}');
        c == ',' && depth == 0
    });
    items.flat_map(expand).filter(|item| !item.is_empty()).map(|item| format!("{}{item}", head.trim())).collect()
}

/// The absolute form of a path that is written in `module`.
fn absolute(module: &[String], path: &str) -> Module {
    let mut found = module.to_vec();
    for part in path.split("::") {
        match part {
            "crate" => found.truncate(if module.iter().take(3).eq(MPI_PROGRAM) { MPI_PROGRAM.len() } else { 0 }),
            "super" => drop(found.pop()),
            "self" => {}
            name => found.push(name.into()),
        }
    }
    found
}

/// Every pair of an importing module and the module that defines what it imports, with re-exports followed.
fn imports(modules: &BTreeMap<Module, String>) -> BTreeSet<(Module, Module)> {
    let statement = Regex::new(r"(?m)^ *(pub(?:\(\w+\))? )?use ([^;]+);").unwrap();
    let inline = Regex::new(r"\b(?:crate|super)(?:::\w+)+").unwrap();
    let (mut exports, mut used) = (BTreeMap::new(), Vec::new());
    for (module, code) in modules {
        for found in statement.captures_iter(code) {
            for item in expand(&found[2]) {
                let path = item.split(" as ").next().unwrap();
                if found.get(1).is_some() {
                    exports.insert(absolute(module, item.rsplit([' ', ':']).next().unwrap()), absolute(module, path));
                }
                used.push((module, absolute(module, path)));
            }
        }
        let rest = statement.replace_all(code, "");
        used.extend(inline.find_iter(&rest).map(|path| (module, absolute(module, path.as_str()))));
    }
    let defining = |mut path: Module| {
        while !modules.contains_key(&path) {
            match exports.get(&path).filter(|target| **target != path) {
                Some(target) => path.clone_from(target),
                None => drop(path.pop()),
            }
        }
        path
    };
    used.into_iter().map(|(module, path)| (module.clone(), defining(path))).collect()
}

fn project_imports() -> BTreeSet<(Module, Module)> {
    let mut modules = BTreeMap::new();
    read_modules(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), &[], &mut modules);
    imports(&modules)
}

/// The imports between files or folders of one parent that are part of a cycle.
fn cycles(imports: &BTreeSet<(Module, Module)>) -> Vec<String> {
    let between_siblings = |(from, to): &(Module, Module)| {
        let depth = from.iter().zip(to).position(|(a, b)| a != b)?;
        Some((from[..=depth].join("/"), to[..=depth].join("/")))
    };
    let mut edges: BTreeSet<(String, String)> = imports.iter().filter_map(between_siblings).collect();
    // An edge whose start nothing imports, or whose end imports nothing, is on no cycle.
    loop {
        let (starts, ends): (BTreeSet<String>, BTreeSet<String>) = edges.iter().cloned().unzip();
        if edges.extract_if(.., |(from, to)| !ends.contains(from) || !starts.contains(to)).count() == 0 {
            return edges.iter().map(|(from, to)| format!("{from} imports {to}")).collect();
        }
    }
}

#[test]
fn a_folder_imports_only_the_folders_before_it() {
    let rank = |name: &String| LAYERS.iter().position(|it| it == name).unwrap_or_else(|| panic!("{name} is no layer"));
    let is_upward =
        |(from, to): &(Module, Module)| from.first().zip(to.first()).is_some_and(|(a, b)| rank(a) < rank(b));
    assert_eq!(project_imports().into_iter().filter(is_upward).collect::<Vec<_>>(), []);
}

#[test]
fn no_modules_import_each_other() {
    let cycles = cycles(&project_imports());
    assert!(cycles.is_empty(), "{cycles:#?}");
}

#[test]
fn only_the_lists_of_backends_import_a_backend() {
    let is_in =
        |module: &Module, names: &[&str]| module.len() > 1 && module[0] == "backend" && names.contains(&&*module[1]);
    let is_stray = |(from, to): &(Module, Module)| {
        let is_exempt = from.first().is_none_or(|first| first == "fuzzing") || is_in(from, &BACKEND_LISTS);
        is_in(to, &BACKENDS) && !from.starts_with(&to[..2]) && !is_exempt
    };
    assert_eq!(project_imports().into_iter().filter(is_stray).collect::<Vec<_>>(), []);
}

#[test]
fn a_cycle_is_found_through_a_re_export() {
    let modules =
        [("", ""), ("a", "pub use x::X;"), ("a/x", "use super::{y::{Y as Z}};"), ("a/y", "fn f(_: crate::a::X) {}")];
    let modules = modules.map(|(path, code)| (path.split_terminator('/').map(String::from).collect(), code.into()));
    assert_eq!(cycles(&imports(&modules.into())), ["a/x imports a/y", "a/y imports a/x"]);
}
