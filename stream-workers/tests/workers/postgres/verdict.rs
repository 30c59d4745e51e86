//! Whether two answers are the same.

use arrow::array::{Array, ArrayRef, RecordBatch};
use arrow::datatypes::DataType;
use arrow::util::display::array_value_to_string;
use datafusion::common::ScalarValue;

use super::server::Rows;

/// Sums of doubles depend on their order, and PostgreSQL gives a quotient as few as 16 digits.
const TOLERANCE: f64 = 1e-9;
const DAY: i128 = 86_400_000_000;

#[derive(Debug, PartialEq)]
pub enum Verdict {
    Right,
    Wrong(String),
    /// PostgreSQL answers it.
    Refused(String),
    BothFail,
    /// With PostgreSQL's error. There is nothing to compare with.
    OnlyWeAnswer(String),
}

#[derive(Debug, Clone, PartialEq)]
enum Cell {
    Null,
    /// A double, or a decimal that has been rounded.
    About(f64),
    /// In microseconds, with 30 days to a month.
    Interval(i128),
    /// Digits, with no zeros at the end of a fraction.
    Number(String),
    Text(String),
}

impl Verdict {
    pub fn of(query: &str, ours: Result<Vec<RecordBatch>, String>, theirs: Result<Rows, String>) -> Self {
        let (ours, theirs) = match (ours, theirs) {
            (Ok(ours), Ok(theirs)) => (cells(&ours), theirs),
            (Err(cause), Ok(_)) => return Self::Refused(cause),
            (Ok(_), Err(cause)) => return Self::OnlyWeAnswer(cause),
            (Err(_), Err(_)) => return Self::BothFail,
        };
        let (counts, mut unmatched) = (format!("{} rows for {}", ours.len(), theirs.len()), theirs);
        let reach = if is_ordered(query) { 1 } else { usize::MAX };
        for row in &ours {
            let is_same = |theirs: &Vec<_>| row.len() == theirs.len() && row.iter().zip(theirs).all(|(a, b)| a.is(b));
            match unmatched.iter().take(reach).position(is_same) {
                Some(at) => drop(unmatched.remove(at)),
                None => {
                    return Self::Wrong(format!(
                        "{counts}: {row:?}, where PostgreSQL has {:?}",
                        &unmatched[..unmatched.len().min(2)]
                    ));
                }
            }
        }
        unmatched.first().map_or(Self::Right, |row| Self::Wrong(format!("{counts}: none is {row:?}")))
    }
}

/// Whether it has an `ORDER BY` outside all parentheses.
fn is_ordered(query: &str) -> bool {
    query.rsplit_once("ORDER BY").is_some_and(|(_, rest)| rest.matches('(').count() == rest.matches(')').count())
}

fn cells(batches: &[RecordBatch]) -> Vec<Vec<Cell>> {
    let row = |batch: &RecordBatch, row: usize| batch.columns().iter().map(|column| Cell::of(column, row)).collect();
    batches.iter().flat_map(|batch| (0..batch.num_rows()).map(move |at| row(batch, at))).collect()
}

impl Cell {
    fn of(column: &ArrayRef, row: usize) -> Self {
        let text = || array_value_to_string(column, row).unwrap();
        match (ScalarValue::try_from_array(column, row).unwrap(), column.data_type()) {
            (value, _) if value.is_null() => Self::Null,
            (_, DataType::Float32 | DataType::Float64 | DataType::Decimal128(_, 16..)) => {
                Self::About(text().parse().unwrap())
            }
            (_, number) if number.is_numeric() => Self::Number(without_zeros(&text())),
            (ScalarValue::Boolean(Some(is_true)), _) => Self::Text(if is_true { "t" } else { "f" }.into()),
            (ScalarValue::DurationMicrosecond(Some(micros)), _) => Self::Interval(micros.into()),
            (ScalarValue::DurationNanosecond(Some(nanos)), _) => Self::Interval(i128::from(nanos) / 1000),
            (ScalarValue::IntervalMonthDayNano(Some(it)), _) => Self::Interval(
                (i128::from(it.months) * 30 + i128::from(it.days)) * DAY + i128::from(it.nanoseconds) / 1000,
            ),
            (_, DataType::Timestamp(_, zone)) => {
                Self::Text(like_postgres(&text(), zone.as_ref().map_or("", |_| "+00")))
            }
            (_, DataType::Date32 | DataType::Time64(_)) => Self::Text(like_postgres(&text(), "")),
            _ => Self::Text(text()),
        }
    }

    fn is(&self, theirs: &Option<String>) -> bool {
        let Some(theirs) = theirs else { return *self == Self::Null };
        match self {
            Self::Null => false,
            Self::About(ours) => theirs.parse().is_ok_and(|theirs: f64| {
                let is_near = theirs.is_finite() && (ours - theirs).abs() <= TOLERANCE * theirs.abs().max(1.0);
                is_near || *ours == theirs || (ours.is_nan() && theirs.is_nan())
            }),
            Self::Interval(ours) => interval_length(theirs) == Some(*ours),
            Self::Number(ours) => *ours == without_zeros(theirs),
            Self::Text(ours) => ours == theirs,
        }
    }
}

fn without_zeros(number: &str) -> String {
    if number.contains('.') { number.trim_end_matches('0').trim_end_matches('.') } else { number }.into()
}

/// From `2031-05-17T09:30:00.500Z` to `2031-05-17 09:30:00.5`.
fn like_postgres(time: &str, zone: &str) -> String {
    let text = without_zeros(time.trim_end_matches('Z').trim_start_matches('+')).replace('T', " ") + zone;
    match text.get(1..).and_then(|rest| rest.find('-')).map(|at| text.split_at(at + 1)) {
        Some((year, rest)) if let Ok(year @ ..=0) = year.parse::<i32>() => format!("{:04}{rest} BC", 1 - year),
        _ => text,
    }
}

/// Of `1 year 2 mons -3 days +04:05:06.5`.
fn interval_length(text: &str) -> Option<i128> {
    let words: Vec<&str> = text.split(' ').collect();
    let length = |part: &[&str]| match part {
        [count, unit] => Some(
            count.parse::<i128>().ok()?
                * DAY
                * [("year", 360), ("mon", 30), ("day", 1)].iter().find(|it| unit.starts_with(it.0))?.1,
        ),
        [clock] => {
            let [hours, minutes, seconds] = clock.trim_start_matches(['+', '-']).split(':').collect::<Vec<_>>()[..]
            else {
                return None;
            };
            let minutes = hours.parse::<i128>().ok()? * 60 + minutes.parse::<i128>().ok()?;
            let micros = minutes * 60_000_000 + (seconds.parse::<f64>().ok()? * 1e6).round() as i128;
            Some(if clock.starts_with('-') { -micros } else { micros })
        }
        _ => None,
    };
    words.chunks(2).map(length).sum()
}
