//! What a user has who has only the binary.

use crate::project::{TestProject, repo_path};

#[test]
fn every_shipped_experiment_can_be_written_out_with_its_files() {
    let shipped = glob::glob(&repo_path("experiments/**/*.toml")).unwrap().flatten();
    let experiments: Vec<_> =
        shipped.filter(|path| std::fs::read_to_string(path).unwrap().contains("[backend.")).collect();
    assert!(experiments.len() >= 14, "{experiments:?}");
    let together = TestProject::new();
    for path in experiments {
        let (project, name) = (TestProject::new(), path.file_stem().unwrap().display());
        project.runner(&format!("init --example {name}")).exits(0);
        let profiles = project.read(&format!("{name}.toml")).parse::<toml::Table>().unwrap()["profile"]
            .as_table()
            .unwrap()
            .clone();
        profiles.keys().for_each(|profile| {
            drop(project.runner(&format!("plan {name}.toml --count --profile {profile}")).exits(0))
        });
        together.runner(&format!("init --example {name}")).exits(0);
    }
    together
        .runner("run autotune.toml --profile cpu --profile quick --where \"scheme == 'lxf' and block_height == 8\"")
        .exits(0);
    together.runner("init --example mpi/ring").exits(2).stderr_has("ring.toml already exists");
    together.write("kernels/transpose.c", "mine");
    together.runner("init other.toml --example transpose").exits(2).stderr_has("transpose.c already exists");
    assert!(!together.path("other.toml").exists());
    together.runner("init --example autotun").exits(2).stderr_has("did you mean `autotune`");
}

#[test]
fn the_release_archive_holds_the_binary_and_its_man_pages() {
    let project = TestProject::new();
    // A stand-in that calls the binary, since packing all of it takes long.
    project.write("runner", "#!/bin/sh\nexec \"$RUNNER\" \"$@\"");
    let package = |tag: &str| {
        project.shell(&format!("chmod +x runner && '{}' ./runner dist {tag}", repo_path("scripts/package")))
    };
    package("v99").exits(1).stderr_has("The tag is v99");
    package(concat!("v", env!("CARGO_PKG_VERSION"))).exits(0);
    project
        .shell("cd dist && sha256sum -c *.sha256 && tar -xzf *.tar.gz --strip-components=1 && bin/runner --version")
        .exits(0);
    assert!(project.read("dist/share/man/man1/runner.1").contains("Exit status"));
    assert!(project.read("dist/share/man/man1/runner-run.1").contains("resume"));
}

#[test]
fn a_binary_that_needs_a_glibc_after_2_28_is_not_packaged() {
    let project = TestProject::new();
    let package = format!("'{}' ./runner dist", repo_path("scripts/package"));
    // glibc has had `gettid` since 2.30.
    project.write("runner.c", "int gettid(void); int main(void) { return !gettid(); }");
    project.shell(&format!("cc runner.c -o runner && {package}")).exits(1).stderr_has("it needs GLIBC_2.30");
    assert!(!project.path("dist").exists());

    // The versions count wherever they are in the file, as those of the embedded supervisor are.
    project.write(
        "runner",
        "\0GLIBC_2.2.5\0GLIBC_2.9\0GLIBC_2.28\0GLIBC_2.29\0GLIBC_ABI_DT_RELR\0GCC_7.0.0\0GCC_12.0.0\0",
    );
    project.shell(&package).exits(1).stderr_has("it needs GCC_12.0.0 GLIBC_2.29 GLIBC_ABI_DT_RELR. Build it with");
}

/// The package has only runner's build script, which runs before anything is compiled for the target.
#[test]
fn a_build_for_another_system_says_that_runner_needs_linux() {
    let project = TestProject::new().env_path("CARGO_TARGET_DIR", "target").env_path("CARGO_BUILD_BUILD_DIR", "target");
    project.write("Cargo.toml", "package = { name = 'runner', edition = '2024' }");
    project.write("build.rs", std::fs::read(repo_path("build.rs")).unwrap());
    project.write("src/lib.rs", "");
    let output = project.shell("cargo check --target aarch64-apple-darwin").exits(101);
    output.stderr_has("runner needs Linux, and this build is for macos").stderr_lacks("panicked");
}

/// Cargo selects the package before it resolves dependencies. With no registry it stops there, so nothing is built.
/// `scripts/try-install` runs the same commands to their end.
#[test]
fn the_install_commands_in_the_readme_select_runner() {
    let project = TestProject::new().env_path("CARGO_HOME", "cargo");
    project.write("cargo/config.toml", "source.crates-io.replace-with = 'none'\nsource.none.directory = 'none'");
    project.write("none/.keep", "");
    project.shell_ok(&format!(
        "git init -q clone && (cd '{}' && git ls-files -z | xargs -0 cp --parents -t \"$PROJECT/clone\") &&
         cd clone && git add . && git commit -qm copy",
        repo_path("")
    ));
    let url = format!("file://{}", project.path("clone").display()).replace(' ', "%20");
    let readme = std::fs::read_to_string(repo_path("README.md")).unwrap();
    let commands: Vec<&str> = readme.lines().filter(|line| line.starts_with("cargo install")).collect();
    assert_eq!(commands.len(), 2, "one installs from a checkout, and one from a URL");
    for command in commands {
        let output = project.shell(&format!("cd clone && {}", command.replace("URL", &url)));
        output.stderr_has("Installing experiment-runner v").stderr_has("no matching package");
    }
}
