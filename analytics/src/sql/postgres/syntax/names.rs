//! The names of what a query selects. DataFusion wants them all different, and tells expressions apart by their names.

use std::collections::HashSet;
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{Distinct, Expr, Ident, Select, SelectItem, Value, visit_expressions};

use super::{each_expr, normalized, template};

/// DataFusion leaves a cast out of a name, so that `max(n::text)` would stand for `max(n)`. This call does nothing.
pub(in crate::sql::postgres) const NAMED_CAST: &str = "converted";

pub(super) fn show_cast(cast: &Expr) -> Option<Expr> {
    let Expr::Cast { expr, .. } = cast else { return None };
    // A constant may be the argument of a table function, which is worked out before any call can be replaced.
    let is_column = |it: &Expr| column_name(it).is_some();
    visit_expressions(expr, |it| if is_column(it) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        .is_break()
        .then(|| template(&format!("{NAMED_CAST}($1)"), [cast]))
}

/// Before the query's expressions are rewritten. A column keeps its name through a cast.
pub(super) fn name_columns(select: &mut Select) {
    let mut taken = HashSet::new();
    for item in &mut select.projection {
        let (expr, alias) = match item {
            SelectItem::UnnamedExpr(expr) => (expr, None),
            SelectItem::ExprWithAlias { expr, alias } => (expr, Some(normalized(alias))),
            _ => continue,
        };
        let bare = without_casts(expr);
        let column = column_name(&bare);
        let name = alias.clone().or(column.clone()).unwrap_or_else(|| bare.to_string());
        let is_cast_column = alias.is_none() && column.is_some() && column_name(expr).is_none();
        // `x.id` and `y.id` are told apart by their tables.
        let of_table = if alias.is_none() && !is_cast_column { bare.to_string() } else { name.clone() };
        let copies = (1..).find(|copy| taken.insert((of_table.clone(), *copy))).expect("a number is free");
        if copies > 1 || is_cast_column {
            let alias = Ident::with_quote('"', if copies > 1 { format!("{name}_{copies}") } else { name });
            *item = SelectItem::ExprWithAlias { expr: expr.clone(), alias };
        }
    }
}

/// A key of `ORDER BY` that repeats a selected expression becomes its position, so that no name in it can be misread.
pub(super) fn order_by_position(select: &Select, order: &mut [&mut Expr]) {
    let selected = select.projection.iter().map_while(|item| match item {
        SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } => Some(expr),
        _ => None,
    });
    for key in order.iter_mut().filter(|key| !matches!(key, Expr::Identifier(_) | Expr::Value(_))) {
        if let Some(index) = selected
            .clone()
            .position(|expr| expr == &**key)
            .filter(|_| !matches!(select.distinct, Some(Distinct::On(_))))
        {
            **key = Expr::value(Value::Number((index + 1).to_string(), false));
        }
    }
}

fn without_casts(expr: &Expr) -> Expr {
    let mut bare = expr.clone();
    each_expr(&mut bare, |node| {
        if let Expr::Cast { expr: inner, .. } | Expr::Nested(inner) = node {
            *node = std::mem::replace(inner, Expr::value(Value::Null));
        }
    });
    bare
}

pub(super) fn column_name(expr: &Expr) -> Option<String> {
    match expr {
        Expr::Identifier(name) => Some(normalized(name)),
        Expr::CompoundIdentifier(names) => names.last().map(normalized),
        _ => None,
    }
}
