//! `extract` and `date_part`.

use chrono::Datelike;
use datafusion::common::{Result, exec_err, plan_err};

use crate::sql::postgres::cast::{on_first_day, timestamp};
use crate::sql::postgres::kernel::unary;
use crate::sql::postgres::typed::{Kind, Typed};
use crate::sql::postgres::values::calendar::{DAY, Field, HOUR, MINUTE, SECOND, civil};
use crate::sql::postgres::values::decimal;
use crate::sql::postgres::values::interval::Interval;

pub fn extract(field: &Typed, from: Typed) -> Result<Typed> {
    let Some(field) = field.as_text().map(Field::parse).transpose()? else {
        return plan_err!("the field to extract must be a constant: choose between fields with CASE");
    };
    let (name, returns) = (format!("extract {field:?}"), decimal::with_scale(scale(field)));
    let of_time = move |&time: &i64| of_time(field, time).map(i128::from);
    Ok(match from.kind() {
        Kind::Interval => unary(name, from, returns, move |it: &_| of_interval(field, Interval::from(it))),
        Kind::Time if field > Field::Hour && field != Field::Epoch => return plan_err!("a TIME has no {field:?}"),
        Kind::Time => unary(name, on_first_day(from), returns, of_time),
        Kind::Date if field == Field::Epoch => {
            unary(name, from, decimal::with_scale(0), |&day: &i32| Ok(i128::from(i64::from(day) * (DAY / SECOND))))
        }
        _ => unary(name, timestamp(from)?, returns, of_time),
    })
}

/// The fields with a fraction are worked out in microseconds.
fn scale(field: Field) -> i8 {
    match field {
        Field::Second | Field::Epoch => 6,
        Field::Millisecond => 3,
        _ => 0,
    }
}

fn of_clock(field: Field, micros: i64) -> i64 {
    match field {
        Field::Hour => micros / HOUR,
        Field::Minute => micros % HOUR / MINUTE,
        _ => micros % MINUTE,
    }
}

fn of_time(field: Field, time: i64) -> Result<i64> {
    if field <= Field::Hour {
        return Ok(of_clock(field, time.rem_euclid(DAY)));
    }
    let date = civil(time)?;
    // The year before 1 is -1.
    let from_one = |year: i32, span: i32| if year > 0 { (year + span - 1) / span } else { (year - span) / span };
    Ok(i64::from(match field {
        Field::Epoch => return Ok(time),
        Field::Week => date.iso_week().week() as i32,
        Field::Month => date.month() as i32,
        Field::Quarter => date.quarter() as i32,
        Field::Year => from_one(date.year(), 1),
        Field::Decade => date.year().div_euclid(10),
        Field::Century => from_one(date.year(), 100),
        Field::Millennium => from_one(date.year(), 1000),
        Field::DayOfWeek => date.weekday().num_days_from_sunday() as i32,
        Field::IsoDayOfWeek => date.weekday().number_from_monday() as i32,
        Field::DayOfYear => date.ordinal() as i32,
        Field::IsoYear => from_one(date.iso_week().year(), 1),
        _ => date.day() as i32,
    }))
}

fn of_interval(field: Field, Interval { months, days, micros }: Interval) -> Result<i128> {
    const YEAR_SECONDS: i64 = 31_557_600;
    Ok(i128::from(match field {
        _ if field <= Field::Hour => of_clock(field, micros as i64),
        Field::Day => days,
        Field::Month => months % 12,
        Field::Quarter => months % 12 / 3 + 1,
        Field::Year => months / 12,
        Field::Decade => months / 120,
        Field::Century => months / 1200,
        Field::Millennium => months / 12_000,
        Field::Epoch => {
            let seconds = months / 12 * YEAR_SECONDS + (months % 12 * 30 + days) * (DAY / SECOND);
            return Ok(i128::from(seconds) * i128::from(SECOND) + micros);
        }
        _ => return exec_err!("an INTERVAL has no {field:?}: work it out from extract(epoch FROM …)"),
    }))
}
