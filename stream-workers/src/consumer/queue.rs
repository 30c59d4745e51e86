//! The queue between a consumer and its job, bounded in bytes and in records.
//!
//! A push never waits, because the consumer must go on polling. It asks whether the queue is full instead, and pauses:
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
        // A batch may only move offsets, and must count all the same.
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
    state: watch::Sender<State>,
    limit: Size,
}

#[derive(Default)]
struct State {
    batches: VecDeque<(Batch, Size)>,
    held: Size,
    /// Set at the limit and cleared at half of it, so that the consumer does not flap.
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

    /// Lets the job take what is left, and then tells it that no more will come.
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

    /// The share of the nearer limit that is used.
    pub fn fill(&self) -> f64 {
        let held = self.held();
        let share = |part: usize, whole: usize| part as f64 / whole.max(1) as f64;
        share(held.bytes, self.limit.bytes).max(share(held.records, self.limit.records))
    }

    /// Waits for a record, then up to `linger` for `wanted`, and takes about that much. `None` once closed and empty.
    /// Cancelling it loses nothing.
    pub async fn take(&self, wanted: Size, linger: Duration) -> Option<Batch> {
        self.until(|state| state.closed || !state.batches.is_empty()).await;
        // Running out of time is no fault: it only makes the batch smaller.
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

    async fn until(&self, holds: impl FnMut(&State) -> bool) {
        self.state.subscribe().wait_for(holds).await.expect("this queue holds the sender");
    }
}
