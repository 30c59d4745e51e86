//! Dates and times, in microseconds from 1970. DataFusion works in nanoseconds, which end at the years 1677 and 2262,
//! and takes `AT TIME ZONE` for a label that most operations then ignore.

mod fields;
mod pattern;
mod text;
mod truncate;
mod zone;

use arrow::datatypes::{DataType, TimeUnit};
use chrono::{DateTime, Datelike, Months, NaiveDate, NaiveDateTime};
use datafusion::common::{DataFusionError, Result, exec_datafusion_err};
use datafusion::logical_expr::{Expr, Operator, binary_expr};

pub(super) use self::fields::{Field, extract};
pub(super) use self::pattern::{from_char, is_strftime, to_char};
pub(super) use self::text::{clock_text, parse_date, parse_instant, parse_timestamp, timestamp_text};
pub(super) use self::truncate::{date_bin, date_trunc, date_trunc_in_zone};
pub(super) use self::zone::at_time_zone;
use super::interval::Interval;
use super::kernel::{binary, unary};
use super::typed::{INTERVAL, Kind, TIMESTAMP, Typed};
use crate::delta::utc_timestamp;

pub(super) const SECOND: i64 = 1_000_000;
pub(super) const MINUTE: i64 = 60 * SECOND;
pub(super) const HOUR: i64 = 60 * MINUTE;
pub(super) const DAY: i64 = 24 * HOUR;
/// Either way from 1970. It is within what the calendar library takes.
const MAX_DAYS: i64 = 90_000_000;

/// An argument that is to be a time. PostgreSQL takes a date, or a quoted literal, for one with a zone.
pub(super) fn timestamp(value: Typed) -> Result<Typed> {
    if value.kind() == Kind::Timestamp { Ok(value) } else { value.cast(&utc_timestamp()) }
}

/// A time of day, on 1 January 1970.
pub(super) fn on_first_day(time: Typed) -> Typed {
    let micros = time.cast_by_arrow(&DataType::Time64(TimeUnit::Microsecond));
    unary("on_first_day", micros, TIMESTAMP, |&micros: &i64| Ok(micros))
}

pub(super) fn from_seconds(seconds: Typed) -> Result<Typed> {
    Ok(unary("to_timestamp", seconds.double()?, utc_timestamp(), |&seconds: &f64| {
        // From 2000, as PostgreSQL does, so that a fraction rounds the same way.
        const YEAR_2000: i64 = 946_684_800;
        let micros = ((seconds - YEAR_2000 as f64) * SECOND as f64).round_ties_even();
        checked(if micros.is_nan() { i128::MAX } else { (micros as i128).saturating_add((YEAR_2000 * SECOND).into()) })
    }))
}

/// To the nearest multiple of `step` microseconds.
pub(super) fn rounded(time: Typed, step: i64) -> Typed {
    let returns = time.data_type.clone();
    unary(format!("round_to_{step}"), time, returns, move |&time: &i64| Ok((time + step / 2).div_euclid(step) * step))
}

/// The difference in the calendar's own units.
pub(super) fn age(to: Typed, from: Typed) -> Result<Typed> {
    Ok(binary("age", [timestamp(to)?, timestamp(from)?], INTERVAL, |&to: &i64, &from: &i64| {
        let (early, late) = (to.min(from), to.max(from));
        let (first, last) = (civil(early)?, civil(late)?);
        let mut months = month_number(last) - month_number(first);
        let mut days = i64::from(last.day()) - i64::from(first.day());
        let mut micros = late.rem_euclid(DAY) - early.rem_euclid(DAY);
        if micros < 0 {
            (days, micros) = (days - 1, micros + DAY);
        }
        while days < 0 {
            (months, days) = (months - 1, days + i64::from(first.num_days_in_month()));
        }
        Interval { months, days, micros: micros.into() }.times(if to < from { -1 } else { 1 }).stored()
    }))
}

/// A date against a constant time, as a comparison of dates. Cast to a time, a column would let no folder be skipped.
pub(super) fn compare_by_day(date: &Typed, operator: Operator, time: &Typed) -> Result<Option<Expr>> {
    let is_constant = time.kind().is_datetime() && time.kind() != Kind::Date && !time.expr.any_column_refs();
    if date.kind() != Kind::Date || !is_constant || time.expr.contains_outer() {
        return Ok(None);
    }
    let day = |name: &str, offset: i64| {
        unary(name, time.clone(), DataType::Date32, move |time: &i64| Ok(day_of(time + offset)))
    };
    let bound = match operator {
        Operator::Gt | Operator::LtEq => day("midnight before", 0),
        Operator::GtEq | Operator::Lt => day("midnight after", DAY - 1),
        _ => return Ok(None),
    };
    Ok(Some(binary_expr(date.clone().cast(&DataType::Date32)?.expr, operator, bound.expr)))
}

pub(super) fn add(time: i64, interval: Interval) -> Result<i64> {
    let months = Months::new(u32::try_from(interval.months.abs()).map_err(|_| out_of_range())?);
    let time = match interval.months {
        0 => time,
        1.. => micros(civil(time)?.checked_add_months(months).ok_or_else(out_of_range)?),
        _ => micros(civil(time)?.checked_sub_months(months).ok_or_else(out_of_range)?),
    };
    checked(i128::from(time) + i128::from(interval.days) * i128::from(DAY) + interval.micros)
}

pub(super) fn day_of(time: i64) -> i32 {
    time.div_euclid(DAY) as i32
}

pub(super) fn checked_day(day: i64) -> Result<i32> {
    Ok(day_of(checked(i128::from(day) * i128::from(DAY))?))
}

fn checked(time: i128) -> Result<i64> {
    i64::try_from(time).ok().filter(|time| (time / DAY).abs() < MAX_DAYS).ok_or_else(out_of_range)
}

fn civil(time: i64) -> Result<NaiveDateTime> {
    DateTime::from_timestamp_micros(time).map(|it| it.naive_utc()).ok_or_else(out_of_range)
}

fn micros(time: NaiveDateTime) -> i64 {
    time.and_utc().timestamp_micros()
}

fn midnight(year: i32, month: u32, day: u32) -> Option<i64> {
    Some(micros(NaiveDate::from_ymd_opt(year, month, day)?.into()))
}

fn month_number(time: NaiveDateTime) -> i64 {
    i64::from(time.year()) * 12 + i64::from(time.month0())
}

fn out_of_range() -> DataFusionError {
    exec_datafusion_err!("a date or a time is out of range")
}
