//! A number of slots, such as connections, of which a client may hold as many as it leaves free.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::ClientId;

#[derive(Clone)]
pub struct FairSlots(Arc<Mutex<Taken>>);

struct Taken {
    free: usize,
    by_client: HashMap<ClientId, usize>,
}

/// One slot, which is released when dropped.
pub struct Slot {
    slots: FairSlots,
    client: Option<ClientId>,
}

impl FairSlots {
    pub fn new(count: usize) -> Self {
        Self(Arc::new(Mutex::new(Taken { free: count, by_client: HashMap::new() })))
    }

    /// With no `client`, as for a proxy that serves many clients, the limit for one client does not apply.
    pub fn take(&self, client: Option<ClientId>) -> Option<Slot> {
        let mut taken = self.0.lock();
        let held = client.as_ref().and_then(|client| taken.by_client.get(client)).copied().unwrap_or(0);
        if held >= taken.free {
            return None;
        }
        taken.free -= 1;
        taken.by_client.extend(client.clone().map(|client| (client, held + 1)));
        Some(Slot { slots: self.clone(), client })
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        let mut taken = self.slots.0.lock();
        taken.free += 1;
        if let Some(client) = self.client.take()
            && let Some(held @ 2..) = taken.by_client.remove(&client)
        {
            taken.by_client.insert(client, held - 1);
        }
    }
}

#[cfg(test)]
mod tests {

    use super::*;

    #[test]
    fn a_client_holds_as_many_slots_as_it_leaves_free_and_gets_them_back() {
        let slots = FairSlots::new(8);
        let take_all = |name: &str| {
            let client = ClientId::User(name.parse().unwrap());
            std::iter::from_fn(|| slots.take(Some(client.clone()))).collect::<Vec<_>>()
        };
        let held = ["ada", "bo"].map(take_all);
        assert_eq!(held.each_ref().map(Vec::len), [4, 2]);
        drop(held);
        assert_eq!(take_all("ada").len(), 4);
    }
}
