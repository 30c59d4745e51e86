//! Times from and to ISO 8601 text.

use std::sync::LazyLock;

use chrono::Datelike;
use datafusion::common::{Result, exec_datafusion_err, exec_err};
use regex::Regex;

use super::calendar::{DAY, HOUR, MINUTE, SECOND, civil, clock_text, day_of, midnight};
use super::zone::{Zone, parse_offset};

static FORM: LazyLock<Regex> = LazyLock::new(|| {
    let date = r"(?:([0-9]{4})[-/]([0-9]{1,2})[-/]([0-9]{1,2})|([0-9]{4})([0-9]{2})([0-9]{2}))";
    let clock = r"(?:[ Tt]+([0-9]{1,2}):([0-9]{2})(?::([0-9]{2}(?:\.[0-9]+)?))?)?";
    Regex::new(&format!(r"^{date}{clock} *([-+A-Za-z]\S*)?$")).expect("a valid pattern")
});

pub fn parse_date(text: &str) -> Result<i32> {
    Ok(day_of(parse(text)?.midnight))
}

/// PostgreSQL ignores a zone here.
pub fn parse_timestamp(text: &str) -> Result<i64> {
    parse(text).map(|time| time.midnight + time.clock)
}

pub fn parse_instant(text: &str) -> Result<i64> {
    let Written { midnight, clock, zone } = parse(text)?;
    zone.map_or(Ok(midnight + clock), |zone| zone.to_instant(midnight + clock))
}

struct Written {
    midnight: i64,
    clock: i64,
    zone: Option<Zone>,
}

fn parse(text: &str) -> Result<Written> {
    let parts = || {
        let parts = FORM.captures(text.trim())?;
        let number = |group: usize| parts.get(group).map_or(Some(0), |digits| digits.as_str().parse::<u32>().ok());
        let date = if parts.get(1).is_some() { 1 } else { 4 };
        let (hours, minutes) = (i64::from(number(7)?), i64::from(number(8)?));
        let seconds: f64 = parts.get(9).map_or(Some(0.0), |digits| digits.as_str().parse().ok())?;
        let clock = hours * HOUR + minutes * MINUTE + (seconds * SECOND as f64).round_ties_even() as i64;
        let zone = match parts.get(10).map(|zone| zone.as_str()) {
            Some(offset) if offset.starts_with(['+', '-']) => Some(Zone::fixed(parse_offset(offset)?)?),
            Some(name) => Some(Zone::named(name).ok()?),
            None => None,
        };
        let midnight = midnight(number(date)? as i32, number(date + 1)?, number(date + 2)?)?;
        (minutes < 60 && seconds <= 60.0 && clock <= DAY).then_some(Written { midnight, clock, zone })
    };
    parts().ok_or_else(|| exec_datafusion_err!("'{text}' is not a date or a time: write it like '2031-05-17 09:30:00'"))
}

pub fn timestamp_text(time: i64) -> Result<String> {
    let date = civil(time)?;
    if date.year() < 1 {
        return exec_err!("a time before the year 1 cannot be written as text");
    }
    Ok(format!("{:04}-{:02}-{:02} {}", date.year(), date.month(), date.day(), clock_text(time.rem_euclid(DAY))))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::sql::postgres::tests::seeded;

    #[test]
    fn an_instant_takes_its_zone_and_a_timestamp_ignores_it() {
        for text in ["1999-01-08 04:05:06-8", "1999-01-08T04:05:06 PST", "19990108 04:05:06 America/Los_Angeles"] {
            assert_eq!(timestamp_text(parse_instant(text).unwrap()).unwrap(), "1999-01-08 12:05:06");
            assert_eq!(timestamp_text(parse_timestamp(text).unwrap()).unwrap(), "1999-01-08 04:05:06");
        }
    }

    #[test]
    fn a_day_ends_at_24_hours_and_must_exist() {
        assert_eq!(parse_timestamp("1970-01-01 24:00").unwrap(), DAY);
        assert!(
            ["1970-01-01 24:01", "1970-01-01 10:60", "2023-02-29"].into_iter().all(|it| parse_timestamp(it).is_err())
        );
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn text_gives_the_same_time(time in -700_000 * DAY..2_900_000 * DAY) {
            prop_assert_eq!(parse_timestamp(&timestamp_text(time).unwrap()).unwrap(), time);
        }
    }
}
