//! Tests of what ranks get from their launcher, and of how its failures are read.

use std::collections::BTreeSet;

use serde_json::json;

use super::{is_intel_mpi, is_open_mpi, mpi};
use crate::cluster::Cluster;
use crate::project::{ONCE, TestProject, assert_all, assert_cells, assert_failure, column, repo_path, wait_until};

const HELLO: &str = "backend.mpi = { benchmark = 'hello', ranks = 2 }\n";

/// Divides two CPUs among one rank and among two. Each rank adds its CPUs to the file `cpusRANKS`.
fn two_cpus(settings: &str) -> String {
    let record = "taskset -cp $$ >> cpus{{ ranks }}";
    format!(
        "params.ranks = [1, 2]\n[backend.command]\nranks = '{{{{ ranks }}}}'\nthreads = '{{{{ 2 // ranks }}}}'\n\
         shell = 'echo t=$((OMP_NUM_THREADS * FACTOR)); {record}'\nenv.FACTOR = 10\n{settings}\n\
         [metrics]\ntotal = {{ regex = 't=(\\d+)', take = 'sum' }}\n{ONCE}"
    )
}

/// The CPUs of each rank, from the point of [`two_cpus`] with this many.
fn cpus(project: &TestProject, ranks: usize) -> Vec<BTreeSet<usize>> {
    let range = |text: &str| {
        let (first, last) = text.split_once('-').unwrap_or((text, text));
        first.parse::<usize>().unwrap()..=last.parse().unwrap()
    };
    let list = |line: &str| line.rsplit(' ').next().unwrap().split(',').flat_map(range).collect();
    project.read(&format!("cpus{ranks}")).lines().map(list).collect()
}

fn own_cpus() -> BTreeSet<usize> {
    let allowed = rustix::thread::sched_getaffinity(None).unwrap();
    (0..rustix::thread::CpuSet::MAX_CPU).filter(|cpu| allowed.is_set(*cpu)).collect()
}

/// Checks that the ranks of [`two_cpus`] had their variables, and as many CPUs of their own as threads.
#[track_caller]
fn assert_cpus_are_divided(project: &TestProject) {
    assert_eq!(project.column("show e.toml", "total"), json!([20.0, 20.0]));
    let (one, two) = (cpus(project, 1), cpus(project, 2));
    assert!(one[0].len() >= 2 && two[0].is_disjoint(&two[1]), "{one:?} {two:?}");
}

/// Makes Open MPI and MPICH see one core with two hardware threads.
fn with_hyperthreads(project: TestProject) -> TestProject {
    project.env("HWLOC_THISSYSTEM", "1").env("HWLOC_SYNTHETIC", "pack:1 core:1 pu:2")
}

#[test]
fn a_users_program_gets_its_ranks_threads_and_cores() {
    for launcher in ["mpirun", "mpirun.mpich"] {
        let project = mpi(&two_cpus("")).env("RUNNER_LAUNCHER", launcher);
        project.runner_ok("run e.toml").stderr_lacks("got CPUs").stderr_lacks("couldn't check");
        assert_cpus_are_divided(&project);
    }
    let unbound = mpi(&two_cpus("pin = false"));
    unbound.runner_ok("run e.toml").stderr_lacks("got CPUs");
    assert_eq!(cpus(&unbound, 2), [own_cpus(), own_cpus()]);
}

#[test]
fn ranks_get_hardware_threads_once_the_cores_are_too_few() {
    let project = with_hyperthreads(mpi(&two_cpus("")));
    project.runner_ok("run e.toml").stderr_lacks("got CPUs");
    assert_cpus_are_divided(&project);
    for experiment in [HELLO, "backend.command = { run = ['true'], ranks = 2 }\n"] {
        assert_eq!(with_hyperthreads(mpi(&format!("{experiment}{ONCE}"))).run(0)[0]["status"], "ok");
    }
}

