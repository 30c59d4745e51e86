//! One expression, whose own parts have been rewritten already.

use datafusion::common::{Result, plan_err};
use datafusion::execution::SessionState;
use datafusion::sql::sqlparser::ast::{
    AccessExpr, BinaryOperator, CastKind, CharacterLength, DataType, DateTimeField, ExactNumberInfo, Expr, Function,
    FunctionArg, FunctionArgExpr, FunctionArgumentClause, FunctionArguments, Ident, Interval, Subscript, TypedString,
    UnaryOperator, Value, ValueWithSpan,
};

use super::names::{NAMED_CAST, show_cast};
use super::nodes::{function_name, template};
use crate::sql::postgres::values::decimal::{Decimal, QUOTIENT_SCALE};

/// A double keeps this many digits of any number.
const DOUBLE_DIGITS: usize = 15;
/// Each key of a JSON path makes the plan deeper.
const MAX_PATH: usize = 16;

pub(super) fn rewrite(expr: &mut Expr, state: &SessionState) -> Result<()> {
    reassociate(expr);
    if let Some(replacement) = replacement(expr, state)? {
        *expr = replacement;
    }
    Ok(())
}

/// The parser lets `IS DISTINCT FROM` swallow an `AND` or `OR` after it, and reads `-2 ^ 2` as `-(2 ^ 2)`.
fn reassociate(expr: &mut Expr) {
    use BinaryOperator::{And, Or, PGExp};
    let weaker: &[BinaryOperator] = match expr {
        Expr::IsDistinctFrom(..) | Expr::IsNotDistinctFrom(..) | Expr::UnaryOp { op: UnaryOperator::Not, .. } => {
            &[And, Or]
        }
        Expr::BinaryOp { op: And, .. } => &[Or],
        Expr::UnaryOp { op: UnaryOperator::Minus, .. } => &[PGExp],
        _ => return,
    };
    let (Expr::IsDistinctFrom(_, last)
    | Expr::IsNotDistinctFrom(_, last)
    | Expr::UnaryOp { expr: last, .. }
    | Expr::BinaryOp { right: last, .. }) = expr
    else {
        return;
    };
    if let Expr::BinaryOp { left, op, right } = &**last
        && weaker.contains(op)
    {
        let (op, right) = (op.clone(), right.clone());
        *last = left.clone();
        reassociate(expr);
        *expr = Expr::BinaryOp { left: expr.clone().into(), op, right };
    }
}

