//! Dates and times in their common spellings.

use jiff::SignedDuration;
use jiff::civil::{Date, DateTime, Time, date};
use jiff::fmt::strtime::BrokenDownTime;
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};

use super::options::DateOrder;

pub(super) const EPOCH: DateTime = date(1970, 1, 1).at(0, 0, 0, 0);
const LONGEST_BYTES: usize = 48;
const YEAR_FIRST: [&str; 3] = ["%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d"];
const NAMED_MONTH: [&str; 7] = ["%d %B %Y", "%d %b %Y", "%d-%b-%Y", "%d-%b-%y", "%B %d, %Y", "%b %d, %Y", "%b %d %Y"];
const DAY_FIRST: [&str; 6] = ["%d/%m/%Y", "%d-%m-%Y", "%d.%m.%Y", "%d/%m/%y", "%d-%m-%y", "%d.%m.%y"];
const MONTH_FIRST: [&str; 6] = ["%m/%d/%Y", "%m-%d-%Y", "%m.%d.%Y", "%m/%d/%y", "%m-%d-%y", "%m.%d.%y"];
const CLOCKS: [&str; 4] = ["%I:%M:%S%.f %p", "%I:%M %p", "%H:%M:%S%.f", "%H:%M"];
const OFFSETS: [&str; 3] = ["%:z", "%z", "%:::z"];

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct ParsedTime {
    pub date: Date,
    pub time: Option<Time>,
    pub offset: Option<Offset>,
    /// `24/01/31` might start with its year.
    pub has_short_year: bool,
}

impl ParsedTime {
    /// The time since `EPOCH`; `None` if the zone's clocks skipped or repeated this time. jiff's own `Timestamp` ends
    /// before 9999-12-31, which many tables have for "never".
    pub fn elapsed(self, zone: &TimeZone) -> Option<SignedDuration> {
        let local = self.date.to_datetime(self.time.unwrap_or(Time::midnight()));
        match (self.offset, zone.to_ambiguous_timestamp(local).offset()) {
            (Some(offset), _) | (None, AmbiguousOffset::Unambiguous { offset }) => {
                Some(local.duration_since(EPOCH) - SignedDuration::from_secs(offset.seconds().into()))
            }
            _ => None,
        }
    }
}

pub(super) fn parse(text: &str, order: DateOrder) -> Option<ParsedTime> {
    // jiff would take a leap second for the one before it.
    if text.len() > LONGEST_BYTES || text.contains(":60") || text.bytes().filter(u8::is_ascii_digit).count() < 4 {
        return None;
    }
    let ordered = if order == DateOrder::DayFirst { DAY_FIRST } else { MONTH_FIRST };
    YEAR_FIRST.into_iter().chain(ordered).chain(NAMED_MONTH).find_map(|format| {
        let (parts, rest) = prefix(format, text)?;
        // `%Y` would take `24` for the year 24.
        let has_short_year = format.ends_with("%y");
        let date =
            parts.to_date().ok().filter(|date| has_short_year || text.contains(&format!("{:04}", date.year())))?;
        let (time, offset) = if rest.is_empty() { (None, None) } else { clock(rest)? };
        Some(ParsedTime { date, time, offset, has_short_year })
    })
}

/// A spreadsheet's count of days, from 1970 to 2099: outside those years it is more likely something else.
pub(super) fn from_serial(days: f64) -> Option<ParsedTime> {
    let seconds = (25_569.0..73_051.0).contains(&days).then_some((days * 86_400.0).round() as i64)?;
    let moment =
        date(1899, 12, 30).to_datetime(Time::midnight()).checked_add(SignedDuration::from_secs(seconds)).ok()?;
    let time = (days.fract() != 0.0).then_some(moment.time());
    Some(ParsedTime { date: moment.date(), time, offset: None, has_short_year: false })
}

fn clock(text: &str) -> Option<(Option<Time>, Option<Offset>)> {
    let text = text.strip_prefix(['T', 't', ' ', ','])?.trim_start();
    let (parts, zone) = CLOCKS.into_iter().find_map(|format| prefix(format, text))?;
    let offset = match zone.trim_start() {
        "" => None,
        "Z" | "z" | "UTC" | "GMT" => Some(Offset::UTC),
        offset => OFFSETS.into_iter().find_map(|format| BrokenDownTime::parse(format, offset).ok())?.offset(),
    };
    Some((Some(parts.to_time().ok()?), offset))
}

fn prefix<'a>(format: &str, text: &'a str) -> Option<(BrokenDownTime, &'a str)> {
    let (parts, length) = BrokenDownTime::parse_prefix(format, text).ok()?;
    Some((parts, text.get(length..)?))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::DateOrder::{DayFirst, MonthFirst};
    use super::*;
    use crate::import::tests::seeded;

    fn in_utc(text: &str, zone: &TimeZone) -> Option<DateTime> {
        Some(EPOCH + parse(text, DayFirst).unwrap().elapsed(zone)?)
    }

    #[test]
    fn a_date_is_read_in_each_of_its_spellings() {
        for text in ["2024-01-31", "2024/01/31", "31.01.2024", "31/01/2024", "31 Jan 2024", "January 31, 2024"] {
            let read = parse(text, DayFirst).unwrap();
            assert_eq!((read.date, read.time, read.has_short_year), (date(2024, 1, 31), None, false), "{text}");
        }
        let short = parse("1/31/24", MonthFirst).unwrap();
        assert_eq!((short.date, short.has_short_year), (date(2024, 1, 31), true));
    }

    #[test]
    fn a_day_or_a_time_that_does_not_exist_is_no_date() {
        for text in ["2024-02-30", "1/31/2024", "2016-12-31T23:59:60Z", "2024-01-31 25:00", "2024-01-31 noon"] {
            assert_eq!(parse(text, DayFirst), None, "{text}");
        }
    }

    #[test]
    fn an_offset_overrules_the_zone_and_a_time_at_a_change_of_clocks_has_no_instant() {
        let berlin = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
        for text in ["2024-07-01 9:30 PM", "2024-07-01T19:30Z", "2024-07-02 01:00:00+05:30"] {
            assert_eq!(in_utc(text, &berlin), Some(date(2024, 7, 1).at(19, 30, 0, 0)), "{text}");
        }
        assert_eq!(["2024-03-31 02:30", "2024-10-27 02:30"].map(|text| in_utc(text, &berlin)), [None; 2]);
    }

    #[test]
    fn a_spreadsheets_serial_number_is_a_date_from_1970_to_2099() {
        let read = from_serial(45_306.75).unwrap();
        assert_eq!((read.date, read.time), (date(2024, 1, 15), Some(Time::constant(18, 0, 0, 0))));
        assert_eq!([25_568.0, 73_051.0].map(from_serial), [None; 2]);
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn the_order_says_which_number_is_the_day(year in 1000..=9999_i16, month in 1..=12_i8, day in 1..=28_i8) {
            let expected = Some(date(year, month, day));
            prop_assert_eq!(parse(&format!("{day}/{month}/{year}"), DayFirst).map(|it| it.date), expected);
            prop_assert_eq!(parse(&format!("{month}/{day}/{year}"), MonthFirst).map(|it| it.date), expected);
        }
    }
}
