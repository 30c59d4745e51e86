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
    /// Set for a user of single sign-on, who has no password and whose role is the provider's to give.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) sign_on: Option<SignOn>,
    /// A session is valid only while this number is unchanged since the login, so one change ends all sessions.
    pub(super) generation: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct SignOn {
    /// The provider never says that someone has left, so their API keys stop at this time unless they log in again.
    pub keys_until: Option<Timestamp>,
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
            sign_on: None,
            generation: 0,
        }
    }

    pub fn has_password(&self) -> bool {
        self.password.is_some()
    }

    pub fn has_sign_on(&self) -> bool {
        self.sign_on.is_some()
    }

    /// When a user of single sign-on must have logged in again, for their API keys to be taken.
    pub fn keys_until(&self) -> Option<Timestamp> {
        self.sign_on?.keys_until
    }

    /// `tables` holds only an analyst. It is kept while the provider gives them another role.
    pub fn readable_tables(&self) -> TableAccess {
        if self.role == Role::Analyst { self.tables.clone() } else { TableAccess::All }
    }

    /// For a way to log in that would go around the provider.
    pub fn refuse_sign_on(&self) -> Result<(), AccountError> {
        if self.has_sign_on() { Err(AccountError::SignOnOnly(self.name.clone())) } else { Ok(()) }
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
    #[error("this account is disabled: ask the server's operator")]
    Disabled,
    #[error("the user `{0}` logs in only by single sign-on")]
    SignOnOnly(UserName),
    #[error("this API key works again once its user has logged in by single sign-on")]
    SignOnLapsed,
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
