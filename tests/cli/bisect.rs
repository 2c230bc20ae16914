//! Tests of `runner bisect`. The measured script prints its own figures, with noise that follows from the sample's index.

use serde_json::{Value, json};

use crate::project::{TestProject, assert_all, assert_cells, column, kill, number, wait_until};

const EXPERIMENT: &str = "params.n = [1]\nmetrics.time.regex = '(.+)'\nmeasure.warmup = 0\n[backend.command]\n\
    run = ['sh', 'job.sh', '{{ n }}', '{{ sample }}']\n";

/// A repository in `repo` with a commit for each version of `job.sh`. The Nth has the tag `cN` and the subject `change N`.
pub fn repository(jobs: impl IntoIterator<Item = impl AsRef<str>>) -> TestProject {
    let project = TestProject::new();
    project.write("repo/e.toml", EXPERIMENT);
    let mut script = String::from("set -e; cd repo; git init -q -b main\n");
    for (index, job) in jobs.into_iter().enumerate() {
        project.write(&format!("jobs/{index}"), format!("{}\n", job.as_ref()));
        script += &format!("cp ../jobs/{index} job.sh; git add .; git commit -q --allow-empty -m 'change {index}'\n");
        script += &format!("git tag c{index}\n");
    }
    project.shell_ok(&script);
    project
}

pub fn hash(project: &TestProject, revision: &str) -> String {
    project.shell_ok(&format!("git -C repo rev-parse {revision}")).stdout.trim().into()
}

/// A script for each figure, and one that fails for each 0.
pub fn printing(figures: &[u32]) -> Vec<String> {
    figures.iter().map(|figure| if *figure == 0 { "exit 3".into() } else { format!("echo {figure}") }).collect()
}

fn subjects(rows: &[Value]) -> Value {
    column(rows, "subject")
}

#[test]
fn the_commit_is_named_past_broken_ones_and_the_working_tree_is_left_alone() {
    let project = repository(printing(&[100, 100, 0, 0, 0, 100, 110, 110, 110]));
    project.write("repo/job.sh", "echo 500\n");
    let state = || project.shell("cd repo && find . -type f -printf '%p %T@ %s\\n' | sort").stdout;
    let before = state();
    let rows = project.rows("bisect repo/e.toml c0..HEAD");
    assert_eq!(rows.len(), 1);
    let commit = hash(&project, "c6");
    assert_cells(&rows[0], json!({"n": 1, "commit": commit, "subject": "change 6", "ratio": 1.1, "verdict": "worse"}));
    assert_eq!(state(), before);
    assert_eq!(project.path("cache/runner/checkouts").read_dir().unwrap().count(), 0);
    project.runner_ok("bisect repo/e.toml c0.. --resume").stdout_has("confirms it").stderr_has("is skipped");
}

#[test]
fn a_step_is_found_under_noise_that_is_larger_than_it() {
    let job = |index: u32| {
        let level = if index < 5 { 1000 } else { 1050 };
        format!("awk -v seed=$(($2 * 100 + {index})) 'BEGIN {{ srand(seed); print {level} + 110 * (rand() - 0.5) }}'")
    };
    let rows = repository((0..8).map(job)).rows("bisect repo/e.toml c0..c7");
    assert_eq!(subjects(&rows), json!(["change 5"]));
    assert!(number(&rows[0], "ratio_low") < 1.05 && number(&rows[0], "ratio_high") > 1.05);
}

#[test]
fn a_wrong_turn_is_caught_by_the_confirmation_and_corrected() {
    // The middle commit looks slow in most of its first 25 rounds, and is as fast as its parent after them.
    let misleading = "echo $(($2 < 25 && $2 % 5 % 2 == 0 ? 110 : 100))";
    let project = repository(["echo 100", "echo 100", misleading, "echo 110", "echo 110"]);
    assert_eq!(subjects(&project.rows("bisect repo/e.toml c0..c4")), json!(["change 3"]));
}

#[test]
fn broken_commits_next_to_the_step_leave_a_range() {
    let project = repository(printing(&[100, 100, 0, 0, 120, 120]));
    let rows = project.rows_with_exit("bisect repo/e.toml c0..c5", 1);
    assert_eq!(subjects(&rows), json!(["change 2", "change 3", "change 4"]));
    assert_all(&rows, |row| row["verdict"] == "inconclusive" && row["ratio"] == 1.2);
    let again = project.runner("bisect repo/e.toml c0..c5 --resume").exits(1);
    again.stdout_has("could only be narrowed").stdout_has("can't be measured");
}

#[test]
fn a_commit_whose_cost_was_taken_back_is_the_answer_only_if_some_of_it_remains() {
    for (figures, culprit) in [
        ([100, 100, 500, 500, 100, 120], "change 5"),
        ([100, 100, 500, 500, 150, 150], "change 2"),
        ([100, 104, 500, 104, 104, 104], "change 1"),
    ] {
        assert_eq!(subjects(&repository(printing(&figures)).rows("bisect repo/e.toml c0..c5")), json!([culprit]));
    }
}

#[test]
fn a_gradual_change_is_blamed_on_no_commit() {
    let project = repository(printing(&[1000, 1006, 1012, 1018, 1024]));
    project.runner("bisect repo/e.toml c0..c4").exits(1).stdout_has("gradual").stdout_lacks("confirms");
}

