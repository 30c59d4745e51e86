//! Users, their roles, and the three ways to prove oneself one: an API key, a password and a login.
//!
//! A user's one document decides what is valid, so each change is one compare-and-set. The documents of keys and
//! logins only point to it.

mod keys;
mod logins;
mod password;
mod users;

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde::{Deserialize, Serialize};

pub use self::keys::{ApiKey, MAX_KEYS, MAX_LABEL_CHARS, NewKey, add_key, authenticate, revoke_key};
pub use self::logins::{end_login, find_login, start_login};
pub use self::password::{MAX_PASSWORD_CHARS, MIN_PASSWORD_CHARS, Password, PasswordHash};
pub use self::users::{
    User, add_user, all_users, erase_user, find_user, set_disabled, set_password, set_tables, sign_up,
};
use crate::{Invalid, StoreError};

const MAX_NAME_CHARS: usize = 64;
/// By then every node refuses a user who was disabled, and has written the uploads that it took from them.
pub const REFUSED_WITHIN: Duration = Duration::from_secs(6);

/// Names a user until they are erased: it is a paste's `owner`, and the `user_id` of the server's own events.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct UserName(Arc<str>);

impl UserName {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The same for names that differ by case alone, which two users' cannot.
    pub fn folded(&self) -> Self {
        Self(self.0.to_ascii_lowercase().into())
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

/// An API key or a login's token. Its prefix lets secret scanners and people tell what it is.
fn new_secret(prefix: &str) -> String {
    format!("{prefix}{}", BASE64_URL_SAFE_NO_PAD.encode(rand::random::<[u8; 32]>()))
}

/// All that a store may hold of a secret. One has 256 random bits, so a fast hash is as safe as a slow one.
pub fn digest(secret: &str) -> String {
    blake3::hash(secret.as_bytes()).to_string()
}
