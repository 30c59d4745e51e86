//! Rewrites the names, casts and calls that only PostgreSQL's clients use, before the query is planned as any other.

use std::collections::HashSet;
use std::ops::ControlFlow;

use datafusion::catalog::SchemaProvider;
use datafusion::common::{DataFusionError, Result, plan_err};
use datafusion::execution::SessionState;
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{
    BinaryOperator, DataType, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArguments, Ident, ObjectName,
    ObjectNamePart, Query, Select, SelectItem, TableFactor, Value, VisitMut, VisitorMut,
};
use spillway_domain::services::sql_wire::{DATABASE, Login};

use super::definitions::{PG_CATALOG, parts_of, system_table};
use super::empty_selects::EmptySelects;
use super::functions::{Functions, text_of};
use crate::sql::catalog::Catalog;
use crate::sql::parameters::array_of;
use crate::sql::postgres::{function_name, normalized, template};
use crate::sql::wire::split_array;

/// Text is ordered by its bytes, as in each of these.
const COLLATIONS: [&str; 4] = ["default", "C", "POSIX", "ucs_basic"];
/// What `OPERATOR(pg_catalog.name)` may name, and how each is usually written.
const OPERATORS: [(&str, &str); 10] = [
    ("=", "="),
    ("<>", "<>"),
    ("||", "||"),
    ("~", "~"),
    ("~*", "~*"),
    ("!~", "!~"),
    ("!~*", "!~*"),
    ("~~", "LIKE"),
    ("~~*", "ILIKE"),
    ("!~~", "NOT LIKE"),
];

pub fn rewrite(statement: &mut Statement, state: &SessionState, tables: &Catalog, login: &Login) -> Result<()> {
    match statement {
        Statement::Explain(explain) => rewrite(&mut explain.statement, state, tables, login),
        Statement::Statement(statement) => {
            let empty = EmptySelects { state, local_names: HashSet::new() };
            let mut rewriter = Rewriter { empty, functions: Functions { login, table_names: tables.table_names() } };
            VisitMut::visit(&mut **statement, &mut rewriter).break_value().map_or(Ok(()), Err)
        }
        _ => Ok(()),
    }
}

fn drop_first_part(name: &mut ObjectName, part: &str, of_parts: usize) {
    if name.0.len() == of_parts && parts_of(name).first().is_some_and(|first| first == part) {
        name.0.remove(0);
    }
}

fn cut(value: &Expr, chars: u32) -> Expr {
    template(&format!("left(CAST($1 AS TEXT), {chars})"), [value])
}

struct Rewriter<'a> {
    empty: EmptySelects<'a>,
    functions: Functions<'a>,
}

