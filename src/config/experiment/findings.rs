//! `[claims]` and `[reference]`: what the results are expected to show.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::config::document::{FilePath, Fraction, Node};
use crate::config::expr::{Known, Lookup, Uncertain};
use crate::config::sheet::Sheet;
use crate::model::{Bindings, Error, Layout, Reference, ReferenceFigure, Result, Tolerance, limits};

/// The functions by which a claim looks up a point, a problem's winner and its baseline.
pub const FINDERS: [&str; 3] = ["at", "best", "baseline"];
/// What may follow a metric's name, for a figure that is taken as exact.
pub const STATISTICS: [&str; 5] = ["low", "high", "mean", "min", "max"];
const NOTE: &str = "note";

/// Figures from elsewhere, and how closely a figure must be met.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReferenceTable {
    /// A CSV with a column for each parameter that picks a point, for each metric, and optionally `note`.
    file: Option<FilePath>,
    /// Who published the figures, and where.
    source: Option<String>,
    /// What they were measured on.
    hardware: Option<String>,
    /// The tolerance as a share, such as "10%", which is the default. `reproduce` goes by it too.
    rtol: Option<Fraction>,
    /// The tolerance in the unit of the file's metrics, or with no file, of `measure.metric`.
    atol: Option<f64>,
}

pub fn claims(root: &Node, layout: &Layout) -> Result<IndexMap<String, String>> {
    let claims: IndexMap<String, String> = root.section("claims")?;
    for (name, text) in &claims {
        let rehearse = || Uncertain::compile(text, &FINDERS, &layout.facts)?.holds(&mut |lookup| check(lookup, layout));
        rehearse().map_err(|error| error.at(&root.nearest("claims").get(name).unwrap_or(root).origin))?;
    }
    Ok(claims)
}

fn check(lookup: &Lookup, layout: &Layout) -> Result<Known> {
    if lookup.finder == "best" && layout.goal.is_none() {
        return Err(
            Error::input("a study has no `best`").help("set `objective.minimize` or `objective.maximize`, or use `at`")
        );
    }
    if (lookup.finder == "baseline" || lookup.column == "speedup")
        && !layout.has_baseline
        && layout.metric("speedup").is_none()
    {
        return Err(Error::input("there is no baseline to refer to")
            .help("name one, as in `objective.baseline = { threads = 1 }`"));
    }
    let settings = || layout.params.iter().chain(&layout.derived);
    if let Some(name) = lookup.pins.keys().find(|name| settings().all(|known| known != *name)) {
        return Err(Error::unknown("parameter", name, settings()));
    }
    let metrics = || layout.metrics.iter().map(|metric| metric.name.as_str());
    let plain: Vec<&str> =
        metrics().chain(settings().map(String::as_str)).chain(["speedup", "status", "samples", "ties"]).collect();
    let is_statistic = lookup.column.rsplit_once('_').is_some_and(|(metric, statistic)| {
        (metrics().any(|known| known == metric) && STATISTICS.contains(&statistic))
            || (metric == "speedup" && STATISTICS[..2].contains(&statistic))
    });
    if !is_statistic && !plain.contains(&lookup.column.as_str()) {
        return Err(Error::unknown("column", &lookup.column, plain));
    }
    // Any interval shows whether the claim compares its figures.
    Ok(if layout.metric(&lookup.column).is_some() || lookup.column == "speedup" {
        Known::Between(1.0, 2.0)
    } else {
        Known::Nothing
    })
}

pub fn reference(root: &Node, layout: &Layout) -> Result<Reference> {
    let (table, node): (ReferenceTable, _) = (root.section("reference")?, root.nearest("reference"));
    let tolerance = match (table.rtol, table.atol) {
        (Some(_), Some(_)) => {
            return Err(node
                .nearest("atol")
                .error("a tolerance is relative or absolute, not both")
                .help("keep `rtol` or `atol`"));
        }
        (_, Some(bound)) if bound < 0.0 => return Err(node.nearest("atol").error("a tolerance can't be below 0")),
        (Some(share), _) => Tolerance::Relative(share.0),
        (_, bound) => bound.map_or_else(Tolerance::default, Tolerance::Absolute),
    };
    let figures = table.file.map(|file| figures(&file, layout)).transpose();
    let figures = figures.map_err(|error| error.at(&node.nearest("file").origin))?.unwrap_or_default();
    Ok(Reference { source: table.source, hardware: table.hardware, tolerance, figures })
}

fn figures(file: &FilePath, layout: &Layout) -> Result<Vec<ReferenceFigure>> {
    let settings: Vec<String> = layout.params.iter().chain(&layout.derived).cloned().collect();
    let metrics =
        layout.metrics.iter().map(|metric| metric.name.clone()).chain(layout.has_baseline.then(|| "speedup".into()));
    let known: Vec<String> = settings.iter().cloned().chain(metrics).chain([NOTE.into()]).collect();
    let sheet = Sheet::read(file, limits::FILE_BYTES, &known)?;
    if let Some(unknown) = sheet.header.iter().find(|name| !known.contains(name)) {
        return Err(Error::unknown("column", unknown, &known).within(file.display()));
    }
    let (pins, others): (Vec<usize>, Vec<usize>) =
        (0..sheet.header.len()).partition(|column| settings.contains(&sheet.header[*column]));
    pins.iter().try_for_each(|column| sheet.check_spellings(*column))?;
    let note = others.iter().find(|column| sheet.header[**column] == NOTE);
    let mut figures = Vec::new();
    for row in &sheet.rows {
        let mut at = Bindings::new();
        for column in &pins {
            at.extend(sheet.value(row, *column)?.map(|value| (sheet.header[*column].clone(), value)));
        }
        for column in others.iter().filter(|column| Some(*column) != note) {
            figures.extend(sheet.number(row, *column)?.map(|value| ReferenceFigure {
                at: at.clone(),
                metric: sheet.header[*column].clone(),
                value,
                note: note.map(|column| row.cells[*column].clone()).filter(|text| !text.is_empty()),
            }));
        }
    }
    if figures.is_empty() {
        return Err(Error::input(format!("{} holds no figure", file.display()))
            .help("give it a column that is named after a metric"));
    }
    Ok(figures)
}
