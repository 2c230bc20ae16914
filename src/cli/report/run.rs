//! Builds the report of a run, and the sections that the report of a comparison shares with it.

use std::cmp::Reverse;
use std::path::Path;

use indexmap::IndexMap;

use super::{Block, Report, Section};
use crate::backend;
use crate::cli::table::{self, Cell, Column, DataTable};
use crate::cli::view::answer::{Conclusion, winners};
use crate::cli::view::choice::{ChartChooser, Charts};
use crate::cli::view::count;
use crate::cli::view::labels::PointNames;
use crate::cli::view::trade_off_choice::trade_offs;
use crate::cli::view::units::quantity;
use crate::model::{Phase, Result, Status, Value, describe_bindings};
use crate::results::run::{self as results, Outliers, Ranking, Run};
use crate::workflow::slurm::SlurmFolder;

const MAX_PLOTS: usize = 24;
/// How many points are named for each kind of failure.
const MAX_EXAMPLES: usize = 3;

impl Report {
    pub fn of_run(run: &Run) -> Result<Self> {
        let outliers = Outliers::find(run)?;
        let mut opening = vec![Block::Answer(Conclusion::of_run(run, &outliers))];
        opening.extend(warnings(run).into_iter().chain(results::quality_warnings(run)).map(Block::Warning));
        opening.extend(SlurmFolder::of(run.folder()).warnings().into_iter().map(Block::Warning));
        let mut sections = vec![Section::new("", opening)];
        sections.extend(winners(run)?.map(|(title, best)| Section::new(title, [Block::Table(best)])));
        let (trade_offs, omitted) = trade_offs(run, MAX_PLOTS);
        sections
            .push(Section::new("Trade-off", (!trade_offs.is_empty()).then_some(Block::TradeOffs(trade_offs, omitted))));
        sections.push(Section::of_importance(run));
        sections.extend(Section::of_findings(run));
        let points = table::points_summary(run)?;
        sections.extend([
            Section::new("Plots", plots(ChartChooser::new(run, &outliers.found).all(MAX_PLOTS))),
            Section::new("Failures", failures(&[("", run)])),
            Section::new("Points", (points.height() > 0).then(|| listing(run, points)).into_iter().flatten()),
            Section::new("Experiment", [Block::Facts(experiment(run))]),
            Section::new("Machine", [Block::Facts(machine(run))]),
        ]);
        let mut report = Self { title: title(run), context: context(run), sections };
        report.add_reference_values(run);
        Ok(report)
    }

    /// Only the plots of [`Self::of_run`], in the same order, with those that a page has no room for.
    pub fn of_plots(run: &Run) -> Result<Self> {
        let trade_offs = Block::TradeOffs(trade_offs(run, usize::MAX).0, 0);
        let charts = Block::Plots(ChartChooser::new(run, &Outliers::find(run)?.found).all(usize::MAX));
        let mut report = Self::untitled(vec![Section::new("", [trade_offs, charts])]);
        report.add_reference_values(run);
        Ok(report)
    }
}

fn file_name(run: &Run) -> String {
    Path::new(&run.start().file).file_name().unwrap_or_default().to_string_lossy().into()
}

pub(super) fn title(run: &Run) -> String {
    run.layout().description.clone().unwrap_or_else(|| file_name(run))
}

/// The file, date and hardware of a run, which are shown with the title.
pub(super) fn context(run: &Run) -> Vec<String> {
    let time: Option<jiff::Timestamp> = run.start().time.parse().ok();
    let hardware = run.layout().device("name").unwrap_or(&run.start().machine.cpu);
    // Replayed results weren't measured on this machine.
    let hardware = if backend::info(run.backend().0).is_recorded { "replayed" } else { hardware };
    let facts = [
        run.layout().description.as_ref().map(|_| file_name(run)),
        time.map(|time| time.strftime("%Y-%m-%d %H:%M UTC").to_string()),
        hardware.split(" (family").next().map(String::from),
    ];
    facts.into_iter().flatten().collect()
}

pub(super) fn warnings(run: &Run) -> Vec<String> {
    let unvisited = match run.unvisited() {
        0 => String::new(),
        number => format!(", with {} not yet visited", count(number as u64, "planned point")),
    };
    let unfinished = format!("the run is unfinished{unvisited}; `runner run --resume` goes on with it");
    (!run.is_finished()).then_some(unfinished).into_iter().chain(run.damage().iter().cloned()).collect()
}

pub(super) fn plots(charts: Charts) -> Option<Block> {
    (!charts.shown.is_empty()).then_some(Block::Plots(charts))
}

