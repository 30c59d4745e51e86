//! `GROUP BY`.

use std::sync::Arc;

use datafusion::common::{DFSchema, Result, internal_err, plan_err};
use datafusion::functions_aggregate::first_last::first_value_udaf;
use datafusion::functions_aggregate::min_max::min_udaf;
use datafusion::logical_expr::utils::grouping_set_to_exprlist;
use datafusion::logical_expr::{Aggregate, Expr, GroupingSet, LogicalPlan, when};

use super::builtin_calls::{BuiltinCalls, Clauses};
use super::functions::{aggregate, extreme};
use super::input_order;
use crate::sql::postgres::comparison::holds;
use crate::sql::postgres::projection::project;
use crate::sql::postgres::typed::{Kind, Typed};

/// Groups `input`, and names the results as `declared` does.
pub fn group(
    input: Arc<LogicalPlan>,
    keys: Vec<Expr>,
    mut calls: Vec<Expr>,
    declared: &DFSchema,
) -> Result<LogicalPlan> {
    let input = input_order::pass_on(input, &mut calls)?;
    let mut builtins = BuiltinCalls::new(input.schema());
    let calls = calls.into_iter().map(|call| match call {
        Expr::AggregateFunction(call) => aggregate(&mut builtins, call, None),
        other => internal_err!("{other} is not an aggregate"),
    });
    let calls = calls.collect::<Result<Vec<_>>>()?;

    let written = Typed::all(distinct_keys(&keys)?, input.schema())?;
    let keys = keys.into_iter().map(|key| grouping_key(&builtins, key)).collect::<Result<Vec<_>>>()?;
    let compared = distinct_keys(&keys)?;
    let has_sets = keys.iter().any(|key| matches!(key, Expr::GroupingSet(_)));
    let keys = if has_sets { keys } else { compared.clone() };
    // Intervals are grouped by length, and one of each group represents it.
    let examples = written.iter().map(|key| match key.kind() {
        Kind::Interval => extreme(&mut builtins, min_udaf(), key.clone(), &Clauses::default()).map(Some),
        _ if holds(&key.data_type, |kind| kind == Kind::Interval) => {
            builtins.call(first_value_udaf(), vec![key.clone()], &Clauses::default()).map(Some)
        }
        _ => Ok(None),
    });
    let examples = examples.collect::<Result<Vec<_>>>()?;

    let grouped = LogicalPlan::Aggregate(Aggregate::try_new(input.clone(), keys, builtins.named())?);
    let columns = Typed::columns(grouped.schema());
    let mut results = Vec::new();
    for (key, example) in written.into_iter().zip(examples) {
        let wanted = builtins.comparable(key.expr.clone())?;
        let column = columns[compared.iter().position(|it| *it == wanted).expect("each key is grouped by")].clone();
        results.push(match example {
            Some(example) => when(column.expr.is_not_null(), example.expr).end()?,
            None => column.cast_by_arrow(&key.data_type).expr,
        });
    }

    results.extend(calls.into_iter().map(|call| call.expr));
    if results.len() + usize::from(has_sets) != declared.fields().len() {
        return plan_err!("GROUP BY has one key twice, in two forms: leave one out");
    }
    project(grouped, results, declared)
}

fn distinct_keys(keys: &[Expr]) -> Result<Vec<Expr>> {
    Ok(grouping_set_to_exprlist(keys)?.into_iter().cloned().collect())
}

fn grouping_key(builtins: &BuiltinCalls, key: Expr) -> Result<Expr> {
    let Expr::GroupingSet(sets) = key else { return builtins.comparable(key) };
    Ok(Expr::GroupingSet(match sets {
        GroupingSet::Rollup(keys) => GroupingSet::Rollup(builtins.comparable_all(keys)?),
        GroupingSet::Cube(keys) => GroupingSet::Cube(builtins.comparable_all(keys)?),
        GroupingSet::GroupingSets(sets) => GroupingSet::GroupingSets(
            sets.into_iter().map(|keys| builtins.comparable_all(keys)).collect::<Result<_>>()?,
        ),
    }))
}
