//! Tests of `runner show` and `runner query`.

use serde_json::json;

use crate::project::{TestProject, assert_cells, column, number};

/// A project with a run in `run`. Point n reads n × 1, 2, … 8 as its time and 10, 5 or 20 as its size. Point 4 fails.
fn measured_project() -> TestProject {
    let project = TestProject::with(
        "[params]\nn = [1, 2, 3, 4]\nround = 'a|b'\n[backend.command]\n\
         shell = 'test {{ n }} != 4 && echo t={{ n * (sample + 1) }} s={{ [0, 10, 5, 20, 0][n] }}'\n[metrics]\n\
         time = { regex = 't=(\\S+)' }\nsize = { regex = 's=(\\S+)', unit = 'B' }\n[measure]\nrepeat = 8\n",
    );
    project.runner("run e.toml --out run").exits(1);
    project
}

#[test]
fn a_point_has_the_specified_columns_and_exact_statistics() {
    let rows = measured_project().rows("show run");
    let names: Vec<&str> = rows[0].as_object().unwrap().keys().map(String::as_str).take(13).collect();
    assert_eq!(names[..6].join(" "), "n param_round status reason stopped samples");
    assert_eq!(names[6..].join(" "), "time time_low time_high time_mean time_stdev time_min time_max");
    assert_cells(&rows[1], json!({"time": 9.0, "time_low": 2.0, "time_high": 16.0}));
    assert_cells(&rows[1], json!({"time_mean": 9.0, "time_min": 2.0, "time_max": 16.0}));
    assert!((number(&rows[1], "time_stdev") - 24_f64.sqrt()).abs() < 1e-12);
    assert!(rows[3]["time_mean"].is_null() && rows[3]["status"] == "failed");
}

#[test]
fn every_format_holds_the_rows() {
    let project = measured_project();
    project.runner_ok("show run --format csv").stdout_has("\n2,a|b,ok,,done,8,9.0,2.0,16.0,");
    project.runner_ok("show run --format markdown --wide").stdout_has("| 2 | a\\|b | ok |");
    project.runner_ok("show run").stdout_has("9.00 s ±78%").stdout_lacks("\x1b");
    project.runner("show run --format parquet").exits(2).stderr_has("--out");
    project.runner_ok("show run --format parquet --out points.parquet");
    let read_back = project.rows("query \"select n, time from read_parquet('points.parquet')\" run");
    assert_eq!(column(&read_back, "time"), json!([4.5, 9.0, 13.5, null]));
}

#[test]
fn rows_can_be_filtered_and_reduced_to_a_pareto_front() {
    let project = measured_project();
    assert_eq!(project.column("show run --where \"time < 10 and round == 'a|b'\"", "n"), json!([1, 2]));
    assert_eq!(project.rows("show run --samples --where 'n == 3'").len(), 8);
    assert_eq!(project.column("show run --pareto time,size", "n"), json!([1, 2]));
    project.runner("show run --pareto time,szie").exits(2).stderr_has("`size`");
    project.runner("show run --best").exits(2).stderr_has("study");
}

#[test]
fn sql_spans_tables_and_runs() {
    let project = measured_project();
    let rows =
        project.rows("query 'select n, count(*) as taken, max(time) as most from samples group by n order by n' run");
    assert_eq!(json!(rows[2]), json!({"n": 3, "taken": 8, "most": 24.0}));
    project.runner_ok("run e.toml --out other --set params.n=[1] --set params.extra=1");
    let rows = project.rows("query 'select run, extra from points where n = 1' run other");
    assert_eq!(json!(rows), json!([{"run": "run", "extra": null}, {"run": "other", "extra": 1}]));
    project.runner("query 'select nothing from points' run").exits(2).stderr_has("nothing");
}

#[test]
fn colour_is_used_only_in_a_terminal_without_no_color() {
    let project =
        TestProject::with("params = { a = [1, 2], b = [1, 2] }\nbackend.command.run = ['true']\nmeasure.repeat = 1\n")
            .env("TERM", "xterm");
    let in_terminal = "python3 -c 'import os, pty; pty.spawn([os.environ[\"RUNNER\"], \"run\", \"e.toml\"])'";
    project.shell_ok(&format!("NO_COLOR= {in_terminal}")).stdout_has("\x1b[48;5;").stdout_has("left");
    project.shell_ok(&format!("NO_COLOR=1 {in_terminal}")).stdout_has("b ↓").stdout_lacks("\x1b[0m");
}

#[test]
fn columns_that_would_share_a_name_are_numbered() {
    let project = TestProject::with(
        "backend.command.run = ['true']\nmeasure.repeat = 1\nmetrics = { a.expr = '1', a_low.expr = '2' }\n",
    );
    project.run(0);
    assert_eq!(project.rows("query 'select a_low_2 from points' e.toml")[0]["a_low_2"], 2.0);
}

#[test]
fn the_spreadsheet_format_escapes_formulas_and_plain_csv_does_not() {
    let project = TestProject::with(
        "params = { a = ['=1+1', '-O3', ' @x', '007', 'a;=b', 'plain'], n = -1 }\nbackend.command.run = ['true']\n\
         measure.repeat = 1\n",
    );
    project.run(0);
    let query = "query 'select a as \"=a\", n from points' e.toml --format";
    let guarded = project.runner_ok(&format!("{query} spreadsheet")).stdout;
    assert_eq!(guarded, "\u{feff}'=a,n\n'=1+1,-1\n'-O3,-1\n' @x,-1\n'007,-1\na;'=b,-1\nplain,-1\n");
    let plain = project.runner_ok(&format!("{query} csv")).stderr_has("--format spreadsheet").stdout;
    assert_eq!(plain, "=a,n\n=1+1,-1\n-O3,-1\n @x,-1\n007,-1\na;=b,-1\nplain,-1\n");
}
