//! Reading a range of one partition, outside any consumer group.

use std::ops::Range;

use super::{Log, Offset, Partition, Record, Topic};
use crate::{StoreError, StoreResult};

pub struct Scan<'a> {
    log: &'a dyn Log,
    topic: Topic,
    partition: Partition,
    left: Range<Offset>,
}

impl dyn Log {
    pub fn scan(&self, topic: Topic, partition: Partition, range: Range<Offset>) -> Scan<'_> {
        Scan { log: self, topic, partition, left: range }
    }
}

impl Scan<'_> {
    /// The next records, of which there is at least one; `None` at the end. It fails rather than leave any out.
    pub async fn next(&mut self) -> StoreResult<Option<Vec<Record>>> {
        if self.left.is_empty() {
            return Ok(None);
        }
        let gone = || StoreError::unavailable("the log", format!("`{}` lost records while they were read", self.topic));
        let records = self.log.read(self.topic, self.partition, self.left.clone()).await?.ok_or_else(gone)?;
        // The rest may hold only the markers of transactions; or the log has gone back, and ends before it.
        if records.is_empty()
            && self
                .log
                .describe(self.topic)
                .await?
                .held
                .get(&self.partition)
                .is_none_or(|held| held.end < self.left.end)
        {
            return Err(gone());
        }
        self.left.start = records.last().map_or(self.left.end, |last| last.position.offset + 1);
        Ok((!records.is_empty()).then_some(records))
    }
}
