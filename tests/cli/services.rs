//! Tests of `[backend.command.services]`, with shell scripts as servers, and with real Redis and PostgreSQL.

use serde_json::json;

use crate::cluster::Cluster;
use crate::project::{
    TestProject, assert_all, assert_failure, column, kill, number, repo_path, send_signal, wait_until,
};

/// The server notes each start in `events`, and the client each launch. The client prints the running server's `mode`.
const LOGGED: &str = r#"
[params]
mode = [1, 2]
n = [1, 2, 3]
[backend.command]
shell = "echo sample {{ mode }} {{ n }} >> events; echo $(( $(cat {{ services.db.dir }}/mode) * 10 + {{ n }} ))"
[backend.command.services.db]
shell = "echo start {{ mode }} {{ port }} >> events; echo now up >&2; exec sleep 600"
files.mode = { text = "{{ mode }}" }
ready = { line = "up" }
[metrics]
v = { regex = '(.+)' }
[measure]
metric = "v"
repeat = 8
"#;

/// A server on a loopback port. For a request `N`, it holds N MB for a moment and computes for N ms. It answers with
/// the CPUs that it may use.
const SERVER: &str = r#"
import os, socket, sys, time
server = socket.socket()
server.bind(("127.0.0.1", int(sys.argv[1])))
server.listen()
while True:
    connection, _ = server.accept()
    if request := connection.recv(100):
        held = b"x" * (int(request) * 1_000_000)
        end = time.process_time() + int(request) / 1000
        while time.process_time() < end:
            pass
        del held
        connection.sendall(" ".join(map(str, os.sched_getaffinity(0))).encode())
    connection.close()
"#;

/// Prints how many CPUs it shares with the server.
const CLIENT: &str = r#"
import os, socket, sys
connection = socket.create_connection(("127.0.0.1", int(sys.argv[1])))
connection.sendall(sys.argv[2].encode())
print(len(set(map(int, connection.recv(10000).split())) & os.sched_getaffinity(0)))
"#;

fn python_project(experiment: &str) -> TestProject {
    let project = TestProject::with(experiment);
    project.write("server.py", SERVER);
    project.write("client.py", CLIENT);
    project
}

fn events(project: &TestProject, kind: &str) -> Vec<String> {
    project.read("events").lines().filter_map(|line| Some(line.strip_prefix(kind)?.trim().to_owned())).collect()
}

fn failure_logs(project: &TestProject) -> String {
    project.shell_ok("cat run/failures/*").stdout
}

#[test]
fn points_that_share_a_service_take_turns_in_blocks_and_a_new_port_changes_no_identity() {
    let project = TestProject::with(LOGGED);
    project.runner_ok("run e.toml --out run");
    assert_eq!(column(&project.rows("show run"), "v"), json!([11.0, 12.0, 13.0, 21.0, 22.0, 23.0]));
    // There are two blocks of four rounds for each mode, and the last of one round may run into the first of the next.
    let starts = events(&project, "start");
    assert!((3..=4).contains(&starts.len()), "{starts:?}");
    assert_eq!(events(&project, "sample").len(), 6 * (8 + 2), "each block warms its points up");
    project.assert_no_live_processes();
    assert_eq!(project.shell_ok("ls run/scratch").stdout, "");

    let before = project.read("events");
    project.runner_ok("run e.toml --out run --resume");
    assert_eq!(project.read("events"), before);
    project.edit("e.toml", "sleep 600", "sleep 601");
    project.runner_ok("run e.toml --out run --resume").stderr_has("6 earlier points have changed");
}

#[test]
fn a_service_restarts_with_those_that_it_reads_and_with_no_other() {
    let project = TestProject::with(LOGGED);
    for (name, read) in [("proxy", "{{ services.db.port }}"), ("front", "{{ services.proxy.port }}"), ("apart", "")] {
        let shell = format!("echo {name} {read} >> events; echo up; exec sleep 600");
        project.append("e.toml", &format!("[backend.command.services.{name}]\nshell = '{shell}'\nready.line = 'up'\n"));
    }
    project.runner_ok("run e.toml");
    let ports: Vec<String> = events(&project, "start").iter().map(|start| start[2..].to_owned()).collect();
    assert!(ports.len() > 2);
    assert_eq!(events(&project, "proxy"), ports);
    assert_eq!((events(&project, "front").len(), events(&project, "apart").len()), (ports.len(), 1));
}

