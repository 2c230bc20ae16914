//! Chooses the Python interpreter, finds the folders of its packages without running it, and unpacks the worker.

use std::env;
use std::path::{Path, PathBuf};

use crate::host::{Program, allowlist, disk};
use crate::model::{Key, Result};

macro_rules! worker_files {
    ($($name:literal),*) => {
        [$(($name, include_str!(concat!("../../../python/experiment_runner/_worker/", $name)))),*]
    };
}

const WORKER: [(&str, &str); 10] = worker_files![
    "__init__.py",
    "arguments.py",
    "backend.py",
    "comparison.py",
    "completion.py",
    "modules.py",
    "protocol.py",
    "snapshot.py",
    "state.py",
    "trial.py"
];

/// The script that starts the worker. An old interpreter can parse it, and so say what is wrong.
const LAUNCHER: &str = r#"import sys
if sys.version_info < (3, 9):
    sys.exit("error: [backend.python] needs Python 3.9 or newer; name such an interpreter with the key `python`")
if __name__ == "__main__":
    from _runner_worker.backend import main
    main()
"#;

/// Writes the worker into the cache, unless it is there, and returns the script that starts it.
pub fn unpack_worker(cache: &Path) -> Result<PathBuf> {
    let folder = cache.join(Key::of(&(WORKER, LAUNCHER)).to_string());
    let (package, script) = (folder.join("_runner_worker"), folder.join("_runner_main.py"));
    disk::create_folder(&package)?;
    WORKER.iter().try_for_each(|(name, text)| disk::write_unless_present(&package.join(name), text.as_bytes()))?;
    disk::write_unless_present(&script, LAUNCHER.as_bytes()).map(|()| script)
}

/// The interpreter for an experiment that names none. `experiment_runner.run` sets the variable to its own.
pub fn default() -> String {
    let from_variable = env::var("RUNNER_PYTHON").ok().filter(|name| !name.is_empty());
    from_variable.or_else(beside_runner).unwrap_or("python3".into())
}

/// The interpreter of the virtual environment, if runner was started as `.venv/bin/runner`. Links are not followed,
/// because pipx links to an environment that holds nothing but runner.
fn beside_runner() -> Option<String> {
    let started_as = PathBuf::from(env::args_os().next()?);
    let folder = std::path::absolute(started_as.parent()?).ok()?;
    folder.parent()?.join("pyvenv.cfg").is_file().then(|| folder.join("python3").to_string_lossy().into())
}

/// The paths in `folder` that match a glob, in alphabetical order.
pub fn matching(folder: &Path, pattern: &str) -> Vec<PathBuf> {
    if !allowlist::allows(folder) {
        return Vec::new();
    }
    let pattern = format!("{}/{pattern}", glob::Pattern::escape(&folder.to_string_lossy()));
    glob::glob(&pattern).into_iter().flatten().flatten().filter(|path| allowlist::allows(path)).collect()
}

/// The folders in which the interpreter's packages are installed, in the order in which it searches them.
pub fn site_folders(program: &Program) -> Vec<PathBuf> {
    let Some(executable) = program.executable() else { return Vec::new() };
    let Some(prefix) = executable.ancestors().nth(2) else { return Vec::new() };
    if prefix.join("pyvenv.cfg").is_file() {
        return matching(prefix, "lib/p*/site-packages");
    }
    // Several versions may share a prefix. The file that `python3` links to has the version in its name.
    let real = executable.canonicalize().unwrap_or_else(|_| executable.clone());
    let version = glob::Pattern::escape(&real.file_name().unwrap_or_default().to_string_lossy());
    let prefixes =
        env::home_dir().map(|home| home.join(".local")).into_iter().chain([prefix.join("local"), prefix.into()]);
    let mut folders: Vec<PathBuf> =
        prefixes.flat_map(|it| matching(&it, &format!("lib*/{version}/*-packages"))).collect();
    folders.extend(matching(prefix, "lib/python3/dist-packages"));
    folders
}
