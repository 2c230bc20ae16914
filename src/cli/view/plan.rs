//! Formats what `runner plan` shows about an experiment.

use std::fmt::Write;
use std::path::Path;

use indexmap::{IndexMap, IndexSet};

use super::commands::{describe_setting, services};
use super::text::aligned;
use super::{count, duration, printable, text_table};
use crate::cli::table::{self, Column, DataTable};
use crate::config::experiment::{Case, Experiment};
use crate::config::expr::root_name;
use crate::config::grid::Grid;
use crate::model::{Better, Bindings, Key, Point, Result, RunLayout, Value};

/// Without `--wide`, the points beyond these are left out.
const MAX_ROWS: usize = 20;
/// Only this many of a service's different commands are shown.
const MAX_SERVICE_COMMANDS: usize = 4;
const MAX_CANDIDATES: usize = 200_000;

pub fn plan(file: &Path, experiment: &Experiment, grid: &Grid, cases: &[Case], wide: bool) -> Result<String> {
    let layout = &experiment.layout;
    let counts = (!layout.is_search || grid.is_cheap_to_count()).then(|| grid.counts()).transpose()?;
    let mut facts =
        vec![vec![printable(&file.to_string_lossy()), printable(layout.description.as_deref().unwrap_or_default())]];
    let mut fact = |name: &str, text: String| {
        facts.extend((!text.is_empty()).then(|| vec![format!("  {name}"), printable(&text)]))
    };
    fact("backend", experiment.document.backend.clone());
    service_lines(cases, layout.is_search)?.into_iter().for_each(|(name, text)| fact(name, text));
    fact("profiles", experiment.document.profiles.join(", "));
    let lengths = experiment.grid.axis_lengths().into_iter().filter(|(_, length)| *length != Some(1));
    fact(
        "axes",
        lengths
            .map(|(name, length)| length.map_or(format!("{name} (varies)"), |length| format!("{name} ({length})")))
            .collect::<Vec<_>>()
            .join(" × "),
    );
    for (name, rejected) in counts.iter().flat_map(|counts| &counts.rejected) {
        fact("constraint", format!("{name} rejects {}", count(*rejected, "point")));
    }
    match counts.map(|counts| counts.points) {
        Some(points) if layout.is_search || points == cases.len() as u128 => fact("points", count(points, "point")),
        Some(points) => fact(
            "points",
            format!("{}, and {} off the grid", count(points, "point"), count(cases.len() as u128 - points, "baseline")),
        ),
        None => fact(
            "points",
            format!(
                "too many to count{}",
                grid.combinations().map(|all| format!(", of {}", count(all, "combination"))).unwrap_or_default()
            ),
        ),
    }
    let search = &experiment.search;
    let limits = [
        (search.budget.is_some() || search.time.or(search.total_time).is_none())
            .then(|| count(search.budget() as u64, "point")),
        search.time.map(|span| duration(span.0)),
    ];
    let each = limits.into_iter().flatten().reduce(|points, time| format!("{points} and {time}"));
    let limits = [
        each.map(|limits| format!("{limits} for each problem")),
        search.total_time.map(|span| format!("{} for the whole run", duration(span.0))),
    ];
    if layout.is_search {
        let limits = limits.into_iter().flatten().collect::<Vec<_>>().join(", and ");
        fact("search", format!("{:?}, within {limits}", search.strategy).to_lowercase());
    }
    fact("objective", objectives(layout));
    let limits = layout.limits.iter().map(|(name, limit)| format!("{name}: {limit}"));
    fact("subject to", limits.collect::<Vec<_>>().join("; "));
    fact("baseline", experiment.objective.baseline.as_ref().map(crate::model::describe_bindings).unwrap_or_default());
    fact("samples", samples(cases) + if search.total_time.is_some() { ", as far as the time allows" } else { "" });
    // A search has too many points to list, unless the backend has provided a shortlist.
    let points = match layout.is_search {
        false => cases.iter().map(|case| case.point.clone()).collect(),
        true if grid.has_axis_provider() && grid.is_cheap_to_count() => {
            grid.list_up_to(MAX_CANDIDATES)?.unwrap_or_default()
        }
        true => Vec::new(),
    };
    let rejected = points.iter().filter(|point| grid.eligibility(point).reason().is_some()).count();
    if rejected > 0 {
        fact("rejected", format!("{}, by the backend; `--rejected` lists why", count(rejected as u64, "point")));
    }
    let mut text = aligned(&facts, &[false, false]);
    let shown = &points[..points.len().min(if wide { usize::MAX } else { MAX_ROWS })];
    if !layout.params.is_empty() && !shown.is_empty() {
        let mut table = candidates(experiment, shown);
        // A column that is constant in the rows shown may vary in the rest, so all points decide which are hidden.
        let mut varies = (0..grid.names().len()).map(|slot| points.iter().any(|point| point[slot] != points[0][slot]));
        let is_cut = shown.len() < points.len();
        table = table.edit_columns(|columns| columns.retain(|_| varies.next().unwrap_or(true) || !is_cut));
        text += "\n";
        text += &text_table(&table, wide || is_cut);
    }
    if shown.len() < points.len() {
        let _ = writeln!(text, "… and {} more; `--wide` lists them all", points.len() - shown.len());
    }
    Ok(text)
}

