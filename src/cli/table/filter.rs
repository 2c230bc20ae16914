use std::sync::Arc;

use super::{Cell, Column, Table, param_column_name};
use crate::config::expr::{Expr, Names, Scope, Vocabulary};
use crate::model::{Layout, Result, Value};

/// The rows for which a `--where` holds. It sees columns, and parameters by their own names.
pub fn rows_where(table: &Table, condition: &str, layout: &Layout) -> Result<Arc<[u32]>> {
    let settings = || layout.params.iter().chain(&layout.derived);
    let filter = crate::engine::condition(condition)?.expression(
        &Vocabulary::of_facts(&layout.facts).with(settings()).with(table.columns.iter().map(|column| &column.name)),
    )?;
    let column = |name: &str| {
        table.column(&if settings().any(|known| known == name) {
            param_column_name(name, &layout.metrics)
        } else {
            name.into()
        })
    };
    let (names, columns): (Vec<String>, Vec<&Column>) =
        filter.names().filter_map(|name| Some((name.to_owned(), column(name)?))).unzip();
    let mut scope = Scope::new(&layout.facts).with(&Names::from(names), []);
    let mut kept = Vec::new();
    for row in 0..table.height {
        for (slot, column) in columns.iter().enumerate() {
            match column.cell(row) {
                Cell::Missing => scope.clear(slot),
                Cell::Number(number) => scope.set(slot, &Value::Float(number)),
                Cell::Value(value) => scope.set(slot, value),
            }
        }
        // As in SQL, a missing figure is neither above nor below anything.
        let is_missing = |column: &&Column| column.holds_numbers() && column.cell(row) == Cell::Missing;
        let holds = if columns.iter().any(is_missing) {
            holds_whatever(&filter, &mut scope, &columns, is_missing)
        } else {
            filter.holds(&scope).map_err(|error| error.within("--where"))?
        };
        kept.extend(holds.then_some(row as u32));
    }
    Ok(kept.into())
}

/// Whether the filter holds with the missing figures at either extreme.
fn holds_whatever(
    filter: &Expr,
    scope: &mut Scope,
    columns: &[&Column],
    is_missing: impl Fn(&&Column) -> bool,
) -> bool {
    [f64::MIN, f64::MAX].into_iter().all(|extreme| {
        columns
            .iter()
            .enumerate()
            .filter(|(_, column)| is_missing(column))
            .for_each(|(slot, _)| scope.set(slot, &Value::Float(extreme)));
        filter.holds(scope).unwrap_or(false)
    })
}
