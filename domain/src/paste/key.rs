//! A paste's key, and the keyed permutation between serial numbers and keys.

use std::fmt;
use std::str::FromStr;

use aes::Aes256;
use derive_more::Display;
use fpe::ff1::FF1;
use serde_with::{DeserializeFromStr, SerializeDisplay};

use super::digits::{DIGIT_BITS, Digits, RADIX};
use crate::Invalid;
use crate::install::Install;

pub(crate) const LENGTH: usize = 7;
const ALPHABET: &[u8; 64] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";

/// A paste's serial number, by which the lake knows it.
pub type PasteId = i64;

/// How many keys there are.
pub const KEY_SPACE: PasteId = 1 << (DIGIT_BITS * LENGTH);

/// Seven characters of URL-safe Base64, under which the stores keep a paste. Keys order as their text does.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, SerializeDisplay, DeserializeFromStr, Display)]
#[display("{}", self.as_str())]
pub struct PasteKey([u8; LENGTH]);

impl PasteKey {
    pub fn as_str(&self) -> &str {
        str::from_utf8(&self.0).expect("a key is ASCII")
    }

    /// Chat programs leave an outer `-` or `_` out of a link. And a route would hide the paste, so all that is spelt
    /// like one (`healthz`, `sign-up`) is left to routes, present and future. That is one key in 420.
    pub fn is_fit_to_issue(self) -> bool {
        let could_be_a_route = self.0.iter().all(|byte| matches!(byte, b'a'..=b'z' | b'-'));
        self.0[0].is_ascii_alphanumeric() && self.0[LENGTH - 1].is_ascii_alphanumeric() && !could_be_a_route
    }
}

pub(crate) fn is_in_alphabet(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_')
}

impl FromStr for PasteKey {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        match <[u8; LENGTH]>::try_from(text.as_bytes()) {
            Ok(bytes) if bytes.into_iter().all(is_in_alphabet) => Ok(Self(bytes)),
            _ => Err(Invalid(format!("a paste's key is {LENGTH} letters, digits, `-` or `_`"))),
        }
    }
}

impl fmt::Debug for PasteKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self.as_str(), f)
    }
}

/// FF1 over the key space: distinct serial numbers give distinct keys, and one key says nothing of the next.
pub struct Permutation(FF1<Aes256>);

impl Permutation {
    pub fn new(install: &Install) -> Self {
        let cipher = FF1::new(&install.derive_key("spillway paste key v1"), RADIX);
        Self(cipher.expect("FF1 takes radix 64"))
    }

    pub fn key(&self, id: PasteId) -> PasteKey {
        let mixed = self.0.encrypt(&[], &Digits::new(id.cast_unsigned(), LENGTH)).expect("seven digits in radix 64");
        PasteKey(std::array::from_fn(|place| ALPHABET[mixed.at(place)]))
    }

    pub fn id(&self, key: PasteKey) -> PasteId {
        let digit = |byte| ALPHABET.iter().position(|letter| letter == byte).expect("a key is in the alphabet") as u64;
        let mixed = Digits::new(key.0.iter().fold(0, |mixed, byte| mixed << DIGIT_BITS | digit(byte)), LENGTH);
        self.0.decrypt(&[], &mixed).expect("seven digits in radix 64").value.cast_signed()
    }
}
