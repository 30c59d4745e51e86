//! Three-valued `AND`, `OR` and `IN`. The optimiser merges two `IN` lists on one value as if it could not be null, so
//! that `NOT (n IN (1, 2) AND n IN (3, 4))` holds for every row.

use datafusion::common::tree_node::TreeNode;
use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::logical_expr::{BinaryExpr, Expr, Operator, binary_expr};
use datafusion::prelude::lit;

use super::coercion::coerce;
use super::comparison::comparable;
use super::kernel::opaque;
use super::typed::Typed;

/// Not for the `AND`s at the top of a condition, where null counts as false and the merging is right.
pub(super) fn connect(left: Expr, operator: Operator, right: Typed) -> Expr {
    // A subquery's column may be replaced by whatever it selects.
    let is_column = |side: &Expr| side.try_as_col().is_some();
    let may_become_list = |side: &Expr| {
        let is_list = |node: &Expr| match node {
            Expr::InList(list) => operator == Operator::And || list.negated,
            Expr::BinaryExpr(BinaryExpr { op: Operator::Or, .. }) => operator == Operator::And,
            other => matches!(other, Expr::Not(_)),
        };
        is_column(side) || side.exists(|node| Ok(is_list(node))).unwrap_or(true)
    };
    let sides = [&left, &right.expr];
    let may_share = sides.into_iter().any(is_column) || !left.column_refs().is_disjoint(&right.expr.column_refs());
    let right = if may_share && sides.into_iter().all(may_become_list) { opaque(right) } else { right };
    binary_expr(left, operator, right.expr)
}

/// Whether the first of `values`, which are of one type, is among the others.
pub(super) fn is_in(mut values: Vec<Typed>, is_negated: bool, schema: &DFSchema) -> Result<Expr> {
    let is_null = |value: &Typed| value.expr.as_literal().is_some_and(ScalarValue::is_null);
    let (value, has_null) = (comparable(values.remove(0)), values.iter().any(is_null));
    let list = values.into_iter().filter(|item| !is_null(item)).map(|item| comparable(item).expr).collect();
    let test = coerce(value.expr.in_list(list, is_negated), schema)?;
    let unknown = lit(ScalarValue::Boolean(None));
    Ok(match (has_null, is_negated) {
        (false, _) => test,
        (true, false) => test.or(unknown),
        (true, true) => test.and(unknown),
    })
}
