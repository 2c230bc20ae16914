//! SQL and Parquet, which need each column in a native Polars type.

use indexmap::IndexMap;
use polars::prelude::{
    self as pl, BooleanChunked, DataFrame, DataType, Float64Chunked, Int64Chunked, IntoColumn, IntoLazy,
    NewChunkedArray, PolarsError, PolarsResult, StringChunked,
};
use polars::sql::SQLContext;
use serde_json::json;

use super::column::{Array, Cell, Column};
use super::frame::DataTable;
use super::sql::rewrite;
use crate::model::{Error, Result, Value};

pub fn internal_error(error: PolarsError) -> Error {
    Error::machine(format!("can't build the table: {error}"))
}

/// Gives a column the first of these types that fits all its values: boolean, integer, float and text.
fn decode(column: &Column) -> pl::Column {
    let name = column.name.as_str().into();
    let values = || column.cells().map(Cell::as_value);
    let all = |test: fn(&Value) -> bool| values().flatten().next().is_some() && values().flatten().all(test);
    if let Array::Numbers(numbers) = &column.array {
        numbers.clone().into_column()
    } else if all(|value| matches!(value, Value::Bool(_))) {
        BooleanChunked::from_iter_options(name, values().map(|value| Some(*value? == Value::Bool(true)))).into_column()
    } else if all(|value| matches!(value, Value::Int(_))) {
        let integers = values().map(|value| if let Some(Value::Int(integer)) = value { Some(*integer) } else { None });
        Int64Chunked::from_iter_options(name, integers).into_column()
    } else if all(|value| value.as_f64().is_some_and(|number| number.is_nan() || value.matches(&Value::Float(number))))
    {
        let numbers = values().map(|value| value?.as_f64().filter(|number| !number.is_nan()));
        Float64Chunked::from_iter_options(name, numbers).into_column()
    } else {
        StringChunked::from_iter_options(name, values().map(|value| value.map(Value::to_string))).into_column()
    }
}

fn with_distinct_text(table: &DataTable) -> DataTable {
    DataTable::new(table.height(), table.columns().into_iter().map(Column::with_distinct_text))
}

fn to_frame(table: &DataTable) -> Result<DataFrame> {
    DataFrame::new(table.height(), table.columns().iter().map(decode).collect()).map_err(internal_error)
}

/// Converts a column of a query's result. Types such as dates and lists become text.
fn encode(column: &pl::Column) -> PolarsResult<Column> {
    let name = column.name().as_str();
    Ok(match column.dtype() {
        DataType::Boolean => Column::values(name, column.bool()?.iter()),
        DataType::String => Column::values(name, column.str()?.iter()),
        dtype if dtype.is_integer() => {
            // An integer beyond 64 bits becomes text, which keeps every digit.
            let exact = |wide: i128| i64::try_from(wide).map_or_else(|_| Value::from(wide.to_string()), Value::Int);
            Column::values(name, column.cast(&DataType::Int128)?.i128()?.iter().map(|wide| wide.map(exact)))
        }
        dtype if dtype.is_numeric() => Column::numbers(name, column.cast(&DataType::Float64)?.f64()?.iter()),
        _ => {
            let text = |row| column.get(row).map(|value| (!value.is_null()).then(|| value.to_string()));
            Column::values(name, (0..column.len()).map(text).collect::<PolarsResult<Vec<_>>>()?)
        }
    })
}

/// Runs an SQL query over named tables. Tables with the same name, which come from several runs, are stacked.
pub fn query(sql: &str, tables: &[(&str, DataTable)]) -> Result<DataTable> {
    // Text is quoted within each run, so that a value is spelled the same whichever other runs are queried with it.
    let mut by_name: IndexMap<&str, Vec<DataTable>> = IndexMap::new();
    tables.iter().for_each(|(name, table)| by_name.entry(name).or_default().push(with_distinct_text(table)));
    let mut context = SQLContext::new();
    for (name, parts) in by_name {
        let frame = if let [only] = &parts[..] { to_frame(only) } else { to_frame(&DataTable::stack(&parts)) };
        context.register(name, frame?.lazy());
    }
    let names = tables.iter().flat_map(|(_, table)| table.columns()).map(|column| column.name).collect();
    let mut execute = || {
        let frame = context.execute(&rewrite(sql, &names))?.collect()?;
        let columns = frame.columns().iter().map(encode).collect::<PolarsResult<Vec<_>>>()?;
        PolarsResult::Ok(DataTable::new(frame.height(), columns))
    };
    execute().map_err(|error| {
        let text = error.to_string();
        let cause = text.split("\n\n").next().unwrap_or_default();
        // For two results of one name, Polars goes on to advise a method of its own, which SQL doesn't have.
        let (cause, help) = if text.contains(".alias(\"new_name\")") {
            let cause = cause.split(". It's possible").next().unwrap_or_default();
            (cause, "name each result with AS, as in `min(time) as least, max(time) as most`")
        } else if sql.to_lowercase().replace(' ', "").contains("orderbycount(") {
            (cause, "give the count a name with AS, and order by that name")
        } else {
            (cause, "the tables are `points` and `samples`")
        };
        Error::input(format!("the query failed: {cause}")).help(help)
    })
}

/// The file's metadata has the columns' units twice: under `units`, and where pandas reads a frame's `attrs` from.
pub fn to_parquet(table: &DataTable) -> Result<Vec<u8>> {
    let units: IndexMap<String, String> =
        table.columns().into_iter().filter_map(|column| Some((column.name, column.unit?))).collect();
    let metadata = [("units", json!(units)), ("PANDAS_ATTRS", json!({ "units": units }))];
    let metadata = metadata.map(|(key, value)| (key.to_owned(), value.to_string()));
    let mut bytes = Vec::new();
    pl::ParquetWriter::new(&mut bytes)
        .with_compression(pl::ParquetCompression::Snappy)
        .with_key_value_metadata(Some(pl::KeyValueMetadata::from_static(metadata.into())))
        .finish(&mut to_frame(&with_distinct_text(table))?)
        .map_err(internal_error)?;
    Ok(bytes)
}
