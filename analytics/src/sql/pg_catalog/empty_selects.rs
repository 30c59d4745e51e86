//! Finds a SELECT that has no rows because it needs those of an empty table, such as `pg_index`, and leaves only its
//! columns' names. Tools write their hardest SQL about such tables.

use std::collections::HashSet;

use datafusion::execution::SessionState;
use datafusion::sql::sqlparser::ast::{
    Expr, GroupByExpr, Ident, JoinOperator, Query, Select, SelectItem, SetExpr, SetOperator, TableFactor,
    TableWithJoins, Value,
};

use super::definitions::system_table;
use crate::sql::postgres::{function_name, try_each_expr};

pub struct EmptySelects<'a> {
    pub state: &'a SessionState,
    /// The names that the statement's own `WITH` gives, which hide the catalog's.
    pub local_names: HashSet<String>,
}

impl EmptySelects<'_> {
    /// Leaves a query that has no rows with nothing that DataFusion might refuse.
    pub fn simplify(&self, query: &mut Query) {
        if self.simplify_body(&mut query.body) {
            query.order_by = None;
        }
    }

    fn simplify_body(&self, body: &mut SetExpr) -> bool {
        let is_empty = self.has_no_rows(body);
        match body {
            SetExpr::SetOperation { left, right, .. } => self.simplify_body(left) & self.simplify_body(right),
            SetExpr::Select(select) if is_empty => keep_only_names(select).is_some(),
            _ => false,
        }
    }

    pub fn has_no_rows(&self, body: &SetExpr) -> bool {
        match body {
            SetExpr::Select(select) => self.reads_nothing(select) && !self.gives_one_row(select),
            SetExpr::Query(query) => self.has_no_rows(&query.body),
            SetExpr::SetOperation { left, op, right, .. } => {
                self.has_no_rows(left) && (*op != SetOperator::Union || self.has_no_rows(right))
            }
            _ => false,
        }
    }

    /// Whether a scalar subquery is null: it has no rows, or gathers none.
    pub fn is_null(&self, query: &Query) -> bool {
        let gathers = |select: &Select| match &select.projection[..] {
            [
                SelectItem::UnnamedExpr(Expr::Function(call))
                | SelectItem::ExprWithAlias { expr: Expr::Function(call), .. },
            ] => function_name(call).ends_with("_agg") && self.reads_nothing(select),
            _ => false,
        };
        self.has_no_rows(&query.body) || query.body.as_select().is_some_and(gathers)
    }

    fn reads_nothing(&self, select: &Select) -> bool {
        select.from.iter().any(|tables| self.joins_to_nothing(tables))
    }

    fn joins_to_nothing(&self, tables: &TableWithJoins) -> bool {
        use JoinOperator::*;
        tables.joins.iter().fold(self.is_empty(&tables.relation), |is_empty, join| match join.join_operator {
            Join(_) | Inner(_) | CrossJoin(_) => is_empty || self.is_empty(&join.relation),
            Left(_) | LeftOuter(_) => is_empty,
            _ => false,
        })
    }

    fn is_empty(&self, table: &TableFactor) -> bool {
        match table {
            TableFactor::Table { name, args: None, .. } => {
                system_table(name, &self.local_names).is_some_and(|definition| definition.is_empty)
            }
            // psql unnests a table's storage options, and there are none.
            TableFactor::Table { args: Some(call), .. } => {
                matches!(&call.args[..], [only] if only.to_string().ends_with(".reloptions"))
            }
            TableFactor::Derived { subquery, .. } => self.has_no_rows(&subquery.body),
            TableFactor::NestedJoin { table_with_joins, .. } => self.joins_to_nothing(table_with_joins),
            _ => false,
        }
    }

    /// Whether it may have a row for a group of no rows, as `SELECT count(*)` has.
    fn gives_one_row(&self, select: &Select) -> bool {
        let is_set =
            |key: &Expr| matches!(key, Expr::Rollup(_) | Expr::Cube(_) | Expr::GroupingSets(_) | Expr::Tuple(_));
        let stop_at_aggregate = |expr: &mut Expr| match expr {
            Expr::Function(call) if call.over.is_none() && self.is_aggregate(&function_name(call)) => Err(()),
            _ => Ok(()),
        };
        match &select.group_by {
            GroupByExpr::Expressions(keys, _) if !keys.is_empty() => keys.iter().any(is_set),
            _ => select.having.is_some() || try_each_expr(&mut without_subqueries(select), stop_at_aggregate).is_err(),
        }
    }

    fn is_aggregate(&self, name: &str) -> bool {
        self.state.aggregate_functions().contains_key(name)
            || name.ends_with("_agg")
            || ["every", "variance"].contains(&name)
    }
}

/// What is selected, with null for each subquery, whose aggregates are its own.
fn without_subqueries(select: &Select) -> Vec<SelectItem> {
    let mut items = select.projection.clone();
    let blank = |expr: &mut Expr| {
        if matches!(expr, Expr::Subquery(_)) {
            *expr = Expr::value(Value::Null);
        }
        Ok::<_, std::convert::Infallible>(())
    };
    let Ok(()) = try_each_expr(&mut items, blank);
    items
}

/// `None` if it selects `*`, whose names only the planner knows.
fn keep_only_names(select: &mut Select) -> Option<()> {
    let null = |(place, item): (usize, &SelectItem)| {
        let alias = match item {
            SelectItem::ExprWithAlias { alias, .. } | SelectItem::UnnamedExpr(Expr::Identifier(alias)) => alias.clone(),
            SelectItem::UnnamedExpr(Expr::CompoundIdentifier(names)) => names.last()?.clone(),
            SelectItem::UnnamedExpr(_) => Ident::new(format!("column_{}", place + 1)),
            _ => return None,
        };
        Some(SelectItem::ExprWithAlias { expr: Expr::value(Value::Null), alias })
    };
    select.projection = select.projection.iter().enumerate().map(null).collect::<Option<_>>()?;
    (select.from, select.selection) = (Vec::new(), Some(Expr::value(Value::Boolean(false))));
    (select.distinct, select.having, select.group_by) = (None, None, GroupByExpr::Expressions(Vec::new(), Vec::new()));
    Some(())
}
