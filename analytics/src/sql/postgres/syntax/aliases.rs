//! A name within an expression of `ORDER BY` means a table's column before it means a selected one.
//! DataFusion has it the other way around.

use std::collections::HashSet;

use datafusion::common::{DFSchema, Result, plan_err};
use datafusion::execution::SessionState;
use datafusion::logical_expr::planner::{ExprPlanner, PlannerResult, RawBinaryExpr};
use datafusion::sql::sqlparser::ast::{BinaryOperator, Expr, Ident, Select, SelectItem, Value, VisitMut};

use super::nodes::{column_name, function_name, normalized};
use super::walk::each_expr;

/// An operator that no query can write. It hands a name to [`InputFirst`], which can see the tables' columns.
const MARK: &str = "input first";

/// A suffix that keeps an alias distinct from a column of the same name during planning. No query can write it.
pub const SET_ASIDE: char = '\0';

/// DataFusion cannot sort by a column while it selects something else under that name. So in the outermost query, whose
/// names nothing else reads, such an alias is changed.
pub(super) fn set_aside(select: &mut Select, order: &mut [&mut Expr], state: &SessionState) {
    let (mut sorted_by, mut columns) = (HashSet::new(), HashSet::new());
    for key in order.iter_mut().filter(|key| !matches!(key, Expr::Identifier(_))) {
        each_expr(*key, |expr| {
            sorted_by.extend(column_name(expr));
            columns.extend(column_name(expr).filter(|_| matches!(expr, Expr::CompoundIdentifier(_))));
        });
    }
    each_expr(&mut select.projection, |expr| columns.extend(column_name(expr)));
    for item in &mut select.projection {
        let SelectItem::ExprWithAlias { expr, alias } = item else { continue };
        let (name, mut aggregates) = (normalized(alias), false);
        each_expr(expr, |expr| aggregates |= is_aggregate(expr, state));
        if sorted_by.contains(&name) && columns.contains(&name) && !aggregates {
            *alias = Ident::with_quote('"', format!("{name}{SET_ASIDE}"));
            for key in order.iter_mut().filter(|key| matches!(key, Expr::Identifier(it) if normalized(it) == name)) {
                **key = Expr::Identifier(alias.clone());
            }
        }
    }
}

pub(super) fn prefer_inputs(select: &mut Select, order: &mut [&mut Expr], state: &SessionState) {
    let mut grouped = HashSet::new();
    each_expr(&mut select.group_by, |expr| grouped.extend(column_name(expr)));

    let (mut aliases, mut of_rows) = (HashSet::new(), HashSet::new());
    for item in &mut select.projection {
        let SelectItem::ExprWithAlias { expr, alias } = item else { continue };
        let (alias, mut aggregates) = (normalized(alias), false);
        each_expr(expr, |expr| aggregates |= is_aggregate(expr, state));
        // In `sum(n) AS n … ORDER BY n + 1` the column is out of reach, so the alias is meant.
        if !aggregates || grouped.contains(&alias) {
            of_rows.insert(alias.clone());
        }
        aliases.insert(alias);
    }
    for key in order.iter_mut().map(|key| &mut **key).filter(|key| !matches!(key, Expr::Identifier(_))) {
        each_expr(key, |expr| {
            if is_aggregate(expr, state) {
                mark(expr, &aliases);
            }
        });
        mark(key, &of_rows);
    }
}

fn is_aggregate(expr: &Expr, state: &SessionState) -> bool {
    matches!(expr, Expr::Function(call) if call.over.is_none() && state.aggregate_functions().contains_key(&function_name(call)))
}

fn mark(within: &mut impl VisitMut, names: &HashSet<String>) {
    each_expr(within, |expr| {
        if matches!(expr, Expr::Identifier(name) if names.contains(&normalized(name))) {
            let (op, right) = (BinaryOperator::Custom(MARK.into()), Expr::value(Value::Null).into());
            *expr = Expr::BinaryOp { left: expr.clone().into(), op, right };
        }
    });
}

#[derive(Debug)]
pub struct InputFirst;

impl ExprPlanner for InputFirst {
    fn plan_binary_op(&self, raw: RawBinaryExpr, schema: &DFSchema) -> Result<PlannerResult<RawBinaryExpr>> {
        if !matches!(&raw.op, BinaryOperator::Custom(name) if name == MARK) {
            return Ok(PlannerResult::Original(raw));
        }
        let Some(name) = raw.left.try_as_col().map(|column| &column.name) else {
            return Ok(PlannerResult::Planned(raw.left));
        };
        let mut of_tables =
            schema.columns_with_unqualified_name(name).into_iter().filter(|column| column.relation.is_some());
        match (of_tables.next(), of_tables.next()) {
            (Some(column), None) => Ok(PlannerResult::Planned(column.into())),
            (None, _) => Ok(PlannerResult::Planned(raw.left)),
            _ => plan_err!("several tables have a column `{name}`: put the table's name before it"),
        }
    }
}
