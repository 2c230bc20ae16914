//! Tests that runner survives `kill -9` at seeded random moments.
//!
//! The program or worker that takes a reading also logs it to the file `readings`. After a kill, the journals are
//! checked against that file. `TEST_KILLS=200` asks for 200 kills in all, and `TEST_SEED` chooses other moments.

use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use serde_json::{Value, json};

use crate::project::{RUNNER, TestProject, capture, repo_path, wait_until};

/// The number of tests in this file, which share the kills that `TEST_KILLS` asks for.
const SCENARIOS: u64 = 11;
const STUDY: &str = "measure.repeat = 4\nsearch.seed = 1\n";
/// An experiment whose `time` depends only on the point and the sample, so that every run has the same winners.
const TUNING: &str = r#"
params = { size = [1, 2], n = [1, 2, 3, 4] }
derived.level = "size + (n - 3) ** 2"
backend.command.shell = '''t={{ level }}.{{ sample * 7 % 10 }}1
echo "{\"metrics\":{\"time\":$t}}" >> readings; echo $t'''
metrics.time.regex = '(.+)'
measure.repeat = 2
objective = { minimize = "time", per = "size", baseline = { n = 1 }, finalists = 2 }
search.seed = 1
"#;
const RUN: &str = "run e.toml --out run --resume";

fn env_number(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|text| text.parse().unwrap())
}

/// The time and the number of `write` calls that a command takes when it isn't killed.
#[derive(Clone, Copy)]
struct CommandCost {
    time: Duration,
    writes: u64,
}

struct KillTest {
    project: TestProject,
    random: Pcg64,
    kills: u64,
    /// Whether the experiment stops points that can't win.
    races: bool,
    /// Holds the preloaded library, and serves as `TMPDIR` for the sockets and MPI files that a killed runner leaves.
    temporary: tempfile::TempDir,
}

impl KillTest {
    fn new(experiment: &str) -> Self {
        let project = TestProject::with(experiment).allow_mpi_as_root();
        let temporary = tempfile::tempdir().unwrap();
        let (library, source) = (temporary.path().join("write_hooks.so"), repo_path("tests/fixtures/write_hooks.c"));
        capture(project.command("cc").args(["-shared", "-fPIC", &source, "-o"]).arg(library)).exits(0);
        let seed = env_number("TEST_SEED").unwrap_or(0)
            ^ u64::from(crc32fast::hash(std::thread::current().name().unwrap().as_bytes()));
        Self { project, random: Pcg64::seed_from_u64(seed), kills: 0, races: false, temporary }
    }

    fn needs_more_kills(&self) -> bool {
        self.kills < env_number("TEST_KILLS").map_or(4, |kills| kills.div_ceil(SCENARIOS))
    }

    /// A runner command with `write_hooks.c` preloaded.
    fn instrumented(&self, line: &str) -> Command {
        let mut command = self.project.command(RUNNER);
        command.args(line.split(' ')).env("TEST_PID", std::process::id().to_string());
        command.env("TMPDIR", self.temporary.path()).env("LD_PRELOAD", self.temporary.path().join("write_hooks.so"));
        command
    }

    /// Runs a command to its end, and returns its cost and its stderr.
    fn complete(&self, line: &str) -> (CommandCost, String) {
        self.project.write("writes", "");
        let started = Instant::now();
        let output = capture(&mut self.instrumented(line)).exits(0);
        let writes = self.project.read("writes").trim().parse().unwrap();
        (CommandCost { time: started.elapsed(), writes }, output.stderr)
    }

    /// Starts a command and kills it, alternately during a random write and after a random time. Returns `false` if the
    /// command finished first.
    fn kill(&mut self, line: &str, cost: &mut CommandCost) -> bool {
        let mut command = self.instrumented(line);
        let (fraction, percent) = (self.random.random::<f64>(), self.random.random_range(-50..150).clamp(0, 100));
        let is_by_clock = self.kills % 2 == 1;
        if !is_by_clock {
            command.env("FATAL_WRITE", ((fraction * cost.writes as f64) as u64).to_string());
            command.env("PERCENT_WRITTEN", percent.to_string());
        }
        let mut runner = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        if is_by_clock {
            std::thread::sleep(cost.time.mul_f64(fraction));
            runner.kill().unwrap();
        }
        let status = runner.wait().unwrap();
        let is_killed = status.signal() == Some(9);
        assert!(is_killed || status.success(), "{status}");
        wait_until("every process has ended", || self.project.live_processes().is_empty());
        if is_killed {
            self.kills += 1;
            let readings = self.logged_readings().len();
            println!("kill {} at {fraction:.2} of `{line}`, after {readings} readings", self.kills);
        } else if is_by_clock {
            // The command was faster than measured, so aim the next kill earlier.
            cost.time = cost.time.mul_f64(0.8);
        }
        is_killed
    }

