//! Prepares what runner embeds: the supervisor, which is a tiny program of its own, and the shipped experiments.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

fn main() {
    let out = PathBuf::from(variable("OUT_DIR"));
    compile_supervisor(&out);
    list_experiments(&out);
    // Polars brings 600,000 relocations, which would take a third or more of a quick command's time.
    if variable("TARGET").ends_with("-linux-gnu") {
        println!("cargo::rustc-link-arg-bin=runner=-no-pie");
    }
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("cargo sets {name}"))
}

fn compile_supervisor(out: &Path) {
    println!("cargo::rerun-if-changed=src/host/supervisor");
    let mut rustc = Command::new(variable("RUSTC"));
    rustc.args(["src/host/supervisor/mod.rs", "--edition=2024", "--target", &variable("TARGET")]);
    rustc.args(["-Copt-level=s", "-Cpanic=abort", "-Clto", "-Cstrip=symbols", "-o"]).arg(out.join("supervisor"));
    if let Ok(linker) = env::var("RUSTC_LINKER") {
        rustc.arg(format!("-Clinker={linker}"));
    }
    assert!(rustc.status().is_ok_and(|status| status.success()), "the supervisor failed to compile");
}

fn list_experiments(out: &Path) {
    println!("cargo::rerun-if-changed=experiments");
    let (mut files, mut pending) = (Vec::new(), vec![PathBuf::from("experiments")]);
    while let Some(path) = pending.pop() {
        match fs::read_dir(&path) {
            Ok(entries) => pending.extend(entries.flatten().map(|entry| entry.path())),
            // What isn't text, such as Python's cache, is nobody's source.
            Err(_) => {
                files.extend(fs::read_to_string(&path).map(|text| (path.iter().skip(1).collect::<PathBuf>(), text)))
            }
        }
    }
    files.sort();
    fs::write(out.join("experiments.rs"), format!("&{files:?}")).expect("the build's folder is writable");
}
