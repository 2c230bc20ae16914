//! Batch scripts.

use std::fmt::Write;
use std::path::Path;

use super::tasks::Tasks;
use crate::config::experiment::Shape;
use crate::host::quote;
use crate::results::journal::Part;

pub struct Script<'a> {
    pub name: &'a str,
    pub shape: &'a Shape,
    /// `None` where the cluster has no arrays.
    pub tasks: Option<usize>,
    /// The experiment's folder, and the run's.
    pub experiment: &'a Path,
    pub run: &'a Path,
}

impl Script<'_> {
    pub fn text(&self) -> String {
        let shape = self.shape;
        let word = |word: &Option<crate::config::document::Word>| word.as_ref().map(|word| word.0.clone());
        let settings = [
            ("job-name", Some(self.name.into())),
            ("array", self.tasks.map(|tasks| format!("0-{}", tasks - 1))),
            ("partition", word(&shape.partition)),
            ("account", word(&shape.account)),
            ("qos", word(&shape.qos)),
            (
                "time",
                shape.limit().map(|limit| format!("{}:{:02}:00", limit.as_secs() / 3_600, limit.as_secs() / 60 % 60)),
            ),
            ("nodes", Some(shape.nodes().to_string())),
            ("ntasks-per-node", shape.cpus.map(|cpus| cpus.to_string())),
            ("gpus", word(&shape.gpus)),
            ("open-mode", Some("append".into())),
        ];
        let mut text = String::from("#!/bin/bash\n");
        let settings =
            settings.into_iter().filter_map(|(name, value)| Some(directive_word(&format!("--{name}={}", value?))));
        let flags = shape.is_exclusive().then_some("--exclusive").into_iter().chain(["--requeue"]).map(String::from);
        let options = shape
            .options()
            .into_iter()
            .map(|words| words.into_iter().map(directive_word).collect::<Vec<_>>().join(" "));
        settings.chain(flags).chain(options).for_each(|directive| _ = writeln!(text, "#SBATCH {directive}"));
        let path = |path: &Path| quote(&path.to_string_lossy());
        let _ = writeln!(text, "set -e\ncd {}", path(self.experiment));
        shape.setup.as_slice().iter().for_each(|lines| _ = writeln!(text, "{lines}"));
        let runner = std::env::current_exe().unwrap_or_else(|_| "runner".into());
        // Linux marks the path so once the file has been replaced, as by an upgrade.
        let runner = runner.to_string_lossy();
        let _ = writeln!(
            text,
            "exec {} job {} {}",
            quote(runner.trim_end_matches(" (deleted)")),
            path(self.run),
            self.name
        );
        text
    }
}

/// `sbatch` splits a directive at spaces, ends it at `#`, and knows quotes and backslashes.
fn directive_word(word: &str) -> String {
    if !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_=:,.%/+@".contains(c)) {
        return word.into();
    }
    format!("\"{}\"", word.replace('\\', "\\\\").replace('"', "\\\""))
}

/// The script of each array, with the parts that it measures.
pub fn preview(tasks: &Tasks, experiment: &Path) -> Vec<(Vec<Part>, String)> {
    let parts: Vec<Part> = tasks.parts().collect();
    let script = |parts: &[Part]| {
        let script = Script {
            name: "NAME",
            shape: tasks.shape(parts[0]),
            tasks: Some(parts.len()),
            experiment,
            run: Path::new("RUN"),
        };
        (parts.to_vec(), script.text())
    };
    Tasks::arrays(&parts, usize::MAX).map(script).collect()
}
