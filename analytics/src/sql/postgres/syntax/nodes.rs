//! Builds and names the nodes of the parser's tree.

use datafusion::sql::sqlparser::ast::{self, Expr, Ident, TableFactor};
use datafusion::sql::sqlparser::dialect::PostgreSqlDialect;
use datafusion::sql::sqlparser::parser::Parser;

use super::walk::each_expr;

/// The expression that `sql` spells, with `arguments` in place of `$1`, `$2` and so on.
pub(crate) fn template<const N: usize>(sql: &str, arguments: [&Expr; N]) -> Expr {
    template_of(sql, &arguments)
}

/// As [`template`], for a caller that has checked the number of `arguments`.
pub(crate) fn template_of(sql: &str, arguments: &[&Expr]) -> Expr {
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

pub(crate) fn normalized(name: &Ident) -> String {
    if name.quote_style.is_some() { name.value.clone() } else { name.value.to_ascii_lowercase() }
}

pub(crate) fn function_name(call: &ast::Function) -> String {
    call.name.0.last().and_then(|part| part.as_ident()).map(normalized).unwrap_or_default()
}

pub(crate) fn column_name(expr: &Expr) -> Option<String> {
    match expr {
        Expr::Identifier(name) => Some(normalized(name)),
        Expr::CompoundIdentifier(names) => names.last().map(normalized),
        _ => None,
    }
}

/// The name by which the query knows a table.
pub(super) fn table_name(table: &TableFactor) -> Option<Ident> {
    match table {
        TableFactor::Table { alias: None, name, args: None, .. } => name.0.last()?.as_ident().cloned(),
        TableFactor::Table { alias, .. } | TableFactor::Derived { alias, .. } | TableFactor::UNNEST { alias, .. } => {
            Some(alias.as_ref()?.name.clone())
        }
        _ => None,
    }
}
