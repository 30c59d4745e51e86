//! Remembers which pastes were read lately, so that a paste that is read once pushes nothing out of the cache.

use std::hash::BuildHasher;
use std::sync::atomic::{AtomicU64, Ordering};

use foldhash::quality::RandomState;

use super::wanted::BodyId;

/// A paste is forgotten after about this many others have missed the cache.
const SLOTS: usize = 4096;

pub struct RecentMisses {
    hasher: RandomState,
    hashes: Box<[AtomicU64]>,
}

impl RecentMisses {
    pub fn new() -> Self {
        Self { hasher: RandomState::default(), hashes: (0..SLOTS).map(|_| AtomicU64::new(0)).collect() }
    }

    /// Notes a miss, and says whether the paste has had another lately.
    pub fn is_repeat(&self, id: BodyId) -> bool {
        let hash = self.hasher.hash_one(id);
        self.hashes[hash as usize % SLOTS].swap(hash, Ordering::Relaxed) == hash
    }
}
