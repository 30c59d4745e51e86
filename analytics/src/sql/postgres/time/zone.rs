//! Time zones, by any name that PostgreSQL takes for a common one.

use std::collections::HashMap;

use datafusion::common::{Result, exec_datafusion_err, exec_err};
use jiff::tz::{AmbiguousOffset, Offset, TimeZone, TimeZoneDatabase};
use jiff::{SignedDuration, Timestamp};

use super::{DAY, SECOND, checked, timestamp};
use crate::delta::utc_timestamp;
use crate::sql::postgres::interval::Interval;
use crate::sql::postgres::kernel::binary;
use crate::sql::postgres::typed::{Kind, TIMESTAMP, Typed};

/// In hours east of UTC. An abbreviation is a fixed offset, even where a zone with summer time has the same name.
#[rustfmt::skip]
const ABBREVIATIONS: [(&str, i8); 26] = [
    ("Z", 0), ("WET", 0), ("BST", 1), ("CET", 1), ("MET", 1), ("CEST", 2), ("EET", 2), ("SAST", 2), ("EEST", 3),
    ("HKT", 8), ("AWST", 8), ("JST", 9), ("KST", 9), ("AEST", 10), ("AEDT", 11), ("NZST", 12), ("NZDT", 13),
    ("EDT", -4), ("EST", -5), ("CDT", -5), ("CST", -6), ("MDT", -6), ("MST", -7), ("PDT", -7), ("PST", -8), ("HST", -10),
];
/// The calendar repeats after 400 years, and so do a zone's last rules.
const CYCLE: i64 = 146_097 * DAY;

/// What the clocks of `zone` showed at an instant, or the instant at which they showed a time that has no zone.
pub(in crate::sql::postgres) fn at_time_zone(zone: Typed, time: Typed) -> Result<Typed> {
    let time = timestamp(time)?;
    let (returns, convert): (_, fn(&Zone, i64) -> Result<i64>) = match time.kind() {
        Kind::Timestamp => (utc_timestamp(), Zone::to_instant),
        _ => (TIMESTAMP, Zone::to_local),
    };
    if zone.kind() == Kind::Interval {
        return Ok(binary("timezone", [zone, time], returns, move |offset: &_, &time: &i64| {
            match Zone::fixed(Interval::from(offset).length()? / SECOND) {
                Some(zone) => convert(&zone, time),
                None => exec_err!("{} is too long for a zone's offset", Interval::from(offset)),
            }
        }));
    }
    let mut zones = Zones::default();
    Ok(binary("timezone", [zone.text()?, time], returns, move |zone: &str, &time: &i64| {
        convert(zones.find(zone)?, time)
    }))
}

/// The zones that a batch has named so far.
#[derive(Clone, Default)]
pub(super) struct Zones(HashMap<String, Zone>);

impl Zones {
    pub fn find(&mut self, name: &str) -> Result<&Zone> {
        if !self.0.contains_key(name) {
            self.0.insert(name.into(), Zone::named(name)?);
        }
        Ok(&self.0[name])
    }
}

#[derive(Clone)]
pub(super) struct Zone(TimeZone);

impl Zone {
    pub fn named(name: &str) -> Result<Self> {
        let abbreviated = || {
            let (_, hours) = ABBREVIATIONS.iter().find(|(known, _)| known.eq_ignore_ascii_case(name))?;
            Self::fixed(i64::from(*hours) * 3600)
        };
        // In POSIX's form, such as `UTC+9`, the offset counts westward.
        let posix = || Self::fixed(-parse_offset(name.trim_start_matches(|it: char| it.is_ascii_alphabetic()))?);
        (abbreviated().or_else(|| TimeZoneDatabase::bundled().get(name).ok().map(Self)).or_else(posix))
            .ok_or_else(|| exec_datafusion_err!("'{name}' is not a time zone: write a name such as 'Asia/Tokyo'"))
    }

    pub fn fixed(seconds_east: i64) -> Option<Self> {
        Some(Self(Offset::from_seconds(seconds_east.try_into().ok()?).ok()?.to_time_zone()))
    }

    pub fn to_local(&self, instant: i64) -> Result<i64> {
        shift(instant, self.0.to_offset(in_range(instant)).seconds())
    }

    /// A time that the clocks skipped or repeated is taken as the later instant.
    pub fn to_instant(&self, local: i64) -> Result<i64> {
        let offset = match self.0.to_ambiguous_timestamp(Offset::UTC.to_datetime(in_range(local))).offset() {
            AmbiguousOffset::Unambiguous { offset } => offset,
            AmbiguousOffset::Gap { before, .. } => before,
            AmbiguousOffset::Fold { after, .. } => after,
        };
        shift(local, -offset.seconds())
    }
}

/// `+9`, `-03:30` or `+0545`, in seconds.
pub(super) fn parse_offset(text: &str) -> Option<i64> {
    let digits = text.strip_prefix(['+', '-'])?;
    let packed = || digits.split_at_checked(2).filter(|_| digits.len() == 4);
    let (hours, minutes) = digits.split_once(':').or_else(packed).unwrap_or((digits, "0"));
    let (hours, minutes): (u8, u8) = (hours.parse().ok()?, minutes.parse().ok().filter(|&it| it < 60)?);
    Some((i64::from(hours) * 3600 + i64::from(minutes) * 60) * if text.starts_with('-') { -1 } else { 1 })
}

/// A time with the same offsets, within the years that the zones' library takes.
fn in_range(time: i64) -> Timestamp {
    let time = if time > 2 * CYCLE { CYCLE + time % CYCLE } else { time.max(-CYCLE) };
    Timestamp::UNIX_EPOCH + SignedDuration::from_secs(time.div_euclid(SECOND))
}

fn shift(time: i64, seconds: i32) -> Result<i64> {
    checked(i128::from(time) + i128::from(i64::from(seconds) * SECOND))
}
