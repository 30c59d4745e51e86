//! Finding an offset by the times of records.
//!
//! Kafka's own search by time gives the first record that is late enough, so a record that a wrong clock dated far
//! ahead would be the answer to every later search. A binary search gets past such a record.

use std::ops::Range;

use jiff::Timestamp;

use super::checkpoint::is_in_future;
use super::store::Log;
use super::topic::{Offset, Partition, Position, Topic};
use crate::StoreResult;

/// How many offsets without a record, such as the markers of a producer's transactions, a look back passes.
const LONGEST_GAP: usize = 4;

impl dyn Log {
    /// Where the records of `range` that were appended before `time` end.
    pub async fn end_of_older(
        &self,
        topic: Topic,
        partition: Partition,
        range: Range<Offset>,
        time: Timestamp,
    ) -> StoreResult<Offset> {
        let first = self.time_before(topic, partition, range.start..range.end.min(range.start + 1)).await?;
        if first.is_some_and(|first| first >= time && !is_in_future(first)) {
            return Ok(range.start);
        }
        self.partition_point(topic, partition, range, |appended_at| appended_at < time).await
    }

    /// The offset after the records at the start of `range` whose times pass `is_early`.
    pub async fn partition_point(
        &self,
        topic: Topic,
        partition: Partition,
        range: Range<Offset>,
        is_early: impl Fn(Timestamp) -> bool,
    ) -> StoreResult<Offset> {
        let Range { start: mut low, end: mut high } = range;
        while low < high {
            let middle = low + (high - low) / 2;
            if self.time_before(topic, partition, range.start..middle + 1).await?.is_some_and(&is_early) {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        Ok(low)
    }

    /// When the last record of `range` was appended.
    pub(super) async fn time_before(
        &self,
        topic: Topic,
        partition: Partition,
        range: Range<Offset>,
    ) -> StoreResult<Option<Timestamp>> {
        for offset in range.rev().take(LONGEST_GAP) {
            if let Some(record) = self.fetch(topic, Position { partition, offset }).await? {
                return Ok(Some(record.appended_at));
            }
        }
        Ok(None)
    }
}
