//! `CAST` as in PostgreSQL. Arrow's cuts off fractions, and has its own forms of text.

use arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Result, ScalarValue, exec_datafusion_err, exec_err, plan_err};
use datafusion::logical_expr::{self, Expr};
use datafusion::prelude::ident;

use super::kernel::{self, unary};
use super::typed::{Kind, TIMESTAMP, Typed, normal_type};
use super::values::calendar::{SECOND, checked, clock_text};
use super::values::decimal::{self, Decimal, QUOTIENT, QUOTIENT_SCALE};
use super::values::interval::Interval;
use super::values::time_text::{parse_date, parse_instant, parse_timestamp, timestamp_text};
use crate::delta::utc_timestamp;
use crate::sql::sql_type;

pub(super) trait Cast: Sized {
    fn cast(self, to: &DataType) -> Result<Self>;
    /// The cast that a query asks for.
    fn cast_as_written(self, written: &DataType) -> Result<Self>;
    /// An integer or a decimal, as a decimal of the same scale.
    fn numeric(self) -> Result<Self>;
    fn double(self) -> Result<Self>;
    fn text(self) -> Result<Self>;
}

impl Cast for Typed {
    fn cast_as_written(self, written: &DataType) -> Result<Self> {
        match (written, self.kind()) {
            // `NUMERIC` with no scale keeps its argument's.
            (&QUOTIENT, Kind::Integer | Kind::Bigint | Kind::Numeric) => self.numeric(),
            (&QUOTIENT, Kind::Text) if let Some(text) = self.as_text() => Self::decimal(text),
            (DataType::Timestamp(unit @ (TimeUnit::Second | TimeUnit::Millisecond), _), _) => {
                let step = if *unit == TimeUnit::Second { 1_000_000 } else { 1000 };
                Ok(rounded(self.cast(&normal_type(written)?)?, step))
            }
            _ => self.cast(&normal_type(written)?),
        }
    }

    fn numeric(self) -> Result<Self> {
        if self.kind() == Kind::Numeric { Ok(self) } else { self.cast(&decimal::with_scale(0)) }
    }

    fn double(self) -> Result<Self> {
        self.cast(&DataType::Float64)
    }

    fn text(self) -> Result<Self> {
        if self.kind() == Kind::Text { Ok(self) } else { self.cast(&DataType::Utf8) }
    }

    fn cast(self, to: &DataType) -> Result<Self> {
        use Kind::*;
        if self.data_type == *to {
            return Ok(self);
        }
        let (name, from) = (format!("as {}", sql_type(to)), self.kind());
        Ok(match (from, Kind::of(to)) {
            (Null, _) => Self::literal(ScalarValue::try_new_null(to)?),
            (_, Text) => into_text(self)?.cast_by_arrow(to),
            (Integer, Bigint) => self.cast_by_arrow(to),
            (_, Integer | Bigint) if from.is_number() || from == Text => into_integer(self, to),
            (_, Numeric) if from.is_number() || from == Text => into_decimal(self, to),
            (Numeric | Text | Double, Real) => {
                unary(name, self.double()?, DataType::Float64, to_real).cast_by_arrow(to)
            }
            (Numeric, Double) => {
                let scale = self.scale();
                unary(name, self, to.clone(), move |&units: &i128| Ok(Decimal::new(units, scale).to_double()))
            }
            (Text, Double) => unary(name, self, to.clone(), parse_double),
            (Text, Boolean) => unary(name, self, to.clone(), parse_boolean),
            (Text, Date) => unary(name, self, to.clone(), parse_date),
            (Text, Timestamp) => unary(name, self, to.clone(), parse_timestamp),
            (Text, Timestamptz) => unary("as TIMESTAMPTZ", self, to.clone(), parse_instant),
            (Text, Interval) => unary(name, self, to.clone(), |text: &str| self::Interval::parse(text)?.stored()),
            (_, Timestamp | Timestamptz) if from.is_number() => from_seconds(self)?.cast_by_arrow(to),
            (_, Date | Time | Interval) if from.is_number() => {
                let to = sql_type(to);
                return plan_err!(
                    "a number cannot be cast to {to}: write to_timestamp(seconds), or n * INTERVAL '1 day'"
                );
            }
            (Date | Timestamp | Timestamptz | Time | Interval, Integer | Bigint | Numeric | Real | Double) => {
                let from = sql_type(&self.data_type);
                return plan_err!("{from} cannot be cast to a number: write extract(epoch FROM …)");
            }
            (Text, Other) if self.as_text().is_some_and(|text| text.contains('\\')) && *to == DataType::Binary => {
                return plan_err!("write bytes as decode('41', 'hex')");
            }
            _ if let (DataType::List(from), DataType::List(item)) = (&self.data_type, to) => {
                let example = Self { expr: ident("element"), data_type: from.data_type().clone() };
                if example.kind() != Text && kernel::can_fail(&example.cast(item.data_type())?.expr) {
                    return plan_err!("this array cannot be cast as a whole: CAST each value before it is collected");
                }
                self.cast_by_arrow(to)
            }
            _ => self.cast_by_arrow(to),
        })
    }
}