    fn logged_readings(&self) -> Vec<f64> {
        let time = |line| serde_json::from_str::<Value>(line).unwrap()["metrics"]["time"].as_f64().unwrap();
        self.project.read("readings").lines().map(time).collect()
    }

    /// The text of each journal under a folder, in the order written.
    fn journals(&self, folder: &str) -> Vec<String> {
        let pattern = format!("{}/**/journal*.jsonl", self.project.path(folder).display());
        let read = |path| String::from_utf8_lossy(&fs::read(path).unwrap()).into_owned();
        glob::glob(&pattern).unwrap().flatten().map(read).collect()
    }

    /// The readings in the journals under a folder, parsed here so that the check doesn't depend on runner's reader.
    fn journal_readings(&self, folder: &str) -> Vec<f64> {
        let time = |line| serde_json::from_str::<Value>(line).ok()?["sample"]["metrics"]["time"].as_f64();
        self.journals(folder).iter().flat_map(|text| text.lines().filter_map(time)).collect()
    }

    /// Checks that the journals hold the logged readings in order. Only the last may be missing, since the kill may
    /// have come before runner wrote it.
    fn assert_journal_has_readings(&self, folder: &str) {
        let (logged, kept) = (self.logged_readings(), self.journal_readings(folder));
        assert!(logged.starts_with(&kept) && logged.len() - kept.len() <= 1, "{logged:?}\n{kept:?}");
    }

    /// Each sample's parameters, phase and round, as runner shows them.
    fn samples(&self) -> Vec<String> {
        let identity = |row: &Value| {
            let columns: Vec<_> = row.as_object().unwrap().iter().collect();
            format!("{:?}", &columns[..=columns.iter().position(|(name, _)| *name == "round").unwrap()])
        };
        let rows = self.project.rows("show run --samples");
        let mut samples: Vec<String> = rows.iter().map(identity).collect();
        samples.sort();
        if !self.races {
            return samples;
        }
        // A resumed race judges by the samples of the interrupted round too, so it may stop a point in another round.
        // Each point must still have every round up to its last, and none twice.
        assert!(samples.windows(2).all(|pair| pair[0] != pair[1]), "{samples:?}");
        for mut row in rows.iter().filter(|row| row["round"] != 0).cloned() {
            row["round"] = (row["round"].as_u64().unwrap() - 1).into();
            assert!(samples.contains(&identity(&row)), "{row}");
        }
        let first = rows.iter().filter(|row| row["round"] == 0 && row["phase"] == "explore");
        std::collections::BTreeSet::from_iter(first.map(identity)).into_iter().collect()
    }

    /// Repeatedly kills one of the commands that make a run, resumes, and checks that the samples are those of a run
    /// that wasn't killed. `logs_readings` says whether the backend writes to the file `readings`.
    fn kill_and_resume(&mut self, lines: &[&str], logs_readings: bool) {
        let mut costs: Vec<CommandCost> = lines.iter().map(|line| self.complete(line).0).collect();
        let expected = self.samples();
        assert!(!logs_readings || self.logged_readings().len() >= expected.len(), "every reading must be logged");
        while self.needs_more_kills() {
            self.project.shell_ok("rm -rf run readings");
            if self.random.random_bool(0.25) {
                // An empty cache makes some kills happen during a compile.
                self.project.shell_ok("rm -rf cache/runner");
            }
            let killed_index = self.random.random_range(0..lines.len());
            lines[..killed_index].iter().for_each(|line| drop(self.complete(line)));
            if !self.kill(lines[killed_index], &mut costs[killed_index]) {
                continue;
            }
            if logs_readings {
                self.assert_journal_has_readings("run");
            }
            let is_partial = |line: &str| serde_json::from_str::<Value>(line).is_err();
            let has_partial_line = self.journals("run").iter().any(|text| text.lines().any(is_partial));
            let kept = self.journal_readings("run");
            self.project.write("readings", "");
            let messages: String = lines[killed_index..].iter().map(|line| self.complete(line).1).collect();
            assert_eq!(messages.contains("passed over"), has_partial_line, "{messages}");
            let all = self.journal_readings("run");
            assert!(all.starts_with(&kept) && (!logs_readings || all[kept.len()..] == self.logged_readings()));
            assert_eq!(self.samples(), expected);
            self.project.assert_no_live_processes();
        }
    }
}

fn kill_and_resume_kernel(file: &str, source: &str) {
    let mut test = KillTest::new(&format!(
        "params.block = [16, 32, 64]\n{STUDY}[backend.kernel]\nsource = '{file}'\nname = 'fill'\nsize = 256\n\
         block = '{{{{ block }}}}'\nargs.y = {{ type = 'f32', shape = 256 }}\n"
    ));
    test.project.write(file, source);
    test.kill_and_resume(&[RUN], true);
}

