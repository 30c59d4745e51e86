//! Finds where a record's window starts in the log.

use std::ops::Range;
use std::sync::Arc;

use spillway_domain::StoreResult;
use spillway_domain::stores::log::{Log, Offset, Partition, Record, Topic};

use super::window::Slice;

/// One partition of the log.
pub struct LogPartition {
    pub log: Arc<dyn Log>,
    pub topic: Topic,
    pub incarnation: String,
    pub partition: Partition,
    /// The partition's share of `flows.deduplication_ids`.
    pub capacity: usize,
}

impl LogPartition {
    /// An offset before which nothing is in the window of `record`.
    pub async fn window_start(&self, record: &Record) -> StoreResult<Offset> {
        let slice = Slice::of(record.appended_at);
        let earlier = self.held_before(record).await?;
        self.log.partition_point(self.topic, self.partition, earlier, |time| !Slice::of(time).is_near(slice)).await
    }

    pub async fn held_before(&self, record: &Record) -> StoreResult<Range<Offset>> {
        let (state, end) = (self.log.describe_same(self.topic, &self.incarnation).await?, record.position.offset);
        Ok(state.held.get(&self.partition).map_or(end, |held| held.start.min(end))..end)
    }
}
