//! Encrypts and decrypts a paste, in PrivateBin's format 2.

use std::fmt;
use std::io::Read;
use std::str::FromStr;

use aes_gcm::aead::consts::U16;
use aes_gcm::aead::{Aead, Payload};
use aes_gcm::aes::Aes256;
use aes_gcm::{AesGcm, KeyInit};
use anyhow::{Context, anyhow, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::bufread::{DeflateDecoder, DeflateEncoder};
use serde::{Deserialize, Serialize};
use sha2::Sha256;
use spillway_domain::files::{File, image_type};
use spillway_domain::privatebin::{AssociatedData, Compression, Envelope, ITERATIONS, Parameters, VERSION};
use spillway_domain::to_json;

/// A small paste can inflate to any size.
const MAX_INFLATED_BYTES: u64 = 128 << 20;

/// What follows the `#` in a link.
#[derive(Clone)]
pub struct Secret([u8; 32]);

impl FromStr for Secret {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> anyhow::Result<Self> {
        // PrivateBin puts `-` before a burn paste's secret, and chat programs add parameters after it.
        let digits = text.trim_start_matches('-').split(['&', '?']).next().unwrap_or_default();
        let bytes = bs58::decode(digits).into_vec().ok().and_then(|bytes| bytes.try_into().ok());
        bytes.map(Self).context("the key after the `#` is cut short or mistyped")
    }
}

impl fmt::Display for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&bs58::encode(self.0).into_string())
    }
}

/// What is encrypted. `title` is our own addition, which PrivateBin's clients pass over.
#[derive(Default, Serialize, Deserialize)]
pub struct Message {
    #[serde(default)]
    pub paste: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    /// A `data:` URI.
    #[serde(skip_serializing_if = "Option::is_none")]
    attachment: Option<OneOrMany>,
    #[serde(skip_serializing_if = "Option::is_none")]
    attachment_name: Option<OneOrMany>,
}

/// Newer clients of PrivateBin write a list.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum OneOrMany {
    One(String),
    Many(Vec<String>),
}

fn each(values: &Option<OneOrMany>) -> &[String] {
    match values {
        Some(OneOrMany::One(value)) => std::slice::from_ref(value),
        Some(OneOrMany::Many(values)) => values,
        None => &[],
    }
}

impl Message {
    pub fn new(paste: String, title: Option<String>, attachment: Option<File>) -> Self {
        let uri = |File { bytes, .. }: &File| {
            format!(
                "data:{};base64,{}",
                image_type(bytes).unwrap_or("application/octet-stream"),
                BASE64_STANDARD.encode(bytes)
            )
        };
        let (attachment, attachment_name) =
            attachment.map(|it| (OneOrMany::One(uri(&it)), OneOrMany::One(it.name))).unzip();
        Self { paste, title, attachment, attachment_name }
    }

    pub fn attachments(&self) -> anyhow::Result<Vec<File>> {
        let decode = |(place, uri): (usize, &String)| {
            let bytes = uri.split_once(',').and_then(|(_, base64)| BASE64_STANDARD.decode(base64).ok());
            let name = each(&self.attachment_name).get(place).cloned().unwrap_or_default();
            Ok(File { name, bytes: bytes.context("its attachment is not in Base64")?.into() })
        };
        each(&self.attachment).iter().enumerate().map(decode).collect()
    }
}

pub fn encrypt(message: &Message, password: &str, burns: bool) -> anyhow::Result<(Envelope, Secret)> {
    let (secret, iv, salt) = (Secret(rand::random()), rand::random(), rand::random());
    let parameters = Parameters { iv, salt, iterations: ITERATIONS, compression: Compression::Zlib };
    let (adata, mut deflated) = (AssociatedData::new(&parameters, burns), Vec::new());
    DeflateEncoder::new(to_json(message).as_bytes(), Default::default()).read_to_end(&mut deflated)?;
    let aad = to_json(&adata);
    let sealed =
        cipher(&parameters, &secret, password).encrypt(&iv.into(), Payload { msg: &deflated, aad: aad.as_bytes() });
    let ct = BASE64_STANDARD.encode(sealed.map_err(|_| anyhow!("it is too large to encrypt"))?);
    Ok((Envelope { v: VERSION, adata, ct }, secret))
}

/// `None` if the secret or the password is wrong.
pub fn decrypt(envelope: &Envelope, secret: &Secret, password: &str) -> anyhow::Result<Option<Message>> {
    let (parameters, sealed, aad) = (envelope.adata.parameters()?, envelope.ciphertext()?, to_json(&envelope.adata));
    let payload = Payload { msg: &sealed, aad: aad.as_bytes() };
    let Ok(mut json) = cipher(&parameters, secret, password).decrypt(&parameters.iv.into(), payload) else {
        return Ok(None);
    };
    let damaged = "the key fits, but what it opens is damaged";
    if parameters.compression == Compression::Zlib {
        let deflated = std::mem::take(&mut json);
        DeflateDecoder::new(&deflated[..]).take(MAX_INFLATED_BYTES).read_to_end(&mut json).context(damaged)?;
        ensure!((json.len() as u64) < MAX_INFLATED_BYTES, "it inflates to more than 128 MiB");
    }
    serde_json::from_slice(&json).context(damaged)
}

fn cipher(Parameters { salt, iterations, .. }: &Parameters, secret: &Secret, password: &str) -> AesGcm<Aes256, U16> {
    let material = [&secret.0, password.as_bytes()].concat();
    AesGcm::new(&pbkdf2::pbkdf2_hmac_array::<Sha256, 32>(&material, salt, *iterations).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_keeps_its_leading_zeros_and_one_that_is_cut_short_is_refused() {
        let text = Secret(std::array::from_fn(|at| at as u8)).to_string();
        assert_eq!(format!("-{text}&utm_source=chat").parse::<Secret>().unwrap().0[..3], [0, 1, 2]);
        assert!(text[..30].parse::<Secret>().is_err() && "L3".parse::<Secret>().is_err());
    }
}
