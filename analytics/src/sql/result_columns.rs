//! Gives a result's columns names and types that every reader takes, and shows their values as text.

use std::collections::HashSet;

use arrow::array::{Array, StringArray};
use arrow::datatypes::DataType;
use arrow::error::ArrowError;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, LogicalPlan, cast};
use datafusion::prelude::DataFrame;
use datafusion_functions_json::JSON_UNION_DATA_TYPE;
use datafusion_functions_json::functions::json_union_to_text;

/// Gives each column a name of its own, as JSON and Parquet need, and a type that old readers of Arrow know.
pub(super) fn with_portable_columns(rows: DataFrame) -> Result<DataFrame> {
    if matches!(rows.logical_plan(), LogicalPlan::Explain(_) | LogicalPlan::Analyze(_)) {
        return Ok(rows);
    }
    let mut taken = HashSet::new();
    let columns = rows.schema().iter().map(|(table, field)| {
        let mut name = field.name().clone();
        for copy in 2.. {
            if taken.insert(name.clone()) {
                break;
            }
            name = format!("{}_{copy}", field.name());
        }
        simplify(Expr::from((table, field)), field.data_type()).alias(name)
    });
    let columns: Vec<Expr> = columns.collect();
    rows.select(columns)
}

fn simplify(column: Expr, data_type: &DataType) -> Expr {
    match data_type {
        DataType::Utf8View => cast(column, DataType::Utf8),
        DataType::BinaryView => cast(column, DataType::Binary),
        DataType::Dictionary(_, values) => simplify(cast(column, *values.clone()), values),
        json if *json == *JSON_UNION_DATA_TYPE => cast(json_union_to_text(column), DataType::Utf8),
        _ => column,
    }
}

/// Each value as a person reads it, through `present`. Nulls stay null.
pub(super) fn as_text(column: &dyn Array, present: impl Fn(String) -> String) -> Result<StringArray, ArrowError> {
    let formatter = ArrayFormatter::try_new(column, &FormatOptions::default().with_null("NULL"))?;
    let nulls = column.logical_nulls();
    let text = |row| match nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
        true => Ok(None),
        false => formatter.value(row).try_to_string().map(|text| Some(present(text))),
    };
    (0..column.len()).map(text).collect()
}
