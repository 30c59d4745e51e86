//! A high-water mark of serial numbers, as the JSON that the log and the blobs store.

use serde::{Deserialize, Serialize};
use spillway_domain::paste::PasteId;
use spillway_domain::{StoreResult, to_json};

use crate::versioned_json;

pub const FILE: &str = "serials.json";
const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct StoredMark<T> {
    format: u32,
    serial: PasteId,
    #[serde(flatten)]
    details: T,
}

pub fn encode(serial: PasteId, details: impl Serialize) -> String {
    to_json(&StoredMark { format: FORMAT, serial, details })
}

pub fn decode<T: for<'de> Deserialize<'de>>(place: impl std::fmt::Display, text: &[u8]) -> StoreResult<(PasteId, T)> {
    versioned_json::decode(place, FILE, text, FORMAT).map(|StoredMark { serial, details, .. }| (serial, details))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn refusal(text: &str) -> String {
        decode::<()>("the bucket", text.as_bytes()).unwrap_err().to_string()
    }

    #[test]
    fn a_mark_is_one_flat_object_with_its_format() {
        assert_eq!(encode(2000, ()), r#"{"format":1,"serial":2000}"#);
        let text = r#"{"format":1,"serial":7,"at":"noon"}"#;
        assert_eq!(encode(7, json!({ "at": "noon" })), text);
        assert_eq!(decode::<Value>("the log", text.as_bytes()), Ok((7, json!({ "at": "noon" }))));
    }

    #[test]
    fn a_newer_mark_asks_for_an_upgrade_whatever_its_shape() {
        assert!(refusal(r#"{"format":2,"serial":[]}"#).starts_with("the bucket has format version 2"));
    }

    #[test]
    fn a_damaged_mark_is_refused_and_not_read_as_zero() {
        for text in ["", r#"{"format":1}"#, r#"{"serial":7}"#, r#"{"format":1,"serial":7"#] {
            assert!(refusal(text).starts_with("the bucket has an unreadable serials.json: "), "{text}");
        }
    }
}
