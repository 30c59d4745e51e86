//! Each analyst's share of a node's queries: half of the places in the queue, and all but one of the seats.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use spillway_domain::UserName;
use spillway_domain::services::sql::QueryError;
use spillway_domain::settings::Sql;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

use super::Client;
use super::places::{Place, Places};

pub struct QueryShares {
    /// For the queries that run or wait.
    places: Places,
    running: Mutex<HashMap<UserName, Weak<Semaphore>>>,
    each_at_once: usize,
    wait: Duration,
}

/// Held while a query runs.
pub struct QueryPermit {
    _held: (Place, OwnedSemaphorePermit),
}

impl QueryShares {
    pub fn new(settings: &Sql) -> Self {
        Self {
            places: Places::new(settings.concurrency.get().saturating_add(settings.queue)),
            running: Mutex::default(),
            each_at_once: (settings.concurrency.get() - 1).clamp(1, Semaphore::MAX_PERMITS),
            wait: settings.queue_wait.0,
        }
    }

    pub async fn admit(&self, analyst: &UserName) -> Result<QueryPermit, QueryError> {
        let place = self.places.take(Some(Client::User(analyst.clone()))).ok_or(QueryError::Busy)?;
        let turn = timeout(self.wait, self.turns_of(analyst).acquire_owned()).await.map_err(|_| QueryError::Busy)?;
        Ok(QueryPermit { _held: (place, turn.expect("the semaphore is never closed")) })
    }

    fn turns_of(&self, analyst: &UserName) -> Arc<Semaphore> {
        let mut running = self.running.lock();
        running.retain(|_, turns| turns.strong_count() > 0);
        running.get(analyst).and_then(Weak::upgrade).unwrap_or_else(|| {
            let turns = Arc::new(Semaphore::new(self.each_at_once));
            running.insert(analyst.clone(), Arc::downgrade(&turns));
            turns
        })
    }
}
