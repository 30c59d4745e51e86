//! Functions on numbers. DataFusion's versions round ties differently, and give NaN where there is no answer.

use arrow::datatypes::DataType;
use datafusion::common::{Result, exec_err};

use crate::sql::postgres::cast::Cast;
use crate::sql::postgres::kernel::{binary, unary};
use crate::sql::postgres::typed::{Kind, Typed};
use crate::sql::postgres::values::decimal::{self, Decimal, QUOTIENT_SCALE, Rounding};

/// `round`, `trunc`, `floor` and `ceil` to a whole number.
pub fn to_whole(name: &str, value: Typed, rounding: Rounding) -> Result<Typed> {
    if value.kind() == Kind::Numeric {
        return to_places(name, value, Typed::integer(0), rounding);
    }
    let round = match rounding {
        Rounding::Nearest => f64::round_ties_even,
        Rounding::TowardZero => f64::trunc,
        Rounding::Down => f64::floor,
        Rounding::Up => f64::ceil,
    };
    Ok(unary(name, value.double()?, DataType::Float64, move |&x: &f64| Ok(round(x))))
}

pub fn to_places(name: &str, value: Typed, places: Typed, rounding: Rounding) -> Result<Typed> {
    let fixed_places =
        places.as_integer().map(|places| places.clamp(0, QUOTIENT_SCALE.max(value.scale()).into()) as i8);
    let places = places.cast(&DataType::Int32)?;
    let round =
        move |number: Decimal, places: i32| number.rounded(places.clamp(-400, number.scale.max(-400)), rounding);
    if value.kind().is_float() {
        // PostgreSQL cannot round a float to places. We round the digits as printed, so that 2.675 gives 2.68.
        return Ok(binary(name, [value.double()?, places], DataType::Float64, move |&x: &f64, &places: &i32| {
            Ok(if x.is_finite() { round(Decimal::parse(&format!("{x:e}"))?, places)?.to_double() } else { x })
        }));
    }
    let (from, to) = (value.scale(), fixed_places.unwrap_or(value.scale()));
    Ok(binary(name, [value.numeric()?, places], decimal::with_scale(to), move |&units: &i128, &places: &i32| {
        round(Decimal::new(units, from), places)?.units_at(to)
    }))
}

pub fn sign(value: Typed) -> Result<Typed> {
    Ok(match value.kind() {
        Kind::Numeric => unary("sign", value, decimal::with_scale(0), |units: &i128| Ok(units.signum())),
        _ => unary("sign", value.double()?, DataType::Float64, |&x: &f64| {
            Ok(f64::from(i8::from(x > 0.0) - i8::from(x < 0.0)))
        }),
    })
}

pub fn div(dividend: Typed, divisor: Typed) -> Result<Typed> {
    let exact = |value: Typed| value.cast_as_written(&decimal::QUOTIENT);
    let sides = [exact(dividend)?, exact(divisor)?];
    let scales = (sides[0].scale(), sides[1].scale());
    Ok(binary("div", sides, decimal::with_scale(0), move |&a: &i128, &b: &i128| {
        Decimal::new(a, scales.0).whole_quotient(Decimal::new(b, scales.1))
    }))
}

/// The functions that have no answer for some arguments.
pub fn partial_function(name: &str) -> Option<fn(f64) -> f64> {
    Some(match name {
        "sqrt" => f64::sqrt,
        "exp" => f64::exp,
        "ln" => f64::ln,
        "log" | "log10" => f64::log10,
        "log2" => f64::log2,
        "asin" => f64::asin,
        "acos" => f64::acos,
        _ => return None,
    })
}

pub fn checked(name: &str, function: fn(f64) -> f64, value: Typed) -> Result<Typed> {
    let label = name.to_owned();
    Ok(unary(name, value.double()?, DataType::Float64, move |&x: &f64| match function(x) {
        result if result.is_finite() || x.is_nan() || (result == x && x > 0.0) => Ok(result),
        _ => exec_err!("{label}({x}) is undefined or out of range: leave such rows out with WHERE or CASE"),
    }))
}

pub fn checked_pair(name: &'static str, function: fn(f64, f64) -> f64, a: Typed, b: Typed) -> Result<Typed> {
    Ok(binary(name, [a.double()?, b.double()?], DataType::Float64, move |&a: &f64, &b: &f64| match function(a, b) {
        result if result.is_finite() || !a.is_finite() || !b.is_finite() => Ok(result),
        _ => exec_err!("{name}({a}, {b}) is undefined or out of range: leave such rows out with WHERE or CASE"),
    }))
}

/// Exact at the powers of 2 and 10, so that `floor(log(10, 1000))` is 3.
pub fn logarithm(base: f64, x: f64) -> f64 {
    match base {
        10.0 => x.log10(),
        ..=0.0 => f64::NAN,
        _ => x.log2() / base.log2(),
    }
}
