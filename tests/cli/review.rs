//! Tests of `runner plan --against`.

use serde_json::{Value, json};

use crate::project::TestProject;

const EXPERIMENT: &str = r#"
[params]
n = [1, 2, 3]
[backend.command]
build = "touch \"$PROJECT/started\""
run = ["sh", "work.sh", "{{ n }}", "table.txt", "local.dat"]
inputs = ["work.sh"]
[metrics]
time = { regex = '(.+)' }
[measure]
repeat = 6
[objective]
minimize = "time"
[claims]
quick = "best().time < 5"
[profile.quick]
"#;

fn repository() -> TestProject {
    let project = TestProject::new().env("RUNNER_RESULTS", "");
    project.write("repo/experiments/e.toml", EXPERIMENT);
    project.write("repo/experiments/work.sh", "echo $1");
    project.write("repo/experiments/table.txt", "1");
    project
        .shell_ok("cd repo && git init -q -b main && git add . && git commit -qm one && touch experiments/local.dat");
    project
}

const PLAN: &str = "plan repo/experiments/e.toml --against main";

/// The kind of change, the value of `n` and the detail of each row of the plan.
fn changes(project: &TestProject) -> Value {
    let rows = project.rows(PLAN);
    rows.iter().map(|row| json!([row["change"], row.get("n"), row["detail"]])).collect()
}

#[test]
fn each_kind_of_change_is_reported() {
    let project = repository();
    project.runner_ok(PLAN).stdout_has("No changes.").stdout_has("3 points and 21 samples");
    project.edit("repo/experiments/e.toml", "[1, 2, 3]", "[2, 3, 4]");
    project.edit("repo/experiments/e.toml", "< 5", "< 4");
    let overrides =
        "[[override]]\nwhen = 'n == 2'\nbackend.command.env.A = 1\n[[override]]\nwhen = 'n == 3'\nmeasure.warmup = 0";
    project.edit("repo/experiments/e.toml", "[profile.quick]", overrides);
    let expected =
        json!([["changed", 2, "command"], ["changed", 3, "measuring"], ["added", 4, null], ["removed", 1, null]]);
    assert_eq!(json!(changes(&project).as_array().unwrap()[..4]), expected);
    project
        .runner_ok(&format!("{PLAN} --format markdown"))
        .stdout_has("**1 point added, 1 point removed, 2 points changed; 0 as before.**")
        .stdout_has("| claims.quick | \"best().time &lt; 5\" | \"best().time &lt; 4\" |");

    project.shell_ok("cd repo && git checkout -q . && echo 2 > experiments/table.txt");
    assert_eq!(changes(&project)[2], json!(["changed", 3, "source"]));
    assert_eq!(changes(&project)[3], json!(["source", null, "experiments/table.txt"]));
    project.shell_ok("cd repo/experiments && mv e.toml new.toml");
    let output = project.runner_ok("plan repo/experiments/e.toml repo/experiments/new.toml --against main");
    output.stdout_has("3 points removed").stdout_has("3 points added").stdout_has("e.toml: experiment: deleted");
    project.runner("plan repo/experiments/new.toml --against nothing").exits(2).stderr_has("no revision");
    assert!(!project.path("started").exists());
}

