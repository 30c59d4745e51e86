//! Shares a query's memory among its sorts, groupings and joins.
//!
//! DataFusion's fair pool gives an equal share to each step that can spill, though most only pass rows on. On two
//! threads a grouping would go to disk with two thirds of the pool unused, so here it may borrow what lies idle.
//!
//! Borrowing is allowed only in a query with no join or sort: those are charged for a grouping's whole result at once,
//! and fail if it does not fit.
//!
//! A sort that merges its spilled runs takes all the memory that it can get, and keeps it until its last row. A
//! sort-merge join reads from several sorts at once, so beside one each sort has a fixed share.

use std::fmt;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use datafusion::common::resources_err;
use datafusion::error::Result;
use datafusion::execution::memory_pool::{FairSpillPool, MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation};

/// What DataFusion's names for its steps start with.
const SORT: &str = "ExternalSorter";
const SORT_MERGE: &str = "ExternalSorterMerge";
const MERGE_JOIN: &str = "SMJStream";

#[derive(Debug)]
pub(super) struct LendingPool {
    fair: FairSpillPool,
    bytes: usize,
    only_groups: AtomicBool,
    has_merge_join: AtomicBool,
    sorts: AtomicUsize,
}

impl LendingPool {
    pub fn new(bytes: usize) -> Self {
        let (has_merge_join, sorts) = Default::default();
        Self { fair: FairSpillPool::new(bytes), bytes, only_groups: AtomicBool::new(true), has_merge_join, sorts }
    }

    /// The most that one step may hold. Merging rows takes a little more than holding them.
    fn limit_of(&self, consumer: &MemoryConsumer) -> usize {
        if !self.has_merge_join.load(Ordering::Relaxed) || !consumer.name().starts_with(SORT) {
            return self.bytes;
        }
        let quarters = if consumer.name().starts_with(SORT_MERGE) { 3 } else { 2 };
        self.bytes / 4 * quarters / self.sorts.load(Ordering::Relaxed).max(1)
    }

    /// A loan cannot be called back, so a quarter is kept for the steps that follow the borrower.
    fn lends_until(&self) -> usize {
        self.bytes / 4 * 3
    }
}

impl MemoryPool for LendingPool {
    fn name(&self) -> &str {
        "lending"
    }

    fn register(&self, consumer: &MemoryConsumer) {
        let groups = ["Aggregate", "Repartition"].iter().any(|step| consumer.name().contains(step));
        self.only_groups.fetch_and(groups, Ordering::Relaxed);
        self.has_merge_join.fetch_or(consumer.name().starts_with(MERGE_JOIN), Ordering::Relaxed);
        self.sorts.fetch_add(consumer.name().starts_with(SORT_MERGE).into(), Ordering::Relaxed);
        self.fair.register(consumer);
    }

    fn unregister(&self, consumer: &MemoryConsumer) {
        self.fair.unregister(consumer);
    }

    fn grow(&self, reservation: &MemoryReservation, additional: usize) {
        self.fair.grow(reservation, additional);
    }

    fn shrink(&self, reservation: &MemoryReservation, shrink: usize) {
        self.fair.shrink(reservation, shrink);
    }

    fn try_grow(&self, reservation: &MemoryReservation, additional: usize) -> Result<()> {
        if reservation.size().saturating_add(additional) > self.limit_of(reservation.consumer()) {
            return resources_err!("{} needs more than its share of memory", reservation.consumer().name());
        }
        if !self.only_groups.load(Ordering::Relaxed) {
            return self.fair.try_grow(reservation, additional);
        }
        match self.reserved().saturating_add(additional) {
            total if total <= self.lends_until() => {
                self.fair.grow(reservation, additional);
                Ok(())
            }
            total if total <= self.bytes => self.fair.try_grow(reservation, additional),
            _ => resources_err!("{} needs more memory than is left", reservation.consumer().name()),
        }
    }

    fn reserved(&self) -> usize {
        self.fair.reserved()
    }

    fn memory_limit(&self) -> MemoryLimit {
        self.fair.memory_limit()
    }
}

impl fmt::Display for LendingPool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.fair)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;

    /// Four groupings, whose fair share is 250 bytes each.
    fn groupings() -> (Arc<dyn MemoryPool>, [MemoryReservation; 4]) {
        let pool: Arc<dyn MemoryPool> = Arc::new(LendingPool::new(1000));
        let grouping = |_| MemoryConsumer::new("FinalHashAggregateStream").with_can_spill(true).register(&pool);
        (pool.clone(), std::array::from_fn(grouping))
    }

    #[test]
    fn a_grouping_borrows_idle_memory_but_the_pool_is_never_overdrawn() {
        let (_pool, [borrower, second, third, _]) = &groupings();
        assert!(borrower.try_grow(750).is_ok());
        assert!(borrower.try_grow(1).is_err());
        assert!(second.try_grow(250).is_ok());
        assert!(third.try_grow(1).is_err());
    }

    #[test]
    fn beside_a_merge_join_no_sort_takes_the_memory_of_the_others() {
        let pool: Arc<dyn MemoryPool> = Arc::new(LendingPool::new(1000));
        let [left, right, join] =
            [SORT_MERGE, SORT_MERGE, MERGE_JOIN].map(|it| MemoryConsumer::new(it).register(&pool));
        assert!(left.try_grow(375).is_ok() && left.try_grow(1).is_err());
        assert!(right.try_grow(375).is_ok() && join.try_grow(250).is_ok());
    }

    #[test]
    fn nothing_is_lent_beside_a_join_or_a_sort() {
        for step in ["HashJoinInput", "ExternalSorterMerge", "TopK"] {
            let (pool, [grouping, ..]) = &groupings();
            let _step = MemoryConsumer::new(step).register(pool);
            assert!(grouping.try_grow(251).is_err(), "{step}");
            assert!(grouping.try_grow(250).is_ok(), "{step}");
        }
    }
}