#[test]
fn each_point_is_served_by_its_own_build_wherever_that_writes() {
    for (product, warning) in [("{{ build_dir }}/built", ""), ("built", "each is repeated before its services start")] {
        let project = TestProject::with(&format!(
            "params.n = [1, 2, 3]\nmetrics.v.regex = '(.+)'\nmeasure.repeat = 6\nobjective.minimize = 'v'\n\
             [backend.command]\nbuild = 'echo {{{{ n }}}} > {product}'\n\
             shell = 'cat {{{{ services.db.dir }}}}/v # {{{{ n }}}}'\n[backend.command.services.db]\n\
             shell = 'cp {product} {{{{ service_dir }}}}/v; echo up; exec sleep 600'\nready.line = 'up'"
        ));
        project.runner_ok("run e.toml").stderr_has(warning);
        assert_all(&project.rows("show e.toml --samples"), |row| number(row, "v") == number(row, "n"));
    }
}

#[test]
fn a_services_configuration_file_is_an_input_and_other_files_are_warned_of() {
    let project = TestProject::once(
        "metrics.v.regex = '(.+)'\nbackend.command.shell = 'cat {{ services.db.dir }}/v'\n\
         [backend.command.services.db]\nready.line = 'up'\n\
         shell = 'cat db.conf data.bin > {{ service_dir }}/v; echo up; exec sleep 600'",
    );
    project.write("db.conf", "300");
    project.write("data.bin", "");
    project.runner_ok("run e.toml --out run").stderr_has("service `db` names data.bin").stderr_lacks("db.conf");
    project.write("db.conf", "400");
    project.runner_ok("run e.toml --out run --resume");
    assert_eq!(project.column("show run", "v"), json!([400.0]));
    project.runner_ok("plan e.toml --set backend.command.inputs=data.bin").stderr_lacks("data.bin");
}

#[test]
fn a_service_that_discards_its_childrens_cpu_time_gets_no_figure_for_it() {
    let project = python_project(
        "backend.command.run = ['python3', 'client.py', '{{ services.db.port }}', '1']\nmeasure.repeat = 1\n\
         backend.command.services.db.run = ['python3', 'server.py', '{{ port }}']",
    );
    project.edit(
        "server.py",
        "server.listen()",
        "import signal\nsignal.signal(signal.SIGCHLD, signal.SIG_IGN)\nserver.listen()",
    );
    project.runner_ok("run e.toml").stderr_has("`db_cpu` isn't measured");
    let rows = project.rows("show e.toml");
    assert!(rows[0]["db_cpu"].is_null() && number(&rows[0], "db_memory") > 0.0, "{rows:?}");
}

#[test]
fn a_final_spans_fresh_starts_so_one_lucky_start_does_not_win() {
    let project = TestProject::with(
        r#"
        params.mode = [1, 2]
        metrics.v.regex = '(.+)'
        measure = { warmup = 0, repeat = 4 }
        objective = { minimize = "v", repeat = 1 }
        [backend.command]
        shell = "cat {{ services.db.dir }}/v"
        [backend.command.services.db]
        shell = """
        echo start {{ mode }} >> events
        if [ {{ mode }} = 2 ] && [ $(grep -c 'start 2' events) -le 2 ]; then echo 5; else echo {{ 10 * mode }}; fi > {{ service_dir }}/v
        exec sleep 600"""
        ready.command = "test -s {{ service_dir }}/v"
        "#,
    );
    assert_eq!(column(&project.run(0), "v"), json!([10.0, 5.0]));
    assert_eq!(project.column("show e.toml --best", "mode"), json!([1]));
    assert_eq!(events(&project, "start").len(), 2 * (1 + 3));
}

#[test]
fn a_service_has_its_own_cores_and_its_cpu_time_and_peak_memory_are_metrics() {
    let project = python_project(
        r#"
        params.work = [1, 150]
        backend.command.run = ["python3", "client.py", "{{ services.db.port }}", "{{ work }}"]
        backend.command.services.db.run = ["python3", "server.py", "{{ port }}"]
        metrics = { shared.regex = '(.+)', db_memory.unit = "MB" }
        measure = { warmup = 0, repeat = 3 }
        "#,
    );
    let rows = project.run(0);
    assert_eq!(column(&rows, "shared"), json!([0.0, 0.0]));
    assert!(number(&rows[0], "db_cpu") < 0.1 && number(&rows[1], "db_cpu") >= 0.15, "{rows:?}");
    assert!(number(&rows[0], "db_memory_max") < 30.0, "one point's peak isn't the next one's: {rows:?}");
    assert!((150.0..180.0).contains(&number(&rows[1], "db_memory")), "{rows:?}");

    let once = "run e.toml --set measure.repeat=1 --where 'work == 1' --set backend.command.services.db";
    project.runner_ok(&format!("{once}.threads=1")).stderr_lacks("share cores");
    assert_eq!(project.column("show e.toml", "shared"), json!([0.0]));
    project.runner_ok(&format!("{once}.threads=5000")).stderr_has("share cores");
    assert!(number(&project.rows("show e.toml")[0], "shared") >= 2.0);
}

