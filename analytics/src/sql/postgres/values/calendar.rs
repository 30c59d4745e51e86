//! Dates and times, in microseconds from 1970. DataFusion works in nanoseconds, which end at the years 1677 and 2262.

use chrono::{DateTime, Datelike, NaiveDate, NaiveDateTime};
use datafusion::common::{DataFusionError, Result, exec_datafusion_err, exec_err};

pub const SECOND: i64 = 1_000_000;
pub const MINUTE: i64 = 60 * SECOND;
pub const HOUR: i64 = 60 * MINUTE;
pub const DAY: i64 = 24 * HOUR;
/// The range of dates either way from 1970, which is within what chrono takes.
const MAX_DAYS: i64 = 90_000_000;

pub fn day_of(time: i64) -> i32 {
    time.div_euclid(DAY) as i32
}

pub fn checked_day(day: i64) -> Result<i32> {
    Ok(day_of(checked(i128::from(day) * i128::from(DAY))?))
}

pub fn checked(time: i128) -> Result<i64> {
    i64::try_from(time).ok().filter(|time| (time / DAY).abs() < MAX_DAYS).ok_or_else(out_of_range)
}

pub fn civil(time: i64) -> Result<NaiveDateTime> {
    DateTime::from_timestamp_micros(time).map(|it| it.naive_utc()).ok_or_else(out_of_range)
}

pub fn micros(time: NaiveDateTime) -> i64 {
    time.and_utc().timestamp_micros()
}

pub fn midnight(year: i32, month: u32, day: u32) -> Option<i64> {
    Some(micros(NaiveDate::from_ymd_opt(year, month, day)?.into()))
}

pub fn month_number(time: NaiveDateTime) -> i64 {
    i64::from(time.year()) * 12 + i64::from(time.month0())
}

pub fn out_of_range() -> DataFusionError {
    exec_datafusion_err!("a date or a time is out of range")
}

pub fn clock_text(micros: i64) -> String {
    let fraction = format!(".{:06}", micros % SECOND);
    let fraction = fraction.trim_end_matches('0').trim_end_matches('.');
    format!("{:02}:{:02}:{:02}{fraction}", micros / HOUR, micros % HOUR / MINUTE, micros % MINUTE / SECOND)
}

/// A unit of time, or another field that `extract` takes. The units come first, from the shortest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Field {
    Microsecond,
    Millisecond,
    Second,
    Minute,
    Hour,
    Day,
    Week,
    Month,
    Quarter,
    Year,
    Decade,
    Century,
    Millennium,
    DayOfWeek,
    IsoDayOfWeek,
    DayOfYear,
    IsoYear,
    Epoch,
}

impl Field {
    pub fn parse(name: &str) -> Result<Self> {
        Ok(match name.trim_matches('\'').to_ascii_lowercase().as_str() {
            "microsecond" | "microseconds" | "us" | "usec" => Self::Microsecond,
            "millisecond" | "milliseconds" | "ms" | "msec" => Self::Millisecond,
            "second" | "seconds" | "s" | "sec" | "secs" => Self::Second,
            "minute" | "minutes" | "m" | "min" | "mins" => Self::Minute,
            "hour" | "hours" | "h" | "hr" | "hrs" => Self::Hour,
            "day" | "days" | "d" => Self::Day,
            "week" | "weeks" | "w" => Self::Week,
            "month" | "months" | "mon" | "mons" => Self::Month,
            "quarter" | "qtr" => Self::Quarter,
            "year" | "years" | "y" | "yr" | "yrs" => Self::Year,
            "decade" | "decades" => Self::Decade,
            "century" | "centuries" => Self::Century,
            "millennium" | "millennia" => Self::Millennium,
            "dow" => Self::DayOfWeek,
            "isodow" => Self::IsoDayOfWeek,
            "doy" => Self::DayOfYear,
            "isoyear" => Self::IsoYear,
            "epoch" => Self::Epoch,
            _ => return exec_err!("'{name}' is not a unit of time: write year, month, week, day, hour or the like"),
        })
    }
}