/// The table of points, with its explanation. When tuning, each problem's best points come first.
fn listing(run: &Run, points: DataTable) -> [Block; 2] {
    let explanation =
        "Each figure is a median, with the larger half or the two ends of its 95% interval, which needs 6 samples.";
    let objective = run.objective().filter(|_| run.is_tuning());
    let Some((medians, better)) =
        objective.and_then(|metric| points.column(&run.metrics()[metric].name).zip(run.direction(metric)))
    else {
        return [Block::Text(explanation.into()), Block::Listing(points)];
    };
    let loss = |row: u32| medians.cell(row as usize).as_f64().map_or(f64::INFINITY, |median| better.loss(median));
    let mut rows: Vec<u32> = (0..points.height() as u32).collect();
    let misses_limit = |row: &u32| Ranking::of(run).feasible(*row as usize, Phase::Explore) == Some(false);
    let misses: Vec<bool> = rows.iter().map(misses_limit).collect();
    let class = |row: u32| (run.points()[row as usize].problem, misses[row as usize]);
    rows.sort_by(|a, b| class(*a).cmp(&class(*b)).then(loss(*a).total_cmp(&loss(*b))));
    let explanation =
        format!("{explanation} These are the samples taken while exploring; fresh ones decide the winners.");
    [Block::Text(explanation), Block::Listing(points.take(&rows))]
}

/// A table with a row for each reason of failure. Unsupported points come last, and otherwise the most common reason
/// comes first. Each run is paired with the name of its side in a comparison, which may be empty.
pub(super) fn failures(runs: &[(&str, &Run)]) -> Option<Block> {
    let mut reasons: IndexMap<(&str, &str, &str), (usize, Vec<String>)> = IndexMap::new();
    for (side, run) in runs {
        let names = PointNames::of(run);
        for (point, result) in run.points().iter().enumerate() {
            let Some(failure) = &result.failure else { continue };
            let side = result.side.map_or(*side, |side| side.name());
            let (number, examples) = reasons.entry((side, failure.status.name(), &failure.reason)).or_default();
            *number += 1;
            if *number <= MAX_EXAMPLES {
                examples.push(names.point(point));
            } else if *number == MAX_EXAMPLES + 1 {
                examples.push("…".into());
            }
        }
    }
    reasons.sort_by_cached_key(|(_, status, _), (number, _)| (*status == Status::Unsupported.name(), Reverse(*number)));
    let non_empty = |text: &str| (!text.is_empty()).then(|| Value::from(text));
    let mut columns = vec![
        Column::values("side", reasons.keys().map(|(side, ..)| non_empty(side))),
        Column::values("status", reasons.keys().map(|(_, status, _)| Some(*status))),
        Column::values("reason", reasons.keys().map(|(.., reason)| Some(*reason))),
        Column::values("points", reasons.values().map(|(number, _)| Some(*number))),
        Column::values("at", reasons.values().map(|(_, examples)| non_empty(&examples.join("; ")))),
    ];
    columns.retain(|column| column.cells().any(|cell| cell != Cell::Missing));
    (!reasons.is_empty()).then(|| Block::WideTable(DataTable::new(reasons.len(), columns)))
}

/// Drops the facts that are empty.
fn facts(pairs: impl IntoIterator<Item = (&'static str, String)>) -> Vec<(String, String)> {
    pairs.into_iter().filter(|(_, fact)| !fact.is_empty()).map(|(name, fact)| (name.into(), fact)).collect()
}

pub(super) fn experiment(run: &Run) -> Vec<(String, String)> {
    let (start, layout, varying) = (run.start(), run.layout(), run.varying());
    let constants: Vec<usize> = (0..layout.params.len()).filter(|slot| !varying.contains(slot)).collect();
    let constants = run.points().first().map(|_| describe_bindings(&run.bindings(0, &constants)));
    let commit = start.git.as_ref().and_then(|git| {
        Some(format!("{:.12}{}", git.commit.as_ref()?, if git.dirty { ", with uncommitted changes" } else { "" }))
    });
    facts([
        ("File", file_name(run)),
        ("Backend", run.backend().0.into()),
        ("Constants", constants.unwrap_or_default()),
        ("Limits", Vec::from_iter(layout.limits.iter().map(|(name, text)| format!("{name}: {text}"))).join("; ")),
        ("Profiles", start.profiles.join(", ")),
        ("Set", start.sets.join("; ")),
        ("Commit", commit.unwrap_or_default()),
        ("Seed", start.seed.to_string()),
        ("Runner", start.runner_version.clone()),
    ])
}

pub(super) fn machine(run: &Run) -> Vec<(String, String)> {
    let machine = &run.start().machine;
    let device = run.layout().device("name").filter(|name| *name != machine.cpu);
    let mut facts = facts([
        ("Device", device.unwrap_or_default().into()),
        ("Processor", machine.cpu.clone()),
        (
            "Cores",
            results::cores_per_job(run)
                .map_or(machine.cores.to_string(), |cores| format!("{cores} for each of several jobs (--jobs)")),
        ),
        ("Memory", quantity(machine.memory as f64, Some("B"))),
        ("Governor", machine.governor.clone().unwrap_or_default()),
        ("System", format!("{}, {}", machine.os, machine.arch)),
        ("Kernel", machine.kernel.clone()),
        ("Host", machine.name.clone()),
    ]);
    facts.extend(run.start().tools.clone());
    facts
}