#[test]
fn a_service_that_dies_or_never_gets_ready_fails_only_its_points_with_its_log() {
    let project = TestProject::once(
        r#"
        params = { mode = ["good", "exits", "silent", "crashes"], n = [1, 2] }
        [backend.command]
        shell = "{% if mode == 'crashes' %} kill -SEGV $(cat {{ services.db.dir }}/pid); sleep 600 {% else %} true {% endif %}"
        [backend.command.services.db]
        shell = """
        echo start {{ mode }} >> events; echo $$ > {{ service_dir }}/pid; echo log of {{ mode }} >&2
        case {{ mode }} in exits) exit 3 ;; silent) ;; *) echo up ;; esac
        exec sleep 600"""
        ready = { line = "up", timeout = "{{ '300ms' if mode == 'silent' else '1m' }}" }
        "#,
    );
    project.runner("run e.toml --out run");
    let rows = project.rows("show run");
    for point in 0..2 {
        assert_eq!(rows[point]["status"], "ok");
        assert_failure(&rows[2 + point], "failed", "service `db` ended before it was ready: exit code 3: log of exits");
        assert_failure(
            &rows[4 + point],
            "timeout",
            "wasn't ready within 300ms (`ready.timeout`): it didn't print `up`",
        );
        assert_failure(&rows[6 + point], "crashed", "service `db` ended during a sample: killed by SIGSEGV");
    }
    assert_eq!(events(&project, "start exits").len(), 1, "a failed start isn't repeated for each point");
    assert_eq!(failure_logs(&project).matches("\nlog of crashes\n").count(), 2);
    project.runner("run e.toml --out run --resume");
    assert_eq!(events(&project, "start silent").len(), 1);
    project.edit("e.toml", "300ms", "400ms");
    project.runner("run e.toml --out run --resume").stderr_has("wasn't ready within 400ms");
    assert_eq!(events(&project, "start good").len(), 1, "a longer wait measures only the late points again");
    project.assert_no_live_processes();
}

#[test]
fn the_point_that_kills_a_shared_service_is_the_one_that_fails() {
    // The server dies a little after the point `n = 2` has finished, while the next point runs.
    let project = TestProject::with(
        r#"
        params.n = [1, 2, 3]
        measure = { warmup = 0, repeat = 3 }
        [backend.command]
        shell = "{% if n == 2 %} touch {{ services.db.dir }}/poison {% else %} while [ -e {{ services.db.dir }}/poison ]; do sleep 0.01; done {% endif %}"
        [backend.command.services.db]
        shell = "echo up; until [ -e {{ service_dir }}/poison ]; do sleep 0.01; done; sleep 0.05; exit 9"
        ready.line = "up"
        "#,
    );
    project.runner("run e.toml --out run");
    let rows = project.rows("show run");
    assert_eq!(column(&rows, "status"), json!(["ok", "failed", "ok"]));
    assert_failure(&rows[1], "failed", "exit code 9");
}

#[test]
fn no_service_outlives_runner_even_if_it_detaches_and_ignores_sigterm() {
    let project = TestProject::once(
        r#"
        backend.command.shell = "touch sampling; sleep 600"
        [backend.command.services.db]
        shell = "setsid sh -c 'test -e stubborn && trap \"\" TERM; echo up; while :; do sleep 1; done' &"
        ready.line = "up"
        "#,
    );
    for signal in ["INT", "TERM", "KILL"] {
        project.shell_ok(if signal == "KILL" { "rm sampling; touch stubborn" } else { "rm -f sampling" });
        let mut runner = project.spawn(&format!("run e.toml --out {signal}"));
        wait_until("the sample has begun", || project.path("sampling").exists());
        if signal == "KILL" {
            kill(runner);
            wait_until("every process has ended", || project.live_processes().is_empty());
        } else {
            send_signal(runner.id(), signal);
            runner.wait().unwrap();
            project.assert_no_live_processes();
        }
    }
}

