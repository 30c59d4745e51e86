//! What a cell's text may mean, and the types that hold that exactly.

use arrow::datatypes::DataType::{self, *};
use datafusion::common::ScalarValue;
use jiff::civil::Time;
use jiff::tz::TimeZone;

use super::dates::{self, EPOCH, ParsedTime};
use super::numbers::{self, Number};
use super::options::{DateOrder, DecimalMark};
use crate::delta::utc_timestamp;

/// In a column of text these words stay text: `NA` is also Namibia.
const WORDS_FOR_NULL: [&str; 9] = ["", "-", "na", "n/a", "#n/a", "nan", "null", "none", "\\n"];

/// One way to read `1.234` and `01/02/2024`. A column holds numbers or dates, so two notations cover all four cases.
pub(super) type Notation = (DecimalMark, DateOrder);
pub(super) const NOTATIONS: [Notation; 2] =
    [(DecimalMark::Point, DateOrder::DayFirst), (DecimalMark::Comma, DateOrder::MonthFirst)];

pub(super) struct Cell {
    pub text: String,
    pub kind: CellKind,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum CellKind {
    /// A CSV cell, since CSV has only text.
    Untyped,
    String,
    /// A number of JSON or Parquet, which is spelt alike in every country.
    Typed,
}

/// What gives a column its type. `--type` alone may round a value or drop its leading zeros.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum TypedBy {
    Values,
    Table,
    Flag,
}

#[derive(PartialEq)]
pub(super) enum Value {
    Boolean(bool),
    Number(Number),
    ParsedTime(ParsedTime),
}

impl Cell {
    /// Whether the cell is null in a column that is not text.
    pub fn means_null(&self) -> bool {
        self.kind != CellKind::Typed && WORDS_FOR_NULL.iter().any(|word| self.text.trim().eq_ignore_ascii_case(word))
    }

    pub fn read(&self, (mark, order): Notation) -> Option<Value> {
        let (text, is_typed) = (self.text.trim(), self.kind == CellKind::Typed);
        let number = numbers::parse(text, if is_typed { DecimalMark::Point } else { mark });
        let number = number.map(|it| Value::Number(Number { is_identifier: it.is_identifier && !is_typed, ..it }));
        let boolean = || text.to_ascii_lowercase().parse().ok().map(Value::Boolean);
        number.or_else(|| dates::parse(text, order).map(Value::ParsedTime)).or_else(boolean)
    }
}

impl Value {
    /// `None` if the type `to` would change the value.
    pub fn convert(&self, to: &DataType, typed_by: TypedBy, zone: &TimeZone) -> Option<ScalarValue> {
        let (is_wanted, may_round) = (typed_by != TypedBy::Values, typed_by == TypedBy::Flag);
        Some(match (self, to) {
            (Self::Boolean(value), Boolean) => ScalarValue::from(*value),
            (Self::Number(it), &Decimal128(digits, scale)) if is_wanted || !it.is_identifier => {
                let unscaled = it.unscaled(scale).filter(|whole| whole.abs() < 10_i128.pow(digits.into()))?;
                ScalarValue::Decimal128(Some(unscaled), digits, scale)
            }
            (Self::Number(it), _) if it.is_identifier && !may_round => return None,
            (Self::Number(it), Int8 | Int16 | Int32 | Int64) if is_wanted || it.places.is_none() => {
                let whole = ScalarValue::from(i64::try_from(it.unscaled(0)?).ok()?);
                if *to == Int64 { whole } else { whole.cast_to(to).ok()? }
            }
            (Self::Number(it), Float64) if may_round || it.is_shown_as(format!("{:e}", it.nearest)) => {
                it.nearest.into()
            }
            (Self::Number(it), Float32) => {
                Some(it.nearest as f32).filter(|real| it.is_shown_as(format!("{real:e}")))?.into()
            }
            (Self::Number(it), _) if is_wanted => {
                Self::ParsedTime(dates::from_serial(it.nearest)?).convert(to, typed_by, zone)?
            }
            (Self::ParsedTime(it), Date32) if it.time.is_none_or(|time| is_wanted && time == Time::midnight()) => {
                ScalarValue::Date32(Some((it.date.duration_since(EPOCH.date()).as_hours() / 24) as i32))
            }
            (Self::ParsedTime(it), _) if *to == utc_timestamp() => {
                let nanos = Some(it.elapsed(zone)?.as_nanos()).filter(|nanos| may_round || nanos % 1000 == 0)?;
                ScalarValue::TimestampMicrosecond(Some(nanos.div_euclid(1000) as i64), Some("UTC".into()))
            }
            _ => return None,
        })
    }
}

pub(super) fn looks_like_data(text: &str) -> bool {
    let reads = |(mark, order)| numbers::parse(text, mark).is_some() || dates::parse(text, order).is_some();
    text.contains(|c: char| c.is_ascii_digit()) && NOTATIONS.into_iter().any(reads)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn converted(text: &str, to: DataType, typed_by: TypedBy) -> Option<ScalarValue> {
        Cell { text: text.into(), kind: CellKind::Untyped }.read(NOTATIONS[0])?.convert(&to, typed_by, &TimeZone::UTC)
    }

    #[test]
    fn only_a_flag_may_round_or_drop_leading_zeros() {
        for (text, to, expected) in
            [("007", Int64, ScalarValue::from(7_i64)), ("0.10000000000000000001", Float64, 0.1.into())]
        {
            assert_eq!(converted(text, to.clone(), TypedBy::Values), None);
            assert_eq!(converted(text, to.clone(), TypedBy::Table), None);
            assert_eq!(converted(text, to, TypedBy::Flag), Some(expected));
        }
    }

    #[test]
    fn a_tables_type_takes_what_it_holds_exactly() {
        assert_eq!(converted("2.0", Int64, TypedBy::Values), None);
        assert_eq!(converted("2.0", Int64, TypedBy::Table), Some(2_i64.into()));
        assert_eq!(converted("2.5", Int64, TypedBy::Table), None);
        assert_eq!(converted("128", Int8, TypedBy::Table), None);
        assert_eq!(converted("1970-01-03 00:00", Date32, TypedBy::Table), Some(ScalarValue::Date32(Some(2))));
        assert_eq!(converted("1970-01-03 00:01", Date32, TypedBy::Table), None);
    }
}
