//! A dead letter: one row of `rejected`, and how much of a record it may show.

use std::ops::Range;

use jiff::Timestamp;
use spillway_domain::privacy::redaction::{Redactor, truncate};
use spillway_domain::stores::log::{Offset, Partition, Position, Record, Topic};
use spillway_domain::time;
use spillway_schemas::{DecodeError, Origins, RejectRecord};

const MAX_CAUSE_BYTES: usize = 1000;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Reject {
    pub position: Position,
    pub(crate) origins: Origins,
    /// How many offsets it stands for; `None` if nobody can know.
    pub(crate) records: Option<i64>,
    pub(crate) at: Timestamp,
    pub cause: String,
    pub(crate) payload: Option<String>,
    pub(crate) size: Option<i64>,
    pub(crate) producer: Option<String>,
    /// It does not count toward `max_rejects`: a node rejected it, or it is a tombstone.
    pub(crate) is_exempt: bool,
}

impl Reject {
    pub(crate) fn posted(record: &Record, posted: RejectRecord) -> Self {
        let reject = Self::of(record, &posted.cause, posted.payload.as_deref());
        Self { size: Some(posted.size), producer: posted.producer, is_exempt: true, ..reject }
    }

    /// Only a log line keeps its payload: the bytes of an event may hold a paste's key anywhere.
    pub(crate) fn undecodable(topic: Topic, record: &Record, error: &DecodeError) -> Self {
        match (topic, error) {
            (Topic::Pastes, _) => Self::of_paste(record),
            (Topic::Logs, DecodeError::NotAvro) => {
                Self::of(record, &error.to_string(), Some(&String::from_utf8_lossy(&record.payload)))
            }
            _ => Self::of(record, &error.to_string(), None),
        }
    }

    /// A record on which the query failed, and its fields as `json`.
    pub(crate) fn failed(topic: Topic, record: &Record, cause: &str, json: &str, producer: Option<&str>) -> Self {
        match topic {
            Topic::Pastes => Self::of_paste(record),
            _ => Self { producer: producer.map(str::to_owned), ..Self::of(record, cause, Some(json)) },
        }
    }

    /// Even a decoder's message might quote a paste.
    fn of_paste(record: &Record) -> Self {
        Self::of(record, "not a valid record of a paste", None)
    }

    pub(crate) fn of(record: &Record, cause: &str, payload: Option<&str>) -> Self {
        Self {
            position: record.position,
            origins: record.origins.clone(),
            records: Some(1),
            at: record.appended_at,
            cause: truncate(cause, MAX_CAUSE_BYTES).to_owned(),
            payload: payload.map(|text| truncate(text, RejectRecord::MAX_PAYLOAD_BYTES).to_owned()),
            size: Some(record.payload.len() as i64),
            producer: None,
            is_exempt: false,
        }
    }

    /// A note of offsets that left the log unread.
    pub fn lost_range(partition: Partition, offsets: Range<Offset>) -> Self {
        let (first, last) = (offsets.start, offsets.end - 1);
        let cause = format!(
            "lost: offsets {first} to {last} passed the log's retention, or were deleted, before the flow read them"
        );
        Self { records: Some(offsets.end - offsets.start), ..Self::note(Position { partition, offset: first }, cause) }
    }

    /// A note that the topic was deleted and made again. It has no place in the log, so that is given as -1.
    pub fn lost_topic() -> Self {
        let cause = "lost: the topic was deleted and made again, with whatever the flow had not yet stored";
        Self::note(Position { partition: -1, offset: -1 }, cause.into())
    }

    /// A note that a partition lost its records from an offset on. Those that the table has read stay in it.
    pub fn lost_tail(partition: Partition, from: Offset) -> Self {
        let cause = format!("lost: the log went back to offset {from}, with whatever the flow had not yet stored");
        Self::note(Position { partition, offset: -1 }, cause)
    }

    /// A note that a repair gave up a file of the table, whose rows the log may no longer hold.
    pub fn lost_file(path: &str) -> Self {
        let cause = format!("lost: {path} was missing or damaged, with whichever of its rows the log no longer held");
        Self::note(Position { partition: -1, offset: -1 }, cause)
    }

    fn note(position: Position, cause: String) -> Self {
        let (origins, records, payload, size, producer) = Default::default();
        Self { position, origins, records, at: time::now(), cause, payload, size, producer, is_exempt: false }
    }

    pub fn bytes(&self) -> usize {
        size_of::<Self>() + self.cause.len() + self.payload.as_ref().map_or(0, String::len)
    }

    /// A cause may quote its record. A note quotes nothing, and its offsets must not be taken for keys.
    pub(crate) fn redacted(self, redactor: &Redactor) -> Self {
        if self.size.is_none() {
            return self;
        }
        let redact = |text: &str| redactor.redact(text).into_owned();
        Self { cause: redact(&self.cause), payload: self.payload.as_deref().map(redact), ..self }
    }
}
