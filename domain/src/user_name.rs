//! A user's name, which pastes, the index and accounts all refer to.

use std::str::FromStr;
use std::sync::Arc;

use derive_more::Display;
use serde::{Deserialize, Serialize};

use crate::Invalid;

const MAX_NAME_CHARS: usize = 64;

/// Names a user until they are erased: it is a paste's `owner`, and the `user_id` of the server's own events.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize, Display)]
pub struct UserName(Arc<str>);

impl UserName {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The name with its case folded. Two users' names cannot differ by case alone.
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
