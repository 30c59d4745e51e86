//! `+`, `-`, `*`, `/` and `%`. DataFusion's operators wrap around, and know few of the operations on times.

use arrow::datatypes::DataType;
use datafusion::common::{Result, exec_datafusion_err, exec_err, plan_err};
use datafusion::logical_expr::Operator::{self, Divide, Minus, Modulo, Multiply, Plus};

use super::cast::{Cast, on_first_day};
use super::kernel::{binary, unary};
use super::typed::{INTERVAL, Kind, TIMESTAMP, Typed};
use super::values::calendar::checked_day;
use super::values::decimal::{self, Decimal, QUOTIENT, QUOTIENT_SCALE, division_by_zero};
use super::values::interval::Interval;
use crate::sql::sql_type;

/// Gives the units of the result at the given scale.
type Operation = fn(Decimal, Decimal, i8) -> Result<i128>;

pub(super) const OPERATORS: [Operator; 5] = [Plus, Minus, Multiply, Divide, Modulo];

pub(super) fn apply(left: Typed, operator: Operator, right: Typed) -> Result<Typed> {
    use Kind::*;
    let (left, right) = (resolve(left.clone(), operator, &right)?, resolve(right, operator, &left)?);
    let (name, kinds) = (operator.to_string(), (left.kind(), right.kind()));
    let sign = if operator == Minus { -1 } else { 1 };
    Ok(match (kinds.0, operator, kinds.1) {
        (Null, _, Null) => left,
        (a, _, b) if a.is_number() && b.is_number() && (a.max(b).is_integer() || OPERATORS.contains(&operator)) => {
            match a.max(b) {
                Integer | Bigint => on_integers(left, operator, right)?,
                Numeric => on_decimals(left.numeric()?, operator, right.numeric()?),
                _ if a == Real && b == Real => {
                    on_doubles(left.double()?, operator, right.double()?).cast(&DataType::Float32)?
                }
                _ => on_doubles(left.double()?, operator, right.double()?),
            }
        }
        (Date, Minus, Date) => binary(name, [left, right], DataType::Int32, |a: &i32, b: &i32| Ok(a - b)),
        (Date, Plus | Minus, Integer | Bigint | Numeric) if right.scale() == 0 => {
            binary(name, [left, right.cast(&DataType::Int32)?], DataType::Date32, move |&date: &i32, &days: &i32| {
                checked_day(i64::from(date) + sign * i64::from(days))
            })
        }
        (Date, Plus | Minus, Interval) => apply(left.cast(&TIMESTAMP)?, operator, right)?,
        (Date, Plus, Time) => {
            binary(name, [left.cast(&TIMESTAMP)?, on_first_day(right)], TIMESTAMP, |a: &i64, b: &i64| Ok(a + b))
        }
        (Timestamp | Timestamptz, Plus | Minus, Interval) => {
            let returns = left.data_type.clone();
            binary(name, [left, right], returns, move |&time: &i64, it: &_| {
                self::Interval::from(it).times(sign).added_to(time)
            })
        }
        (a, Minus, b) if a.is_datetime() && b.is_datetime() => {
            binary(name, [left.cast(&TIMESTAMP)?, right.cast(&TIMESTAMP)?], INTERVAL, |a: &i64, b: &i64| {
                self::Interval::of_micros(i128::from(*a) - i128::from(*b)).in_days().stored()
            })
        }
        (Time, Minus, Time) => binary(name, [left, right].map(on_first_day), INTERVAL, |a: &i64, b: &i64| {
            self::Interval::of_micros((a - b).into()).stored()
        }),
        (Time, Plus | Minus, Interval) => {
            let returns = left.data_type.clone();
            apply(on_first_day(left), operator, right)?.cast_by_arrow(&returns)
        }
        (Interval, Plus | Minus, Interval) => binary(name, [left, right], INTERVAL, move |a: &_, b: &_| {
            self::Interval::from(a).plus(self::Interval::from(b).times(sign)).stored()
        }),
        (Interval, Multiply | Divide, b) if b.is_number() => {
            binary(name, [left, right.double()?], INTERVAL, move |it: &_, &by: &f64| match operator {
                Multiply => self::Interval::from(it).scaled(|part| part * by)?.stored(),
                _ if by == 0.0 => Err(division_by_zero()),
                _ => self::Interval::from(it).scaled(|part| part / by)?.stored(),
            })
        }
        (Integer | Bigint | Numeric | Time, Plus, Date) | (Interval, Plus, Date | Timestamp | Timestamptz | Time) => {
            apply(right, operator, left)?
        }
        (a, Multiply, Interval) if a.is_number() => apply(right, operator, left)?,
        _ => {
            let (left, right) = (sql_type(&left.data_type), sql_type(&right.data_type));
            return plan_err!(
                "there is no {left} {operator} {right}: CAST one side, or write a length of time as an INTERVAL"
            );
        }
    })
}

