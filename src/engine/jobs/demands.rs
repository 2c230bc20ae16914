//! Refuses what one of several jobs can't measure as a single runner would.
//!
//! A refusal stops the run, since a failure of the point would outlast the choice of `--jobs`.

use serde_json::Value as Json;

use crate::config::experiment::{Case, Experiment};
use crate::engine::loaded::LoadedExperiment;
use crate::host::confinement::{Confinement, Partition};
use crate::host::machine;
use crate::model::{Error, Result, Value};

/// The tables of an experiment that decide what its programs are told.
const PROGRAM_TABLES: [&str; 4] = ["params", "derived", "backend", "override"];

/// Fails if an experiment would reach beyond a job's `partition` of the machine.
pub fn check_experiment(experiment: &Experiment, partition: &Partition) -> Result<()> {
    let tree = experiment.document.to_json();
    let find = |test: &dyn Fn(&str) -> bool| PROGRAM_TABLES.into_iter().find(|table| has_text(&tree[table], test));
    let refuse = |table: &str, message: String, help: String| {
        Err(experiment.document.root.nearest(table).error(format!("with `--jobs`, {message}")).help(help))
    };
    for (name, _) in &partition.env {
        // A script that only passes on the job's own value is fine.
        let assignment = format!("{name}=");
        let assigns =
            |text: &str| text.split(&assignment).skip(1).any(|it| !it.trim_start_matches('"').starts_with('$'));
        if let Some(table) = find(&|text| text == name || assigns(text)) {
            let message = format!("runner sets {name} for each job, and this table sets it too");
            return refuse(table, message, "set it in runner's own environment, to choose the GPUs".into());
        }
    }
    // `host` describes the whole machine, so that the points are the same for any number of jobs.
    let (host, cores) = (experiment.layout.host(), partition.cpus.len());
    let measures_on_gpu = partition.has_gpu() && experiment.layout.device("kind").is_some();
    for fact in ["cores", "physical_cores"].into_iter().filter(|_| cores > 0 && !measures_on_gpu) {
        if let Some(count) = host.get(fact).and_then(Value::as_f64).filter(|count| *count > cores as f64)
            && let Some(table) = find(&|text| text.contains(&format!("host.{fact}")))
        {
            let message = format!("this table counts on `host.{fact}`, which is {count}, and each job has {cores}");
            return refuse(table, message, format!("`--set host.cores={cores}` sizes the points for one job"));
        }
    }
    Ok(())
}

/// Whether any key or string passes a test. A `build` is left out, since it isn't measured.
fn has_text(tree: &Json, test: &dyn Fn(&str) -> bool) -> bool {
    match tree {
        Json::String(text) => test(text),
        Json::Array(items) => items.iter().any(|item| has_text(item, test)),
        Json::Object(table) => table.iter().any(|(key, item)| key != "build" && (test(key) || has_text(item, test))),
        _ => false,
    }
}

impl LoadedExperiment {
    /// In one of several jobs, fails if a point needs more than the job has, or something that all jobs share.
    pub(in crate::engine) fn check_fits_job(&mut self, case: &Case) -> Result<()> {
        let job = Confinement::current().filter(|_| !case.experiment.info.is_recorded);
        if job.is_some() || self.shares_search {
            self.backend.check_shared_folder(case)?;
        }
        let Some(job) = job else { return Ok(()) };
        self.backend.check_shared_machine(case)?;
        let refuse = |message: String| {
            Err(case.label_error(Error::input(message)).help("lower `--jobs`, or leave out such points with `--where`"))
        };
        let (cores, needed, has_gpu) = (machine().cores, declared_cores(case)?, job.partition.has_gpu());
        if needed > cores as f64 {
            return refuse(format!("it needs {needed} cores, and each job has {cores}"));
        }
        for (name, value) in case.values().filter(|(name, _)| case.experiment.info.is_worker_name(name)) {
            let (noun, count) = (name.to_lowercase(), value.as_f64().unwrap_or(0.0));
            if noun.ends_with("gpus") && has_gpu && count > 1.0 {
                return refuse(format!("`{name}` is {count}, and each job has one GPU"));
            }
            if noun.ends_with("gpus") || noun.ends_with("nodes") || count <= cores as f64 {
                continue;
            }
            // On a GPU, `threads` may be the size of a block. Above the machine's cores, they are shared anyway.
            if !has_gpu && count <= job.machine_cores as f64 {
                return refuse(format!("`{name}` is {count}, and each job has {cores} of the cores"));
            }
            self.warnings.push(format!(
                "at some points `{name}` is above a job's {cores} of the {} cores; if it counts threads or processes, \
                 those share cores, so lower `--jobs`",
                job.machine_cores
            ));
        }
        Ok(())
    }
}

/// The processes times the threads of each, going by the backend's keys and by variables such as `OMP_NUM_THREADS`.
fn declared_cores(case: &Case) -> Result<f64> {
    let keys = Vec::from_iter(case.experiment.info.worker_keys.iter().copied().chain(["procs"]));
    if keys.iter().chain(&["env"]).all(|key| case.backend_table().get(key).is_none()) {
        return Ok(1.0);
    }
    let Value::Table(settings) = case.preview_settings()? else { return Ok(1.0) };
    let count = |key: &str| settings.get(key).filter(|_| keys.contains(&key)).and_then(Value::as_f64).unwrap_or(1.0);
    let mut threads = count("threads");
    if let Some(Value::Table(env)) = settings.get("env") {
        let counts = env.iter().filter(|(name, _)| name.ends_with("_NUM_THREADS"));
        threads = counts.filter_map(|(_, value)| value.to_string().parse().ok()).fold(threads, f64::max);
    }
    Ok(threads * keys.iter().filter(|key| **key != "threads").map(|key| count(key)).product::<f64>())
}