#[test]
fn a_service_that_logs_much_never_stalls_and_its_values_stay_text() {
    let project = TestProject::once(
        r#"
        params.word = ["it's $(touch injected)"]
        metrics.word_length.regex = '(\d+)'
        [backend.command]
        shell = "cd {{ services.db.dir }}; touch go; until [ -e logged ]; do sleep 0.01; done; wc -c < word"
        [backend.command.services.db]
        cwd = "{{ service_dir }}"
        env.WORD = "{{ word }}"
        shell = "test \"$WORD\" = {{ word }} && touch up; until [ -e go ]; do sleep 0.01; done; seq 500000; touch logged; exec sleep 600"
        ready.command = "test -e up && test -n {{ word }}"
        setup = "printf %s {{ word }} > word"
        "#,
    );
    assert_eq!(column(&project.run(0), "word_length"), json!([22.0]));
}

#[test]
fn own_names_hide_those_of_services_and_a_taken_port_is_refused() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let project = python_project(&format!(
        "params = {{ port = {port}, db_cpu = 7 }}\nmeasure = {{ warmup = 0, repeat = 1 }}\n\
         backend.command.run = ['python3', 'client.py', '{{{{ services.db.port }}}}', '1']\n\
         backend.command.services.db = {{ run = ['python3', 'server.py', '{{{{ port }}}}'], ready.port = true }}"
    ));
    project.runner("run e.toml").stderr_has(&format!("another program is listening on its port, {port}"));
    drop(listener);
    assert_eq!(column(&project.run(0), "db_cpu"), json!([7]));
}

#[test]
fn plan_shows_services_and_explains_mistakes_without_starting_any() {
    let project = TestProject::with(LOGGED);
    let plan = project.runner_ok("plan e.toml").stdout_has("db, in 2 settings, restarted for mode");
    plan.stdout_has("echo start 2 '<db.port>' >> events");
    let set = |setting: &str| project.runner(&format!("plan e.toml --set \"backend.command.{setting}\""));
    set("services.db.run=['server', '{{ port + 1 }}']").exits(0).stdout_lacks("echo start");
    for (setting, message) in [
        ("shell='x {{ services.bd.port }}'", "unknown service `bd`"),
        ("shell='x {{ services.db.prot }}'", "unknown attribute `prot`"),
        ("shell='x {{ port }}'", "a service's port is `services.db.port`"),
        ("build='x {{ services.db.port }}'", "no service is running yet"),
        ("services.db.shell='x {{ sample }}'", "unknown name `sample`"),
        ("services.db.ready.lin='x'", "did you mean `line`?"),
        ("services.db.ready.line=''", "a part of one line"),
        ("services.db.ready.port='yes'", "the number of a port"),
        ("services.my-db.run=['x']", "can't be a service's name"),
        ("services.other.threads=1", "there is no command"),
    ] {
        set(setting).exits(2).stderr_has(message);
    }
    assert_eq!(project.read("events"), "");
}

/// The server's figure is in its script. A lock makes it fail if another copy is running.
fn scripted_project() -> TestProject {
    let project = TestProject::new();
    let script = "exec 9> \"$PROJECT/lock\"; flock -n 9 || exit 1; echo 100 > \"$1/v\"; echo up; exec sleep 600\n";
    project.write("repo/server.sh", script);
    project.write(
        "repo/e.toml",
        "params.n = [1, 2]\nmetrics.v = { regex = '(.+)', better = 'lower' }\nmeasure = { metric = 'v', repeat = 6 }\n\
         backend.command.shell = 'cat {{ services.db.dir }}/v'\n[backend.command.services.db]\n\
         run = ['sh', 'server.sh', '{{ service_dir }}']\nready.line = 'up'",
    );
    project.shell_ok("cd repo && git init -q && git add . && git commit -qm first");
    project
}

#[test]
fn against_runs_each_revisions_own_server_and_never_both_at_once() {
    let project = scripted_project();
    project.edit("repo/server.sh", "100", "120");
    let rows = project.rows_with_exit("run repo/e.toml --against HEAD", 1);
    assert_eq!((column(&rows, "verdict"), column(&rows, "ratio")), (json!(["worse", "worse"]), json!([1.2, 1.2])));
    project.assert_no_live_processes();
}