impl VisitorMut for Rewriter<'_> {
    type Break = DataFusionError;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Self::Break> {
        let tables = query.with.iter().flat_map(|with| &with.cte_tables);
        self.empty.local_names.extend(tables.map(|table| normalized(&table.alias.name)));
        self.empty.simplify(query);
        ControlFlow::Continue(())
    }

    /// A call that is about to be replaced keeps its name.
    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Self::Break> {
        for item in &mut select.projection {
            if let SelectItem::UnnamedExpr(expr) = item
                && let Ok(Some((name, _))) = self.call(expr)
            {
                *item = SelectItem::ExprWithAlias { expr: expr.clone(), alias: Ident::with_quote('"', name) };
            }
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, table: &mut TableFactor) -> ControlFlow<Self::Break> {
        match table {
            TableFactor::Table { name, args: Some(_), .. } => drop_first_part(name, PG_CATALOG, 2),
            TableFactor::Table { name, .. } if name.0.len() > 1 => drop_first_part(name, DATABASE, 3),
            TableFactor::Table { name, .. } if system_table(name, &self.empty.local_names).is_some() => {
                name.0.insert(0, ObjectNamePart::Identifier(Ident::new(PG_CATALOG)));
            }
            _ => {}
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Self::Break> {
        let empty = &self.empty;
        match expr {
            // The inner cast gives an OID, and a second such cast that OID's name.
            Expr::Cast { expr: inner, data_type: to @ DataType::Text, .. }
                if let Expr::Cast { expr: name, data_type: DataType::Regclass, .. } = &**inner
                    && text_of(name).is_some() =>
            {
                *to = DataType::Regclass;
            }
            Expr::Subquery(query) if empty.is_null(query) => *expr = Expr::value(Value::Null),
            Expr::Exists { subquery, negated } | Expr::InSubquery { subquery, negated, .. }
                if empty.has_no_rows(&subquery.body) =>
            {
                *expr = Expr::value(Value::Boolean(*negated));
            }
            Expr::Function(Function { args: FunctionArguments::Subquery(query), .. })
                if empty.has_no_rows(&query.body) =>
            {
                *expr = template("CAST($1 AS TEXT[])", [&array_of(Vec::new())]);
            }
            _ => {}
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Self::Break> {
        match self.replacement(expr) {
            Ok(Some(replacement)) => *expr = replacement,
            Ok(None) => {}
            Err(error) => return ControlFlow::Break(error),
        }
        ControlFlow::Continue(())
    }
}

impl Rewriter<'_> {
    /// The name and the value of a call of one of [`Functions`].
    fn call(&self, expr: &Expr) -> Result<Option<(String, Expr)>> {
        let (name, arguments) = match expr {
            Expr::Identifier(name) if name.quote_style.is_none() && normalized(name) == "current_schema" => {
                (normalized(name), Vec::new())
            }
            Expr::Function(call @ Function { args: FunctionArguments::None, .. }) => (function_name(call), Vec::new()),
            Expr::Function(call @ Function { args: FunctionArguments::List(list), .. }) => {
                let arguments = list.args.iter().filter_map(|argument| match argument {
                    FunctionArg::Unnamed(FunctionArgExpr::Expr(argument)) => Some(argument),
                    _ => None,
                });
                (function_name(call), arguments.collect())
            }
            _ => return Ok(None),
        };
        Ok(self.functions.call(&name, &arguments)?.map(|value| (name, value)))
    }

    fn replacement(&self, expr: &mut Expr) -> Result<Option<Expr>> {
        if let Some((_, value)) = self.call(expr)? {
            return Ok(Some(value));
        }
        match expr {
            Expr::Function(call) => drop_first_part(&mut call.name, PG_CATALOG, 2),
            Expr::CompoundIdentifier(names) if names.len() == 4 && normalized(&names[0]) == DATABASE => {
                names.remove(0);
            }
            Expr::Collate { expr, collation } => match parts_of(collation).pop().unwrap_or_default() {
                name if COLLATIONS.contains(&name.as_str()) => return Ok(Some(*expr.clone())),
                name => return plan_err!("there is no collation `{name}`: text is ordered by its bytes"),
            },
            Expr::BinaryOp { left, op: BinaryOperator::PGCustomBinaryOperator(parts), right }
                if let Some((_, operator)) =
                    OPERATORS.iter().find(|(name, _)| parts.last().is_some_and(|it| it == name)) =>
            {
                return Ok(Some(template(&format!("$1 {operator} $2"), [left, right])));
            }
            Expr::AnyOp { right, .. } | Expr::AllOp { right, .. }
                if let Some(elements) = text_of(right).and_then(split_array) =>
            {
                let literal = |text: Option<String>| Expr::value(text.map_or(Value::Null, Value::SingleQuotedString));
                **right = array_of(elements.into_iter().map(literal).collect());
            }
            Expr::Cast { expr: value, data_type, .. } => return self.cast(value, data_type),
            _ => {}
        }
        Ok(None)
    }

    fn cast(&self, value: &Expr, to: &DataType) -> Result<Option<Expr>> {
        let name = match to {
            DataType::Regclass => "regclass".to_owned(),
            DataType::Custom(name, sizes) => match (parts_of(name).pop().unwrap_or_default(), &sizes[..]) {
                (name, []) => name,
                (name, [size]) if name == "varchar" => return Ok(size.parse().ok().map(|chars| cut(value, chars))),
                _ => return Ok(None),
            },
            _ => return Ok(None),
        };
        let plain = match name.as_str() {
            "oid" | "int4" => "INTEGER",
            "int2" => "SMALLINT",
            "int8" => "BIGINT",
            "bool" => "BOOLEAN",
            "text" | "varchar" | "name" | "bpchar" => "TEXT",
            "char" => return Ok(Some(cut(value, 1))),
            other => return self.functions.cast(value, other),
        };
        Ok(Some(template(&format!("CAST($1 AS {plain})"), [value])))
    }
}
