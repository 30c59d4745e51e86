//! `date_trunc`, `date_bin`, `age` and `AT TIME ZONE`, which DataFusion takes for a label that most operations ignore.

use chrono::Datelike;
use datafusion::common::{Result, exec_err};

use crate::delta::utc_timestamp;
use crate::sql::postgres::cast::{Cast, on_first_day, timestamp};
use crate::sql::postgres::kernel::{binary, ternary, unary};
use crate::sql::postgres::typed::{INTERVAL, Kind, TIMESTAMP, Typed};
use crate::sql::postgres::values::calendar::{
    DAY, Field, HOUR, MINUTE, SECOND, checked, civil, midnight, month_number, out_of_range,
};
use crate::sql::postgres::values::interval::Interval;
use crate::sql::postgres::values::zone::{Zone, ZoneCache};

pub fn date_trunc(unit: Typed, time: Typed) -> Result<Typed> {
    if time.kind() == Kind::Time {
        return Ok(date_trunc(unit, on_first_day(time.clone()))?.cast_by_arrow(&time.data_type));
    }
    let time = timestamp(time)?;
    let returns = time.data_type.clone();
    Ok(match unit.as_text().map(Field::parse).transpose()? {
        Some(unit) => unary(format!("date_trunc {unit:?}"), time, returns, move |&time: &i64| truncate(time, unit)),
        None => binary("date_trunc", [unit.text()?, time], returns, |unit: &str, &time: &i64| {
            truncate(time, Field::parse(unit)?)
        }),
    })
}

pub fn date_trunc_in_zone(unit: Typed, time: Typed, zone: Typed) -> Result<Typed> {
    let (arguments, mut zones) = ([unit.text()?, time.cast(&utc_timestamp())?, zone.text()?], ZoneCache::default());
    Ok(ternary("date_trunc", arguments, utc_timestamp(), move |unit: &str, &instant: &i64, zone: &str| {
        let (unit, zone) = (Field::parse(unit)?, zones.find(zone)?);
        let local = zone.to_local(instant)?;
        let start = truncate(local, unit)?;
        // An hour that the clocks repeat stays two hours.
        if unit < Field::Day { Ok(instant - (local - start)) } else { zone.to_instant(start) }
    }))
}

pub fn date_bin(stride: Typed, time: Typed, origin: Option<Typed>) -> Result<Typed> {
    let time = timestamp(time)?;
    let origin = origin.unwrap_or(Typed::literal("1970-01-01"));
    let returns = if origin.kind() == Kind::Timestamptz { utc_timestamp() } else { time.data_type.clone() };
    let arguments = [stride.cast(&INTERVAL)?, time, origin.cast(&returns)?];
    Ok(ternary("date_bin", arguments, returns, |stride: &_, &time: &i64, &origin: &i64| match Interval::from(stride) {
        Interval { months: months @ 1.., days: 0, micros: 0 } => {
            let months_apart = month_number(civil(time)?) - month_number(civil(origin)?);
            let bin = |number: i64| Interval { months: number * months, ..Interval::default() }.added_to(origin);
            let start = bin(months_apart.div_euclid(months))?;
            if start <= time { Ok(start) } else { bin(months_apart.div_euclid(months) - 1) }
        }
        stride if stride.months == 0 && stride.length()? > 0 => {
            checked(i128::from(time) - (i128::from(time) - i128::from(origin)).rem_euclid(stride.length()?.into()))
        }
        stride => exec_err!("date_bin cannot step by {stride}: give whole months, or a positive length with no months"),
    }))
}

/// The difference in the calendar's own units.
pub fn age(to: Typed, from: Typed) -> Result<Typed> {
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

/// What the clocks of `zone` showed at an instant, or the instant at which they showed a time that has no zone.
pub fn at_time_zone(zone: Typed, time: Typed) -> Result<Typed> {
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
    let mut zones = ZoneCache::default();
    Ok(binary("timezone", [zone.text()?, time], returns, move |zone: &str, &time: &i64| {
        convert(zones.find(zone)?, time)
    }))
}

fn truncate(time: i64, unit: Field) -> Result<i64> {
    // 1970 began on a Thursday.
    const A_MONDAY: i64 = 4 * DAY;
    let floor = |step: i64, origin: i64| Ok(time - (time - origin).rem_euclid(step));
    let first_of = |start: fn(i32, u32) -> (i32, u32)| {
        let date = civil(time)?;
        let (year, month0) = start(date.year(), date.month0());
        midnight(year, month0 + 1, 1).ok_or_else(out_of_range)
    };
    match unit {
        Field::Microsecond => Ok(time),
        Field::Millisecond => floor(1000, 0),
        Field::Second => floor(SECOND, 0),
        Field::Minute => floor(MINUTE, 0),
        Field::Hour => floor(HOUR, 0),
        Field::Day => floor(DAY, 0),
        Field::Week => floor(7 * DAY, A_MONDAY),
        Field::Month => first_of(|year, month| (year, month)),
        Field::Quarter => first_of(|year, month| (year, month / 3 * 3)),
        Field::Year => first_of(|year, _| (year, 0)),
        Field::Decade => first_of(|year, _| (year - year.rem_euclid(10), 0)),
        Field::Century => first_of(|year, _| (year - (year - 1).rem_euclid(100), 0)),
        Field::Millennium => first_of(|year, _| (year - (year - 1).rem_euclid(1000), 0)),
        _ => exec_err!("date_trunc cannot cut a time to {unit:?}: write day, week, month or the like"),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::sql::postgres::tests::seeded;

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_truncated_time_is_the_start_of_its_unit(time in -300_000 * DAY..2_900_000 * DAY) {
            for unit in "ms second minute hour day week month quarter year decade century millennium".split(' ') {
                let unit = Field::parse(unit).unwrap();
                let start = truncate(time, unit).unwrap();
                prop_assert!(start <= time && truncate(start - 1, unit).unwrap() < start - 1);
                prop_assert_eq!(truncate(start, unit).unwrap(), start);
            }
        }
    }
}
