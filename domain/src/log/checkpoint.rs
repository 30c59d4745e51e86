//! A consumer's place in a partition, and detecting that the log has been truncated under it.
//!
//! After a restore or an unclean leader election a partition ends earlier, keeps its topic's id, and gives the same
//! offsets to new records. An offset alone would then skip those. The time of the last record read tells them apart.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::search::is_in_future;
use super::{Log, Offset, Offsets, Partition, Record, Topic};
use crate::StoreResult;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Checkpoint {
    /// The next offset to read.
    pub offset: Offset,
    /// When the last record before `offset` was appended, if that is known.
    pub last_record_at: Option<Timestamp>,
}

pub type Checkpoints = BTreeMap<Partition, Checkpoint>;

impl From<Offset> for Checkpoint {
    fn from(offset: Offset) -> Self {
        Self { offset, last_record_at: None }
    }
}

impl Checkpoint {
    pub fn after(record: &Record) -> Self {
        Self { offset: record.position.offset + 1, last_record_at: Some(record.appended_at) }
    }

    /// Whether a consumer that came this far had read a record of its partition.
    pub fn has_passed(self, record: &Record) -> bool {
        let last_read = self.last_record_at.filter(|&time| !is_in_future(time));
        record.position.offset < self.offset && last_read.is_some_and(|time| record.appended_at <= time)
    }
}

pub fn offsets_of(checkpoints: &Checkpoints) -> Offsets {
    checkpoints.iter().map(|(&partition, checkpoint)| (partition, checkpoint.offset)).collect()
}

impl dyn Log {
    /// For a consumer that is to start at these offsets without having read what comes before them.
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
        let state = self.describe_same(topic, incarnation).await?;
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
            if is_short || self.time_before(topic, partition, passed.clone()).await?.is_some_and(is_replaced) {
                let was_read = |appended_at| appended_at <= last_read || is_in_future(appended_at);
                truncations.insert(partition, self.partition_point(topic, partition, passed, was_read).await?);
            }
        }
        Ok(truncations)
    }
}
