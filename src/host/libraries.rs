//! Lists the places where a user's CUDA, ROCm, FFTW and MKL libraries may be, even outside the dynamic loader's path.

use std::env;
use std::path::{Path, PathBuf};

/// The paths to try for one of NVIDIA's libraries, such as `libnvrtc`, in any of these major versions.
pub fn cuda_files(stem: &str, versions: &[i32]) -> Vec<PathBuf> {
    files(&cuda_folders(), stem, versions)
}

/// The same for one of ROCm's libraries.
pub fn rocm_files(stem: &str, versions: &[i32]) -> Vec<PathBuf> {
    let prefixes = variables(&["ROCM_PATH", "HIP_PATH", "CONDA_PREFIX"]).chain(glob_under(Path::new("/opt"), "rocm*"));
    files(&loader_folders().into_iter().chain(prefixes.flat_map(library_folders)).collect::<Vec<_>>(), stem, versions)
}

/// An earlier folder wins over an earlier version, so that the installation that a user names is the one used. Last
/// come the bare names, which the dynamic loader searches for.
fn files(folders: &[PathBuf], stem: &str, versions: &[i32]) -> Vec<PathBuf> {
    let names = || versions.iter().map(|version| PathBuf::from(format!("{stem}.so.{version}")));
    let paths = folders.iter().flat_map(|folder| names().map(|name| folder.join(name)));
    paths.filter(|path| path.exists()).chain(names()).collect()
}

/// The paths to try for an FFTW library: the bare name, then the folders of a cluster module or a conda environment.
pub fn fftw_files(name: &str) -> impl Iterator<Item = PathBuf> {
    let prefixes = variables(&["FFTW_ROOT", "CONDA_PREFIX"]);
    [name.into()].into_iter().chain(prefixes.map(move |prefix| prefix.join("lib").join(name)))
}

/// The paths to try for MKL's single dynamic library. In order, they are under `MKLROOT`, on `LD_LIBRARY_PATH`, in
/// Python environments, and in oneAPI's default folder.
pub fn mkl_files() -> Vec<PathBuf> {
    let toolkit = |root: PathBuf| [root.join("lib"), root.join("lib/intel64")];
    let folders = (variables(&["MKLROOT"]).flat_map(toolkit).chain(loader_folders()))
        .chain(python_environments().map(|prefix| prefix.join("lib")))
        .chain(toolkit("/opt/intel/oneapi/mkl/latest".into()));
    let mut paths = files(&folders.collect::<Vec<_>>(), "libmkl_rt", &[3, 2, 1]);
    // Debian's build has no version in its name.
    paths.push("libmkl_rt.so".into());
    paths
}

/// The prefixes that `pip` may have installed into, with the active environment first.
fn python_environments() -> impl Iterator<Item = PathBuf> {
    let pythons = which::which_all("python3").into_iter().flatten();
    let prefixes = pythons.filter_map(|python| Some(python.parent()?.parent()?.to_owned()));
    // With a version manager such as pyenv, `python3` is a shim and the real installations are under `versions/`.
    let prefixes = prefixes.flat_map(|prefix| glob_under(&prefix, "versions/*").into_iter().chain([prefix]));
    variables(&["VIRTUAL_ENV", "CONDA_PREFIX"])
        .chain(prefixes)
        .chain(env::home_dir().map(|home| home.join(".local")))
        .chain(["/usr/local".into()])
}

/// In order: toolkits that environment variables name, `LD_LIBRARY_PATH`, Python wheels, and the default toolkit
/// folders.
fn cuda_folders() -> Vec<PathBuf> {
    let wheels = python_environments().flat_map(|prefix| glob_under(&prefix, "lib/python3*/*-packages/nvidia/*/lib"));
    let named = variables(&["CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"]).flat_map(library_folders);
    let default =
        glob_under(Path::new("/usr/local"), "cuda*").into_iter().chain(["/opt/cuda".into()]).flat_map(library_folders);
    named.chain(loader_folders()).chain(wheels).chain(default).filter(|folder| folder.is_dir()).collect()
}

fn variables(names: &[&str]) -> impl Iterator<Item = PathBuf> {
    names.iter().filter_map(env::var_os).filter(|value| !value.is_empty()).map(PathBuf::from)
}

fn loader_folders() -> Vec<PathBuf> {
    env::split_paths(&env::var_os("LD_LIBRARY_PATH").unwrap_or_default()).filter(|folder| folder.is_dir()).collect()
}

fn library_folders(prefix: PathBuf) -> [PathBuf; 2] {
    [prefix.join("lib64"), prefix.join("lib")]
}

fn glob_under(base: &Path, pattern: &str) -> Vec<PathBuf> {
    let pattern = Path::new(&glob::Pattern::escape(&base.to_string_lossy())).join(pattern);
    glob::glob(&pattern.to_string_lossy()).into_iter().flatten().flatten().collect()
}
