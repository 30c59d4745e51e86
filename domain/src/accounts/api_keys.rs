//! API keys. The index maps a key's digest to its user's name; the user's document says whether the key is valid.

use super::secret::{digest, new_secret};
use super::user::{AccountError, ApiKey, MAX_KEYS, User, change, find_user};
use crate::stores::documents::Documents;
use crate::stores::index::{Collection, Index};
use crate::{Invalid, StoreResult, UserName, time};

const OWNERS: Documents<UserName> = Documents::new(Collection::ApiKeys, "");
pub const MAX_LABEL_CHARS: usize = 64;
const PREFIX: &str = "spw_";

pub struct NewKey {
    pub key: ApiKey,
    /// The key itself, which is shown once and never stored.
    pub secret: String,
}

impl NewKey {
    /// The key is void until its user's document lists it, so a crash between the two steps does no harm.
    pub(super) async fn issue(index: &dyn Index, owner: &UserName, label: &str) -> StoreResult<Self> {
        let (id, secret) = (format!("{:016x}", rand::random::<u64>()), new_secret(PREFIX));
        let key = ApiKey { id, label: label.to_owned(), created_at: time::now(), digest: digest(&secret) };
        OWNERS.named(&key.digest).swap(index, None, owner, None).await?;
        Ok(Self { key, secret })
    }
}

pub async fn add_key(index: &dyn Index, owner: &UserName, label: &str) -> Result<NewKey, AccountError> {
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
        OWNERS.named(&new.key.digest).discard(index).await?;
    }
    listed.map(|()| new)
}

/// Also ends the sessions that were made with the key.
pub async fn revoke_key(index: &dyn Index, owner: &UserName, id: &str) -> Result<(), AccountError> {
    let revoked = change(index, owner, |user| {
        let place = user.keys.iter().position(|key| key.id == id).ok_or(AccountError::NoKey)?;
        Ok(user.keys.remove(place))
    })
    .await?;
    OWNERS.named(revoked.digest).discard(index).await?;
    Ok(())
}

pub async fn authenticate(index: &dyn Index, api_key: &str) -> Result<Option<User>, AccountError> {
    let digest = digest(api_key);
    let Some(owner) = OWNERS.named(&digest).get(index).await? else { return Ok(None) };
    match find_user(index, &owner).await?.filter(|user| !user.disabled && user.has_key(&digest)) {
        Some(user) if user.keys_until().is_some_and(|until| until <= time::now()) => Err(AccountError::SignOnLapsed),
        user => Ok(user),
    }
}

/// Deletes the documents of all of a user's API keys, even those that a crash left unlisted.
pub(super) async fn discard_all_of(index: &dyn Index, owner: &UserName) -> StoreResult<()> {
    for (digest, stored) in OWNERS.all(index).await? {
        if stored.value.folded() == owner.folded() {
            OWNERS.named(digest).delete(index, &stored).await?;
        }
    }
    Ok(())
}
