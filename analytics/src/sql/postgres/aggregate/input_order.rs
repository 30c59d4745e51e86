//! `array_agg` and `string_agg` with no order of their own follow a subquery's `ORDER BY`, which DataFusion would drop.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::logical_expr::{Expr, LogicalPlan, SortExpr};
use datafusion::prelude::ident;

use crate::sql::postgres::projection::with_columns;

/// Gives such calls that order, and returns an input that has its keys as columns.
pub(super) fn pass_on(input: Arc<LogicalPlan>, calls: &mut [Expr]) -> Result<Arc<LogicalPlan>> {
    let unordered = calls.iter_mut().filter_map(|call| match call {
        Expr::AggregateFunction(call) if matches!(call.func.name(), "array_agg" | "string_agg") => {
            Some(&mut call.params)
        }
        _ => None,
    });
    let unordered: Vec<_> = unordered.filter(|call| call.order_by.is_empty() && !call.distinct).collect();
    if unordered.is_empty() {
        return Ok(input);
    }
    let Some((input, keys)) = with_keys(&input)? else { return Ok(input) };
    unordered.into_iter().for_each(|call| call.order_by = keys.clone());
    Ok(input.into())
}

/// `None` if the rows have no order.
fn with_keys(step: &LogicalPlan) -> Result<Option<(LogicalPlan, Vec<SortExpr>)>> {
    let name = |index: usize| format!("__order_{index}");
    let (rows, keys) = match step {
        LogicalPlan::Sort(sort) => {
            let added = sort.expr.iter().enumerate().map(|(index, key)| key.expr.clone().alias(name(index)));
            (with_columns(step.clone().into(), added)?, sort.expr.clone())
        }
        LogicalPlan::Projection(_) | LogicalPlan::SubqueryAlias(_) | LogicalPlan::Filter(_) | LogicalPlan::Limit(_) => {
            let Some((input, keys)) = with_keys(step.inputs()[0])? else { return Ok(None) };
            let mut exprs = step.expressions();
            if matches!(step, LogicalPlan::Projection(_)) {
                exprs.extend(keys.iter().map(|key| key.expr.clone()));
            }
            (step.with_new_exprs(exprs, vec![input])?, keys)
        }
        _ => return Ok(None),
    };
    let column = |index| {
        rows.schema().columns_with_unqualified_name(&name(index)).pop().map_or(ident(name(index)), Expr::Column)
    };
    let keys = keys.iter().enumerate().map(|(index, key)| key.with_expr(column(index))).collect();
    Ok(Some((rows, keys)))
}
