//! Tests of `waited`, retakes and the warning about a busy machine. A test that needs a busy core makes one itself, and
//! asserts only what further load can't change.

use std::process::Child;

use serde_json::{Value, json};

use crate::project::{TestProject, assert_all, column, kill, number, send_signal, wait_until};

/// A shell loop that needs some tens of milliseconds.
const WORK: &str = "i=0; while [ $i -lt 20000 ]; do i=$((i + 1)); done";

/// A plug-in that does the work in child processes.
const PLUGIN: &str = "
import json, os, socket, subprocess, time
stream = socket.socket(socket.AF_UNIX)
stream.connect(os.environ['RUNNER_WORKER_ADDRESS'].removeprefix('unix:'))
send = lambda **message: stream.sendall(json.dumps(message).encode() + b'\\n')
send(type='hello', protocol=1, token=os.environ['RUNNER_WORKER_TOKEN'])
for request in map(json.loads, stream.makefile()):
    if request['type'] == 'sample':
        started = time.perf_counter()
        subprocess.run('LOOP; LOOP; LOOP', shell=True)
        send(id=request['id'], type='reading', metrics={'time': time.perf_counter() - started})
    else:
        send(id=request['id'], type='ready')
";

/// The first core that the tests may use.
fn core() -> usize {
    let usable = rustix::thread::sched_getaffinity(None).unwrap();
    (0..).find(|core| usable.is_set(*core)).unwrap()
}

/// Two processes that spin on [`core`] until this is dropped.
struct BusyCore(Vec<Child>);

impl BusyCore {
    fn start(project: &TestProject) -> Self {
        let arguments = ["-c", &core().to_string(), "setsid", "sh", "-c", "while :; do :; done"];
        Self((0..2).map(|_| project.command("taskset").args(arguments).spawn().unwrap()).collect())
    }
}

impl Drop for BusyCore {
    fn drop(&mut self) {
        self.0.drain(..).for_each(kill);
    }
}

/// Runs `e.toml` on [`core`] alone, and returns the warnings.
fn run_on_one_core(project: &TestProject, flags: &str) -> String {
    project.shell_ok(&format!("taskset -c {} \"$RUNNER\" run e.toml --out run {flags}", core())).stderr
}

fn journal_samples(project: &TestProject) -> Vec<Value> {
    let journal = project.read("run/journal.jsonl");
    journal.lines().filter_map(|line| serde_json::from_str::<Value>(line).unwrap().get("sample").cloned()).collect()
}

#[test]
fn a_command_waits_on_a_busy_core_even_if_its_children_do_the_work() {
    let project = TestProject::with(&format!(
        "params.script = ['{WORK}', '({WORK}); true']\nbackend.command.run = ['sh', '-c', '{{{{ script }}}}']\n\
         measure.repeat = 3"
    ));
    let _busy = BusyCore::start(&project);
    let warnings = run_on_one_core(&project, "");
    assert!(warnings.contains("busy") && warnings.contains("2 of the 2 points"), "{warnings}");
    assert_all(&project.rows("show run"), |row| (0.3..1.0).contains(&number(row, "waited")));
    project.runner_ok("show run").stdout_has("waited");
    assert_eq!(journal_samples(&project).len(), 8, "a fixed count is not exceeded unless `retakes` is set");
}

#[test]
fn a_promotion_warns_of_a_busy_core() {
    let project = TestProject::with(&format!(
        "params.n = [1]\nbackend.command.run = ['sh', '-c', '{WORK}']\nmeasure.repeat = 1\n\
         objective = {{ minimize = 'time', repeat = 2 }}"
    ));
    run_on_one_core(&project, "");
    let _busy = BusyCore::start(&project);
    project.shell_ok(&format!("taskset -c {} \"$RUNNER\" promote run", core())).stderr_has("was busy");
}

#[test]
fn a_kernel_waits_on_a_busy_core() {
    let project = TestProject::with(
        "measure.repeat = 3\n[backend.kernel]\nsource = 'k.c'\nname = 'k'\n\
        args.out = { type = 'f32', shape = [1] }",
    );
    project.write("k.c", "void k(float *out) { for (volatile int i = 0; i < 20000000; i++) {} *out = 1; }");
    project.runner_ok("run e.toml --set measure.repeat=1");
    let _busy = BusyCore::start(&project);
    assert!(run_on_one_core(&project, "").contains("busy"));
    assert_all(&project.rows("show run --samples"), |row| number(row, "waited") > 0.3);
}

#[test]
fn a_plugin_waits_on_a_busy_core_and_keeps_its_own_metric() {
    let project = TestProject::with("backend.plugin.run = ['python3', 'plugin.py']\nmeasure.repeat = 2");
    project.write("plugin.py", PLUGIN.replace("LOOP", WORK));
    let _busy = BusyCore::start(&project);
    assert!(run_on_one_core(&project, "").contains("busy"));
    assert_all(&project.rows("show run --samples"), |row| (0.2..1.0).contains(&number(row, "waited")));
    project.edit("plugin.py", "'time':", "'waited': 7, 'time':");
    assert!(run_on_one_core(&project, "--resume").contains("busy"));
    assert_eq!(project.column("show run --samples", "waited"), json!([7.0, 7.0]));
}

#[test]
fn waiting_for_its_own_processes_is_part_of_a_result() {
    let project = TestProject::once(&format!("backend.command.shell = 'for n in 1 2 3 4; do ({WORK}) & done; wait'"));
    run_on_one_core(&project, "");
    // Each process waits for three quarters of the time, but no more may count than others took from the core.
    let row = &project.rows("show run")[0];
    let left_to_others = 1.0 - (number(row, "user") + number(row, "sys")) / number(row, "wall");
    let stolen = journal_samples(&project)[0]["interference"]["stolen"].as_f64().unwrap_or(0.0);
    assert!(number(row, "waited") <= left_to_others.max(0.0) + stolen + 0.01, "{row}");
}

