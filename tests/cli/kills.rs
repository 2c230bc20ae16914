//! `kill -9` at seeded moments. What the journals hold is checked against a witness: each reading,
//! as the program or worker that took it gave it. `TEST_KILLS=200` asks for that many kills in all.

use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use serde_json::{Value, json};

use crate::lab::{Lab, RUNNER, column, project, wait_until};

/// The tests below.
const SCENARIOS: u64 = 11;
const STUDY: &str = "measure.repeat = 4\nsearch.seed = 1\n";
/// Its `time` follows from the point and the sample, so that every run of it has the same winners.
const TUNING: &str = r#"
params = { size = [1, 2], n = [1, 2, 3, 4] }
derived.level = "size + (n - 3) ** 2"
backend.command.shell = '''t={{ level }}.{{ sample * 7 % 10 }}1; echo "{\"metrics\":{\"time\":$t}}" >> witness; echo $t'''
metrics.time.regex = '(.+)'
measure.repeat = 2
objective = { minimize = "time", per = "size", baseline = { n = 1 }, finalists = 2 }
search.seed = 1
"#;
const RUN: &str = "run e.toml --out run --resume";

fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|text| text.parse().unwrap())
}

/// What an undisturbed command takes.
#[derive(Clone, Copy)]
struct Length {
    time: Duration,
    writes: u64,
}

struct Trial {
    lab: Lab,
    random: Pcg64,
    kills: u64,
    /// For the sockets and MPI's files, which a killed runner leaves.
    temporary: tempfile::TempDir,
}

impl Trial {
    fn new(experiment: &str) -> Self {
        let lab = Lab::with(experiment).env("OMPI_ALLOW_RUN_AS_ROOT", "1").env("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1");
        let temporary = tempfile::tempdir().unwrap();
        let (library, source) = (temporary.path().join("witness.so"), project("tests/fixtures/witness.c"));
        Lab::finish(lab.command("cc").args(["-shared", "-fPIC", &source, "-o"]).arg(library)).exits(0);
        let seed = setting("TEST_SEED").unwrap_or(0)
            ^ u64::from(crc32fast::hash(std::thread::current().name().unwrap().as_bytes()));
        Self { lab, random: Pcg64::seed_from_u64(seed), kills: 0, temporary }
    }

    fn wants_more(&self) -> bool {
        self.kills < setting("TEST_KILLS").map_or(4, |kills| kills.div_ceil(SCENARIOS))
    }

    fn watched(&self, line: &str) -> Command {
        let mut command = self.lab.command(RUNNER);
        command.args(line.split(' ')).env("TEST_PID", std::process::id().to_string());
        command.env("TMPDIR", self.temporary.path()).env("LD_PRELOAD", self.temporary.path().join("witness.so"));
        command
    }

    /// Runs a command to its end, and returns its messages too.
    fn complete(&self, line: &str) -> (Length, String) {
        self.lab.write("writes", "");
        let started = Instant::now();
        let outcome = Lab::finish(&mut self.watched(line)).exits(0);
        (Length { time: started.elapsed(), writes: self.lab.read("writes").trim().parse().unwrap() }, outcome.stderr)
    }

    /// Kills a command, by turns within one of its writes and by the clock. `false` if it was done first.
    fn kill(&mut self, line: &str, length: &mut Length) -> bool {
        let mut command = self.watched(line);
        let (share, percent) = (self.random.random::<f64>(), self.random.random_range(-50..150).clamp(0, 100));
        let is_by_clock = self.kills % 2 == 1;
        if !is_by_clock {
            command.env("FATAL_WRITE", ((share * length.writes as f64) as u64).to_string());
            command.env("PERCENT_WRITTEN", percent.to_string());
        }
        let mut runner = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        if is_by_clock {
            std::thread::sleep(length.time.mul_f64(share));
            runner.kill().unwrap();
        }
        let status = runner.wait().unwrap();
        let is_killed = status.signal() == Some(9);
        assert!(is_killed || status.success(), "{status}");
        wait_until("every process has ended", || self.lab.survivors().is_empty());
        if is_killed {
            self.kills += 1;
            println!("kill {} at {share:.2} of `{line}`, after {} readings", self.kills, self.witnessed().len());
        } else if is_by_clock {
            length.time = length.time.mul_f64(0.8);
        }
        is_killed
    }