fn replacement(expr: &mut Expr, state: &SessionState) -> Result<Option<Expr>> {
    Ok(match expr {
        Expr::Value(ValueWithSpan { value: Value::Number(digits, _), .. }) => long_number(digits),
        Expr::Subquery(rows) if rows.body.as_select().is_some_and(|select| select.projection.is_empty()) => {
            return plan_err!("a subquery that is to give a value must select one");
        }
        Expr::AtTimeZone { timestamp, time_zone } => Some(template("timezone($1, $2)", [time_zone, timestamp])),
        // DataFusion's interval parser lacks `02:30:00` and `ago`, and splits fractions differently.
        Expr::Interval(Interval { value, leading_field: None, .. })
            if text_of(value).is_some_and(|it| it.contains([':', 'P', '.']) || it.ends_with("ago")) =>
        {
            Some(template("CAST($1 AS INTERVAL)", [value]))
        }
        Expr::TypedString(TypedString { data_type, value, .. }) => {
            cast(&Expr::Value(value.clone()), data_type, CastKind::Cast)?
        }
        Expr::Cast { expr: value, data_type, kind, .. } => {
            let cast = cast(value, data_type, kind.clone())?;
            show_cast(cast.as_ref().unwrap_or(expr)).or(cast)
        }
        Expr::Interval(Interval { value, leading_field: Some(field), .. })
            if *field != DateTimeField::Second && value.to_string().contains('.') =>
        {
            return plan_err!("PostgreSQL drops the fraction of INTERVAL '1.5' DAY: write INTERVAL '1.5 days'");
        }
        // DataFusion would negate only the interval's first number.
        Expr::UnaryOp { op: UnaryOperator::Minus, expr } if matches!(**expr, Expr::Interval(_)) => {
            Some(template("-$1", [expr]))
        }
        // DataFusion will not negate the difference of two times.
        Expr::UnaryOp { op: UnaryOperator::Minus, expr } if !matches!(**expr, Expr::Value(_)) => {
            Some(template("$1 * -1", [expr]))
        }
        Expr::Substring { expr, substring_from: Some(pattern), substring_for: None, .. }
            if text_of(pattern).is_some() =>
        {
            Some(template("array_element(regexp_match($1, $2), 1)", [expr, pattern]))
        }
        Expr::Function(call) => {
            keep_constant_keys(call);
            function(call, state)?
        }
        Expr::AnyOp { left, compare_op, right, .. } => quantified(left, compare_op, right, BinaryOperator::Or)?,
        Expr::AllOp { left, compare_op, right } => quantified(left, compare_op, right, BinaryOperator::And)?,
        Expr::BinaryOp { left, op: BinaryOperator::HashArrow, right } => Some(follow_path(left, right, "$1->$2")?),
        Expr::BinaryOp { left, op: BinaryOperator::HashLongArrow, right } => Some(follow_path(left, right, "$1->>$2")?),
        Expr::BinaryOp { left, op, right } => compare_rows(left, op, right)?,
        Expr::InList { expr, list, negated } if matches!(**expr, Expr::Tuple(_)) => {
            let tests = list.iter().map(|row| compare(expr, &BinaryOperator::Eq, row)).collect::<Result<_>>()?;
            let any = joined(tests, &BinaryOperator::Or);
            Some(if *negated { template("NOT $1", [&any]) } else { any })
        }
        Expr::IsNull(row) | Expr::IsNotNull(row) | Expr::Between { expr: row, .. }
            if matches!(**row, Expr::Tuple(_)) =>
        {
            return plan_err!("a row cannot be tested as a whole here: test each of its values");
        }
        Expr::CompoundFieldAccess { root, access_chain } => {
            // DataFusion would turn `array_agg(…)[n]` into another aggregate, which has no DISTINCT.
            if matches!(&**root, Expr::Nested(inner) if matches!(**inner, Expr::Function(_))) {
                **root = template(&format!("{NAMED_CAST}($1)"), [root]);
            }
            access_chain.iter_mut().try_for_each(from_the_start)?;
            None
        }
        _ => None,
    })
}

/// DataFusion would read a long number as a double, and lose digits.
fn long_number(digits: &str) -> Option<Expr> {
    let number = Decimal::parse(digits).ok()?;
    let is_long =
        number.units.to_string().trim_end_matches('0').len() > DOUBLE_DIGITS && digits.parse::<i64>().is_err();
    is_long.then(|| numeric(digits, number.scale.max(0)))
}

fn numeric(digits: &str, scale: i32) -> Expr {
    template(&format!("CAST($1 AS NUMERIC(38, {scale}))"), [&Expr::value(Value::SingleQuotedString(digits.into()))])
}

fn cast(value: &Expr, to: &DataType, kind: CastKind) -> Result<Option<Expr>> {
    let cast = |data_type| Expr::Cast { kind, expr: value.clone().into(), data_type, format: None, array: false };
    Ok(Some(match to {
        DataType::Float(ExactNumberInfo::None | ExactNumberInfo::Precision(25..)) => cast(DataType::DoublePrecision),
        DataType::Numeric(ExactNumberInfo::None)
            if let Expr::Value(ValueWithSpan { value: Value::Number(digits, _), .. }) = value =>
        {
            numeric(digits, QUOTIENT_SCALE.into())
        }
        DataType::Numeric(ExactNumberInfo::None) | DataType::Decimal(ExactNumberInfo::None) => {
            cast(DataType::Numeric(ExactNumberInfo::PrecisionAndScale(38, QUOTIENT_SCALE.into())))
        }
        DataType::Varchar(Some(CharacterLength::IntegerLength { length, .. })) => {
            template(&format!("left($1, {length})"), [&cast(DataType::Text)])
        }
        DataType::Char(_) => return plan_err!("CHAR pads and cuts its text: write TEXT, or rpad(text, n)"),
        DataType::JSON | DataType::JSONB => {
            return plan_err!("JSON is held as text, and needs no cast: write text->>'name'");
        }
        _ => return Ok(None),
    }))
}

