//! Logins. A browser holds a random token, and the index holds the login under the token's digest.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{User, UserName, digest, find_user, new_secret};
use crate::StoreResult;
use crate::index::{Index, Shelf, parse_document, to_document};

const PREFIX: &str = "spl_";

#[derive(Serialize, Deserialize)]
struct Login {
    user: UserName,
    generation: u64,
    /// Of the API key that it was made with, and ends with.
    key_digest: Option<String>,
}

/// Returns the token. `user` is the document that the password or `api_key` was checked against, so a change that
/// raced with the check ends this login too.
pub async fn start_login(
    index: &(dyn Index + 'static),
    user: &User,
    api_key: Option<&str>,
    lifetime: Duration,
) -> StoreResult<String> {
    let token = new_secret(PREFIX);
    let login = Login { user: user.name.clone(), generation: user.generation, key_digest: api_key.map(digest) };
    let whole_seconds = Duration::from_secs(lifetime.as_secs().max(1));
    index.swap(Shelf::Logins, &digest(&token), None, &to_document(&login), Some(whole_seconds)).await?;
    Ok(token)
}

pub async fn find_login(index: &(dyn Index + 'static), token: &str) -> StoreResult<Option<User>> {
    let Some(login) = index.read::<Login>(Shelf::Logins, &digest(token)).await? else { return Ok(None) };
    let holds = |user: &User| {
        user.generation == login.generation && login.key_digest.as_ref().is_none_or(|digest| user.has_key(digest))
    };
    Ok(find_user(index, &login.user).await?.filter(|user| !user.disabled && holds(user)))
}

/// Says whether there was such a login.
pub async fn end_login(index: &(dyn Index + 'static), token: &str) -> StoreResult<bool> {
    index.discard(Shelf::Logins, &digest(token)).await
}

pub(super) async fn discard_all_of(index: &dyn Index, user: &UserName) -> StoreResult<()> {
    for (name, document) in index.all(Shelf::Logins).await? {
        if parse_document::<Login>(Shelf::Logins, &document)?.user.folded() == user.folded() {
            index.delete(Shelf::Logins, &name, &document).await?;
        }
    }
    Ok(())
}
