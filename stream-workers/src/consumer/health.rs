//! The health that each consumer reports.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use spillway_domain::stores::log::Partition;

use super::backpressure::Queue;

/// How one consumer of one worker is doing.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Health {
    pub partitions: Vec<Partition>,
    pub queue_bytes: usize,
    pub queue_records: usize,
    pub queue_fill: f64,
    pub is_held_back: bool,
    /// How often a full queue has paused the consumer.
    pub pauses: u64,
    #[serde(rename = "trouble")]
    pub error: Option<String>,
    #[serde(rename = "trouble_since")]
    pub error_since: Option<Timestamp>,
    pub has_failed: bool,
    /// When the consumer last stored records, or was assigned its partitions.
    pub progressed_at: Option<Timestamp>,
    /// When the consumer first fetched a record after that.
    pub fetched_at: Option<Timestamp>,
}

impl Health {
    pub fn observe(&mut self, consumer: &str, partitions: &[Partition], queue: Option<&Queue>) {
        let held = queue.map(Queue::held).unwrap_or_default();
        let is_full = queue.is_some_and(Queue::is_full);
        if is_full && !self.is_held_back {
            self.pauses += 1;
            metrics::counter!("spillway_consumer_pauses_total", "consumer" => consumer.to_owned()).increment(1);
        }
        partitions.clone_into(&mut self.partitions);
        (self.queue_bytes, self.queue_records) = (held.bytes, held.records);
        self.queue_fill = queue.map_or(0.0, Queue::fill);
        self.is_held_back = is_full;
    }

    pub fn recover(&mut self, consumer: &str) {
        if self.error.take().is_some() {
            tracing::info!(consumer, "works again");
        }
        (self.error_since, self.has_failed) = (None, false);
    }
}
