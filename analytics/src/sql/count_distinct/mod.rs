//! Plans `count(DISTINCT x)` as a step of its own, whose partial counts the grouping then adds up.
//!
//! Left alone, DataFusion gathers the values in hash sets that one thread merges and that cannot spill. This file
//! rewrites the plan, `node` is the step in it, `exec` runs the step, and `pair_set` holds the values.

mod exec;
mod node;
mod pair_set;

use std::sync::Arc;

use arrow::row::{RowConverter, SortField};
use datafusion::common::Result;
use datafusion::common::tree_node::Transformed;
use datafusion::functions_aggregate::expr_fn::sum;
use datafusion::logical_expr::expr::{AggregateFunction, AggregateFunctionParams};
use datafusion::logical_expr::{Aggregate, Expr, ExprSchemable, Extension, LogicalPlan, LogicalPlanBuilder};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};
use datafusion::prelude::{ident, lit, when};

use self::node::CountDistinct;
pub(super) use self::node::CountDistinctPlanner;

#[derive(Debug)]
pub(super) struct CountDistinctFirst;

impl OptimizerRule for CountDistinctFirst {
    fn name(&self) -> &str {
        "count_distinct_first"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::TopDown)
    }

    fn rewrite(&self, plan: LogicalPlan, _: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        let LogicalPlan::Aggregate(aggregate) = &plan else { return Ok(Transformed::no(plan)) };
        let calls = aggregate.aggr_expr.iter().map(|call| match call.clone().unalias_nested().data {
            Expr::AggregateFunction(call) => Some(call),
            _ => None,
        });
        let calls: Vec<AggregateFunction> = calls.collect::<Option<_>>().unwrap_or_default();
        let counted: Vec<&Expr> = calls.iter().filter_map(counted_value).collect();
        let is_encodable = |expr: &Expr| {
            !matches!(expr, Expr::GroupingSet(_))
                && (expr.get_type(aggregate.input.schema()))
                    .is_ok_and(|data_type| RowConverter::supports_fields(&[SortField::new(data_type)]))
        };
        if counted.is_empty() || !aggregate.group_expr.iter().chain(counted).all(is_encodable) {
            return Ok(Transformed::no(plan));
        }
        with_counting_steps(aggregate, calls).map(Transformed::yes)
    }
}

fn counted_value(call: &AggregateFunction) -> Option<&Expr> {
    match (call.func.name(), call.params.args.as_slice()) {
        ("count", [value]) if call.params.distinct => Some(value),
        _ => None,
    }
}

fn with_counting_steps(aggregate: &Aggregate, calls: Vec<AggregateFunction>) -> Result<LogicalPlan> {
    let mut inputs = Inputs::default();
    let keys: Vec<Expr> = aggregate.group_expr.iter().map(|key| inputs.push(key.clone().unalias())).collect();
    let (mut counted, mut new_calls, mut results) = (Vec::new(), Vec::new(), keys.clone());
    for (place, call) in calls.into_iter().enumerate() {
        let name = format!("__result_{place}");
        if let Some(value) = counted_value(&call).cloned() {
            let wanted = call.params.filter.map_or(Ok(value.clone()), |filter| when(*filter, value).end())?;
            counted.push(inputs.exprs.len());
            new_calls.push(sum(inputs.push(wanted)).alias(&name));
            results.push(or_zero(ident(name))?);
        } else {
            let params = inputs.of_input_rows_only(call.params);
            new_calls.push(Expr::AggregateFunction(AggregateFunction { params, ..call }).alias(&name));
            results.push(ident(name));
        }
    }

    let mut rows = LogicalPlanBuilder::from(aggregate.input.clone()).project(inputs.named())?.build()?;
    for value in counted {
        rows = LogicalPlan::Extension(Extension { node: Arc::new(CountDistinct::new(rows, keys.len(), value)?) });
    }
    let grouped = LogicalPlan::Aggregate(Aggregate::try_new(rows.into(), keys, new_calls)?);
    let results = results.into_iter().zip(aggregate.schema.iter());
    let results = results.map(|(result, (table, field))| result.alias_qualified(table.cloned(), field.name()));
    LogicalPlanBuilder::from(grouped).project(results)?.build()
}

/// What is worked out ahead of the counting steps, since it could fail on the rows of nulls that they add.
#[derive(Default)]
struct Inputs {
    exprs: Vec<Expr>,
    /// The places of those that several calls may read.
    shared: Vec<usize>,
}

impl Inputs {
    fn name(place: usize) -> String {
        format!("__input_{place}")
    }

    fn named(self) -> Vec<Expr> {
        self.exprs.into_iter().enumerate().map(|(place, expr)| expr.alias(Self::name(place))).collect()
    }

    /// Returns a new column that holds `expr`.
    fn push(&mut self, expr: Expr) -> Expr {
        self.exprs.push(expr);
        ident(Self::name(self.exprs.len() - 1))
    }

    fn share(&mut self, expr: Expr) -> Expr {
        if let Some(&place) = self.shared.iter().find(|&&place| self.exprs[place] == expr && !expr.is_volatile()) {
            return ident(Self::name(place));
        }
        self.shared.push(self.exprs.len());
        self.push(expr)
    }

    /// The filter's column is null in the added rows, so the call passes over them.
    fn of_input_rows_only(&mut self, call: AggregateFunctionParams) -> AggregateFunctionParams {
        let filter = self.share(call.filter.map_or(lit(true), |filter| *filter));
        // A percentile's fraction and a separator must stay constants.
        let mut read = |expr: Expr| if matches!(expr, Expr::Literal(..)) { expr } else { self.share(expr) };
        AggregateFunctionParams {
            args: call.args.into_iter().map(&mut read).collect(),
            order_by: call.order_by.iter().map(|key| key.with_expr(read(key.expr.clone()))).collect(),
            filter: Some(filter.into()),
            ..call
        }
    }
}

/// Over no rows, a count is 0 but a sum is null.
fn or_zero(sum: Expr) -> Result<Expr> {
    when(sum.clone().is_not_null(), sum).otherwise(lit(0_i64))
}
