//! Functions that can give another value next time, such as `random()` and `now()`.

use std::convert::Infallible;
use std::ops::ControlFlow;

use datafusion::common::{Result, plan_err};
use datafusion::execution::SessionState;
use datafusion::logical_expr::Volatility;
use datafusion::sql::sqlparser::ast::{self, Expr, Query, Visit};

use super::nodes::{function_name, normalized};
use super::walk::find_in_exprs;

/// DataFusion runs a `WITH` query again for each reference, so each would see a different random sample.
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

pub fn first_function(within: &impl Visit, state: &SessionState, is_wanted: fn(Volatility) -> bool) -> Option<String> {
    let volatility = |call: &_| Some(state.scalar_functions().get(&function_name(call))?.signature().volatility);
    find_in_exprs(within, |expr| match expr {
        Expr::Function(call) if volatility(call).is_some_and(is_wanted) => Some(function_name(call)),
        _ => None,
    })
}
