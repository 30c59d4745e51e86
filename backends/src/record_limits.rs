//! The limits that both logs put on a record's size, and on how much one poll or read returns.

use std::ops::Range;

use bytes::Bytes;
use spillway_domain::stores::log::{MAX_RECORD_BYTES, Offset, POLL_BYTES, POLL_RECORDS, READ_BYTES, READ_RECORDS};
use spillway_domain::{StoreError, StoreResult};
use spillway_schemas::without_envelope;

pub fn check_size(payload: &Bytes) -> StoreResult<()> {
    // A carried record was within the limit before it had its envelope.
    match without_envelope(payload).len() {
        ..=MAX_RECORD_BYTES => Ok(()),
        size => Err(StoreError::refused(format!("a record of {size} bytes is past the limit of {MAX_RECORD_BYTES}"))),
    }
}

/// What one batch of records may still take. The record that crosses the limit in bytes is the last.
#[derive(Debug, Clone, Copy)]
pub struct BatchBudget {
    records: usize,
    bytes: usize,
}

impl BatchBudget {
    pub const POLL: Self = Self { records: POLL_RECORDS, bytes: POLL_BYTES };
    pub const ONE_RECORD: Self = Self { records: 1, ..Self::POLL };

    /// For a read of these offsets.
    pub fn of_range(range: &Range<Offset>) -> Self {
        Self { records: usize::try_from(range.end - range.start).unwrap_or(0).min(READ_RECORDS), bytes: READ_BYTES }
    }

    /// Counts a record in, unless the budget is spent.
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

#[cfg(test)]
mod tests {
    use super::*;

    fn records_taken(mut budget: BatchBudget, payload_bytes: usize) -> usize {
        (0..).take_while(|_| budget.take(payload_bytes)).count()
    }

    #[test]
    fn a_record_may_reach_the_limit_but_not_pass_it() {
        assert_eq!(check_size(&vec![0; MAX_RECORD_BYTES].into()), Ok(()));
        assert!(matches!(check_size(&vec![0; MAX_RECORD_BYTES + 1].into()), Err(StoreError::Refused(_))));
    }

    #[test]
    fn a_poll_ends_at_its_count_or_with_the_record_that_reaches_its_bytes() {
        let sizes = [0, POLL_BYTES / 2 - 1, POLL_BYTES / 2, 10 * POLL_BYTES];
        assert_eq!(sizes.map(|bytes| records_taken(BatchBudget::POLL, bytes)), [POLL_RECORDS, 3, 2, 1]);
    }

    #[test]
    fn a_read_takes_no_more_than_its_range_or_its_limits() {
        let taken = |start, end, bytes| records_taken(BatchBudget::of_range(&(start..end)), bytes);
        assert_eq!([taken(5, 8, 1), taken(5, 5, 1), taken(8, 5, 1)], [3, 0, 0]);
        assert_eq!([taken(0, Offset::MAX, 0), taken(0, 100, READ_BYTES)], [READ_RECORDS, 1]);
    }
}
