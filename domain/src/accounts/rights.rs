//! What a user may do: their role, and for an analyst, their tables.

use std::collections::BTreeSet;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::Invalid;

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

/// Which tables someone may read.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TableAccess {
    #[default]
    All,
    Only(BTreeSet<String>),
}

impl TableAccess {
    pub fn allows(&self, table: &str) -> bool {
        match self {
            Self::All => true,
            Self::Only(tables) => tables.contains(table),
        }
    }
}