/// In `string_agg(s, ',' ORDER BY 2)` DataFusion would take the 2 for a column's position.
fn keep_constant_keys(call: &mut Function) {
    let FunctionArguments::List(list) = &mut call.args else { return };
    for clause in &mut list.clauses {
        let FunctionArgumentClause::OrderBy(keys) = clause else { continue };
        for key in keys.iter_mut().filter(|key| matches!(key.expr, Expr::Value(_))) {
            key.expr = Expr::Nested(key.expr.clone().into());
        }
    }
}

fn function(call: &Function, state: &SessionState) -> Result<Option<Expr>> {
    let name = function_name(call);
    let FunctionArguments::List(list) = &call.args else { return Ok(None) };
    let has_clause = call.filter.is_some() || call.over.is_some() || !list.clauses.is_empty();
    if state.scalar_functions().contains_key(&name) && (has_clause || list.duplicate_treatment.is_some()) {
        return plan_err!("{name} is not an aggregate: it takes no FILTER, OVER, DISTINCT or ORDER BY");
    }
    if list.args.iter().any(|it| matches!(it, FunctionArg::Unnamed(FunctionArgExpr::QualifiedWildcard(_)))) {
        return plan_err!(
            "{name}(t.*) is not supported: write {name}(*), or to leave out a join's unmatched rows, {name}(t.key)"
        );
    }
    let renamed = |name: &str| Expr::Function(Function { name: Ident::new(name).into(), ..call.clone() });
    let arguments = list.args.iter().map(|argument| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(argument)) => Some(argument),
        _ => None,
    });
    Ok(match (name.as_str(), &arguments.collect::<Option<Vec<_>>>().unwrap_or_default()[..]) {
        ("variance", _) => Some(renamed("var_samp")),
        ("every", _) => Some(renamed("bool_and")),
        ("age", &[time]) => Some(template("age(current_date, $1)", [time])),
        ("date_trunc", &[unit, time, zone]) => Some(template("date_trunc_in_zone($1, $2, $3)", [unit, time, zone])),
        _ => None,
    })
}

/// `#>` or `#>>`, whose whole path the JSON library would take for one key.
fn follow_path(json: &Expr, path: &Expr, last_step: &str) -> Result<Expr> {
    let listed = text_of(path).and_then(|it| it.strip_prefix('{')?.strip_suffix('}')).filter(|it| !it.contains('"'));
    let keys: Vec<Expr> = match (path, listed) {
        (Expr::Array(array), _) => array.elem.clone(),
        (_, Some(keys)) => {
            keys.split(',').map(|key| Expr::value(Value::SingleQuotedString(key.trim().into()))).collect()
        }
        _ => Vec::new(),
    };
    match keys.split_last() {
        Some((last, before)) if before.len() < MAX_PATH => {
            let owner = before.iter().fold(json.clone(), |json, key| template("$1->$2", [&json, key]));
            Ok(template(last_step, [&owner, last]))
        }
        _ => plan_err!("write this JSON path as json->'a'->>'b'"),
    }
}

