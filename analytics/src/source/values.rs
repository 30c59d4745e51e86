//! Reads JSON values into a column. A value that its column would change does not fit.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanBuilder, Date32Builder, Decimal128Builder, Float64Builder, Int64Builder};
use arrow::array::{StringBuilder, TimestampMicrosecondBuilder};
use arrow::datatypes::DataType;
use spillway_domain::epoch::{PLAUSIBLE_MICROS, from_epoch};
use spillway_schemas::READABLE_MICROS;

use super::ColumnType;
use super::members::Text;
use crate::delta::utc_timestamp;
use crate::sql::postgres::values::calendar::{DAY, day_of};
use crate::sql::postgres::values::decimal::{Decimal, Rounding};
use crate::sql::postgres::values::time_text::parse_instant;

/// A value that is known to fit its column.
pub enum Value<'a> {
    Null,
    Text(Cow<'a, str>),
    Integer(i64),
    Double(f64),
    Boolean(bool),
    Decimal(i128),
}

impl<'a> Value<'a> {
    /// A number or a boolean may be in quotes, as protobuf's JSON writes a long one.
    pub fn parse(json: &'a str, r#type: ColumnType) -> Option<Self> {
        let text = match json.as_bytes() {
            b"null" => return Some(Self::Null),
            [b'"', inside @ .., _] if inside.contains(&b'\\') => serde_json::from_str::<Text>(json).ok()?.0,
            [b'"', ..] => json[1..json.len() - 1].into(),
            _ => json.into(),
        };
        let written =
            || parse_instant(&text).ok().filter(|time| json.starts_with('"') && READABLE_MICROS.contains(time));
        let time = || written().or_else(|| from_epoch(&text).filter(|time| PLAUSIBLE_MICROS.contains(time)));
        Some(match r#type {
            ColumnType::Text => Self::Text(text),
            ColumnType::Bigint => Self::Integer(integer(&text)?),
            ColumnType::Double => Self::Double(double(&text)?),
            ColumnType::Boolean => Self::Boolean(text.parse().ok()?),
            ColumnType::Timestamp => Self::Integer(time()?),
            ColumnType::Date => Self::Integer(day_of(time().filter(|time| time % DAY == 0)?).into()),
            ColumnType::Decimal(digits, scale) => Self::Decimal(decimal(&text, digits, scale)?),
        })
    }
}

/// `10.0` is an integer, and the text `007` is not.
fn integer(text: &str) -> Option<i64> {
    let is_padded = matches!(text.as_bytes(), [b'0', b'0'..=b'9', ..] | [b'+', ..]);
    text.parse().ok().or_else(|| decimal(text, 19, 0)?.try_into().ok()).filter(|_| !is_padded)
}

/// A fraction takes the nearest value, but an integer, which may be an id, must keep every digit.
fn double(text: &str) -> Option<f64> {
    const EXACT_BELOW: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;
    let number: f64 = text.parse().ok()?;
    let is_kept = match number.is_finite() {
        true => number.abs() < EXACT_BELOW || text.contains(['.', 'e', 'E']) || number.to_string() == text,
        false => ["NaN", "Infinity", "-Infinity"].contains(&text),
    };
    is_kept.then_some(number)
}

fn decimal(text: &str, digits: u8, scale: u8) -> Option<i128> {
    let number = Decimal::parse(text).ok()?;
    let [down, up] =
        [Rounding::Down, Rounding::Up].map(|way| number.rounded(scale.into(), way).ok().map(|it| it.units));
    number.fit(digits, scale.cast_signed()).ok().filter(|_| down == up)
}

impl ColumnType {
    pub(crate) fn data_type(self) -> DataType {
        match self {
            Self::Text => DataType::Utf8,
            Self::Bigint => DataType::Int64,
            Self::Double => DataType::Float64,
            Self::Boolean => DataType::Boolean,
            Self::Timestamp => utc_timestamp(),
            Self::Date => DataType::Date32,
            Self::Decimal(digits, scale) => DataType::Decimal128(digits, scale.cast_signed()),
        }
    }
}

pub enum Builder {
    Text(StringBuilder),
    Bigint(Int64Builder),
    Double(Float64Builder),
    Boolean(BooleanBuilder),
    Timestamp(TimestampMicrosecondBuilder),
    Date(Date32Builder),
    Decimal(Decimal128Builder),
}

