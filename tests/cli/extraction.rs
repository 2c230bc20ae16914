//! Reading metrics from what programs print: units, exact integers, text and JSON.

use serde_json::json;

use crate::project::{TestProject, assert_cells, assert_failure, column, number};

/// A project with a point for each of `outputs`, which it prints. `rest` starts inside `[backend.command]`.
fn printing(outputs: &[&str], rest: &str) -> TestProject {
    let points = json!((0..outputs.len()).collect::<Vec<_>>());
    let project = TestProject::once(&format!(
        "params.n = {points}\n[backend.command]\nrun = ['cat', '{{{{ n }}}}.txt']\n{rest}\n"
    ));
    outputs.iter().enumerate().for_each(|(index, text)| project.write(&format!("{index}.txt"), text));
    project
}

#[test]
fn a_printed_unit_is_converted_from_every_source() {
    let times = ["850.00us", "1.20ms", "1m3.5s", "0:02.50", "7"];
    let lines = times.map(|time| format!("took {time}\n{{\"t\": \"{time}\"}}\nrow {time}"));
    let project = printing(
        &lines.each_ref().map(String::as_str),
        "table = '^row (?<cell>\\S+)'\n[metrics]\ntime = { regex = 'took (\\S+)' }\n\
         t = { json = 't', unit = 'ms' }\ncell = { unit = 'us' }",
    );
    let rows = project.run(0);
    assert_eq!(column(&rows, "time"), json!([0.00085, 0.0012, 63.5, 2.5, 7.0]));
    assert_eq!(column(&rows, "t"), json!([0.85, 1.2, 63_500.0, 2_500.0, 7.0]));
    assert_eq!(column(&rows, "cell"), json!([850.0, 1_200.0, 63.5e6, 2.5e6, 7.0]));
}

#[test]
fn a_unit_may_stand_apart_from_its_number() {
    let project = printing(
        &[
            "rate [GiB/s] 2\n{\"real_time\": 1500, \"time_unit\": \"ns\"}\n3 us 5 kB",
            "rate [MiB/s] 512\n{\"real_time\": 3, \"time_unit\": \"us\"}\n2 ms 1 MB",
        ],
        "table = '^(?<lat>\\d+) (?<unit>\\w+) (?<size>\\d+) (?<size_unit>\\w+)'\n[metrics]\n\
         rate = { regex = 'rate \\[(?<unit>\\S+)\\] (\\S+)', unit = 'MiB/s' }\nreal = { json = 'real_time', unit = 'us' }",
    );
    let rows = project.run(0);
    assert_cells(&rows[0], json!({"rate": 2048.0, "real": 1.5, "lat": 3e-6, "size": 5e3}));
    assert_cells(&rows[1], json!({"rate": 512.0, "real": 3.0, "lat": 2e-3, "size": 1e6}));
    project.runner_ok("show e.toml").stdout_has("3.00 µs");
}

#[test]
fn changing_a_unit_converts_the_samples_that_were_printed_with_one() {
    let project = printing(&["850us", "2 MB"], "[metrics]\nlat = { regex = '(.+)', unit = 'ms' }");
    assert_failure(&project.run(1)[1], "failed", "`2 MB` can't be converted to ms");
    project.write("0.txt", "1 s");
    project.write("1.txt", "2 ms");
    project.edit("e.toml", "'ms'", "'us'");
    project.runner_ok("run e.toml --resume");
    assert_eq!(project.column("show e.toml", "lat"), json!([850.0, 2000.0]));
}

#[test]
fn a_unit_that_a_regex_leaves_out_never_decides_a_winner() {
    let project = printing(&["took 850.00us", "took 1.20ms"], "[metrics]\nlat = { regex = 'took ([\\d.]+)' }");
    project.runner("run e.toml").exits(2).stderr_has("in different units").stderr_has("capture the unit");
    let project = printing(&["took 5 ms, 3 runs"], "[metrics]\ntime = { regex = 'took (\\S+) ms, (\\d+)' }");
    project.runner_ok("run e.toml").stderr_has("followed by `ms`").stderr_has("other groups are ignored");
    let project = printing(&["r 1.5e-9", "r 0.4215-101"], "[metrics]\npart = { regex = 'r ([\\d.]+)' }");
    project.run(1).iter().for_each(|row| assert_failure(row, "failed", "only a part"));
}

