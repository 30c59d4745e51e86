//! Tells a process's idle clients that what they know of the cluster is out of date.
//!
//! A broker that is lost in silence closes no connection. Each client would learn of it by a request that times out,
//! one after another, long after the partitions have new leaders. So they are replaced as soon as any client sees those.

use std::collections::{BTreeSet, HashMap};
use std::fmt::Display;

use parking_lot::Mutex;

use super::client_closing::close_in_background;

#[derive(Default)]
pub struct LeaderWatch(Mutex<Seen>);

#[derive(Default)]
struct Seen {
    leaders: HashMap<String, Leaders>,
    changes: u64,
}

/// The address of each partition's leader, if it has one.
pub type Leaders = Vec<Option<String>>;

impl LeaderWatch {
    pub fn note(&self, topic: &str, leaders: &Leaders) {
        // A new client might then know of no broker that is up.
        if leaders.iter().all(Option::is_none) {
            return;
        }
        let mut seen = self.0.lock();
        let before = seen.leaders.insert(topic.to_owned(), leaders.clone());
        seen.changes += u64::from(before.is_some_and(|before| before != *leaders));
    }

    /// A new client starts from these too, since the lost broker may be the only one in `kafka.brokers`.
    pub fn addresses(&self) -> BTreeSet<String> {
        self.0.lock().leaders.values().flatten().flatten().cloned().collect()
    }
}

pub fn address(host: &str, port: impl Display) -> String {
    if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
}

/// A client that is made when it is first needed, and again after leaders have changed.
pub struct RenewedClient<C> {
    client: Option<C>,
    changes: u64,
}

impl<C> Default for RenewedClient<C> {
    fn default() -> Self {
        Self { client: None, changes: 0 }
    }
}

impl<C: Send + 'static> RenewedClient<C> {
    pub fn get_or_make<E>(&mut self, watch: &LeaderWatch, make: impl FnOnce() -> Result<C, E>) -> Result<&C, E> {
        let changes = watch.0.lock().changes;
        if std::mem::replace(&mut self.changes, changes) != changes {
            self.client.take().into_iter().for_each(close_in_background);
        }
        let client = self.client.take().map_or_else(make, Ok)?;
        Ok(self.client.insert(client))
    }

    pub fn get(&self) -> Option<&C> {
        self.client.as_ref()
    }
}
