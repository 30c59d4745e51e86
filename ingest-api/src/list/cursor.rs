//! A position in a list. It is encrypted, since it may hold the key of a gone paste, which the list does not show.

use aes::cipher::{BlockCipherDecrypt, BlockCipherEncrypt, KeyInit};
use aes::{Aes256, Block};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use jiff::Timestamp;
use spillway_domain::install::Install;
use spillway_domain::stores::index::{ListEntry, Listing};

use crate::http::{HttpResult, Problem};

/// A position fills one AES block: 8 bytes of time, 7 of key and this.
const VERSION: u8 = 1;

/// Each list has its own key, so another list's cursor decrypts to noise and is refused.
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

    pub fn seal(&self, position: ListEntry) -> String {
        let mut block = Block::from([VERSION; 16]);
        block[..8].copy_from_slice(&position.created_at.as_microsecond().to_be_bytes());
        block[8..15].copy_from_slice(position.key.as_str().as_bytes());
        self.0.encrypt_block(&mut block);
        BASE64_URL_SAFE_NO_PAD.encode(block)
    }

    pub fn open(&self, cursor: &str) -> HttpResult<ListEntry> {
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

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(17), ..ProptestConfig::default() })]

        #[test]
        fn a_cursor_opens_as_its_position_and_only_in_its_own_list(micros in 0_i64..1 << 55, key in "[A-Za-z0-9]{7}") {
            let install = Install::random();
            let lists = [Listing::Public, Listing::OwnedBy("ada".parse().unwrap())];
            let [public, own] = lists.map(|listing| Cursors::new(&install, &listing));
            let position = ListEntry { created_at: Timestamp::from_microsecond(micros).unwrap(), key: key.parse().unwrap() };
            prop_assert_eq!(public.open(&public.seal(position)).unwrap(), position);
            prop_assert!(own.open(&public.seal(position)).is_err());
        }
    }
}
