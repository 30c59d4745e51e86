//! A session's settings, for `SET` and `SHOW`. A value that would change an answer, and that the lake cannot honour, is
//! refused.

use std::collections::BTreeMap;
use std::time::Duration;

use spillway_domain::time::Period;

use super::error::{INVALID_VALUE, NO_SETTING, SqlError, SqlResult};
use crate::http::quote;

/// The version whose catalog clients are to expect.
const SERVER_VERSION: &str = concat!("15.0 (Spillway ", env!("CARGO_PKG_VERSION"), ")");
const MAX_VALUE_BYTES: usize = 256;

#[derive(Clone, Copy)]
enum Rule {
    /// Any value is kept. None changes an answer.
    Free,
    /// It stays at its default, for which these also stand. In a list, one of them must come first.
    Only(&'static [&'static str]),
    /// Any value is taken, and it stays at its default.
    Ignored,
    Timeout,
    Isolation,
}

/// Each setting, its default and its rule.
const SETTINGS: [(&str, &str, Rule); 28] = [
    ("application_name", "", Rule::Free),
    ("client_encoding", "UTF8", Rule::Only(&["utf-8", "unicode", "sql_ascii"])),
    ("DateStyle", "ISO, MDY", Rule::Only(&["iso"])),
    ("default_transaction_read_only", "on", Rule::Ignored),
    ("in_hot_standby", "off", Rule::Only(&[])),
    ("integer_datetimes", "on", Rule::Only(&[])),
    ("IntervalStyle", "postgres", Rule::Only(&[])),
    ("is_superuser", "off", Rule::Only(&[])),
    ("server_encoding", "UTF8", Rule::Only(&[])),
    ("server_version", SERVER_VERSION, Rule::Only(&[])),
    ("standard_conforming_strings", "on", Rule::Only(&["true"])),
    ("TimeZone", "UTC", Rule::Only(&["etc/utc", "gmt", "etc/gmt", "z", "0", "+00", "+00:00", "local"])),
    ("bytea_output", "hex", Rule::Only(&[])),
    ("client_min_messages", "notice", Rule::Free),
    ("default_table_access_method", "heap", Rule::Only(&[])),
    ("default_transaction_isolation", "read committed", Rule::Isolation),
    ("extra_float_digits", "1", Rule::Ignored),
    ("idle_in_transaction_session_timeout", "0", Rule::Ignored),
    ("jit", "off", Rule::Ignored),
    ("lc_collate", "C", Rule::Only(&[])),
    ("lock_timeout", "0", Rule::Free),
    ("max_identifier_length", "63", Rule::Only(&[])),
    ("max_index_keys", "32", Rule::Only(&[])),
    ("role", "none", Rule::Only(&[])),
    ("search_path", "public", Rule::Only(&["$user", "\"$user\"", "\"public\"", "pg_catalog"])),
    ("server_version_num", "150000", Rule::Only(&[])),
    ("statement_timeout", "0", Rule::Timeout),
    ("transaction_read_only", "on", Rule::Ignored),
];
/// A client is told of this many, from the first, as it logs in.
const REPORTED: usize = 12;

/// The values that differ from their defaults, by name in lower case.
#[derive(Clone, Default)]
pub struct Variables {
    /// What `RESET` goes back to.
    at_login: BTreeMap<String, String>,
    of_session: BTreeMap<String, String>,
    /// These last until the end of the transaction.
    local: BTreeMap<String, String>,
}

impl Variables {
    pub fn get(&self, name: &str) -> SqlResult<String> {
        let own = self.local.get(name).or(self.of_session.get(name));
        Ok(own.map_or(setting(name)?.0, String::as_str).to_owned())
    }

