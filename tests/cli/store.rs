//! `promote`, `best` and the store.

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::lab::{Lab, column};

/// Block b of problem n takes the time in the file `b`, which isn't part of the code.
fn tunable() -> Lab {
    let lab = Lab::with(
        "params = { n = [10, 9], block = [1, 2, 3], tag = \"it's\" }\nderived.twice = '2 * block'\nbackend.command.run = ['sh', 'job.sh', '{{ block }}']\n\
         metrics.time.regex = '(.+)'\nmeasure.repeat = 2\nobjective = { minimize = 'time', per = 'n', baseline = { block = 1 } }\n",
    );
    lab.write("job.sh", "echo >> log; cat times/$1\n");
    set_times(&lab, ["100", "90", "95"]);
    lab
}

fn set_times(lab: &Lab, times: [&str; 3]) {
    times.iter().enumerate().for_each(|(index, time)| lab.write(&format!("times/{}", index + 1), time));
}

fn promote(lab: &Lab, flags: &str) -> Vec<Value> {
    lab.run(0);
    lab.rows(&format!("promote e.toml {flags}"))
}

fn blocks(lab: &Lab, flags: &str) -> Value {
    column(&lab.rows(&format!("best e.toml {flags}")), "block")
}

fn shelf(lab: &Lab) -> PathBuf {
    lab.path("results/tuned/e").read_dir().unwrap().next().unwrap().unwrap().path()
}

#[test]
fn only_a_proven_gain_replaces_what_is_stored() {
    let lab = tunable();
    assert_eq!(column(&promote(&lab, ""), "decision"), json!(["promoted", "promoted"]));
    let text = std::fs::read_to_string(shelf(&lab)).unwrap();
    let lines: Vec<Value> = text.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(
        [
            &lines[0]["format"],
            &lines[1]["problem"]["n"],
            &lines[2]["problem"]["n"],
            &lines[1]["evidence"]["beat"]["speedup"]
        ],
        [&json!(1), &json!(9), &json!(10), &json!(1.1111)]
    );

    set_times(&lab, ["100", "90", "89.5"]);
    let rows = promote(&lab, "");
    assert_eq!([&rows[0]["decision"], &rows[0]["picked"], &rows[0]["discarded"]], ["kept", "block=2", "block=3"]);
    assert_eq!(std::fs::read_to_string(shelf(&lab)).unwrap(), text);

    set_times(&lab, ["100", "90", "80"]);
    promote(&lab, "--test mood --out merged");
    assert_eq!((blocks(&lab, "--no-tune"), blocks(&lab, "--no-tune --store merged")), (json!([2, 2]), json!([3, 3])));
    assert_eq!(lab.rows("best e.toml --store merged")[0]["samples"], 20);
}

#[test]
fn a_winner_that_does_not_hold_up_leaves_the_baseline_on_record() {
    for (time, code) in [("105", 0), ("broken", 1)] {
        let lab = tunable();
        lab.run(0);
        set_times(&lab, ["100", time, "95"]);
        lab.runner("promote e.toml").exits(code).prints("kept");
        assert_eq!(blocks(&lab, "--no-tune"), json!([1, 1]));
    }
}

#[test]
fn best_tunes_only_what_is_missing_or_stale() {
    let lab = tunable();
    let launches = || lab.read("log").len();
    lab.runner("best e.toml --no-tune").exits(1).says("n=10");
    assert_eq!((launches(), blocks(&lab, "--for n=9")), (0, json!([2])));
    let for_one = launches();
    assert_eq!((blocks(&lab, ""), launches()), (json!([2, 2]), 2 * for_one));
    assert_eq!((blocks(&lab, "--for n=77"), blocks(&lab, "--for n=77 --no-tune")), (json!([2]), json!([2])));

    set_times(&lab, ["100", "90", "50"]);
    assert_eq!((blocks(&lab, ""), blocks(&lab, "--for n=9 --force")), (json!([2, 2]), json!([3])));
    lab.write("job.sh", lab.read("job.sh") + "# edited\n");
    lab.runner("best e.toml --for n=10 --no-tune").exits(1).says("stale");
    assert_eq!(blocks(&lab, "--for n=10"), json!([3]));
    lab.runner("best e.toml --for block=1").exits(2).says("objective.per");
}

