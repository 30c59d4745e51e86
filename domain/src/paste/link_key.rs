//! The key in a paste's links. A public paste uses its [`PasteKey`]. Any other paste uses that key encrypted together
//! with 64 bits of zeros, so that the link cannot be guessed and no part of it reveals anything.

use std::fmt;
use std::str::FromStr;

use aes::cipher::{BlockCipherDecrypt, BlockCipherEncrypt, KeyInit};
use aes::{Aes256, Block};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use derive_more::Display;
use serde::{Deserialize, Serialize};
use serde_with::{DeserializeFromStr, SerializeDisplay};

use super::key::{LENGTH, PasteKey, is_in_alphabet};
use crate::Invalid;
use crate::install::Install;

/// One AES block in URL-safe Base64.
pub(crate) const LONG_LENGTH: usize = 22;
const TOKEN_BYTES: usize = 18;

#[derive(Clone, Copy, PartialEq, Eq, Hash, SerializeDisplay, DeserializeFromStr, Display)]
#[display("{}", self.as_str())]
pub enum LinkKey {
    /// The link of a public paste, or of any paste that release `ac89db0` made.
    Short(PasteKey),
    Long(LongKey),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct LongKey([u8; LONG_LENGTH]);

impl LinkKey {
    /// Builds the link from a paste's stored fields. `None` if `long_key` is malformed.
    pub fn from_stored(key: PasteKey, long_key: Option<&str>) -> Option<Self> {
        long_key.map_or(Some(Self::Short(key)), |text| text.parse().ok().filter(|link| matches!(link, Self::Long(_))))
    }

    /// The long key, if any, which a store holds beside the paste's own key.
    pub fn long_key(&self) -> Option<String> {
        matches!(self, Self::Long(_)).then(|| self.to_string())
    }

    pub fn as_str(&self) -> &str {
        match self {
            Self::Short(key) => key.as_str(),
            Self::Long(LongKey(text)) => str::from_utf8(text).expect("a key is ASCII"),
        }
    }

    /// A token follows from the key, so no store holds it.
    pub fn token(self, install: &Install, rights: TokenRights) -> String {
        let purpose = match rights {
            TokenRights::Delete => "spillway delete token v1",
            TokenRights::EditAndDelete => "spillway paste token v2",
        };
        let mac = blake3::keyed_hash(&install.derive_key(purpose), self.as_str().as_bytes());
        BASE64_URL_SAFE_NO_PAD.encode(&mac.as_bytes()[..TOKEN_BYTES])
    }

    /// `None` if the token is not this paste's.
    pub fn rights_of(self, install: &Install, offered: &str) -> Option<TokenRights> {
        // Hashes compare in constant time.
        let grants =
            |&rights: &_| blake3::hash(offered.as_bytes()) == blake3::hash(self.token(install, rights).as_bytes());
        [TokenRights::EditAndDelete, TokenRights::Delete].into_iter().find(grants)
    }
}

/// What the holder of a paste's token may do.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TokenRights {
    /// The tokens of release `ac89db0`, which people passed on as a way to delete and nothing more.
    #[default]
    Delete,
    EditAndDelete,
}

impl FromStr for LinkKey {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        match <[u8; LONG_LENGTH]>::try_from(text.as_bytes()) {
            Ok(bytes) if bytes.into_iter().all(is_in_alphabet) => Ok(Self::Long(LongKey(bytes))),
            _ => text.parse().map(Self::Short).map_err(|_| {
                Invalid(format!("a paste's key is {LENGTH} or {LONG_LENGTH} letters, digits, `-` or `_`"))
            }),
        }
    }
}

impl fmt::Debug for LinkKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self.as_str(), f)
    }
}

/// A block is the key's 7 bytes, a counter, and 8 zeros.
pub struct LinkCipher(Aes256);

impl LinkCipher {
    pub fn new(install: &Install) -> Self {
        Self(Aes256::new(&install.derive_key("spillway long key v1").into()))
    }

    /// Chat programs leave a first `-` or `_` out of a link, so the counter rises until there is none.
    pub fn lengthen(&self, key: PasteKey) -> LinkKey {
        let encrypt = |counter| {
            let (mut block, mut text) = (Block::default(), [0; LONG_LENGTH]);
            block[..LENGTH].copy_from_slice(key.as_str().as_bytes());
            block[LENGTH] = counter;
            self.0.encrypt_block(&mut block);
            BASE64_URL_SAFE_NO_PAD.encode_slice(block, &mut text).expect("there is room");
            text
        };
        let text = (0..=u8::MAX).map(encrypt).find(|text| text[0].is_ascii_alphanumeric());
        LinkKey::Long(LongKey(text.expect("31 tries in 32 succeed")))
    }

    /// The key of the only paste that could have this link. The caller must check the link against the paste's row.
    pub fn resolve(&self, link: LinkKey) -> Option<PasteKey> {
        let text = match link {
            LinkKey::Short(key) => return Some(key),
            LinkKey::Long(LongKey(text)) => text,
        };
        let mut block = Block::default();
        BASE64_URL_SAFE_NO_PAD.decode_slice(text, &mut block).ok()?;
        self.0.decrypt_block(&mut block);
        str::from_utf8(&block.strip_suffix(&[0; 8])?[..LENGTH]).ok()?.parse().ok()
    }
}
