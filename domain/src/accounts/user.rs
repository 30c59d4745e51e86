//! A user's document.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::password::PasswordHash;
use super::rights::{Role, TableAccess};
use crate::stores::documents::Documents;
use crate::stores::index::{Collection, Index};
use crate::{Invalid, StoreError, StoreResult, UserName, time};

pub const MAX_KEYS: usize = 32;
/// Named by [`UserName::folded`].
const USERS: Documents<User> = Documents::new(Collection::Users, "");

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct User {
    pub id: String,
    pub name: UserName,
    pub role: Role,
    pub created_at: Timestamp,
    /// A disabled user's password, keys and sessions are all refused. Their pastes stay.
    pub disabled: bool,
    pub password: Option<PasswordHash>,
    pub keys: Vec<ApiKey>,
    #[serde(default)]
    pub tables: TableAccess,
    /// A session is valid only while this number is unchanged since the login, so one change ends all sessions.
    pub(super) generation: u64,
}

impl User {
    pub(super) fn new(name: UserName, role: Role) -> Self {
        Self {
            id: format!("{:032x}", rand::random::<u128>()),
            name,
            role,
            created_at: time::now(),
            disabled: false,
            password: None,
            keys: Vec::new(),
            tables: TableAccess::All,
            generation: 0,
        }
    }

    pub fn has_password(&self) -> bool {
        self.password.is_some()
    }

    pub(super) fn has_key(&self, digest: &str) -> bool {
        self.keys.iter().any(|key| key.digest == digest)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ApiKey {
    /// Names the key in order to revoke it, and is no secret.
    pub id: String,
    pub label: String,
    pub created_at: Timestamp,
    pub(super) digest: String,
}

#[derive(Debug, thiserror::Error)]
pub enum AccountError {
    #[error("the user `{0}` exists already")]
    Taken(UserName),
    #[error("there is no user `{0}`")]
    NoUser(UserName),
    #[error("no such API key")]
    NoKey,
    #[error("a user has at most {MAX_KEYS} API keys: revoke one first")]
    TooManyKeys,
    #[error(transparent)]
    Invalid(#[from] Invalid),
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// Finds a user by name, ignoring case.
pub async fn find_user(index: &dyn Index, name: &UserName) -> StoreResult<Option<User>> {
    USERS.named(name.folded()).get(index).await
}

/// Every user, in order of name.
pub async fn all_users(index: &dyn Index) -> StoreResult<Vec<User>> {
    Ok(USERS.all(index).await?.into_iter().map(|(_, user)| user.value).collect())
}

pub(super) async fn change<R>(
    index: &dyn Index,
    name: &UserName,
    edit: impl Fn(&mut User) -> Result<R, AccountError>,
) -> Result<R, AccountError> {
    let edit = |user: &mut Option<User>| edit(user.as_mut().ok_or_else(|| AccountError::NoUser(name.clone()))?);
    USERS.named(name.folded()).update_if_any(index, edit).await
}

pub(super) async fn create(index: &dyn Index, user: User) -> Result<User, AccountError> {
    let stored = USERS.named(user.name.folded()).get_or_create(index, user.clone(), None).await?;
    if stored.id == user.id { Ok(user) } else { Err(AccountError::Taken(stored.name)) }
}
