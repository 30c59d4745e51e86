//! Rewrites what DataFusion's parser misreads, and what its planner would ignore or get wrong. Anything that it
//! ignores and we cannot rewrite is refused.

mod aliases;
mod expressions;
mod names;
mod tables;
mod using;

use std::convert::Infallible;
use std::ops::ControlFlow;

use datafusion::common::{DataFusionError, Result, plan_err};
use datafusion::execution::SessionState;
use datafusion::logical_expr::Volatility;
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{
    self, Expr, GroupByExpr, Ident, LimitClause, NamedWindowExpr, Query, Select, SelectItem, SetExpr, TableFactor,
    Visit, VisitMut, VisitorMut, WindowSpec, WindowType,
};
use datafusion::sql::sqlparser::dialect::PostgreSqlDialect;
use datafusion::sql::sqlparser::parser::Parser;

pub(super) use self::aliases::InputFirst;
pub(super) use self::names::NAMED_CAST;

pub(super) fn rewrite(statement: &mut Statement, state: &SessionState) -> Result<()> {
    match statement {
        Statement::Explain(explain) => rewrite(&mut explain.statement, state),
        Statement::Statement(statement) => {
            let walked = VisitMut::visit(&mut **statement, &mut Rewriter { state, subqueries: 0 });
            walked.break_value().map_or(Ok(()), Err)
        }
        _ => Ok(()),
    }
}

/// The first function in it, named or implied, that can give another value next time.
pub(crate) fn unrepeatable_function(statement: &Statement, state: &SessionState) -> Result<Option<String>> {
    let mut statement = statement.clone();
    rewrite(&mut statement, state)?;
    let Statement::Statement(statement) = statement else { return Ok(None) };
    Ok(first_function(&statement, state, |volatility| volatility != Volatility::Immutable))
}

struct Rewriter<'a> {
    state: &'a SessionState,
    subqueries: usize,
}

impl VisitorMut for Rewriter<'_> {
    type Break = DataFusionError;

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
        let mut keys = match &mut query.order_by {
            Some(ast::OrderBy { kind: ast::OrderByKind::Expressions(keys), .. }) => {
                keys.iter_mut().map(|key| &mut key.expr).collect()
            }
            _ => Vec::new(),
        };
        stop_on_error(rewrite_body(&mut query.body, &mut keys, self.state))?;
        stop_on_error(rewrite_fetch(query).and_then(|()| check_random_tables(query, self.state)))
    }
}

fn stop_on_error(result: Result<()>) -> ControlFlow<DataFusionError> {
    result.err().map_or(ControlFlow::Continue(()), ControlFlow::Break)
}

fn rewrite_body(body: &mut SetExpr, order: &mut [&mut Expr], state: &SessionState) -> Result<()> {
    match body {
        SetExpr::SetOperation { left, right, .. } => {
            rewrite_body(left, &mut [], state).and(rewrite_body(right, &mut [], state))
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
            names::order_by_position(select, order);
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

/// DataFusion would select one array.
fn series_as_rows(select: &mut Select) {
    for item in &mut select.projection {
        if let SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } = item
            && matches!(expr, Expr::Function(call) if function_name(call) == "generate_series")
        {
            *expr = template("unnest($1)", [expr]);
        }
    }
}

/// DataFusion runs a `WITH` query again for each mention, so a sample would be another each time.
fn check_random_tables(query: &Query, state: &SessionState) -> Result<()> {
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
    let mut in_call = |expr: &mut Expr| match expr {
        Expr::Function(ast::Function { over: Some(WindowType::WindowSpec(window)), .. }) => {
            stop_on_error(inherit(window, &defined))
        }
        _ => ControlFlow::Continue(()),
    };
    let mut results = vec![ast::visit_expressions_mut(select, &mut in_call)];
    results.extend(order.iter_mut().map(|key| ast::visit_expressions_mut(*key, &mut in_call)));
    results.into_iter().find_map(ControlFlow::break_value).map_or(Ok(()), Err)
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
