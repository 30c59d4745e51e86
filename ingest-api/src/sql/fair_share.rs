//! Each analyst's share of a node's queries: half of the queue, and all but one of the queries that run at once.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use spillway_domain::UserName;
use spillway_domain::services::sql::QueryError;
use spillway_domain::settings::Sql;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

use crate::limits::{ClientId, FairSlots, Slot};

pub struct QueryShares {
    /// A slot for each of the queries that run or wait.
    slots: FairSlots,
    running: Mutex<HashMap<UserName, Weak<Semaphore>>>,
    each_at_once: usize,
    wait: Duration,
}

impl QueryShares {
    pub fn new(settings: &Sql) -> Self {
        Self {
            slots: FairSlots::new(settings.concurrency.get().saturating_add(settings.queue)),
            running: Mutex::default(),
            each_at_once: (settings.concurrency.get() - 1).clamp(1, Semaphore::MAX_PERMITS),
            wait: settings.queue_wait.0,
        }
    }

    /// The caller must hold the returned slot and permit while the query runs.
    pub async fn admit(&self, analyst: &UserName) -> Result<(Slot, OwnedSemaphorePermit), QueryError> {
        let slot = self.slots.take(Some(ClientId::User(analyst.clone()))).ok_or(QueryError::Busy)?;
        let permit =
            timeout(self.wait, self.permits_of(analyst).acquire_owned()).await.map_err(|_| QueryError::Busy)?;
        Ok((slot, permit.expect("the semaphore is never closed")))
    }

    fn permits_of(&self, analyst: &UserName) -> Arc<Semaphore> {
        let mut running = self.running.lock();
        running.retain(|_, permits| permits.strong_count() > 0);
        running.get(analyst).and_then(Weak::upgrade).unwrap_or_else(|| {
            let permits = Arc::new(Semaphore::new(self.each_at_once));
            running.insert(analyst.clone(), Arc::downgrade(&permits));
            permits
        })
    }
}
