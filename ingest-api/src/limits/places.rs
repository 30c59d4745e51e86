//! A number of places, such as connections, of which a client may hold as many as it leaves free.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::Client;

#[derive(Clone)]
pub struct Places(Arc<Mutex<Taken>>);

struct Taken {
    free: usize,
    by_client: HashMap<Client, usize>,
}

/// Given back when it is dropped.
pub struct Place {
    places: Places,
    client: Option<Client>,
}

impl Places {
    pub fn new(count: usize) -> Self {
        Self(Arc::new(Mutex::new(Taken { free: count, by_client: HashMap::new() })))
    }

    /// With no `client`, as for a proxy that speaks for many, any free place will do.
    pub fn take(&self, client: Option<Client>) -> Option<Place> {
        let mut taken = self.0.lock();
        let held = client.as_ref().and_then(|client| taken.by_client.get(client)).copied().unwrap_or(0);
        if held >= taken.free {
            return None;
        }
        taken.free -= 1;
        taken.by_client.extend(client.clone().map(|client| (client, held + 1)));
        Some(Place { places: self.clone(), client })
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        let mut taken = self.places.0.lock();
        taken.free += 1;
        if let Some(client) = self.client.take()
            && let Some(held @ 2..) = taken.by_client.remove(&client)
        {
            taken.by_client.insert(client, held - 1);
        }
    }
}
