//! What a snapshot may be called.

use std::str::FromStr;

use derive_more::Display;
use jiff::civil::Date;
use serde_with::{DeserializeFromStr, SerializeDisplay};
use spillway_domain::Invalid;

const MAX_CHARS: usize = 100;
const DAILY_PREFIX: &str = "daily-";

/// A name that is safe as a folder, and that no reader takes for hidden, a glob or a partition.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, SerializeDisplay, DeserializeFromStr, Display)]
pub struct SnapshotName(String);

impl SnapshotName {
    pub fn daily(day: Date) -> Self {
        Self(format!("{DAILY_PREFIX}{day}"))
    }

    /// The one day that it holds, if it is a daily snapshot.
    pub fn day(&self) -> Option<Date> {
        self.0.strip_prefix(DAILY_PREFIX)?.parse().ok().filter(|&day| Self::daily(day) == *self)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for SnapshotName {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let fits = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.');
        if text.len() > MAX_CHARS || !text.starts_with(|c: char| c.is_ascii_alphanumeric()) || !text.chars().all(fits) {
            return Err(Invalid(format!(
                "{text:?} cannot name a snapshot: use up to {MAX_CHARS} letters, digits, `-`, `_` and `.`, starting \
                 with a letter or digit"
            )));
        }
        Ok(Self(text.to_owned()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_snapshot_name_is_not_hidden_nor_a_glob_nor_a_partition() {
        assert!("Q1-2031_v1.0".parse::<SnapshotName>().is_ok());
        for bad in ["", ".a", "_a", "a*", "date=1", "a/b", &"a".repeat(101)] {
            assert!(bad.parse::<SnapshotName>().is_err(), "{bad}");
        }
    }

    #[test]
    fn only_the_exact_daily_form_has_a_day() {
        let day = |name: &str| name.parse::<SnapshotName>().unwrap().day();
        assert_eq!(day("daily-2031-05-17"), Some(jiff::civil::date(2031, 5, 17)));
        assert_eq!([day("daily-20310517"), day("daily-2031-02-30"), day("2031-05-17")], [None; 3]);
    }
}