#[test]
fn the_host_facts_count_usable_hardware_threads_and_physical_cores() {
    let project = mpi("derived = { cores = 'host.cores', physical = 'host.physical_cores' }\nparams.n = 1\n\
                       backend.command.run = ['true']");
    let [first, second, ..] = Vec::from_iter(own_cpus())[..] else { panic!("the tests need 2 cores") };
    let facts = |before: &str, after: &str| -> serde_json::Value {
        let output = project.shell_ok(&format!("{before} \"$RUNNER\" plan e.toml --format json {after}"));
        serde_json::from_str::<serde_json::Value>(&output.stdout).unwrap()[0].clone()
    };
    // In a mount namespace, the kernel seems to say that the two CPUs are the threads of one core.
    project.write("siblings", format!("{first},{second}\n"));
    let mount = |cpu| format!("mount --bind siblings /sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list");
    project.write("one_core", format!("set -e\n{}\n{}\nexec \"$@\"\n", mount(first), mount(second)));
    let one_core = format!("taskset -c {first},{second} unshare --map-root-user --mount sh one_core");
    assert_cells(&facts(&one_core, ""), json!({"cores": 2, "physical": 1}));
    assert_cells(&facts(&format!("taskset -c {second}"), ""), json!({"cores": 1, "physical": 1}));
    assert_cells(&facts("", "--set host.cores=64"), json!({"cores": 64, "physical": 64}));
    let both = "--set host.physical_cores=32 --set host.cores=64";
    assert_cells(&facts("", both), json!({"cores": 64, "physical": 32}));
}

#[test]
fn ranks_stay_within_runners_affinity() {
    let last = *own_cpus().last().unwrap();
    let confined = format!("taskset -c {last} \"$RUNNER\" run e.toml");
    for settings in ["threads = 1", "pin = false", ""] {
        let project = mpi(&two_cpus("").replace("threads = '{{ 2 // ranks }}'", settings));
        project.shell_ok(&format!("{confined} --set params.ranks=1")).stderr_lacks("got CPUs");
        assert_eq!(cpus(&project, 1), [BTreeSet::from([last])], "{settings}");
    }
    let project = mpi(&two_cpus(""));
    project.shell(&confined).exits(1);
    project.rows("show e.toml").iter().for_each(|row| assert_failure(row, "unsupported", "may use only 1"));
    // The ranks of `runner-mpi` report where they are, so a stray one would cause a warning.
    mpi(&format!("{HELLO}{ONCE}").replace("ranks = 2", "ranks = 1")).shell_ok(&confined).stderr_lacks("got CPUs");

    // Several CPUs of a larger allocation are divided among the ranks.
    let project = mpi(&two_cpus("")).env("SLURM_CPUS_ON_NODE", "100000");
    project.runner_ok("run e.toml").stderr_lacks("got CPUs");
    assert_cpus_are_divided(&project);
}

#[test]
fn a_placement_that_wasnt_asked_for_causes_a_warning() {
    let (first, last) = (*own_cpus().first().unwrap(), *own_cpus().last().unwrap());
    let misplacing = format!("launcher_args = ['taskset', '-c', '{first}']");
    let bound = format!("didn't bind each rank to 1 core of its own: 2 ranks on one node got CPUs {first} | {first}");
    mpi(&two_cpus(&misplacing)).runner_ok("run e.toml").stderr_has(&bound).stderr_has("to 2 cores of its own");
    let unbound = mpi(&two_cpus(&format!("{misplacing}\npin = false")));
    unbound.runner_ok("run e.toml").stderr_has("binds ranks that should be unbound");
    let benchmark = mpi(&format!("[backend.mpi]\nbenchmark = 'hello'\n{misplacing}\n{ONCE}"));
    benchmark.runner_ok("run e.toml").stderr_has("more ranks than CPUs");

    // Runner doesn't know this launcher's options, so it can only report that nothing was bound.
    let unknown = mpi(&two_cpus("")).env("RUNNER_LAUNCHER", "./wrapper");
    unknown.write_executable("wrapper", "test \"$1\" = --version || exec mpirun.mpich \"$@\"\n");
    unknown.runner_ok("run e.toml").stderr_has("didn't bind each rank to 1 core");
    unknown.edit("wrapper", "\"$@\"", "-bind-to core \"$@\"");
    let confined = unknown.shell_ok(&format!("taskset -c {last} \"$RUNNER\" run e.toml --set params.ranks=1"));
    confined.stderr_has(&format!("outside runner's own CPUs ({last}): a rank got CPUs"));
}

