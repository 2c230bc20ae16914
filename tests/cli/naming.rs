//! What runner writes: names in generated headers, queries, ratios and summaries.

use serde_json::json;

use crate::project::{TestProject, assert_cells, repo_path};

/// An experiment whose `score` at each point is the template `score`. `rest` holds its other keys.
fn scored(score: &str, rest: &str) -> TestProject {
    TestProject::with(&format!(
        "backend.command.run = ['echo', \"{score}\"]\nmetrics.score.regex = '(\\S+)'\n\
         measure = {{ warmup = 0, repeat = 8, metric = 'score' }}\n{rest}\n"
    ))
}

/// The name that a header's comment gives to a problem's `x`.
fn name_for<'h>(header: &'h str, problem: &str) -> &'h str {
    let comment = header.lines().find(|line| line.starts_with(&format!("/* {problem} would"))).expect(problem);
    comment.trim_end_matches(". */").rsplit(' ').next().unwrap()
}

#[test]
fn problems_that_are_spelled_alike_get_names_of_their_own() {
    let project = scored(
        "{{ 1 if x == {'a-b': 1, 'a_b': 2, '日': 3, '中': 1, 'c': 2}[k] else 2 }}",
        "params = { k = ['a-b', 'a_b', '日', '中', 'c'], x = [1, 2, 3] }\nobjective = { minimize = 'score', per = 'k' }",
    );
    let header = project.runner_ok("best e.toml --format c").stdout_has("#define k_c_x 2\n").stdout;
    let names = ["k=a-b", "k=a_b", "k=日", "k=中"].map(|problem| name_for(&header, problem));
    project.write("tuned.h", &header);
    let digits = names.join(", ");
    let program =
        format!("#include <stdio.h>\n#include \"tuned.h\"\nint main(void) {{ printf(\"%d%d%d%d\", {digits}); }}");
    project.write("use.c", program);
    assert_eq!(project.shell_ok("cc -Wall -Werror use.c && ./a.out").stdout, "1231");

    project.edit("e.toml", "['a-b', 'a_b', '日',", "['日', 'a_b', 'a-b',");
    let script = format!("eval $(\"$RUNNER\" best e.toml --no-tune --format shell); echo ${} $k_c_x", names.join(" $"));
    assert_eq!(project.shell_ok(&script).stderr_has("k=a-b would share names").stdout, "1 2 3 1 2\n");
}

#[test]
fn one_problems_parameter_does_not_take_the_name_of_anothers() {
    let project = scored(
        "{{ x - b_x }}",
        "params = { k = ['a', 'a_b'], x = [1, 2], b_x = [3, 4] }\nobjective = { minimize = 'score', per = 'k' }",
    );
    let script = project.runner_ok("best e.toml --format shell").stdout_lacks("k_a_b_x=").stdout;
    let renamed: Vec<_> = script.lines().filter_map(|line| line.strip_prefix("k_a_b_x_")?.split_once('=')).collect();
    assert!(matches!(renamed[..], [(first, "4"), (second, "1")] if first != second), "{script}");
    assert!(script.contains("k_a_x=1\n") && script.contains("k_a_b_b_x=4\n"), "{script}");
}

#[test]
fn definitions_keep_their_values_and_say_what_is_borrowed() {
    let project = scored(
        "{{ 1 if v == '3.10' else 2 }}",
        "params = { n = ['*/ /*'], v = ['3.1', '3.10'] }\nderived.least = '-9223372036854775807 - 1'\n\
         objective = { minimize = 'score', per = 'n', ignore = 'n' }",
    );
    project.runner_ok("best e.toml --format shell").stdout_has("v=3.10\n").stdout_lacks("borrowed");
    let borrowed = project.runner_ok("best e.toml --for n=7 --format shell").stdout_has("borrowed_from='n=*/ /*'\n");
    borrowed.stderr_has("n=7 was not tuned, and its setting is borrowed from n=*/ /*");
    project.runner_ok("best e.toml --for n=7 --out tuned.h");
    assert!(project.read("tuned.h").contains("/* n=7 was not tuned, and its setting is borrowed from n="));
    let program = "#include <stdio.h>\n#include \"tuned.h\"\nint main(void) { printf(\"%s %ld\", v, least); }";
    project.write("use.c", program);
    assert_eq!(project.shell_ok("cc -Wall -Werror use.c && ./a.out").stdout, "3.10 -9223372036854775808");
}

