//! Detecting that the log has been truncated under a consumer.
//!
//! After a restore or an unclean leader election a partition ends earlier, keeps its topic's id, and gives the same
//! offsets to new records. An offset alone would then skip those. The time of the last record read tells them apart.

use super::checkpoint::{Checkpoint, Checkpoints, is_in_future};
use super::store::{Log, require_same};
use super::topic::{Offsets, Topic};
use crate::StoreResult;

impl dyn Log {
    /// The checkpoints for a consumer that starts at these offsets without having read the records before them.
    pub async fn checkpoints_at(&self, topic: Topic, offsets: &Offsets) -> StoreResult<Checkpoints> {
        let mut checkpoints = Checkpoints::new();
        for (&partition, &offset) in offsets {
            let last_record_at = self.time_before(topic, partition, 0..offset).await?;
            checkpoints.insert(partition, Checkpoint { offset, last_record_at });
        }
        Ok(checkpoints)
    }

    /// The partitions that have lost records which these checkpoints had passed, each with the offset at which the
    /// records that the consumer has not seen begin.
    pub async fn truncations(
        &self,
        topic: Topic,
        incarnation: &str,
        checkpoints: &Checkpoints,
    ) -> StoreResult<Offsets> {
        // Described after the checkpoints were taken, so a sound log cannot end before them.
        let mut state = self.describe_same(topic, incarnation).await?;
        if state.held.iter().any(|(partition, held)| checkpoints.get(partition).is_some_and(|it| held.end < it.offset))
        {
            state = require_same(self.describe_agreed(topic).await?, topic, incarnation)?;
        }
        let mut truncations = Offsets::new();
        for (&partition, &Checkpoint { offset, last_record_at }) in checkpoints {
            let Some(held) = state.held.get(&partition) else { continue };
            let passed = held.start..offset.min(held.end);
            let is_short = held.end < offset;
            let Some(last_read) = last_record_at else {
                truncations.extend(is_short.then_some((partition, held.end)));
                continue;
            };
            let is_replaced = |found| found != last_read;
            // Compaction may have taken the last record that was read, and the one before it is no replacement.
            let last = if topic.is_foreign() { passed.start.max(passed.end - 1)..passed.end } else { passed.clone() };
            if is_short || self.time_before(topic, partition, last).await?.is_some_and(is_replaced) {
                let was_read = |appended_at| appended_at <= last_read || is_in_future(appended_at);
                truncations.insert(partition, self.partition_point(topic, partition, passed, was_read).await?);
            }
        }
        Ok(truncations)
    }
}
