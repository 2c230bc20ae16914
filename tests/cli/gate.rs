//! The two sides of `run --against`, and its exit codes.

use serde_json::{Value, json};

use crate::project::{CommandOutput, TestProject, column};

const AGAINST: &str = "run repo/e.toml --against HEAD";
/// Each program prints its own cost. The revisions' cost is 100, and the working trees' is 200.
const COST: &str = "metrics.time.regex = '^(.+)$'\n";
const SLOWER: &str = "Largest regression";

/// A project whose folder `repo` has one commit, with an experiment and other files.
fn repository(experiment: &str, files: &[(&str, &str)]) -> TestProject {
    let project = TestProject::new();
    project.write("repo/e.toml", format!("{COST}{experiment}"));
    project.write("repo/.gitignore", "__pycache__\n*.egg-info\n.venv\nbuild\n*.dat\n");
    files.iter().for_each(|(name, text)| project.write_executable(&format!("repo/{name}"), text));
    commit(&project);
    project
}

fn commit(project: &TestProject) {
    project.shell_ok("cd repo && git init -q && git add -A && git commit -qm commit");
}

/// Compares with variables that are assigned as in a shell.
fn against_with(project: &TestProject, variables: &str, flags: &str) -> CommandOutput {
    project.shell(&format!("{variables} \"$RUNNER\" {AGAINST} {flags}"))
}

#[track_caller]
fn assert_slower(project: &TestProject, variables: &str) {
    let output = against_with(project, variables, "--format json").exits(1);
    let rows: Vec<Value> = serde_json::from_str(&output.stdout).unwrap();
    assert_eq!(column(&rows, "ratio"), json!([2.0]), "{}", output.stderr);
}

#[track_caller]
fn assert_refused(project: &TestProject, variables: &str, reason: &str) {
    against_with(project, variables, "").exits(2).stderr_has("would not run its own code").stderr_has(reason);
}

#[test]
fn each_side_uses_its_own_experiment_file_even_after_a_rename_or_with_a_new_profile() {
    let project = repository(
        "# The cost of a program that does nothing but print it.\nbackend.command.run = ['echo', '100']\n",
        &[],
    );
    project.edit("repo/e.toml", "100", "200");
    assert_slower(&project, "");
    project.runner_ok(&format!("{AGAINST} --same-experiment")).stdout_has("1 same").stderr_has("NOT measured");
    project.append("repo/e.toml", "[profile.quick]\nmeasure.warmup = 0\n");
    project.runner(&format!("{AGAINST} --profile quick --format markdown")).exits(1).stdout_has(SLOWER);
    project.shell_ok("cd repo && git mv e.toml renamed.toml");
    project.runner("run repo/renamed.toml --against HEAD").exits(1).stdout_has("1 worse");
    project.write("repo/child.toml", "extends = 'base.toml'");
    project.shell_ok("cd repo && git mv renamed.toml base.toml && git commit -qam base && sed -i s/200/300/ base.toml");
    project.runner("run repo/child.toml --against HEAD").exits(1).stderr_has("has no child.toml");
}

#[test]
fn a_renamed_script_keeps_its_old_content_and_an_added_input_is_named() {
    let script = "# This script prints the cost of a program that does nothing else.\necho 100\n";
    let project = repository("backend.command.run = ['sh', 'before']\n", &[("before", script)]);
    project.shell_ok("cd repo && git mv before after && sed -i s/100/200/ after && sed -i s/before/after/ e.toml");
    assert_eq!(column(&project.rows_with_exit(&format!("{AGAINST} --same-experiment"), 1), "ratio"), json!([2.0]));
    project.write("repo/added/cost", "100\n");
    project.write("repo/new.toml", format!("{COST}backend.command = {{ shell = 'cat added/*', inputs = ['added'] }}"));
    project.shell_ok("cd repo && git add .");
    project.runner_ok("run repo/new.toml --against HEAD").stderr_has("`HEAD` lacks added/cost");
}

