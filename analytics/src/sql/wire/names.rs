//! The names that PostgreSQL gives a result's columns, by which its clients look values up: `count`, not `count(*)`.

use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{self, Expr, Query, SelectItem, SetExpr};

use super::PgType;
use crate::sql::postgres::{column_name, function_name, normalized};

const NAMELESS: &str = "?column?";

/// One for each item that a query selects, and `None` for a wildcard.
pub struct ColumnNames(Vec<Option<String>>);

impl ColumnNames {
    pub fn of(statement: &Statement) -> Self {
        match statement {
            Statement::Statement(statement) if let ast::Statement::Query(query) = &**statement => {
                Self(items(query).iter().map(name_of_item).collect())
            }
            _ => Self(Vec::new()),
        }
    }

    /// The name of the column at `place` among `count`, unless it lies between the first wildcard and the last.
    pub fn get(&self, place: usize, count: usize) -> Option<&str> {
        let from_start = self.0.iter().map_while(Option::as_deref).nth(place);
        from_start.or_else(|| self.0.iter().rev().map_while(Option::as_deref).nth(count - 1 - place))
    }
}

fn items(query: &Query) -> &[SelectItem] {
    let mut body = &*query.body;
    loop {
        match body {
            SetExpr::Select(select) => return &select.projection,
            SetExpr::Query(inner) => body = &inner.body,
            SetExpr::SetOperation { left, .. } => body = left,
            _ => return &[],
        }
    }
}

fn name_of_item(item: &SelectItem) -> Option<String> {
    match item {
        SelectItem::ExprWithAlias { alias, .. } => Some(normalized(alias)),
        SelectItem::UnnamedExpr(expr) => Some(own_name(expr).or_else(|| kind_name(expr)).unwrap_or(NAMELESS.into())),
        _ => None,
    }
}

/// A name that a cast keeps.
fn own_name(expr: &Expr) -> Option<String> {
    let name = match expr {
        Expr::Cast { expr, .. } | Expr::Nested(expr) | Expr::Case { else_result: Some(expr), .. } => {
            return own_name(expr);
        }
        Expr::Function(call) => return Some(function_name(call)),
        Expr::Subquery(query) => return name_of_item(items(query).first()?),
        Expr::Array(_) => "array",
        Expr::AtTimeZone { .. } => "timezone",
        Expr::Ceil { .. } => "ceil",
        Expr::Exists { negated: false, .. } => "exists",
        Expr::Extract { .. } => "extract",
        Expr::Floor { .. } => "floor",
        Expr::Position { .. } => "position",
        Expr::Substring { shorthand: true, .. } => "substr",
        Expr::Substring { .. } => "substring",
        Expr::Trim { .. } => "btrim",
        other => return column_name(other),
    };
    Some(name.into())
}

fn kind_name(expr: &Expr) -> Option<String> {
    match expr {
        Expr::Nested(expr) => kind_name(expr),
        Expr::Case { .. } => Some("case".into()),
        Expr::Interval(_) => Some("interval".into()),
        Expr::Cast { data_type, .. } | Expr::TypedString(ast::TypedString { data_type, .. }) => {
            Some(PgType::written(data_type)?.scalar.facts().name.into())
        }
        _ => None,
    }
}
