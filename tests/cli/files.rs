//! The experiment file: parameters, expressions and layers.

use serde_json::json;

use crate::lab::{Lab, ONCE, column, project};

const TRUE: &str = "\n[backend.command]\nrun = ['true']\n";

fn plan(params: &str) -> Vec<serde_json::Value> {
    Lab::with(&format!("{params}{TRUE}")).rows("plan e.toml")
}

#[test]
fn columns_keep_the_files_order_and_values_their_type() {
    let rows = plan(
        "[params]\nz = ['007', '1+1', '{{ x }}']\nB = true\na = 9.0\nstatus = 1\n[derived]\nlate = 'early + 1'\nearly = 'a // 2'",
    );
    assert_eq!(rows[0].to_string(), r#"{"z":"007","B":true,"a":9.0,"param_status":1,"late":5.0,"early":4.0}"#);
    assert_eq!(column(&rows, "z"), json!(["007", "1+1", "{{ x }}"]));
}

#[test]
fn values_see_earlier_parameters_and_host_facts() {
    let lab = Lab::with(&format!(
        "[params]\nranks = {{ values = 'divisors(host.cores)' }}\ndst = {{ values = 'range(1, ranks)' }}{TRUE}"
    ));
    let rows = lab.rows("plan e.toml --set host.cores=4");
    assert_eq!((column(&rows, "ranks"), column(&rows, "dst")), (json!([2, 4, 4, 4]), json!([1, 1, 2, 3])));
}

#[test]
fn rows_vary_together_in_every_kind_of_file() {
    let expected = json!([{"real": true, "n": 64, "shape": "[2,3]"}, {"real": false, "n": 100, "shape": "[4]"}]);
    let lab = Lab::new();
    lab.write("s/rows.csv", "n,real,shape\n64,TRUE,\"[2,3]\"\n100,,[4]\n");
    lab.write("s/rows.json", r#"[{"n": 64, "real": true, "shape": [2, 3]}, {"n": 100, "real": null, "shape": [4]}]"#);
    lab.write("s/rows.toml", "[[case]]\nn = 64\nreal = true\nshape = [2, 3]\n[[case]]\nn = 100\nshape = [4]\n");
    for form in [
        "[{ n = 64, real = true, shape = [2, 3] }, { n = 100, shape = [4] }]",
        "{ file = 'rows.csv' }",
        "{ file = 'rows.json' }",
        "{ file = 'rows.toml' }",
    ] {
        lab.write("s/e.toml", format!("[params]\nreal = false\ncase = {form}{TRUE}"));
        assert_eq!(json!(lab.rows("plan s/e.toml")), expected, "{form}");
    }
}

#[test]
fn constraints_are_counted_by_name_and_may_guard_each_other() {
    let lab = Lab::with(&format!(
        "[params]\na = {{ from = 0, to = 3 }}\nb = [1, 2]\nfree = [1, 2, 3]\n[derived]\nq = '6 // a'\n[constraints]\nsmall = 'q <= 3'\nnonzero = 'a * b != 0'{TRUE}"
    ));
    assert_eq!(lab.runner("plan e.toml --count").exits(0).stdout, "12\n");
    lab.runner("plan e.toml").exits(0).prints("small rejects 6 points").prints("nonzero rejects 6 points");
    assert_eq!(lab.runner("plan e.toml --count --where 'free == 1'").exits(0).stdout, "4\n");
}

#[test]
fn a_large_grid_is_listed_in_order_and_counted_alike() {
    let axes: String = ["a", "b", "c"].iter().map(|name| format!("{name} = {{ from = 1, to = 50 }}\n")).collect();
    let lab =
        Lab::with(&format!("[params]\n{axes}[constraints]\nright = 'a * a + b * b == c * c'\nordered = 'a < b'{TRUE}"));
    let triples = (1..=50).flat_map(|a| {
        (a + 1..=50).flat_map(move |b| {
            (1..=50).filter(move |c| a * a + b * b == c * c).map(move |c| json!({"a": a, "b": b, "c": c}))
        })
    });
    assert_eq!(lab.rows("plan e.toml"), triples.collect::<Vec<_>>());
    assert_eq!(lab.runner("plan e.toml --count").exits(0).stdout, "20\n");
}

#[test]
fn later_layers_win_and_axes_are_replaced_whole() {
    let lab = Lab::with(
        "extends = 'base/b.toml'\n[params]\nfile = 'file'\nn = { from = 5, to = 6 }\n\
         [profile.big]\nwhen = 'host.cores > 1000'\nparams.file = 'big'\n[profile.x]\nparams.p = 'x'\n[profile.y]\nparams.p = 'y'\n",
    );
    lab.write("base/b.toml", format!("[params]\nfile = 'base'\np = 'base'\nn = {{ from = 1, to = 9, step = 4 }}\nrow = {{ file = 'r.csv' }}{TRUE}"));
    lab.write("base/r.csv", "r\n3\n");
    assert_eq!(
        json!(lab.rows("plan e.toml")),
        json!([{"file": "file", "p": "base", "n": 5, "r": 3}, {"file": "file", "p": "base", "n": 6, "r": 3}])
    );
    assert_eq!(lab.rows("plan e.toml --set host.cores=2000")[0]["file"], "big");
    assert_eq!(lab.rows("plan e.toml --profile y --profile x")[0]["p"], "x");
    assert_eq!(
        json!(lab.rows("plan e.toml --profile y --set params.p=a=b,c --set params.n=[7]")),
        json!([{"file": "file", "p": "a=b,c", "n": 7, "r": 3}])
    );
}

#[test]
fn site_settings_are_the_weakest_layer() {
    let samples = |lab: &Lab| lab.run(0)[0]["samples"].clone();
    let lab = Lab::with(TRUE);
    lab.write("config/runner/runner.toml", "[measure]\nrepeat = 2\n");
    assert_eq!(samples(&lab), 2);
    lab.write("runner.toml", "measure.repeat = 3\n");
    assert_eq!(samples(&lab), 3);
    let lab = lab.env("RUNNER_MEASURE_REPEAT", "4").env("RUNNER_OS", "Linux");
    assert_eq!(samples(&lab), 4);
    lab.write("e.toml", format!("measure.repeat = 5{TRUE}"));
    assert_eq!(samples(&lab), 5);
}

#[test]
fn overrides_change_matching_points_and_run_clears_shell() {
    let lab = Lab::with(&format!(
        "params.n = [1, 2, 3]\nbackend.command.shell = 'echo v=1'\nmetrics.v.regex = 'v=(.*)'\n{ONCE}\
         [[override]]\nwhen = 'n >= 2'\nmeasure.repeat = '{{{{ n }}}}'\nbackend.command.run = ['echo', 'v=2']\n\
         [[override]]\nwhen = 'n == 3'\nbackend.command.shell = 'echo v=3'\n"
    ));
    let rows = lab.run(0);
    assert_eq!((column(&rows, "v"), column(&rows, "samples")), (json!([1.0, 2.0, 3.0]), json!([1, 2, 3])));
}

#[test]
fn a_file_from_windows_is_the_same_experiment() {
    let text =
        format!("[params]\nn = [1, 2]\n[backend.command]\nshell = '''\necho {{{{ n }}}} >> log\ntrue\n'''\n{ONCE}");
    let lab = Lab::with(&text);
    lab.run(0);
    lab.write("e.toml", format!("\u{feff}{}", text.replace('\n', "\r\n")));
    lab.runner("run e.toml --resume").exits(0);
    assert_eq!(lab.read("log").lines().count(), 2);
}

#[test]
fn the_schemas_are_those_of_the_types() {
    let lab = Lab::new();
    lab.runner("schema --out made").exits(0);
    let difference = lab.shell(&format!("diff -r made '{}'", project("schemas")));
    assert_eq!(difference.code, 0, "run `runner schema --out schemas`:\n{}", difference.stdout);
    lab.runner("completions bash").exits(0).prints("--resume");
}

#[test]
fn an_editor_accepts_the_shipped_files_and_rejects_a_typo() {
    let lab = Lab::with("[measure]\nrepaet = 3\n");
    let check = |files: &str| {
        let script = "import json, sys, tomllib, jsonschema\nfor path in sys.argv[2:]: jsonschema.validate(tomllib.load(open(path, 'rb')), json.load(open(sys.argv[1])))";
        lab.shell(&format!("python3 -c \"{script}\" '{}' {files}", project("schemas/experiment.schema.json")))
    };
    check(&format!("'{0}'/*.toml '{0}'/mpi/*.toml", project("experiments"))).exits(0);
    check("e.toml").exits(1).says("repaet");
}
