//! The bridge to Polars.

use polars::prelude::{self as pl, DataFrame, DataType, IntoLazy, NamedFrom, PolarsError, Series, col};
use polars::sql::SQLContext;

use super::{Cell, Column, Table};
use crate::model::{Error, Result, Value};

/// What [`aggregate`] gives for each metric, in this order.
pub const AGGREGATES: [&str; 4] = ["mean", "stdev", "min", "max"];

fn internal(error: PolarsError) -> Error {
    Error::machine(format!("can't build the table: {error}"))
}

/// For each metric, its [`AGGREGATES`] for each of `groups` groups. `group` has the group of each reading.
pub fn aggregate(groups: usize, group: Vec<u32>, metrics: Vec<Vec<f64>>) -> Result<Vec<[Vec<Option<f64>>; 4]>> {
    let count = metrics.len();
    let mut keys = Series::new("group".into(), group);
    keys.set_sorted_flag(polars::series::IsSorted::Ascending);
    let mut columns = vec![pl::Column::from(keys)];
    let mut expressions = Vec::new();
    for (index, readings) in metrics.into_iter().enumerate() {
        let name = index.to_string();
        columns.push(numbers_to_series(&name, readings).into());
        let all = [col(&name).mean(), col(&name).std(1), col(&name).min(), col(&name).max()];
        expressions.extend(
            all.into_iter().zip(AGGREGATES).map(|(expression, suffix)| expression.alias(format!("{name}_{suffix}"))),
        );
    }
    let summarise = || {
        let frame = DataFrame::new_infer_height(columns)?.lazy().group_by([col("group")]).agg(expressions).collect()?;
        let places: Vec<u32> = frame.column("group")?.u32()?.into_no_null_iter().collect();
        let mut summaries = vec![std::array::from_fn(|_| vec![None; groups]); count];
        for (column, spread) in frame.columns()[1..].iter().zip(summaries.iter_mut().flatten()) {
            places.iter().zip(column.f64()?.iter()).for_each(|(place, value)| spread[*place as usize] = value);
        }
        Ok(summaries)
    };
    summarise().map_err(internal)
}

fn numbers_to_series(name: &str, numbers: Vec<f64>) -> Series {
    if numbers.iter().any(|number| number.is_nan()) {
        return Series::new(
            name.into(),
            numbers.into_iter().map(|number| (!number.is_nan()).then_some(number)).collect::<Vec<_>>(),
        );
    }
    Series::new(name.into(), numbers)
}

fn to_series(column: &Column, height: usize) -> Series {
    let cells = || (0..height).map(|row| column.cell(row));
    let values = || cells().map(|cell| if let Cell::Value(value) = cell { Some(value) } else { None });
    let all = |test: fn(&Value) -> bool| values().flatten().next().is_some() && values().flatten().all(test);
    let name = column.name.as_str().into();
    if all(|value| matches!(value, Value::Bool(_))) {
        Series::new(name, values().map(|value| value.map(|value| *value == Value::Bool(true))).collect::<Vec<_>>())
    } else if all(|value| matches!(value, Value::Int(_))) {
        Series::new(
            name,
            values()
                .map(|value| if let Some(Value::Int(whole)) = value { Some(*whole) } else { None })
                .collect::<Vec<_>>(),
        )
    } else if column.holds_numbers() || all(|value| value.as_f64().is_some()) {
        numbers_to_series(&column.name, cells().map(|cell| cell.as_f64().unwrap_or(f64::NAN)).collect())
    } else {
        Series::new(name, values().map(|value| value.map(Value::to_string)).collect::<Vec<_>>())
    }
}

fn to_frame(table: &Table) -> Result<DataFrame> {
    DataFrame::new(table.height, table.columns.iter().map(|column| to_series(column, table.height).into()).collect())
        .map_err(internal)
}

fn from_column(column: &pl::Column) -> Result<Column, PolarsError> {
    let name = column.name().as_str();
    Ok(match column.dtype() {
        DataType::Boolean => Column::values(name, column.bool()?.iter().map(|flag| flag.map(Value::Bool))),
        DataType::String => Column::values(name, column.str()?.iter()),
        kind if kind.is_integer() => {
            Column::values(name, column.cast(&DataType::Int64)?.i64()?.iter().map(|whole| whole.map(Value::Int)))
        }
        kind if kind.is_numeric() => Column::numbers(name, column.cast(&DataType::Float64)?.f64()?.iter()),
        _ => {
            let text =
                |row| column.get(row).map(|value| (!value.is_null()).then(|| Value::from(value.to_string().as_str())));
            Column::values(name, (0..column.len()).map(text).collect::<Result<Vec<_>, _>>()?)
        }
    })
}

/// Answers SQL over named tables. Tables of one name, from several runs, are stacked.
pub fn query(sql: &str, tables: &[(&str, Table)]) -> Result<Table> {
    let mut context = SQLContext::new();
    for name in tables.iter().map(|(name, _)| *name).collect::<indexmap::IndexSet<_>>() {
        let parts: Vec<&Table> = tables.iter().filter(|(known, _)| *known == name).map(|(_, table)| table).collect();
        let frame = if let [only] = parts.as_slice() { to_frame(only) } else { to_frame(&Table::stack(&parts)) };
        context.register(name, frame?.lazy());
    }
    let mut answer = || -> Result<Table, PolarsError> {
        let frame = context.execute(sql)?.collect()?;
        Ok(Table {
            height: frame.height(),
            columns: frame.columns().iter().map(from_column).collect::<Result<_, _>>()?,
        })
    };
    answer().map_err(|error| {
        let text = error.to_string();
        Error::input(format!("the query failed: {}", text.split("\n\n").next().unwrap_or_default()))
            .help("the tables are `points` and `samples`")
    })
}

pub fn to_parquet(table: &Table) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    pl::ParquetWriter::new(&mut bytes)
        .with_compression(pl::ParquetCompression::Snappy)
        .finish(&mut to_frame(table)?)
        .map_err(internal)?;
    Ok(bytes)
}