/// The same cast, with null in place of each error.
pub(super) fn try_cast(value: Typed, written: &DataType) -> Result<Expr> {
    let steps = Typed { expr: ident("value"), data_type: value.data_type }.cast_as_written(written)?.expr;
    let lenient = steps.transform_up(|step| {
        Ok(Transformed::yes(match step {
            Expr::Column(_) => value.expr.clone(),
            Expr::Cast(step) => logical_expr::try_cast(*step.expr, step.field.data_type().clone()),
            other => kernel::with_null_for_errors(other),
        }))
    });
    Ok(lenient?.data)
}

/// An argument that is to be a time. PostgreSQL takes a date, or a quoted literal, for one with a zone.
pub(super) fn timestamp(value: Typed) -> Result<Typed> {
    if value.kind() == Kind::Timestamp { Ok(value) } else { value.cast(&utc_timestamp()) }
}

/// A time of day, on 1 January 1970.
pub(super) fn on_first_day(time: Typed) -> Typed {
    let micros = time.cast_by_arrow(&DataType::Time64(TimeUnit::Microsecond));
    unary("on_first_day", micros, TIMESTAMP, |&micros: &i64| Ok(micros))
}

fn from_seconds(seconds: Typed) -> Result<Typed> {
    Ok(unary("to_timestamp", seconds.double()?, utc_timestamp(), |&seconds: &f64| {
        // Counts from 2000, as PostgreSQL does, so that a fraction rounds the same way.
        const YEAR_2000: i64 = 946_684_800;
        let micros = ((seconds - YEAR_2000 as f64) * SECOND as f64).round_ties_even();
        checked(if micros.is_nan() { i128::MAX } else { (micros as i128).saturating_add((YEAR_2000 * SECOND).into()) })
    }))
}

/// To the nearest multiple of `step` microseconds.
fn rounded(time: Typed, step: i64) -> Typed {
    let returns = time.data_type.clone();
    unary(format!("round_to_{step}"), time, returns, move |&time: &i64| Ok((time + step / 2).div_euclid(step) * step))
}

fn into_integer(value: Typed, to: &DataType) -> Typed {
    let (bits, name) = (8 * to.primitive_width().unwrap_or(8), sql_type(to));
    let (label, scale) = (format!("as {name}"), value.scale());
    let fit = move |whole: i128| match (-1 << (bits - 1)..1 << (bits - 1)).contains(&whole) {
        true => Ok(whole as i64),
        false => exec_err!("{whole} is out of range for {name}"),
    };
    let whole = match value.kind() {
        Kind::Text => unary(label, value, DataType::Int64, move |text: &str| {
            fit(text.trim().parse().map_err(|_| exec_datafusion_err!("'{text}' is not an integer"))?)
        }),
        Kind::Numeric => {
            unary(label, value, DataType::Int64, move |&units: &i128| fit(Decimal::new(units, scale).units_at(0)?))
        }
        Kind::Real | Kind::Double => {
            unary(label, value.cast_by_arrow(&DataType::Float64), DataType::Int64, move |x: &f64| {
                match x.abs() < 1e38 {
                    true => fit(x.round_ties_even() as i128),
                    false => exec_err!("{} is out of range for an integer", double_text(*x)),
                }
            })
        }
        _ if value.data_type.primitive_width() <= to.primitive_width() => value,
        _ => unary(label, value.cast_by_arrow(&DataType::Int64), DataType::Int64, move |&x: &i64| fit(x.into())),
    };
    whole.cast_by_arrow(to)
}

