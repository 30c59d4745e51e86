//! The limits on records that both logs keep.

use std::ops::Range;

use bytes::Bytes;
use spillway_domain::stores::log::{MAX_RECORD_BYTES, Offset, POLL_BYTES, POLL_RECORDS, READ_BYTES, READ_RECORDS};
use spillway_domain::{StoreError, StoreResult};

pub fn check_size(payload: &Bytes) -> StoreResult<()> {
    match payload.len() {
        ..=MAX_RECORD_BYTES => Ok(()),
        size => Err(StoreError::refused(format!("a record of {size} bytes is past the limit of {MAX_RECORD_BYTES}"))),
    }
}

/// What one poll may still take. The record that crosses the mark is the last.
#[derive(Debug, Clone, Copy)]
pub struct Allowance {
    records: usize,
    bytes: usize,
}

impl Allowance {
    pub const POLL: Self = Self { records: POLL_RECORDS, bytes: POLL_BYTES };
    pub const ONE_RECORD: Self = Self { records: 1, ..Self::POLL };

    /// For a read of these offsets.
    pub fn of_range(range: &Range<Offset>) -> Self {
        Self { records: usize::try_from(range.end - range.start).unwrap_or(0).min(READ_RECORDS), bytes: READ_BYTES }
    }

    /// Counts a record in, unless the allowance is spent.
    pub fn take(&mut self, payload_bytes: usize) -> bool {
        if self.is_spent() {
            return false;
        }
        self.records -= 1;
        self.bytes = self.bytes.saturating_sub(payload_bytes);
        true
    }

    pub fn is_spent(self) -> bool {
        self.records == 0 || self.bytes == 0
    }
}
