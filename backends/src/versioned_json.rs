//! Reads the JSON files that name their format, such as stamps and serial marks.

use std::fmt::Display;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use spillway_domain::{Cause, StoreError, StoreResult, check_format};

/// Refuses a format past `known` first, since the rest of such a file may have any shape.
pub fn decode<T: DeserializeOwned>(place: impl Display, file: &str, text: &[u8], known: u32) -> StoreResult<T> {
    #[derive(Deserialize)]
    struct Versioned {
        format: u32,
    }
    let unreadable = |error| StoreError::refused(Cause::within(format!("{place} has an unreadable {file}"), error));
    check_format(&place, serde_json::from_slice::<Versioned>(text).map_err(unreadable)?.format, known)?;
    serde_json::from_slice(text).map_err(unreadable)
}
