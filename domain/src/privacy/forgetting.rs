//! Requests to forget a user. The index holds each under a keyed hash, so that the list names nobody, until the lake is
//! rewritten and the log holds no record that is old enough to name them.

use std::collections::HashMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::accounts::User;
use crate::install::Install;
use crate::paste::Paste;
use crate::stores::documents::{Document, Documents};
use crate::stores::index::Collection;
use crate::{StoreError, StoreResult, Stores, check_format, time};

const ENTRIES: Documents<Entry> = Documents::new(Collection::Forgotten, "");
const FORMAT: u32 = 1;
/// Allows for a user's events that a producer has yet to deliver.
const IN_FLIGHT: Duration = Duration::from_secs(60);

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ForgetRequest {
    /// A random id, under which the lake records that the request is carried out.
    pub id: String,
    pub pseudonym: String,
    pub made_at: Timestamp,
    /// Later rows are left alone: the name may be someone else's by then.
    pub until: Timestamp,
    /// The id of the account that was erased; `None` for a producer's user.
    pub account: Option<String>,
    /// The keyed hash of the name in lower case and trimmed, for a flow that changes it so.
    folded: String,
}

/// The requests for one name, oldest first.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Entry {
    format: u32,
    #[serde(default)]
    requests: Vec<ForgetRequest>,
}

/// The whole list, as of one moment.
#[derive(Default)]
pub struct Forgotten {
    hash_key: [u8; 32],
    by_hash: HashMap<blake3::Hash, Vec<ForgetRequest>>,
    by_folded_hash: HashMap<String, Vec<ForgetRequest>>,
}

impl Forgotten {
    pub async fn load(stores: &Stores) -> StoreResult<Self> {
        let mut by_hash: HashMap<_, Vec<ForgetRequest>> = HashMap::new();
        for (name, entry) in ENTRIES.all(&*stores.index).await? {
            let hash = name.parse().map_err(|_| StoreError::refused("the list of forgotten users is damaged"))?;
            by_hash.insert(hash, entry.value.checked()?.requests);
        }
        let mut by_folded_hash: HashMap<_, Vec<ForgetRequest>> = HashMap::new();
        for request in by_hash.values().flatten() {
            by_folded_hash.entry(request.folded.clone()).or_default().push(request.clone());
        }
        Ok(Self { hash_key: hash_key(&stores.install), by_hash, by_folded_hash })
    }

    pub fn is_empty(&self) -> bool {
        self.by_hash.is_empty()
    }

    pub fn requests(&self) -> impl Iterator<Item = &ForgetRequest> {
        self.by_hash.values().flatten()
    }

    pub fn retain(&mut self, is_wanted: impl Fn(&ForgetRequest) -> bool) {
        self.by_hash
            .values_mut()
            .chain(self.by_folded_hash.values_mut())
            .for_each(|requests| requests.retain(&is_wanted));
        self.by_hash.retain(|_, requests| !requests.is_empty());
    }

    /// Oldest first.
    pub fn requests_for(&self, name: &str) -> &[ForgetRequest] {
        self.by_hash.get(&blake3::keyed_hash(&self.hash_key, name.as_bytes())).map_or(&[], Vec::as_slice)
    }

    /// Whatever the name's case and outer spaces.
    pub fn requests_for_any_case(&self, name: &str) -> &[ForgetRequest] {
        self.by_folded_hash.get(&folded_hash(&self.hash_key, name)).map_or(&[], Vec::as_slice)
    }
}

pub async fn forget_user_id(stores: &Stores, user_id: &str) -> StoreResult<()> {
    record(stores, user_id, None, time::now() + IN_FLIGHT).await
}

pub async fn forget_account(stores: &Stores, user: &User) -> StoreResult<()> {
    record(stores, user.name.as_str(), Some(&user.id), time::now()).await
}

/// Whether the account that made a paste has been erased since.
pub async fn has_erased_owner(stores: &Stores, paste: &Paste) -> StoreResult<bool> {
    let Some(owner) = &paste.owner else { return Ok(false) };
    let Some(entry) = entry_of(stores, owner.as_str()).get(&*stores.index).await? else {
        return Ok(false);
    };
    Ok(entry.checked()?.requests.iter().any(|it| it.account.is_some() && paste.created_at <= it.until))
}

/// Takes requests off the list, after which nothing ties a name to its pseudonym. An entry that changes meanwhile stays.
pub async fn discard_requests(stores: &Stores, is_spent: impl Fn(&ForgetRequest) -> bool) -> StoreResult<()> {
    for (name, old) in ENTRIES.all(&*stores.index).await? {
        let mut entry = old.value.clone().checked()?;
        let spent = entry.requests.extract_if(.., |request| is_spent(request)).count();
        if entry.requests.is_empty() {
            ENTRIES.named(name).delete(&*stores.index, &old).await?;
        } else if spent > 0 {
            ENTRIES.named(name).swap(&*stores.index, Some(&old), &entry, None).await?;
        }
    }
    Ok(())
}

/// A second request for the same person keeps their pseudonym.
async fn record(stores: &Stores, name: &str, account: Option<&str>, until: Timestamp) -> StoreResult<()> {
    let add = |entry: &mut Entry| {
        entry.check_format()?;
        let earlier = entry.requests.iter().find(|request| request.account.as_deref() == account);
        let pseudonym = earlier.map_or_else(|| new_pseudonym(name), |request| request.pseudonym.clone());
        let (id, account) = (format!("{:016x}", rand::random::<u64>()), account.map(str::to_owned));
        let folded = folded_hash(&hash_key(&stores.install), name);
        entry.requests.push(ForgetRequest { id, pseudonym, made_at: time::now(), until, account, folded });
        entry.format = FORMAT;
        Ok(())
    };
    entry_of(stores, name).update(&*stores.index, add).await
}

/// A numeric name gets a negative pseudonym that is no wider, since a flow or a lookup may hold it as an integer.
fn new_pseudonym(name: &str) -> String {
    match name.parse::<i64>().map(i32::try_from) {
        Ok(Ok(_)) => rand::random_range(i32::MIN..-1_000_000).to_string(),
        Ok(Err(_)) => rand::random_range(-999_999_999_999_999_i64..i32::MIN.into()).to_string(),
        Err(_) => format!("forgotten-{:016x}", rand::random::<u64>()),
    }
}

impl Entry {
    fn checked(self) -> StoreResult<Self> {
        self.check_format().map(|()| self)
    }

    fn check_format(&self) -> StoreResult<()> {
        check_format("the list of forgotten users", self.format, FORMAT)
    }
}

fn entry_of(stores: &Stores, name: &str) -> Document<Entry> {
    ENTRIES.named(blake3::keyed_hash(&hash_key(&stores.install), name.as_bytes()))
}

fn folded_hash(hash_key: &[u8; 32], name: &str) -> String {
    blake3::keyed_hash(hash_key, name.trim().to_lowercase().as_bytes()).to_string()
}

fn hash_key(install: &Install) -> [u8; 32] {
    install.derive_key("spillway forgotten user v1")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_numbers_pseudonym_is_a_negative_number_that_is_no_wider() {
        assert!(new_pseudonym("42").parse::<i32>().unwrap() < 0);
        assert!(new_pseudonym("9000000000").parse::<i64>().unwrap() < i32::MIN.into());
        assert!(new_pseudonym("ada").starts_with("forgotten-"));
    }
}