#[test]
fn points_are_matched_by_their_parameters_and_the_others_are_listed() {
    let project = repository("params = { k = 'a', n = [1, 2, 3] }\nbackend.command.run = ['echo', '{{ n }}']\n", &[]);
    let changed = "metrics.first.regex = '(.)'\nparams = { n = [3, 2, 4], extra = 0, k = 'a' }\n\
                   measure.metric = 'time'\nbackend.command.run = ['echo', '{{ n }}']\n";
    project.write("repo/e.toml", format!("{changed}{COST}"));
    let rows = project.rows(&format!("{AGAINST} --out run"));
    assert_eq!(column(&rows, "n"), json!([3, 2, 4, 1]));
    assert_eq!(column(&rows, "old"), json!([3.0, 2.0, null, 1.0]));
    assert_eq!(column(&rows, "verdict"), json!(["same", "same", "missing", "missing"]));
    project.runner_ok(AGAINST).stderr_has("only the old side has n=1").stderr_has("only the working tree has n=4");
    project.runner(&format!("{AGAINST} --strict")).exits(1);
    project.runner_ok(&format!("{AGAINST} --where n==4")).stderr_has("only the working tree has");
    project.runner_ok("report run --format markdown").stdout_has("2 same, 2 missing");

    project.edit("repo/e.toml", "[3, 2, 4]", "[7, 8]");
    project.runner(AGAINST).exits(1).stderr_has("nothing was compared").stderr_has("--same-experiment");
}

#[test]
fn a_metric_that_means_something_else_in_the_old_file_is_refused() {
    let project = repository("backend.command.run = ['echo', '100']\nmetrics.time.unit = 'us'\n", &[]);
    project.edit("repo/e.toml", "'us'", "'ms'");
    project.runner(AGAINST).exits(2).stderr_has("another unit");
    project.edit("repo/e.toml", "'ms'", "'us'\nobjective.maximize = 'time'");
    project.runner(AGAINST).exits(2).stderr_has("the other direction");
    project.edit("repo/e.toml", "objective.maximize = 'time'", "measure.metric = 'max_rss'");
    project.runner(AGAINST).exits(2).stderr_has("another primary metric");
}

#[test]
fn a_rate_that_falls_is_worse_and_a_doubtful_direction_is_refused() {
    let experiment = "backend.command.run = ['echo', '100']\nmeasure.metric = 'score'\nmetrics.score.regex = '(.+)'\n";
    let project = repository(experiment, &[]);
    project.edit("repo/e.toml", "100", "50");
    project.runner(AGAINST).exits(2).stderr_has("metrics.score.better");
    project.runner(&format!("{AGAINST} --set metrics.score.unit=MB/s")).exits(1).stdout_has("1 worse");
}

#[test]
fn a_repair_passes_with_its_reason_and_a_new_failure_does_not() {
    let job = "[ $1 != 2 ] || { echo no good >&2; exit 3; }\necho 100\n";
    let project = repository("params.n = [1, 2]\nbackend.command.run = ['sh', 'job', '{{ n }}']\n", &[("job", job)]);
    project.runner_ok(AGAINST).stderr_has("both sides fail at n=2");
    project.runner(&format!("{AGAINST} --strict")).exits(1);
    project.write("repo/job", "echo 100\n");
    let repaired = project.runner_ok(&format!("{AGAINST} --strict --format markdown"));
    repaired.stdout_has("only the old side fails at n=2: exit code 3: no good");
    project.runner_ok(&format!("{AGAINST} --where n==2")).stdout_has("1 missing");
    project.write("repo/job", "[ $1 != 3 ] && echo 100\n");
    project.edit("repo/e.toml", "[1, 2]", "[1, 2, 3]");
    project.runner(AGAINST).exits(1).stderr_has("only the working tree fails at n=3");
    project.write("repo/job", "exit 1\n");
    project.runner(&format!("{AGAINST} --where n==2")).exits(1);
}

#[test]
fn a_repair_of_the_experiment_file_passes_with_its_reason() {
    let project = repository("backend.command.rn = ['echo', '100']\n", &[]);
    project.edit("repo/e.toml", ".rn", ".run");
    project.runner_ok(AGAINST).stderr_has("e.toml is broken at `HEAD`").stderr_has("`rn`");
}

#[test]
fn a_base_that_only_lacks_an_ignored_file_is_not_taken_for_broken() {
    let project = repository("backend.command.run = ['sh', 'job']\n", &[("job", "cat cost.dat\n")]);
    project.write("repo/cost.dat", "100\n");
    project.write("repo/job", "cost=$(cat cost.dat) && echo $((2 * cost))\n");
    project.runner(AGAINST).exits(2).stderr_has("so does a copy of the working tree").stderr_has("`inputs`");
    project.append("repo/e.toml", "backend.command.inputs = ['cost.dat']\n");
    assert_slower(&project, "");
}