#[test]
fn a_launcher_that_drops_the_variables_fails_the_point() {
    let project = mpi(&two_cpus("launcher_args = ['env', '-u', 'OMP_NUM_THREADS']"));
    project.run(1).iter().for_each(|row| assert_failure(row, "failed", "to the ranks: OMP_NUM_THREADS"));
}

#[test]
fn a_launcher_of_another_mpi_than_the_programs_fails_the_point() {
    let source = repo_path("tests/fixtures/failing_rank.c");
    let build = format!("build = ['mpicc', '-o', 'program', '{source}']");
    let project = mpi(&format!("backend.command = {{ {build}, run = ['./program', '0'], ranks = 2 }}\n{ONCE}"));
    let other = if is_open_mpi() { "mpirun.mpich" } else { "mpirun.openmpi" };
    assert_failure(&project.env("RUNNER_LAUNCHER", other).run(1)[0], "failed", "from another MPI than the program");
}

#[test]
fn open_mpis_message_about_a_rank_that_skips_finalize_is_summarised() {
    let project = mpi(&format!("backend.command = {{ run = ['./program'], ranks = 1 }}\n{ONCE}"));
    project.write("program.c", "#include <mpi.h>\nint main(void) { return MPI_Init(0, 0); }");
    project.shell_ok("mpicc.openmpi -o program program.c");
    assert_failure(
        &project.env("RUNNER_LAUNCHER", "mpirun.openmpi").run(1)[0],
        "failed",
        "without calling MPI_Finalize",
    );
}

#[test]
fn more_ranks_or_threads_than_cores_are_refused_or_cause_a_warning() {
    let too_many = own_cpus().len() + 1;
    let command = |ranks, threads| format!("backend.command = {{ run = ['true'], ranks = {ranks}{threads} }}");
    for (experiment, is_refused, warning) in [
        (HELLO.replace('2', &too_many.to_string()), is_open_mpi(), "more ranks than CPUs"),
        (command(too_many, String::new()), is_open_mpi(), "more ranks than CPUs"),
        (command(1, format!(", threads = {too_many}")), !is_intel_mpi(), "didn't bind"),
        (command(2, format!(", threads = {}", too_many - 1)), is_open_mpi(), "didn't bind"),
    ] {
        let project = mpi(&format!("{experiment}\n{ONCE}"));
        if is_refused {
            assert_failure(&project.run(1)[0], "unsupported", "to oversubscribe them");
        } else {
            project.runner_ok("run e.toml").stderr_has(warning);
        }
    }
}

#[test]
fn open_mpis_refusal_to_run_as_root_is_explained() {
    let launcher = if is_open_mpi() { "mpirun" } else { "mpirun.openmpi" };
    let project = TestProject::with("backend.command = { run = ['true'], ranks = 1 }").env("RUNNER_LAUNCHER", launcher);
    let as_root = if project.shell("id -u").stdout.trim() == "0" { "" } else { "unshare --map-root-user" };
    let script = format!("unset OMPI_ALLOW_RUN_AS_ROOT; {as_root} \"$RUNNER\" run e.toml");
    project.shell(&script).exits(3).stderr_has("OMPI_ALLOW_RUN_AS_ROOT=1");
}