#[test]
fn published_results_go_stale_only_when_their_points_change() {
    let project = repository();
    project.shell_ok(
        "cd repo && \"$RUNNER\" run experiments/e.toml && \
         \"$RUNNER\" publish experiments/e.toml --to results/paper && rm -r results/runs && git add results && \
         git commit -qm two",
    );
    let plan = || project.runner_ok(PLAN);
    project.edit("repo/experiments/e.toml", "[1, 2, 3]", "[1, 2, 3, 4]");
    let harmless = "[derived]\nunused = 'n'\n[[override]]\nwhen = 'n == 4'\nmeasure.warmup = 2";
    project.edit("repo/experiments/e.toml", "[profile.quick]", harmless);
    project.shell_ok(
        "mkdir -p repo/other/experiments && cp repo/experiments/*.txt repo/other/experiments && \
         echo 'backend.command.run = [\"true\"]' > repo/other/experiments/e.toml",
    );
    project.runner_ok("plan repo/other/experiments/e.toml --against main").stdout_lacks("stale");
    project.shell_ok("cd repo/experiments && mv table.txt other.sh");
    plan().stdout_has("experiments/table.txt is gone");
    project.edit("repo/experiments/e.toml", "[\"work.sh\"]", "[\"*.sh\"]");
    plan().stdout_has("experiments/other.sh is new");
    project.edit("repo/experiments/e.toml", "[\"*.sh\"]", "[\"work.sh\"]");
    project.shell_ok("cd repo/experiments && mv other.sh table.txt");
    plan().stdout_has("going by paper").stdout_lacks("stale");
    project.edit("repo/experiments/e.toml", "[1, 2, 3, 4]", "[1, 2, 4]");
    plan().stdout_has("results/paper: 1 of its 3 points are no longer on the grid");
    project.edit("repo/experiments/e.toml", "\"local.dat\"", "\"-v\"");
    project.write("repo/experiments/work.sh", "echo 7");
    plan()
        .stdout_has("experiments/work.sh has changed; `backend.command.run` has changed")
        .stdout_has("This makes 1 published result stale");
    project.shell_ok("cd repo && git commit -qam three");
    plan().stdout_has("stale before this change too");
}

#[test]
fn planning_an_untrusted_branch_starts_nothing_and_reads_no_outside_file() {
    let project = repository();
    project.write("secret.csv", "n\nhunter22\n");
    project.write("repo/hooks/post-index-change", "#!/bin/sh\ntouch \"$PROJECT/started\"");
    project.write("repo/k.c", format!("#include \"{}\"\nvoid k(void) {{}}", project.path("secret.csv").display()));
    project.shell_ok(
        "cd repo && chmod +x hooks/* && git config core.hooksPath \"$PWD/hooks\" && \
         ln -s ../secret.csv link.csv && cp ../secret.csv .git/token.csv",
    );
    let command = "backend.command.run = ['true']\n";
    for file in [
        format!("{command}params.c.file = '../secret.csv'"),
        format!("{command}params.c.file = 'link.csv'"),
        format!("{command}params.c.file = '.git/token.csv'"),
        format!("{command}extends = '../secret.csv'"),
        format!("{command}reference.file = '../secret.csv'"),
        format!("{command}backend.command.inputs = ['../*.csv']"),
        format!("{command}backend.command.files.deck = '../secret.csv'"),
        "backend.replay.file = 'link.csv'".into(),
        "backend.kernel = { source = 'k.c', name = 'k', size = [1], block = [1] }".into(),
    ] {
        project.write("repo/bad.toml", &file);
        let output = project.runner("plan repo/bad.toml --against main").exits(2).stderr_has("lies outside");
        assert!(!(output.stdout + &output.stderr).contains("hunter22"), "{file}");
    }
    project.write("repo/k.c", "void k(void) {}");
    project.write("repo/runner.toml", "compiler = 'hooks/post-index-change'\ncache = '../planted'");
    project.runner_ok("plan repo/bad.toml --against main");
    assert!(!project.path("started").exists() && !project.path("planted").exists());
}

/// A repository whose `e.toml` is committed, with any other files that are given.
fn committed(experiment: &str, files: &[(&str, &str)]) -> TestProject {
    let project = TestProject::with(experiment);
    files.iter().for_each(|(name, text)| project.write(name, text));
    project.shell_ok("git init -q -b main && git add . && git commit -qm one");
    project
}

/// Makes each edit of `e.toml` by itself, and checks its weakenings. Those are given one to a line.
#[track_caller]
fn assert_weakenings(project: &TestProject, edits: &[(&str, &str, &str)]) {
    let original = project.read("e.toml");
    for (from, to, expected) in edits {
        project.edit("e.toml", from, to);
        let rows = project.rows("plan e.toml --against main");
        let weakened = rows.iter().take_while(|row| row["change"] == "weakened");
        let found: Vec<_> = weakened.map(|row| row["detail"].as_str().unwrap()).collect();
        assert_eq!(found.join("\n"), *expected, "{from} → {to}");
        project.write("e.toml", &original);
    }
}