#[test]
fn a_base_that_fails_late_keeps_its_readings() {
    let experiment = "backend.command.run = ['sh', 'job', '{{ sample }}']\n";
    let project = repository(experiment, &[("job", "[ $1 != 3 ] && echo 100\n")]);
    project.write("repo/job", "echo 200\n");
    let rows = project.rows_with_exit(&format!("{AGAINST} --strict"), 1);
    assert_eq!((column(&rows, "ratio"), column(&rows, "verdict")), (json!([2.0]), json!(["inconclusive"])));
}

#[test]
fn the_old_sides_warnings_are_shown() {
    let project =
        repository("params.n = [1, 2]\n[backend.command]\nbuild = 'true {{ n }}'\nrun = ['echo', '1']\n", &[]);
    project.edit("repo/e.toml", "true {{ n }}", "true");
    let warning = "on the old side: different builds lead to the same command";
    project.runner_ok(&format!("{AGAINST} --format markdown")).stderr_has(warning).stdout_has(warning);
}

#[test]
fn it_says_why_it_stopped_and_what_it_could_have_missed() {
    let project = repository("backend.command.run = ['sh', 'job', '{{ sample }}']\n", &[("job", "echo 100\n")]);
    project.runner_ok(&format!("{AGAINST} --strict")).stderr_has("with every verdict settled, after 8 rounds");
    project.write("repo/job", "echo $((90 + $1 % 2 * 22))\n");
    let missed = "after 12 rounds; a regression of up to 12.0% could have been missed";
    project.runner_ok(&format!("{AGAINST} --max-rounds 12")).stderr_has("at `--max-rounds` (12)").stderr_has(missed);
    project.runner(&format!("{AGAINST} --max-time 1ms --strict")).exits(1).stderr_has("at `--max-time` (1ms)");
    project.write("a.csv", "time\n1\n2\n");
    project.runner_ok("compare a.csv a.csv");
    project.runner("compare a.csv a.csv --strict").exits(1);
    project.write("both.csv", format!("name,time\n{}", "a,1\nb,1\n".repeat(8)));
    project.write("one.csv", format!("name,time\n{}", "a,1\n".repeat(8)));
    project.runner_ok("compare both.csv one.csv");
    project.runner("compare both.csv one.csv --strict").exits(1);
    project.runner_ok("compare one.csv both.csv --strict");
}

#[test]
fn a_launch_is_charged_once_and_all_its_rows_go_on_together() {
    let project = repository("", &[("job", "seq -f '%g 100' 2 400; echo 1 $((90 + $1 % 2 * 20))\n")]);
    let experiment = "params.i = { from = 1, to = 400 }\nmeasure.metric = 'v'\n[backend.command]\n\
                      run = ['sh', 'job', '{{ sample }}']\ntable = '^(?<i>\\d+) (?<v>\\d+)$'\n";
    project.write("repo/e.toml", experiment);
    commit(&project);
    // Charged for each row, these launches would use up the limit in the fewest rounds that give a verdict.
    project.write("repo/job", "sleep 0.02; seq -f '%g 100' 400\n");
    project.runner_ok(&format!("{AGAINST} --max-time 2m --max-rounds 20 --out run")).stderr_has("`--max-rounds` (20)");
    assert_eq!(project.column("show run --where i==400", "samples"), json!([20, 20]));
}

/// A package under `folder`, whose cost has been doubled in the working tree.
fn python_repository(folder: &str, run: &str) -> TestProject {
    let layout = if folder == "src" { "package-dir = { '' = 'src' }" } else { "" };
    let settings =
        format!("[project]\nname = 'mylib'\nversion = '1'\n[tool.setuptools]\npackages = ['mylib']\n{layout}");
    let package = format!("{folder}/mylib/__init__.py");
    let project = repository(
        &format!("backend.command.run = [{run}, 'bench/b.py']\n"),
        &[
            ("pyproject.toml", &settings),
            (&package, "COST = 100\n"),
            ("bench/b.py", "import mylib\nprint(mylib.COST)\n"),
        ],
    );
    project.write(&format!("repo/{package}"), "COST = 200\n");
    project
}

