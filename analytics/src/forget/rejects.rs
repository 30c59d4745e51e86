//! Names in `rejected`: the members of a payload that would have been a user's columns, and a cause that quotes them.

use std::sync::LazyLock;

use arrow::array::Array;
use arrow::datatypes::DataType;
use arrow::error::ArrowError;
use regex::{Captures, Regex};
use spillway_domain::privacy::redaction::REDACTED;

use super::Mask;
use super::rows::{Changes, Rows};
use super::subject::{Holds, PRODUCER, TARGET};

pub(super) const PAYLOAD: &str = "payload";
const CAUSE: &str = "cause";

/// A payload may be cut short, and so be no JSON. The groups are all before the value, the member's name, and its value.
static MEMBER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"("(user_id|target|producer)"\s*:[\s\[]*)("(?:[^"\\]|\\.)*"|-?[0-9]+)"#).expect("a valid pattern")
});

pub(super) fn mask_payloads(rows: &mut Rows, mask: &Mask) -> Result<(), ArrowError> {
    let Some(payloads) = rows.texts(PAYLOAD) else { return Ok(()) };
    let causes = rows.texts(CAUSE);
    let (mut new_payloads, mut new_causes) = (Changes::new(), Changes::new());
    for (row, payload) in payloads.iter().enumerate().filter_map(|(row, payload)| Some((row, payload?))) {
        let mut replaced = Vec::new();
        let masked = MEMBER.replace_all(payload, |member: &Captures<'_>| {
            let name = serde_json::from_str(&member[3]).unwrap_or_else(|_| member[3].to_owned());
            let holds = Holds {
                only_accounts: &member[2] == PRODUCER,
                kinds_of_page: &member[2] == TARGET,
                ..Holds::default()
            };
            let Some(pseudonym) = mask.pseudonym(&name, holds, || rows.earliest_micros(row)) else {
                return member[0].to_owned();
            };
            replaced.push((name, pseudonym));
            format!("{}\"{pseudonym}\"", &member[1])
        });
        if !replaced.is_empty() {
            new_payloads.insert(row, Some(masked.into_owned()));
            let cause = causes.as_ref().map(|causes| causes.value(row).to_owned());
            let mask_cause = |cause| replaced.iter().fold(cause, |it: String, (old, new)| replace_word(&it, old, new));
            new_causes.insert(row, cause.map(mask_cause));
        }
    }
    rows.change(PAYLOAD, &new_payloads)?;
    rows.change(CAUSE, &new_causes)
}

/// Release `ac89db0` kept a record's own bytes and an unredacted cause. Snapshots and old versions may still have them.
pub(super) fn clear_bytes(rows: &mut Rows) -> Result<(), ArrowError> {
    let Some(payloads) = rows.column(PAYLOAD).filter(|column| column.data_type() == &DataType::Binary) else {
        return Ok(());
    };
    let with_bytes = (0..payloads.len()).filter(|&row| payloads.is_valid(row));
    let causes: Changes = with_bytes.map(|row| (row, Some(REDACTED.into()))).collect();
    rows.clear(PAYLOAD, &causes)?;
    rows.change(CAUSE, &causes)
}

/// Not within a longer word, since a name may be as short as `1`.
fn replace_word(text: &str, old: &str, new: &str) -> String {
    let (mut replaced, mut copied) = (String::new(), 0);
    for (start, _) in text.match_indices(old) {
        let end = start + old.len();
        if !text[..start].ends_with(char::is_alphanumeric) && !text[end..].starts_with(char::is_alphanumeric) {
            replaced.extend([&text[copied..start], new]);
            copied = end;
        }
    }
    replaced + &text[copied..]
}