const CHECKED: &str = r#"
[params]
n = [1, 2, 3]
slack = 0.5
[backend.command]
run = ["echo", "{{ n }}"]
[metrics]
time = { regex = '(.+)' }
error = { expr = "time - n" }
[checks]
exact = "error < slack"
sane = "0 < time and time < '9 s'"
[claims]
grows = "at(n=3).time / at(n=1).time > 2"
[reference]
file = "paper.csv"
rtol = "5%"
[profile.ci]
"#;

#[test]
fn a_condition_that_is_gone_or_easier_to_meet_weakens_the_evidence() {
    let project = committed(CHECKED, &[("paper.csv", "n,time\n1,1\n2,2\n"), ("part.csv", "n,time\n1,1.1\n")]);
    let (sane, grows) = ("checks.sane: loosened from 0 < time and time < '9 s' to", "at(n=3).time / at(n=1).time");
    assert_weakenings(
        &project,
        &[
            ("exact = \"error < slack\"", "", "checks.exact: removed; it was error < slack"),
            ("exact =", "renamed =", ""),
            ("'9 s'", "'8000 ms' and n > 0", ""),
            ("0 < time and", "time > 0.5 and", ""),
            ("'9 s'", "'1 min'", &format!("{sane} 0 < time and time < '1 min'")),
            ("0 < time and ", "", &format!("{sane} time < '9 s'")),
            ("0 < time", "0 <= time", &format!("{sane} 0 <= time and time < '9 s'")),
            (
                "< slack\"",
                "< slack and n > 0 or true\"",
                "checks.exact: may be weaker: rewritten from error < slack to error < slack and n > 0 or true",
            ),
            ("slack = 0.5", "slack = 5", "checks.exact: may be weaker: it depends on params.slack, which has changed"),
            ("time - n", "0 * n", "checks.exact: may be weaker: it depends on metrics.error.expr, which has changed"),
            ("> 2", "> 2.5", ""),
            ("> 2", "> 1", &format!("claims.grows: loosened from {grows} > 2 to {grows} > 1")),
            (
                "[profile.ci]",
                "[profile.ci]\nreference.rtol = 0.5",
                "reference.rtol: loosened from 5% to 50%, with the profile ci",
            ),
            ("\"5%\"", "0.01", ""),
            ("rtol = \"5%\"", "", "reference.rtol: loosened from 5% to 10%"),
            ("file = \"paper.csv\"", "", "reference: removed, so the results are no longer compared with it"),
            ("paper.csv", "part.csv", "reference: of its 2 figures, 1 removed and 1 changed"),
            (
                "[checks]",
                "[measure]\nrepeat = 2\n[checks]",
                "measure.repeat: the minimum number of samples falls from 8 to 2",
            ),
            ("[checks]", "[measure]\nrepeat = 20\n[checks]", ""),
        ],
    );

    project.edit("e.toml", "exact = \"error < slack\"", "");
    let markdown = project.runner_ok("plan e.toml --against main --format markdown").stdout;
    let headings: Vec<_> = markdown.lines().filter(|line| line.starts_with("**") || line.starts_with("###")).collect();
    assert_eq!(headings[..2], ["**This change weakens the evidence in 1 place.**", "### Weaker evidence"]);
    project.runner_ok("plan e.toml --against main").stdout_has("main\n\nWeaker evidence\nchecks.exact: removed");
}

#[test]
fn a_claim_or_a_reference_figure_can_lose_its_point() {
    let project = committed(CHECKED, &[("paper.csv", "n,time\n1,1\n2,2\n")]);
    let (unjudged, gone) =
        ("claims.grows: can't be judged, since at(n=3)", "reference: the grid no longer has a point");
    let typo = "[claims]\ntypo = 'at(n=7).time > 0'";
    assert_weakenings(
        &project,
        &[
            ("[1, 2, 3]", "[1, 2, 3, 4]", ""),
            ("[1, 2, 3]", "[1, 2, 4]", &format!("{unjudged} has left the grid")),
            (
                "[checks]",
                "[constraints]\nodd = 'n != 2'\n[checks]",
                &format!("{gone} for 1 of its 2 figures, such as n=2"),
            ),
            ("slack = 0.5", "slack = 0.5\nmode = [1, 2]", &format!("{unjudged} matches several points")),
            ("[claims]", typo, "claims.typo: can't be judged, since at(n=7) is not on the grid"),
        ],
    );
    project.edit("e.toml", "[claims]", "[claims]\nother = 'at(n=1).time > 0'");
    project.runner_ok("plan e.toml --against main --where n==2").stdout_lacks("weakens");

    let too_large_to_list = "params = { a = { from = 1, to = 1000 }, b = { from = 1, to = 1000 } }\n\
        backend.command.run = ['true']\nobjective.minimize = 'time'\nsearch.strategy = 'random'\n\
        claims.edge = 'at(a=1000, b=5).time > 0'";
    let left = "claims.edge: can't be judged, since at(a=1000 b=5) has left the grid";
    assert_weakenings(
        &committed(too_large_to_list, &[]),
        &[
            ("b = { from = 1,", "b = { from = 2,", ""),
            ("to = 1000 }, b", "to = 999 }, b", left),
            ("claims.", "constraints.c = 'a + b != 1005'\nclaims.", left),
        ],
    );
}

