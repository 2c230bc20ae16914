//! Applies `--where` to the rows of a table.

use super::column::{Cell, Column};
use super::frame::DataTable;
use super::points::param_column_name;
use crate::config::experiment::Formulas;
use crate::config::expr::{KnownNames, Names, Scope};
use crate::model::{Error, Exact, Result, RunLayout, Value};

/// The rows for which `condition` holds. It can use any column, and a parameter's own name even if its column has
/// a prefix.
pub fn rows_where(table: &DataTable, condition: &str, layout: &RunLayout) -> Result<Vec<u32>> {
    let settings = || layout.params.iter().chain(&layout.derived);
    let filter = crate::engine::parse_condition(condition)?.expression(
        &KnownNames::of_facts(&layout.facts)
            .with(settings())
            .with(table.columns().iter().map(|column| &column.name))
            .with_units(Formulas::column_units(layout)),
    )?;
    let column = |name: &str| {
        table.column(&if settings().any(|known| known == name) {
            param_column_name(name, &layout.metrics)
        } else {
            name.into()
        })
    };
    let (names, columns): (Vec<String>, Vec<Column>) =
        filter.names().filter_map(|name| Some((name.to_owned(), column(name)?))).unzip();
    let has_huge_integer =
        condition.split(|c: char| !c.is_ascii_digit()).any(|it| it.parse().ok().and_then(Exact::of_integer).is_some());
    if let Some(name) = names.iter().find(|name| has_huge_integer && layout.metric(name).is_some()) {
        return Err(Error::input(format!("--where: the column `{name}` is rounded above 2^53"))
            .help("declare the metric `type = \"text\"` to match every digit"));
    }
    let mut scope = Scope::new(&layout.facts).with(&Names::from(names), []);
    let mut kept = Vec::new();
    for row in 0..table.height() {
        for (slot, column) in columns.iter().enumerate() {
            match column.cell(row) {
                Cell::Missing => scope.clear(slot),
                Cell::Number(number) => scope.set(slot, &Value::Float(number)),
                Cell::Value(value) => scope.set(slot, value),
            }
        }
        let is_missing = |slot: &usize| columns[*slot].holds_numbers() && columns[*slot].cell(row) == Cell::Missing;
        let missing: Vec<usize> = (0..columns.len()).filter(is_missing).collect();
        let holds = if missing.is_empty() {
            filter.holds(&scope).map_err(|error| error.with_context("--where"))?
        } else {
            // As in SQL, a missing number is neither above nor below anything, so both extremes must pass.
            [f64::MIN, f64::MAX].into_iter().all(|extreme| {
                missing.iter().for_each(|slot| scope.set(*slot, &Value::Float(extreme)));
                filter.holds(&scope).unwrap_or(false)
            })
        };
        kept.extend(holds.then_some(row as u32));
    }
    Ok(kept)
}
