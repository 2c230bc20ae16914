use std::path::PathBuf;

use crate::backend::Registry;
use crate::cli::common::{find_run, shown};
use crate::cli::output::{Format, OutputArguments};
use crate::cli::table::{Column, DataTable};
use crate::cli::view;
use crate::host::lock;
use crate::model::{Result, Status, Stopped, Value};
use crate::results::journal::{self, History, Part};
use crate::results::run::Run;
use crate::workflow::slurm::{SlurmFolder, Standing, Sweep};

#[derive(clap::Args)]
pub struct Arguments {
    /// A run's folder, or an experiment file for its newest run
    run: PathBuf,
    #[command(flatten)]
    output: OutputArguments,
}

pub fn run(arguments: &Arguments, registry: &Registry) -> Result<()> {
    let (format, folder) = (arguments.output.format()?, find_run(&arguments.run, registry)?);
    let desk = SlurmFolder::of(&folder);
    let table = if desk.exists() {
        let standings = Sweep::status(desk, registry, &view::Progress::default())?;
        let column =
            |name: &str, value: fn(&Standing) -> Option<Value>| Column::values(name, standings.values().map(value));
        let columns = vec![
            Column::values("part", standings.keys().map(|part| Some(part.to_string()))),
            column("state", |standing| Some(standing.state().into())),
            column("job", |standing| standing.job().map(Value::from)),
            column("node", |standing| {
                Some(standing.report.node.as_str()).filter(|node| !node.is_empty()).map(Value::from)
            }),
            column("percent", |standing| Some(Value::Int((standing.report.share * 100.0) as i64))),
            column("starts", |standing| Some(standing.report.starts.into())),
            column("reason", |standing| standing.reason().map(Value::from)),
        ];
        DataTable::new(standings.len(), columns)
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
        shown(&folder),
        Run::open(&folder)
            .ok()
            .filter(|run| run.points().len() + run.unvisited() > 0)
            .map_or_else(|| "nothing is measured yet.".into(), |run| progress(&run))
    );
    if format == Format::Table && arguments.output.out.is_none() {
        return crate::cli::output::print(|stdout| writeln!(stdout, "\n{line}"));
    }
    view::say(line);
    Ok(())
}

fn progress(run: &Run) -> String {
    let count = |test: fn(Status) -> bool| run.points().iter().filter(|outcome| test(outcome.status())).count();
    let done = run.points().iter().filter(|outcome| outcome.stopped != Stopped::Unfinished).count();
    let setbacks = [
        (count(|status| status.is_fault() && status != Status::Lost), "failed"),
        (count(|status| status == Status::Lost), "lost"),
    ];
    let setbacks: String =
        setbacks.iter().filter(|(count, _)| *count > 0).map(|(count, word)| format!(", {count} {word}")).collect();
    let lost = run
        .points()
        .iter()
        .find_map(|outcome| outcome.failure.as_ref().filter(|failure| failure.status == Status::Lost));
    let why = lost.map(|failure| format!(" ({})", view::printable(&failure.reason))).unwrap_or_default();
    format!(
        "{}, with {done} of {} done{setbacks}{why}.",
        if run.is_finished() { "finished" } else { "unfinished" },
        view::count(
            (run.points().len() + run.unvisited()) as u64,
            if run.is_finished() { "point" } else { "known point" }
        )
    )
}