#[test]
fn a_killed_command_run_resumes() {
    KillTest::new(TUNING).kill_and_resume(&[RUN], true);
}

#[test]
fn a_killed_shard_resumes() {
    KillTest::new(&TUNING.replace("[1, 2], n", "1, n"))
        .kill_and_resume(&[&format!("{RUN} --shard 1/2"), &format!("{RUN} --shard 2/2")], true);
}

#[test]
fn a_killed_search_resumes() {
    let search = "search.strategy = 'auto'\nsearch.budget = 8\nsearch.race = false\n";
    KillTest::new(&(TUNING.replace("[1, 2, 3, 4]", "{ from = 1, to = 30 }") + search)).kill_and_resume(&[RUN], true);
}

/// Replay starts no process that could log readings, so the only check is against a run that wasn't killed.
#[test]
fn a_killed_replay_with_racing_resumes() {
    let mut test = KillTest::new(
        "params.n = { from = 1, to = 40 }\nbackend.replay = { file = 'times.csv', noise = '5%' }\n\
         objective.minimize = 'time'\nsearch = { strategy = 'random', budget = 24, seed = 1 }\n",
    );
    let rows: String = (1..=40).map(|n| format!("{n},0.0{}\n", 100 + n * 37 % 41 * 3)).collect();
    test.project.write("times.csv", format!("n,time\n{rows}"));
    test.races = true;
    test.kill_and_resume(&[RUN], false);
}

#[test]
fn a_killed_cpu_kernel_run_resumes() {
    let source = "void fill(runner_block b, float *y) { for (long i = b.x0; i < b.x1; i++) y[i] = i; }";
    kill_and_resume_kernel("k.c", source);
}

#[test]
fn a_killed_opencl_kernel_run_resumes() {
    kill_and_resume_kernel("k.cl", "__kernel void fill(__global float *y) { y[get_global_id(0)] = 1; }");
}

#[test]
fn a_killed_fft_run_resumes() {
    KillTest::new(&format!("params.length = [16, 24]\nbackend.fft.device = 'cpu'\n{STUDY}"))
        .kill_and_resume(&[RUN], true);
}

#[test]
fn a_killed_plugin_run_resumes() {
    let run = json!(["python3", repo_path("experiments/programs/timeit_plugin.py")]);
    let plugin = format!("backend.plugin = {{ run = {run}, settings.statement = 'n' }}");
    KillTest::new(&format!("params.n = [1, 2, 3]\n{plugin}\n{STUDY}")).kill_and_resume(&[RUN], true);
}

#[cfg(feature = "mpi")]
#[test]
fn a_killed_mpi_run_resumes() {
    let backend = "benchmark = 'pingpong', bytes = '{{ bytes }}', iterations = 5, launcher_args = ['--oversubscribe']";
    KillTest::new(&format!("params.bytes = [1, 64, 4096]\nbackend.mpi = {{ {backend} }}\n{STUDY}"))
        .kill_and_resume(&[RUN], true);
}

#[test]
fn a_killed_promote_leaves_the_old_store_or_the_new() {
    let mut test = KillTest::new(TUNING);
    let stored = |project: &TestProject| project.column("best e.toml --no-tune", "n");
    let (old, new) = (json!([2, 2]), json!([3, 3]));
    for line in ["run e.toml --out first --set params.n=[1,2]", "promote first", RUN] {
        test.complete(line);
    }
    test.project.shell_ok("cp -r results/tuned old");
    assert_eq!(stored(&test.project), old);
    let mut cost = test.complete("promote run").0;
    while test.needs_more_kills() {
        test.project.shell_ok("rm -rf results/tuned run/promotions readings && cp -r old results/tuned");
        if !test.kill("promote run", &mut cost) {
            continue;
        }
        test.assert_journal_has_readings("run/promotions");
        let found = stored(&test.project);
        assert!(found == old || found == new, "{found}");
        test.complete("promote run");
        assert_eq!(stored(&test.project), new);
        assert_eq!(test.project.path("results/tuned/e").read_dir().unwrap().count(), 1, "no draft is left to commit");
    }
}

#[test]
fn a_killed_publish_leaves_a_whole_folder_or_none() {
    let mut test = KillTest::new(TUNING);
    test.complete(RUN);
    let (samples, line) = (test.project.rows("show run --samples"), "publish run --to published");
    let mut cost = test.complete(line).0;
    while test.needs_more_kills() {
        test.project.shell_ok("rm -r published");
        if test.kill(line, &mut cost) && !test.project.path("published").exists() {
            test.complete(line);
        }
        assert_eq!(test.project.rows("show published --samples"), samples);
        assert_eq!(test.project.rows("show run --samples"), samples);
    }
}