fn into_decimal(value: Typed, to: &DataType) -> Typed {
    let &DataType::Decimal128(digits, scale) = to else { return value.cast_by_arrow(to) };
    let (name, to, from) = (format!("as {}", sql_type(to)), to.clone(), value.scale());
    let parse = move |text: &str| Decimal::parse(text)?.fit(digits, scale);
    match value.kind() {
        Kind::Text => unary(name, value, to, parse),
        Kind::Numeric => unary(name, value, to, move |&units: &i128| Decimal::new(units, from).fit(digits, scale)),
        // PostgreSQL keeps only the significant digits that the float type guarantees.
        Kind::Real => unary(name, value, to, move |x: &f32| parse(&format!("{x:.5e}"))),
        Kind::Double => unary(name, value, to, move |x: &f64| parse(&format!("{x:.14e}"))),
        _ if scale == 0 && digits >= 19 => {
            unary(name, value.cast_by_arrow(&DataType::Int64), to, |&x: &i64| Ok(i128::from(x)))
        }
        _ => unary(name, value.cast_by_arrow(&DataType::Int64), to, move |&x: &i64| {
            Decimal::new(x.into(), 0).fit(digits, scale)
        }),
    }
}

fn into_text(value: Typed) -> Result<Typed> {
    let (name, to, scale) = ("as TEXT", DataType::Utf8, value.scale());
    Ok(match value.kind() {
        Kind::Real => unary(name, value, to, |&x: &f32| Ok(real_text(x))),
        Kind::Double => unary(name, value, to, |&x: &f64| Ok(double_text(x))),
        Kind::Numeric => unary(name, value, to, move |&units: &i128| Ok(numeric_text(units, scale))),
        Kind::Timestamp => unary(name, value, to, |&time: &i64| timestamp_text(time)),
        Kind::Timestamptz => unary(name, value, to, |&time: &i64| Ok(timestamp_text(time)? + "+00")),
        Kind::Time => unary(name, on_first_day(value), to, |&time: &i64| Ok(clock_text(time))),
        Kind::Interval => unary(name, value, to, |it: &_| Ok(Interval::from(it).to_string())),
        Kind::Other if value.data_type.is_nested() && !matches!(value.data_type, DataType::Union(..)) => {
            return plan_err!("an array or a row cannot be cast to text: write array_to_string(array, ',')");
        }
        Kind::Other if matches!(value.data_type, DataType::Binary | DataType::BinaryView | DataType::LargeBinary) => {
            return plan_err!(
                "for the text in a BYTEA write convert_from(bytes, 'UTF8'), and for its digits encode(bytes, 'hex')"
            );
        }
        _ => value,
    })
}

pub(super) fn parse_double(text: &str) -> Result<f64> {
    match text.trim().parse::<f64>() {
        Ok(x) if x.is_infinite() && text.contains(|it: char| it.is_ascii_digit()) => {
            exec_err!("'{text}' is out of range for DOUBLE PRECISION")
        }
        Ok(x) => Ok(x),
        Err(_) => exec_err!("'{text}' is not a number"),
    }
}

pub(super) fn parse_boolean(text: &str) -> Result<bool> {
    let word = text.trim().to_ascii_lowercase();
    let begins = |whole: &&str| !matches!(&*word, "" | "o") && whole.starts_with(&word);
    match (["true", "yes", "on", "1"].iter().any(begins), ["false", "no", "off", "0"].iter().any(begins)) {
        (false, false) => exec_err!("'{text}' is neither true nor false"),
        (is_true, _) => Ok(is_true),
    }
}

fn to_real(&x: &f64) -> Result<f64> {
    let is_in_range = (x as f32).is_finite() == x.is_finite() && (x as f32 == 0.0) == (x == 0.0);
    if is_in_range { Ok(f64::from(x as f32)) } else { exec_err!("{x:e} is out of range for a REAL") }
}

pub(crate) fn numeric_text(units: i128, scale: i8) -> String {
    let text = Decimal::new(units, scale).to_string();
    if scale == QUOTIENT_SCALE { text.trim_end_matches('0').trim_end_matches('.').into() } else { text }
}

pub(crate) fn real_text(x: f32) -> String {
    shortest_text(&format!("{x:e}"), 6)
}

pub(crate) fn double_text(x: f64) -> String {
    shortest_text(&format!("{x:e}"), 15)
}

/// Rewrites Rust's `1.5e3`. The exponent stays only if it is below -4, or `plain_digits` or more.
fn shortest_text(scientific: &str, plain_digits: i32) -> String {
    let parts = scientific.split_once('e').map(|(digits, it)| (digits, it.parse::<i32>()));
    let Some((mantissa, Ok(exponent))) = parts else { return scientific.replace("inf", "Infinity") };
    match scientific.parse::<f64>() {
        Ok(x) if (-4..plain_digits).contains(&exponent) => x.to_string(),
        _ => format!("{mantissa}e{exponent:+03}"),
    }
}