#[test]
fn a_group_that_cuts_a_number_short_is_refused() {
    let outputs = ["0.15D+03", "1:03.20", "1,234", "1.2e-5", "1m3.20s", "-5", "10.6k", "8.35ms"];
    for pattern in ["'([\\d.]+)', take = 'first'", "'([\\d.]+)', take = 'last'"] {
        let project = printing(&outputs, &format!("[metrics]\nx = {{ regex = {pattern}, unit = 's' }}"));
        project.run(1).iter().for_each(|row| assert_failure(row, "failed", "only a part"));
    }
    let project =
        printing(&["5,123,7 took 2.5."], "[metrics]\nx = { regex = ',(\\d+),' }\ny = { regex = 'took (\\d\\.\\d)' }");
    assert_cells(&project.run(0)[0], json!({"x": 123.0, "y": 2.5}));
}

#[test]
fn a_formula_is_converted_to_the_unit_that_it_declares() {
    let project = printing(
        &["io 50MiB run 500ms all 2s"],
        "[metrics]\nio = { regex = 'io (\\S+)', unit = 'MiB' }\nrun = { regex = 'run (\\S+)', unit = 'ms' }\n\
         all = { regex = 'all (\\S+)', unit = 's' }\nrate = { expr = 'io / run', unit = 'MiB/s' }\n\
         share = { expr = 'run / all' }\nby_hand = { expr = 'io / run * 1000', unit = 'MiB/s' }\n\
         [claims]\nlonger = 'at().run_max > 2 * at().all_max'",
    );
    assert_cells(&project.run(0)[0], json!({"rate": 100.0, "share": 0.25, "by_hand": 100.0}));
    assert_eq!(project.column("show e.toml --claims", "verdict"), json!(["false"]));
    project.edit("e.toml", ", unit = 's'", "");
    assert_failure(&project.run(1)[0], "failed", "give it a `unit`");
}

#[test]
fn a_reproduction_in_another_unit_is_converted() {
    let project = TestProject::with(
        "backend.command.run = ['echo', '500ms']\nmeasure = { metric = 'a', repeat = 6 }\nmetrics.a = { regex = '(.+)', unit = 'ms' }",
    );
    project.runner_ok("run e.toml");
    project.runner_ok("publish e.toml --to published");
    assert_eq!(project.column("reproduce published --yes --set metrics.a.unit=s", "verdict"), json!(["reproduced"]));
}

#[test]
fn a_kilobyte_is_read_only_when_its_size_is_known() {
    let project = printing(&["2.00KB", "1.5M"], "[metrics]\nrate = { regex = '(.+)', unit = 'B/s' }");
    project.run(1).iter().for_each(|row| assert_failure(row, "failed", "say which with `kilo`"));
    project.edit("e.toml", "unit =", "kilo = 1024, unit =");
    assert_eq!(column(&project.run(0), "rate"), json!([2048.0, 1_572_864.0]));
}

#[test]
fn a_quoted_quantity_is_in_the_metrics_unit_everywhere() {
    let project = printing(
        &["32", "900"],
        "[metrics]\nmem = { regex = '(.+)', unit = 'MiB' }\nhalf = { expr = 'mem / 2' }\n\
         gib = { expr = \"mem / '1 GiB'\" }\n[claims]\nfits = \"at(n=0).mem_max > '1 MiB' and at(n=0).half_max < '17 MiB'\"",
    );
    assert_eq!(column(&project.run(0), "gib"), json!([0.03125, 0.87890625]));
    assert_eq!(project.column("show e.toml --claims", "verdict"), json!(["holds"]));
    assert_eq!(project.column("show e.toml --where \"mem_max < '64 MiB'\"", "n"), json!([0]));
    project.edit("e.toml", "[claims]", "[checks]\nsmall = \"mem < '64 MiB'\"\n[claims]");
    assert_eq!(column(&project.run(1), "status"), json!(["ok", "wrong"]));
    project.edit("e.toml", "'64 MiB'", "'64 ms'");
    project.runner("plan e.toml").exits(2).stderr_has("'64 ms' can't be converted to B");
}

