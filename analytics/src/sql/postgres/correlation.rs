//! Correlated subqueries, which name the query around them. DataFusion's joins are right only for some shapes.

use std::sync::Arc;

use datafusion::common::tree_node::TreeNode;
use datafusion::common::{Result, plan_err};
use datafusion::logical_expr::utils::{conjunction, split_conjunction, split_conjunction_owned};
use datafusion::logical_expr::{BinaryExpr, Distinct, Expr, Filter, Join, JoinType, LogicalPlan, Operator};
use datafusion::prelude::ident;

use super::projection::{project, with_columns};

/// DataFusion lifts `inner = outer` past an aggregate only if `inner` is a column, so this adds it to the input.
pub(super) fn filter(input: Arc<LogicalPlan>, condition: Expr, key_name: impl Fn() -> String) -> Result<LogicalPlan> {
    let (schema, mut keys) = (input.schema().clone(), Vec::new());
    let mut parts = split_conjunction_owned(condition);
    for part in parts.iter_mut().filter(|part| part.contains_outer()) {
        let Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) = part else { continue };
        let (inner, outer) = if left.contains_outer() { (right, left) } else { (left, right) };
        if !inner.contains_outer() && !outer.any_column_refs() && inner.try_as_col().is_none() {
            let name = key_name();
            keys.push(std::mem::replace(&mut **inner, ident(&name)).alias(name));
        }
    }
    let input = if keys.is_empty() { input } else { with_columns(input, keys)?.into() };
    let filter = Filter::try_new(conjunction(parts).expect("a condition has a part"), input)?;
    project(LogicalPlan::Filter(filter), schema.columns().into_iter().map(Expr::Column), &schema)
}

pub(super) fn of_lateral_join(join: &Join) -> Option<Arc<LogicalPlan>> {
    let right = if let LogicalPlan::SubqueryAlias(named) = &*join.right { &named.input } else { &join.right };
    if let LogicalPlan::Subquery(lateral) = &**right { Some(lateral.subquery.clone()) } else { None }
}

pub(super) fn check_lateral(lateral: Arc<LogicalPlan>) -> Result<()> {
    let is_loose = |part: &&Expr| match part {
        Expr::BinaryExpr(it) if it.op == Operator::Eq && it.left.any_column_refs() != it.right.any_column_refs() => {
            false
        }
        other => other.contains_outer(),
    };
    let matches_loosely = |step: &LogicalPlan| {
        Ok(matches!(step, LogicalPlan::Filter(it) if split_conjunction(&it.predicate).iter().any(is_loose)))
    };
    let merges_rows = |step: &LogicalPlan| {
        Ok(matches!(step, LogicalPlan::Distinct(_) | LogicalPlan::Aggregate(_)) && is_correlated(step))
    };
    if lateral.exists(merges_rows)? && lateral.exists(matches_loosely)? {
        refuse()
    } else {
        check_shape(&lateral, true)
    }
}

pub(super) fn refuse<T>() -> Result<T> {
    plan_err!(
        "this correlated subquery is not supported. One may name the query just outside it in its WHERE, and have no \
         window function or OFFSET; one that gives a value must match by `=`. Write a JOIN or a window function, \
         or move unnest(…) from FROM into SELECT"
    )
}

pub(super) fn is_correlated(plan: &LogicalPlan) -> bool {
    !plan.all_out_ref_exprs().is_empty()
}

/// DataFusion pulls correlated conditions up into a join, which is correct only through the plan nodes allowed here.
/// It handles an aggregate over no rows correctly only at the top of a scalar subquery.
pub(super) fn check_shape(step: &LogicalPlan, may_total: bool) -> Result<()> {
    if !is_correlated(step) {
        return Ok(());
    }
    match step {
        LogicalPlan::Filter(filter) => check_shape(&filter.input, false),
        _ if step.contains_outer_reference() => refuse(),
        LogicalPlan::Projection(projection) => check_shape(&projection.input, may_total),
        LogicalPlan::Distinct(Distinct::All(input)) => check_shape(input, false),
        LogicalPlan::Aggregate(it) if it.group_expr.iter().any(|key| matches!(key, Expr::GroupingSet(_))) => refuse(),
        LogicalPlan::Aggregate(it) if may_total || !it.group_expr.is_empty() => check_shape(&it.input, false),
        LogicalPlan::Join(join) if join.join_type == JoinType::Inner => {
            check_shape(&join.left, false).and(check_shape(&join.right, false))
        }
        _ => refuse(),
    }
}
