//! The names of what a query selects. DataFusion wants them all different, and tells expressions apart by their names.

use std::collections::HashSet;

use datafusion::sql::sqlparser::ast::{Distinct, Expr, GroupByExpr, Ident, Select, SelectItem, Value};

use super::nodes::{column_name, normalized, template};
use super::walk::{each_expr, find_in_exprs};

/// DataFusion leaves a cast out of a name, so that `max(n::text)` would stand for `max(n)`. This call does nothing.
pub const NAMED_CAST: &str = "converted";

pub(super) fn show_cast(cast: &Expr) -> Option<Expr> {
    let Expr::Cast { expr, .. } = cast else { return None };
    // A constant is not wrapped: it may belong to LIMIT, which is evaluated before any call can be replaced.
    find_in_exprs(expr, column_name).map(|_| template(&format!("{NAMED_CAST}($1)"), [cast]))
}

/// Runs before the query's expressions are rewritten. A column keeps its name through a cast.
pub(super) fn name_columns(select: &mut Select) {
    let is_wildcard = |item: &SelectItem| matches!(item, SelectItem::Wildcard(_) | SelectItem::QualifiedWildcard(..));
    let has_wildcard = select.projection.iter().any(is_wildcard);
    let of_table = |item: &SelectItem| match item {
        SelectItem::UnnamedExpr(column @ Expr::CompoundIdentifier(_)) => column_name(column),
        _ => None,
    };
    let (of_tables, mut taken): (HashSet<_>, _) =
        (select.projection.iter().filter_map(of_table).collect(), HashSet::new());
    for item in &mut select.projection {
        let (expr, name, is_implied) = match item {
            // `x.id` and `y.id` are told apart by their tables.
            SelectItem::UnnamedExpr(expr @ Expr::CompoundIdentifier(_)) => (expr.clone(), expr.to_string(), false),
            SelectItem::UnnamedExpr(expr) => match implied_name(expr) {
                Some(name) => (expr.clone(), name, column_name(expr).is_none()),
                // DataFusion gives every subquery the same name.
                None => (expr.clone(), without_casts(expr).to_string(), has_subquery(expr)),
            },
            SelectItem::ExprWithAlias { expr, alias } => (expr.clone(), normalized(alias), false),
            _ => continue,
        };
        let first = if of_tables.contains(&name) || (is_implied && has_wildcard) { 2 } else { 1 };
        let copy = (first..).find(|copy| taken.insert((name.clone(), *copy))).expect("a number is free");
        if copy > 1 || is_implied {
            let alias = Ident::with_quote('"', if copy > 1 { format!("{name}_{copy}") } else { name });
            *item = SelectItem::ExprWithAlias { expr, alias };
        }
    }
}

/// For the right side of a set operation. DataFusion would give some of its columns the names of the left side's,
/// which can clash with the rest.
pub(super) fn number_columns(select: &mut Select) {
    for (index, item) in select.projection.iter_mut().enumerate() {
        if let SelectItem::UnnamedExpr(expr) = item {
            *item = SelectItem::ExprWithAlias { expr: expr.clone(), alias: Ident::new(format!("__column_{index}")) };
        }
    }
}

fn has_subquery(expr: &Expr) -> bool {
    let is_subquery = |node: &Expr| matches!(node, Expr::Subquery(_) | Expr::Exists { .. } | Expr::InSubquery { .. });
    find_in_exprs(expr, |node| is_subquery(node).then_some(())).is_some()
}

fn implied_name(expr: &Expr) -> Option<String> {
    match expr {
        Expr::Cast { expr, .. } | Expr::Nested(expr) => implied_name(expr),
        Expr::Subquery(query) => match &query.body.as_select()?.projection[..] {
            [SelectItem::UnnamedExpr(only)] => implied_name(only),
            _ => None,
        },
        other => column_name(other),
    }
}

/// Rewrites `ORDER BY` keys that are also selected. An aliased expression becomes its position, as DataFusion can
/// misread its names. After `GROUP BY`, an unaliased one's position becomes the expression, or it is not found.
pub(super) fn respell_order(select: &Select, order: &mut [&mut Expr]) {
    let selected = select.projection.iter().map_while(|item| match item {
        SelectItem::UnnamedExpr(expr) => Some((expr, false)),
        SelectItem::ExprWithAlias { expr, .. } => Some((expr, true)),
        _ => None,
    });
    let is_grouped = !matches!(&select.group_by, GroupByExpr::Expressions(keys, _) if keys.is_empty());
    for (index, (expr, has_alias)) in selected.enumerate() {
        let position = Expr::value(Value::Number((index + 1).to_string(), false));
        let (from, to) = match expr {
            Expr::Identifier(_) | Expr::Value(_) => continue,
            _ if matches!(select.distinct, Some(Distinct::On(_))) => continue,
            _ if has_alias => (expr, &position),
            _ if is_grouped => (&position, expr),
            _ => continue,
        };
        order.iter_mut().filter(|key| **key == from).for_each(|key| **key = to.clone());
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
