//! Plans `count(*), count(DISTINCT x)` as a grouping by `x`, and then a sum.
//!
//! Left alone, the distinct values are gathered in sets that one thread merges and that cannot spill. DataFusion has a
//! rule like this one, but it passes over any query with a plain `count` or a `FILTER`.

use datafusion::common::Result;
use datafusion::common::tree_node::Transformed;
use datafusion::functions_aggregate::expr_fn::{count, max, min, sum};
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::{Aggregate, Expr, LogicalPlan, LogicalPlanBuilder};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};
use datafusion::prelude::{cast, ident, lit, when};

#[derive(Debug)]
pub(super) struct CountByGrouping;

/// What one aggregate of the query becomes.
enum Part {
    Distinct(Expr),
    /// An aggregate that is computed for each distinct value, and the function that combines those results.
    Partial(Expr, fn(Expr) -> Expr),
    Count(Expr),
}

impl OptimizerRule for CountByGrouping {
    fn name(&self) -> &str {
        "count_by_grouping"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::TopDown)
    }

    fn rewrite(&self, plan: LogicalPlan, _: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        let LogicalPlan::Aggregate(aggregate) = &plan else { return Ok(Transformed::no(plan)) };
        let parts = aggregate.aggr_expr.iter().map(Part::of);
        let parts: Vec<Part> = parts.collect::<Option<_>>().unwrap_or_default();
        let mut counted = parts.iter().filter_map(|part| if let Part::Distinct(of) = part { Some(of) } else { None });
        let has_sets = aggregate.group_expr.iter().any(|key| matches!(key, Expr::GroupingSet(_)));
        match counted.next() {
            Some(first) if !has_sets && counted.all(|other| other == first) => {
                in_two_steps(aggregate, first, &parts).map(Transformed::yes)
            }
            _ => Ok(Transformed::no(plan)),
        }
    }
}

impl Part {
    fn of(aggregate: &Expr) -> Option<Self> {
        let call = aggregate.clone().unalias_nested().data;
        let Expr::AggregateFunction(AggregateFunction { func, params }) = &call else { return None };
        match (func.name(), params.distinct, params.args.as_slice()) {
            ("count", true, [of]) if params.filter.is_none() && !of.is_volatile() => Some(Self::Distinct(of.clone())),
            ("count", false, _) => Some(Self::Count(call)),
            ("sum", false, _) => Some(Self::Partial(call, sum)),
            ("min", false, _) => Some(Self::Partial(call, min)),
            ("max", false, _) => Some(Self::Partial(call, max)),
            _ => None,
        }
    }
}

/// Between the steps, each column is named after its place in the result.
fn in_two_steps(aggregate: &Aggregate, counted: &Expr, parts: &[Part]) -> Result<LogicalPlan> {
    let (name, keys) = (|place: usize| format!("__step_{place}"), aggregate.group_expr.len());
    let value = name(keys + parts.len());
    let (mut firsts, mut seconds) = (Vec::new(), Vec::new());
    let mut results: Vec<Expr> = (0..keys).map(|place| ident(name(place))).collect();
    for (part, name) in parts.iter().zip((keys..).map(name)) {
        let (first, second, result) = match part {
            Part::Distinct(_) => (None, count(ident(&value)), ident(&name)),
            Part::Partial(call, combine) => (Some(call), combine(ident(&name)), ident(&name)),
            Part::Count(call) => (Some(call), sum(ident(&name)), or_zero(ident(&name))?),
        };
        firsts.extend(first.map(|first| first.clone().alias(&name)));
        seconds.push(second.alias(name));
        results.push(result);
    }

    let first_keys =
        aggregate.group_expr.iter().enumerate().map(|(place, key)| key.clone().unalias().alias(name(place)));
    let first_keys = first_keys.chain([counted.clone().alias(&value)]).collect();
    let first = LogicalPlan::Aggregate(Aggregate::try_new(aggregate.input.clone(), first_keys, firsts)?);
    let second = LogicalPlan::Aggregate(Aggregate::try_new(first.into(), results[..keys].to_vec(), seconds)?);
    // A sum of sums of decimals has more digits than the query's own.
    let columns = results.into_iter().zip(aggregate.schema.iter()).map(|(result, (table, field))| {
        cast(result, field.data_type().clone()).alias_qualified(table.cloned(), field.name())
    });
    LogicalPlanBuilder::from(second).project(columns)?.build()
}

/// Over no rows, a count is 0 but a sum is null.
fn or_zero(sum: Expr) -> Result<Expr> {
    when(sum.clone().is_not_null(), sum).otherwise(lit(0_i64))
}
