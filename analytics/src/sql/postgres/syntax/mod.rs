//! Rewrites what DataFusion's parser misreads, and what its planner would ignore or get wrong. Anything that it
//! ignores and we cannot rewrite is refused.

mod aliases;
mod clauses;
mod expressions;
mod names;
mod nodes;
mod tables;
mod using;
mod volatility;
mod walk;

use std::ops::ControlFlow;

use datafusion::common::{DataFusionError, Result};
use datafusion::execution::SessionState;
use datafusion::logical_expr::Volatility;
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{Expr, Query, Select, TableFactor, VisitMut, VisitorMut};

pub(super) use self::aliases::{InputFirst, SET_ASIDE};
pub(super) use self::names::NAMED_CAST;
pub(crate) use self::nodes::{column_name, function_name, normalized, template, template_of};
pub(crate) use self::walk::try_each_expr;

pub(super) fn rewrite(statement: &mut Statement, state: &SessionState) -> Result<()> {
    match statement {
        Statement::Explain(explain) => rewrite(&mut explain.statement, state),
        Statement::Statement(statement) => {
            let walked = VisitMut::visit(&mut **statement, &mut Rewriter { state, subqueries: 0, depth: 0 });
            walked.break_value().map_or(Ok(()), Err)
        }
        _ => Ok(()),
    }
}

/// The first function that a statement names or implies whose value can change, such as `now()`.
pub(crate) fn unrepeatable_function(statement: &Statement, state: &SessionState) -> Result<Option<String>> {
    let mut statement = statement.clone();
    rewrite(&mut statement, state)?;
    let Statement::Statement(statement) = statement else { return Ok(None) };
    Ok(volatility::first_function(&statement, state, |it| it != Volatility::Immutable))
}

struct Rewriter<'a> {
    state: &'a SessionState,
    subqueries: usize,
    /// How many queries enclose the node being visited.
    depth: usize,
}

impl VisitorMut for Rewriter<'_> {
    type Break = DataFusionError;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Self::Break> {
        self.depth += 1;
        clauses::start_recursion_exactly(query);
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Self::Break> {
        names::name_columns(select);
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Self::Break> {
        stop_on_error(expressions::rewrite(expr, self.state))
    }

    fn post_visit_table_factor(&mut self, table: &mut TableFactor) -> ControlFlow<Self::Break> {
        stop_on_error(tables::rewrite(table, &mut self.subqueries))
    }

    fn post_visit_query(&mut self, query: &mut Query) -> ControlFlow<Self::Break> {
        self.depth -= 1;
        stop_on_error(clauses::rewrite(query, self.depth == 0, self.state))?;
        stop_on_error(volatility::check_random_tables(query, self.state))
    }
}

fn stop_on_error(result: Result<()>) -> ControlFlow<DataFusionError> {
    result.err().map_or(ControlFlow::Continue(()), ControlFlow::Break)
}
