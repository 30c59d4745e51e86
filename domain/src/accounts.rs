//! Users, their roles and their API keys.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::index::{Index, Shelf, to_document};
use crate::{Invalid, StoreError, StoreResult, time};

const MAX_NAME_CHARS: usize = 64;
/// Lets secret scanners and people tell a key from other tokens.
const KEY_PREFIX: &str = "spw_";

/// Names a user for ever: it is a paste's `owner`, and the `user_id` of the server's own events.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct UserName(Arc<str>);

impl UserName {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for UserName {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let fits = |c: char| c.is_ascii_alphanumeric() || "._-@".contains(c);
        if text.is_empty() || text.len() > MAX_NAME_CHARS || !text.chars().all(fits) {
            return Err(Invalid(format!("a user's name is 1 to {MAX_NAME_CHARS} ASCII letters, digits or `._-@`")));
        }
        Ok(Self(text.into()))
    }
}

impl fmt::Display for UserName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Every role may do what `User` may.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    User,
    Producer,
    Analyst,
    Admin,
}

impl Role {
    pub const ALL: [Self; 4] = [Self::User, Self::Producer, Self::Analyst, Self::Admin];

    pub fn includes(self, needed: Self) -> bool {
        self == needed || self == Self::Admin || needed == Self::User
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::User => "user",
            Self::Producer => "producer",
            Self::Analyst => "analyst",
            Self::Admin => "admin",
        }
    }
}

impl FromStr for Role {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let role = Self::ALL.into_iter().find(|role| role.name() == text);
        role.ok_or_else(|| Invalid("a role is `user`, `producer`, `analyst` or `admin`".into()))
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct User {
    pub id: String,
    pub name: UserName,
    pub role: Role,
    pub created_at: Timestamp,
}

/// Stored under the hash of an API key.
#[derive(Serialize, Deserialize)]
struct Grant {
    user_id: String,
    user_name: UserName,
}

#[derive(Debug, thiserror::Error)]
pub enum AddUserError {
    #[error("the user `{0}` exists already")]
    Taken(UserName),
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// Makes a user and returns their API key, which no store holds.
pub async fn add_user(index: &(dyn Index + 'static), name: UserName, role: Role) -> Result<String, AddUserError> {
    let user = User { id: format!("{:032x}", rand::random::<u128>()), name, role, created_at: time::now() };
    let api_key = format!("{KEY_PREFIX}{}", BASE64_URL_SAFE_NO_PAD.encode(rand::random::<[u8; 32]>()));
    // The grant goes first, so that a crash leaves no user without a key. Alone it is void: no user has its id.
    let grant = Grant { user_id: user.id.clone(), user_name: user.name.clone() };
    index.swap(Shelf::ApiKeys, &hash_api_key(&api_key), None, &to_document(&grant), None).await?;
    let standing = index.read_or_create(Shelf::Users, &shelf_name(&user.name), user.clone(), None).await?;
    if standing.id == user.id { Ok(api_key) } else { Err(AddUserError::Taken(standing.name)) }
}

pub async fn authenticate(index: &(dyn Index + 'static), api_key: &str) -> StoreResult<Option<User>> {
    let Some(grant) = index.read::<Grant>(Shelf::ApiKeys, &hash_api_key(api_key)).await? else { return Ok(None) };
    let user = index.read::<User>(Shelf::Users, &shelf_name(&grant.user_name)).await?;
    Ok(user.filter(|user| user.id == grant.user_id))
}

/// A key is 256 random bits, so a fast hash is as safe as a slow one.
fn hash_api_key(api_key: &str) -> String {
    blake3::hash(api_key.as_bytes()).to_string()
}

/// Two users' names cannot differ by case alone.
fn shelf_name(name: &UserName) -> String {
    name.as_str().to_ascii_lowercase()
}
