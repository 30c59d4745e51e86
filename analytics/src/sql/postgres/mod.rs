//! Makes DataFusion give PostgreSQL's answer, or refuse and say what to write instead.
//!
//! A query is corrected in four steps: `syntax` rewrites what the parser made, DataFusion plans that, `plan` puts
//! PostgreSQL's types, operators and functions into the plan, and `short_circuit` orders the optimised conditions.
//! `stream-workers/tests/workers/postgres/corrections.sql` has queries for each correction, and its test fails once
//! DataFusion answers them rightly without us.

mod aggregate;
mod arithmetic;
mod cast;
mod coercion;
mod comparison;
mod correlation;
mod expression;
mod functions;
mod keep_order;
mod kernel;
mod logic;
mod placeholders;
mod plan;
mod projection;
mod pushdown;
mod result_types;
mod scope;
mod series;
mod set_operation;
mod short_circuit;
mod subquery;
mod syntax;
mod typed;
mod unique_keys;
pub(crate) mod values;

use std::sync::Arc;

use datafusion::error::Result;
use datafusion::execution::{FunctionRegistry, SessionState, SessionStateBuilder};
use datafusion::logical_expr::LogicalPlan;
use datafusion::prelude::SessionConfig;
use datafusion::sql::parser::Statement;

pub(crate) use self::cast::{double_text, numeric_text, real_text};
pub(crate) use self::syntax::{
    column_name, function_name, normalized, template, template_of, try_each_expr, unrepeatable_function,
};
pub(crate) use self::values::decimal::QUOTIENT_SCALE;

/// Turns off what gives wrong answers. Sessions that plan no user's SQL need this too.
pub(crate) fn without_faulty_rules(config: SessionConfig) -> SessionConfig {
    // After a file of nulls, this rule skips files that hold the `min` or `max`.
    config.set_bool("datafusion.optimizer.enable_aggregate_dynamic_filter_pushdown", false)
}

/// A session for [`plan`].
pub(super) fn session(state: SessionState) -> Result<SessionState> {
    let config = without_faulty_rules(state.config().clone())
        .set_bool("datafusion.sql_parser.enable_ident_normalization", true)
        // The generic dialect reads `a->>'b' = 'c'` as `a->>('b' = 'c')`.
        .set_str("datafusion.sql_parser.dialect", "postgresql")
        .set_str("datafusion.execution.time_zone", "UTC")
        // The schema check fails a query when DataFusion's two plans disagree on whether a CASE can be null.
        .set_bool("datafusion.execution.skip_physical_aggregate_schema_check", true);
    let planner = Arc::new(short_circuit::ShortCircuitPlanner(state.query_planner().clone()));
    let mut rules = pushdown::only_where_safe(state.physical_optimizers());
    // The last rule checks the plan.
    rules.insert(rules.len() - 1, Arc::new(keep_order::KeepOrder));
    let builder = SessionStateBuilder::new_from_existing(state).with_config(config);
    let mut state = builder.with_query_planner(planner).with_physical_optimizer_rules(rules).build();
    datafusion_functions_json::register_all(&mut state)?;
    placeholders::register(&mut state)?;
    state.register_relation_planner(Arc::new(series::Series))?;
    state.register_expr_planner(Arc::new(syntax::InputFirst))?;
    Ok(state)
}

/// DataFusion's own plan, which must not be run before [`plan`] has corrected it.
pub(crate) async fn uncorrected_plan(state: &SessionState, mut statement: Statement) -> Result<LogicalPlan> {
    syntax::rewrite(&mut statement, state)?;
    state.statement_to_plan(statement).await
}

pub(crate) async fn plan(state: &SessionState, statement: Statement) -> Result<LogicalPlan> {
    let declared = uncorrected_plan(state, statement).await?;
    let corrected = plan::correct(declared.clone(), &scope::Scope::outermost(plan::correct))?;
    result_types::with_declared_types(corrected, declared, state.config_options())
}

#[cfg(test)]
mod tests;