#[test]
fn checksums_that_differ_by_one_differ() {
    let outputs = ["12345678901234567890", "12345678901234567891", "12345678901234567890"]
        .map(|sum| format!("{{\"sum\": {sum}}}"));
    for source in ["regex = '(\\d+)'", "json = 'sum'", "json = 'sum', type = 'text'", "file_hash = 'out'"] {
        let project = printing(
            &outputs.each_ref().map(String::as_str),
            &format!(
                "setup = 'cp {{{{ n }}}}.txt out'\n[metrics]\nsum = {{ {source} }}\n\
                 [checks]\nsame = 'sum == baseline.sum'\n[objective]\nbaseline = {{ n = 0 }}"
            ),
        );
        assert_eq!(column(&project.run(1), "status"), json!(["ok", "wrong", "ok"]), "{source}");
        // A point that is added later is compared with the baseline's value from the journal.
        project.write("3.txt", &outputs[1]);
        project.write("4.txt", &outputs[0]);
        let rows = project.rows_with_exit("run e.toml --resume --set params.n=[0,3,4]", 1);
        assert_eq!(column(&rows, "status"), json!(["ok", "wrong", "ok"]), "{source}");
    }
}

#[test]
fn an_integer_is_never_rounded_silently() {
    let project = printing(&["9007199254740993", "123456789012345678901"], "[metrics]\nsum = { regex = '(\\d+)' }");
    let output = project.runner("run e.toml").exits(1);
    assert!((output.stdout + &output.stderr).contains("tables show rounded"));
    assert_failure(&project.rows("show e.toml")[1], "failed", "doesn't fit in 64 bits");
    project.edit("e.toml", "' }", "', type = 'text' }");
    assert_eq!(column(&project.run(0), "sum"), json!(["9007199254740993", "123456789012345678901"]));
}

#[test]
fn a_text_metric_keeps_each_samples_text() {
    let project = TestProject::with(
        "backend.command.shell = 'echo 3.10 0{{ sample }}; printf abc > {{ sample_dir }}/out'\nmeasure.repeat = 2\n\
         claims.new = \"at().version == '3.10'\"\n[metrics]\nversion = { regex = '^(\\S+)', type = 'text' }\n\
         id = { regex = ' (\\S+)', type = 'text' }\nout = { file_hash = '{{ sample_dir }}/out' }",
    );
    let abc = "6437b3ac38465133ffb63b75273a8db548c558465d79db03fd359c6cd5bd9d85";
    assert_cells(&project.run(0)[0], json!({"version": "3.10", "id": "varies: 00, 01", "out": abc}));
    assert_eq!(project.column("show e.toml --samples", "id"), json!(["00", "01"]));
    assert_eq!(project.column("show e.toml --claims", "verdict"), json!(["holds"]));
    project.runner("plan e.toml --set objective.minimize=id").exits(2).stderr_has("is text");
}