    fn witnessed(&self) -> Vec<f64> {
        let time = |line| serde_json::from_str::<Value>(line).unwrap()["metrics"]["time"].as_f64().unwrap();
        self.lab.read("witness").lines().map(time).collect()
    }

    /// The text of each journal under a folder, in the order written.
    fn journals(&self, folder: &str) -> Vec<String> {
        let pattern = format!("{}/**/journal*.jsonl", self.lab.path(folder).display());
        let read = |path| String::from_utf8_lossy(&fs::read(path).unwrap()).into_owned();
        glob::glob(&pattern).unwrap().flatten().map(read).collect()
    }

    /// Read without runner's help.
    fn journalled(&self, folder: &str) -> Vec<f64> {
        let time = |line| serde_json::from_str::<Value>(line).ok()?["sample"]["metrics"]["time"].as_f64();
        self.journals(folder).iter().flat_map(|text| text.lines().filter_map(time)).collect()
    }

    /// Only the reading that was on its way at the kill may be missing.
    fn assert_kept(&self, folder: &str) {
        let (witnessed, kept) = (self.witnessed(), self.journalled(folder));
        assert!(witnessed.starts_with(&kept) && witnessed.len() - kept.len() <= 1, "{witnessed:?}\n{kept:?}");
    }

    /// Each sample's parameters, phase and round, as runner shows them.
    fn samples(&self) -> Vec<String> {
        let place = |row: &Value| {
            let columns: Vec<_> = row.as_object().unwrap().iter().collect();
            format!("{:?}", &columns[..=columns.iter().position(|(name, _)| *name == "round").unwrap()])
        };
        let mut samples: Vec<String> = self.lab.rows("show run --samples").iter().map(place).collect();
        samples.sort();
        samples
    }

    /// Kills one of the commands that make a run, and resumes. It must end as an undisturbed run does.
    fn survives(&mut self, lines: &[&str], has_witness: bool) {
        let mut lengths: Vec<Length> = lines.iter().map(|line| self.complete(line).0).collect();
        let expected = self.samples();
        assert!(!has_witness || self.witnessed().len() >= expected.len(), "the witness must see every reading");
        while self.wants_more() {
            self.lab.shell("rm -rf run witness").exits(0);
            if self.random.random_bool(0.25) {
                // So that some kills fall among the compiles.
                self.lab.shell("rm -rf cache/runner").exits(0);
            }
            let victim = self.random.random_range(0..lines.len());
            lines[..victim].iter().for_each(|line| drop(self.complete(line)));
            if !self.kill(lines[victim], &mut lengths[victim]) {
                continue;
            }
            if has_witness {
                self.assert_kept("run");
            }
            let is_cut = |line: &str| serde_json::from_str::<Value>(line).is_err();
            let is_torn = self.journals("run").iter().any(|text| text.lines().any(is_cut));
            let kept = self.journalled("run");
            self.lab.write("witness", "");
            let messages: String = lines[victim..].iter().map(|line| self.complete(line).1).collect();
            assert_eq!(messages.contains("passed over"), is_torn, "{messages}");
            let all = self.journalled("run");
            assert!(all.starts_with(&kept) && (!has_witness || all[kept.len()..] == self.witnessed()));
            assert_eq!(self.samples(), expected);
            self.lab.assert_no_survivors();
        }
    }
}

fn kernel(file: &str, source: &str) {
    let mut trial = Trial::new(&format!(
        "params.block = [16, 32, 64]\n{STUDY}[backend.kernel]\nsource = '{file}'\nname = 'fill'\nsize = 256\n\
         block = '{{{{ block }}}}'\nargs.y = {{ type = 'f32', shape = 256 }}\n"
    ));
    trial.lab.write(file, source);
    trial.survives(&[RUN], true);
}

#[test]
fn commands() {
    Trial::new(TUNING).survives(&[RUN], true);
}

