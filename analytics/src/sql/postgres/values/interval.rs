//! `INTERVAL` as PostgreSQL has it: months, days and microseconds, each kept apart.

use std::fmt;
use std::sync::LazyLock;

use arrow::datatypes::IntervalMonthDayNano;
use chrono::Months;
use datafusion::common::{DataFusionError, Result, exec_datafusion_err};
use regex::Regex;

use super::calendar::{self, DAY, Field, HOUR, MINUTE, SECOND, checked, civil, clock_text, micros};

const DAYS_A_MONTH: i64 = 30;
/// A number or a clock, and its unit if it has one.
static PART: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^([-+]?[0-9.:]+) *([a-z]*)[ ,]*").expect("a valid pattern"));

/// The parts are wide enough that no step overflows before [`Interval::stored`] checks them.
#[derive(Debug, Clone, Copy, Default)]
pub struct Interval {
    pub months: i64,
    pub days: i64,
    pub micros: i128,
}

impl From<&IntervalMonthDayNano> for Interval {
    fn from(stored: &IntervalMonthDayNano) -> Self {
        Self { months: stored.months.into(), days: stored.days.into(), micros: (stored.nanoseconds / 1000).into() }
    }
}

impl Interval {
    pub fn of_micros(micros: i128) -> Self {
        Self { micros, ..Self::default() }
    }

    /// Reads `1 day 02:30:00`, `2 hours ago` and `P1DT2H`.
    pub fn parse(text: &str) -> Result<Self> {
        let unreadable =
            || exec_datafusion_err!("'{text}' is not an INTERVAL: write it like '1 day 2 hours 30 minutes'");
        if text.starts_with('P') {
            return Self::from_iso(text).ok_or_else(unreadable);
        }
        let words = text.trim().to_ascii_lowercase();
        let (mut rest, sign) = words.strip_suffix(" ago").map_or((&*words, 1), |rest| (rest, -1));
        let mut total = None;
        while let Some(part) = PART.captures(rest) {
            rest = &rest[part.get_match().end()..];
            let read = match (&part[1], &part[2]) {
                (clock, "") if clock.contains(':') => parse_clock(clock).map(Self::of_micros),
                // A bare number is days before a clock, and seconds at the end.
                (count, "") => Self::of_units(count, if rest.is_empty() { "s" } else { "d" })
                    .filter(|_| rest.is_empty() || rest.contains(':')),
                (count, unit) => Self::of_units(count, unit),
            };
            total = Some(read.ok_or_else(unreadable)?.plus(total.unwrap_or_default()));
        }
        Ok(total.filter(|_| rest.is_empty()).ok_or_else(unreadable)?.times(sign))
    }

    fn of_units(count: &str, unit: &str) -> Option<Self> {
        let count: f64 = count.parse().ok().filter(|count: &f64| count.abs() < 1e15)?;
        let months = |each: f64| Self::from_fractions((count * each).round_ties_even(), 0.0, 0.0).ok();
        let micros = |each: i64| {
            Some(Self::of_micros(count as i128 * i128::from(each) + (count.fract() * each as f64).round() as i128))
        };
        match Field::parse(unit).ok()? {
            Field::Millennium => months(12_000.0),
            Field::Century => months(1200.0),
            Field::Decade => months(120.0),
            Field::Year => months(12.0),
            Field::Month => Self::from_fractions(count, 0.0, 0.0).ok(),
            Field::Week => Self::from_fractions(0.0, count * 7.0, 0.0).ok(),
            Field::Day => Self::from_fractions(0.0, count, 0.0).ok(),
            Field::Hour => micros(HOUR),
            Field::Minute => micros(MINUTE),
            Field::Second => micros(SECOND),
            Field::Millisecond => micros(1000),
            Field::Microsecond => micros(1),
            _ => None,
        }
    }

    fn from_iso(text: &str) -> Option<Self> {
        let span: jiff::Span = text.parse().ok()?;
        let clock = span.years(0).months(0).weeks(0).days(0);
        Some(Self {
            months: i64::from(span.get_years()) * 12 + i64::from(span.get_months()),
            days: i64::from(span.get_weeks()) * 7 + i64::from(span.get_days()),
            micros: jiff::SignedDuration::try_from(clock).ok()?.as_micros(),
        })
    }

    /// Arrow's time part holds 292 years. Hours beyond that become days, which keeps the length.
    pub fn stored(self) -> Result<IntervalMonthDayNano> {
        let fitted = if i64::try_from(self.micros * 1000).is_ok() { self } else { self.in_days() };
        let narrow = |part: i64| i32::try_from(part).map_err(|_| out_of_range());
        Ok(IntervalMonthDayNano::new(narrow(fitted.months)?, narrow(fitted.days)?, (fitted.micros * 1000) as i64))
    }

    /// In microseconds, with 30 days to a month: what comparisons go by.
    pub fn length(self) -> Result<i64> {
        let days = i128::from(self.months * DAYS_A_MONTH + self.days);
        i64::try_from(days * i128::from(DAY) + self.micros).map_err(|_| out_of_range())
    }

    /// The interval of that [`Interval::length`] which has those months and days.
    pub fn with_length(months: i64, days: i64, length: i64) -> Self {
        Self { months, days, micros: i128::from(length) - i128::from(months * DAYS_A_MONTH + days) * i128::from(DAY) }
    }

