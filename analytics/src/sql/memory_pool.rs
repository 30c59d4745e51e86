//! Shares a query's memory among its sorts, groupings and joins.
//!
//! DataFusion's fair pool gives an equal share to each step that can spill, though most only pass rows on. On two
//! threads a grouping would go to disk with two thirds of the pool unused, so here it may borrow what lies idle.
//!
//! Borrowing is allowed only in a query with no join or sort: those are charged for a grouping's whole result at once,
//! and fail if it does not fit.

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};

use datafusion::common::resources_err;
use datafusion::error::Result;
use datafusion::execution::memory_pool::{FairSpillPool, MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation};

#[derive(Debug)]
pub(super) struct LendingPool {
    fair: FairSpillPool,
    bytes: usize,
    only_groups: AtomicBool,
}

impl LendingPool {
    pub fn new(bytes: usize) -> Self {
        Self { fair: FairSpillPool::new(bytes), bytes, only_groups: AtomicBool::new(true) }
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
    fn nothing_is_lent_beside_a_join_or_a_sort() {
        for step in ["HashJoinInput", "ExternalSorterMerge", "TopK"] {
            let (pool, [grouping, ..]) = &groupings();
            let _step = MemoryConsumer::new(step).register(pool);
            assert!(grouping.try_grow(251).is_err(), "{step}");
            assert!(grouping.try_grow(250).is_ok(), "{step}");
        }
    }
}
