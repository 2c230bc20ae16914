//! Reads and checks `[claims]` and `[reference]`, which say what the results are expected to show.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::Formulas;
use super::metrics::no_baseline;
use crate::config::document::{FilePath, Fraction, Node, parse_size, read_text};
use crate::config::expr::{IntervalExpr, IntervalValue, PointLookup};
use crate::config::grid::Grid;
use crate::config::result_sheet::{ResultSheet, convert, split_unit};
use crate::model::{Bindings, Error, Metric, Reference, ReferenceFigure, Result, RunLayout, Tolerance, Value, limits};

/// The functions with which a claim looks up a given point, a problem's winner and a problem's baseline.
pub const LOOKUP_FUNCTIONS: [&str; 3] = ["at", "best", "baseline"];
/// The suffixes of a metric's name, as in `time_low`, that give an exact number. `speedup` has only the first two.
const STATISTICS: [&str; 5] = ["low", "high", "mean", "min", "max"];
/// The column of a reference file that holds remarks.
const NOTE: &str = "note";

/// Figures that were measured elsewhere, and how closely the results must match them.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReferenceTable {
    /// A CSV file with a column for each parameter that selects a point, one for each metric, and optionally `note`.
    file: Option<FilePath>,
    /// Who published the figures, and where.
    source: Option<String>,
    /// The hardware that they were measured on.
    hardware: Option<String>,
    /// The relative tolerance, "10%" by default. `runner reproduce` uses it too.
    rtol: Option<Fraction>,
    /// The absolute tolerance, in the unit of the file's metrics or, if there is no file, of `measure.metric`.
    atol: Option<f64>,
}

/// Reads `[claims]`. Each is evaluated once on placeholder figures, so that mistakes show before anything is measured.
pub fn read_claims(root: &Node, layout: &RunLayout) -> Result<IndexMap<String, String>> {
    let claims: IndexMap<String, String> = root.section("claims")?;
    let units = Formulas::column_units(layout);
    for (name, text) in &claims {
        let check = || {
            IntervalExpr::compile(text, &LOOKUP_FUNCTIONS, &layout.facts, &units)?
                .holds(&mut |it| check_lookup(it, layout))
        };
        check().map_err(|error| error.at(&root.nearest("claims").get(name).unwrap_or(root).origin))?;
    }
    Ok(claims)
}

/// The figures that a claim reads.
pub fn claim_lookups(text: &str, layout: &RunLayout) -> Vec<PointLookup> {
    let mut found = Vec::new();
    let mut record = |lookup: &PointLookup| {
        found.push(lookup.clone());
        Ok(IntervalValue::Unknown)
    };
    // The claim was checked when its experiment was loaded, so there is no error to report.
    let claim = IntervalExpr::compile(text, &LOOKUP_FUNCTIONS, &layout.facts, &Formulas::column_units(layout));
    drop(claim.and_then(|claim| claim.holds(&mut record)));
    found
}

/// The text by which a value is matched. A size such as `"1 KiB"` matches its number of bytes.
pub fn match_key(value: &Value) -> String {
    let is_size = |text: &&str| text.starts_with(|c: char| c.is_ascii_digit()) && text.ends_with('B');
    value
        .as_str()
        .filter(is_size)
        .and_then(|text| parse_size(text).ok())
        .map_or_else(|| value.loose_key(), |bytes| bytes.to_string())
}

/// Checks the names in a lookup, and returns a placeholder for its result.
fn check_lookup(lookup: &PointLookup, layout: &RunLayout) -> Result<IntervalValue> {
    if lookup.function == "best" && layout.objective.is_none() {
        let help = "set `objective.minimize` or `objective.maximize`, or use `at`";
        return Err(Error::input("a study has no `best`").help(help));
    }
    if lookup.function == "best" && layout.has_front() {
        let error = Error::input("several objectives have a front, and no single `best`");
        return Err(error.help("name a point with `at`, whose column `on_front` says whether it is on the front"));
    }
    let is_shared = lookup.function == "best" && !layout.across.is_empty();
    let needs_baseline = lookup.function == "baseline" || lookup.column == "speedup";
    if needs_baseline && !layout.has_baseline && layout.metric("speedup").is_none() {
        return Err(no_baseline());
    }
    let settings = || layout.params.iter().chain(&layout.derived);
    if let Some(name) = lookup.arguments.keys().find(|name| settings().all(|known| known != *name)) {
        return Err(Error::unknown_name("parameter", name, settings()));
    }
    let metrics = layout.row_names().map(String::as_str);
    let mut columns: Vec<&str> =
        metrics.chain(settings().map(String::as_str)).chain(["speedup", "status", "samples", "ties"]).collect();
    columns.extend((!layout.limits.is_empty()).then_some("feasible"));
    columns.extend(layout.has_front().then_some("on_front"));
    columns.extend((is_shared && layout.has_baseline).then_some("worst_speedup"));
    let is_statistic = lookup.column.rsplit_once('_').is_some_and(|(metric, statistic)| {
        (layout.metric(metric).is_some() && STATISTICS.contains(&statistic))
            || (metric == "speedup" && STATISTICS[..2].contains(&statistic))
    });
    if !is_statistic && !columns.contains(&lookup.column.as_str()) {
        return Err(Error::unknown_name("column", &lookup.column, columns));
    }
    // A measured figure is an interval. Any interval will do to find out whether the claim uses it in a comparison.
    let is_measured = layout.metric(&lookup.column).is_some() || lookup.column == "speedup";
    Ok(if is_measured { IntervalValue::Between(1.0, 2.0) } else { IntervalValue::Unknown })
}

