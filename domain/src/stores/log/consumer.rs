//! Reading a topic as a member of a consumer group.

use std::time::Duration;

use async_trait::async_trait;

use super::checkpoint::{Checkpoint, Checkpoints};
use super::topic::{Offset, Offsets, Partition, Record};
use crate::StoreResult;

/// The consumer group of a flow.
pub fn flow_group(flow: &str) -> String {
    format!("flow-{flow}")
}

/// The consumer group that stores the bodies of pastes.
pub const PASTE_WRITER_GROUP: &str = "paste-writer";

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

#[cfg(test)]
mod tests {
    use jiff::Timestamp;

    use super::*;
    use crate::stores::log::Position;

    fn record(partition: Partition, offset: Offset) -> Record {
        let appended_at = Timestamp::from_second(100 * i64::from(partition) + offset).unwrap();
        Record::new(Position { partition, offset }, appended_at, Default::default())
    }

    #[test]
    fn a_batch_that_only_passes_markers_keeps_the_time_of_the_last_record_read() {
        let before = Checkpoints::from([(0, Checkpoint::after(&record(0, 4))), (2, 7.into())]);
        let batch = Batch { records: vec![record(1, 0), record(1, 1)], reached: [(0, 6), (1, 3)].into() };
        let at = |offset, last: Record| Checkpoint { offset, last_record_at: Some(last.appended_at) };
        assert_eq!(batch.checkpoints(&before), [(0, at(6, record(0, 4))), (1, at(3, record(1, 1)))].into());
    }

    #[test]
    fn the_first_part_of_a_split_batch_passes_no_record_of_the_second() {
        let records = vec![record(0, 4), record(1, 8), record(0, 5), record(2, 0)];
        let mut first = Batch { records: records.clone(), reached: [(0, 7), (1, 9), (2, 1)].into() };
        let second = first.split_off(2);
        assert_eq!(first, Batch { records: records[..2].into(), reached: [(0, 5), (1, 9)].into() });
        assert_eq!(second, Batch { records: records[2..].into(), reached: [(0, 7), (1, 9), (2, 1)].into() });
    }

    #[test]
    fn a_newer_record_under_an_old_offset_has_not_been_passed() {
        let checkpoint = Checkpoint::after(&record(0, 4));
        let replacement = Record { appended_at: record(0, 9).appended_at, ..record(0, 3) };
        assert_eq!(
            [record(0, 4), record(0, 5), replacement]
                .map(|it| checkpoint.has_passed(it.position.offset, it.appended_at)),
            [true, false, false]
        );
        assert!(!Checkpoint::from(5).has_passed(4, record(0, 4).appended_at), "an offset alone proves nothing");
    }
}