/// Makes a virtual environment, and installs the repository into it with the pip and setuptools of the tests' Python.
fn install(project: &TestProject, environment: &str, flags: &str) {
    project.shell_ok(&format!(
        "python3 -m venv --without-pip {environment} && \
         PYTHONPATH=$(python3 -c 'import site; print(site.getsitepackages()[0])') \
         {environment}/bin/python -m pip install -q --no-index --no-build-isolation --no-deps {flags} ./repo"
    ));
}

const IN_ENVIRONMENT: &str = "PATH=\"$PWD/env/bin:$PATH\"";

#[test]
fn an_editable_install_imports_each_sides_own_code() {
    for (folder, kind) in [("src", "__editable__.mylib-1.pth"), (".", "__editable___mylib_1_finder.py")] {
        let project = python_repository(folder, "'python3'");
        install(&project, "env", "-e");
        project.shell_ok(&format!("ls env/lib/*/site-packages/{kind}"));
        assert_slower(&project, IN_ENVIRONMENT);
        // An isolated Python can't be redirected. By now it reads the module's cached bytecode, and not its source.
        project.edit("repo/e.toml", "'python3'", "'python3', '-I'");
        against_with(&project, IN_ENVIRONMENT, "--same-experiment").exits(2).stderr_has("reads the working tree's");
    }
}

#[test]
fn an_environment_inside_the_repository_serves_both_sides() {
    let project = python_repository("src", "'.venv/bin/python'");
    install(&project, "repo/.venv", "-e");
    assert_slower(&project, "");
}

#[test]
fn an_installed_copy_of_the_working_tree_is_refused() {
    let project = python_repository("src", "'python3'");
    install(&project, "env", "");
    assert_refused(&project, IN_ENVIRONMENT, "pip install -e");
}

#[test]
fn pythonpath_is_redirected_and_a_sites_own_customisation_still_runs() {
    let project = python_repository("src", "'python3'");
    project.write("site/sitecustomize.py", "import builtins\nbuiltins.show = print\n");
    project.shell_ok("cd repo && sed -i s/print/show/ bench/b.py && git commit -qm show bench && ln -s repo ../link");
    assert_slower(&project, "PYTHONPATH=\"$PWD/site:$PWD/repo/src\"");
    assert_slower(&project, "PYTHONPATH=\"$PWD/link/src:$PWD/site\"");
}

const PROGRAM: (&str, &str) = ("bin/prog", "#!/bin/sh\necho 100\n");

/// Commits an experiment with these backend keys, in which `@` is the project's path, and doubles the program's cost.
fn change_program(project: &TestProject, keys: &str) {
    let keys = keys.replace('@', project.path("").to_str().unwrap());
    project.write("repo/e.toml", format!("{COST}[backend.command]\n{keys}"));
    project.write(&format!("repo/{}", PROGRAM.0), PROGRAM.1);
    commit(project);
    project.edit("repo/bin/prog", "100", "200");
}

#[test]
fn absolute_paths_and_links_into_the_working_tree_are_redirected() {
    let project = repository("", &[PROGRAM]);
    project.shell_ok("ln -s \"$PWD/repo/bin/prog\" repo/link && ln -s repo/bin/prog outside");
    for (keys, variables) in [
        ("run = ['prog']", "PATH=\"$PWD/repo/bin:$PATH\""),
        ("run = ['prog']\nenv.PATH = '@repo/bin'", ""),
        ("shell = '\"$WORKSPACE/bin/prog\"'", "WORKSPACE=\"$PWD/repo\""),
        ("shell = 'cd \"@repo\" && bin/prog'", ""),
        ("run = ['./link']", ""),
        ("run = ['@outside']", ""),
    ] {
        change_program(&project, keys);
        assert_slower(&project, variables);
    }
}

#[test]
fn any_other_route_into_the_working_tree_is_refused() {
    let project = repository("", &[PROGRAM]);
    project.shell_ok("mkdir tools && ln -s ../repo/bin/prog tools/linked");
    project.write("repo/job", format!("'{}'\n", project.path("repo/bin/prog").display()));
    for keys in ["run = ['sh', 'job']", "run = ['linked']", "build = 'sh job > cost'\nrun = ['cat', 'cost']"] {
        change_program(&project, keys);
        assert_refused(&project, "PATH=\"$PWD/tools:$PATH\"", "reads the working tree's bin/prog");
    }
}

