//! A committed offset's metadata: `INCARNATION`, or `INCARNATION@MICROSECONDS` with the time of the last record read.

use jiff::Timestamp;
use spillway_domain::stores::log::{Checkpoint, Offset};

pub fn write(incarnation: &str, checkpoint: Checkpoint) -> String {
    match checkpoint.last_record_at {
        Some(time) => format!("{incarnation}@{}", time.as_microsecond()),
        None => incarnation.to_owned(),
    }
}

/// `None` if there is no commit in this incarnation. An operator's commit, made with Kafka's tools, has no metadata.
pub fn parse(incarnation: &str, offset: Offset, metadata: &[u8]) -> Option<Checkpoint> {
    let metadata = str::from_utf8(metadata).ok()?;
    let (named, micros) = metadata.split_once('@').unwrap_or((metadata, ""));
    let last_record_at = micros.parse().ok().and_then(|micros| Timestamp::from_microsecond(micros).ok());
    (offset >= 0 && (named.is_empty() || named == incarnation)).then_some(Checkpoint { offset, last_record_at })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn checkpoint(micros: Option<i64>) -> Checkpoint {
        Checkpoint { offset: 7, last_record_at: micros.map(|micros| Timestamp::from_microsecond(micros).unwrap()) }
    }

    #[test]
    fn metadata_names_the_incarnation_and_the_last_records_time_if_known() {
        for (micros, text) in [(Some(1_500_000), "abc@1500000"), (None, "abc")] {
            assert_eq!(write("abc", checkpoint(micros)), text);
            assert_eq!(parse("abc", 7, text.as_bytes()), Some(checkpoint(micros)));
        }
    }

    #[test]
    fn a_commit_in_another_incarnation_or_with_no_offset_is_no_commit() {
        assert_eq!([parse("abc", 7, b"old@1"), parse("abc", 7, b"\xff"), parse("abc", -1001, b"")], [None; 3]);
    }

    #[test]
    fn an_operators_commit_or_one_with_an_unreadable_time_counts_without_a_time() {
        for metadata in ["", "abc@noon", "abc@9223372036854775807"] {
            assert_eq!(parse("abc", 7, metadata.as_bytes()), Some(checkpoint(None)));
        }
    }
}