#[test]
fn a_removed_or_loosened_limit_weakens_the_evidence() {
    let limited =
        "backend.command.run = ['true']\n[objective]\nminimize = 'time'\nsubject_to.prompt = \"time < '2 ms'\"";
    assert_weakenings(
        &committed(limited, &[]),
        &[
            ("subject_to", "# ", "objective.subject_to.prompt: removed; it was time < '2 ms'"),
            ("2 ms", "1 s", "objective.subject_to.prompt: loosened from time < '2 ms' to time < '1 s'"),
            ("2 ms", "900 us", ""),
        ],
    );
}

#[test]
fn looser_verification_of_a_kernel_weakens_the_evidence() {
    let kernel = "params.n = [1, 2]\n[backend.kernel]\nsource = 'k.c'\nname = 'k'\nrtol = 0.001\n\
        reference = { name = 'right' }\nargs.x = { type = 'f32', shape = [4], min = 0 }\n# end";
    assert_weakenings(
        &committed(kernel, &[("k.c", "void k(float *x) {}\nvoid right(float *x) {}")]),
        &[
            ("0.001", "0.0001", ""),
            ("0.001", "0.1", "backend.kernel.rtol: loosened from 0.001 to 0.1"),
            ("min = 0", "min = 0, rtol = 0.5", "backend.kernel.args.x.rtol: loosened from 0.001 to 0.5"),
            ("min = 0", "min = 1, max = 9", ""),
            ("min = 0", "min = -1", "backend.kernel.args.x.min: loosened from 0 to -1"),
            ("# end", "atol = 0.5", "backend.kernel.atol: may be looser: 0.5 replaces the default"),
            ("reference =", "#", "backend.kernel.reference.name: removed; it was \"right\""),
            (
                "# end",
                "[[override]]\nwhen = 'n == 2'\nbackend.kernel.rtol = 0.5",
                "backend.kernel.rtol: loosened from 0.001 to 0.5, where n == 2",
            ),
        ],
    );
}

#[test]
fn new_claims_are_judged_by_the_published_results() {
    let project = committed(CHECKED, &[("paper.csv", "n,time\n1,1\n")]);
    project.shell_ok(
        "\"$RUNNER\" run e.toml && \"$RUNNER\" publish e.toml --to results/paper && rm -r results/runs && \
         git add results && git commit -qm two",
    );
    let project = project.env("RUNNER_RESULTS", "");
    let refuted = "claims.new: at(n=2).time < 1.5 is false by the results in results/paper";
    assert_weakenings(
        &project,
        &[
            ("[claims]", "[claims]\nnew = 'at(n=2).time < 1.5'", refuted),
            ("[claims]", "[claims]\nnew = 'at(n=2).time < 2.5'", ""),
        ],
    );
    project.edit("e.toml", "[claims]", "[claims]\nnew = 'at(n=2).error > 5'");
    project.runner_ok("plan e.toml --against main").stdout_has("is false by").stdout_has("at(n=2).error = 0");
    project.edit("e.toml", "time - n", "time + 9");
    project.runner_ok("plan e.toml --against main").stdout_lacks("is false by");
    project.shell_ok("git checkout -q . && git rm -qr results");
    project.runner_ok("plan e.toml --against main").stdout_has("results/paper: these published results are gone");
}