    pub fn added_to(self, time: i64) -> Result<i64> {
        let months = Months::new(u32::try_from(self.months.abs()).map_err(|_| calendar::out_of_range())?);
        let time = match self.months {
            0 => time,
            1.. => micros(civil(time)?.checked_add_months(months).ok_or_else(calendar::out_of_range)?),
            _ => micros(civil(time)?.checked_sub_months(months).ok_or_else(calendar::out_of_range)?),
        };
        checked(i128::from(time) + i128::from(self.days) * i128::from(DAY) + self.micros)
    }

    pub fn in_days(self) -> Self {
        let day = i128::from(DAY);
        Self { days: self.days.saturating_add((self.micros / day) as i64), micros: self.micros % day, ..self }
    }

    pub fn plus(self, other: Self) -> Self {
        Self { months: self.months + other.months, days: self.days + other.days, micros: self.micros + other.micros }
    }

    pub fn times(self, sign: i64) -> Self {
        Self { months: self.months * sign, days: self.days * sign, micros: self.micros * i128::from(sign) }
    }

    pub fn scaled(self, scale: impl Fn(f64) -> f64) -> Result<Self> {
        Self::from_fractions(scale(self.months as f64), scale(self.days as f64), scale(self.micros as f64))
    }

    /// A month's fraction becomes days, and a day's becomes microseconds.
    pub fn from_fractions(months: f64, days: f64, micros: f64) -> Result<Self> {
        if !(months.abs() < 1e10 && days.abs() < 1e10 && micros.abs() < 1e20) {
            return Err(out_of_range());
        }
        let to_six_places = |x: f64| (x * 1e6).round_ties_even() / 1e6;
        let spare_days = to_six_places(months.fract() * DAYS_A_MONTH as f64);
        let spare_seconds = to_six_places((days.fract() + spare_days.fract()) * 86_400.0);
        Ok(Self {
            months: months as i64,
            days: days as i64 + spare_days as i64 + (spare_seconds / 86_400.0) as i64,
            micros: (micros + spare_seconds % 86_400.0 * 1e6).round_ties_even() as i128,
        })
    }
}

/// As in `1 year 2 mons -3 days +04:05:06`.
impl fmt::Display for Interval {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (mut parts, mut follows_negative) = (Vec::new(), false);
        for (count, unit) in [(self.months / 12, "year"), (self.months % 12, "mon"), (self.days, "day")] {
            if count != 0 {
                let (plus, plural) =
                    (if follows_negative && count > 0 { "+" } else { "" }, if count == 1 { "" } else { "s" });
                parts.push(format!("{plus}{count} {unit}{plural}"));
                follows_negative = count < 0;
            }
        }
        if self.micros != 0 || parts.is_empty() {
            let sign = match self.micros {
                ..0 => "-",
                _ if follows_negative => "+",
                _ => "",
            };
            parts.push(format!("{sign}{}", clock_text(self.micros.abs() as i64)));
        }
        f.write_str(&parts.join(" "))
    }
}

/// `[+-]H:MM[:SS[.f]]`, in microseconds.
fn parse_clock(text: &str) -> Option<i128> {
    let mut parts = text.strip_prefix(['+', '-']).unwrap_or(text).splitn(3, ':');
    let (hours, minutes): (u32, u8) = (parts.next()?.parse().ok()?, parts.next()?.parse().ok().filter(|&it| it < 60)?);
    let seconds = parts.next().map_or(Ok(0.0), str::parse::<f64>).ok().filter(|it| (0.0..=60.0).contains(it))?;
    let micros = i128::from(hours) * i128::from(HOUR)
        + i128::from(i64::from(minutes) * MINUTE)
        + (seconds * SECOND as f64).round() as i128;
    Some(if text.starts_with('-') { -micros } else { micros })
}

fn out_of_range() -> DataFusionError {
    exec_datafusion_err!("an INTERVAL is out of range")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::sql::postgres::tests::seeded;
    use crate::sql::postgres::values::time_text::{parse_timestamp, timestamp_text};

    #[test]
    fn an_interval_is_read_and_written_as_in_postgresql() {
        for (text, expected) in [
            ("1.5 weeks", "10 days 12:00:00"),
            ("1.75 months", "1 mon 22 days 12:00:00"),
            ("1.5 years", "1 year 6 mons"),
            ("3 4:05:06", "3 days 04:05:06"),
            ("P1Y2M3DT4H5M6S", "1 year 2 mons 3 days 04:05:06"),
            ("2 hours ago", "-02:00:00"),
            ("14 months -3 days 4 hours", "1 year 2 mons -3 days +04:00:00"),
            ("10", "00:00:10"),
            ("0", "00:00:00"),
        ] {
            assert_eq!(Interval::parse(text).unwrap().to_string(), expected);
        }
        assert!(["", "soon", "1 fortnight", "1:60"].into_iter().all(|text| Interval::parse(text).is_err()));
    }

    #[test]
    fn months_are_added_before_days_and_stop_at_the_months_end() {
        for (interval, expected) in
            [("1 month", "2024-02-29"), ("1 month 1 day", "2024-03-01"), ("-2 months", "2023-11-30")]
        {
            let sum = Interval::parse(interval).unwrap().added_to(parse_timestamp("2024-01-31").unwrap()).unwrap();
            assert_eq!(timestamp_text(sum).unwrap(), format!("{expected} 00:00:00"));
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn text_gives_the_same_parts(months in -999..999_i64, days in -999..999_i64, micros in -99 * DAY..99 * DAY) {
            let read = Interval::parse(&Interval { months, days, micros: micros.into() }.to_string()).unwrap();
            prop_assert_eq!((read.months, read.days, read.micros), (months, days, micros.into()));
            prop_assert_eq!(read.length().unwrap(), (months * 30 + days) * DAY + micros);
        }
    }
}
