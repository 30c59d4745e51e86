use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::Offset;
use proptest::prelude::*;
use spillway_domain::time::{Expiry, Period, parse_moment};

const DAY: u64 = 86_400;

fn resolve(expiry: &str, maximum: &str) -> Result<Option<String>, String> {
    let now = "2030-01-01T00:00:00Z".parse().unwrap();
    let moment = expiry.parse::<Expiry>().and_then(|expiry| expiry.resolve(now, maximum.parse().unwrap()));
    moment.map(|moment| moment.map(|moment| moment.to_string())).map_err(|invalid| invalid.0)
}

#[test]
fn an_expiry_is_a_duration_a_time_a_date_or_never() {
    for (written, meant) in [
        ("30s", "2030-01-01T00:00:30Z"),
        ("10m", "2030-01-01T00:10:00Z"),
        ("1.5h", "2030-01-01T01:30:00Z"),
        ("1 week", "2030-01-08T00:00:00Z"),
        ("6 months", "2030-06-30T00:00:00Z"),
        (" 1y ", "2031-01-01T00:00:00Z"),
        ("2030-03-04", "2030-03-04T00:00:00Z"),
        ("2030-03-04T05:06:07+02:00", "2030-03-04T03:06:07Z"),
        ("2030-03-04 05:06:07z", "2030-03-04T05:06:07Z"),
    ] {
        assert_eq!(resolve(written, "never"), Ok(Some(meant.into())), "{written}");
    }
    assert_eq!(resolve("Never", "never"), Ok(None));
}

#[test]
fn an_expiry_that_could_be_misread_is_refused() {
    for written in ["", "10", "1M", "-5m", "0s", "5m ago", "soon", "03/04/2030", "20300304", "2030-03-04T05:06:07"] {
        assert!(resolve(written, "never").unwrap_err().contains("cannot read the expiry"), "{written}");
    }
    assert!(resolve("2029-12-31", "never").unwrap_err().contains("in the past"));
    assert!(resolve("9000y", "never").unwrap_err().contains("year 9999"));
}

#[test]
fn the_maximum_is_allowed_and_nothing_beyond_it() {
    assert!(resolve("1 week", "7d").is_ok());
    for beyond in ["7d 1s", "2030-01-09", "never"] {
        assert!(resolve(beyond, "7d").unwrap_err().contains("maximum of 7d"), "{beyond}");
    }
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn each_unit_has_its_length(count in 1..10_000u64, space in " ?", (unit, seconds) in prop::sample::select(vec![
        ("s", 1), ("seconds", 1), ("m", 60), ("min", 60), ("h", 3600), ("hours", 3600), ("d", DAY), ("days", DAY),
        ("w", 7 * DAY), ("weeks", 7 * DAY), ("mo", 30 * DAY), ("months", 30 * DAY), ("y", 365 * DAY), ("year", 365 * DAY),
    ])) {
        prop_assert_eq!(format!("{count}{space}{unit}").parse(), Ok(Period::seconds(count * seconds)));
    }

    #[test]
    fn a_period_reads_back_as_it_is_shown(millis in 1..10u64.pow(12), whole_days: bool) {
        let period = Period(Duration::from_millis(if whole_days { millis.next_multiple_of(DAY * 1000) } else { millis }));
        prop_assert_eq!(period.to_string().parse(), Ok(period));
    }

    #[test]
    fn a_time_is_the_same_moment_in_any_offset(micros in 0..250 * 10i64.pow(15), minutes in -1439..1440) {
        let moment = Timestamp::from_microsecond(micros).unwrap();
        let written = moment.display_with_offset(Offset::from_seconds(minutes * 60).unwrap()).to_string();
        prop_assert_eq!(parse_moment(&written), Ok(moment));
    }

    #[test]
    fn any_text_is_refused_or_means_the_future(text in "[0-9]{0,20}[ .:TZ+-]?[0-9a-zé]{0,6}") {
        if let Ok(Some(moment)) = resolve(&text, "never") {
            prop_assert!(moment.as_str() > "2030-01-01T00:00:00");
        }
    }
}
