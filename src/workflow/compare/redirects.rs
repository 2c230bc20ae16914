//! Points the usual routes into the working tree at a checkout: paths in variables and arguments, symbolic links,
//! Python's editable installs, Cargo's target folder and the temporary folder.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use super::export::RevisionExport;
use super::files;
use super::footprint::Footprint;
use crate::host::disk;
use crate::host::redirect::{ActiveRedirect, Redirect};
use crate::host::temporary::Temporary;
use crate::model::{Error, Result};

/// Each variable that moves Cargo's products, with the key under `[build]` that does the same.
const CARGO_FOLDERS: [(&str, &str); 3] = [
    ("CARGO_TARGET_DIR", "target-dir"),
    ("CARGO_BUILD_TARGET_DIR", "target-dir"),
    ("CARGO_BUILD_BUILD_DIR", "build-dir"),
];

/// Dropping it ends the redirects.
pub struct Redirects {
    _active: [ActiveRedirect; 2],
    _temporary: Temporary,
}

/// Makes the links of an export lead where they would if it were the working tree. Returns the targets that are
/// outside it.
pub fn mend_links(export: &RevisionExport, links: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let mut outside = Vec::new();
    for link in links {
        let (exported, original) = (export.tree.join(link), export.root.join(link));
        let Ok(written) = fs::read_link(&exported) else { continue };
        let target = disk::normalize(&original.with_file_name(&written));
        let real = target.canonicalize().unwrap_or(target.clone());
        let inner = [&target, &real].into_iter().find_map(|path| path.strip_prefix(&export.root).ok());
        // A link to data that git ignores has to keep leading into the working tree.
        let inner = inner.filter(|inner| written.is_relative() || export.tree.join(inner).exists() || !real.exists());
        let mended = inner.map_or(target.clone(), |inner| export.tree.join(inner));
        if mended != disk::normalize(&exported.with_file_name(&written)) {
            let relink = fs::remove_file(&exported).and_then(|()| symlink(&mended, &exported));
            relink.map_err(|error| Error::unwritable(&exported, error))?;
        }
        outside.extend(inner.is_none().then_some(mended));
    }
    Ok(outside)
}

/// Redirects the programs that start in an export. `folder` is the experiment's in the working tree.
pub fn activate(export: &RevisionExport, folder: &Path, uses_python: bool, footprint: &Footprint) -> Result<Redirects> {
    let RevisionExport { root, tree, .. } = export;
    let mut checkout = Redirect { scope: tree.clone(), ..Redirect::default() };
    // It lies beside the working tree's temporary files, so that both sides write to the same file system.
    let shared = std::env::temp_dir();
    let temporary = Temporary::folder_in(&shared).map_err(|error| Error::unwritable(&shared, error))?;
    if !footprint.variables.contains_key("TMPDIR") {
        checkout.variables.push(("TMPDIR".into(), temporary.path().to_string_lossy().into()));
    }
    // Cargo tells the sources of two trees apart by their times alone, so in a shared folder the second isn't built.
    for (variable, key) in CARGO_FOLDERS {
        let given = footprint.variable(variable).map(PathBuf::from);
        let Some(shared) = given.or_else(|| cargo_setting(folder, root, key)).filter(|it| it.is_absolute()) else {
            continue;
        };
        let own = shared.strip_prefix(root).map_or_else(|_| export.private_folder(key), |inner| tree.join(inner));
        checkout.variables.push((variable.into(), own.to_string_lossy().into()));
        checkout.folders.push((disk::normalize(&shared), own));
    }
    checkout.folders.push((root.clone(), tree.clone()));
    // The working tree gets the module too, so that both sides take as long to start.
    let python_path =
        |name: &str, copy: &Path| uses_python.then(|| write_python_module(export, name, copy)).transpose();
    checkout.python_path = python_path("python-old", tree)?;
    let working =
        Redirect { scope: root.clone(), python_path: python_path("python-new", root)?, ..Redirect::default() };
    Ok(Redirects { _active: [checkout.activate(), working.activate()], _temporary: temporary })
}

/// The folder that the nearest of Cargo's configuration files gives for a key. It stays relative if both the file and
/// the folder move with the repository.
fn cargo_setting(folder: &Path, root: &Path, key: &str) -> Option<PathBuf> {
    let home = std::env::var_os("CARGO_HOME").map(PathBuf::from).or_else(|| Some(std::env::home_dir()?.join(".cargo")));
    folder.ancestors().map(|above| above.join(".cargo")).chain(home).find_map(|place| {
        let text = ["config", "config.toml"].iter().find_map(|name| files::small_text(&place.join(name)))?;
        let value = PathBuf::from(text.parse::<toml::Table>().ok()?.get("build")?.get(key)?.as_str()?);
        Some(if place.starts_with(root) { value } else { place.with_file_name(value) })
    })
}

fn write_python_module(export: &RevisionExport, name: &str, copy: &Path) -> Result<PathBuf> {
    let folder = export.private_folder(name);
    disk::write(&folder.join("sitecustomize.py"), include_bytes!("sitecustomize.py"))?;
    let folders = [&export.root, export.scratch(), copy].map(|path| path.as_os_str().as_encoded_bytes());
    disk::write(&folder.join("folders"), &folders.join(&0)).map(|()| folder)
}
