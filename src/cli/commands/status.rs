//! `runner status`: shows a run's progress.

use std::path::PathBuf;

use crate::backend::Registry;
use crate::cli::common::{display_path, find_run};
use crate::cli::output::{self, Format, OutputArguments};
use crate::cli::table::{Column, DataTable};
use crate::cli::view;
use crate::host::lock;
use crate::model::{Result, Status, StopReason, Value};
use crate::results::journal::{self, History, Part};
use crate::results::run::Run;
use crate::workflow::slurm::{PartStatus, SlurmFolder, SlurmRun};

#[derive(clap::Args)]
pub struct Arguments {
    /// A run's folder, or an experiment file for its newest run
    run: PathBuf,
    #[command(flatten)]
    output: OutputArguments,
}

pub fn run(arguments: &Arguments, registry: &Registry) -> Result<()> {
    let (format, folder) = (arguments.output.format()?, find_run(&arguments.run, registry)?);
    let slurm = SlurmFolder::of(&folder);
    let table = if slurm.exists() {
        let statuses = SlurmRun::status(slurm, registry, &view::Progress::default())?;
        let column =
            |name: &str, value: fn(&PartStatus) -> Option<Value>| Column::values(name, statuses.values().map(value));
        let columns = vec![
            Column::values("part", statuses.keys().map(|part| Some(part.to_string()))),
            column("state", |status| Some(status.label().into())),
            column("job", |status| status.job_id().map(Value::from)),
            column("node", |status| Some(status.report.node.as_str()).filter(|node| !node.is_empty()).map(Value::from)),
            column("percent", |status| Some(Value::Int((status.report.share * 100.0) as i64))),
            column("starts", |status| Some(status.report.starts.into())),
            column("reason", |status| status.reason().map(Value::from)),
        ];
        DataTable::new(statuses.len(), columns)
    } else {
        let mut parts = Part::all_in(&folder);
        parts.extend(journal::missing_shards(&journal::files_in(&folder)).into_iter().map(Part::Shard));
        parts.sort();
        let state = |part: &Part| {
            let path = part.journal(&folder);
            Ok(Some(match () {
                () if !path.exists() => "missing",
                () if lock::is_held(&path) => "running",
                () if History::is_finished(&path)? => "done",
                () => "stopped",
            }))
        };
        let states = parts.iter().map(state).collect::<Result<Vec<_>>>()?;
        DataTable::new(
            parts.len(),
            vec![
                Column::values("part", parts.iter().map(|part| Some(part.to_string()))),
                Column::values("state", states),
            ],
        )
    };
    arguments.output.table(&table)?;
    let line = format!(
        "{}: {}",
        display_path(&folder),
        Run::open(&folder)
            .ok()
            .filter(|run| run.points().len() + run.unvisited() > 0)
            .map_or_else(|| "nothing is measured yet.".into(), |run| progress(&run))
    );
    if format == Format::Table && arguments.output.out.is_none() {
        return output::print(|stdout| writeln!(stdout, "\n{line}"));
    }
    view::say(line);
    Ok(())
}

fn progress(run: &Run) -> String {
    let count = |test: fn(Status) -> bool| run.points().iter().filter(|point| test(point.status())).count();
    let done = run.points().iter().filter(|point| point.stopped != StopReason::Unfinished).count();
    let failures = [
        (count(|status| status.is_fault() && ![Status::Lost, Status::Wrong].contains(&status)), "failed"),
        (count(|status| status == Status::Wrong), "wrong"),
        (count(|status| status == Status::Lost), "lost"),
    ];
    let failures: String =
        failures.iter().filter(|(count, _)| *count > 0).map(|(count, word)| format!(", {count} {word}")).collect();
    let lost =
        run.points().iter().find_map(|point| point.failure.as_ref().filter(|failure| failure.status == Status::Lost));
    let why = lost.map(|failure| format!(" ({})", view::printable(&failure.reason))).unwrap_or_default();
    format!(
        "{}, with {done} of {} done{failures}{why}.",
        if run.is_finished() { "finished" } else { "unfinished" },
        view::count(
            (run.points().len() + run.unvisited()) as u64,
            if run.is_finished() { "point" } else { "known point" }
        )
    )
}
