//! Random secrets, and the digests by which the index knows them.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};

/// An API key or a session's token. Its prefix lets secret scanners and people tell what it is.
pub(super) fn new_secret(prefix: &str) -> String {
    format!("{prefix}{}", BASE64_URL_SAFE_NO_PAD.encode(rand::random::<[u8; 32]>()))
}

/// The only form in which a secret is stored. A secret has 256 random bits, so a fast hash is as safe as a slow one.
pub fn digest(secret: &str) -> String {
    blake3::hash(secret.as_bytes()).to_string()
}
