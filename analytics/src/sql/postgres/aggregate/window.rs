//! `OVER`.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, Result, internal_err, plan_err};
use datafusion::logical_expr::expr::{
    AggregateFunction, AggregateFunctionParams, WindowFunction, WindowFunctionParams,
};
use datafusion::logical_expr::{Expr, LogicalPlan, Window, WindowFrameUnits, WindowFunctionDefinition};
use datafusion::prelude::ident;

use super::builtin_calls::{BuiltinCalls, Clauses, position_or_push};
use super::functions;
use crate::sql::postgres::coercion::{exactly, unify};
use crate::sql::postgres::projection::{project, with_columns};
use crate::sql::postgres::typed::Typed;

pub fn window(input: Arc<LogicalPlan>, calls: Vec<Expr>, declared: &DFSchema) -> Result<LogicalPlan> {
    let mut builtins = BuiltinCalls::new(input.schema());
    let passed = declared.fields().len() - calls.len();
    let mut results: Vec<Expr> = input.schema().columns().into_iter().take(passed).map(Expr::Column).collect();
    for call in calls {
        let Expr::WindowFunction(call) = call else { return internal_err!("{call} is not a window function") };
        results.push(window_function(&mut builtins, *call)?.expr);
    }
    let (calls, input) = with_plain_operands(builtins.named(), input.clone())?;
    project(LogicalPlan::Window(Window::try_new(calls, input)?), results, declared)
}

/// Has the input work out the calls' keys and arguments. DataFusion's optimiser breaks a window step in which an
/// expression occurs twice.
fn with_plain_operands(calls: Vec<Expr>, input: Arc<LogicalPlan>) -> Result<(Vec<Expr>, Arc<LogicalPlan>)> {
    let mut operands = Vec::new();
    let mut as_column = |operand: Expr| match operand {
        Expr::Column(_) => operand,
        _ => ident(format!("__operand_{}", position_or_push(&mut operands, operand))),
    };
    let mut plain = |call: Expr| match call {
        Expr::WindowFunction(mut call) => {
            // The offset of `lag`, the separator of `string_agg` and the like must stay constants.
            let constants_from = usize::from(matches!(call.fun, WindowFunctionDefinition::AggregateUDF(_)));
            let WindowFunctionParams { args, partition_by, order_by, filter, .. } = &mut call.params;
            let arguments = args
                .iter_mut()
                .enumerate()
                .filter(|(index, it)| *index < constants_from || it.any_column_refs())
                .map(|(_, argument)| argument);
            let keys = partition_by.iter_mut().chain(order_by.iter_mut().map(|key| &mut key.expr));
            for operand in arguments.chain(keys).chain(filter.as_deref_mut()) {
                *operand = as_column(std::mem::take(operand));
            }
            Ok(Transformed::yes(Expr::WindowFunction(call)))
        }
        other => Ok(Transformed::no(other)),
    };
    let calls = calls.into_iter().map(|call| Ok(call.map_children(&mut plain)?.data)).collect::<Result<_>>()?;
    let added = operands.into_iter().enumerate().map(|(index, operand)| operand.alias(format!("__operand_{index}")));
    Ok((calls, with_columns(input, added)?.into()))
}

fn window_function(builtins: &mut BuiltinCalls, WindowFunction { fun, mut params }: WindowFunction) -> Result<Typed> {
    params.partition_by = builtins.comparable_all(params.partition_by)?;
    params.order_by = builtins.order(params.order_by)?;
    // A frame's edge that overflows the key's type takes in the nulls.
    if let [key] = &mut params.order_by[..]
        && params.window_frame.units == WindowFrameUnits::Range
        && let narrow @ Typed { data_type: DataType::Int16 | DataType::Int32, .. } =
            Typed::of(key.expr.clone(), builtins.schema)?
    {
        key.expr = narrow.cast_by_arrow(&DataType::Int64).expr;
    }
    if let WindowFunctionDefinition::AggregateUDF(func) = fun {
        let (args, filter) = (params.args.clone(), params.filter.clone());
        let aggregate =
            AggregateFunctionParams { args, filter, distinct: params.distinct, ..Clauses::default().aggregate };
        return functions::aggregate(builtins, AggregateFunction { func, params: aggregate }, Some(params));
    }
    if let ("lag" | "lead", [value, _, default]) = (fun.name(), &mut params.args[..]) {
        let pair = unify(Typed::all([value.clone(), default.clone()], builtins.schema)?)?;
        [*value, *default] = exactly(pair).map(|it| it.expr);
    }
    if params.args.get(1).and_then(Expr::as_literal).is_some_and(|offset| offset.is_null()) {
        return plan_err!("the offset of {} cannot be null", fun.name());
    }
    let is_integer = fun.name() == "ntile";
    let result = builtins.add(WindowFunction { fun, params }.into())?.normalized()?;
    Ok(if is_integer { result.cast_by_arrow(&DataType::Int32) } else { result })
}
