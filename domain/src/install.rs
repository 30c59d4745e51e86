//! What makes one install itself: an id that its buckets are stamped with, and the secret behind its keys.

use std::fmt;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde::{Deserialize, Serialize};

use crate::index::{Index, Shelf};
use crate::link_key::LinkKey;
use crate::stores::check_format;
use crate::{StoreError, StoreResult};

const DOCUMENT: &str = "install";
const TOKEN_BYTES: usize = 18;

/// Made once, kept in the index, never changed.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Install {
    pub id: String,
    secret: [u8; 32],
}

impl Install {
    pub fn random() -> Self {
        Self { id: format!("{:032x}", rand::random::<u128>()), secret: rand::random() }
    }

    pub async fn load(index: &(dyn Index + 'static)) -> StoreResult<Option<Self>> {
        index.read(Shelf::System, DOCUMENT).await
    }

    pub async fn load_or_create(index: &(dyn Index + 'static)) -> StoreResult<Self> {
        match Self::load(index).await? {
            Some(install) => Ok(install),
            None => index.read_or_create(Shelf::System, DOCUMENT, Self::random(), None).await,
        }
    }

    /// A key for one purpose. The purposes' names are part of the stored format.
    pub fn derive_key(&self, purpose: &str) -> [u8; 32] {
        blake3::derive_key(purpose, &self.secret)
    }

    /// Follows from the key, so no store holds it.
    pub fn delete_token(&self, key: LinkKey) -> String {
        let mac = blake3::keyed_hash(&self.derive_key("spillway delete token v1"), key.as_str().as_bytes());
        BASE64_URL_SAFE_NO_PAD.encode(&mac.as_bytes()[..TOKEN_BYTES])
    }

    pub fn is_delete_token(&self, key: LinkKey, offered: &str) -> bool {
        // Hashes compare in constant time.
        blake3::hash(offered.as_bytes()) == blake3::hash(self.delete_token(key).as_bytes())
    }
}

impl fmt::Debug for Install {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Install").field("id", &self.id).finish_non_exhaustive()
    }
}

/// The file that says whose a bucket or folder is, and in which format.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    pub format: u32,
    pub install: String,
}

impl Stamp {
    pub const FILE: &str = "spillway.json";

    /// Refuses `found`, the stamp on `place`, if it is newer than this one or another install's.
    pub fn check(&self, place: &str, found: &[u8]) -> StoreResult<()> {
        #[derive(Deserialize)]
        struct Found {
            format: u32,
            #[serde(default)]
            install: String,
        }
        let found: Found = serde_json::from_slice(found)
            .map_err(|error| StoreError::Refused(format!("{place} has an unreadable {}: {error}", Self::FILE)))?;
        check_format(place, found.format, self.format)?;
        if found.install != self.install {
            return Err(StoreError::Refused(format!(
                "{place} belongs to install {}, but the index belongs to install {}: name, or put back, the stores of one",
                found.install, self.install
            )));
        }
        Ok(())
    }
}
