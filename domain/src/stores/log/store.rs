//! The `Log` trait, which Kafka and the embedded log implement.

use std::ops::Range;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use jiff::Timestamp;

use super::checkpoint::Checkpoints;
use super::consumer::Consumer;
use super::topic::{Offset, Offsets, Partition, Position, Record, Topic, TopicState};
use crate::paste::PasteId;
use crate::{StoreError, StoreResult};

/// Every call answers or fails within a bounded time, and a log outlives its server's outage.
#[async_trait]
pub trait Log: Send + Sync {
    /// Returns once the record is durable. The log's own retries never append it twice.
    async fn append(&self, topic: Topic, payload: Bytes) -> StoreResult<Position>;

    /// Appends many records, spread over the partitions; but those with the same [`spillway_schemas::partition_key`]
    /// go to one. On failure it hands back those not known to be durable.
    async fn append_all(&self, topic: Topic, payloads: Vec<Bytes>) -> Result<(), AppendError>;

    /// The record at a position; `None` if it is trimmed or not yet written.
    async fn fetch(&self, topic: Topic, position: Position) -> StoreResult<Option<Record>>;

    /// The first records of `range`, in order and with none left out. `None` if its start is trimmed or not yet
    /// written, as far as the server that answers knows.
    async fn read(&self, topic: Topic, partition: Partition, range: Range<Offset>) -> StoreResult<Option<Vec<Record>>>;

    async fn describe(&self, topic: Topic) -> StoreResult<TopicState>;

    /// As [`Log::describe`], but it fails unless the topic's servers agree on which of them leads each partition. One that was
    /// cut off takes itself for the leader for a while, and ends too early.
    async fn describe_agreed(&self, topic: Topic) -> StoreResult<TopicState>;

    /// Whether the topic can take records now, in one partition at least. Records without a key then go only to the
    /// partitions that can take them, so call this every few seconds.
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

    /// Wipes and frees the space of removed records, unless the server does so itself.
    async fn reclaim(&self) -> StoreResult<()>;
}

impl dyn Log {
    /// The topic as it is now, unless it has been made again.
    pub async fn describe_same(&self, topic: Topic, incarnation: &str) -> StoreResult<TopicState> {
        require_same(self.describe(topic).await?, topic, incarnation)
    }
}

pub(super) fn require_same(state: TopicState, topic: Topic, incarnation: &str) -> StoreResult<TopicState> {
    if state.incarnation != incarnation {
        return Err(StoreError::unavailable("the log", format!("the topic `{topic}` was deleted and made again")));
    }
    Ok(state)
}

#[derive(Debug)]
pub struct AppendError {
    pub payloads: Vec<Bytes>,
    /// Whether some of `payloads` may be in the log after all, so that sending them again could repeat them.
    pub in_doubt: bool,
    pub error: StoreError,
}

/// The last serial number of the newest lease, and when that was taken.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct SerialMark {
    pub serial: PasteId,
    pub at: Timestamp,
}