#[test]
fn exported_problems_that_differ_only_in_their_strides_get_files_of_their_own() {
    let project = TestProject::with(&format!(
        "extends = '{}'\nbackend.fft.device = 'cpu'\nsearch.budget = 1\nmeasure.repeat = 2\nobjective.repeat = 6\n\
         [params]\nproblem = [{{ length = 4, istride = 1 }}, {{ length = 4, istride = 2 }}]\nlibrary = 'generated'\n",
        repo_path("experiments/fft.toml")
    ));
    let files = project.runner_ok("export e.toml --out made --max-rounds 8").stderr_has("would share names").stdout;
    let headers: Vec<String> =
        files.lines().filter(|file| file.ends_with(".h")).map(|file| project.read(file)).collect();
    assert!(matches!(&headers[..], [a, b] if a.contains("+ 1 * i") && b.contains("+ 2 * i")), "{headers:?}");
    project.shell_ok("cc -shared -fPIC made/*.c -o both.so");
}

#[test]
fn a_column_can_be_named_like_a_keyword() {
    let keywords = "user case group order from to end select limit partition current date desc table distinct all when";
    let params: String = keywords.split(' ').skip(1).map(|name| format!("{name} = 5\n")).collect();
    let project = TestProject::once(&format!("[params]\nn = [1, 2]\n{params}[backend.command]\nrun = ['true']"));
    project.run(0);
    let rows = |sql: &str| project.rows(&format!("query \"{sql}\" e.toml"));
    assert!(rows("select user from points")[0]["user"].as_f64().unwrap() >= 0.0);
    for name in keywords.split(' ').skip(1) {
        let sql = format!(
            "select {name}, sum(2 * p.{name}) as twice from points p where {name} > 0 and not {name} is null \
             group by {name} order by {name} desc limit 1"
        );
        assert_eq!(json!(rows(&sql)), json!([{name: 5, "twice": 20}]), "{sql}");
    }
    let sql = "select distinct n, case when case = 5 then end else 0 end as chosen, 'it''s user' as words, \
               sum(from) over (partition by partition order by n rows between unbounded preceding and current row) \
               as total from points order by n desc -- user";
    assert_eq!(json!(rows(sql)[0]), json!({"n": 2, "chosen": 5, "words": "it's user", "total": 10}));
}

#[test]
fn a_query_reads_exponents_counts_a_run_once_and_advises_sql() {
    let project = TestProject::once("params.n = [1, 2000]\nbackend.command.run = ['true']");
    project.runner_ok("run e.toml --out run");
    let rows = project.rows("query \"select n / 1e3 as a, 5E-1 as b, '1e3' as c from points where n in (2e3)\" run");
    assert_eq!(json!(rows), json!([{"a": 2.0, "b": 0.5, "c": "1e3"}]));
    let twice = project.runner_ok("query 'select count(*) as n from points' run ./run/ --format csv");
    assert_eq!(twice.stderr_has("the same run").stdout, "n\n2\n");
    let failed = project.runner("query 'select min(n), max(n) from points' run").exits(2);
    failed.stderr_has("with AS").stderr_lacks(".alias");
}

