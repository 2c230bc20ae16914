//! The table type: a Polars data frame, plus what a view needs to know about each column.

use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};
use polars::functions::concat_df_diagonal;
use polars::prelude::{ChunkApply, DataFrame, IntoColumn};

use super::column::{Array, Column, Dictionary, Role};
use crate::model::Value;

#[derive(Debug, Clone, Default)]
pub struct DataTable {
    frame: DataFrame,
    /// One entry for each column of `frame`.
    metadata: Vec<Metadata>,
}

#[derive(Debug, Clone)]
struct Metadata {
    unit: Option<String>,
    role: Role,
    /// With a dictionary, the frame's column holds `u32` codes. Without one, it holds `f64` numbers.
    dictionary: Option<Dictionary>,
}

impl DataTable {
    /// Every column must have `height` rows. A repeated name gets a number, as in `time_2`.
    pub fn new(height: usize, columns: impl IntoIterator<Item = Column>) -> Self {
        let mut taken = IndexSet::new();
        let split = |Column { name, unit, role, array }| {
            let mut names = std::iter::once(name.clone()).chain((2..).map(|number| format!("{name}_{number}")));
            let name = names.find(|name| taken.insert(name.clone())).unwrap_or_default().into();
            let (column, dictionary) = match array {
                Array::Numbers(numbers) => (numbers.with_name(name).into_column(), None),
                Array::Codes(codes, dictionary) => (codes.with_name(name).into_column(), Some(dictionary)),
            };
            (column, Metadata { unit, role, dictionary })
        };
        let (columns, metadata) = columns.into_iter().map(split).unzip();
        Self { frame: DataFrame::new(height, columns).expect("the columns have the table's height"), metadata }
    }

    /// Puts the tables one under another, matching their columns by name. Units and roles are dropped.
    pub fn stack<'t>(tables: impl IntoIterator<Item = &'t Self> + Clone) -> Self {
        // A column that is dictionary-encoded in any of the tables gets one dictionary for all of them.
        let mut dictionaries: IndexMap<String, Option<Vec<Option<Value>>>> = IndexMap::new();
        for column in tables.clone().into_iter().flat_map(Self::columns) {
            let is_encoded = !column.holds_numbers();
            let dictionary = dictionaries.entry(column.name).or_default();
            *dictionary = dictionary.take().or(is_encoded.then(Vec::new));
        }
        let mut recode = |mut column: Column| {
            if let Some(merged) = &mut dictionaries[&column.name] {
                if column.holds_numbers() {
                    column = Column::values(&column.name, column.cells().map(|cell| cell.to_value()));
                }
                if let Array::Codes(codes, dictionary) = &mut column.array {
                    let offset = merged.len() as u32;
                    *codes = codes.apply_values(|code| code + offset);
                    merged.extend_from_slice(dictionary);
                }
            }
            column
        };
        let recoded = |table: &Self| Self::new(table.height(), table.columns().into_iter().map(&mut recode)).frame;
        let frames: Vec<DataFrame> = tables.into_iter().map(recoded).collect();
        if frames.is_empty() {
            return Self::default();
        }
        let mut frame = concat_df_diagonal(&frames).expect("columns of one name have one type");
        frame.rechunk_mut();
        let metadata = |merged: Option<_>| Metadata { unit: None, role: Role::Plain, dictionary: merged.map(Arc::new) };
        Self { frame, metadata: dictionaries.into_values().map(metadata).collect() }
    }

    pub fn height(&self) -> usize {
        self.frame.height()
    }

    /// The columns share the table's data. Fetch them once, outside any loop over rows.
    pub fn columns(&self) -> Vec<Column> {
        (0..self.metadata.len()).map(|index| self.column_at(index)).collect()
    }

    pub fn column(&self, name: &str) -> Option<Column> {
        self.frame.get_column_index(name).map(|index| self.column_at(index))
    }

    fn column_at(&self, index: usize) -> Column {
        let (column, Metadata { unit, role, dictionary }) = (&self.frame[index], self.metadata[index].clone());
        let array = match dictionary {
            Some(dictionary) => column.u32().map(|codes| Array::Codes(codes.clone(), dictionary)),
            None => column.f64().cloned().map(Array::Numbers),
        };
        Column { name: column.name().to_string(), unit, role, array: array.expect("the metadata matches the frame") }
    }

    pub fn set_role(&mut self, index: usize, role: Role) {
        self.metadata[index].role = role;
    }

    /// The table after `edit` has added, removed or changed columns.
    #[must_use]
    pub fn edit_columns(self, edit: impl FnOnce(&mut Vec<Column>)) -> Self {
        let mut columns = self.columns();
        edit(&mut columns);
        Self::new(self.height(), columns)
    }

    /// Calls `edit` on every value that isn't a measured number, with the name of its column.
    pub fn edit_values(&mut self, edit: impl Fn(&str, &mut Value)) {
        for (column, metadata) in self.frame.columns().iter().zip(&mut self.metadata) {
            let values = metadata.dictionary.iter_mut().flat_map(Arc::make_mut).flatten();
            values.for_each(|value| edit(column.name(), value));
        }
    }

    /// The table with only the given rows, in that order.
    #[must_use]
    pub fn take(self, rows: &[u32]) -> Self {
        // `DataFrame::take` would run unoptimised code. Dropping the frame first frees each column once it is copied.
        let columns = self.columns();
        drop(self);
        Self::new(rows.len(), columns.into_iter().map(|column| column.take(rows)))
    }

    /// The table with at most its first `height` rows.
    #[must_use]
    pub fn head(self, height: usize) -> Self {
        Self { frame: self.frame.head(Some(height.min(self.height()))), ..self }
    }
}
