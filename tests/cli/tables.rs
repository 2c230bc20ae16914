//! `show` and `query`.

use serde_json::json;

use crate::lab::{Lab, column, number};

/// Point n reads n × 1, 2, … 8, and has the size 10, 5 or 20.
fn measured() -> Lab {
    let lab = Lab::with(
        "[params]\nn = [1, 2, 3, 4]\nround = 'a|b'\n[backend.command]\nshell = 'test {{ n }} != 4 && echo t={{ n * (sample + 1) }} s={{ [0, 10, 5, 20, 0][n] }}'\n\
         [metrics]\ntime = { regex = 't=(\\S+)' }\nsize = { regex = 's=(\\S+)', unit = 'B' }\n[measure]\nrepeat = 8\n",
    );
    lab.runner("run e.toml --out run").exits(1);
    lab
}

#[test]
fn a_point_has_the_specified_columns_and_exact_statistics() {
    let rows = measured().rows("show run");
    let names: Vec<&str> = rows[0].as_object().unwrap().keys().map(String::as_str).take(13).collect();
    assert_eq!(
        names.join(" "),
        "n param_round status reason stopped samples time time_low time_high time_mean time_stdev time_min time_max"
    );
    assert_eq!(
        ["time", "time_low", "time_high", "time_mean", "time_min", "time_max"].map(|name| number(&rows[1], name)),
        [9.0, 2.0, 16.0, 9.0, 2.0, 16.0]
    );
    assert!((number(&rows[1], "time_stdev") - 24_f64.sqrt()).abs() < 1e-12);
    assert!(rows[3]["time_mean"].is_null() && rows[3]["status"] == "failed");
}

#[test]
fn every_format_holds_the_rows() {
    let lab = measured();
    lab.runner("show run --format csv").exits(0).prints("\n2,a|b,ok,,done,8,9.0,2.0,16.0,");
    lab.runner("show run --format markdown").exits(0).prints("| 2 | a\\|b | ok |");
    let table = lab.runner("show run").exits(0).prints("9.00 s ±78%");
    assert!(!table.stdout.contains('\x1b'));
    lab.runner("show run --format parquet").exits(2).says("--out");
    lab.runner("show run --format parquet --out points.parquet").exits(0);
    let read_back = lab.rows("query \"select n, time from read_parquet('points.parquet')\" run");
    assert_eq!(column(&read_back, "time"), json!([4.5, 9.0, 13.5, null]));
}

#[test]
fn rows_can_be_filtered_and_weighed() {
    let lab = measured();
    assert_eq!(column(&lab.rows("show run --where \"time < 10 and round == 'a|b'\""), "n"), json!([1, 2]));
    assert_eq!(lab.rows("show run --samples --where 'n == 3'").len(), 8);
    assert_eq!(column(&lab.rows("show run --pareto time,size"), "n"), json!([1, 2]));
    lab.runner("show run --pareto time,szie").exits(2).says("`size`");
    lab.runner("show run --best").exits(2).says("study");
}

#[test]
fn sql_spans_tables_and_runs() {
    let lab = measured();
    let rows =
        lab.rows("query 'select n, count(*) as taken, max(time) as most from samples group by n order by n' run");
    assert_eq!(json!(rows[2]), json!({"n": 3, "taken": 8, "most": 24.0}));
    lab.runner("run e.toml --out other --set params.n=[1] --set params.extra=1").exits(0);
    assert_eq!(
        json!(lab.rows("query 'select run, extra from points where n = 1' run other")),
        json!([{"run": "run", "extra": null}, {"run": "other", "extra": 1}])
    );
    lab.runner("query 'select nothing from points' run").exits(2).says("nothing");
}

#[test]
fn colour_is_for_terminals_that_want_it() {
    let lab = Lab::with("params = { a = [1, 2], b = [1, 2] }\nbackend.command.run = ['true']\nmeasure.repeat = 1\n")
        .env("TERM", "xterm");
    let in_terminal = "python3 -c 'import os, pty; pty.spawn([os.environ[\"RUNNER\"], \"run\", \"e.toml\"])'";
    lab.shell(&format!("NO_COLOR= {in_terminal}")).exits(0).prints("\x1b[48;5;").prints("left");
    let plain = lab.shell(&format!("NO_COLOR=1 {in_terminal}")).exits(0).prints("b ↓");
    assert!(!plain.stdout.contains("\x1b[0m"), "{}", plain.stdout);
}

#[test]
fn columns_that_would_share_a_name_are_numbered() {
    let lab =
        Lab::with("backend.command.run = ['true']\nmeasure.repeat = 1\nmetrics = { a.expr = '1', a_low.expr = '2' }\n");
    lab.run(0);
    assert_eq!(lab.rows("query 'select a_low_2 from points' e.toml")[0]["a_low_2"], 2.0);
}

#[test]
fn a_spreadsheet_gets_text_as_text_and_plain_csv_keeps_its_values() {
    let lab = Lab::with(
        "params = { a = ['=1+1', '-O3', ' @x', '007', 'a;=b', 'plain'], n = -1 }\nbackend.command.run = ['true']\nmeasure.repeat = 1\n",
    );
    lab.run(0);
    let query = "query 'select a as \"=a\", n from points' e.toml --format";
    let guarded = lab.runner(&format!("{query} spreadsheet")).exits(0).stdout;
    assert_eq!(guarded, "\u{feff}'=a,n\n'=1+1,-1\n'-O3,-1\n' @x,-1\n'007,-1\na;'=b,-1\nplain,-1\n");
    let plain = lab.runner(&format!("{query} csv")).exits(0).says("--format spreadsheet").stdout;
    assert_eq!(plain, "=a,n\n=1+1,-1\n-O3,-1\n @x,-1\n007,-1\na;=b,-1\nplain,-1\n");
}