#[test]
fn integer_arithmetic_in_a_query_does_not_wrap_around() {
    let project = TestProject::once("params.n = [3, 8589934592]\nbackend.command.run = ['true']");
    project.run(0);
    for (expr, value) in [
        ("4 * 1024 * 1024 * 1024", json!(4_294_967_296_i64)),
        ("count(*) - 8", json!(-6)),
        ("max(n * n)", json!("73786976294838206464")),
        ("min(n * 0.5 + 1)", json!(2.5)),
        ("sum(1)", json!(2)),
        ("sum(0.5) * 3", json!(3.0)),
        ("sum(n) / 5", json!(1_717_986_919.0)),
    ] {
        assert_eq!(project.column(&format!("query 'select {expr} as x from points' e.toml"), "x")[0], value, "{expr}");
    }
}

#[test]
fn a_query_tells_runs_apart_and_spells_their_values_alike() {
    let project = TestProject::once("params = { v = ['3.9', '3.10'], run = 7 }\nbackend.command.run = ['true']");
    project.runner_ok("run e.toml --out text");
    project.runner_ok("run e.toml --out number --set params.v=[3.9]");
    let rows = project.rows("query \"select run, run_path from points where v = '3.9'\" text number");
    assert_eq!(json!(rows), json!([{"run": 7, "run_path": "text"}, {"run": 7, "run_path": "number"}]));
}

#[test]
fn a_query_converts_the_units_of_later_runs_to_the_first_ones() {
    let project = scored("3", "metrics.score.unit = 'ms'");
    project.runner_ok("run e.toml --out ms");
    project.runner_ok("run e.toml --out s --set metrics.score.unit=s");
    project.runner_ok("run e.toml --out bytes --set metrics.score.unit=B");
    assert_eq!(project.column("query 'select score from points' ms s", "score"), json!([3.0, 3000.0]));
    assert_eq!(project.column("query 'select min(score) from samples' s ms", "score"), json!([0.003]));
    project.runner_ok("query 'select score from points' s bytes").stderr_has("in s in one run and in B in another");
}

#[test]
fn a_summary_shortens_hashes_only_if_they_stay_distinct() {
    let [a, b, c] = ["a0", "b0", "a1"].map(|ends| format!("{}{}{}", &ends[..1], "f".repeat(38), &ends[1..]));
    let project = scored("1", &format!("params = {{ short = ['{a}', '{b}'], long = ['{a}', '{c}'] }}"));
    project.runner_ok("run e.toml --out run");
    project.runner_ok("show run").stdout_has(&format!("bfffffffffff…  {c}"));
    project.runner_ok("show run --wide").stdout_has(&b);
}

#[test]
fn a_score_below_zero_gets_a_difference_and_no_ratio() {
    let project = scored(
        "{{ -x - sample % 2 }}",
        "params.x = [1, 10]\nobjective = { maximize = 'score', baseline = { x = 10 } }",
    );
    let summary = project.runner_ok("run e.toml --out run").stdout_has("It is better than the baseline by 9.");
    summary.stdout_has("-1.50 (-2 to -1)").stdout_lacks("×");
    let promotion = &project.rows("promote run")[0];
    assert_cells(promotion, json!({"decision": "promoted", "ratio": null, "difference": 9.0}));
    assert!(promotion["reason"].as_str().unwrap().contains("better than the baseline by 9"), "{promotion}");
}

#[test]
fn a_comparison_gives_differences_at_and_below_zero() {
    let project = TestProject::new();
    let rows = |values: [i32; 4]| (0..32).map(|row| format!("p{},{}\n", row % 4, values[row % 4])).collect::<String>();
    project.write("old.csv", format!("task,cost\n{}", rows([-10, 0, 0, 2])));
    project.write("new.csv", format!("task,cost\n{}", rows([-1, 5, 0, 4])));
    let compare = "compare old.csv new.csv --metric cost";
    let rows = project.rows_with_exit(compare, 1);
    assert_cells(&rows[0], json!({"ratio": null, "difference": 9.0, "verdict": "worse"}));
    assert_cells(&rows[1], json!({"ratio": null, "difference": 5.0, "verdict": "worse"}));
    assert_cells(&rows[2], json!({"ratio": null, "difference": 0.0, "verdict": "same"}));
    assert_cells(&rows[3], json!({"ratio": 2.0, "difference": 2.0, "verdict": "worse"}));
    let report = project.runner(&format!("{compare} --format html")).exits(1).stdout_lacks(">missing<");
    report.stdout_has("Largest regression (task=p0): -10 → -1, +9.");
}

