//! The calls of DataFusion's own aggregates and window functions that one step needs.

use std::sync::Arc;

use datafusion::common::{DFSchema, Result, internal_err};
use datafusion::logical_expr::expr::{
    AggregateFunction, AggregateFunctionParams, WindowFunction, WindowFunctionParams,
};
use datafusion::logical_expr::{AggregateUDF, Expr, SortExpr};
use datafusion::prelude::ident;

use super::sliding_window;
use crate::sql::postgres::coercion::coerce;
use crate::sql::postgres::comparison::{comparable, without_repeats};
use crate::sql::postgres::typed::Typed;
use crate::sql::postgres::unique_keys;

/// A call's `DISTINCT`, `FILTER`, `ORDER BY` and `OVER`.
#[derive(Clone)]
pub(super) struct Clauses {
    pub aggregate: AggregateFunctionParams,
    pub over: Option<WindowFunctionParams>,
}

impl Default for Clauses {
    fn default() -> Self {
        let aggregate = AggregateFunctionParams {
            args: Vec::new(),
            distinct: false,
            filter: None,
            order_by: Vec::new(),
            null_treatment: None,
        };
        Self { aggregate, over: None }
    }
}

impl Clauses {
    pub fn unordered(mut self) -> Self {
        self.aggregate.order_by.clear();
        self
    }

    /// These clauses, limited to rows where `value` is not null. For a function that ignores order.
    pub fn without_nulls(&self, value: &Typed) -> Self {
        let mut call = self.clone();
        let conditions = call.aggregate.filter.take().map(|filter| *filter);
        call.aggregate.filter = Some(conditions.into_iter().fold(value.expr.clone().is_not_null(), Expr::and).into());
        call
    }
}

/// DataFusion's calls that a step's results are made from.
pub(super) struct BuiltinCalls<'a> {
    pub schema: &'a DFSchema,
    calls: Vec<Expr>,
}

impl<'a> BuiltinCalls<'a> {
    pub fn new(schema: &'a DFSchema) -> Self {
        Self { schema, calls: Vec::new() }
    }

    fn name(index: usize) -> String {
        format!("__part_{index}")
    }

    pub fn named(&self) -> Vec<Expr> {
        self.calls.iter().enumerate().map(|(index, call)| call.clone().alias(Self::name(index))).collect()
    }

    /// Returns the column that will hold the call's result.
    pub fn add(&mut self, call: Expr) -> Result<Typed> {
        let Typed { expr: call, data_type } = Typed::of(coerce(call, self.schema)?, self.schema)?;
        Ok(Typed { expr: ident(Self::name(position_or_push(&mut self.calls, call))), data_type })
    }

    pub fn call(&mut self, func: Arc<AggregateUDF>, arguments: Vec<Typed>, call: &Clauses) -> Result<Typed> {
        let retracts_exactly = matches!(func.name(), "count" | "sum" | "min" | "max")
            && !call.aggregate.distinct
            && !arguments.iter().any(|it| it.kind().is_float());
        let args = arguments.into_iter().map(|it| it.expr).collect();
        let params = AggregateFunctionParams { args, ..call.aggregate.clone() };
        let aggregate = Expr::AggregateFunction(AggregateFunction { func, params });
        let Some(over) = &call.over else { return self.add(aggregate) };
        let Expr::AggregateFunction(AggregateFunction { func, params }) = coerce(aggregate, self.schema)? else {
            return internal_err!("coercion keeps an aggregate");
        };
        let func = if retracts_exactly { func } else { sliding_window::recomputed(func) };
        let params = WindowFunctionParams { args: params.args, filter: params.filter, ..over.clone() };
        self.add(WindowFunction { fun: func.into(), params }.into())
    }

    pub fn comparable(&self, value: Expr) -> Result<Expr> {
        Ok(unique_keys::protect(comparable(Typed::of(value, self.schema)?), self.schema).expr)
    }

    pub fn comparable_all(&self, values: Vec<Expr>) -> Result<Vec<Expr>> {
        values.into_iter().map(|value| self.comparable(value)).collect()
    }

    pub fn order(&self, keys: Vec<SortExpr>) -> Result<Vec<SortExpr>> {
        without_repeats(keys).iter().map(|key| Ok(key.with_expr(self.comparable(key.expr.clone())?))).collect()
    }
}

pub(super) fn position_or_push(known: &mut Vec<Expr>, expr: Expr) -> usize {
    known.iter().position(|it| *it == expr).unwrap_or_else(|| {
        known.push(expr);
        known.len() - 1
    })
}
