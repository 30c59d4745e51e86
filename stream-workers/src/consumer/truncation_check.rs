//! Notices a log that is truncated, and grows again, while a consumer reads it.
//!
//! No record is appended while a partition changes leaders or is restored. So wherever the times of two neighbouring
//! records lie apart, the earlier one must still be in the log.

use jiff::{SignedDuration, Timestamp};
use spillway_domain::stores::log::{Batch, Checkpoint, Checkpoints};
use spillway_domain::time::{self, Period};

/// A gap between records' times that may hide a truncation: less than a broker takes to restart or be declared dead.
const SUSPECT_GAP: SignedDuration = SignedDuration::from_secs(2);
/// How far the log's clock may be behind ours.
const CLOCK_MARGIN: Period = Period::seconds(60);

pub struct TruncationCheck {
    pub read: Checkpoints,
    /// The handler checked its checkpoints as it started, so a time gap that ended before then needs no check.
    since: Timestamp,
}

impl TruncationCheck {
    pub fn from(start: Checkpoints) -> Self {
        Self { read: start, since: CLOCK_MARGIN.before(time::now()) }
    }

    /// Moves past a batch, and returns the checkpoints that must still be in the log for the batch to be valid.
    pub fn follow(&mut self, batch: &Batch) -> Vec<Checkpoints> {
        let mut suspects = Vec::new();
        for record in &batch.records {
            let (partition, at) = (record.position.partition, record.appended_at);
            if let Some(before) = self.read.insert(partition, Checkpoint::after(record))
                && before.last_record_at.is_some_and(|last| last != at && at.duration_since(last).abs() >= SUSPECT_GAP)
                && at >= self.since
            {
                suspects.push([(partition, before)].into());
            }
        }
        suspects
    }
}