/// `ANY` or `ALL` of an array, which in DataFusion is never unknown.
fn quantified(value: &Expr, operator: &BinaryOperator, array: &Expr, joiner: BinaryOperator) -> Result<Option<Expr>> {
    const HAS: &str = "CASE WHEN array_has($2, $1) THEN true WHEN empty($2) THEN false \
                       WHEN $1 IS NOT NULL AND array_position($2, NULL) IS NULL AND $2 IS NOT NULL THEN false END";
    Ok(Some(match (array, operator, &joiner) {
        (Expr::Subquery(_), ..) => return Ok(None),
        (Expr::Array(listed), ..) if !listed.elem.is_empty() => {
            joined(listed.elem.iter().map(|element| compare(value, operator, element)).collect::<Result<_>>()?, &joiner)
        }
        (_, BinaryOperator::Eq, BinaryOperator::Or) => template(HAS, [value, array]),
        (_, BinaryOperator::NotEq, BinaryOperator::And) => template(&format!("NOT {HAS}"), [value, array]),
        _ => {
            return plan_err!(
                "an array that is not written out takes only = ANY and <> ALL: use array_min or array_max"
            );
        }
    }))
}

/// When it compares rows, DataFusion treats two nulls as equal.
fn compare_rows(left: &Expr, operator: &BinaryOperator, right: &Expr) -> Result<Option<Expr>> {
    use BinaryOperator::*;
    let (Expr::Tuple(left), Expr::Tuple(right)) = (left, right) else { return Ok(None) };
    if left.len() != right.len() || left.is_empty() {
        return plan_err!("rows of {} and {} values cannot be compared", left.len(), right.len());
    }
    let each =
        |operator| left.iter().zip(right).map(move |(a, b)| compare(a, &operator, b)).collect::<Result<Vec<_>>>();
    Ok(Some(match operator {
        Eq => joined(each(Eq)?, &And),
        NotEq => joined(each(NotEq)?, &Or),
        Lt | LtEq | Gt | GtEq => {
            let mut decided = each(if matches!(operator, Lt | LtEq) { Lt } else { Gt })?.into_iter().zip(each(Eq)?);
            decided.next_back();
            let last = each(operator.clone())?.pop().expect("a row has a value");
            decided.rfold(last, |rest, (here, is_tie)| template("$1 OR $2 AND $3", [&here, &is_tie, &rest]))
        }
        _ => return Ok(None),
    }))
}

fn compare(left: &Expr, operator: &BinaryOperator, right: &Expr) -> Result<Expr> {
    let of_values = || Expr::BinaryOp { left: left.clone().into(), op: operator.clone(), right: right.clone().into() };
    Ok(compare_rows(left, operator, right)?.unwrap_or_else(|| Expr::Nested(of_values().into())))
}

/// Joins the conditions as a balanced tree, so that a long list does not make a deep expression.
fn joined(mut conditions: Vec<Expr>, operator: &BinaryOperator) -> Expr {
    if conditions.len() <= 1 {
        return conditions.pop().unwrap_or_else(|| Expr::value(Value::Boolean(*operator == BinaryOperator::And)));
    }
    let right = joined(conditions.split_off(conditions.len() / 2), operator).into();
    Expr::Nested(Expr::BinaryOp { left: joined(conditions, operator).into(), op: operator.clone(), right }.into())
}

/// DataFusion counts a negative subscript from the end, where PostgreSQL finds nothing.
fn from_the_start(access: &mut AccessExpr) -> Result<()> {
    let bounds = match access {
        AccessExpr::Subscript(Subscript::Index { index }) => vec![index],
        AccessExpr::Subscript(Subscript::Slice { lower_bound, upper_bound, .. }) => {
            lower_bound.iter_mut().chain(upper_bound).collect()
        }
        AccessExpr::Dot(_) => return Ok(()),
    };
    for bound in bounds {
        match bound {
            Expr::UnaryOp { op: UnaryOperator::Minus, .. } => {
                return plan_err!(
                    "a negative subscript finds nothing in PostgreSQL: write array_element(array, -1) for the last"
                );
            }
            Expr::Value(_) => {}
            _ => *bound = template("CASE WHEN $1 < 0 THEN 0 ELSE $1 END", [bound]),
        }
    }
    Ok(())
}

fn text_of(expr: &Expr) -> Option<&str> {
    let Expr::Value(literal) = expr else { return None };
    match &literal.value {
        Value::SingleQuotedString(text) | Value::EscapedStringLiteral(text) => Some(text),
        _ => None,
    }
}
