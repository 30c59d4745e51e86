//! What a table may be called.

use std::str::FromStr;

use derive_more::Display;
use serde_with::{DeserializeFromStr, SerializeDisplay};
use spillway_domain::Invalid;

/// This folder lies beside the tables' folders, so no table may take its name.
pub(crate) const SNAPSHOTS_FOLDER: &str = "snapshots";
const MAX_NAME_CHARS: usize = 63;

/// A name that is safe as a folder, and needs no quotes in SQL.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, SerializeDisplay, DeserializeFromStr, Display)]
pub struct TableName(String);

impl TableName {
    /// Tables and views that are Spillway's own.
    const RESERVED: [&str; 6] = ["events", "pastes", "logs", "rejected", "paste_stats", "unique_events"];

    /// One of Spillway's own tables.
    ///
    /// # Panics
    /// If `name` is not a built-in table.
    pub fn built_in(name: &'static str) -> Self {
        assert!(Self::RESERVED.contains(&name), "`{name}` is not a built-in table");
        Self(name.to_owned())
    }

    pub fn is_built_in(&self) -> bool {
        Self::RESERVED.contains(&self.as_str())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for TableName {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let fits = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_';
        if text.len() > MAX_NAME_CHARS || !text.starts_with(|c: char| c.is_ascii_lowercase()) || !text.chars().all(fits)
        {
            return Err(Invalid(format!(
                "{text:?} cannot name a table: use up to {MAX_NAME_CHARS} lower-case letters, digits and `_`, \
                 starting with a letter"
            )));
        }
        if text == SNAPSHOTS_FOLDER {
            return Err(Invalid(format!("`{text}` cannot name a table, since that folder holds the lake's snapshots")));
        }
        Ok(Self(text.to_owned()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_name_is_a_safe_folder_and_needs_no_quotes() {
        for good in ["a", "paste_stats_2", &"a".repeat(63)] {
            assert_eq!(good.parse::<TableName>().unwrap().as_str(), good);
        }
        for bad in ["", "A", "1a", "_delta_log", "a-b", "a/b", "..", "é", "snapshots", &"a".repeat(64)] {
            assert!(bad.parse::<TableName>().is_err(), "{bad}");
            assert!(serde_json::from_value::<TableName>(bad.into()).is_err(), "{bad}");
        }
    }
}
