//! `UNION`, `INTERSECT` and `EXCEPT`. DataFusion plans the last two as joins, which keep or drop all copies of a row.

use std::sync::Arc;

use datafusion::common::{JoinType, NullEquality, Result};
use datafusion::functions_window::expr_fn::row_number;
use datafusion::logical_expr::{
    Distinct, Expr, ExprFunctionExt, Join, JoinConstraint, LogicalPlan, LogicalPlanBuilder, Union,
};
use datafusion::optimizer::analyzer::type_coercion::TypeCoercionRewriter;
use datafusion::prelude::ident;

use super::cast::Cast;
use super::coercion::common_type;
use super::comparison::comparable;
use super::projection::{map_columns, project};
use super::scope::Scope;
use super::typed::Typed;

pub(super) fn union(union: Union) -> Result<LogicalPlan> {
    let inputs = with_common_types(union.inputs)?.into_iter().map(Arc::new).collect();
    let united = TypeCoercionRewriter::coerce_union(Union::try_new_with_loose_types(inputs)?)?;
    let columns = united.schema().columns();
    project(united, columns.into_iter().map(Expr::Column), &union.schema)
}

pub(super) fn is_intersect_or_except(join: &Join) -> bool {
    matches!(join.join_type, JoinType::LeftSemi | JoinType::LeftAnti)
        && join.null_equality == NullEquality::NullEqualsNull
}

pub(super) fn intersect_or_except(join: Join, scope: &Scope) -> Result<LogicalPlan> {
    let has_copies = !matches!(*join.left, LogicalPlan::Distinct(Distinct::All(_)));
    let sides = with_common_types(vec![join.left, join.right])?.into_iter().map(|side| {
        let mut keys: Vec<Expr> = Typed::columns(side.schema()).into_iter().map(|it| comparable(it).expr).collect();
        if !has_copies {
            return Ok((side, keys));
        }
        // With its copies numbered, a row matches as often as the other side has it.
        let copy = scope.new_name("copy");
        let number = row_number().partition_by(keys.clone()).build()?.alias(&copy);
        keys.push(ident(copy));
        Ok((LogicalPlanBuilder::from(side).window([number])?.build()?, keys))
    });
    let [(left, left_keys), (right, right_keys)] = sides.collect::<Result<Vec<_>>>()?.try_into().expect("two sides");
    let (columns, on) = (left.schema().columns(), left_keys.into_iter().zip(right_keys).collect());
    let (kind, nulls) = (join.join_type, join.null_equality);
    let joined = Join::try_new(left.into(), right.into(), on, None, kind, JoinConstraint::On, nulls, false)?;
    project(LogicalPlan::Join(joined), columns.into_iter().map(Expr::Column), &join.schema)
}

fn with_common_types(inputs: Vec<Arc<LogicalPlan>>) -> Result<Vec<LogicalPlan>> {
    let types = (0..inputs[0].schema().fields().len()).map(|index| {
        let selected = inputs.iter().map(|input| Typed {
            // A quoted literal takes its type from the other side.
            expr: if let LogicalPlan::Projection(it) = &**input {
                it.expr[index].clone().unalias()
            } else {
                Expr::default()
            },
            data_type: input.schema().field(index).data_type().clone(),
        });
        common_type(&selected.collect::<Vec<_>>())
    });
    let types = types.collect::<Result<Vec<_>>>()?;
    let convert = |index: usize, column: Typed| types[index].iter().try_fold(column, Typed::cast);
    inputs.into_iter().map(|input| map_columns(Arc::unwrap_or_clone(input), convert)).collect()
}