#[test]
fn every_regression_is_named_with_its_own_points() {
    let job = |first: u32, second: u32| format!("echo $(($1 == 1 ? {first} : $1 == 2 ? {second} : 100))");
    let project = repository([job(100, 100), job(120, 100), job(120, 100), job(120, 105), job(150, 105)]);
    let rows = project.rows("bisect repo/e.toml c0..c4 --set params.n=[1,2,3]");
    assert_eq!(subjects(&rows), json!(["change 1", "change 3", "change 4"]));
    assert_eq!((column(&rows, "n"), column(&rows, "ratio")), (json!([1, 2, 1]), json!([1.2, 1.05, 1.25])));
}

#[test]
fn a_change_to_the_experiment_file_is_found_and_so_is_a_fall_in_a_rate() {
    let project = repository(["echo ${RATE:-100}"; 2]);
    project.append("repo/e.toml", "env.RATE = '80'\n");
    project.shell_ok("cd repo && git commit -qam 'set the rate' && git commit -q --allow-empty -m later");
    let line = "bisect repo/e.toml c0.. --set 'metrics.time.better=\"higher\"'";
    assert_cells(&project.rows(line)[0], json!({"subject": "set the rate", "ratio": 0.8}));
    project.runner(&format!("{line} --same-experiment")).exits(1).stdout_has("is not worse");
}

#[test]
fn a_commit_that_lacks_an_input_or_has_an_invalid_file_never_borrows_from_the_working_tree() {
    let project = repository(["echo 100"]);
    project.append("repo/e.toml", "inputs = ['job.sh']\n");
    project.shell_ok(
        "set -e; cd repo; git commit -qam inputs; git tag good; git rm -q job.sh; git commit -qm 'no script'; \
         git checkout -q good job.sh; echo '[' >> e.toml; git commit -qam 'invalid file'; git checkout -q good .; \
         git commit -qam mended; echo 'echo 120' > job.sh; git commit -qam slow",
    );
    assert_eq!(subjects(&project.rows("bisect repo/e.toml good..")), json!(["slow"]));
    let output = project.runner_ok("trend repo/e.toml --measure good.. --rounds 4");
    output.stdout_has("over 3 commits: 1 step").stderr_has("is skipped: its experiment file is invalid");
}

#[test]
fn a_benchmark_of_a_suite_is_followed_while_others_come_and_go() {
    let job = |time: u32, other: &str| format!("echo 'BenchmarkA 1 {time} ns/op'; echo 'Benchmark{other} 1 50 ns/op'");
    let project = repository([job(100, "B"), job(100, "C"), "exit 1".into(), job(100, "B"), job(130, "C")]);
    project.write("repo/suite.toml", "backend.command = { run = ['sh', 'job.sh'], suite = 'go' }");
    for line in ["bisect repo/suite.toml c0..c4", "trend repo/suite.toml --measure c0..c4 --rounds 4"] {
        let rows = project.rows(line);
        assert_eq!((column(&rows, "benchmark"), subjects(&rows)), (json!(["BenchmarkA"]), json!(["change 4"])));
    }
}

#[test]
fn a_merge_is_named_with_the_range_of_its_branch() {
    let project = repository(printing(&[100, 100]));
    project.shell_ok(
        "cd repo && git checkout -qb side c0 && echo 'echo 130' > job.sh && git commit -qam slow && \
         git checkout -q main && git merge -q --no-ff side -m merge",
    );
    let branch = format!("bisect {}..{}", &hash(&project, "c0")[..7], &hash(&project, "side")[..7]);
    project.runner_ok("bisect repo/e.toml c1..main").stdout_has(&hash(&project, "main")[..7]).stdout_has(&branch);
}

#[test]
fn a_killed_bisection_goes_on_without_measuring_again() {
    let job = |figure| {
        format!(
            "echo >> \"$PROJECT/launches\"; [ -e \"$PROJECT/go\" ] || [ {figure} != 101 ] || sleep 60; echo {figure}"
        )
    };
    let project = repository([100, 101, 120].map(job));
    let child = project.spawn("bisect repo/e.toml c0..c2 --out out");
    wait_until("the second comparison has begun", || project.path("out").read_dir().is_ok_and(|it| it.count() == 2));
    kill(child);
    wait_until("its programs have ended", || project.live_processes().is_empty());
    project.write("go", "");
    project.runner("bisect repo/e.toml c0..c2 --out out").exits(2).stderr_has("--resume");
    let ends = format!("out/{}-{}", &hash(&project, "c0")[..12], &hash(&project, "c2")[..12]);
    let samples = project.rows(&format!("show {ends} --samples"));
    assert_eq!(subjects(&project.rows("bisect repo/e.toml c0..c2 --out out --resume")), json!(["change 2"]));
    assert_eq!(project.rows(&format!("show {ends} --samples")), samples);
    let launches = project.read("launches");
    project.runner_ok("bisect repo/e.toml c0..c2 --out out --resume");
    assert_eq!(project.read("launches"), launches);
}

#[test]
fn a_range_without_a_regression_or_that_is_no_range_says_so() {
    let project = repository(printing(&[0, 100, 100, 80]));
    for (range, code, text) in [
        ("c1..c2", 1, "no commit to find"),
        ("c1..c3", 1, "but better"),
        ("c0..c2", 2, "change 0 can't be measured"),
        ("c2..c1", 2, "not an ancestor"),
        ("c1..c1", 2, "the same commit"),
        ("c1...c2", 2, "not a range"),
        ("c1", 2, "not a range"),
        ("c1..nope", 2, "no revision `nope`"),
    ] {
        project.runner(&format!("bisect repo/e.toml {range} --format csv")).exits(code).stderr_has(text);
    }
}
