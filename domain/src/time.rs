//! Durations, times and expiries as people write them.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Span, Timestamp};
use serde_with::{DeserializeFromStr, SerializeDisplay};

use crate::Invalid;

const DAY_SECONDS: i64 = 24 * 60 * 60;

/// The time to the microsecond, which is as much as any store keeps.
pub fn now() -> Timestamp {
    to_whole_micros(Timestamp::now())
}

fn to_whole_micros(time: Timestamp) -> Timestamp {
    Timestamp::from_microsecond(time.as_microsecond()).unwrap_or(time)
}

/// A length of time above zero, such as `500ms`, `10m`, `1 week` or `1y`. A month is 30 days and a year 365.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, SerializeDisplay, DeserializeFromStr)]
pub struct Period(pub Duration);

impl Period {
    /// Longer than anything has been stored.
    pub const FOREVER: Self = Self::seconds(1000 * 365 * DAY_SECONDS.unsigned_abs());

    pub const fn seconds(seconds: u64) -> Self {
        Self(Duration::from_secs(seconds))
    }

    /// The time this long before `time`, or the earliest there is.
    pub fn before(self, time: Timestamp) -> Timestamp {
        time.checked_sub(self.0).unwrap_or(Timestamp::MIN)
    }
}

impl FromStr for Period {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let unreadable = || Invalid(format!("{} is not a duration such as `30s`, `10m` or `1 week`", quote(text)));
        let span: Span = text.trim().parse().map_err(|_| unreadable())?;
        if !span.is_positive() {
            return Err(Invalid(format!("the duration {} is not above zero", quote(text))));
        }
        let days = i64::from(span.get_years()) * 365
            + i64::from(span.get_months()) * 30
            + i64::from(span.get_weeks()) * 7
            + i64::from(span.get_days());
        let clock = SignedDuration::try_from(span.years(0).months(0).weeks(0).days(0)).map_err(|_| unreadable())?;
        Ok(Self((clock + SignedDuration::from_secs(days * DAY_SECONDS)).unsigned_abs()))
    }
}

impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let signed = SignedDuration::try_from(self.0).unwrap_or(SignedDuration::MAX);
        let days = signed.as_secs() / DAY_SECONDS;
        if days > 1 && signed == SignedDuration::from_secs(days * DAY_SECONDS) {
            write!(f, "{days}d")
        } else {
            write!(f, "{signed:#}")
        }
    }
}

/// A [`Period`], or `never`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, SerializeDisplay, DeserializeFromStr)]
pub struct Lifetime(pub Option<Period>);

impl FromStr for Lifetime {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        Ok(Self(if text.trim().eq_ignore_ascii_case("never") { None } else { Some(text.parse()?) }))
    }
}

impl fmt::Display for Lifetime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Some(period) => period.fmt(f),
            None => f.write_str("never"),
        }
    }
}

/// An RFC 3339 time, or a date, which means its 00:00 UTC. A time without an offset is refused, not guessed at.
pub fn parse_moment(text: &str) -> Result<Timestamp, Invalid> {
    let text = text.trim();
    // jiff would also read the date out of a longer text, and drop the rest.
    let date = || text.parse::<Date>().ok().filter(|date| date.to_string() == text);
    let time = text.parse().ok().or_else(|| Some(date()?.to_zoned_datetime(TimeZone::UTC).ok()?.timestamp()));
    time.map(to_whole_micros).ok_or_else(|| {
        Invalid(format!("{} is neither a date nor a time with an offset, such as `2031-05-17T09:30:00Z`", quote(text)))
    })
}

/// When an uploader wants a paste to go.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Expiry {
    After(Lifetime),
    At(Timestamp),
}

impl FromStr for Expiry {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        text.parse().map(Self::After).or_else(|_| parse_moment(text).map(Self::At)).map_err(|_| {
            Invalid(format!(
                "cannot read the expiry {}: give a duration above zero (`10m`, `1 week`), a date (`2031-05-17`), \
                 an RFC 3339 time (`2031-05-17T09:30:00Z`) or `never`",
                quote(text)
            ))
        })
    }
}

impl Expiry {
    /// The moment at which a paste made `now` expires, if it is in the future and within the operator's `maximum`.
    pub fn resolve(self, now: Timestamp, maximum: Lifetime) -> Result<Option<Timestamp>, Invalid> {
        let too_far = |_| Invalid("the expiry is past the year 9999: use `never`".into());
        let moment = match self {
            Self::After(Lifetime(None)) => None,
            Self::After(Lifetime(Some(period))) => Some(to_whole_micros(now.checked_add(period.0).map_err(too_far)?)),
            Self::At(moment) if moment <= now => return Err(Invalid(format!("the expiry {moment} is in the past"))),
            Self::At(moment) => Some(moment),
        };
        if let Some(longest) = maximum.0
            && moment.is_none_or(|moment| moment.duration_since(now).unsigned_abs() > longest.0)
        {
            return Err(Invalid(format!("the expiry is beyond this server's maximum of {longest}")));
        }
        Ok(moment)
    }
}

/// Enough of someone's input to recognise it in a message.
fn quote(text: &str) -> String {
    const SHOWN_CHARS: usize = 48;
    format!("{:?}", text.chars().take(SHOWN_CHARS).collect::<String>())
}

/// A time, a date, or how long ago.
pub fn parse_past_moment(text: &str) -> Result<Timestamp, Invalid> {
    let ago = || text.trim_end_matches("ago").parse::<Period>().map(|period| period.before(now()));
    parse_moment(text).or_else(|_| ago()).map_err(|_| {
        Invalid(
            "give a time with an offset (`2031-05-17T09:30:00Z`), a date, which means its 00:00 UTC, or how long ago (`2h`)"
                .into(),
        )
    })
}
