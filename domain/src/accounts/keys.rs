//! API keys. Under a key's digest the index has its user's name; the user's document says whether it still holds.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::users::change;
use super::{AccountError, User, UserName, digest, find_user, new_secret};
use crate::index::{Index, Shelf, parse_document, to_document};
use crate::{Invalid, StoreResult, time};

pub const MAX_KEYS: usize = 32;
pub const MAX_LABEL_CHARS: usize = 64;
const PREFIX: &str = "spw_";

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ApiKey {
    /// Names the key in order to revoke it, and is no secret.
    pub id: String,
    pub label: String,
    pub created_at: Timestamp,
    pub(super) digest: String,
}

pub struct NewKey {
    pub key: ApiKey,
    /// Shown once. No store holds it.
    pub secret: String,
}

impl NewKey {
    /// The key is void until its user's document lists it, so a crash between the two steps does no harm.
    pub(super) async fn issue(index: &(dyn Index + 'static), owner: &UserName, label: &str) -> StoreResult<Self> {
        let (id, secret) = (format!("{:016x}", rand::random::<u64>()), new_secret(PREFIX));
        let key = ApiKey { id, label: label.to_owned(), created_at: time::now(), digest: digest(&secret) };
        index.swap(Shelf::ApiKeys, &key.digest, None, &to_document(owner), None).await?;
        Ok(Self { key, secret })
    }
}

pub async fn add_key(index: &(dyn Index + 'static), owner: &UserName, label: &str) -> Result<NewKey, AccountError> {
    if label.chars().count() > MAX_LABEL_CHARS || label.chars().any(char::is_control) {
        return Err(Invalid(format!("a key's label is one line of at most {MAX_LABEL_CHARS} characters")).into());
    }
    let new = NewKey::issue(index, owner, label).await?;
    let listed = change(index, owner, |user| {
        if user.keys.len() >= MAX_KEYS {
            return Err(AccountError::TooManyKeys);
        }
        user.keys.push(new.key.clone());
        Ok(())
    })
    .await;
    if matches!(listed, Err(AccountError::TooManyKeys | AccountError::NoUser(_))) {
        index.discard(Shelf::ApiKeys, &new.key.digest).await?;
    }
    listed.map(|()| new)
}

/// Also ends the logins that were made with the key.
pub async fn revoke_key(index: &(dyn Index + 'static), owner: &UserName, id: &str) -> Result<(), AccountError> {
    let revoked = change(index, owner, |user| {
        let place = user.keys.iter().position(|key| key.id == id).ok_or(AccountError::NoKey)?;
        Ok(user.keys.remove(place))
    })
    .await?;
    index.discard(Shelf::ApiKeys, &revoked.digest).await?;
    Ok(())
}

pub async fn authenticate(index: &(dyn Index + 'static), api_key: &str) -> StoreResult<Option<User>> {
    let digest = digest(api_key);
    let Some(owner) = index.read::<UserName>(Shelf::ApiKeys, &digest).await? else { return Ok(None) };
    Ok(find_user(index, &owner).await?.filter(|user| !user.disabled && user.has_key(&digest)))
}

/// Also those that a crash left void.
pub(super) async fn discard_all_of(index: &dyn Index, owner: &UserName) -> StoreResult<()> {
    for (name, document) in index.all(Shelf::ApiKeys).await? {
        if parse_document::<UserName>(Shelf::ApiKeys, &document)?.folded() == owner.folded() {
            index.delete(Shelf::ApiKeys, &name, &document).await?;
        }
    }
    Ok(())
}

impl User {
    pub(super) fn has_key(&self, digest: &str) -> bool {
        self.keys.iter().any(|key| key.digest == digest)
    }
}
