//! Corrects an expression from its leaves up, so that each node sees its arguments' true types.

use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::logical_expr::expr::{Between, Case, InList, Like};
use datafusion::logical_expr::{BinaryExpr, Expr, Operator, binary_expr};

use super::cast::{Cast, try_cast};
use super::coercion::{coerce, unify, unify_to_compare};
use super::comparison::{comparable, compare};
use super::functions::{self, json, regexp};
use super::scope::Scope;
use super::typed::{Kind, Typed};
use super::values::decimal::QUOTIENT_SCALE;
use super::{arithmetic, logic, subquery};

/// The result has no aliases. An aggregate or window function at its top is left to `aggregate`.
pub(super) fn correct(expr: Expr, schema: &DFSchema, scope: &Scope) -> Result<Expr> {
    Ok(expr.transform_up(|node| correct_node(node, schema, scope).map(Transformed::yes))?.data)
}

fn correct_node(node: Expr, schema: &DFSchema, scope: &Scope) -> Result<Expr> {
    let typed = |expr: Box<Expr>| Typed::of(*expr, schema);
    let negate = |expr: Expr, is_negated: bool| if is_negated { Expr::Not(expr.into()) } else { expr };
    Ok(match node {
        Expr::Alias(alias) => *alias.expr,
        Expr::Literal(value, _) => literal(value)?.expr,
        Expr::OuterReferenceColumn(_, column) => scope.outer_column(column)?,
        Expr::Negative(value) => arithmetic::negate(typed(value)?)?.expr,
        Expr::BinaryExpr(BinaryExpr { left, op, right }) => match op {
            Operator::And | Operator::Or => coerce(logic::connect(*left, op, typed(right)?), schema)?,
            _ => correct_operator(typed(left)?, op, typed(right)?, schema)?,
        },
        Expr::Cast(cast) => {
            let read =
                if Kind::of(cast.field.data_type()) == Kind::Text { json::as_text_if_json } else { json::scalar_text };
            let value = read(typed(cast.expr)?, schema)?;
            value.cast_as_written(cast.field.data_type())?.expr
        }
        Expr::TryCast(cast) => try_cast(json::scalar_text(typed(cast.expr)?, schema)?, cast.field.data_type())?,
        // JSON's own null is a value.
        Expr::IsNull(value) => json::as_text_if_json(typed(value)?, schema)?.expr.is_null(),
        Expr::IsNotNull(value) => json::as_text_if_json(typed(value)?, schema)?.expr.is_not_null(),
        Expr::Between(Between { expr, negated, low, high }) => {
            let value = typed(expr)?;
            let above = compare(value.clone(), Operator::GtEq, typed(low)?, schema)?;
            negate(above.and(compare(value, Operator::LtEq, typed(high)?, schema)?), negated)
        }
        Expr::InList(InList { expr, list, negated }) => {
            let values = unify_to_compare(Typed::all([*expr].into_iter().chain(list), schema)?)?;
            logic::is_in(values, negated, schema)?
        }
        Expr::Case(case) => correct_case(case, schema)?,
        Expr::Like(like) if let Some(escape) = like.escape_char.filter(|escape| *escape != '\\') => {
            let pattern = regexp::escaped_by_backslash(typed(like.pattern)?, escape)?.expr.into();
            coerce(Expr::Like(Like { pattern, escape_char: None, ..like }), schema)?
        }
        Expr::SimilarTo(Like { negated, expr, pattern, escape_char, .. }) => {
            negate(regexp::similar_to(typed(expr)?, typed(pattern)?, escape_char.unwrap_or('\\'))?.expr, negated)
        }
        Expr::ScalarFunction(call) => functions::correct(call, schema)?.expr,
        Expr::ScalarSubquery(_) | Expr::Exists(_) | Expr::InSubquery(_) | Expr::SetComparison(_) => {
            subquery::correct(node, schema, scope)?
        }
        Expr::AggregateFunction(_) | Expr::WindowFunction(_) => node,
        other => coerce(other, schema)?,
    })
}

/// DataFusion reads `1` as a `BIGINT` and `0.1` as a double. They are an `INTEGER` and a `NUMERIC`.
fn literal(value: ScalarValue) -> Result<Typed> {
    match value {
        ScalarValue::Int64(Some(whole)) => Ok(Typed::integer(whole)),
        ScalarValue::UInt64(Some(large)) => Typed::decimal(&large.to_string()),
        ScalarValue::Float64(Some(x)) => {
            let exact = Typed::decimal(&format!("{x:?}")).ok().filter(|exact| exact.scale() <= QUOTIENT_SCALE);
            Ok(exact.unwrap_or(Typed::literal(x)))
        }
        other => Ok(Typed::literal(other)),
    }
}

fn correct_operator(left: Typed, operator: Operator, right: Typed, schema: &DFSchema) -> Result<Expr> {
    use Operator::*;
    let (left, right) = match operator {
        Plus | Minus | Multiply | Divide | Modulo | BitwiseXor => {
            return Ok(arithmetic::apply(left, operator, right)?.expr);
        }
        Eq | NotEq | Lt | LtEq | Gt | GtEq | IsDistinctFrom | IsNotDistinctFrom => {
            return compare(left, operator, right, schema);
        }
        RegexMatch => return Ok(regexp::matches(left, right, "")?.expr),
        RegexIMatch => return Ok(regexp::matches(left, right, "i")?.expr),
        RegexNotMatch => return Ok(!regexp::matches(left, right, "")?.expr),
        RegexNotIMatch => return Ok(!regexp::matches(left, right, "i")?.expr),
        StringConcat if left.kind() != Kind::Other && right.kind() != Kind::Other => (left.text()?, right.text()?),
        // `1 << 40` is meant as a constant, though no INTEGER holds it.
        BitwiseShiftLeft | BitwiseShiftRight => (left.cast(&DataType::Int64)?, right.cast(&DataType::Int64)?),
        _ => (left, right),
    };
    coerce(binary_expr(left.expr, operator, right.expr), schema)
}

fn correct_case(case: Case, schema: &DFSchema) -> Result<Expr> {
    let (conditions, results): (Vec<_>, Vec<_>) = case.when_then_expr.into_iter().unzip();
    let results = unify(Typed::all(results.into_iter().chain(case.else_expr).map(|result| *result), schema)?)?;
    let mut results = results.into_iter().map(|result| Box::new(result.expr));
    let (subject, conditions) = match case.expr {
        None => (None, conditions),
        Some(subject) => {
            let values = unify_to_compare(Typed::all([subject].into_iter().chain(conditions).map(|it| *it), schema)?)?;
            let mut values = values.into_iter().map(|value| Box::new(comparable(value).expr));
            (values.next(), values.collect())
        }
    };
    let branches = conditions.into_iter().zip(results.by_ref()).collect();
    coerce(Expr::Case(Case::new(subject, branches, results.next())), schema)
}
