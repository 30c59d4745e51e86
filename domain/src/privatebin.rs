//! PrivateBin's format 2, in which an encrypted paste is sent and stored. Only clients have the key.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};

use crate::Invalid;

pub const VERSION: u8 = 2;
pub const ITERATIONS: u32 = 100_000;
/// Whoever opens a paste has to do this work.
const MAX_ITERATIONS: u32 = 5_000_000;
pub const IV_BYTES: usize = 16;
pub const SALT_BYTES: usize = 8;
const KEY_BITS: u32 = 256;
const TAG_BITS: u32 = 128;

#[derive(Debug, Serialize, Deserialize)]
pub struct Envelope {
    pub v: u8,
    pub adata: AssociatedData,
    /// The ciphertext and then its tag, in Base64.
    pub ct: String,
}

/// What is sent in the clear: the cipher, how to show the text, whether it has a discussion, and whether it burns. Its
/// JSON is authenticated with the ciphertext.
#[derive(Debug, Serialize, Deserialize)]
pub struct AssociatedData(Cipher, Formatter, u8, u8);

/// The IV and the salt in Base64, PBKDF2's iterations, the bits of the key and the tag, and the algorithms' names.
#[derive(Debug, Serialize, Deserialize)]
struct Cipher(String, String, u32, u32, u32, String, String, Compression);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Compression {
    /// Raw deflate, in spite of its name.
    Zlib,
    None,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Formatter {
    PlainText,
    SyntaxHighlighting,
    Markdown,
}

pub struct Parameters {
    pub iv: [u8; IV_BYTES],
    pub salt: [u8; SALT_BYTES],
    pub iterations: u32,
    pub compression: Compression,
}

impl Envelope {
    /// Refuses what our page and our client could not open. No error quotes it.
    pub fn check(&self) -> Result<(), Invalid> {
        if self.v != VERSION {
            return Err(Invalid(format!("`v` is {}, and only PrivateBin's format {VERSION} is taken", self.v)));
        }
        self.adata.parameters().and(self.ciphertext()).map(drop)
    }

    pub fn ciphertext(&self) -> Result<Vec<u8>, Invalid> {
        let bytes = BASE64_STANDARD.decode(&self.ct).ok().filter(|it| it.len() > TAG_BITS as usize / 8);
        bytes.ok_or_else(|| Invalid("`ct` is not a ciphertext and its tag, in Base64".into()))
    }
}

impl AssociatedData {
    pub fn new(Parameters { iv, salt, iterations, compression }: &Parameters, burns: bool) -> Self {
        let (iv, salt) = (BASE64_STANDARD.encode(iv), BASE64_STANDARD.encode(salt));
        let cipher = Cipher(iv, salt, *iterations, KEY_BITS, TAG_BITS, "aes".into(), "gcm".into(), *compression);
        Self(cipher, Formatter::PlainText, 0, burns.into())
    }

    pub fn parameters(&self) -> Result<Parameters, Invalid> {
        let Cipher(iv, salt, iterations, key_bits, tag_bits, algorithm, mode, compression) = &self.0;
        let is_known = (*key_bits, *tag_bits, &**algorithm, &**mode) == (KEY_BITS, TAG_BITS, "aes", "gcm");
        match (decode(iv), decode(salt), *iterations) {
            (Some(iv), Some(salt), iterations @ 1..=MAX_ITERATIONS) if is_known => {
                Ok(Parameters { iv, salt, iterations, compression: *compression })
            }
            _ => Err(Invalid(format!(
                "`adata` must name AES-GCM with a key of {KEY_BITS} bits, a tag of {TAG_BITS}, an IV of {IV_BYTES} bytes, \
                 a salt of {SALT_BYTES} and at most {MAX_ITERATIONS} iterations"
            ))),
        }
    }

    pub fn has_discussion(&self) -> bool {
        self.2 != 0
    }

    pub fn burns(&self) -> bool {
        self.3 != 0
    }
}

fn decode<const N: usize>(base64: &str) -> Option<[u8; N]> {
    BASE64_STANDARD.decode(base64).ok()?.try_into().ok()
}
