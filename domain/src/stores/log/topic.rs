//! Topics, their partitions, and the records in them.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::str::FromStr;

use bytes::Bytes;
use derive_more::Display;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_with::{DeserializeFromStr, SerializeDisplay};
use spillway_schemas::{Carried, Origin, Origins, VersionedSchema};

use crate::Invalid;

/// The largest record: a full paste or posted item, with room for its other fields.
pub const MAX_RECORD_BYTES: usize = 2 << 20;

/// A poll returns as soon as it holds this many bytes or records, so one record at most lies past the mark.
pub const POLL_BYTES: usize = 1 << 20;
pub const POLL_RECORDS: usize = 4096;
/// The same for `Log::read`, which pays for a seek each time.
pub const READ_BYTES: usize = 8 * POLL_BYTES;
pub const READ_RECORDS: usize = 8 * POLL_RECORDS;

/// Sets a foreign topic apart from one of ours that has the same name, wherever a topic is shown or stored.
const FOREIGN_MARK: &str = "kafka:";
/// Kafka's own limit.
const MAX_NAME_CHARS: usize = 249;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, SerializeDisplay, DeserializeFromStr, Display)]
#[display("{}", self.name())]
pub enum Topic {
    Pastes,
    Events,
    Logs,
    /// Someone else's Kafka topic, which is only ever read. Its records' times are their producers', and it may be
    /// compacted.
    #[display("{FOREIGN_MARK}{_0}")]
    Foreign(&'static str),
}

impl Topic {
    pub const OWN: [Self; 3] = [Self::Pastes, Self::Events, Self::Logs];

    /// The name is kept for the life of the process, once, so that a topic stays `Copy`. Only operators name topics.
    pub fn foreign(name: &str) -> Result<Self, Invalid> {
        static NAMES: Mutex<BTreeSet<&str>> = Mutex::new(BTreeSet::new());
        let fits = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
        if !(1..=MAX_NAME_CHARS).contains(&name.len()) || !name.chars().all(fits) {
            return Err(Invalid(format!("a topic's name is 1 to {MAX_NAME_CHARS} ASCII letters, digits or `._-`")));
        }
        let mut names = NAMES.lock();
        let name = names.get(name).copied().unwrap_or_else(|| name.to_owned().leak());
        names.insert(name);
        Ok(Self::Foreign(name))
    }

    pub fn is_foreign(self) -> bool {
        matches!(self, Self::Foreign(_))
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Pastes => "pastes",
            Self::Events => "events",
            Self::Logs => "logs",
            Self::Foreign(name) => name,
        }
    }

    pub fn schemas(self) -> Option<&'static VersionedSchema> {
        match self {
            Self::Pastes => Some(&spillway_schemas::PASTES),
            Self::Events => Some(&spillway_schemas::EVENTS),
            Self::Logs => Some(&spillway_schemas::LOGS),
            Self::Foreign(_) => None,
        }
    }
}

impl FromStr for Topic {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let own = || Self::OWN.into_iter().find(|topic| topic.name() == text);
        match text.strip_prefix(FOREIGN_MARK) {
            Some(name) => Self::foreign(name),
            None => own().ok_or_else(|| Invalid(format!("there is no topic `{text}`"))),
        }
    }
}

pub type Partition = i32;
pub type Offset = i64;

/// The next offset to read in each partition.
pub type Offsets = BTreeMap<Partition, Offset>;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Position {
    pub partition: Partition,
    pub offset: Offset,
}

impl Position {
    /// For something that has no record in this log.
    pub const NOWHERE: Self = Self { partition: 0, offset: -1 };
}

impl From<Origin<'_>> for Position {
    fn from(Origin { partition, offset, .. }: Origin) -> Self {
        Self { partition, offset }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Record {
    pub position: Position,
    /// By the log's clock, never the producer's, unless the topic is foreign.
    pub appended_at: Timestamp,
    /// Kept only for a foreign topic.
    pub key: Option<Bytes>,
    /// Empty if the producer sent no value.
    pub payload: Bytes,
    /// Its places in earlier logs, if a backup or a restore carried it here.
    pub origins: Origins,
}

impl Record {
    /// From what the log stores. A carried record leaves its envelope, and has the time that its first log gave it.
    pub fn new(position: Position, appended_at: Timestamp, stored: Bytes) -> Self {
        let Some(Carried { received_at, origins, record }) = Carried::decode(&stored) else {
            return Self { position, appended_at, key: None, payload: stored, origins: Origins::default() };
        };
        let received_at = received_at.and_then(|micros| Timestamp::from_microsecond(micros).ok());
        Self { position, appended_at: received_at.unwrap_or(appended_at), key: None, payload: record, origins }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TopicState {
    /// Differs once the topic has been deleted and made again, which restarts its offsets. Only `[A-Za-z0-9_-]`.
    pub incarnation: String,
    /// The offsets that each partition still holds. They start at 0, and are reused only by a log that has lost its
    /// tail, which a checkpoint detects.
    pub held: BTreeMap<Partition, Range<Offset>>,
}

impl TopicState {
    pub fn starts(&self) -> Offsets {
        self.held.iter().map(|(&partition, held)| (partition, held.start)).collect()
    }

    pub fn ends(&self) -> Offsets {
        self.held.iter().map(|(&partition, held)| (partition, held.end)).collect()
    }
}
