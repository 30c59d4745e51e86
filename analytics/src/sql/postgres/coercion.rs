//! Implicit casts: PostgreSQL's rules for bringing several values to one type.

use arrow::datatypes::DataType;
use datafusion::common::tree_node::TreeNodeRewriter;
use datafusion::common::{DFSchema, Result, plan_err};
use datafusion::logical_expr::Expr;
use datafusion::optimizer::analyzer::type_coercion::TypeCoercionRewriter;

use super::cast::Cast;
use super::typed::{Kind, Typed};
use super::values::decimal::{self, QUOTIENT};
use crate::sql::sql_type;

/// Has DataFusion bring the arguments of one node to the types that it takes.
pub(super) fn coerce(node: Expr, schema: &DFSchema) -> Result<Expr> {
    Ok(TypeCoercionRewriter::new(schema).f_up(node)?.data)
}

/// For a function that takes only the numbers which DataFusion itself would have had: a `BIGINT` or a double.
pub(super) fn as_bigint_or_double(arguments: Vec<Typed>) -> Result<Vec<Typed>> {
    let plain = arguments.into_iter().map(|argument| match (argument.kind(), argument.scale()) {
        (Kind::Integer | Kind::Numeric, 0) => argument.cast(&DataType::Int64),
        (Kind::Numeric, _) => argument.double(),
        _ => Ok(argument),
    });
    plain.collect()
}

/// The type of a `CASE`, a `UNION` or the like. `None` leaves the choice to DataFusion.
pub(super) fn common_type(values: &[Typed]) -> Result<Option<DataType>> {
    let known: Vec<&Typed> = values.iter().filter(|value| !value.is_unknown()).collect();
    let by_kind = |value: &&&Typed| value.kind();
    let (Some(least), Some(most)) = (known.iter().min_by_key(by_kind), known.iter().max_by_key(by_kind)) else {
        return Ok(None);
    };
    let is_mixed = |is: fn(Kind) -> bool| is(least.kind()) != is(most.kind());
    Ok(Some(match most.kind() {
        Kind::Text | Kind::Other => return Ok(None),
        kind if is_mixed(Kind::is_number)
            || is_mixed(Kind::is_datetime)
            || (kind >= Kind::Time && least.kind() != kind) =>
        {
            let (one, other) = (sql_type(&least.data_type), sql_type(&most.data_type));
            return plan_err!("{one} and {other} do not match: CAST one to the other's type");
        }
        Kind::Integer => DataType::Int32,
        Kind::Numeric if values.iter().any(|value| value.as_text().is_some()) => QUOTIENT,
        Kind::Numeric if known.iter().any(|value| value.data_type != most.data_type) => {
            decimal::with_scale(known.iter().map(|value| value.scale()).max().unwrap_or(0))
        }
        Kind::Real if least.kind() != Kind::Real => DataType::Float64,
        _ => most.data_type.clone(),
    }))
}

pub(super) fn unify(values: Vec<Typed>) -> Result<Vec<Typed>> {
    match common_type(&values)? {
        Some(common) => values.into_iter().map(|value| value.cast(&common)).collect(),
        None => Ok(values),
    }
}

/// Casts the operands of a comparison to one type. Text, such as the result of `->>`, takes the other side's type.
pub(super) fn unify_to_compare(values: Vec<Typed>) -> Result<Vec<Typed>> {
    let other = values.iter().find(|value| !matches!(value.kind(), Kind::Null | Kind::Text | Kind::Other));
    let of_text = other.map(|other| match other.kind() {
        Kind::Integer | Kind::Bigint | Kind::Numeric => QUOTIENT,
        _ => other.data_type.clone(),
    });
    let read = values.into_iter().map(|value| match &of_text {
        Some(wanted) if value.kind() == Kind::Text && !value.is_unknown() => value.cast(wanted),
        _ => Ok(value),
    });
    unify(read.collect::<Result<_>>()?)
}

/// For a list whose length the caller knows.
pub(super) fn exactly<const N: usize>(values: Vec<Typed>) -> [Typed; N] {
    values.try_into().expect("as many values come out as went in")
}
