//! The ways in which a column's text can be read as something other than text.

use super::dates::{self, Moment};
use super::numbers::{self, Number};
use super::{ColumnType, DateOrder, DecimalMark};

/// In a column of text these are text: `NA` is also Namibia.
const WORDS_FOR_NULL: [&str; 9] = ["", "-", "na", "n/a", "#n/a", "nan", "null", "none", "\\n"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Reading {
    Booleans,
    Numbers(DecimalMark),
    Dates(DateOrder),
    /// Only for a column that is known to hold dates or times.
    SerialDates,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Value {
    Boolean(bool),
    Number(Number),
    Moment(Moment),
}

impl Reading {
    /// Rivals stand side by side.
    pub const ALL: [Self; 6] = [
        Self::Booleans,
        Self::Numbers(DecimalMark::Point),
        Self::Numbers(DecimalMark::Comma),
        Self::Dates(DateOrder::DayFirst),
        Self::Dates(DateOrder::MonthFirst),
        Self::SerialDates,
    ];

    pub fn read(self, text: &str) -> Option<Value> {
        match self {
            Self::Booleans => text.to_ascii_lowercase().parse().ok().map(Value::Boolean),
            Self::Numbers(mark) => numbers::parse(text, mark).map(Value::Number),
            Self::Dates(order) => dates::parse(text, order).map(Value::Moment),
            Self::SerialDates => dates::from_serial(text.replace(',', ".").parse().ok()?).map(Value::Moment),
        }
    }

    /// The types that it can give: the narrow one, and the one that holds all of its values.
    pub fn types(self) -> [ColumnType; 2] {
        match self {
            Self::Booleans => [ColumnType::Boolean; 2],
            Self::Numbers(_) => [ColumnType::Bigint, ColumnType::Double],
            Self::Dates(_) | Self::SerialDates => [ColumnType::Date, ColumnType::Timestamp],
        }
    }
}

impl Value {
    /// Whether it is written as a value of its reading's wider type.
    pub fn is_wide(self) -> bool {
        matches!(self, Self::Number(Number::Real(_)) | Self::Moment(Moment { time: Some(_), .. }))
    }
}

pub(super) fn means_null(text: &str) -> bool {
    WORDS_FOR_NULL.iter().any(|word| text.eq_ignore_ascii_case(word))
}

pub(super) fn looks_like_data(text: &str) -> bool {
    text.contains(|c: char| c.is_ascii_digit()) && Reading::ALL.iter().any(|reading| reading.read(text).is_some())
}
