//! What a user has who has only the binary.

use crate::lab::{Lab, project};

#[test]
fn every_shipped_experiment_can_be_written_out_with_its_files() {
    let shipped = glob::glob(&project("experiments/**/*.toml")).unwrap().flatten();
    let experiments: Vec<_> =
        shipped.filter(|path| std::fs::read_to_string(path).unwrap().contains("[backend.")).collect();
    assert!(experiments.len() >= 14, "{experiments:?}");
    let together = Lab::new();
    for path in experiments {
        let (lab, name) = (Lab::new(), path.file_stem().unwrap().display());
        lab.runner(&format!("init --example {name}")).exits(0);
        let profiles =
            lab.read(&format!("{name}.toml")).parse::<toml::Table>().unwrap()["profile"].as_table().unwrap().clone();
        profiles
            .keys()
            .for_each(|profile| drop(lab.runner(&format!("plan {name}.toml --count --profile {profile}")).exits(0)));
        together.runner(&format!("init --example {name}")).exits(0);
    }
    together
        .runner("run autotune.toml --profile cpu --profile quick --where \"scheme == 'lxf' and block_height == 8\"")
        .exits(0);
    together.runner("init --example mpi/ring").exits(2).says("ring.toml already exists");
    together.write("kernels/transpose.c", "mine");
    together.runner("init other.toml --example transpose").exits(2).says("transpose.c already exists");
    assert!(!together.path("other.toml").exists());
    together.runner("init --example autotun").exits(2).says("did you mean `autotune`");
}

#[test]
fn the_release_archive_holds_the_binary_and_its_man_pages() {
    let lab = Lab::new();
    // A stand-in that calls the binary, since packing all of it takes long.
    lab.write("runner", "#!/bin/sh\nexec \"$RUNNER\" \"$@\"");
    let package =
        |tag: &str| lab.shell(&format!("chmod +x runner && '{}' ./runner dist {tag}", project("scripts/package")));
    package("v99").exits(1).says("The tag is v99");
    package(concat!("v", env!("CARGO_PKG_VERSION"))).exits(0);
    lab.shell("cd dist && sha256sum -c *.sha256 && tar -xzf *.tar.gz --strip-components=1 && bin/runner --version")
        .exits(0);
    assert!(lab.read("dist/share/man/man1/runner.1").contains("Exit status"));
    assert!(lab.read("dist/share/man/man1/runner-run.1").contains("resume"));
}