pub(super) fn negate(value: Typed) -> Result<Typed> {
    match value.kind() {
        Kind::Interval => Ok(unary("-", value, INTERVAL, |it: &_| Interval::from(it).times(-1).stored())),
        Kind::Real | Kind::Double => apply(value.clone(), Multiply, Typed::integer(-1).cast(&value.data_type)?),
        _ => apply(Typed::integer(0), Minus, value),
    }
}

/// Gives a `NULL` or a quoted literal its type.
fn resolve(value: Typed, operator: Operator, other: &Typed) -> Result<Typed> {
    if !value.is_unknown() || other.is_unknown() {
        return Ok(value);
    }
    match (other.kind(), operator) {
        (Kind::Date | Kind::Timestamp | Kind::Timestamptz | Kind::Time, Plus) => value.cast(&INTERVAL),
        (Kind::Interval, Multiply | Divide) => value.double(),
        (Kind::Numeric, _) => value.cast_as_written(&QUOTIENT),
        _ => value.cast(&other.data_type),
    }
}

fn on_integers(left: Typed, operator: Operator, right: Typed) -> Result<Typed> {
    let exactly = move |a: i64, b: i64| {
        let result = match operator {
            Divide | Modulo if b == 0 => return Err(division_by_zero()),
            Plus => a.checked_add(b),
            Minus => a.checked_sub(b),
            Multiply => a.checked_mul(b),
            Divide => a.checked_div(b),
            Operator::BitwiseXor => Some(a ^ b),
            _ => Some(a.wrapping_rem(b)),
        };
        result.ok_or_else(|| {
            exec_datafusion_err!("{a} {operator} {b} is out of range for BIGINT: CAST a side to NUMERIC")
        })
    };
    let is_wide = left.kind().max(right.kind()) == Kind::Bigint;
    // `4 * 1024 * 1024 * 1024` is meant as a constant, though no INTEGER holds it.
    if let (Some(a), Some(b), false) = (left.as_integer(), right.as_integer(), is_wide)
        && let Ok(constant) = exactly(a, b)
    {
        return Ok(Typed::integer(constant));
    }
    let returns = if is_wide { DataType::Int64 } else { DataType::Int32 };
    let (name, sides) = (operator.to_string(), [left.cast(&returns)?, right.cast(&returns)?]);
    Ok(match is_wide {
        true => binary(name, sides, returns, move |&a: &i64, &b: &i64| exactly(a, b)),
        false => binary(name, sides, returns, move |&a: &i32, &b: &i32| {
            i32::try_from(exactly(a.into(), b.into())?)
                .or_else(|_| exec_err!("{a} {operator} {b} is out of range for INTEGER: CAST a side to BIGINT"))
        }),
    })
}

fn on_decimals(left: Typed, operator: Operator, right: Typed) -> Typed {
    let scales = (left.scale(), right.scale());
    let (widest, finest) = (scales.0.max(scales.1), scales.0.max(scales.1).max(QUOTIENT_SCALE));
    let (scale, operation): (_, Operation) = match operator {
        Plus => (widest, Decimal::add),
        Minus => (widest, Decimal::subtract),
        Multiply => (finest.min(scales.0 + scales.1), Decimal::multiply),
        Divide => (QUOTIENT_SCALE, Decimal::divide),
        _ => (widest, Decimal::remainder),
    };
    binary(operator.to_string(), [left, right], decimal::with_scale(scale), move |&a: &i128, &b: &i128| {
        operation(Decimal::new(a, scales.0), Decimal::new(b, scales.1), scale)
    })
}

fn on_doubles(left: Typed, operator: Operator, right: Typed) -> Typed {
    binary(operator.to_string(), [left, right], DataType::Float64, move |&a: &f64, &b: &f64| {
        let result = match operator {
            Divide | Modulo if b == 0.0 && !a.is_nan() => return Err(division_by_zero()),
            Plus => a + b,
            Minus => a - b,
            Multiply => a * b,
            Divide => a / b,
            _ => a % b,
        };
        if result.is_infinite() && a.is_finite() && b.is_finite() {
            return exec_err!("{a:e} {operator} {b:e} is out of range for DOUBLE PRECISION");
        }
        Ok(result)
    })
}
