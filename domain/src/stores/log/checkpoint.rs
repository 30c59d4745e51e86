//! A consumer's place in a partition: an offset, and the time by which a truncated log is told from a sound one.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::topic::{Offset, Offsets, Partition, Record};
use crate::time::{self, Period};

/// More than the clocks of two healthy machines differ.
const CLOCK_SKEW: Period = Period::seconds(10 * 60);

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

    /// Whether a consumer at this checkpoint has already read a record of the same partition.
    pub fn has_passed(self, offset: Offset, appended_at: Timestamp) -> bool {
        let last_read = self.last_record_at.filter(|&time| !is_in_future(time));
        offset < self.offset && last_read.is_some_and(|time| appended_at <= time)
    }
}

pub fn offsets_of(checkpoints: &Checkpoints) -> Offsets {
    checkpoints.iter().map(|(&partition, checkpoint)| (partition, checkpoint.offset)).collect()
}

/// Whether a record's time lies in the future, and so came from a clock that has since been corrected.
pub fn is_in_future(appended_at: Timestamp) -> bool {
    CLOCK_SKEW.before(appended_at) > time::now()
}
