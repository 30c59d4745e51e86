//! A query's clauses, once the expressions and tables in them have been rewritten.

use datafusion::common::{Result, plan_err};
use datafusion::execution::SessionState;
use datafusion::sql::sqlparser::ast::{
    self, Expr, GroupByExpr, LimitClause, NamedWindowExpr, Query, Select, SelectItem, SetExpr, SetQuantifier, Value,
    ValueWithSpan, WindowSpec, WindowType,
};

use super::nodes::{function_name, normalized, template};
use super::walk::{each_expr, try_each_expr};
use super::{aliases, names, using};

pub(super) fn rewrite(query: &mut Query, is_outermost: bool, state: &SessionState) -> Result<()> {
    let mut keys = match &mut query.order_by {
        Some(ast::OrderBy { kind: ast::OrderByKind::Expressions(keys), .. }) => {
            keys.iter_mut().map(|key| &mut key.expr).collect()
        }
        _ => Vec::new(),
    };
    rewrite_body(&mut query.body, &mut keys, state)?;
    if let (SetExpr::Select(select), true) = (&mut *query.body, is_outermost) {
        aliases::set_aside(select, &mut keys, state);
    }
    rewrite_fetch(query)
}

/// Runs before any other rewrite. A recursive query's columns keep the types that DataFusion gives its first term,
/// and those must not be doubles where the query wrote `0.1`.
pub(super) fn start_recursion_exactly(query: &mut Query) {
    for table in query.with.iter_mut().filter(|with| with.recursive).flat_map(|with| &mut with.cte_tables) {
        let SetExpr::SetOperation { left, .. } = &mut *table.query.body else { continue };
        each_expr(left, |expr| {
            if matches!(expr, Expr::Value(ValueWithSpan { value: Value::Number(digits, _), .. }) if digits.contains('.'))
            {
                *expr = template("CAST($1 AS NUMERIC)", [expr]);
            }
        });
    }
}

fn rewrite_body(body: &mut SetExpr, order: &mut [&mut Expr], state: &SessionState) -> Result<()> {
    match body {
        SetExpr::SetOperation { left, right, set_quantifier, .. } => {
            rewrite_body(left, &mut [], state)?;
            rewrite_body(right, &mut [], state)?;
            if let (SetExpr::Select(select), SetQuantifier::All | SetQuantifier::Distinct | SetQuantifier::None) =
                (&mut **right, set_quantifier)
            {
                names::number_columns(select);
            }
            Ok(())
        }
        SetExpr::Select(select) => {
            let (GroupByExpr::All(modifiers) | GroupByExpr::Expressions(_, modifiers)) = &select.group_by;
            if !modifiers.is_empty()
                || select.prewhere.is_some()
                || !select.connect_by.is_empty()
                || select.exclude.is_some()
            {
                return plan_err!(
                    "this SELECT has a clause that PostgreSQL does not: use WHERE, ROLLUP (…) or WITH RECURSIVE"
                );
            }
            names::respell_order(select, order);
            series_as_rows(select);
            inherit_windows(select, order)?;
            using::rewrite(select, order)?;
            aliases::prefer_inputs(select, order, state);
            Ok(())
        }
        _ => Ok(()),
    }
}

fn rewrite_fetch(query: &mut Query) -> Result<()> {
    let Some(fetch) = query.fetch.take() else { return Ok(()) };
    let offset = match query.limit_clause.take() {
        _ if fetch.with_ties || fetch.percent => {
            return plan_err!("FETCH takes only a number of rows: for ties, filter on rank()");
        }
        None => None,
        Some(LimitClause::LimitOffset { limit: None, offset, .. }) => offset,
        Some(_) => return plan_err!("a query has LIMIT or FETCH, not both"),
    };
    let limit = Some(fetch.quantity.unwrap_or_else(|| template("1", [])));
    query.limit_clause = Some(LimitClause::LimitOffset { limit, offset, limit_by: Vec::new() });
    Ok(())
}

/// `generate_series` in `SELECT` gives rows, where DataFusion would select one array.
fn series_as_rows(select: &mut Select) {
    fn as_rows(expr: &mut Expr) {
        match expr {
            Expr::Cast { expr, .. } | Expr::Nested(expr) => as_rows(expr),
            Expr::Function(call) if function_name(call) == "generate_series" => *expr = template("unnest($1)", [expr]),
            _ => {}
        }
    }

    for item in &mut select.projection {
        if let SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } = item {
            as_rows(expr);
        }
    }
}

/// DataFusion drops the `w` of `OVER (w ORDER BY x)`.
fn inherit_windows(select: &mut Select, order: &mut [&mut Expr]) -> Result<()> {
    let mut defined: Vec<(String, WindowSpec)> = Vec::new();
    let inherit = |window: &mut WindowSpec, defined: &[(String, WindowSpec)]| {
        let Some(name) = window.window_name.take().map(|name| normalized(&name)) else { return Ok(()) };
        let Some((_, base)) = defined.iter().find(|(known, _)| *known == name) else {
            return plan_err!("there is no window `{name}`");
        };
        window.partition_by.splice(..0, base.partition_by.clone());
        window.order_by.splice(..0, base.order_by.clone());
        window.window_frame = window.window_frame.take().or(base.window_frame.clone());
        Ok(())
    };
    for ast::NamedWindowDefinition(name, window) in &mut select.named_window {
        if let NamedWindowExpr::WindowSpec(window) = window {
            inherit(window, &defined)?;
            defined.push((normalized(name), window.clone()));
        }
    }
    let in_call = |expr: &mut Expr| match expr {
        Expr::Function(ast::Function { over: Some(WindowType::WindowSpec(window)), .. }) => inherit(window, &defined),
        _ => Ok(()),
    };
    try_each_expr(select, in_call)?;
    order.iter_mut().try_for_each(|key| try_each_expr(*key, in_call))
}
