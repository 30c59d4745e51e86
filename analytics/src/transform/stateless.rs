//! Proves that a query treats each row of its topic alone, and makes it say which row each result came from.
//!
//! Only then is a table the same however the topic was cut into batches. Lookups are whole in every batch, so anything
//! may be done to them.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{JoinType, Result, plan_err};
use datafusion::datasource::empty::EmptyTable;
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::expr_rewriter::normalize_col;
use datafusion::logical_expr::{Expr, Join, LogicalPlan, LogicalPlanBuilder, Projection, Union, ident};

use super::PLACE;
use crate::delta::DATE;

/// The index in its batch of the row that a result came from. No query can name it by accident.
pub(super) const SOURCE_ROW: &str = "spillway source row";

/// Rewrites `plan` to read the topic as `traced`, which ends with [`SOURCE_ROW`], and to give that as its last column.
pub(super) fn trace_rows(plan: LogicalPlan, topic: &str, traced: &SchemaRef) -> Result<LogicalPlan> {
    if !reads(&plan, topic)? {
        return Ok(plan);
    }
    check_step(&plan, topic)?;
    match plan.map_children(|input| trace_rows(input, topic, traced).map(Transformed::yes))?.data {
        LogicalPlan::TableScan(scan) => {
            let source = provider_as_source(Arc::new(EmptyTable::new(traced.clone())));
            LogicalPlanBuilder::scan(scan.table_name, source, None)?.build()
        }
        LogicalPlan::Projection(Projection { mut expr, input, .. }) => {
            // Qualified with its table, or the optimiser treats it as a second column when it shares subexpressions.
            expr.push(normalize_col(ident(SOURCE_ROW), &input)?);
            Ok(LogicalPlan::Projection(Projection::try_new(expr, input)?))
        }
        LogicalPlan::Union(union) => Ok(LogicalPlan::Union(Union::try_new_with_loose_types(union.inputs)?)),
        other => other.recompute_schema(),
    }
}

pub(super) fn is_scan_of(plan: &LogicalPlan, topic: &str) -> bool {
    matches!(plan, LogicalPlan::TableScan(scan) if scan.table_name.table() == topic)
}

fn reads(plan: &LogicalPlan, topic: &str) -> Result<bool> {
    let stop_at_topic = |step: &LogicalPlan| {
        Ok(if is_scan_of(step, topic) { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
    };
    Ok(plan.apply_with_subqueries(stop_at_topic)? == TreeNodeRecursion::Stop)
}

/// Checks one step that the topic's rows pass through.
fn check_step(step: &LogicalPlan, topic: &str) -> Result<()> {
    step.apply_subqueries(|subquery| match reads(subquery, topic)? {
        true => keeps_state(&format!("a subquery on `{topic}`")),
        false => Ok(TreeNodeRecursion::Continue),
    })?;
    match step {
        LogicalPlan::TableScan(_) | LogicalPlan::Filter(_) | LogicalPlan::SubqueryAlias(_) | LogicalPlan::Unnest(_) => {
            Ok(())
        }
        LogicalPlan::Projection(projection) => projection.expr.iter().try_for_each(check_name),
        LogicalPlan::Join(join) => check_join(join, topic),
        LogicalPlan::Union(union) => union.inputs.iter().try_for_each(|branch| match reads(branch, topic)? {
            true => Ok(()),
            false => {
                plan_err!("every branch of a UNION ALL must read `{topic}`, or its rows would repeat in each batch")
            }
        }),
        LogicalPlan::Aggregate(_) => keeps_state("an aggregate"),
        LogicalPlan::Window(_) => keeps_state("a window function"),
        LogicalPlan::Limit(_) => keeps_state("LIMIT or OFFSET"),
        LogicalPlan::Sort(_) => keeps_state("ORDER BY"),
        LogicalPlan::Distinct(_) => keeps_state("DISTINCT, or UNION without ALL,"),
        LogicalPlan::RecursiveQuery(_) => keeps_state("a recursive query"),
        _ => plan_err!("a flow is one SELECT"),
    }
}

fn check_join(join: &Join, topic: &str) -> Result<()> {
    use JoinType::*;
    match (reads(&join.left, topic)?, reads(&join.right, topic)?, join.join_type) {
        (true, true, _) => keeps_state(&format!("a join of `{topic}` with itself")),
        (true, _, Inner | Left | LeftSemi | LeftAnti | LeftMark) | (_, true, Inner | Right | RightSemi | RightAnti) => {
            Ok(())
        }
        _ => keeps_state(&format!("a join that keeps a lookup's rows by whether `{topic}` matches them")),
    }
}

fn check_name(selected: &Expr) -> Result<()> {
    match selected {
        Expr::Alias(alias) if PLACE.contains(&alias.name.as_str()) => match alias.expr.as_ref() {
            Expr::Column(column) if column.name == alias.name => Ok(()),
            _ => plan_err!("`{}` is each row's place in the log: give this column another name", alias.name),
        },
        Expr::Alias(alias) if alias.name == DATE && !is_of_arrival(&alias.expr) => {
            plan_err!("`{DATE}` partitions the table, so it must be a DATE of arrival: give this column another name")
        }
        _ => Ok(()),
    }
}

/// Whether `value` depends only on the arrival time, so that no producer can create partitions at will.
fn is_of_arrival(value: &Expr) -> bool {
    value.column_refs().iter().all(|column| [DATE, "received_at"].contains(&column.name.as_str()))
}

fn keeps_state<T>(what: &str) -> Result<T> {
    plan_err!("{what} keeps state across rows, and a flow sees one batch at a time: do this when you query its table")
}
