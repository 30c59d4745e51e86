//! Cancelling a query: a second connection names its session by a process id and a secret.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::Notify;

/// The process id and the secret. Both are random.
pub type CancelKey = (i32, i32);

#[derive(Default)]
pub struct Cancellations(Mutex<HashMap<CancelKey, Weak<Notify>>>);

impl Cancellations {
    /// A session's key, and what wakes whichever of its queries is waiting on it.
    pub fn register(&self) -> (CancelKey, Arc<Notify>) {
        let (key, signal) = ((rand::random_range(1..=i32::MAX), rand::random()), Arc::new(Notify::new()));
        let mut sessions = self.0.lock();
        sessions.retain(|_, signal| signal.strong_count() > 0);
        sessions.insert(key, Arc::downgrade(&signal));
        (key, signal)
    }

    pub fn cancel(&self, key: CancelKey) {
        if let Some(signal) = self.0.lock().get(&key).and_then(Weak::upgrade) {
            signal.notify_waiters();
        }
    }
}
