//! Tests of the experiment file: parameters, expressions and layers.

use serde_json::json;

use crate::project::{ONCE, TestProject, column, repo_path};

const BACKEND: &str = "\n[backend.command]\nrun = ['true']\n";

#[test]
fn columns_keep_the_files_order_and_values_their_type() {
    let params = "[params]\nz = ['007', '1+1', '{{ x }}']\nB = true\na = 9.0\nstatus = 1\n";
    let derived = "[derived]\nlate = 'early + 1'\nearly = 'a // 2'";
    let rows = TestProject::with(&format!("{params}{derived}{BACKEND}")).rows("plan e.toml");
    assert_eq!(rows[0].to_string(), r#"{"z":"007","B":true,"a":9.0,"param_status":1,"late":5.0,"early":4.0}"#);
    assert_eq!(column(&rows, "z"), json!(["007", "1+1", "{{ x }}"]));
}

#[test]
fn values_see_earlier_parameters_and_host_facts() {
    let params = "[params]\nranks = { values = 'divisors(host.cores)' }\ndst = { values = 'range(1, ranks)' }";
    let rows = TestProject::with(&format!("{params}{BACKEND}")).rows("plan e.toml --set host.cores=4");
    assert_eq!((column(&rows, "ranks"), column(&rows, "dst")), (json!([2, 4, 4, 4]), json!([1, 1, 2, 3])));
}

#[test]
fn rows_vary_together_in_every_kind_of_file() {
    let expected = json!([{"real": true, "n": 64, "shape": "[2,3]"}, {"real": false, "n": 100, "shape": "[4]"}]);
    let project = TestProject::new();
    project.write("s/rows.csv", "n,real,shape\n64,TRUE,\"[2,3]\"\n100,,[4]\n");
    project
        .write("s/rows.json", r#"[{"n": 64, "real": true, "shape": [2, 3]}, {"n": 100, "real": null, "shape": [4]}]"#);
    project.write("s/rows.toml", "[[case]]\nn = 64\nreal = true\nshape = [2, 3]\n[[case]]\nn = 100\nshape = [4]\n");
    for form in [
        "[{ n = 64, real = true, shape = [2, 3] }, { n = 100, shape = [4] }]",
        "{ file = 'rows.csv' }",
        "{ file = 'rows.json' }",
        "{ file = 'rows.toml' }",
    ] {
        project.write("s/e.toml", format!("[params]\nreal = false\ncase = {form}{BACKEND}"));
        assert_eq!(json!(project.rows("plan s/e.toml")), expected, "{form}");
    }
}

#[test]
fn constraints_are_counted_by_name_and_may_guard_each_other() {
    let project = TestProject::with(&format!(
        "[params]\na = {{ from = 0, to = 3 }}\nb = [1, 2]\nfree = [1, 2, 3]\n[derived]\nq = '6 // a'\n[constraints]\n\
         small = 'q <= 3'\nnonzero = 'a * b != 0'{BACKEND}"
    ));
    assert_eq!(project.runner_ok("plan e.toml --count").stdout, "12\n");
    project.runner_ok("plan e.toml").stdout_has("small rejects 6 points").stdout_has("nonzero rejects 6 points");
    assert_eq!(project.runner_ok("plan e.toml --count --where 'free == 1'").stdout, "4\n");
}

#[test]
fn a_large_grid_is_listed_in_order_and_its_count_agrees() {
    let axes: String = ["a", "b", "c"].iter().map(|name| format!("{name} = {{ from = 1, to = 50 }}\n")).collect();
    let project = TestProject::with(&format!(
        "[params]\n{axes}[constraints]\nright = 'a * a + b * b == c * c'\nordered = 'a < b'{BACKEND}"
    ));
    let triples = (1..=50).flat_map(|a| (a + 1..=50).flat_map(move |b| (1..=50).map(move |c| (a, b, c))));
    let right = triples.filter(|(a, b, c)| a * a + b * b == c * c).map(|(a, b, c)| json!({"a": a, "b": b, "c": c}));
    assert_eq!(project.rows("plan e.toml"), right.collect::<Vec<_>>());
    assert_eq!(project.runner_ok("plan e.toml --count").stdout, "20\n");
}

#[test]
fn later_layers_win_and_axes_are_replaced_whole() {
    let project = TestProject::with(
        "extends = 'base/b.toml'\n[params]\nfile = 'file'\nn = { from = 5, to = 6 }\n\
         [profile.big]\nwhen = 'host.cores > 1000'\nparams.file = 'big'\n[profile.x]\nparams.p = 'x'\n[profile.y]\n\
         params.p = 'y'\n",
    );
    project.write(
        "base/b.toml",
        format!(
            "[params]\nfile = 'base'\np = 'base'\nn = {{ from = 1, to = 9, step = 4 }}\n\
             row = {{ file = 'r.csv' }}{BACKEND}"
        ),
    );
    project.write("base/r.csv", "r\n3\n");
    let expected = [5, 6].map(|n| json!({"file": "file", "p": "base", "n": n, "r": 3}));
    assert_eq!(project.rows("plan e.toml"), expected);
    assert_eq!(project.rows("plan e.toml --set host.cores=2000")[0]["file"], "big");
    assert_eq!(project.rows("plan e.toml --profile y --profile x")[0]["p"], "x");
    let rows = project.rows("plan e.toml --profile y --set params.p=a=b,c --set params.n=[7]");
    assert_eq!(rows, [json!({"file": "file", "p": "a=b,c", "n": 7, "r": 3})]);
}

#[test]
fn site_settings_have_the_lowest_precedence() {
    let samples = |project: &TestProject| project.run(0)[0]["samples"].clone();
    let project = TestProject::with(BACKEND);
    project.write("config/runner/runner.toml", "[measure]\nrepeat = 2\n");
    assert_eq!(samples(&project), 2);
    project.write("runner.toml", "measure.repeat = 3\n");
    assert_eq!(samples(&project), 3);
    let project = project.env("RUNNER_MEASURE_REPEAT", "4").env("RUNNER_OS", "Linux");
    assert_eq!(samples(&project), 4);
    project.write("e.toml", format!("measure.repeat = 5{BACKEND}"));
    assert_eq!(samples(&project), 5);
}

#[test]
fn overrides_change_matching_points_and_run_clears_shell() {
    let project = TestProject::with(&format!(
        "params.n = [1, 2, 3]\nbackend.command.shell = 'echo v=1'\nmetrics.v.regex = 'v=(.*)'\n{ONCE}\
         [[override]]\nwhen = 'n >= 2'\nmeasure.repeat = '{{{{ n }}}}'\nbackend.command.run = ['echo', 'v=2']\n\
         [[override]]\nwhen = 'n == 3'\nbackend.command.shell = 'echo v=3'\n"
    ));
    let rows = project.run(0);
    assert_eq!((column(&rows, "v"), column(&rows, "samples")), (json!([1.0, 2.0, 3.0]), json!([1, 2, 3])));
}

#[test]
fn a_byte_order_mark_and_crlf_do_not_change_an_experiment() {
    let text =
        format!("[params]\nn = [1, 2]\n[backend.command]\nshell = '''\necho {{{{ n }}}} >> log\ntrue\n'''\n{ONCE}");
    let project = TestProject::with(&text);
    project.run(0);
    project.write("e.toml", format!("\u{feff}{}", text.replace('\n', "\r\n")));
    project.runner_ok("run e.toml --resume");
    assert_eq!(project.read("log").lines().count(), 2);
}

#[test]
fn the_committed_schemas_are_up_to_date() {
    let project = TestProject::new();
    project.runner_ok("schema --out made");
    let difference = project.shell(&format!("diff -r made '{}'", repo_path("schemas")));
    assert_eq!(difference.code, 0, "run `runner schema --out schemas`:\n{}", difference.stdout);
    project.runner_ok("completions bash").stdout_has("--resume");
}

#[test]
fn the_schema_accepts_the_shipped_files_and_rejects_a_typo() {
    let project = TestProject::with("[measure]\nrepaet = 3\n");
    let script = "import json, sys, tomllib, jsonschema\n\
        for path in sys.argv[2:]: jsonschema.validate(tomllib.load(open(path, 'rb')), json.load(open(sys.argv[1])))";
    let schema = repo_path("schemas/experiment.schema.json");
    let check = |files: &str| project.shell(&format!("python3 -c \"{script}\" '{schema}' {files}"));
    check(&format!("'{0}'/*.toml '{0}'/mpi/*.toml", repo_path("experiments"))).exits(0);
    check("e.toml").exits(1).stderr_has("repaet");
}

#[test]
fn a_parameter_called_expr_is_not_taken_for_a_formula() {
    let project = TestProject::once("params.expr = [1, 2]\nbackend.command.run = ['true']\n");
    assert_eq!(column(&project.run(0), "expr"), json!([1, 2]));
}
