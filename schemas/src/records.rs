//! The record types, field for field as in the newest `.avsc` files. Times are microseconds since 1970, UTC.

use std::ops::RangeInclusive;
use std::sync::LazyLock;

use apache_avro::reader::datum::GenericDatumReader;
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::datum_writer::DatumWriter;
use crate::versions::Encoder;
use crate::{DecodeError, EVENTS, LOGS, PASTES, REJECTS};

/// The years 1 to 9999, which every reader of the lake can show.
pub const READABLE_MICROS: RangeInclusive<i64> = -62_135_596_800_000_000..=253_402_300_799_999_999;
/// Room for a record's header and its short fields, so that encoding seldom allocates twice.
const SHORT_FIELDS_BYTES: usize = 192;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Visibility {
    /// Listed for everyone.
    Public,
    /// Readable by whoever has the key.
    #[default]
    Unlisted,
    /// Readable by its owner alone.
    Private,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename = "Paste")]
pub struct PasteRecord {
    pub paste_id: i64,
    pub key: String,
    pub owner: Option<String>,
    pub title: Option<String>,
    pub syntax: Option<String>,
    pub visibility: Visibility,
    pub burn: bool,
    pub size: i64,
    pub checksum: Bytes,
    pub created_at: i64,
    pub expires_at: Option<i64>,
    pub body: Bytes,
    #[serde(default)]
    pub long_key: Option<String>,
    #[serde(default)]
    pub encrypted: bool,
    #[serde(default)]
    pub files_size: Option<i64>,
    #[serde(default)]
    pub revision_of: Option<String>,
    #[serde(default = "first_revision")]
    pub revision: i64,
}

fn first_revision() -> i64 {
    1
}

impl PasteRecord {
    pub fn encode(&self) -> Bytes {
        static ENCODER: LazyLock<Encoder> = LazyLock::new(|| Encoder::new(&PASTES));
        ENCODER.encode(self, SHORT_FIELDS_BYTES + self.body.len() + self.title.as_ref().map_or(0, String::len))
    }

    pub fn decode(record: &[u8]) -> Result<Self, DecodeError> {
        let (version, mut rest) = PASTES.open(record)?;
        let reader = GenericDatumReader::builder(&version.schema).build();
        // The library's message may quote the record, and a paste's text must not reach a log or the lake.
        let paste = reader.and_then(|reader| reader.read_deser(&mut rest)).ok().filter(|_| rest.is_empty());
        paste.ok_or_else(|| DecodeError::Malformed("its fields are cut short, too long or of the wrong type".into()))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum EventKind {
    Read,
    Impression,
    Like,
    Share,
    Follow,
    Unfollow,
    Visit,
    Delete,
    Track,
    Page,
    Screen,
    Identify,
    Group,
    Alias,
}

/// Whether the log may hold another copy of an event.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Delivery {
    /// Its producer chose the id, and may send it any number of times.
    AtLeastOnce,
    /// A node made the id at random, and has not sent it before.
    First,
    /// A node sends it again, after an append whose outcome is unknown.
    Resent,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename = "Event")]
pub struct EventRecord<'a> {
    pub event_id: &'a str,
    pub kind: EventKind,
    pub paste_id: Option<i64>,
    pub user_id: Option<&'a str>,
    pub target: Option<&'a str>,
    pub visitor: Option<&'a str>,
    pub referrer_host: Option<&'a str>,
    pub agent: Option<&'a str>,
    pub properties: Option<&'a str>,
    pub occurred_at: i64,
    pub producer: Option<&'a str>,
    pub name: Option<&'a str>,
    pub anonymous_id: Option<&'a str>,
    pub context: Option<&'a str>,
    pub delivery: Delivery,
}

impl<'a> EventRecord<'a> {
    /// An event of the server's own, with none of the optional fields.
    pub fn new(event_id: &'a str, kind: EventKind, occurred_at: i64) -> Self {
        Self {
            event_id,
            kind,
            paste_id: None,
            user_id: None,
            target: None,
            visitor: None,
            referrer_host: None,
            agent: None,
            properties: None,
            occurred_at,
            producer: None,
            name: None,
            anonymous_id: None,
            context: None,
            delivery: Delivery::First,
        }
    }

    /// Every read makes one, so its fields are written directly. The library would look each up by its name.
    pub fn encode(&self) -> Bytes {
        let texts = [self.user_id, self.target, self.visitor, self.referrer_host, self.agent, self.properties];
        let long_fields = [self.agent, self.properties, self.context].into_iter().flatten();
        let mut out = DatumWriter(EVENTS.start_record(SHORT_FIELDS_BYTES + long_fields.map(str::len).sum::<usize>()));
        out.text(self.event_id);
        out.long(self.kind as i64);
        out.optional(self.paste_id, DatumWriter::long);
        texts.into_iter().for_each(|text| out.optional(text, DatumWriter::text));
        out.long(self.occurred_at);
        for text in [self.producer, self.name, self.anonymous_id, self.context] {
            out.optional(text, DatumWriter::text);
        }
        out.long(self.delivery as i64);
        out.0.into()
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename = "LogLine")]
pub struct LogRecord<'a> {
    pub message: Option<&'a str>,
    pub service: Option<&'a str>,
    pub level: Option<&'a str>,
    pub fields: Option<&'a str>,
    pub occurred_at: Option<i64>,
    pub producer: Option<&'a str>,
    pub batch_id: Option<&'a Bytes>,
    pub batch_index: i64,
}

impl LogRecord<'_> {
    /// Written directly, as an event is.
    pub fn encode(&self) -> Bytes {
        let long_fields: usize = [self.message, self.fields].into_iter().flatten().map(str::len).sum();
        let mut out = DatumWriter(LOGS.start_record(SHORT_FIELDS_BYTES + long_fields));
        for text in [self.message, self.service, self.level, self.fields] {
            out.optional(text, DatumWriter::text);
        }
        out.optional(self.occurred_at, DatumWriter::long);
        out.optional(self.producer, DatumWriter::text);
        out.optional(self.batch_id.map(AsRef::as_ref), DatumWriter::bytes);
        out.long(self.batch_index);
        out.0.into()
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename = "Reject")]
pub struct RejectRecord {
    pub cause: String,
    pub payload: Option<String>,
    pub size: i64,
    pub producer: Option<String>,
    pub batch_id: Option<Bytes>,
    pub batch_index: i64,
}

impl RejectRecord {
    /// How much of an item is kept as its payload.
    pub const MAX_PAYLOAD_BYTES: usize = 64 << 10;

    pub fn encode(&self) -> Bytes {
        static ENCODER: LazyLock<Encoder> = LazyLock::new(|| Encoder::new(&REJECTS));
        ENCODER.encode(self, SHORT_FIELDS_BYTES + self.cause.len() + self.payload.as_ref().map_or(0, String::len))
    }

    /// `None` if the record is anything else.
    pub fn decode(record: &[u8]) -> Option<Self> {
        let (version, mut rest) = REJECTS.open(record).ok()?;
        let reader = GenericDatumReader::builder(&version.schema).build().ok()?;
        reader.read_deser(&mut rest).ok().filter(|_| rest.is_empty())
    }
}
