//! Rewrites what DataFusion's parser misreads, and what its planner would ignore or get wrong. Anything that it
//! ignores and we cannot rewrite is refused.

mod aliases;
mod clauses;
mod expressions;
mod names;
mod tables;
mod using;
mod volatility;

use std::convert::Infallible;
use std::ops::ControlFlow;

use datafusion::common::{DataFusionError, Result};
use datafusion::execution::SessionState;

use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{self, Expr, Ident, Query, Select, TableFactor, VisitMut, VisitorMut};
use datafusion::sql::sqlparser::dialect::PostgreSqlDialect;
use datafusion::sql::sqlparser::parser::Parser;

pub(super) use self::aliases::{InputFirst, SET_ASIDE};
pub(super) use self::names::NAMED_CAST;
pub(crate) use self::volatility::unrepeatable_function;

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

struct Rewriter<'a> {
    state: &'a SessionState,
    subqueries: usize,
    /// How many queries are open.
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
        stop_on_error(
            clauses::rewrite(query, self.depth == 0, self.state)
                .and_then(|()| volatility::check_random_tables(query, self.state)),
        )
    }
}

fn stop_on_error(result: Result<()>) -> ControlFlow<DataFusionError> {
    result.err().map_or(ControlFlow::Continue(()), ControlFlow::Break)
}

/// The expression that `sql` spells, with `arguments` in place of `$1`, `$2` and so on.
fn template<const N: usize>(sql: &str, arguments: [&Expr; N]) -> Expr {
    let parsed = Parser::new(&PostgreSqlDialect {}).try_with_sql(sql).and_then(|mut parser| parser.parse_expr());
    let mut expr = parsed.expect("a template is valid SQL");
    each_expr(&mut expr, |node| {
        if let Expr::Value(ast::ValueWithSpan { value: ast::Value::Placeholder(name), .. }) = node {
            let number: usize = name[1..].parse().expect("a template's placeholders are numbered");
            *node = Expr::Nested(arguments[number - 1].clone().into());
        }
    });
    Expr::Nested(expr.into())
}

/// From the leaves up.
fn each_expr(within: &mut impl VisitMut, mut visit: impl FnMut(&mut Expr)) {
    let ControlFlow::<Infallible>::Continue(()) = ast::visit_expressions_mut(within, |expr| {
        visit(expr);
        ControlFlow::Continue(())
    });
}

fn normalized(name: &Ident) -> String {
    if name.quote_style.is_some() { name.value.clone() } else { name.value.to_ascii_lowercase() }
}

fn function_name(call: &ast::Function) -> String {
    call.name.0.last().and_then(|part| part.as_ident()).map(normalized).unwrap_or_default()
}
