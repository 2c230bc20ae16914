//! Lists the places where a user's CUDA and FFTW libraries may be, including those outside the dynamic loader's path.

use std::env;
use std::path::{Path, PathBuf};

/// The paths to try for one of NVIDIA's libraries. The last is the bare name, which the dynamic loader searches for.
pub fn cuda_files(name: &str) -> Vec<PathBuf> {
    cuda_folders().iter().map(|folder| folder.join(name)).filter(|path| path.exists()).chain([name.into()]).collect()
}

/// The paths to try for an FFTW library: the bare name, then the folders of a cluster module or a conda environment.
pub fn fftw_files(name: &str) -> impl Iterator<Item = PathBuf> {
    let prefixes = ["FFTW_ROOT", "CONDA_PREFIX"].into_iter().filter_map(env::var_os).map(PathBuf::from);
    [name.into()].into_iter().chain(prefixes.map(move |prefix| prefix.join("lib").join(name)))
}

/// In order: toolkits that environment variables name, `LD_LIBRARY_PATH`, Python wheels, and the default toolkit
/// folders.
fn cuda_folders() -> Vec<PathBuf> {
    let variables =
        |names: &[&str]| -> Vec<PathBuf> { names.iter().filter_map(env::var_os).map(PathBuf::from).collect() };
    let pythons = which::which_all("python3").into_iter().flatten();
    let prefixes = pythons.filter_map(|python| Some(python.parent()?.parent()?.to_owned()));
    // With a version manager such as pyenv, `python3` is a shim and the real installations are under `versions/`.
    let prefixes = prefixes.flat_map(|prefix| glob_under(&prefix, "versions/*").into_iter().chain([prefix]));
    let environments = variables(&["VIRTUAL_ENV", "CONDA_PREFIX"])
        .into_iter()
        .chain(prefixes)
        .chain(env::home_dir().map(|home| home.join(".local")))
        .chain(["/usr/local".into()]);
    let wheels = environments.flat_map(|prefix| glob_under(&prefix, "lib/python3*/*-packages/nvidia/*/lib"));
    let libraries = |toolkit: PathBuf| [toolkit.join("lib64"), toolkit.join("lib")];
    let on_path: Vec<PathBuf> = env::split_paths(&env::var_os("LD_LIBRARY_PATH").unwrap_or_default()).collect();
    let named = variables(&["CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"]).into_iter().flat_map(libraries);
    let default =
        glob_under(Path::new("/usr/local"), "cuda*").into_iter().chain(["/opt/cuda".into()]).flat_map(libraries);
    named.chain(on_path).chain(wheels).chain(default).filter(|folder| folder.is_dir()).collect()
}

fn glob_under(base: &Path, pattern: &str) -> Vec<PathBuf> {
    let pattern = Path::new(&glob::Pattern::escape(&base.to_string_lossy())).join(pattern);
    glob::glob(&pattern.to_string_lossy()).into_iter().flatten().flatten().collect()
}