#[test]
fn replaced_samples_stay_in_the_journal_and_enter_no_statistic() {
    let project = TestProject::with(&format!(
        "backend.command.shell = 'echo >> log; {WORK}'\nmeasure = {{ warmup = 0, repeat = 3, retakes = 2 }}"
    ));
    let busy = BusyCore::start(&project);
    assert!(run_on_one_core(&project, "").contains("other processes"));
    drop(busy);
    let samples = journal_samples(&project);
    let (replaced, kept): (Vec<_>, Vec<_>) = samples.iter().partition(|sample| sample["replaced"] == true);
    assert_eq!((kept.len(), samples.len()), (3, project.read("log").lines().count()));
    assert!((1..=6).contains(&replaced.len()), "{samples:?}");
    for sample in replaced {
        let kept = kept[number(sample, "round") as usize];
        assert!(number(&kept["metrics"], "waited") <= number(&sample["metrics"], "waited"), "{samples:?}");
    }
    run_on_one_core(&project, "--resume");
    assert_eq!(journal_samples(&project), samples);
    let times: Value = kept.iter().map(|sample| sample["metrics"]["time"].clone()).collect();
    assert_eq!(project.column("show run --samples", "time"), times);
}

#[test]
fn a_retake_hides_no_failed_check() {
    let project = TestProject::with(&format!(
        "backend.command.shell = 'echo >> log; wc -l < log; {WORK}'\nmetrics.launch = {{ regex = '(\\d+)' }}\n\
         checks.later = 'launch > 1'\nmeasure = {{ warmup = 0, repeat = 2, retakes = 2 }}"
    ));
    let _busy = BusyCore::start(&project);
    project.shell(&format!("taskset -c {} \"$RUNNER\" run e.toml", core())).exits(1).stderr_has("check `later`");
}

#[test]
fn only_timings_are_retaken_by_default() {
    let experiment = |metric: &str| {
        format!(
            "backend.command.shell = 'echo 100; {WORK}'\n{metric}\n\
             measure.warmup = 0\nmeasure.repeat = {{ min = 1, max = 2 }}"
        )
    };
    for (metric, is_timing) in [
        ("metrics.rate = { expr = '1 / time' }\nmeasure.metric = 'rate'", true),
        ("metrics.size = { regex = '(\\d+)', unit = 'B' }\nmeasure.metric = 'size'", false),
        ("metrics.time = { regex = '(\\d+)' }", false),
    ] {
        let project = TestProject::with(&experiment(metric));
        let _busy = BusyCore::start(&project);
        assert_eq!(run_on_one_core(&project, "").contains("busy"), is_timing, "{metric}");
        assert_eq!(project.read("run/journal.jsonl").contains("\"replaced\""), is_timing, "{metric}");
    }
}

#[test]
fn a_file_that_uses_the_name_keeps_its_own() {
    for own in [
        "params.waited = 7",
        "derived.waited = '7'",
        "metrics.waited = { regex = '(\\d)' }",
        "metrics.waited = { expr = '7' }",
        "backend.command.table = '(?<waited>\\d)'",
    ] {
        let project = TestProject::once(&format!("backend.command.run = ['echo', '7']\n{own}"));
        assert_eq!(number(&project.run(0)[0], "waited"), 7.0, "{own}");
        if !own.starts_with("params") && !own.starts_with("derived") {
            project.runner_ok("show e.toml").stdout_has("waited");
        }
    }
}

#[test]
fn formulas_can_read_waited_and_a_summary_leaves_it_out() {
    let project = TestProject::once(
        "backend.command.run = ['echo', '7']\nmetrics.time = { regex = '(\\d)' }\nchecks.share = 'waited < 1'",
    );
    assert_eq!(column(&project.run(0), "status"), json!(["ok"]));
    project.runner_ok("show e.toml").stdout_lacks("waited");
}

#[test]
fn teardown_runs_when_the_run_is_stopped() {
    for (signal, waiting_step) in [("INT", "shell"), ("TERM", "shell"), ("INT", "setup"), ("INT", "teardown")] {
        let step = |name: &str| {
            let wait = if name == waiting_step { "touch waiting; until [ -e go ]; do sleep 0.01; done;" } else { "" };
            format!("{name} = '{wait} echo {name} >> log'\n")
        };
        let project =
            TestProject::with(&format!("[backend.command]\n{}", ["setup", "shell", "teardown"].map(step).concat()));
        let mut runner = project.spawn("run e.toml");
        wait_until("the step has started", || project.path("waiting").exists());
        send_signal(runner.id(), signal);
        if waiting_step == "teardown" {
            project.write("go", "");
        }
        assert!(!runner.wait().unwrap().success());
        assert!(project.read("log").ends_with("teardown\n"), "{signal} in {waiting_step}: {}", project.read("log"));
        project.assert_no_live_processes();
    }
}

#[test]
fn the_drift_warning_names_the_comparisons_that_it_affects() {
    let project = TestProject::with(
        "params.n = [15, 20]\nbackend.command.shell = 'echo {{ 100 + 2 * sample }}'\n\
         metrics.time = { regex = '(.+)' }\nmeasure.repeat = 15",
    );
    let warnings = |flags: &str| project.runner_ok(&format!("run e.toml {flags}")).stderr_lacks("fair");
    warnings("").stderr_has("drifted").stderr_lacks("across problems").stderr_lacks("different rounds");
    warnings("--set objective.per=n").stderr_has("biases comparisons across problems");
    project.edit("e.toml", "repeat = 15", "repeat = '{{ n }}'");
    warnings("").stderr_has("between points that stopped in different rounds");
}