impl Builder {
    pub fn new(r#type: ColumnType) -> Self {
        let data_type = r#type.data_type();
        match r#type {
            ColumnType::Text => Self::Text(StringBuilder::new()),
            ColumnType::Bigint => Self::Bigint(Int64Builder::new()),
            ColumnType::Double => Self::Double(Float64Builder::new()),
            ColumnType::Boolean => Self::Boolean(BooleanBuilder::new()),
            ColumnType::Timestamp => Self::Timestamp(TimestampMicrosecondBuilder::new().with_data_type(data_type)),
            ColumnType::Date => Self::Date(Date32Builder::new()),
            ColumnType::Decimal(..) => Self::Decimal(Decimal128Builder::new().with_data_type(data_type)),
        }
    }

    /// `value` was parsed for this builder's type, so what matches no arm of its own is null.
    pub fn push(&mut self, value: Value) {
        match (self, value) {
            (Self::Text(column), Value::Text(text)) => column.append_value(text),
            (Self::Bigint(column), Value::Integer(number)) => column.append_value(number),
            (Self::Double(column), Value::Double(number)) => column.append_value(number),
            (Self::Boolean(column), Value::Boolean(flag)) => column.append_value(flag),
            (Self::Timestamp(column), Value::Integer(micros)) => column.append_value(micros),
            (Self::Date(column), Value::Integer(day)) => column.append_value(day as i32),
            (Self::Decimal(column), Value::Decimal(units)) => column.append_value(units),
            (Self::Text(column), _) => column.append_null(),
            (Self::Bigint(column), _) => column.append_null(),
            (Self::Double(column), _) => column.append_null(),
            (Self::Boolean(column), _) => column.append_null(),
            (Self::Timestamp(column), _) => column.append_null(),
            (Self::Date(column), _) => column.append_null(),
            (Self::Decimal(column), _) => column.append_null(),
        }
    }

    pub fn finish(self) -> ArrayRef {
        match self {
            Self::Text(mut column) => Arc::new(column.finish()),
            Self::Bigint(mut column) => Arc::new(column.finish()),
            Self::Double(mut column) => Arc::new(column.finish()),
            Self::Boolean(mut column) => Arc::new(column.finish()),
            Self::Timestamp(mut column) => Arc::new(column.finish()),
            Self::Date(mut column) => Arc::new(column.finish()),
            Self::Decimal(mut column) => Arc::new(column.finish()),
        }
    }
}

#[cfg(test)]
mod tests {
    use arrow::util::display::array_value_to_string;

    use super::*;

    fn stored(json: &str, r#type: &str) -> Option<String> {
        let r#type = r#type.parse().unwrap();
        let mut column = Builder::new(r#type);
        column.push(Value::parse(json, r#type)?);
        Some(array_value_to_string(&column.finish(), 0).unwrap())
    }

    #[test]
    fn a_value_is_stored_as_it_was_written() {
        for (json, r#type, expected) in [
            (r#""a\nb""#, "TEXT", "a\nb"),
            (r#"{"a": 1.10}"#, "TEXT", r#"{"a": 1.10}"#),
            ("10.0", "BIGINT", "10"),
            (r#""-9007199254740993""#, "BIGINT", "-9007199254740993"),
            ("7", "DOUBLE", "7.0"),
            (r#""NaN""#, "DOUBLE", "NaN"),
            ("19.900", "DECIMAL(6, 2)", "19.90"),
            (r#""2031-05-17T09:30:00+02:00""#, "TIMESTAMP", "2031-05-17T07:30:00Z"),
            ("1798761600125", "TIMESTAMP", "2027-01-01T00:00:00.125Z"),
            (r#""1969-05-17""#, "DATE", "1969-05-17"),
        ] {
            assert_eq!(stored(json, r#type).as_deref(), Some(expected), "{json}");
        }
    }

    #[test]
    fn a_value_that_its_column_would_change_does_not_fit() {
        for (json, r#type) in [
            ("10.5", "BIGINT"),
            (r#""007""#, "BIGINT"),
            (r#""""#, "BIGINT"),
            ("9223372036854775808", "BIGINT"),
            ("9007199254740993", "DOUBLE"),
            ("1e999", "DOUBLE"),
            ("19.999", "DECIMAL(6, 2)"),
            ("1e-400", "DECIMAL(6, 2)"),
            ("1", "BOOLEAN"),
            ("20310517", "TIMESTAMP"),
            (r#""2031-05-17T09:30:00Z""#, "DATE"),
        ] {
            assert_eq!(stored(json, r#type), None, "{json}");
        }
    }
}
