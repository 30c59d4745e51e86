//! A place in a list, encrypted: it may be that of a paste that is gone, whose key the list does not show.

use aes::cipher::{BlockCipherDecrypt, BlockCipherEncrypt, KeyInit};
use aes::{Aes256, Block};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use jiff::Timestamp;
use spillway_domain::install::Install;
use spillway_domain::stores::index::{ListEntry, Listing};

use crate::problem::Problem;

/// A place fills one AES block: 8 bytes of time, 7 of key and this.
const VERSION: u8 = 1;

/// Each list has its own key, so another list's cursor opens as noise and is refused.
pub struct Cursors(Aes256);

impl Cursors {
    pub fn new(install: &Install, listing: &Listing) -> Self {
        let owner = match listing {
            Listing::Public => "",
            Listing::OwnedBy(owner) => owner.as_str(),
        };
        let key = blake3::keyed_hash(&install.derive_key("spillway list cursor v1"), owner.as_bytes());
        Self(Aes256::new(&(*key.as_bytes()).into()))
    }

    pub fn seal(&self, place: ListEntry) -> String {
        let mut block = Block::from([VERSION; 16]);
        block[..8].copy_from_slice(&place.created_at.as_microsecond().to_be_bytes());
        block[8..15].copy_from_slice(place.key.as_str().as_bytes());
        self.0.encrypt_block(&mut block);
        BASE64_URL_SAFE_NO_PAD.encode(block)
    }

    pub fn open(&self, cursor: &str) -> Result<ListEntry, Problem> {
        self.decrypt(cursor).ok_or(Problem::invalid("`cursor` is not a `next` that this list gave"))
    }

    fn decrypt(&self, cursor: &str) -> Option<ListEntry> {
        let mut block = Block::from(<[u8; 16]>::try_from(BASE64_URL_SAFE_NO_PAD.decode(cursor).ok()?).ok()?);
        self.0.decrypt_block(&mut block);
        let (time, key) = block.strip_suffix(&[VERSION])?.split_first_chunk()?;
        let created_at = Timestamp::from_microsecond(i64::from_be_bytes(*time)).ok()?;
        Some(ListEntry { created_at, key: str::from_utf8(key).ok()?.parse().ok()? })
    }
}