#[test]
fn the_part_of_a_value_that_changed_is_shown() {
    let flags: Vec<_> = (0..100).map(|index| format!("-DFLAG{index}")).collect();
    let experiment = format!(
        "params.data = ['/srv/sets/2024/big/in.txt']\n[backend.command]\nrun = ['true']\n\
         env = {{ CC = '/opt/gcc/12/bin/cc -I/usr/private/lib/include', FLAGS = '{}' }}",
        flags.join(" ")
    );
    let project = committed(&experiment, &[]);
    for (from, to) in [("gcc/12", "gcc/13"), ("2024", "2025"), ("FLAG50", "FAST"), ("FLAG90", "LOOSE")] {
        project.edit("e.toml", from, to);
    }
    for format in ["markdown", "html"] {
        let output = project.runner_ok(&format!("plan e.toml --against main --format {format}"));
        let text = output.stdout_lacks("private").stdout.replace("&#x2f;", "/");
        for part in ["…/12/bin/cc", "…/13/bin/cc", "-DFLAG50", "-DFAST", "-DFLAG90", "-DLOOSE"] {
            assert!(text.contains(part), "no {part} in {text}");
        }
        // Once among the settings, and once among the points.
        assert!(
            ["…/2024/big/in.txt", "…/2025/big/in.txt"].iter().all(|path| text.matches(path).count() >= 2),
            "{text}"
        );
    }
}

#[test]
fn unchanged_files_are_only_counted() {
    let plain = "backend.command.run = ['true']";
    let project = committed(plain, &[("a.toml", plain), ("b.toml", plain)]);
    let plan = || project.runner_ok("plan a.toml b.toml e.toml --against main --format markdown");
    plan().stdout_has("**No changes in 3 experiments.**").stdout_lacks("###");
    project.edit("e.toml", "true", "false");
    plan().stdout_has("**Changes in 1 of 3 experiments.**").stdout_has("### e.toml").stdout_lacks("a.toml");
}

#[test]
fn the_cost_says_when_old_timings_no_longer_apply() {
    let project = repository();
    project.runner_ok("run repo/experiments/e.toml");
    for (file, from, to, expected) in [
        ("e.toml", "< 5", "< 4", "without builds, going by e-"),
        ("e.toml", "[1, 2, 3]", "[1, 2, 3, 4]", "whose median stands in for the points that it lacks"),
        ("e.toml", "[1, 2, 3]", "[7, 8]", "no longer apply (it measured none of these points)"),
        ("e.toml", "\"local.dat\"", "\"-O0\"", "no longer apply (backend.command.run has changed)"),
        ("work.sh", "echo", "sleep 9; echo", "no longer apply (work.sh has changed)"),
    ] {
        project.edit(&format!("repo/experiments/{file}"), from, to);
        project.runner_ok(PLAN).stdout_has(expected);
        project.shell_ok("git -C repo checkout -q .");
    }
}

#[test]
fn a_change_to_what_counts_as_better_weakens_the_evidence() {
    let study = "backend.command.run = ['true']\nmetrics.size = { regex = 'size=(.+)', better = 'lower' }\n";
    let tuning = format!("{study}[objective]\nminimize = 'time'\n[profile.ci]\n");
    let reversed = "objective.minimize: reversed from minimize time to maximize time";
    assert_weakenings(
        &committed(&tuning, &[]),
        &[
            ("minimize", "maximize", reversed),
            ("ci]", "ci]\nobjective.maximize = 'time'", &format!("{reversed}, with the profile ci")),
            ("'time'", "'size'", "objective.minimize: changed from minimize time to minimize size"),
            ("minimize", "# ", "objective.minimize: removed; it was time"),
            ("'time'", "['time', 'size']", ""),
            ("ci]", "ci]\n[measure]\nmetric = 'size'", "measure.metric: comparisons judge size in place of time"),
        ],
    );
    let redefined = "objective.minimize: may be weaker: it depends on metrics.size.regex, which has changed";
    assert_weakenings(&committed(&tuning.replace("'time'", "'size'"), &[]), &[("size=", "bytes=", redefined)]);
    let flipped = "metrics.size.better: reversed from lower to higher";
    assert_weakenings(&committed(study, &[]), &[("lower", "higher", flipped)]);
}
