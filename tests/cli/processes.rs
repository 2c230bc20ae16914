//! Tests of `procs` and `threads` for commands, and of programs that hang, crash or leave processes behind.

use serde_json::json;

use crate::project::{ONCE, TestProject, assert_failure, column, number};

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
    let project = TestProject::with(&format!(
        "params.p = {scripts}\nbackend.command.shell = '{{{{ p | raw }}}}'\nmetrics.v.regex = 'v=(\\d)'\n\
         {ONCE}timeout = '2s'\n[[override]]\nwhen = \"'head' in p\"\nmeasure.timeout = '1m'"
    ));
    for (row, (_, status, reason)) in project.run(1).iter().zip(programs) {
        if status == "ok" { assert_eq!(row["v"], 1.0, "{row}") } else { assert_failure(row, status, reason) }
    }
    project.assert_no_live_processes();
}

#[test]
fn a_program_that_does_not_exist_fails_its_point() {
    let project = TestProject::once("params.p = ['./absent', 'true']\nbackend.command.run = ['{{ p }}']");
    let rows = project.run(1);
    assert_failure(&rows[0], "failed", "./absent: No such file");
    assert_eq!(rows[1]["status"], "ok");
}

#[test]
fn runners_memory_does_not_grow_with_a_programs_output() {
    let peak = |bytes: u64| {
        let project = TestProject::once(&format!("backend.command.shell = 'yes | head -c {bytes}'"));
        project.write("outer.toml", format!("backend.command.shell = '\"$RUNNER\" run e.toml'\n{ONCE}"));
        project.runner_ok("run outer.toml");
        number(&project.rows("show outer.toml")[0], "max_rss")
    };
    assert!(peak(1_000_000_000) < peak(10) + 64e6);
}

#[test]
fn a_timed_out_process_tree_has_ended_before_the_next_sample() {
    let project = TestProject::with(&format!(
        "params.n = [1, 2]\nbackend.command.shell = '''test -e pid && kill -0 $(cat pid) && touch overlap; \
         sh -c 'trap \"\" TERM; echo $$ > pid; exec sleep 600' '''\n{ONCE}timeout = '500ms'"
    ));
    assert_eq!(column(&project.run(1), "status"), json!(["timeout", "timeout"]));
    assert!(!project.path("overlap").exists());
}

#[test]
fn peak_memory_is_measured_for_each_launch_separately() {
    let project = TestProject::with(
        "params.large = [true, false]\nmeasure.repeat = 3\n[backend.command]\n\
         run = [\"{{ ['python3', '-c', 'b\\\"x\\\" * 200_000_000'] if large else ['true'] }}\"]\n",
    );
    let rows = project.run(0);
    assert!(number(&rows[0], "max_rss_min") > 2e8 && number(&rows[1], "max_rss_max") < 3e6, "{rows:?}");
    assert!(number(&rows[0], "user") + number(&rows[0], "sys") > number(&rows[1], "user") + number(&rows[1], "sys"));
}

#[test]
fn copies_get_their_own_cores_and_thread_counts() {
    let project = TestProject::once(
        "[backend.command]\nshell = 'grep Cpus_allowed_list /proc/self/status >> cpus; \
         echo v={{ rank + 1 }} t=$OMP_NUM_THREADS$RAYON_NUM_THREADS$MKL_NUM_THREADS'\nprocs = '{{ host.cores }}'\n\
         threads = 1\nenv.MKL_NUM_THREADS = 7\n[metrics]\nv = { regex = 'v=(\\d+)', combine = 'sum' }\n\
         t = { regex = 't=(\\d+)', combine = 'max' }",
    );
    let row = &project.run(0)[0];
    assert_eq!((number(row, "v") as usize, number(row, "t")), (cores() * (cores() + 1) / 2, 117.0));
    assert_eq!(project.shell("sort -u cpus | grep -v '[-,]'").stdout.lines().count(), cores());
}

#[test]
fn asking_for_more_cores_than_there_are_is_refused_or_warned_of() {
    let project = TestProject::once(
        "params.extra = [0, 1]\n[backend.command]\nrun = ['true']\nprocs = '{{ host.cores + extra }}'",
    );
    assert_failure(&project.run(0)[1], "unsupported", "pin = false");
    project.runner_ok("run e.toml --set backend.command.pin=false").stderr_has("share cores");
    project.runner("run e.toml --set metrics.v.json=v").exits(2).stderr_has("combine");
}

#[test]
fn a_sample_lasts_until_the_last_copy_ends_and_one_failure_ends_the_rest() {
    let project = TestProject::once(
        "params.fails = [false, true]\n[backend.command]\nprocs = 2\npin = false\n\
         shell = 'if {{ fails }}; then test {{ rank }} = 0 && sleep 600; else sleep 0.{{ rank * 3 }}; fi'",
    );
    let rows = project.run(1);
    assert!(number(&rows[0], "time") >= 0.3);
    assert_failure(&rows[1], "failed", "process 1: exit code 1");
    project.assert_no_live_processes();
}

#[test]
fn loading_before_the_ready_line_is_not_timed() {
    let project = TestProject::once(
        "params.waits = [true, false]\n[backend.command]\nprocs = 2\npin = false\nready = 'loaded'\n\
         shell = '{{ waits }} || exit 0; sleep {{ rank * 2 }}; touch {{ rank }}; echo loaded; read go; test -e 0 && \
         test -e 1'",
    );
    let rows = project.run(1);
    assert!(number(&rows[0], "time") < 2.0);
    assert_failure(&rows[1], "failed", "without printing `loaded`");
}

#[test]
fn many_copies_fit_under_a_low_limit_on_open_files_which_programs_still_see() {
    let project = TestProject::once(
        "backend.command = { shell = 'ulimit -Sn', procs = 40, pin = false }\n\
         metrics.files = { regex = '(.+)', combine = 'max' }",
    );
    project.shell_ok("ulimit -Sn 64; exec \"$RUNNER\" run e.toml");
    assert_eq!(project.rows("show e.toml")[0]["files"], 64.0);
}