#[test]
fn a_changed_link_in_the_working_tree_is_refused_too() {
    let project = repository("backend.command.run = ['sh', 'job']\n", &[("a", "100\n"), ("b", "200\n")]);
    project.write("repo/job", format!("cat '{}'\n", project.path("repo/chosen").display()));
    project.shell_ok("ln -s a repo/chosen");
    commit(&project);
    project.shell_ok("ln -sf b repo/chosen");
    assert_refused(&project, "", "reads the working tree's chosen");
}

#[test]
fn a_shared_build_folder_is_refused() {
    let makefile = "all:\n\tcp bin/prog \"$(OUT)/prog\"\nrun: all\n\t\"$(OUT)/prog\"\n";
    let project = repository("", &[PROGRAM, ("Makefile", makefile)]);
    project.shell_ok("mkdir shared && ln -s ../shared repo/out");
    for keys in [
        "build = 'cp bin/prog \"@shared\"'\nrun = ['@shared/prog']",
        "build = 'cp bin/prog out'\nrun = ['out/prog']",
        "build = 'bin/prog > out/cost'\nrun = ['cat', 'out/cost']",
        "run = ['make', '-s', 'run']",
    ] {
        change_program(&project, keys);
        assert_refused(&project, "OUT=\"$PWD/shared\"", "where both sides share it");
    }
}

#[test]
fn each_side_gets_a_target_folder_of_its_own_from_cargo() {
    let manifest = "[package]\nname = 'cost'\nedition = '2021'\n[workspace]\n";
    let files = [("Cargo.toml", manifest), ("src/main.rs", "fn main() { println!(\"100\") }\n")];
    let experiment =
        "[backend.command]\nbuild = 'cargo build -q --offline'\nshell = '\"$CARGO_TARGET_DIR/debug/cost\"'\n";
    let project = repository(experiment, &files);
    project.edit("repo/src/main.rs", "100", "200");
    assert_slower(&project, "CARGO_TARGET_DIR=\"$PWD/target\" CARGO_BUILD_BUILD_DIR=\"$PWD/target\"");
}

#[test]
fn a_program_that_was_built_beforehand_is_refused() {
    let source = "#include <stdio.h>\nint main(void) { puts(\"100\"); }\n";
    let project = repository("backend.command.run = ['build/cost']\n", &[("cost.c", source)]);
    project.edit("repo/cost.c", "100", "200");
    project.shell_ok("mkdir repo/build installed && cc -o repo/build/cost repo/cost.c && cp repo/build/cost installed");
    let reason = "wasn't built from its sources";
    assert_refused(&project, "", reason);
    project.edit("repo/e.toml", "build/cost", "cost");
    project.shell_ok("cd repo && git commit -qm path e.toml");
    assert_refused(&project, "PATH=\"$PWD/installed:$PATH\"", reason);
    assert_refused(&project, "PATH=\"$PWD/repo/build:$PATH\"", reason);
    project.append("repo/e.toml", "backend.command.build = 'mkdir -p build && cc -o build/cost cost.c'\n");
    project.shell_ok("cd repo && git commit -qm build e.toml");
    assert_slower(&project, "PATH=\"$PWD/repo/build:$PATH\"");
}

#[test]
fn a_change_that_the_program_never_reads_passes_with_a_note() {
    let project = repository("backend.command.run = ['bin/prog']\n", &[PROGRAM, ("other.c", "")]);
    project.write("repo/other.c", "int x;\n");
    project.runner_ok(AGAINST).stdout_has("1 same").stderr_has("read none of those that differ, such as other.c");
}

/// A script that prints Google Benchmark's JSON. A benchmark whose time is 0 has an error.
fn suite_script(benchmarks: &[(&str, u32)]) -> String {
    let entry = |(name, time): &(&str, u32)| match time {
        0 => json!({ "name": name, "run_type": "iteration", "error_occurred": true, "error_message": "no input" }),
        _ => json!({
            "name": name, "run_type": "iteration", "iterations": 10, "real_time": time, "cpu_time": time,
            "time_unit": "ns", "bytes_per_second": 1e9 / f64::from(*time),
        }),
    };
    format!("echo '{}'\n", json!({ "context": {}, "benchmarks": Vec::from_iter(benchmarks.iter().map(entry)) }))
}