pub fn read_reference(root: &Node, layout: &RunLayout, grid: &Grid) -> Result<Reference> {
    let (table, node): (ReferenceTable, _) = (root.section("reference")?, root.nearest("reference"));
    let error = |message| node.nearest("atol").error(message);
    let tolerance = match (table.rtol, table.atol) {
        (Some(_), Some(_)) => Err(error("a tolerance is relative or absolute, not both").help("keep `rtol` or `atol`")),
        (_, Some(bound)) if bound < 0.0 => Err(error("a tolerance can't be below 0")),
        (Some(fraction), _) => Ok(Tolerance::Relative(fraction.0)),
        (_, bound) => Ok(bound.map_or_else(Tolerance::default, Tolerance::Absolute)),
    }?;
    let figures = table.file.map(|file| read_figures(&file, layout, grid)).transpose();
    let figures = figures.map_err(|error| error.at(&node.nearest("file").origin))?.unwrap_or_default();
    Ok(Reference { source: table.source, hardware: table.hardware, tolerance, figures })
}

/// Reads a reference file. Each row gives one figure for every metric column that it has a number in.
fn read_figures(file: &FilePath, layout: &RunLayout, grid: &Grid) -> Result<Vec<ReferenceFigure>> {
    let settings: Vec<String> = layout.params.iter().chain(&layout.derived).cloned().collect();
    let metrics =
        layout.metrics.iter().map(|metric| metric.name.clone()).chain(layout.has_baseline.then(|| "speedup".into()));
    let known: Vec<String> = settings.iter().cloned().chain(metrics).chain([NOTE.into()]).collect();
    let mut results = ResultSheet::parse(file, &read_text(file, limits::FILE_BYTES)?, &known)?;
    let (mut selectors, mut note, mut columns) = (Vec::new(), None, Vec::new());
    for (column, header) in results.sheet.header.iter().enumerate() {
        let name = if known.contains(header) { header.as_str() } else { split_unit(header).0 };
        if settings.contains(header) {
            selectors.push(column);
        } else if header == NOTE {
            note = Some(column);
        } else if layout.metric(name).is_some() || (layout.has_baseline && name == "speedup") {
            columns.push((column, name.to_owned()));
        } else if !results.is_unit_column(column) && !header.eq_ignore_ascii_case("unit") {
            return Err(Error::unknown_name("column", header, &known).with_context(file.display()));
        }
    }
    let metric = |name: &str| layout.metrics.iter().find(|metric| metric.name == name);
    let is_time = |name: &str| metric(name).is_some_and(Metric::is_duration);
    results.times = columns.iter().filter(|(_, name)| is_time(name)).map(|(column, _)| *column).collect();
    let others: Vec<usize> = selectors.iter().copied().chain(note).collect();
    let read = |(column, name): &(usize, String)| {
        read_column(&results, *column, &others, name, metric(name).and_then(|metric| metric.unit.as_deref()))
    };
    let (sheet, values) = (&results.sheet, columns.iter().map(read).collect::<Result<Vec<_>>>()?);
    let known = grid.known_values();
    let typed = |column: &usize| Ok((*column, sheet.values_among(*column, &known[&sheet.header[*column]])?));
    let selectors: Vec<_> = selectors.iter().map(typed).collect::<Result<_>>()?;
    let mut figures = Vec::new();
    for (index, row) in sheet.rows.iter().enumerate() {
        let mut at = Bindings::new();
        for (column, values) in selectors.iter().filter(|(column, _)| !row.cells[*column].is_empty()) {
            at.insert(sheet.header[*column].clone(), values[&row.cells[*column]].clone());
        }
        for ((_, metric), values) in columns.iter().zip(&values) {
            figures.extend(values[index].map(|value| ReferenceFigure {
                at: at.clone(),
                metric: metric.clone(),
                value,
                note: note.map(|column| row.cells[column].clone()).filter(|text| !text.is_empty()),
            }));
        }
    }
    if figures.is_empty() {
        return Err(Error::input(format!("{} holds no figure", file.display()))
            .help("give it a column that is named after a metric"));
    }
    Ok(figures)
}

/// Each row's figure for a metric, converted to the metric's unit if the file states another.
fn read_column(
    results: &ResultSheet,
    column: usize,
    params: &[usize],
    metric: &str,
    target: Option<&str>,
) -> Result<Vec<Option<f64>>> {
    let (sheet, (unit, figures)) = (&results.sheet, results.readings(column, params)?);
    // The ending of a metric's own name, as in `time_ms`, is no statement about the file.
    let is_unstated = unit.is_empty() || split_unit(metric).1.is_some_and(|ending| ending == unit);
    let unlike = || {
        let own = target.map_or("has no unit".into(), |target| format!("is in {target}"));
        Error::input(format!("the file gives it in {unit}, and the metric {own}"))
            .help("give the metric a `unit` that converts, or state each column's unit in its header")
    };
    let mut values = Vec::new();
    for (row, figure) in sheet.rows.iter().zip(figures) {
        let value = match figure {
            _ if row.cells[column].is_empty() => Ok(None),
            Ok(value) if is_unstated => Ok(Some(value)),
            Ok(value) => convert(value, &unit, target.unwrap_or_default()).map(Some).ok_or_else(unlike),
            Err(cause) => Err(Error::input(cause)),
        };
        values.push(value.map_err(|error| sheet.locate(row, column, error))?);
    }
    Ok(values)
}
