//! Compiles the supervisor, a tiny program of its own that runner embeds.

use std::env;
use std::path::PathBuf;
use std::process::Command;

fn main() {
    println!("cargo::rerun-if-changed=src/host/supervisor");
    let variable = |name| env::var(name).unwrap_or_else(|_| panic!("cargo sets {name}"));
    let mut rustc = Command::new(variable("RUSTC"));
    rustc.args(["src/host/supervisor/mod.rs", "--edition=2024", "--target", &variable("TARGET")]);
    rustc.args(["-Copt-level=s", "-Cpanic=abort", "-Clto", "-Cstrip=symbols", "-o"]);
    rustc.arg(PathBuf::from(variable("OUT_DIR")).join("supervisor"));
    if let Ok(linker) = env::var("RUSTC_LINKER") {
        rustc.arg(format!("-Clinker={linker}"));
    }
    assert!(rustc.status().is_ok_and(|status| status.success()), "the supervisor failed to compile");
}