#[test]
fn shards() {
    Trial::new(&TUNING.replace("[1, 2], n", "1, n"))
        .survives(&[&format!("{RUN} --shard 1/2"), &format!("{RUN} --shard 2/2")], true);
}

#[test]
fn a_search() {
    let search = "search.strategy = 'auto'\nsearch.budget = 8\nsearch.race = false\n";
    Trial::new(&(TUNING.replace("[1, 2, 3, 4]", "{ from = 1, to = 30 }") + search)).survives(&[RUN], true);
}

/// It starts no process, so the undisturbed run is its only witness.
#[test]
fn a_replayed_race() {
    let mut trial = Trial::new(
        "params.n = { from = 1, to = 40 }\nbackend.replay = { file = 'times.csv', noise = '5%' }\n\
         objective.minimize = 'time'\nsearch = { strategy = 'random', budget = 24, seed = 1 }\n",
    );
    let rows: String = (1..=40).map(|n| format!("{n},0.0{}\n", 100 + n * 37 % 41 * 3)).collect();
    trial.lab.write("times.csv", format!("n,time\n{rows}"));
    trial.survives(&[RUN], false);
}

#[test]
fn cpu_kernels() {
    kernel("k.c", "void fill(runner_block b, float *y) { for (long i = b.x0; i < b.x1; i++) y[i] = i; }");
}

#[test]
fn opencl_kernels() {
    kernel("k.cl", "__kernel void fill(__global float *y) { y[get_global_id(0)] = 1; }");
}

#[test]
fn fft_plans() {
    Trial::new(&format!("params.length = [16, 24]\nbackend.fft.device = 'cpu'\n{STUDY}")).survives(&[RUN], true);
}

#[test]
fn a_plugin() {
    let run = json!(["python3", project("experiments/programs/timeit_plugin.py")]);
    Trial::new(&format!("params.n = [1, 2, 3]\nbackend.plugin = {{ run = {run}, settings.statement = 'n' }}\n{STUDY}"))
        .survives(&[RUN], true);
}

#[cfg(feature = "mpi")]
#[test]
fn mpi_benchmarks() {
    let backend = "benchmark = 'pingpong', bytes = '{{ bytes }}', iterations = 5, launcher_args = ['--oversubscribe']";
    Trial::new(&format!("params.bytes = [1, 64, 4096]\nbackend.mpi = {{ {backend} }}\n{STUDY}")).survives(&[RUN], true);
}

#[test]
fn promoting_leaves_the_old_store_or_the_new() {
    let mut trial = Trial::new(TUNING);
    let stored = |lab: &Lab| column(&lab.rows("best e.toml --no-tune"), "n");
    let (old, new) = (json!([2, 2]), json!([3, 3]));
    for line in ["run e.toml --out first --set params.n=[1,2]", "promote first", RUN] {
        trial.complete(line);
    }
    trial.lab.shell("cp -r results/tuned old").exits(0);
    assert_eq!(stored(&trial.lab), old);
    let mut length = trial.complete("promote run").0;
    while trial.wants_more() {
        trial.lab.shell("rm -rf results/tuned run/promotions witness && cp -r old results/tuned").exits(0);
        if !trial.kill("promote run", &mut length) {
            continue;
        }
        trial.assert_kept("run/promotions");
        let found = stored(&trial.lab);
        assert!(found == old || found == new, "{found}");
        trial.complete("promote run");
        assert_eq!(stored(&trial.lab), new);
        assert_eq!(trial.lab.path("results/tuned/e").read_dir().unwrap().count(), 1, "no draft is left to commit");
    }
}

#[test]
fn publishing_leaves_a_whole_folder_or_none() {
    let mut trial = Trial::new(TUNING);
    trial.complete(RUN);
    let (samples, line) = (trial.lab.rows("show run --samples"), "publish run --to published");
    let mut length = trial.complete(line).0;
    while trial.wants_more() {
        trial.lab.shell("rm -r published").exits(0);
        if trial.kill(line, &mut length) && !trial.lab.path("published").exists() {
            trial.complete(line);
        }
        assert_eq!(trial.lab.rows("show published --samples"), samples);
        assert_eq!(trial.lab.rows("show run --samples"), samples);
    }
}