#[test]
fn outliers_and_references_have_no_factor_at_or_below_zero() {
    let project = scored(
        "{{ [8, 8, 8, 0, 2][n] - shift }}",
        "params = { n = [0, 1, 2, 3, 4], shift = 0 }\nmetrics.score.better = 'higher'\n\
         report = { x = 'n', outliers.factor = 2 }\nreference.file = 'paper.csv'",
    );
    project.write("paper.csv", "n,score\n0,-1\n");
    project.runner_ok("run e.toml").stdout_has("  8 worse: n=3\n  4.0× worse: n=4\n");
    let shifted = project.runner_ok("run e.toml --set params.shift=10").stdout_lacks("worse").stdout_lacks("×");
    shifted.stdout_has("left out 5 points, because a factor doesn't apply");
    assert_cells(&project.rows("show e.toml --reference")[0], json!({"ratio": null, "difference": -1.0}));
}

#[test]
fn a_wide_interval_of_a_ratio_shows_its_ends() {
    let project = scored(
        "{{ [[10] * 8, [10, 12, 14, 50, 50, 52, 54, 56], [4.9, 5.1] * 4][x][sample % 8] }}",
        "params.x = [0, 1, 2]\nobjective.baseline = { x = 0 }",
    );
    project.runner_ok("run e.toml --out run");
    for command in ["show run", "report run --format markdown"] {
        project.runner_ok(command).stdout_has("0.20× (0.19× to 0.83×)").stdout_has("2.00× ±2.0%");
    }
    project.runner_ok("report run").stdout_has("<small> (0.19× to 0.83×)</small>");
}

#[test]
fn the_headline_says_why_there_is_no_result() {
    let project = TestProject::once(
        "params.n = [1, 2]\nbackend.command.shell = 'echo 5; test {{ n }} != 3'\nmetrics.score.regex = '(\\S+)'\n\
         checks.small = 'score < n'",
    );
    let run = |flags: &str| project.runner(&format!("run e.toml {flags}")).exits(1);
    run("").stdout_has("Every point ran, but missed a check.").stdout_lacks("could be measured");
    run("--set params.n=[1,2,3]").stdout_has("No point has a valid result. 1 point failed, 2 ran but missed a check.");
    run("--set params.n=[3]").stdout_has("No point could be measured. 1 point failed.");
    run("--set params.n=[1,9]").stdout_has("1 point ran but missed a check. time (n=9) is");
    let best = project.runner("best e.toml --set objective.minimize=score").exits(1);
    best.stderr_has("No winner: 2 points ran but missed a check.").stderr_lacks("could be measured");
}

#[test]
fn a_number_and_the_text_that_spells_it_stay_apart() {
    let project = scored("{{ b + (10 if a is string else 20) }}", "params = { a = [1, '1', 'auto'], b = [1, 2] }");
    let summary = project.runner_ok("run e.toml --out run").stdout_lacks("best over the other");
    let summary = summary.stdout_has("from 11 (a=\"1\" b=1) to 22 (a=1 b=2)").stdout;
    let has_row = |words: &[&str]| {
        let cells = |line: &str| line.replace(['░', '▒', '▓', '█'], " ");
        summary.lines().any(|line| cells(line).split_whitespace().eq(words.iter().copied()))
    };
    assert!(has_row(&["1", "21.0", "22.0"]) && has_row(&["\"1\"", "11.0", "12.0"]), "{summary}");
    project.runner_ok("show run").stdout_has("\n\"1\" ");
    assert_eq!(project.column("show run --where 'b == 1'", "a"), json!([1, "1", "auto"]));
}
