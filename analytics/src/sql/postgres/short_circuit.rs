//! Short-circuit evaluation, as in `b <> 0 AND a / b > 1`. DataFusion works out both conditions for every row.
//!
//! This comes after the optimiser, which must see the conditions apart in order to skip files and to find joins' keys.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Result, ScalarValue};
use datafusion::execution::context::QueryPlanner;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::{conjunction, split_conjunction, split_conjunction_owned};
use datafusion::logical_expr::{
    BinaryExpr, Expr, Filter, LogicalPlan, Operator, TableProviderFilterPushDown, binary_expr, case,
};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::prelude::lit;

use super::correlation;
use super::kernel::can_fail;

#[derive(Debug)]
pub(super) struct ShortCircuitPlanner(pub Arc<dyn QueryPlanner + Send + Sync>);

#[async_trait]
impl QueryPlanner for ShortCircuitPlanner {
    async fn create_physical_plan(&self, plan: &LogicalPlan, session: &dyn Session) -> Result<Arc<dyn ExecutionPlan>> {
        let guarded = plan.clone().transform_up_with_subqueries(|step| match step {
            // The optimiser could not turn this correlated subquery into a join.
            _ if step.contains_outer_reference() => correlation::refuse(),
            LogicalPlan::Filter(Filter { predicate, mut input, .. }) if can_fail(&predicate) => {
                if let LogicalPlan::TableScan(scan) = Arc::make_mut(&mut input) {
                    let unsafe_parts = split_conjunction(&predicate).into_iter().filter(|part| can_fail(part));
                    scan.filters.extend(unsafe_parts.cloned().filter_map(safe_part));
                }
                Ok(Transformed::yes(LogicalPlan::Filter(Filter::try_new(guard_filter(predicate)?, input)?)))
            }
            // A scan evaluates each filter unguarded. Unless it applies them exactly, a filter node above repeats them.
            LogicalPlan::TableScan(mut scan) if scan.filters.iter().any(can_fail) => {
                let support = scan.source.supports_filters_pushdown(&scan.filters.iter().collect::<Vec<_>>())?;
                let mut is_promised = support.into_iter().map(|it| it == TableProviderFilterPushDown::Exact);
                scan.filters.retain(|filter| is_promised.next() == Some(true) || !can_fail(filter));
                Ok(Transformed::yes(LogicalPlan::TableScan(scan)))
            }
            LogicalPlan::Projection(_) | LogicalPlan::Aggregate(_) | LogicalPlan::Join(_) => {
                let names = NamePreserver::new(&step);
                step.map_expressions(|expr| {
                    let name = names.save(&expr);
                    Ok(short_circuit(expr)?.update_data(|guarded| name.restore(guarded)))
                })
            }
            other => Ok(Transformed::no(other)),
        })?;
        self.0.create_physical_plan(&guarded.data, session).await
    }
}

/// For a scan to skip files by: a condition that cannot fail, and that holds wherever `filter` does.
fn safe_part(filter: Expr) -> Option<Expr> {
    match filter {
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::And, right }) => {
            conjunction([*left, *right].into_iter().filter_map(safe_part))
        }
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Or, right }) => {
            Some(safe_part(*left)?.or(safe_part(*right)?))
        }
        other => (!can_fail(&other) && !other.is_volatile()).then_some(other),
    }
}

/// The conditions that cannot fail come first, and also stay where the scan can use them.
fn guard_filter(predicate: Expr) -> Result<Expr> {
    let is_late = |condition: &Expr| can_fail(condition) || condition.is_volatile();
    let (late, early): (Vec<_>, Vec<_>) = split_conjunction_owned(predicate).into_iter().partition(is_late);
    let all = early.iter().cloned().chain(late).map(Expr::is_true);
    let guarded = short_circuit(conjunction(all).unwrap_or(lit(true)))?.data;
    Ok(early.into_iter().rfold(guarded, |rest, condition| condition.and(rest)))
}

/// Works out the right side of each `AND` and `OR` only for the rows that the left side leaves open.
fn short_circuit(expr: Expr) -> Result<Transformed<Expr>> {
    expr.transform_up(|node| match node {
        Expr::BinaryExpr(BinaryExpr { left, op: op @ (Operator::And | Operator::Or), right }) if can_fail(&right) => {
            let decisive = op == Operator::Or;
            // Either form repeats one side. Repeating the smaller keeps nested conditions from doubling at each level.
            Ok(Transformed::yes(if size(&left)? < size(&right)? {
                case(*left.clone()).when(lit(decisive), lit(decisive)).otherwise(binary_expr(*left, op, *right))?
            } else {
                let if_unknown = binary_expr(*right.clone(), op, lit(ScalarValue::Boolean(None)));
                case(*left).when(lit(decisive), lit(decisive)).when(lit(!decisive), *right).otherwise(if_unknown)?
            }))
        }
        other => Ok(Transformed::no(other)),
    })
}

fn size(expr: &Expr) -> Result<usize> {
    let mut nodes = 0;
    expr.apply(|_| {
        nodes += 1;
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(nodes)
}
