//! Functions that can give another value next time, such as `random()` and `now()`.

use std::convert::Infallible;
use std::ops::ControlFlow;

use datafusion::common::{Result, plan_err};
use datafusion::execution::SessionState;
use datafusion::logical_expr::Volatility;
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{self, Expr, Query, Visit};

use super::{function_name, normalized, rewrite};

/// The first that a statement names or implies.
pub(crate) fn unrepeatable_function(statement: &Statement, state: &SessionState) -> Result<Option<String>> {
    let mut statement = statement.clone();
    rewrite(&mut statement, state)?;
    let Statement::Statement(statement) = statement else { return Ok(None) };
    Ok(first_function(&statement, state, |volatility| volatility != Volatility::Immutable))
}

/// DataFusion runs a `WITH` query again for each mention, so a sample would be another each time.
pub(super) fn check_random_tables(query: &Query, state: &SessionState) -> Result<()> {
    let mut random: Vec<String> = Vec::new();
    for table in query.with.iter().flat_map(|with| &with.cte_tables) {
        let name = normalized(&table.alias.name);
        let draws = first_function(&table.query, state, |it| it == Volatility::Volatile).is_some();
        if draws || random.iter().any(|drawn| mentions(&table.query, drawn) > 0) {
            if mentions(query, &name) > 1 {
                return plan_err!("`{name}` draws at random, so it can be named only once: sample by md5(id) instead");
            }
            random.push(name);
        }
    }
    Ok(())
}

fn mentions(query: &Query, table: &str) -> usize {
    let mut count = 0;
    let ControlFlow::<Infallible>::Continue(()) = ast::visit_relations(query, |name| {
        count +=
            usize::from(matches!(&name.0[..], [only] if only.as_ident().is_some_and(|it| normalized(it) == table)));
        ControlFlow::Continue(())
    });
    count
}

fn first_function(within: &impl Visit, state: &SessionState, is_wanted: fn(Volatility) -> bool) -> Option<String> {
    let found = ast::visit_expressions(within, |expr| match expr {
        Expr::Function(call)
            if state
                .scalar_functions()
                .get(&function_name(call))
                .is_some_and(|it| is_wanted(it.signature().volatility)) =>
        {
            ControlFlow::Break(function_name(call))
        }
        _ => ControlFlow::Continue(()),
    });
    found.break_value()
}
