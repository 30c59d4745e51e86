//! What goes with a group's offset: `INCARNATION`, or `INCARNATION@MICROSECONDS` with the time of the last record read.

use jiff::Timestamp;
use spillway_domain::stores::log::{Checkpoint, Offset};

pub fn write(incarnation: &str, checkpoint: Checkpoint) -> String {
    match checkpoint.last_record_at {
        Some(time) => format!("{incarnation}@{}", time.as_microsecond()),
        None => incarnation.to_owned(),
    }
}

/// `None` if there is no commit in this incarnation. An operator's, made with Kafka's own tools, has no metadata.
pub fn parse(incarnation: &str, offset: Offset, metadata: &[u8]) -> Option<Checkpoint> {
    let metadata = str::from_utf8(metadata).ok()?;
    let (named, micros) = metadata.split_once('@').unwrap_or((metadata, ""));
    let last_record_at = micros.parse().ok().and_then(|micros| Timestamp::from_microsecond(micros).ok());
    (offset >= 0 && (named.is_empty() || named == incarnation)).then_some(Checkpoint { offset, last_record_at })
}
