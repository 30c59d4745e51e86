//! Builds projections: steps that rename, convert or add columns.

use std::sync::Arc;

use datafusion::common::{Column, DFSchema, Result};
use datafusion::logical_expr::{Aggregate, Expr, LogicalPlan, Projection};

use super::typed::Typed;

/// The columns of `input`, and then `added`.
pub(super) fn with_columns(input: Arc<LogicalPlan>, added: impl IntoIterator<Item = Expr>) -> Result<LogicalPlan> {
    let columns = input.schema().columns().into_iter().map(Expr::Column).chain(added).collect();
    Ok(LogicalPlan::Projection(Projection::try_new(columns, input)?))
}

/// Selects `values` under the names that `schema` has.
pub(super) fn project(
    input: LogicalPlan,
    values: impl IntoIterator<Item = Expr>,
    schema: &DFSchema,
) -> Result<LogicalPlan> {
    let columns = named(values, schema);
    if columns.iter().map(Expr::try_as_col).eq(input.schema().columns().iter().map(Some)) {
        return Ok(input);
    }
    Ok(LogicalPlan::Projection(Projection::try_new(columns, input.into())?))
}

/// Passes each column through `change`, with its position.
pub(super) fn map_columns(input: LogicalPlan, change: impl Fn(usize, Typed) -> Result<Typed>) -> Result<LogicalPlan> {
    let schema = input.schema().clone();
    let columns =
        Typed::columns(&schema).into_iter().enumerate().map(|(index, column)| Ok(change(index, column)?.expr));
    project(input, columns.collect::<Result<Vec<_>>>()?, &schema)
}

pub(super) fn named(values: impl IntoIterator<Item = Expr>, schema: &DFSchema) -> Vec<Expr> {
    let name = |(value, column): (Expr, Column)| match value.try_as_col() == Some(&column) {
        true => value,
        false => value.alias_qualified(column.relation, column.name),
    };
    // No query can name the column that tells grouping sets apart.
    let columns = schema.columns().into_iter().filter(|column| column.name != Aggregate::INTERNAL_GROUPING_ID);
    values.into_iter().zip(columns).map(name).collect()
}
