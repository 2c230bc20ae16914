//! Writes the batch scripts that are given to `sbatch`.

use std::path::Path;

use super::job_plan::JobPlan;
use crate::config::document::Word;
use crate::config::experiment::JobShape;
use crate::host::quote;
use crate::results::journal::Part;

/// The script of one submission. It runs `slurm.setup` in the experiment's folder, and then `runner job`.
pub struct BatchScript<'a> {
    /// The submission's name.
    pub name: &'a str,
    pub shape: &'a JobShape,
    /// The number of tasks in the array, or `None` if the cluster has no job arrays.
    pub tasks: Option<usize>,
    /// The experiment's folder.
    pub experiment: &'a Path,
    /// The run's folder.
    pub run: &'a Path,
}

impl BatchScript<'_> {
    pub fn text(&self) -> String {
        let mut lines = vec!["#!/bin/bash".to_owned()];
        lines.extend(self.directives().iter().map(|directive| format!("#SBATCH {directive}")));
        lines.push(format!("set -e\ncd {}", quote(&self.experiment.to_string_lossy())));
        // After `--export=NONE`, or where the site says so, `srun` would otherwise drop each command's environment.
        lines.push("export SLURM_EXPORT_ENV=ALL".into());
        lines.extend(self.shape.setup.as_slice().iter().map(ToString::to_string));
        let runner = std::env::current_exe().unwrap_or_else(|_| "runner".into());
        // Linux appends " (deleted)" to the path once the file has been replaced, as by an upgrade.
        let runner = quote(runner.to_string_lossy().trim_end_matches(" (deleted)"));
        lines.push(format!("exec {runner} job {} {}\n", quote(&self.run.to_string_lossy()), self.name));
        lines.join("\n")
    }

    fn directives(&self) -> Vec<String> {
        let (shape, text) = (self.shape, |word: &Option<Word>| word.as_ref().map(|word| word.0.clone()));
        let minutes = shape.time_limit().map(|limit| limit.as_secs() / 60);
        let settings = [
            ("job-name", Some(self.name.into())),
            ("array", self.tasks.map(|tasks| format!("0-{}", tasks - 1))),
            ("partition", text(&shape.partition)),
            ("account", text(&shape.account)),
            ("qos", text(&shape.qos)),
            ("time", minutes.map(|minutes| format!("{}:{:02}:00", minutes / 60, minutes % 60))),
            ("nodes", Some(shape.nodes().to_string())),
            ("ntasks-per-node", shape.cpus.map(|cpus| cpus.to_string())),
            ("gpus", text(&shape.gpus)),
            ("open-mode", Some("append".into())),
        ];
        let settings = settings.into_iter().filter_map(|(name, value)| Some(escape(&format!("--{name}={}", value?))));
        let flags = shape.is_exclusive().then_some("--exclusive").into_iter().chain(["--requeue"]).map(String::from);
        let options = shape.options().into_iter().map(|words| Vec::from_iter(words.into_iter().map(escape)).join(" "));
        settings.chain(flags).chain(options).collect()
    }
}

/// Quotes one word of a directive if need be. `sbatch` splits a directive at spaces and ends it at `#`, and it
/// understands quotes and backslashes.
fn escape(word: &str) -> String {
    if !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_=:,.%/+@".contains(c)) {
        return word.into();
    }
    format!("\"{}\"", word.replace('\\', "\\\\").replace('"', "\\\""))
}

/// The parts and the script of each job array that would be submitted, with stand-ins for its name and the run's
/// folder. `experiment` is the experiment's folder.
pub fn preview_scripts(plan: &JobPlan, experiment: &Path) -> Vec<(Vec<Part>, String)> {
    let with_script = |parts: &[Part]| {
        let (shape, tasks) = (plan.shape(parts[0]), Some(parts.len()));
        (parts.to_vec(), BatchScript { name: "NAME", shape, tasks, experiment, run: Path::new("RUN") }.text())
    };
    JobPlan::arrays(&Vec::from_iter(plan.parts()), usize::MAX).map(with_script).collect()
}
