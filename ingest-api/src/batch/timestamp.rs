//! Parses a producer's timestamp, in microseconds since 1970: a date with its time of day, or an epoch number.

use jiff::civil::{DateTime, date};
use jiff::fmt::temporal::Pieces;
use jiff::fmt::{rfc2822, strtime};
use jiff::tz::Offset;
use spillway_domain::epoch::{PLAUSIBLE_MICROS, from_epoch};
use spillway_schemas::READABLE_MICROS;

use crate::http::{HttpResult, Member};

/// The layouts that are not ISO 8601, and in which no day can be taken for a month.
const LAYOUTS: [&str; 8] = [
    "%Y-%m-%d %H:%M:%S%.f %z",
    "%Y-%m-%d %H:%M:%S%.f %:z",
    "%Y/%m/%d %H:%M:%S%.f",
    "%Y/%m/%d %H:%M:%S%.f %z",
    "%Y/%m/%d %H:%M:%S%.f %:z",
    "%d/%b/%Y:%H:%M:%S%.f %z",
    "%d-%b-%Y %H:%M:%S%.f",
    "%a %b %e %H:%M:%S%.f %Y",
];

pub fn parse(member: Member) -> HttpResult<i64> {
    let (micros, _) = read(member).ok_or_else(|| member.must_be("a date and time as in RFC 3339, or an epoch time"))?;
    Some(micros).filter(|micros| READABLE_MICROS.contains(micros)).ok_or_else(|| {
        member.must_be("in the years 1 to 9999; or, in epoch micro- or nanoseconds, from September 2001 to 2191")
    })
}

/// Parses a member whose name does not prove that it is a time, so an epoch number must be in a plausible range.
pub fn parse_if_plausible(member: Member) -> Option<i64> {
    let (micros, is_epoch) = read(member)?;
    (if is_epoch { PLAUSIBLE_MICROS.contains(&micros) } else { READABLE_MICROS.contains(&micros) }).then_some(micros)
}

/// The microseconds, and whether the member was an epoch number.
fn read(member: Member) -> Option<(i64, bool)> {
    if !member.is_text() {
        // `20310517` and `20310517093000` are dates, not epoch times in 1970 and 2613.
        let is_date =
            matches!(member.json.len(), 8 | 14) && member.json.starts_with("20") && !member.json.contains('.');
        return Some((from_epoch(member.json).filter(|_| !is_date)?, true));
    }
    let text = member.text().ok()?;
    let text = text.trim();
    if is_epoch(text) { Some((from_epoch(text)?, true)) } else { Some((from_calendar(text)?, false)) }
}

/// Avoids `Timestamp`, whose range ends a day before the `9999-12-31T23:59:59Z` that databases use for "never".
fn from_calendar(text: &str) -> Option<i64> {
    let (local, offset) = from_iso_8601(text).or_else(|| from_other_layout(text))?;
    let local = i64::try_from(local.duration_since(date(1970, 1, 1).at(0, 0, 0, 0)).as_micros()).ok()?;
    Some(local - i64::from(offset.map_or(0, Offset::seconds)) * 1_000_000)
}

fn from_iso_8601(text: &str) -> Option<(DateTime, Option<Offset>)> {
    let pieces = Pieces::parse(text).ok()?;
    let offset = pieces.to_numeric_offset();
    // A zone without an offset is not UTC.
    (offset.is_some() || pieces.time_zone_annotation().is_none())
        .then_some((pieces.date().to_datetime(pieces.time()?), offset))
}

fn from_other_layout(text: &str) -> Option<(DateTime, Option<Offset>)> {
    if let Ok(zoned) = rfc2822::parse(text) {
        // RFC 2822 reads any name that it does not know as UTC.
        let zone = text.rsplit(' ').next()?;
        let is_guessed = zoned.offset().is_zero() && zone.starts_with(char::is_alphabetic) && !is_utc(zone);
        return (!is_guessed).then_some((zoned.datetime(), Some(zoned.offset())));
    }
    // A zone's name is ambiguous, unless it is UTC or follows an offset, as Go writes it.
    let (text, zone) = match text.rsplit_once(' ') {
        Some((rest, zone)) if zone.bytes().all(|byte| byte.is_ascii_uppercase()) => (rest, Some(zone)),
        _ => (text, None),
    };
    let text = text.replace(',', ".");
    let in_layout = |layout| {
        let parts = strtime::parse(layout, &text).ok()?;
        Some((parts.to_datetime().ok()?, parts.offset()))
    };
    let found = from_iso_8601(&text).or_else(|| LAYOUTS.into_iter().find_map(in_layout));
    // `%Y` takes the 26 of `26/10/20` for a year.
    found.filter(|(local, offset)| local.year() >= 1000 && (offset.is_some() || zone.is_none_or(is_utc)))
}

fn is_utc(zone: &str) -> bool {
    ["UTC", "UT", "GMT", "Z"].contains(&zone)
}

/// A numeric string with any other number of digits is likelier a date, such as `20310517` or `20310517093000`.
fn is_epoch(text: &str) -> bool {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    // `203105170930` is a date and a minute, not milliseconds in 1976.
    let is_minute = whole.len() == 12 && whole.starts_with("20");
    !is_minute
        && matches!(whole.len(), 9..=13 | 16 | 19)
        && whole.bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn micros(json: &str) -> Option<i64> {
        parse(Member { name: "at", json }).ok()
    }

    #[test]
    fn an_offset_is_subtracted_and_a_time_without_one_is_utc() {
        assert_eq!(micros(r#""1970-01-01T02:00:01+02:00""#), Some(1_000_000));
        assert_eq!(micros(r#""1970/01/02 00:00:00""#), Some(86_400_000_000));
    }

    #[test]
    fn digits_that_spell_a_date_and_zones_that_are_ambiguous_are_refused() {
        for json in ["20310517", "20310517093000", r#""203105170930""#, r#""2031-05-17 09:30:00 IST""#] {
            assert_eq!(micros(json), None, "{json}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(17), ..ProptestConfig::default() })]

        #[test]
        fn an_epoch_time_is_the_same_in_every_unit(seconds in 1_000_000_000_i64..7_000_000_000) {
            for zeros in ["", "000", "000000", "000000000"] {
                prop_assert_eq!(micros(&format!("{seconds}{zeros}")), Some(seconds * 1_000_000));
            }
        }
    }
}