#[test]
fn a_lookup_may_ignore_what_the_experiment_allows() {
    let lab = tunable();
    promote(&lab, "");
    lab.runner("best e.toml --for n=50 --no-tune").exits(1);
    let row = &lab.rows("best e.toml --for n=50 --no-tune --set objective.ignore=n")[0];
    assert_eq!(
        [&row["n"], &row["block"], &row["borrowed_from"], &row["time"]],
        [&json!(50), &json!(2), &json!("n=10"), &json!(null)]
    );
}

#[test]
fn settings_reach_a_shell_a_c_program_and_a_rust_one() {
    let lab = tunable();
    lab.write("runner.toml", "");
    promote(&lab, "");
    assert_eq!(
        lab.shell("eval \"$(\"$RUNNER\" best e.toml --for n=9 --format shell)\"; echo $block $tag").exits(0).stdout,
        "2 it's\n"
    );
    lab.runner("best e.toml --out tuned.h").exits(0);
    lab.write("use.c", "#include \"tuned.h\"\nint main(void) { return n_9_block + n_10_twice; }\n");
    lab.shell("cc use.c && ./a.out").exits(6);
    let tuned = runner::Tuned::new(lab.path("e.toml")).store(lab.path("results/tuned"));
    assert_eq!(tuned.clone().with("n", 9).find().unwrap().unwrap().integer("twice"), Some(4));
    assert!(tuned.clone().with("n", 8).find().unwrap().is_none() && tuned.find().is_err());
}

#[test]
fn concurrent_writers_lose_no_entry() {
    let lab = tunable();
    let writers: Vec<_> = (1..=6).map(|n| lab.spawn(&format!("best e.toml --for n={n}"))).collect();
    writers.into_iter().for_each(|mut writer| assert!(writer.wait().unwrap().success()));
    assert_eq!(blocks(&lab, "--no-tune --set params.n=[1,2,3,4,5,6]"), json!([2, 2, 2, 2, 2, 2]));
}

#[test]
fn a_store_that_cannot_be_trusted_is_reported_and_never_overwritten() {
    let lab = tunable();
    promote(&lab, "");
    let good = std::fs::read_to_string(shelf(&lab)).unwrap();
    let last = good.lines().last().unwrap();
    for (text, cause) in [
        (format!("{good}<<<<<<< HEAD\n"), "merge conflict"),
        (good[..good.len() - 20].to_owned(), ":3: the store is damaged"),
        (good.replace("\"format\":1", "\"format\":2"), "newer version"),
        (format!("{good}{last}\n"), "two lines"),
    ] {
        std::fs::write(shelf(&lab), &text).unwrap();
        ["promote e.toml", "best e.toml", "best e.toml --force"]
            .into_iter()
            .for_each(|line| drop(lab.runner(line).exits(2).says(cause)));
        assert_eq!(std::fs::read_to_string(shelf(&lab)).unwrap(), text);
    }
    std::fs::write(shelf(&lab), format!("\u{feff}{}", good.replace('\n', "\r\n"))).unwrap();
    assert_eq!(blocks(&lab, "--no-tune"), json!([2, 2]));
}

#[test]
fn a_narrowed_or_smaller_run_displaces_nothing_and_a_broken_setting_is_dropped() {
    let lab = tunable();
    promote(&lab, "");
    for flags in ["--set params.block=[1,3]", "--set params.block=[1,3] --set params.tag=quick"] {
        lab.runner(&format!("run e.toml {flags}")).exits(0);
        lab.runner("promote e.toml").exits(0);
        assert_eq!(blocks(&lab, "--no-tune"), json!([2, 2]), "{flags}");
    }
    lab.run(0);
    set_times(&lab, ["100", "broken", "95"]);
    lab.runner("promote e.toml").exits(1);
    lab.runner("best e.toml --no-tune").exits(1);
}

#[test]
fn an_outdated_runs_winner_must_beat_the_baseline_again() {
    let lab = tunable();
    promote(&lab, "");
    lab.write("job.sh", "echo $1\n");
    lab.runner("promote e.toml").exits(0).says("has changed since this run");
    assert_eq!(blocks(&lab, "--no-tune"), json!([1, 1]));
}
