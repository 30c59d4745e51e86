//! Sessions. A browser holds a random token, and the index holds the session under the token's digest.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::secret::{digest, new_secret};
use super::user::{ApiKey, User, find_user};
use crate::stores::documents::Documents;
use crate::stores::index::{Collection, Index};
use crate::{StoreResult, UserName, time};

const SESSIONS: Documents<Session> = Documents::new(Collection::Sessions, "");
const PREFIX: &str = "spl_";

#[derive(Serialize, Deserialize)]
struct Session {
    user: UserName,
    generation: u64,
    #[serde(flatten)]
    start: SessionStart,
}

/// What started a session.
#[derive(Default, Serialize, Deserialize)]
pub struct SessionStart {
    /// The digest of an API key. Revoking that key ends the session.
    key_digest: Option<String>,
    /// The time of a change of password.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub password_set_at: Option<Timestamp>,
}

impl SessionStart {
    pub fn by_key(api_key: Option<&str>) -> Self {
        Self { key_digest: api_key.map(digest), ..Self::default() }
    }

    pub fn by_new_password() -> Self {
        Self { password_set_at: Some(time::now()), ..Self::default() }
    }

    pub fn was_by(&self, key: &ApiKey) -> bool {
        self.key_digest.as_ref() == Some(&key.digest)
    }
}

/// Returns the token. `user` is the document that the password or `api_key` was checked against, so a change that
/// raced with the check ends this session too.
pub async fn start_session(
    index: &dyn Index,
    user: &User,
    api_key: Option<&str>,
    lifetime: Duration,
) -> StoreResult<String> {
    start_session_as(index, user, SessionStart::by_key(api_key), lifetime).await
}

/// As [`start_session`], for any kind of start.
pub async fn start_session_as(
    index: &dyn Index,
    user: &User,
    start: SessionStart,
    lifetime: Duration,
) -> StoreResult<String> {
    let token = new_secret(PREFIX);
    let session = Session { user: user.name.clone(), generation: user.generation, start };
    let whole_seconds = Duration::from_secs(lifetime.as_secs().max(1));
    SESSIONS.named(digest(&token)).swap(index, None, &session, Some(whole_seconds)).await?;
    Ok(token)
}

pub async fn find_session(index: &dyn Index, token: &str) -> StoreResult<Option<User>> {
    let Some(session) = SESSIONS.named(digest(token)).get(index).await? else { return Ok(None) };
    let holds = |user: &User| {
        user.generation == session.generation
            && session.start.key_digest.as_ref().is_none_or(|digest| user.has_key(digest))
    };
    Ok(find_user(index, &session.user).await?.filter(|user| !user.disabled && holds(user)))
}

/// Says nothing of whether the session is still valid.
pub async fn session_start(index: &dyn Index, token: &str) -> StoreResult<Option<SessionStart>> {
    Ok(SESSIONS.named(digest(token)).get(index).await?.map(|session| session.start))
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
