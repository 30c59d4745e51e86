//! A high-water mark of serial numbers, as the JSON that the log and the blobs store.

use serde::{Deserialize, Serialize};
use spillway_domain::paste::PasteId;
use spillway_domain::{StoreError, StoreResult, check_format, to_json};

pub const FILE: &str = "serials.json";
const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    format: u32,
    serial: PasteId,
    #[serde(flatten)]
    more: T,
}

pub fn encode(serial: PasteId, more: impl Serialize) -> String {
    to_json(&Stored { format: FORMAT, serial, more })
}

pub fn decode<T: for<'de> Deserialize<'de>>(place: impl std::fmt::Display, text: &[u8]) -> StoreResult<(PasteId, T)> {
    #[derive(Deserialize)]
    struct Versioned {
        format: u32,
    }
    let unreadable = |error| StoreError::refused(format!("{place} has an unreadable {FILE}: {error}"));
    check_format(&place, serde_json::from_slice::<Versioned>(text).map_err(unreadable)?.format, FORMAT)?;
    let Stored { serial, more, .. } = serde_json::from_slice(text).map_err(unreadable)?;
    Ok((serial, more))
}