#[test]
fn json_is_read_whole_or_not_at_all() {
    let project = printing(
        &[r#"{"p": {"99.000000": 1730}, "a/b": [5]}"#, r#"{"rms": 3%, "in": {"p": {"99.000000": 1}, "a/b": [1]}}"#],
        "[metrics]\np99 = { json = 'p.99.000000' }\nfirst = { json = '/a~1b/0' }",
    );
    let rows = project.run(1);
    assert_cells(&rows[0], json!({"p99": 1730.0, "first": 5.0}));
    assert_failure(&rows[1], "failed", "malformed");
}

#[test]
fn fortran_exponents_and_terminal_escapes_are_read_and_a_negative_time_is_not() {
    let project = printing(&["t \x1b[1m0.4215-101\x1b(B\x1b[m", "t -1"], "[metrics]\ntime = { regex = 't (\\S+)' }");
    let rows = project.run(1);
    assert_cells(&rows[0], json!({"time": 0.4215e-101}));
    assert_failure(&rows[1], "failed", "below zero");
}

#[test]
fn the_baselines_ratio_to_itself_is_exactly_one() {
    let project = TestProject::with(
        "params.threads = [1, 2]\nbackend.command.shell = 'echo {{ (8 + sample) / threads }}'\nmeasure.repeat = 7\n\
         objective.baseline = { threads = 1 }\n[metrics]\ntime = { regex = '(.+)' }\n\
         efficiency = { expr = 'baseline.time / time / threads' }",
    );
    let rows = project.run(0);
    assert_cells(&rows[0], json!({"efficiency": 1.0, "efficiency_low": 1.0, "efficiency_high": 1.0}));
    assert_cells(&rows[1], json!({"efficiency": 1.0, "efficiency_max": 11.0 / 8.0}));
}

#[test]
fn a_mended_formula_is_tried_again() {
    let project = printing(&["0", "1"], "[metrics]\ncost = { regex = '(.+)' }\ninverse = { expr = '1 / cost' }");
    assert_failure(&project.run(1)[0], "failed", "metric `inverse`");
    project.edit("e.toml", "1 / cost", "1 / (cost + 1)");
    assert_eq!(project.column("run e.toml --resume", "inverse"), json!([1.0, 0.5]));
}

#[test]
fn messages_name_the_real_cause() {
    for misuse in [
        "[constraints]\nfast = 'time < 1'",
        "[metrics]\nm = { regex = '(.)' }\n[derived]\nd = 'm * 2'",
        "cwd = '{{ wall }}'",
    ] {
        printing(&["1"], misuse).runner("plan e.toml").exits(2).stderr_has("is a metric").stderr_has("[checks]");
    }
    let project = printing(&["1 2\n3 4"], "table = '(?<size>\\d) (?<rate>\\d)'");
    assert_failure(&project.run(1)[0], "failed", "none of its groups is named after a parameter");
}

#[test]
fn what_runner_measures_is_converted_to_a_declared_unit() {
    let project = TestProject::with("params.n = [1]\nbackend.command.run = ['sleep', '0.05']\nmeasure.repeat = 2\n");
    let before = project.rows("run e.toml --out run").remove(0);
    project.edit("e.toml", "[1]", "[1, 2]");
    project.append("e.toml", "metrics = { time.unit = 'ms', max_rss.unit = 'KiB' }\n");
    let after = project.rows("run e.toml --out run --resume");
    assert!((number(&after[0], "time") / number(&before, "time") - 1000.0).abs() < 1e-9, "{after:?}");
    assert_eq!(number(&after[0], "max_rss") * 1024.0, number(&before, "max_rss"));
    project.append("e.toml", "checks.slept = 'time >= 50'\n");
    assert_eq!(column(&project.run(0), "status"), json!(["ok", "ok"]));

    let printed = printing(&["row 7"], "table = '^row (?<time>\\S+)'\n[metrics]\ntime.unit = 'ms'");
    assert_eq!(column(&printed.run(0), "time"), json!([7.0]));
}

#[test]
fn a_formula_for_seconds_is_refused_once_time_has_another_unit() {
    let project = TestProject::once(
        "params.n = 100\nbackend.command.run = ['true']\n[metrics]\ntime.unit = 'ms'\n\
         plain = { expr = 'max_rss / time', unit = 'B/s' }\neach = { expr = 'time / n', unit = 'ms' }\n\
         own = { expr = '1000 * n / time', unit = 'B/s' }\nrate = { expr = \"2 * n / time\", unit = 'B/s' }\n",
    );
    project.runner("run e.toml").exits(2).stderr_has("`time` is in ms").stderr_has("(time / '1 s')");
    project.edit("e.toml", "2 * n / time", "2 * n / (time / '1 s')");
    let row = project.run(0).remove(0);
    let seconds = number(&row, "time") / 1000.0;
    for (name, bytes) in [("rate", 200.0), ("own", 100.0), ("plain", number(&row, "max_rss"))] {
        assert!((number(&row, name) * seconds / bytes - 1.0).abs() < 1e-9, "{name}: {row:?}");
    }
}

#[test]
fn a_stored_setting_is_stale_once_its_objective_has_another_unit_or_formula() {
    let project = TestProject::with(
        "params.n = [1, 2]\nderived.weight = '3'\nbackend.command.run = ['echo', '{{ n }}']\n\
         objective.minimize = 'cost'\nmeasure = { repeat = 2, warmup = 0 }\n[metrics]\n\
         v = { regex = '(.+)', unit = 'B' }\nhalf.expr = 'v / 2'\ncost.expr = 'weight * half'\nother.expr = 'v + 1'\n",
    );
    project.runner_ok("best e.toml --max-rounds 1");
    for (old, new) in [("v / 2", "2 / v"), ("'3'", "'-3'"), ("'B'", "'kB'")] {
        project.edit("e.toml", old, new);
        project.runner("best e.toml --no-tune").exits(1).stderr_has("stale");
        project.edit("e.toml", new, old);
    }
    project.edit("e.toml", "v + 1", "v + 2");
    assert_eq!(project.column("best e.toml --no-tune", "n"), json!([1]));
}
