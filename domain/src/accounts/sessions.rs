//! Sessions. A browser holds a random token, and the index holds the session under the token's digest.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::secret::{digest, new_secret};
use super::user::{User, find_user};
use crate::stores::documents::Documents;
use crate::stores::index::{Collection, Index};
use crate::{StoreResult, UserName};

const SESSIONS: Documents<Session> = Documents::new(Collection::Sessions, "");
const PREFIX: &str = "spl_";

#[derive(Serialize, Deserialize)]
struct Session {
    user: UserName,
    generation: u64,
    /// The digest of the API key that started the session. Revoking that key ends the session.
    key_digest: Option<String>,
}

/// Returns the token. `user` is the document that the password or `api_key` was checked against, so a change that
/// raced with the check ends this session too.
pub async fn start_session(
    index: &dyn Index,
    user: &User,
    api_key: Option<&str>,
    lifetime: Duration,
) -> StoreResult<String> {
    let token = new_secret(PREFIX);
    let session = Session { user: user.name.clone(), generation: user.generation, key_digest: api_key.map(digest) };
    let whole_seconds = Duration::from_secs(lifetime.as_secs().max(1));
    SESSIONS.named(digest(&token)).swap(index, None, &session, Some(whole_seconds)).await?;
    Ok(token)
}

pub async fn find_session(index: &dyn Index, token: &str) -> StoreResult<Option<User>> {
    let Some(session) = SESSIONS.named(digest(token)).get(index).await? else { return Ok(None) };
    let holds = |user: &User| {
        user.generation == session.generation && session.key_digest.as_ref().is_none_or(|digest| user.has_key(digest))
    };
    Ok(find_user(index, &session.user).await?.filter(|user| !user.disabled && holds(user)))
}

/// Says whether there was such a session.
pub async fn end_session(index: &dyn Index, token: &str) -> StoreResult<bool> {
    SESSIONS.named(digest(token)).discard(index).await
}

pub(super) async fn discard_all_of(index: &dyn Index, user: &UserName) -> StoreResult<()> {
    for (digest, session) in SESSIONS.all(index).await? {
        if session.value.user.folded() == user.folded() {
            SESSIONS.named(digest).delete(index, &session).await?;
        }
    }
    Ok(())
}