#[test]
fn a_published_run_brings_its_server_and_shows_its_command_before_reproducing() {
    let project = scripted_project();
    project.runner_ok("run repo/e.toml --out run");
    project.runner_ok("publish run --to pub");
    project.shell_ok("rm -rf repo");
    project.runner("reproduce pub").exits(2).stderr_has("services.db.run: sh server.sh '<db.dir>'");
    let rows = project.rows("reproduce pub --yes");
    assert!(!rows.is_empty());
    assert_all(&rows, |row| row["verdict"] == "reproduced");
}

#[test]
fn shards_and_slurm_jobs_each_run_their_own_services() {
    let cluster = Cluster::start();
    let project = cluster.project(&format!("{LOGGED}\n[objective]\nminimize = 'v'\n[slurm]\njobs = 2\ntime = '10m'"));
    let shards = [1, 2].map(|shard| project.spawn(&format!("run e.toml --out shards --shard {shard}/2")));
    assert_eq!(shards.map(|mut shard| shard.wait().unwrap().code()), [Some(0); 2]);
    project.runner_ok("run e.toml --out jobs --on slurm");
    for run in ["shards", "jobs"] {
        assert_eq!(project.column(&format!("show {run}"), "v"), json!([11.0, 12.0, 13.0, 21.0, 22.0, 23.0]));
    }
    assert_eq!(project.column("show jobs --best", "v"), json!([11.0]));
    wait_until("every process has ended", || project.live_processes().is_empty());
}

#[test]
fn the_redis_example_measures_a_real_server() {
    let project = TestProject::new();
    let file = repo_path("experiments/redis.toml");
    // The limit is raised so far that the machine's speed doesn't matter.
    let flags = "--profile quick --set \"objective.subject_to.prompt=p99 < 1000\"";
    project.runner_ok(&format!("run '{file}' --out run {flags} --where 'io_threads == 1 and clients < 256'"));
    let rows = project.rows("show run");
    assert_eq!(rows.len(), 4);
    assert_all(&rows, |row| ["rate", "p99", "redis_cpu"].iter().all(|name| number(row, name) > 0.0));
    assert_all(&rows, |row| (1e6..1e8).contains(&number(row, "redis_memory")));
    assert_eq!(project.column("show run --best", "pipeline"), json!([64]));
    project.assert_no_live_processes();
}

#[test]
fn postgresql_starts_from_a_fresh_data_folder_for_each_setting() {
    let project = TestProject::with(
        r#"
        [params]
        megabytes = [16, 32]
        clients = [1, 2]
        [backend.command]
        build = "sh unprivileged initdb --no-sync -A trust -U bench {{ build_dir }}/data"
        env = { PGHOST = "127.0.0.1", PGPORT = "{{ services.db.port }}", PGUSER = "bench", PGDATABASE = "postgres" }
        shell = """
        pgbench -n -c {{ clients }} -t 20
        psql -Atc "select 'buffers ' || current_setting('shared_buffers') || ' rows ' || count(*) from pgbench_history" """
        [backend.command.services.db]
        shell = """
        cp -a {{ build_dir }}/data {{ service_dir }}/data
        exec sh unprivileged postgres -D {{ service_dir }}/data -h 127.0.0.1 -p {{ port }} -k '' -F -B {{ megabytes }}MB"""
        ready.command = "pg_isready -h 127.0.0.1 -p {{ port }}"
        setup = "pgbench -i -q -h 127.0.0.1 -p {{ port }} -U bench postgres"
        [metrics]
        tps = { regex = 'tps = (\S+)', unit = "1/s" }
        buffers = { regex = 'buffers (\d+)' }
        history = { regex = 'rows (\d+)' }
        [measure]
        metric = "tps"
        warmup = 0
        repeat = 2
        "#,
    );
    // PostgreSQL refuses to run as root, which it isn't inside a user namespace.
    let script = "PATH=$(pg_config --bindir):$PATH\n[ $(id -u) != 0 ] || exec unshare --user \"$@\"\nexec \"$@\"\n";
    project.write("unprivileged", script);
    let rows = project.run(0);
    assert_eq!(column(&rows, "buffers"), json!([16.0, 16.0, 32.0, 32.0]));
    assert_all(&rows, |row| number(row, "tps") > 0.0 && number(row, "db_cpu") > 0.0 && number(row, "db_memory") > 4e6);
    // Each server kept its data through its four samples, and began without any.
    for setting in rows.chunks(2) {
        let most = setting.iter().map(|row| number(row, "history_max") as u64).max();
        assert_eq!(most, Some(2 * (20 + 40)));
    }
    project.assert_no_live_processes();
}
