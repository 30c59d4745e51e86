//! A producer's time, in microseconds since 1970: RFC 3339, or epoch seconds or milliseconds.

use std::ops::RangeInclusive;

use jiff::civil::date;
use jiff::fmt::temporal::Pieces;

use crate::json::Member;
use crate::problem::Problem;

/// The years 1 to 9999, which every reader of the lake can hold.
const RANGE: RangeInclusive<i64> = -62_135_596_800_000_000..=253_402_300_799_999_999;
/// Smaller numbers are seconds. As seconds this one is the year 5138, and as milliseconds 1973.
const MILLISECONDS_FROM: f64 = 1e11;
/// A numeric string with fewer or more digits is likelier a date, such as `20310517` or `20310517093000`.
const EPOCH_DIGITS: RangeInclusive<usize> = 9..=13;

pub fn parse(member: Member) -> Result<i64, Problem> {
    let unreadable = || member.must_be("an RFC 3339 time with an offset, or epoch seconds or milliseconds");
    let micros = if member.is_text() {
        let text = member.text()?;
        let text = text.trim();
        from_rfc_3339(text).or_else(|| from_epoch(text).filter(|_| is_epoch(text)))
    } else {
        from_epoch(member.json)
    };
    Some(micros.ok_or_else(unreadable)?).filter(|micros| RANGE.contains(micros)).ok_or_else(|| {
        member.must_be("in the years 1 to 9999; a number is epoch seconds or milliseconds, not micro- or nanoseconds")
    })
}

/// Not through `Timestamp`, which ends a day before the `9999-12-31T23:59:59Z` that databases use for "never".
fn from_rfc_3339(text: &str) -> Option<i64> {
    let pieces = Pieces::parse(text).ok()?;
    let local = pieces.date().to_datetime(pieces.time()?).duration_since(date(1970, 1, 1).at(0, 0, 0, 0));
    let offset_micros = i64::from(pieces.to_numeric_offset()?.seconds()) * 1_000_000;
    Some(i64::try_from(local.as_micros()).ok()? - offset_micros)
}

fn is_epoch(text: &str) -> bool {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    // `203105170930` is a date and a minute, not milliseconds in 1976.
    let is_minute = whole.len() == 12 && whole.starts_with("20");
    !is_minute
        && EPOCH_DIGITS.contains(&whole.len())
        && whole.bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit())
}

/// Whole numbers are exact, and fractions are right to the microsecond until the 23rd century.
fn from_epoch(text: &str) -> Option<i64> {
    let number: f64 = text.parse().ok()?;
    let micros_each: i32 = if number.abs() < MILLISECONDS_FROM { 1_000_000 } else { 1_000 };
    let fraction = (number.fract() * f64::from(micros_each)).round() as i64;
    Some((number as i64).saturating_mul(micros_each.into()).saturating_add(fraction))
}
