//! Passwords, kept as Argon2id hashes. Hashing and checking each block for tens of milliseconds and take 19 MiB.

use std::fmt;
use std::str::FromStr;

use argon2::Argon2;
use argon2::password_hash::{PasswordHasher, PasswordVerifier};
use serde::{Deserialize, Serialize};

use crate::Invalid;

pub const MIN_PASSWORD_CHARS: usize = 8;
pub const MAX_PASSWORD_CHARS: usize = 256;

pub struct Password(String);

impl FromStr for Password {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        if !(MIN_PASSWORD_CHARS..=MAX_PASSWORD_CHARS).contains(&text.chars().count()) {
            return Err(Invalid(format!("a password is {MIN_PASSWORD_CHARS} to {MAX_PASSWORD_CHARS} characters")));
        }
        Ok(Self(text.to_owned()))
    }
}

impl Password {
    pub fn hash(&self) -> PasswordHash {
        let hash = Argon2::default().hash_password_with_salt(self.0.as_bytes(), &rand::random::<[u8; 16]>());
        PasswordHash(hash.expect("the password and the salt are within Argon2's lengths").to_string())
    }

    /// Takes as long with no hash as with one, so that the time does not tell which users exist.
    pub fn matches(&self, hash: Option<&PasswordHash>) -> bool {
        let Some(PasswordHash(hash)) = hash else {
            std::hint::black_box(self.hash());
            return false;
        };
        Argon2::default().verify_password(self.0.as_bytes(), hash.as_str()).is_ok()
    }
}

/// A PHC string, which names its own parameters: hashes stay readable when the defaults rise.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct PasswordHash(String);

impl fmt::Debug for PasswordHash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("(secret)")
    }
}
