//! The flags of `spillway import`, which settle what a file leaves ambiguous.

pub use arrow::datatypes::DataType as ColumnType;
use encoding_rs::Encoding;
use jiff::tz::TimeZone;

use crate::delta::utc_timestamp;

pub(super) const DECIMAL_DIGITS: u8 = 38;

/// Each field is the flag of the same name; see `docs/import.md`.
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
    Csv,
    Tsv,
    #[value(alias = "jsonl")]
    Json,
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

/// The types that `--type` names, in the order that they are tried. A decimal's scale follows from its values.
pub fn column_types() -> [(&'static str, ColumnType); 7] {
    use ColumnType::*;
    let (decimal, time) = (("decimal", Decimal128(DECIMAL_DIGITS, 0)), ("timestamp", utc_timestamp()));
    [("text", Utf8), ("boolean", Boolean), ("bigint", Int64), ("double", Float64), decimal, ("date", Date32), time]
}

impl Options {
    /// A flag that is given, but means nothing for such a file.
    pub(super) fn inapplicable_flag(&self, format: FileFormat) -> Option<&'static str> {
        let (is_text, is_csv) = (format != FileFormat::Parquet, matches!(format, FileFormat::Csv | FileFormat::Tsv));
        let parses_text = is_text || !self.types.is_empty() || self.mode == Mode::Append;
        let flags = [
            ("`--decimal` without `--type`", self.decimal.is_some() && !parses_text),
            ("`--dates` without `--type`", self.dates.is_some() && !parses_text),
            ("`--encoding`", self.encoding.is_some() && !is_text),
            ("`--skip-lines`", !self.skip_lines.is_empty() && !is_text),
            ("`--delimiter`", self.delimiter.is_some() && !is_csv),
            ("`--no-quotes`", self.no_quotes && !is_csv),
            ("`--header-line`", self.header_line.is_some() && !is_csv),
            ("`--no-header`", self.no_header && !is_csv),
            ("`--fill-short-rows`", self.fill_short_rows && !is_csv),
            ("`--totals`", self.totals.is_some() && !is_csv),
        ];
        flags.into_iter().find_map(|(flag, is_inapplicable)| is_inapplicable.then_some(flag))
    }
}

#[cfg(test)]
mod tests {
    use clap::ValueEnum;

    use super::*;

    fn spellings<T: ValueEnum>() -> Vec<String> {
        T::value_variants().iter().map(|it| it.to_possible_value().unwrap().get_name().to_owned()).collect()
    }

    #[test]
    fn the_flags_take_the_words_that_the_manual_gives() {
        assert_eq!(spellings::<Totals>(), ["keep", "drop"]);
        assert_eq!(spellings::<FileFormat>(), ["csv", "tsv", "json", "parquet"]);
        assert_eq!(spellings::<DecimalMark>(), ["point", "comma"]);
        assert_eq!(spellings::<DateOrder>(), ["day-first", "month-first"]);
    }
}
