//! `extract` and `date_part`.

use chrono::Datelike;
use datafusion::common::{Result, exec_datafusion_err, exec_err, plan_err};

use super::{DAY, HOUR, MINUTE, SECOND, civil, on_first_day, timestamp};
use crate::sql::postgres::decimal;
use crate::sql::postgres::interval::Interval;
use crate::sql::postgres::kernel::unary;
use crate::sql::postgres::typed::{Kind, Typed};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::sql::postgres) enum Field {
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
            _ => {
                return Err(exec_datafusion_err!(
                    "'{name}' is not a unit of time: write year, month, week, day, hour or the like"
                ));
            }
        })
    }

    /// The fields with a fraction are worked out in microseconds.
    fn scale(self) -> i8 {
        match self {
            Self::Second | Self::Epoch => 6,
            Self::Millisecond => 3,
            _ => 0,
        }
    }

    fn of_clock(self, micros: i64) -> i64 {
        match self {
            Self::Hour => micros / HOUR,
            Self::Minute => micros % HOUR / MINUTE,
            _ => micros % MINUTE,
        }
    }

    fn of_time(self, time: i64) -> Result<i64> {
        if self <= Self::Hour {
            return Ok(self.of_clock(time.rem_euclid(DAY)));
        }
        let date = civil(time)?;
        // The year before 1 is -1.
        let from_one = |year: i32, span: i32| if year > 0 { (year + span - 1) / span } else { (year - span) / span };
        Ok(i64::from(match self {
            Self::Epoch => return Ok(time),
            Self::Week => date.iso_week().week() as i32,
            Self::Month => date.month() as i32,
            Self::Quarter => date.quarter() as i32,
            Self::Year => from_one(date.year(), 1),
            Self::Decade => date.year().div_euclid(10),
            Self::Century => from_one(date.year(), 100),
            Self::Millennium => from_one(date.year(), 1000),
            Self::DayOfWeek => date.weekday().num_days_from_sunday() as i32,
            Self::IsoDayOfWeek => date.weekday().number_from_monday() as i32,
            Self::DayOfYear => date.ordinal() as i32,
            Self::IsoYear => from_one(date.iso_week().year(), 1),
            _ => date.day() as i32,
        }))
    }

    fn of_interval(self, Interval { months, days, micros }: Interval) -> Result<i128> {
        const YEAR_SECONDS: i64 = 31_557_600;
        Ok(i128::from(match self {
            _ if self <= Self::Hour => self.of_clock(micros as i64),
            Self::Day => days,
            Self::Month => months % 12,
            Self::Quarter => months % 12 / 3 + 1,
            Self::Year => months / 12,
            Self::Decade => months / 120,
            Self::Century => months / 1200,
            Self::Millennium => months / 12_000,
            Self::Epoch => {
                let seconds = months / 12 * YEAR_SECONDS + (months % 12 * 30 + days) * (DAY / SECOND);
                return Ok(i128::from(seconds) * i128::from(SECOND) + micros);
            }
            _ => return exec_err!("an INTERVAL has no {self:?}: work it out from extract(epoch FROM …)"),
        }))
    }
}

pub(in crate::sql::postgres) fn extract(field: &Typed, from: Typed) -> Result<Typed> {
    let Some(field) = field.as_text().map(Field::parse).transpose()? else {
        return plan_err!("the field to extract must be a constant: choose between fields with CASE");
    };
    let (name, returns) = (format!("extract {field:?}"), decimal::with_scale(field.scale()));
    let of_time = move |&time: &i64| field.of_time(time).map(i128::from);
    Ok(match from.kind() {
        Kind::Interval => unary(name, from, returns, move |it: &_| field.of_interval(Interval::from(it))),
        Kind::Time if field > Field::Hour && field != Field::Epoch => return plan_err!("a TIME has no {field:?}"),
        Kind::Time => unary(name, on_first_day(from), returns, of_time),
        Kind::Date if field == Field::Epoch => {
            unary(name, from, decimal::with_scale(0), |&day: &i32| Ok(i128::from(i64::from(day) * (DAY / SECOND))))
        }
        _ => unary(name, timestamp(from)?, returns, of_time),
    })
}
