//! What someone may say about their file, where it cannot speak for itself.

use arrow::datatypes::DataType;
use encoding_rs::Encoding;
use jiff::tz::TimeZone;

use crate::columns::utc_timestamp;

/// Each is the flag of the same name; see `docs/import.md`.
#[derive(Debug, Clone, Default)]
pub struct Options {
    pub mode: Mode,
    pub format: Option<FileFormat>,
    pub encoding: Option<&'static Encoding>,
    pub delimiter: Option<u8>,
    pub no_quotes: bool,
    pub header_line: Option<u64>,
    pub no_header: bool,
    pub columns: Vec<String>,
    pub skip_lines: Vec<u64>,
    pub fill_short_rows: bool,
    pub totals: Option<Totals>,
    pub types: Vec<(String, ColumnType)>,
    pub decimal: Option<DecimalMark>,
    pub dates: Option<DateOrder>,
    pub time_zone: Option<TimeZone>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Mode {
    #[default]
    Create,
    Replace,
    Append,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum FileFormat {
    #[value(alias = "tsv")]
    Csv,
    Jsonl,
    Parquet,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Totals {
    Keep,
    Drop,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum DecimalMark {
    Point,
    Comma,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum DateOrder {
    DayFirst,
    MonthFirst,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum ColumnType {
    Text,
    Boolean,
    Bigint,
    Double,
    Date,
    Timestamp,
}

impl ColumnType {
    /// How to read text for a column that has this type in a table.
    pub(super) fn nearest(stored: &DataType) -> Self {
        match stored {
            DataType::Boolean => Self::Boolean,
            DataType::Date32 => Self::Date,
            DataType::Timestamp(..) => Self::Timestamp,
            whole if whole.is_integer() => Self::Bigint,
            number if number.is_numeric() => Self::Double,
            _ => Self::Text,
        }
    }

    pub(super) fn data_type(self) -> DataType {
        match self {
            Self::Text => DataType::Utf8,
            Self::Boolean => DataType::Boolean,
            Self::Bigint => DataType::Int64,
            Self::Double => DataType::Float64,
            Self::Date => DataType::Date32,
            Self::Timestamp => utc_timestamp(),
        }
    }

    pub(super) fn plural(self) -> &'static str {
        match self {
            Self::Text => "text",
            Self::Boolean => "`true` and `false`",
            Self::Bigint => "whole numbers",
            Self::Double => "numbers",
            Self::Date => "dates",
            Self::Timestamp => "times",
        }
    }
}
