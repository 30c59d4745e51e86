//! The log seam: topics of records, in partitions, read by groups of consumers.

mod backlog;
mod checkpoint;
mod scan;
mod search;

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use spillway_schemas::Family;

pub use self::backlog::Backlog;
pub use self::checkpoint::{Checkpoint, Checkpoints, offsets_of};
pub use self::scan::Scan;
pub use self::search::is_in_future;
use crate::key::PasteId;
use crate::key_service::SerialMark;
use crate::{StoreError, StoreResult};

/// The largest record: a full paste or posted item, with room for its other fields.
pub const MAX_RECORD_BYTES: usize = 2 << 20;

/// A poll returns as soon as it holds this many bytes or records, so one record at most lies past the mark.
pub const POLL_BYTES: usize = 1 << 20;
pub const POLL_RECORDS: usize = 4096;
/// The same for [`Log::read`], which pays for a seek each time.
pub const READ_BYTES: usize = 8 * POLL_BYTES;
pub const READ_RECORDS: usize = 8 * POLL_RECORDS;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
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

    pub fn schemas(self) -> &'static Family {
        match self {
            Self::Pastes => &spillway_schemas::PASTES,
            Self::Events => &spillway_schemas::EVENTS,
            Self::Logs => &spillway_schemas::LOGS,
        }
    }
}

impl fmt::Display for Topic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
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
    /// tail, which a [`Checkpoint`] detects.
    pub held: BTreeMap<Partition, Range<Offset>>,
}

/// Every call answers or fails within a bounded time, and a log outlives its server's outage.
#[async_trait]
pub trait Log: Send + Sync {
    /// Returns once the record is durable. The log's own retries never append it twice.
    async fn append(&self, topic: Topic, payload: Bytes) -> StoreResult<Position>;

    /// Appends many records, spread over the partitions; but those with the same [`spillway_schemas::partition_key`]
    /// go to one. On failure it hands back those not known to be durable.
    async fn append_all(&self, topic: Topic, payloads: Vec<Bytes>) -> Result<(), Unappended>;

    /// The record at a position; `None` if it is trimmed or not yet written.
    async fn fetch(&self, topic: Topic, position: Position) -> StoreResult<Option<Record>>;

    /// The first records of `range`, in order and with none left out. `None` if its start is not in the log.
    async fn read(&self, topic: Topic, partition: Partition, range: Range<Offset>) -> StoreResult<Option<Vec<Record>>>;

    async fn describe(&self, topic: Topic) -> StoreResult<TopicState>;

    /// Whether the topic can take records now, in one partition at least. Those that may go to any partition then keep to
    /// the ones that can, so call it every few seconds.
    async fn check_appendable(&self, topic: Topic) -> StoreResult<()>;

    /// Joins a group, whose members share the topic's partitions. It succeeds while the server is down.
    async fn subscribe(&self, topic: Topic, group: &str) -> StoreResult<Box<dyn Consumer>>;

    /// What [`Consumer::commit`] last stored for a group in this incarnation of the topic.
    async fn committed(&self, topic: Topic, group: &str) -> StoreResult<Checkpoints>;

    /// Removes the records below these offsets. No call returns them afterwards. Nothing else removes a record.
    async fn trim(&self, topic: Topic, below: &Offsets) -> StoreResult<()>;

    /// The retention that an operator has given the topic with the server's own tools, if any.
    async fn own_retention(&self, topic: Topic) -> StoreResult<Option<Duration>>;

    /// What [`Log::set_serial_mark`] last stored. `None` in a log that was made for an install that existed already,
    /// or is a copy of another.
    async fn serial_mark(&self) -> StoreResult<Option<SerialMark>>;

    async fn set_serial_mark(&self, serial: PasteId) -> StoreResult<()>;

    /// Wipes and frees the space of removed records, where that is ours to do.
    async fn reclaim(&self) -> StoreResult<()>;
}

impl dyn Log {
    /// The topic as it is now, unless it has been made again.
    pub async fn describe_same(&self, topic: Topic, incarnation: &str) -> StoreResult<TopicState> {
        let state = self.describe(topic).await?;
        if state.incarnation != incarnation {
            return Err(StoreError::unavailable("the log", format!("the topic `{topic}` was deleted and made again")));
        }
        Ok(state)
    }
}

/// The consumer group of a flow.
pub fn flow_group(flow: &str) -> String {
    format!("flow-{flow}")
}

/// The consumer group that stores the bodies of pastes.
pub const PASTE_WRITER_GROUP: &str = "paste-writer";

#[derive(Debug)]
pub struct Unappended {
    pub payloads: Vec<Bytes>,
    /// Whether some of `payloads` may be in the log after all, so that sending them again could repeat them.
    pub in_doubt: bool,
    pub error: StoreError,
}

/// One member of a group. It stores no position by itself: its owner says where to start.
#[async_trait]
pub trait Consumer: Send {
    /// Waits at most `wait` for something to report. Call it every few seconds, even while paused, to stay in the
    /// group. Cancelling it may lose records, so [`Consumer::start`] must follow.
    async fn poll(&mut self, wait: Duration) -> StoreResult<Polled>;

    /// Reads the assigned partitions from these offsets on, unpaused, forgetting whatever was fetched before.
    async fn start(&mut self, offsets: &Offsets) -> StoreResult<()>;

    /// While paused, polls give no records and none is skipped.
    fn set_paused(&mut self, paused: bool) -> StoreResult<()>;

    /// Stores the group's progress in the log, durably.
    async fn commit(&mut self, checkpoints: &Checkpoints) -> StoreResult<()>;

    /// Leaves the group, so that another member takes over at once. Bounded, even with the server down.
    async fn leave(self: Box<Self>);
}

#[derive(Debug, PartialEq, Eq)]
pub enum Polled {
    Nothing,
    /// This member now has exactly these partitions, perhaps none. No record comes until [`Consumer::start`].
    Assigned(Vec<Partition>),
    Records(Batch),
    /// The next offset is no longer in the log. Nothing is skipped: that partition waits for [`Consumer::start`].
    OutOfRange,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Batch {
    /// In order within each partition.
    pub records: Vec<Record>,
    /// The next offset of each partition that moved. It also passes offsets that hold no record for us, such as the
    /// markers of a producer's transactions.
    pub reached: Offsets,
}

impl Batch {
    /// Where a consumer that stood at `before` stands after this batch, in each partition that moved.
    pub fn checkpoints(&self, before: &Checkpoints) -> Checkpoints {
        let checkpoint = |(&partition, &offset): (&Partition, &Offset)| {
            let last =
                self.records.iter().rfind(|it| it.position.partition == partition && it.position.offset < offset);
            let earlier = || before.get(&partition)?.last_record_at;
            (partition, Checkpoint { offset, last_record_at: last.map(|record| record.appended_at).or_else(earlier) })
        };
        self.reached.iter().map(checkpoint).collect()
    }

    /// Returns the records from `index` on, as the batch that follows this one.
    pub fn split_off(&mut self, index: usize) -> Self {
        let records = self.records.split_off(index);
        let kept = self.records.iter().map(|record| (record.position.partition, record.position.offset + 1));
        Self { records, reached: std::mem::replace(&mut self.reached, kept.collect()) }
    }
}
