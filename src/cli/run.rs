use std::cell::OnceCell;
use std::path::{Path, PathBuf};
use std::time::Instant;

use super::Answer;
use super::against::Against;
use super::common::{LayerArguments, WhereArgument, shown};
use super::output::{self, Format, OutputArguments};
use super::verdicts::DuelArguments;
use crate::backend::Registry;
use crate::engine::{self, Options, Subject};
use crate::error::{Cause, Error, Result};
use crate::model::Phase;
use crate::results::{self, Run, locate};
use crate::{table, view};

#[derive(clap::Args)]
pub struct Arguments {
    /// The experiment file
    file: PathBuf,
    /// The run's folder; by default a new one under results/runs/
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Continue the run in `--out`, else the file's newest run, measuring only what is missing
    #[arg(long)]
    resume: bool,
    /// With `--resume`, try the points that failed again
    #[arg(long, requires = "resume")]
    retry_failed: bool,
    /// Stop at the first point that fails
    #[arg(long)]
    fail_fast: bool,
    #[command(flatten)]
    layers: LayerArguments,
    #[command(flatten)]
    filter: WhereArgument,
    /// Print the winners, or a study's points, in place of the summary
    #[arg(long, value_enum)]
    format: Option<Format>,
    /// Measure this git revision and the working tree in the same rounds, and print the comparison
    #[arg(long, value_name = "REV")]
    against: Option<String>,
    #[command(flatten)]
    duel: DuelArguments,
}

pub fn run(arguments: &Arguments, registry: &Registry) -> Result<Answer> {
    let started = Instant::now();
    if matches!(arguments.format, Some(Format::Parquet | Format::T4 | Format::Shell | Format::C)) {
        return Err(Error::input("`run` prints only text tables")
            .help("afterwards, use `runner show RUN --format parquet --out FILE`"));
    }
    let mut subject = Subject::load(&arguments.layers.request(&arguments.file), registry)?;
    let options = Options {
        grid: subject.grid_where(arguments.filter.condition.as_deref())?,
        resume: arguments.resume,
        fail_fast: arguments.fail_fast,
        retry_failed: arguments.retry_failed,
        only: None,
    };
    announce(&subject);
    let (file, results) = (subject.experiment.document.path.clone(), subject.experiment.document.site.results.clone());
    let folder = OnceCell::new();
    let choose_folder = || {
        let existing =
            arguments.out.clone().or_else(|| locate::newest_run(&results, &file).filter(|_| arguments.resume));
        let chosen = existing.map_or_else(|| locate::new_run(&results, &file), Ok)?;
        Ok(folder.get_or_init(|| chosen).clone())
    };
    let measured = match &arguments.against {
        Some(revision) => {
            let against = Against {
                revision,
                duel: &arguments.duel,
                output: OutputArguments { format: arguments.format, ..OutputArguments::default() },
            };
            against.run(&mut subject, &options, choose_folder, registry).map(Some)
        }
        None => engine::run(&mut subject, &options, choose_folder, &view::Progress::default()).map(|()| None),
    };
    drop(subject);
    let folder = folder.into_inner().unwrap_or_default();
    let answer = measured.map_err(|error| match error.cause() {
        Cause::Interrupted | Cause::Negative => {
            error.help(format!("all that was measured is in {}; go on with `--resume`", shown(&folder)))
        }
        _ => error,
    })?;
    let answer = answer.map_or_else(|| conclude(&folder, arguments.format), Ok)?;
    view::say(format!(
        "Done in {}. For every column: runner show {} --wide",
        view::duration(started.elapsed()),
        shown(&folder)
    ));
    Ok(answer)
}

/// Says which profiles and which device were chosen.
fn announce(subject: &Subject) {
    let document = &subject.experiment.document;
    if !document.profiles.is_empty() {
        view::say(format!("Profile: {}", view::printable(&document.profiles.join(", "))));
    }
    let layout = &subject.experiment.layout;
    if let Some((kind, name)) = layout.device("kind").zip(layout.device("name")) {
        view::say(format!("Device: {kind}, {name}"));
    }
}

fn conclude(folder: &Path, format: Option<Format>) -> Result<Answer> {
    let run = Run::open(folder)?;
    if format.is_none_or(|format| format == Format::Table) {
        let summary = view::summary(&run, view::is_colourful(&std::io::stdout()))?;
        output::print(|stdout| stdout.write_all(summary.as_bytes()))?;
    } else {
        let everyone: Vec<usize> = (0..run.points.len()).collect();
        let table = if run.layout().goal.is_some() {
            table::best(&run)?
        } else {
            table::points(&run, &everyone, Phase::Explore)?
        };
        OutputArguments { format, ..OutputArguments::default() }.table(&table)?;
    }
    results::doubts(&run).iter().for_each(|doubt| view::warn(doubt));
    Ok(Answer::negative_if(run.is_negative()))
}
