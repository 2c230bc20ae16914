//! A table as plain data, which views print without knowing Polars.

use std::sync::Arc;

use indexmap::IndexSet;

use crate::model::Value;

#[derive(Debug, Clone, Default)]
pub struct Table {
    pub height: usize,
    pub columns: Vec<Column>,
}

/// What a column is to a reader who is shown only the gist.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum Role {
    #[default]
    Plain,
    /// Worth showing only where it differs between rows.
    Setting,
    /// The next two columns hold its interval.
    Estimate,
    /// Left out of the gist.
    Detail,
}

#[derive(Debug, Clone)]
pub struct Column {
    pub name: String,
    pub unit: Option<String>,
    pub role: Role,
    data: Data,
    /// For each row, its place in `data`. Without it, rows are in order.
    via: Option<Arc<[u32]>>,
}

#[derive(Debug, Clone)]
enum Data {
    /// NaN stands for missing.
    Numbers(Vec<f64>),
    Values(Vec<Option<Value>>),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Cell<'a> {
    Missing,
    Number(f64),
    Value(&'a Value),
}

impl Cell<'_> {
    pub fn as_f64(self) -> Option<f64> {
        match self {
            Self::Missing => None,
            Self::Number(number) => Some(number),
            Self::Value(value) => value.as_f64(),
        }
    }
}

impl Column {
    pub fn numbers(name: impl Into<String>, numbers: impl IntoIterator<Item = Option<f64>>) -> Self {
        Self::new(name.into(), Data::Numbers(numbers.into_iter().map(|number| number.unwrap_or(f64::NAN)).collect()))
    }

    pub fn values<V: Into<Value>>(name: impl Into<String>, values: impl IntoIterator<Item = Option<V>>) -> Self {
        Self::new(name.into(), Data::Values(values.into_iter().map(|value| value.map(Into::into)).collect()))
    }

    fn new(name: String, data: Data) -> Self {
        Self { name, unit: None, role: Role::Plain, data, via: None }
    }

    #[must_use]
    pub fn role(self, role: Role) -> Self {
        Self { role, ..self }
    }

    #[must_use]
    pub fn unit(self, unit: Option<&str>) -> Self {
        Self { unit: unit.map(String::from), ..self }
    }

    /// The column with the rows at `places`.
    #[must_use]
    pub fn via(self, places: &Arc<[u32]>) -> Self {
        let via = self.via.map_or_else(
            || Arc::clone(places),
            |earlier| places.iter().map(|place| earlier[*place as usize]).collect(),
        );
        Self { via: Some(via), ..self }
    }

    /// Its cells that aren't measured numbers, in no order.
    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut Value> {
        let values = if let Data::Values(values) = &mut self.data { &mut values[..] } else { &mut [] };
        values.iter_mut().flatten()
    }

    pub fn holds_numbers(&self) -> bool {
        matches!(self.data, Data::Numbers(_))
    }

    pub fn cell(&self, row: usize) -> Cell<'_> {
        let place = self.via.as_ref().map_or(row, |via| via[row] as usize);
        match &self.data {
            Data::Numbers(numbers) if numbers[place].is_finite() => Cell::Number(numbers[place]),
            Data::Numbers(_) => Cell::Missing,
            Data::Values(values) => values[place].as_ref().map_or(Cell::Missing, Cell::Value),
        }
    }
}

impl Table {
    /// One table under another, with the columns of all.
    pub fn stack(parts: &[&Table]) -> Table {
        let names: IndexSet<&str> =
            parts.iter().flat_map(|table| &table.columns).map(|column| column.name.as_str()).collect();
        let column = |name: &str| {
            let cells = || {
                parts.iter().flat_map(|table| {
                    (0..table.height).map(|row| table.column(name).map_or(Cell::Missing, |column| column.cell(row)))
                })
            };
            if parts.iter().filter_map(|table| table.column(name)).all(Column::holds_numbers) {
                return Column::numbers(name, cells().map(Cell::as_f64));
            }
            Column::values(
                name,
                cells().map(|cell| {
                    if let Cell::Value(value) = cell { Some(value.clone()) } else { cell.as_f64().map(Value::Float) }
                }),
            )
        };
        Table { height: parts.iter().map(|table| table.height).sum(), columns: names.into_iter().map(column).collect() }
    }

    /// Numbers the columns whose name an earlier one has.
    pub fn new(height: usize, mut columns: Vec<Column>) -> Self {
        let mut taken = IndexSet::new();
        for column in &mut columns {
            let mut names =
                std::iter::once(column.name.clone()).chain((2..).map(|number| format!("{}_{number}", column.name)));
            column.name = names.find(|name| taken.insert(name.clone())).unwrap_or_default();
        }
        Self { height, columns }
    }

    pub fn column(&self, name: &str) -> Option<&Column> {
        self.columns.iter().find(|column| column.name == name)
    }

    #[must_use]
    pub fn keep_rows(self, rows: &Arc<[u32]>) -> Self {
        Self { height: rows.len(), columns: self.columns.into_iter().map(|column| column.via(rows)).collect() }
    }
}
