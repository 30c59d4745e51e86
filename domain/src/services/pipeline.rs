//! Watching and steering the pipeline.

use std::collections::BTreeMap;

use async_trait::async_trait;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::StoreError;
use crate::paste::PasteId;
use crate::settings::Profile;
use crate::stores::log::{Offset, Partition, Topic};

/// The status and the changes cover all workers, wherever they run.
#[async_trait]
pub trait PipelineControl: Send + Sync {
    /// Needs only the index: a figure that another store knows is `None` while that store is down.
    async fn status(&self) -> Result<Status, ControlError>;

    /// The newest rows of `rejected`, from today and yesterday.
    async fn recent_rejects(&self, most: usize) -> Result<Vec<Rejected>, ControlError>;

    async fn pause(&self, flow: &str) -> Result<(), ControlError>;

    /// Also gives a failed flow another try.
    async fn resume(&self, flow: &str) -> Result<(), ControlError>;

    /// Sets all of `values`, or none. The names and values are those that `spillway flow set` takes.
    async fn retune(&self, flow: &str, values: &[(String, String)]) -> Result<(), ControlError>;
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum ControlError {
    /// There is no such flow, or a value is refused. The text says which.
    #[error("{0}")]
    Invalid(String),
    #[error(transparent)]
    Store(#[from] StoreError),
}

#[derive(Debug, Clone, Default, Serialize)]
pub struct Status {
    /// A line for each thing on which someone must act.
    pub problems: Vec<String>,
    pub stores: Vec<StoreStatus>,
    /// The live pastes that nodes have served most in the last ten seconds, the hottest first.
    pub hottest: Vec<HotPaste>,
    pub topics: Vec<TopicStatus>,
    pub consumers: Vec<ConsumerStatus>,
    /// How many workers have reported lately.
    pub workers: usize,
    /// Gone pastes and forgotten users that some store may still hold after `pastes.erase_within`.
    pub overdue_erasures: usize,
    /// Requests to forget a user that wait for the lake's rewrite; `None` while the lake is down.
    pub users_to_forget: Option<usize>,
    /// A line for each lost process, failing periodic task, fault that was just ridden out, and setting that is missing.
    pub warnings: Vec<String>,
    /// A line for each setting that says what to delete, and on which workers disagree.
    pub disagreements: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Store {
    Log,
    Blobs,
    Index,
    Lake,
}

impl Store {
    pub const ALL: [Self; 4] = [Self::Log, Self::Blobs, Self::Index, Self::Lake];

    pub fn name(self) -> &'static str {
        ["log", "blobs", "index", "lake"][self as usize]
    }

    /// The store's name, for use in a sentence.
    pub fn title(self, profile: Profile) -> &'static str {
        match profile {
            Profile::Embedded => ["the log", "the folder of blobs", "the index", "the lake"][self as usize],
            Profile::Cluster => ["Kafka", "S3", "Cassandra", "the lake"][self as usize],
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum StoreState {
    Up,
    /// The store works in part, or for some processes only.
    Degraded,
    Down,
    /// The store is reachable, but refuses requests.
    Refusing,
    Damaged,
}

impl StoreState {
    pub fn name(self) -> &'static str {
        ["up", "degraded", "down", "refusing", "damaged"][self as usize]
    }
}

#[derive(Debug, Clone, Serialize)]
pub struct StoreStatus {
    pub name: Store,
    pub state: StoreState,
    /// When a process first saw the store's fault.
    pub since: Option<Timestamp>,
    pub cause: Option<String>,
}

#[derive(Debug, Clone, Serialize)]
pub struct HotPaste {
    pub paste_id: PasteId,
    /// The paste's key, only if the paste is listed.
    pub key: Option<String>,
    pub reads_per_second: f64,
    pub size: u32,
    pub created_at: Timestamp,
    pub owner: Option<String>,
}

#[derive(Debug, Clone, Serialize)]
pub struct TopicStatus {
    pub name: Topic,
    pub partitions: Option<usize>,
    /// The records ever appended to the topic. Two readings give a rate.
    pub appended: Option<i64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ConsumerState {
    Running,
    /// An operator has paused the consumer.
    Paused,
    /// A store is down.
    Waiting,
    /// No worker runs the consumer, or it stores none of its backlog.
    Stalled,
    Failed,
    /// A store refuses the process that asks for the status, so the state cannot be read.
    Unknown,
}

impl ConsumerState {
    pub fn name(self) -> &'static str {
        ["running", "paused", "waiting", "stalled", "failed", "unknown"][self as usize]
    }
}

/// A figure is `None` while the store that knows it is down; `cause` then says which.
#[derive(Debug, Clone, Serialize)]
pub struct ConsumerStatus {
    pub name: String,
    pub topic: Topic,
    pub state: ConsumerState,
    /// When the consumer stopped running, if that is known.
    pub since: Option<Timestamp>,
    /// Records in the log that are not yet stored and queryable.
    pub lag: Option<i64>,
    /// The age of the oldest record that is not stored yet.
    pub lag_seconds: Option<f64>,
    /// The estimated size of the unstored records, where 1 is `log.max_unread`.
    pub unread_fill: Option<f64>,
    /// The records of its topic that the consumer has finished with. Two readings give a rate.
    pub stored: Option<i64>,
    /// The rows of a flow's table, or the records that the paste writer has stored. Two readings give a rate.
    pub landed: Option<i64>,
    /// How many workers are running the consumer.
    pub workers: usize,
    pub queue_bytes: usize,
    pub queue_records: usize,
    /// How full the fullest worker's queue is, where 1 is its limit.
    pub queue_fill: f64,
    /// Backpressure: whether a full queue keeps some worker from reading.
    pub is_held_back: bool,
    /// How often a full queue has paused the consumer.
    pub pauses: u64,
    /// Its rows in `rejected`.
    pub rejects: Option<i64>,
    /// It has failed on a flood of further rejects, whose records wait in the log.
    pub is_flooded: bool,
    /// Why the consumer failed, or which outage it is waiting on.
    pub cause: Option<String>,
    /// The current values that [`PipelineControl::retune`] can set. `None` for the paste writer, which is not a flow.
    pub tuning: Option<BTreeMap<&'static str, String>>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Rejected {
    pub flow: String,
    pub cause: String,
    pub partition: Partition,
    pub offset: Offset,
}