#[test]
fn a_rank_that_exits_has_failed_and_one_that_is_killed_has_crashed() {
    let source = repo_path("tests/fixtures/failing_rank.c");
    let experiment = format!(
        "params.signal = [0, 11, 9]\n[backend.command]\nbuild = ['mpicc', '-o', 'failing', '{source}']\n\
         run = ['./failing', '{{{{ signal }}}}']\nranks = 2\n{ONCE}"
    );
    let rows = mpi(&experiment).run(1);
    assert_failure(&rows[0], "failed", ": ran out of memory");
    assert_failure(&rows[1], "crashed", "signal 11");
    assert_failure(&rows[2], "crashed", "signal 9");
    let every_rank = mpi("backend.command = { shell = 'kill -SEGV $$', ranks = 2 }");
    assert_failure(&every_rank.run(1)[0], "crashed", "signal 11");
    // Intel MPI's launcher sometimes dies before it has printed the cause.
    let cause = if is_open_mpi() {
        "can't find or execute"
    } else if is_intel_mpi() {
        "exit code"
    } else {
        "No such file"
    };
    assert_failure(&mpi("backend.command = { run = ['./absent'], ranks = 1 }").run(1)[0], "failed", cause);
}

/// Runs `e.toml` in a batch job on one node, and returns what runner printed.
fn run_in_job(project: &TestProject, options: &str, prefix: &str) -> String {
    let names = "PATH SLURM_CONF RUNNER RUNNER_RESULTS XDG_CONFIG_HOME XDG_CACHE_HOME";
    project.shell_ok(&format!(
        "{{ echo '#!/bin/sh'; for name in {names}; do echo \"export $name='$(printenv $name)'\"; done; }} > job"
    ));
    project.append("job", &format!("RUNNER_LAUNCHER=srun {prefix} \"$RUNNER\" run e.toml\ntouch done\n"));
    project.shell_ok(&format!("rm -f done cpus?; sbatch --output=log --export=NONE {options} job"));
    wait_until("the job has ended", || project.path("done").exists());
    project.read("log")
}

#[test]
fn slurm_gives_ranks_their_variables_and_hardware_threads() {
    let one_core = "Sockets=1 CoresPerSocket=1 ThreadsPerCore=2";
    let cluster = Cluster::start_with(&[("CLUSTER_TASK_PLUGIN", "task/affinity"), ("CLUSTER_NODE_SETTINGS", one_core)]);
    for settings in ["", "launcher_args = ['--export', 'PATH']"] {
        let project = cluster.project(&two_cpus(settings));
        let log = run_in_job(&project, "--exclusive", "");
        assert!(!log.contains("got CPUs") && !log.contains("couldn't check"), "{log}");
        assert_cpus_are_divided(&project);
    }
    let project = cluster.project(&two_cpus("").replace("'{{ 2 // ranks }}'", "1"));
    let log = run_in_job(&project, "--exclusive", "taskset -c 1");
    assert_eq!(cpus(&project, 1), [BTreeSet::from([1])], "{log}");
}

#[test]
fn slurm_starts_workers_and_its_failures_are_read() {
    let cluster = Cluster::start();
    let script = "test $SLURM_PROCID = 0 && exec sleep 600; kill -{{ signal }} $$; echo ran out of memory >&2; exit 3";
    let project = cluster
        .project(&format!("params.signal = [0, 11, 9]\n[backend.command]\nshell = '{script}'\nranks = 2\n{ONCE}"));
    run_in_job(&project, "--exclusive", "");
    let rows = project.rows("show e.toml");
    assert_failure(&rows[0], "failed", "exit code 3: ran out of memory");
    assert_failure(&rows[1], "crashed", "Segmentation fault");
    assert_failure(&rows[2], "crashed", "Killed");

    let project =
        cluster.project(&format!("params.ranks = [2, 3]\n{HELLO}{ONCE}").replace("= 2 }", "= '{{ ranks }}' }"));
    let log = run_in_job(&project, "--exclusive", "");
    let rows = project.rows("show e.toml");
    assert_eq!(column(&rows, "status"), json!(["ok", "unsupported"]), "{log}");

    // Without a task plug-in, only Slurm's variables tell how much of the node a job has.
    let project =
        cluster.project(&format!("params.n = {{ values = '[host.cores, host.physical_cores]' }}\n{HELLO}{ONCE}"));
    project.edit("e.toml", "ranks = 2", "ranks = '{{ n }}'");
    run_in_job(&project, "--ntasks=1", "");
    assert_all(&project.rows("show e.toml"), |row| row["n"] == 1 && row["status"] == "ok");
}
