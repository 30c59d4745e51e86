//! Topics, their partitions, and the records in them.

use std::collections::BTreeMap;
use std::ops::Range;

use bytes::Bytes;
use derive_more::Display;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use spillway_schemas::VersionedSchema;

/// The largest record: a full paste or posted item, with room for its other fields.
pub const MAX_RECORD_BYTES: usize = 2 << 20;

/// A poll returns as soon as it holds this many bytes or records, so one record at most lies past the mark.
pub const POLL_BYTES: usize = 1 << 20;
pub const POLL_RECORDS: usize = 4096;
/// The same for `Log::read`, which pays for a seek each time.
pub const READ_BYTES: usize = 8 * POLL_BYTES;
pub const READ_RECORDS: usize = 8 * POLL_RECORDS;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, Display)]
#[serde(rename_all = "lowercase")]
#[display("{}", self.name())]
pub enum Topic {
    Pastes,
    Events,
    Logs,
}

impl Topic {
    pub const ALL: [Self; 3] = [Self::Pastes, Self::Events, Self::Logs];

    pub fn name(self) -> &'static str {
        match self {
            Self::Pastes => "pastes",
            Self::Events => "events",
            Self::Logs => "logs",
        }
    }

    pub fn schemas(self) -> &'static VersionedSchema {
        match self {
            Self::Pastes => &spillway_schemas::PASTES,
            Self::Events => &spillway_schemas::EVENTS,
            Self::Logs => &spillway_schemas::LOGS,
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

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Record {
    pub position: Position,
    /// By the log's clock, never the producer's.
    pub appended_at: Timestamp,
    /// Empty if the producer sent no value.
    pub payload: Bytes,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TopicState {
    /// Differs once the topic has been deleted and made again, which restarts its offsets. Only `[A-Za-z0-9_-]`.
    pub incarnation: String,
    /// The offsets that each partition still holds. They start at 0, and are reused only by a log that has lost its
    /// tail, which a checkpoint detects.
    pub held: BTreeMap<Partition, Range<Offset>>,
}
