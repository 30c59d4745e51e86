//! Looks a session up by its token: in the shared cache, and then in the index.
//!
//! An entry says when the index was asked, and is valid for a few seconds from then. So a logout, a new password or
//! a disabled user holds everywhere in that time, even if the cache loses a delete or ignores the TTL.

use std::time::Duration;

use bytes::Bytes;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use spillway_domain::accounts::{digest, find_session};
use spillway_domain::{StoreResult, Stores, time, to_json};

use super::Caller;

const TTL: Duration = Duration::from_secs(3);

pub struct Sessions {
    stores: Stores,
    /// memcached takes writes from anyone who can reach it, so entries are signed.
    signing_key: [u8; 32],
}

#[derive(Serialize, Deserialize)]
struct Entry {
    caller: Caller,
    asked_at: Timestamp,
}

impl Sessions {
    pub fn new(stores: &Stores) -> Self {
        Self { stores: stores.clone(), signing_key: stores.install.derive_key("spillway cached login v1") }
    }

    pub async fn find(&self, token: &str) -> StoreResult<Option<Caller>> {
        let name = entry_name(token);
        if let Some(caller) = self.stores.cache.get(&name).await.and_then(|sealed| self.open(&name, &sealed)) {
            return Ok(Some(caller));
        }
        let asked_at = time::now();
        let Some(user) = find_session(&*self.stores.index, token).await? else { return Ok(None) };
        let entry = Entry { caller: user.into(), asked_at };
        self.stores.cache.set(&name, self.seal(&name, &entry), TTL).await;
        Ok(Some(entry.caller))
    }

    pub async fn forget(&self, token: &str) {
        self.stores.cache.delete(&entry_name(token)).await;
    }

    fn seal(&self, name: &str, entry: &Entry) -> Bytes {
        let json = to_json(entry).into_bytes();
        [self.sign(name, &json).as_bytes().as_slice(), &json].concat().into()
    }

    fn open(&self, name: &str, sealed: &[u8]) -> Option<Caller> {
        let (signature, json) = sealed.split_first_chunk::<{ blake3::OUT_LEN }>()?;
        if self.sign(name, json) != *signature {
            return None;
        }
        let Entry { caller, asked_at } = serde_json::from_slice(json).ok()?;
        // An entry from the future, by a clock that is ahead of ours, is not valid either.
        let age = Duration::try_from(time::now().duration_since(asked_at)).ok()?;
        (age < TTL).then_some(caller)
    }

    fn sign(&self, name: &str, json: &[u8]) -> blake3::Hash {
        blake3::Hasher::new_keyed(&self.signing_key).update(name.as_bytes()).update(json).finalize()
    }
}

fn entry_name(token: &str) -> String {
    format!("login:{}", digest(token))
}
