//! A form's reply, as the index keeps it. It may hold an API key or a session's token, so it is encrypted, under a
//! secret that no store has.

use actix_web::http::StatusCode;
use actix_web::{HttpResponse, body};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use spillway_domain::to_json;

use crate::http::{HttpResult, Problem};

const NONCE_BYTES: usize = 16;

#[derive(Serialize, Deserialize)]
pub struct StoredReply {
    status: u16,
    headers: Vec<(String, String)>,
    page: String,
}

impl StoredReply {
    pub async fn of(response: HttpResponse) -> HttpResult<Self> {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let status = response.status().as_u16();
        let headers =
            response.headers().iter().map(|(name, value)| (name.to_string(), text(value.as_bytes()))).collect();
        let page = body::to_bytes(response.into_body()).await;
        let page = page.map_err(|error| Problem::outage("the page could not be made", error.to_string()))?;
        Ok(Self { status, headers, page: text(&page) })
    }

    pub fn seal(&self, secret: &[u8; 32]) -> String {
        let (nonce, mut text) = (rand::random::<[u8; NONCE_BYTES]>(), to_json(self).into_bytes());
        apply_keystream(secret, &nonce, &mut text);
        BASE64_STANDARD.encode([&nonce[..], &text].concat())
    }

    pub fn unseal(sealed: &str, secret: &[u8; 32]) -> HttpResult<Self> {
        let open = || {
            let mut bytes = BASE64_STANDARD.decode(sealed).ok()?;
            let (nonce, text) = bytes.split_first_chunk_mut()?;
            apply_keystream(secret, nonce, text);
            serde_json::from_slice(text).ok()
        };
        open().ok_or(Problem::new(StatusCode::CONFLICT, "this form has been sent already"))
    }
}

impl From<StoredReply> for HttpResponse {
    fn from(StoredReply { status, headers, page }: StoredReply) -> Self {
        let mut response = Self::build(StatusCode::from_u16(status).unwrap_or(StatusCode::OK));
        for header in headers {
            response.append_header(header);
        }
        response.body(page)
    }
}

/// BLAKE3's keyed output of any length is a stream cipher.
fn apply_keystream(secret: &[u8; 32], nonce: &[u8; NONCE_BYTES], text: &mut [u8]) {
    let mut stream = vec![0; text.len()];
    blake3::Hasher::new_keyed(secret).update(nonce).finalize_xof().fill(&mut stream);
    text.iter_mut().zip(stream).for_each(|(byte, mask)| *byte ^= mask);
}
