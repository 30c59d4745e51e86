//! An install's identity: the id that its buckets are stamped with, and the secret from which its keys derive.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Cause, StoreError, StoreResult, check_format};

/// Created once, stored in the index, and never changed.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Install {
    pub id: String,
    secret: [u8; 32],
}

impl Install {
    /// Of its document.
    pub const NAME: &str = "install";

    pub fn random() -> Self {
        Self { id: format!("{:032x}", rand::random::<u128>()), secret: rand::random() }
    }

    /// A key for one purpose. The purposes' names are part of the stored format.
    pub fn derive_key(&self, purpose: &str) -> [u8; 32] {
        blake3::derive_key(purpose, &self.secret)
    }
}

impl fmt::Debug for Install {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Install").field("id", &self.id).finish_non_exhaustive()
    }
}

/// The file that names the install that owns a bucket or folder, and the format of its contents.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    pub format: u32,
    pub install: String,
}

impl Stamp {
    pub const FILE: &str = "spillway.json";

    /// Refuses `found`, the stamp on `place`, if it is newer than this one or another install's. Returns its format.
    pub fn check(&self, place: &str, found: &[u8]) -> StoreResult<u32> {
        #[derive(Deserialize)]
        struct Found {
            format: u32,
            #[serde(default)]
            install: String,
        }
        let found: Found = serde_json::from_slice(found).map_err(|error| {
            StoreError::refused(Cause::within(format!("{place} has an unreadable {}", Self::FILE), error))
        })?;
        check_format(place, found.format, self.format)?;
        if found.install != self.install {
            return Err(StoreError::refused(format!(
                "{place} belongs to install {}, but the index belongs to install {}: name, or put back, the stores of one",
                found.install, self.install
            )));
        }
        Ok(found.format)
    }
}
