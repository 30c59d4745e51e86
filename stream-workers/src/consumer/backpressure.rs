//! Backpressure: the queue between a consumer and its handler, which pauses the consumer while it is full.
//!
//! A push never waits, because the consumer must go on polling. The consumer checks `is_full` instead, and pauses:
//! so the queue passes its limit by one poll at most.

use std::collections::VecDeque;
use std::time::Duration;

use spillway_domain::stores::log::{Batch, Record};
use tokio::sync::watch;
use tokio::time::timeout;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Size {
    pub bytes: usize,
    pub records: usize,
}

impl Size {
    fn of(batch: &Batch) -> Self {
        let bytes = batch.records.iter().map(|record| size_of::<Record>() + record.payload.len()).sum();
        // A batch with no records only moves offsets, but must still count toward the queue's limit.
        Self { bytes, records: batch.records.len().max(1) }
    }

    fn reaches(self, limit: Self) -> bool {
        self.bytes >= limit.bytes || self.records >= limit.records
    }

    fn plus(self, more: Self) -> Self {
        Self { bytes: self.bytes + more.bytes, records: self.records + more.records }
    }
}

#[derive(Clone)]
pub struct Queue {
    state: watch::Sender<Contents>,
    limit: Size,
}

#[derive(Default)]
struct Contents {
    batches: VecDeque<(Batch, Size)>,
    held: Size,
    /// Set at the queue's limit and cleared at half the limit, so that the consumer does not flap.
    full: bool,
    closed: bool,
}

impl Queue {
    pub fn new(limit: Size) -> Self {
        Self { state: watch::Sender::default(), limit }
    }

    pub fn push(&self, batch: Batch) {
        let size = Size::of(&batch);
        self.state.send_modify(|state| {
            state.batches.push_back((batch, size));
            state.held = state.held.plus(size);
            state.full |= state.held.reaches(self.limit);
        });
    }

    /// Lets the handler take what is left, and then tells it that no more will come.
    pub fn close(&self) {
        self.state.send_modify(|state| state.closed = true);
    }

    pub fn is_full(&self) -> bool {
        self.state.borrow().full
    }

    pub async fn has_room(&self) {
        self.until(|state| !state.full).await;
    }

    pub fn held(&self) -> Size {
        self.state.borrow().held
    }

    /// How full the queue is, in bytes or in records, whichever is nearer its limit.
    pub fn fill(&self) -> f64 {
        let held = self.held();
        let share = |part: usize, whole: usize| part as f64 / whole.max(1) as f64;
        share(held.bytes, self.limit.bytes).max(share(held.records, self.limit.records))
    }

    /// Waits for a record, then up to `linger` for `wanted`, and takes about that much. `None` once closed and empty.
    /// Cancel-safe: dropping the future loses no record.
    pub async fn take(&self, wanted: Size, linger: Duration) -> Option<Batch> {
        self.until(|state| state.closed || !state.batches.is_empty()).await;
        // The linger timing out is not an error: the batch is only smaller.
        timeout(linger, self.until(|state| state.closed || state.full || state.held.reaches(wanted))).await.ok();

        let (mut taken, mut size) = (Batch::default(), Size::default());
        self.state.send_modify(|state| {
            while !size.reaches(wanted)
                && let Some((batch, batch_size)) = state.batches.pop_front()
            {
                taken.records.extend(batch.records);
                taken.reached.extend(batch.reached);
                size = size.plus(batch_size);
            }
            state.held = Size { bytes: state.held.bytes - size.bytes, records: state.held.records - size.records };
            state.full &= state.held.plus(state.held).reaches(self.limit) && !state.batches.is_empty();
        });
        (size.records > 0).then_some(taken)
    }

    async fn until(&self, holds: impl FnMut(&Contents) -> bool) {
        self.state.subscribe().wait_for(holds).await.expect("this queue holds the sender");
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use spillway_domain::stores::log::Position;

    use super::*;

    fn batch(offsets: std::ops::Range<i64>) -> Batch {
        let record =
            |offset| Record::new(Position { partition: 0, offset }, jiff::Timestamp::UNIX_EPOCH, vec![0; 1000].into());
        Batch { records: offsets.map(record).collect(), ..Batch::default() }
    }

    fn records(records: usize) -> Size {
        Size { bytes: usize::MAX, records }
    }

    #[tokio::test]
    async fn a_queue_is_full_from_its_limit_until_it_holds_less_than_half() {
        let queue = Queue::new(records(4));
        for offset in 0..4 {
            assert!(!queue.is_full());
            queue.push(batch(offset..offset + 1));
        }
        for is_full in [true, true, true, false] {
            assert_eq!(queue.is_full(), is_full);
            queue.take(records(1), Duration::ZERO).await;
        }
    }

    #[test]
    fn bytes_fill_a_queue_and_so_do_batches_without_records() {
        let (by_bytes, by_records) = (Queue::new(Size { bytes: 2000, records: 100 }), Queue::new(records(1)));
        by_bytes.push(batch(0..2));
        by_records.push(Batch::default());
        assert!(by_bytes.is_full() && by_records.is_full());
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn a_closed_queue_gives_every_record_once_and_in_order(
            sizes in prop::collection::vec(0..9_i64, 0..20),
            wanted in 1..20_usize,
        ) {
            let (queue, mut end, mut taken) = (Queue::new(records(10)), 0, Vec::new());
            for size in sizes {
                queue.push(batch(end..end + size));
                end += size;
            }
            queue.close();
            tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap().block_on(async {
                while let Some(batch) = queue.take(records(wanted), Duration::ZERO).await {
                    taken.extend(batch.records.iter().map(|record| record.position.offset));
                }
            });
            prop_assert_eq!(taken, Vec::from_iter(0..end));
            prop_assert_eq!((queue.held(), queue.is_full()), (Size::default(), false));
        }
    }
}
