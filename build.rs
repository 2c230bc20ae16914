//! Prepares the two things that runner embeds: the supervisor, which is a small separate program, and the experiments
//! that ship with runner.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

fn main() {
    let system = cargo_variable("CARGO_CFG_TARGET_OS");
    if system != "linux" {
        println!("cargo::error=runner needs Linux, and this build is for {system}; use a Linux container, VM or WSL 2");
        return;
    }
    let out = PathBuf::from(cargo_variable("OUT_DIR"));
    compile_supervisor(&out);
    embed_experiments(&out);
    // Link at a fixed address. Otherwise the 600,000 relocations in Polars take a third or more of a quick command's
    // time.
    if cargo_variable("TARGET").ends_with("-linux-gnu") {
        println!("cargo::rustc-link-arg-bin=runner=-no-pie");
    }
}

fn cargo_variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("cargo sets {name}"))
}

/// Compiles `src/host/supervisor` on its own, without any dependencies, and optimised for size.
fn compile_supervisor(out: &Path) {
    println!("cargo::rerun-if-changed=src/host/supervisor");
    let mut rustc = Command::new(cargo_variable("RUSTC"));
    rustc.args(["src/host/supervisor/mod.rs", "--edition=2024", "--target", &cargo_variable("TARGET")]);
    rustc.args(["-Copt-level=s", "-Cpanic=abort", "-Clto", "-Cstrip=symbols", "-o"]).arg(out.join("supervisor"));
    if let Ok(linker) = env::var("RUSTC_LINKER") {
        rustc.arg(format!("-Clinker={linker}"));
    }
    assert!(rustc.status().is_ok_and(|status| status.success()), "the supervisor failed to compile");
}

/// Writes a Rust expression that lists the path and the text of each file under `experiments/`.
fn embed_experiments(out: &Path) {
    println!("cargo::rerun-if-changed=experiments");
    let (mut files, mut pending) = (Vec::new(), vec![PathBuf::from("experiments")]);
    while let Some(path) = pending.pop() {
        if let Ok(entries) = fs::read_dir(&path) {
            pending.extend(entries.flatten().map(|entry| entry.path()));
        } else if let Ok(text) = fs::read_to_string(&path) {
            // Files that aren't text, such as Python's bytecode cache, are left out.
            files.push((path.iter().skip(1).collect::<PathBuf>(), text));
        }
    }
    files.sort();
    fs::write(out.join("experiments.rs"), format!("&{files:?}")).expect("the build's folder is writable");
}
