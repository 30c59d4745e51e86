//! Deduplication: the ids of the posted events that are counted already, by which a pass knows a retry.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};
use std::mem;

use jiff::civil::Date;

use crate::sink::CommittedOffsets;

/// Two generations of this size take 72 MiB. A retry of an evicted id is counted twice until the next recount.
const IDS_PER_GENERATION: usize = 3_500_000;

#[derive(Default)]
pub(super) struct CountedIds {
    /// The offsets of `paste_stats` for which these ids are valid. Another worker's pass makes them stale.
    pub as_of: CommittedOffsets,
    /// The days whose earlier ids have been read from the lake.
    pub days: HashSet<Date>,
    hasher: RandomState,
    young: HashSet<u64>,
    old: HashSet<u64>,
}

impl CountedIds {
    /// Records an id, and returns whether it is new for that day.
    pub fn is_first(&mut self, day: Date, producer: Option<&str>, event_id: &str) -> bool {
        if self.young.len() == IDS_PER_GENERATION {
            self.old = mem::take(&mut self.young);
        }
        let hash = self.hasher.hash_one((day, producer, event_id));
        !self.old.contains(&hash) && self.young.insert(hash)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_is_a_duplicate_only_within_its_producer_and_day() {
        let (mut ids, day) = (CountedIds::default(), jiff::civil::date(2031, 5, 17));
        assert!(ids.is_first(day, Some("a"), "1") && !ids.is_first(day, Some("a"), "1"));
        assert!(ids.is_first(day, Some("b"), "1") && ids.is_first(day, None, "1"));
        assert!(ids.is_first(day.tomorrow().unwrap(), Some("a"), "1"));
    }
}
