//! Processes × threads, and programs that misbehave.

use serde_json::json;

use crate::lab::{Lab, ONCE, assert_fault, column, number};

fn cores() -> usize {
    std::thread::available_parallelism().unwrap().get()
}

#[test]
fn each_bad_program_gets_its_status_and_the_sweep_goes_on() {
    let programs = [
        ("sleep 600", "timeout", "limit of 2s"),
        ("trap '' TERM; while :; do sleep 1; done", "timeout", "limit of 2s"),
        ("yes", "timeout", "limit of 2s"),
        ("echo v=1; sleep 600 &", "failed", "background"),
        ("echo v=1; (setsid sh -c \"trap '' TERM; sleep 600\" >/dev/null 2>&1 &)", "failed", "background"),
        ("echo v=1; kill -ABRT $$", "crashed", "SIGABRT"),
        ("echo v=1; echo broken >&2; exit 4", "failed", "exit code 4: broken"),
        ("cat; echo v=1", "ok", ""),
        ("printf '\\377\\376 v=1\\n'", "ok", ""),
        ("yes | head -c 100000000; echo v=1", "ok", ""),
        ("test -p /dev/stdout && echo v=1", "ok", ""),
    ];
    let scripts = json!(programs.map(|(script, ..)| script));
    let lab = Lab::with(&format!(
        "params.p = {scripts}\nbackend.command.shell = '{{{{ p | raw }}}}'\nmetrics.v.regex = 'v=(\\d)'\n{ONCE}timeout = '2s'\n[[override]]\nwhen = \"'head' in p\"\nmeasure.timeout = '1m'"
    ));
    for (row, (_, status, reason)) in lab.run(1).iter().zip(programs) {
        if status == "ok" { assert_eq!(row["v"], 1.0, "{row}") } else { assert_fault(row, status, reason) }
    }
    lab.assert_no_survivors();
}

#[test]
fn a_program_that_does_not_exist_fails_its_point() {
    let lab = Lab::with(&format!("params.p = ['./absent', 'true']\nbackend.command.run = ['{{{{ p }}}}']\n{ONCE}"));
    let rows = lab.run(1);
    assert_fault(&rows[0], "failed", "./absent: No such file");
    assert_eq!(rows[1]["status"], "ok");
}

#[test]
fn a_flood_leaves_runners_memory_flat() {
    let peak = |bytes: u64| {
        let lab = Lab::with(&format!("backend.command.shell = 'yes | head -c {bytes}'\n{ONCE}"));
        lab.write("outer.toml", format!("backend.command.shell = '\"$RUNNER\" run e.toml'\n{ONCE}"));
        lab.runner("run outer.toml").exits(0);
        number(&lab.rows("show outer.toml")[0], "max_rss")
    };
    assert!(peak(1_000_000_000) < peak(10) + 64e6);
}

#[test]
fn a_timed_out_tree_is_gone_before_the_next_sample() {
    let lab = Lab::with(&format!(
        "params.n = [1, 2]\nbackend.command.shell = '''test -e pid && kill -0 $(cat pid) && touch overlap; sh -c 'trap \"\" TERM; echo $$ > pid; exec sleep 600' '''\n{ONCE}timeout = '500ms'"
    ));
    assert_eq!(column(&lab.run(1), "status"), json!(["timeout", "timeout"]));
    assert!(!lab.path("overlap").exists());
}

#[test]
fn peak_memory_is_each_launchs_own() {
    let lab = Lab::with(
        "params.large = [true, false]\nmeasure.repeat = 3\n[backend.command]\nrun = [\"{{ ['python3', '-c', 'b\\\"x\\\" * 200_000_000'] if large else ['true'] }}\"]\n",
    );
    let rows = lab.run(0);
    assert!(number(&rows[0], "max_rss_min") > 2e8 && number(&rows[1], "max_rss_max") < 3e6, "{rows:?}");
    assert!(number(&rows[0], "user") + number(&rows[0], "sys") > number(&rows[1], "user") + number(&rows[1], "sys"));
}

#[test]
fn copies_get_their_own_cores_and_thread_counts() {
    let lab = Lab::with(&format!(
        "[backend.command]\nshell = 'grep Cpus_allowed_list /proc/self/status >> cpus; echo v={{{{ rank + 1 }}}} t=$OMP_NUM_THREADS$RAYON_NUM_THREADS$MKL_NUM_THREADS'\n\
         procs = '{{{{ host.cores }}}}'\nthreads = 1\nenv.MKL_NUM_THREADS = 7\n[metrics]\nv = {{ regex = 'v=(\\d+)', combine = 'sum' }}\nt = {{ regex = 't=(\\d+)', combine = 'max' }}\n{ONCE}"
    ));
    let row = &lab.run(0)[0];
    assert_eq!((number(row, "v") as usize, number(row, "t")), (cores() * (cores() + 1) / 2, 117.0));
    assert_eq!(lab.shell("sort -u cpus | grep -v '[-,]'").stdout.lines().count(), cores());
}

#[test]
fn more_cores_than_there_are_is_never_silent() {
    let lab = Lab::with(&format!(
        "params.extra = [0, 1]\n[backend.command]\nrun = ['true']\nprocs = '{{{{ host.cores + extra }}}}'\n{ONCE}"
    ));
    assert_fault(&lab.run(0)[1], "unsupported", "pin = false");
    lab.runner("run e.toml --set backend.command.pin=false").exits(0).says("share cores");
    lab.runner("run e.toml --set metrics.v.json=v").exits(2).says("combine");
}

#[test]
fn a_sample_lasts_until_the_last_copy_ends_and_one_failure_ends_the_rest() {
    let lab = Lab::with(&format!(
        "params.fails = [false, true]\n[backend.command]\nprocs = 2\npin = false\nshell = 'if {{{{ fails }}}}; then test {{{{ rank }}}} = 0 && sleep 600; else sleep 0.{{{{ rank * 3 }}}}; fi'\n{ONCE}"
    ));
    let rows = lab.run(1);
    assert!(number(&rows[0], "time") >= 0.3);
    assert_fault(&rows[1], "failed", "process 1: exit code 1");
    lab.assert_no_survivors();
}

#[test]
fn loading_before_the_ready_line_is_not_timed() {
    let lab = Lab::with(&format!(
        "params.waits = [true, false]\n[backend.command]\nprocs = 2\npin = false\nready = 'loaded'\n\
         shell = '{{{{ waits }}}} || exit 0; sleep {{{{ rank * 2 }}}}; touch {{{{ rank }}}}; echo loaded; read go; test -e 0 && test -e 1'\n{ONCE}"
    ));
    let rows = lab.run(1);
    assert!(number(&rows[0], "time") < 2.0);
    assert_fault(&rows[1], "failed", "without printing `loaded`");
}

#[test]
fn many_copies_fit_under_a_low_limit_on_open_files_which_programs_still_see() {
    let lab = Lab::with(&format!(
        "backend.command = {{ shell = 'ulimit -Sn', procs = 40, pin = false }}\nmetrics.files = {{ regex = '(.+)', combine = 'max' }}\n{ONCE}"
    ));
    lab.shell("ulimit -Sn 64; exec \"$RUNNER\" run e.toml").exits(0);
    assert_eq!(lab.rows("show e.toml")[0]["files"], 64.0);
}
