//! Names in `rejected`: the members of a payload that would have been a user's columns, and a cause that quotes them.

use std::sync::LazyLock;

use arrow::array::Array;
use arrow::datatypes::DataType;
use arrow::error::ArrowError;
use regex::{Captures, Regex};
use spillway_domain::privacy::redaction::REDACTED;

use super::editable_rows::{CellChanges, EditableRows};
use super::table_kind::NameContent;
use super::{PRODUCER, TARGET};

pub(super) const PAYLOAD: &str = "payload";
const CAUSE: &str = "cause";

/// Matches a JSON member, even in a truncated payload. Captures the text before the value, the name, and the value.
static MEMBER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"("((?i:user_?id|anonymous_?id|previousId|groupId)|target|producer|record_key)"\s*:[\s\[]*)("(?:[^"\\]|\\.)*"|-?[0-9]+)"#).expect("a valid pattern")
});

/// `pseudonym` is given a name, what its member may hold, and the earliest time that its row may date from.
pub(super) fn mask_payloads<'a>(
    rows: &mut EditableRows,
    pseudonym: impl Fn(&str, NameContent, i64) -> Option<&'a str>,
) -> Result<(), ArrowError> {
    let Some(payloads) = rows.texts(PAYLOAD) else { return Ok(()) };
    let causes = rows.texts(CAUSE);
    let (mut new_payloads, mut new_causes) = (CellChanges::new(), CellChanges::new());
    for (row, payload) in payloads.iter().enumerate().filter_map(|(row, payload)| Some((row, payload?))) {
        let mut replaced = Vec::new();
        let masked = MEMBER.replace_all(payload, |member: &Captures<'_>| {
            let name = serde_json::from_str(&member[3]).unwrap_or_else(|_| member[3].to_owned());
            let content = NameContent {
                only_accounts: &member[2] == PRODUCER,
                kinds_of_page: &member[2] == TARGET,
                ..NameContent::default()
            };
            let Some(pseudonym) = pseudonym(&name, content, rows.earliest_micros(row)) else {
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
pub(super) fn clear_bytes(rows: &mut EditableRows) -> Result<(), ArrowError> {
    let Some(payloads) = rows.column(PAYLOAD).filter(|column| column.data_type() == &DataType::Binary) else {
        return Ok(());
    };
    let with_bytes = (0..payloads.len()).filter(|&row| payloads.is_valid(row));
    let causes: CellChanges = with_bytes.map(|row| (row, Some(REDACTED.into()))).collect();
    rows.clear(PAYLOAD, &causes)?;
    rows.change(CAUSE, &causes)
}

/// Replaces whole words only, since a name may be as short as `1`.
pub(super) fn replace_word(text: &str, old: &str, new: &str) -> String {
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

#[cfg(test)]
mod tests {
    use arrow::array::{ArrayRef, RecordBatch, StringArray};
    use std::sync::Arc;

    use super::*;

    #[test]
    fn a_name_leaves_a_payload_that_is_cut_short_and_the_cause_that_quotes_it() {
        let column = |text: &str| Arc::new(StringArray::from(vec![text])) as ArrayRef;
        let columns =
            [(PAYLOAD, column(r#"{"n": 1, "user_id": 1, "target": "12", "x"#)), (CAUSE, column("1 is not 12"))];
        let mut rows = EditableRows::new(&RecordBatch::try_from_iter(columns).unwrap());
        mask_payloads(&mut rows, |name, _, _| (name == "1").then_some("gone")).unwrap();
        assert_eq!(rows.texts(PAYLOAD).unwrap().value(0), r#"{"n": 1, "user_id": "gone", "target": "12", "x"#);
        assert_eq!(rows.texts(CAUSE).unwrap().value(0), "gone is not 12");
    }
}