#[test]
fn benchmarks_that_appear_vanish_or_err_are_reported() {
    let project = repository("", &[("job", &suite_script(&[("kept", 100), ("gone", 100), ("mended", 0)]))]);
    project.write("repo/e.toml", "[backend.command]\nrun = ['sh', 'job']\nsuite = 'google-benchmark'\n");
    commit(&project);
    project.write("repo/job", suite_script(&[("kept", 100), ("added", 100), ("mended", 100)]));
    for flags in ["", "--same-experiment"] {
        let output = project.runner_ok(&format!("{AGAINST} {flags}")).stdout_has("1 same, 3 missing");
        let output = output.stderr_has("only the old side has benchmark=gone");
        let output = output.stderr_has("only the working tree has benchmark=added");
        output.stderr_has("only the old side fails at benchmark=mended").stderr_has("no input");
    }
    project.runner_ok(&format!("{AGAINST} --where \"benchmark == 'added'\"")).stdout_has("1 missing");
    project.write("repo/job", suite_script(&[("kept", 100), ("gone", 0)]));
    project.runner(AGAINST).exits(1).stderr_has("only the working tree fails at benchmark=gone");
    project.write("repo/job", suite_script(&[("kept", 200), ("gone", 100)]));
    for metric in ["time", "bytes_per_second"] {
        let rows = project.rows_with_exit(&format!("{AGAINST} --set measure.metric={metric}"), 1);
        assert_eq!(column(&rows, "verdict"), json!(["worse", "same", "missing"]));
    }

    project.write("repo/job", "echo broken >&2; exit 1\n");
    project.runner(AGAINST).exits(1).stderr_has("only the working tree fails");
    commit(&project);
    project.write("repo/job", suite_script(&[("kept", 100)]));
    project.runner_ok(AGAINST).stderr_has("only the old side fails").stderr_has("broken");
}

#[test]
fn a_build_folder_with_a_computed_path_is_the_old_sides_own_or_is_refused() {
    let experiment = "[backend.command]\nbuild = 'd=$(printenv \"$BASE\")/$SUB; mkdir -p \"$d\"; cp cost \"$d\"'\n\
                      shell = 'cat \"$(printenv \"$BASE\")/$SUB/cost\"'\n";
    let project = repository(experiment, &[("cost", "100\n")]);
    project.write("repo/cost", "200\n");
    project.shell_ok("mkdir tmp home");
    assert_slower(&project, "TMPDIR=\"$PWD/tmp\" BASE=TMPDIR SUB=out");
    for folder in [".", "out", ".cache/out"] {
        assert_refused(&project, &format!("HOME=\"$PWD/home\" BASE=HOME SUB={folder}"), "where both sides share it");
    }
}

#[test]
fn resuming_starts_afresh_after_an_edit_to_a_file_that_the_experiment_does_not_name() {
    let project = repository("backend.command.run = ['sh', 'job']\n", &[("job", ". ./part\n"), ("part", "echo 100\n")]);
    project.append("repo/part", "\n");
    let line = format!("{AGAINST} --out run --resume");
    project.runner_ok(&line);
    project.runner_ok(&line).stdout_has("1 same").stderr_lacks("identical");
    project.write("repo/part", "echo 200\n");
    project.runner(&line).exits(1).stdout_has("1 worse");
}

#[test]
fn an_ignored_input_that_the_build_remakes_is_each_sides_own() {
    let experiment = "[backend.command]\nbuild = 'make -s'\nrun = ['cat', 'made.dat']\ninputs = ['cost', 'made.dat']\n";
    let project = repository(experiment, &[("cost", "100\n"), ("Makefile", "made.dat: cost\n\tcp cost made.dat\n")]);
    project.shell_ok("cd repo && echo 200 > cost && make -s");
    assert_slower(&project, "");
}

#[test]
fn a_point_that_comes_to_break_a_limit_fails() {
    let experiment = "params.n = [1, 2]\nmetrics.size.regex = 'size (.+)'\nmetrics.time.take = 'first'\n\
                      backend.command.shell = 'echo 100; echo size $(({{ n }} * 10))'\n\
                      objective = { minimize = 'time', subject_to = { small = 'size < 15' } }\n";
    let project = repository(experiment, &[]);
    project.edit("repo/e.toml", "* 10", "* 12");
    project.runner_ok(&format!("{AGAINST} --strict"));
    project.edit("repo/e.toml", "* 12", "* 20");
    project.runner(AGAINST).exits(1).stderr_has("breaks the limit `small` (size < 15) at n=1\n");
}