/// For each service, a line on when it is ready and what restarts it, and then its commands. Each line has a label.
fn service_lines(cases: &[Case], is_search: bool) -> Result<Vec<(&'static str, String)>> {
    // By service, the first case of each of its renderings.
    let mut renderings: IndexMap<String, IndexMap<Key, (&Case, Bindings)>> = IndexMap::new();
    for case in cases.iter().filter(|case| case.has_services()) {
        let Value::Table(preview) = case.preview_settings()? else { continue };
        for (name, service) in services(case, &preview) {
            renderings.entry(name.clone()).or_default().entry(Key::of(service)).or_insert((case, service.clone()));
        }
    }
    let mut lines = Vec::new();
    for (name, renderings) in &renderings {
        let (case, first) = &renderings[0];
        let templates = case.services().filter(|(own, _)| own == name).flat_map(|(_, table)| table.templates());
        let read: Vec<&str> = templates.flat_map(|(it, _)| it.paths()).map(|path| root_name(path)).collect();
        let grid = &case.experiment.grid;
        let varying = grid.names().iter().filter(|name| read.contains(&name.as_str()) && !grid.is_constant(name));
        let varying = varying.cloned().collect::<Vec<_>>().join(", ");
        let facts = [
            Some(name.clone()),
            (!is_search).then(|| format!("in {}", count(renderings.len() as u64, "setting"))),
            (!varying.is_empty()).then(|| format!("restarted for {varying}")),
            first.get("ready").map(|ready| format!("ready at {}", describe_setting(ready, false))),
        ];
        lines.push(("service", facts.into_iter().flatten().collect::<Vec<_>>().join(", ")));
        let commands = renderings.values().filter_map(|(_, service)| service.get("run").or(service.get("shell")));
        let commands: IndexSet<String> = commands.map(|it| describe_setting(it, true).replace('\n', "; ")).collect();
        lines.extend(commands.iter().take(MAX_SERVICE_COMMANDS).map(|command| ("", format!("  {command}"))));
        lines.extend((commands.len() > MAX_SERVICE_COMMANDS).then(|| ("", "  …".into())));
    }
    Ok(lines)
}

/// A table of points, with the backend's reason for each that it would reject.
pub fn candidates(experiment: &Experiment, points: &[Point]) -> DataTable {
    let reasons: Vec<_> = points.iter().map(|point| experiment.grid.eligibility(point).reason()).collect();
    let reasons = reasons.iter().any(Option::is_some).then(|| Column::values("reason", reasons));
    table::grid(&experiment.layout, points).edit_columns(|columns| columns.extend(reasons))
}

/// A table of the points that a constraint or the backend rejects, apart from those that `--where` leaves out.
pub fn rejections(experiment: &Experiment, grid: &Grid) -> Result<DataTable> {
    let with_reason = |point: Point| Some((Some(experiment.grid.rejection(&point)?), point));
    let asked_for = grid.without_constraints_of(&experiment.grid);
    let (reasons, points): (Vec<_>, Vec<_>) = asked_for.list()?.into_iter().filter_map(with_reason).unzip();
    Ok(table::grid(&experiment.layout, &points).edit_columns(|columns| columns.push(Column::values("reason", reasons))))
}

fn samples(cases: &[Case]) -> String {
    let Some(measure) = cases.first().map(|case| case.measure) else { return String::new() };
    let repeat = measure.repeat;
    let rule = match repeat.min == repeat.max {
        true => repeat.min.to_string(),
        false => format!(
            "{} to {}, until within {}% or {}",
            repeat.min,
            repeat.max,
            repeat.precision * 100.0,
            duration(repeat.time)
        ),
    };
    let others = if cases.iter().any(|case| case.measure != measure) { " (other points differ)" } else { "" };
    format!("{}, then {rule}{others}", count(measure.warmup, "warm-up"))
}

/// Says what is optimised, as in `maximize rate per size across threads`. It is empty for a study.
fn objectives(layout: &RunLayout) -> String {
    let verb = |better| if better == Better::Lower { "minimize" } else { "maximize" };
    let objectives: Vec<String> = layout.objectives().map(|it| format!("{} {}", verb(it.better), it.metric)).collect();
    let mut text = objectives.join(", ");
    let per: Vec<String> = layout.per.iter().filter(|name| !layout.across.contains(name)).cloned().collect();
    for (word, names) in [("per", &per), ("across", &layout.across)] {
        if !objectives.is_empty() && !names.is_empty() {
            text += &format!(" {word} {}", names.join(", "));
        }
    }
    text
}
