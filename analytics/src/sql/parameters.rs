//! Binds a query's `$1` and `$name`. Each value becomes a literal in the syntax tree, so none is ever read as SQL.

use std::collections::{BTreeMap, HashMap};
use std::convert::Infallible;
use std::ops::ControlFlow;

use datafusion::common::{Result, plan_datafusion_err, plan_err};
use datafusion::execution::SessionState;
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{Array, Expr, LimitClause, Query, Value, ValueWithSpan, VisitMut, VisitorMut};
use serde_json::value::RawValue;
use spillway_domain::services::sql::Parameter;

use super::postgres::{self, template, try_each_expr};
use super::wire::{BoundValue, PgType, Scalar, decode_parameter};

/// By the name after the `$`.
type Types = HashMap<String, PgType>;

/// Returns the type of each parameter of PostgreSQL's protocol, in order.
pub(super) fn bind(
    statement: &mut Statement,
    parameters: &BTreeMap<String, Parameter>,
    inferred: &Types,
) -> Result<Vec<PgType>> {
    let (mut literals, mut types) = (HashMap::new(), BTreeMap::new());
    for (name, parameter) in parameters {
        let literal = match parameter {
            Parameter::Json(json) => json_literal(json, true),
            Parameter::Wire { type_oid, is_binary, value } => {
                let r#type = inferred.get(name).filter(|_| is_untyped(parameter)).copied();
                r#type.map_or_else(|| PgType::of_parameter(*type_oid), Ok).and_then(|r#type| {
                    types.insert(name.parse::<usize>().ok(), r#type);
                    Ok(typed_literal(decode_parameter(r#type, *is_binary, value.as_deref())?, r#type))
                })
            }
        };
        literals.insert(name.as_str(), literal.map_err(|error| plan_datafusion_err!("${name}: {}", error.message()))?);
    }
    each_expr(statement, |expr| {
        if let Some(name) = placeholder(expr) {
            let Some(literal) = literals.get(name) else { return plan_err!("the parameter {expr} has no value") };
            *expr = literal.clone();
        }
        Ok(())
    })?;
    Ok(types.into_values().collect())
}

fn is_untyped(parameter: &Parameter) -> bool {
    matches!(parameter, Parameter::Wire { type_oid, .. } if PgType::is_unknown(*type_oid))
}

fn each_expr(statement: &mut Statement, visit: impl FnMut(&mut Expr) -> Result<()>) -> Result<()> {
    match statement {
        Statement::Explain(explain) => each_expr(&mut explain.statement, visit),
        Statement::Statement(statement) => try_each_expr(&mut **statement, visit),
        _ => Ok(()),
    }
}

fn placeholder(expr: &Expr) -> Option<&str> {
    let Expr::Value(ValueWithSpan { value: Value::Placeholder(name), .. }) = expr else { return None };
    Some(name.trim_start_matches('$'))
}

/// What each parameter is compared with or cast to, where DataFusion can tell. `prepare` makes the statement one that
/// can be planned. A fault is left for the real planning to report.
pub(super) async fn infer_types(
    statement: &Statement,
    parameters: &BTreeMap<String, Parameter>,
    prepare: impl FnOnce(&mut Statement) -> Result<()>,
    state: &SessionState,
) -> Types {
    if !parameters.values().any(is_untyped) {
        return Types::new();
    }
    let (mut statement, mut places) = (statement.clone(), Places::default());
    if let Statement::Statement(statement) = &mut statement {
        let ControlFlow::Continue(()) = VisitMut::visit(&mut **statement, &mut places);
    }
    let planned = async {
        prepare(&mut statement)?;
        postgres::uncorrected_plan(state, statement).await?.get_parameter_types()
    };
    let found = planned.await.unwrap_or_default().into_iter();
    let mut types: Types =
        found.filter_map(|(name, it)| Some((name.trim_start_matches('$').to_owned(), PgType::of(&it?)))).collect();
    types.extend(places.counts.into_iter().map(|name| (name, Scalar::Int8.into())));
    types.extend(places.casts);
    for name in places.arrays {
        types.entry(name).or_insert(Scalar::Text.into()).is_array = true;
    }
    types
}

/// Finds the parameters whose place gives them a type that DataFusion does not infer.
#[derive(Default)]
struct Places {
    /// Those of `LIMIT` and `OFFSET`.
    counts: Vec<String>,
    casts: Types,
    /// Those of `ANY` and `ALL`. Each is left as one of its elements, for that type to be inferred.
    arrays: Vec<String>,
}

impl VisitorMut for Places {
    type Break = Infallible;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Infallible> {
        if let Some(LimitClause::LimitOffset { limit, offset, .. }) = &query.limit_clause {
            let counts = limit.iter().chain(offset.iter().map(|offset| &offset.value));
            self.counts.extend(counts.filter_map(placeholder).map(str::to_owned));
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Infallible> {
        if let Expr::Cast { expr, data_type, .. } = expr {
            self.casts.extend(placeholder(expr).map(str::to_owned).zip(PgType::written(data_type)));
        }
        if let Expr::AnyOp { left, compare_op, right, .. } | Expr::AllOp { left, compare_op, right } = expr
            && let Some(name) = placeholder(right)
        {
            self.arrays.push(name.to_owned());
            *expr = Expr::BinaryOp { left: left.clone(), op: compare_op.clone(), right: right.clone() };
        }
        ControlFlow::Continue(())
    }
}

/// Text is left without a cast, so that it takes its neighbour's type as a quoted literal does.
fn typed_literal(value: BoundValue, r#type: PgType) -> Expr {
    let scalar = |text: Option<String>| {
        let literal = Expr::value(text.map_or(Value::Null, Value::SingleQuotedString));
        match r#type.scalar {
            Scalar::Text => literal,
            Scalar::Bytea => template("decode(CAST($1 AS TEXT), 'hex')", [&literal]),
            other => template(&format!("CAST($1 AS {})", other.sql_name()), [&literal]),
        }
    };
    let as_array = |array| template(&format!("CAST($1 AS {}[])", r#type.scalar.sql_name()), [&array]);
    match value {
        BoundValue::Array(elements) if elements.is_empty() => as_array(array_of(Vec::new())),
        BoundValue::Array(elements) => array_of(elements.into_iter().map(scalar).collect()),
        BoundValue::Scalar(None) if r#type.is_array => as_array(Expr::value(Value::Null)),
        BoundValue::Scalar(text) => scalar(text),
    }
}

pub(super) fn array_of(elem: Vec<Expr>) -> Expr {
    Expr::Array(Array { elem, named: true })
}

fn json_literal(json: &str, may_be_array: bool) -> Result<Expr> {
    let invalid = |error: serde_json::Error| plan_datafusion_err!("{error}");
    let value = match json.as_bytes() {
        b"null" => Value::Null,
        b"true" | b"false" => Value::Boolean(json == "true"),
        [b'"', ..] => Value::SingleQuotedString(serde_json::from_str(json).map_err(invalid)?),
        [b'[', ..] if may_be_array => {
            let elements: Vec<&RawValue> = serde_json::from_str(json).map_err(invalid)?;
            return elements.iter().map(|it| json_literal(it.get(), false)).collect::<Result<_>>().map(array_of);
        }
        [b'[' | b'{', ..] => return plan_err!("a value is text, a number, a boolean, null, or an array of those"),
        // A bare number in ORDER BY would be a column's position.
        _ => return Ok(Expr::Nested(Expr::value(Value::Number(json.into(), false)).into())),
    };
    Ok(Expr::value(value))
}
