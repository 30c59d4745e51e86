//! Lets concurrent requests for one paste share one piece of work, and keeps nothing once the last has its answer.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;
use spillway_domain::paste::PasteKey;
use tokio::sync::OnceCell;

pub struct SingleFlight<T>(Mutex<HashMap<PasteKey, Slot<T>>>);

struct Slot<T> {
    answer: Arc<OnceCell<T>>,
    sharers: usize,
}

/// One request's share in the work for a paste.
pub struct Share<'a, T> {
    flights: &'a SingleFlight<T>,
    key: PasteKey,
    /// If the request that is doing the work goes away, another takes over.
    pub answer: Arc<OnceCell<T>>,
}

impl<T> SingleFlight<T> {
    pub fn new() -> Self {
        Self(Mutex::default())
    }

    pub fn join(&self, key: PasteKey) -> Share<'_, T> {
        let mut slots = self.0.lock();
        let slot = slots.entry(key).or_insert_with(|| Slot { answer: Arc::default(), sharers: 0 });
        slot.sharers += 1;
        Share { flights: self, key, answer: slot.answer.clone() }
    }
}

impl<T> Drop for Share<'_, T> {
    fn drop(&mut self) {
        if let Entry::Occupied(mut slot) = self.flights.0.lock().entry(self.key) {
            slot.get_mut().sharers -= 1;
            if slot.get().sharers == 0 {
                slot.remove();
            }
        }
    }
}
