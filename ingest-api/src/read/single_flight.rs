//! Lets concurrent requests for one thing share one piece of work, and keeps nothing once the last is done with it.

use std::collections::hash_map::Entry;
use std::hash::Hash;
use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::OnceCell;

pub struct SingleFlight<K, T>(Arc<Mutex<HashMap<K, Slot<T>>>>);

struct Slot<T> {
    answer: Arc<OnceCell<T>>,
    sharers: usize,
}

/// One request's share in the work.
pub struct Share<K: Copy + Eq + Hash, T> {
    flights: SingleFlight<K, T>,
    key: K,
    /// If the request that is doing the work goes away, another takes over.
    pub answer: Arc<OnceCell<T>>,
}

impl<K: Copy + Eq + Hash, T> SingleFlight<K, T> {
    pub fn new() -> Self {
        Self(Arc::default())
    }

    pub fn join(&self, key: K) -> Share<K, T> {
        let mut slots = self.0.lock();
        let slot = slots.entry(key).or_insert_with(|| Slot { answer: Arc::default(), sharers: 0 });
        slot.sharers += 1;
        Share { flights: Self(self.0.clone()), key, answer: slot.answer.clone() }
    }
}

impl<K: Copy + Eq + Hash, T> Drop for Share<K, T> {
    fn drop(&mut self) {
        if let Entry::Occupied(mut slot) = self.flights.0.lock().entry(self.key) {
            slot.get_mut().sharers -= 1;
            if slot.get().sharers == 0 {
                slot.remove();
            }
        }
    }
}