    /// `None` stands for the default.
    pub fn set(&mut self, name: &str, value: Option<&str>, is_local: bool) -> SqlResult {
        let (default, rule) = setting(name)?;
        let at_login = self.at_login.get(name).cloned();
        let given = value.or(at_login.as_deref()).unwrap_or(default);
        let first = given.split(',').next().unwrap_or_default().trim().trim_matches('\'').to_lowercase();
        let kept = match rule {
            Rule::Free if given.len() <= MAX_VALUE_BYTES => Ok(given),
            Rule::Free => Err(format!("it is at most {MAX_VALUE_BYTES} bytes")),
            Rule::Ignored => Ok(default),
            Rule::Only(others) if given.eq_ignore_ascii_case(default) || others.contains(&first.as_str()) => {
                Ok(default)
            }
            Rule::Only(_) if first == default.to_lowercase() => Ok(default),
            Rule::Only(_) if name == "timezone" => {
                Err("times are in UTC, so write t AT TIME ZONE 'Europe/Paris'".into())
            }
            Rule::Only(_) => Err(format!("it is always {default}")),
            Rule::Timeout => {
                parse_timeout(given).map(|_| given).ok_or_else(|| "write milliseconds, or such as '5s'".into())
            }
            Rule::Isolation if ["repeatable read", "serializable"].contains(&first.as_str()) => Ok("repeatable read"),
            Rule::Isolation if ["read committed", "read uncommitted"].contains(&first.as_str()) => Ok(default),
            Rule::Isolation => Err("there is no such level".into()),
        };
        let kept = kept
            .map_err(|rule| SqlError::new(INVALID_VALUE, format!("cannot set {name} to {}: {rule}", quote(given))))?;
        self.local.remove(name);
        if is_local { &mut self.local } else { &mut self.of_session }.insert(name.into(), kept.into());
        Ok(())
    }

    pub fn end_login(&mut self) {
        self.at_login.clone_from(&self.of_session);
    }

    pub fn reset(&mut self) {
        self.of_session.clone_from(&self.at_login);
        self.local.clear();
    }

    pub fn end_transaction(&mut self) {
        self.local.clear();
    }

    pub fn all(&self) -> BTreeMap<String, String> {
        let defaults = SETTINGS.map(|(name, default, _)| (name.to_lowercase(), default.to_owned()));
        defaults.into_iter().chain(self.of_session.clone()).chain(self.local.clone()).collect()
    }

    /// Each by the name that clients look for.
    pub fn reported(&self) -> impl Iterator<Item = (String, String)> {
        SETTINGS[..REPORTED]
            .iter()
            .filter_map(|(name, ..)| Some((name.to_string(), self.get(&name.to_lowercase()).ok()?)))
    }

    pub fn statement_timeout(&self) -> Option<Duration> {
        parse_timeout(&self.get("statement_timeout").ok()?).filter(|timeout| !timeout.is_zero())
    }
}

fn setting(name: &str) -> SqlResult<(&'static str, Rule)> {
    let found = SETTINGS.into_iter().find(|(known, ..)| known.eq_ignore_ascii_case(name));
    found
        .map(|(_, default, rule)| (default, rule))
        .ok_or_else(|| SqlError::new(NO_SETTING, format!("there is no setting {}", quote(name))))
}

fn parse_timeout(text: &str) -> Option<Duration> {
    let with_unit = || text.replace("min", "m").replace(' ', "").parse().ok().map(|Period(timeout)| timeout);
    text.parse().ok().map(Duration::from_millis).or_else(with_unit)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_that_would_change_answers_is_refused_and_one_that_would_not_is_taken() {
        let mut variables = Variables::default();
        for (name, value) in [("timezone", "Etc/UTC"), ("datestyle", "ISO,YMD"), ("search_path", "$user,public")] {
            assert_eq!(variables.set(name, Some(value), false), Ok(()));
        }
        for (name, value) in [("timezone", "Asia/Tokyo"), ("client_encoding", "LATIN1"), ("role", "admin"), ("x", "1")]
        {
            assert!(variables.set(name, Some(value), false).is_err(), "{name}");
        }
    }

    #[test]
    fn a_local_value_ends_with_its_transaction() {
        let mut variables = Variables::default();
        variables.set("statement_timeout", Some("2min"), false).unwrap();
        variables.set("statement_timeout", Some("50"), true).unwrap();
        assert_eq!(variables.statement_timeout(), Some(Duration::from_millis(50)));
        variables.end_transaction();
        assert_eq!(variables.statement_timeout(), Some(Duration::from_secs(120)));
    }
}
