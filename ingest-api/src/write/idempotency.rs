//! `Idempotency-Key`: every repeat of an upload gets the reply of the first upload that claimed the key.
//!
//! A claim outlives its paste's erasure, so it holds only keyed hashes of who sent what.

use std::time::Duration;

use actix_web::HttpRequest;
use actix_web::http::StatusCode;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use spillway_domain::paste::{LinkKey, PasteId, TokenRights, checksum};
use spillway_domain::stores::documents::Documents;
use spillway_domain::stores::index::{Collection, PasteRow};
use spillway_domain::time::Expiry;
use spillway_domain::{StoreResult, Stores, UserName, to_json};

use super::content::Content;
use super::options::UploadOptions;
use crate::http::{HttpResult, Problem, client_address, idempotency_key};

const CLAIMS: Documents<StoredClaim> = Documents::new(Collection::Claims, "");
const CLAIM_TTL: Duration = Duration::from_secs(24 * 60 * 60);

/// The facts from which an upload's reply is built. Claims store them.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Receipt {
    pub key: LinkKey,
    pub paste_id: PasteId,
    pub expires_at: Option<Timestamp>,
    /// A repeat gets the token that the first upload got, even from an earlier release.
    #[serde(default)]
    pub rights: TokenRights,
}

impl From<&PasteRow> for Receipt {
    fn from(PasteRow { paste, .. }: &PasteRow) -> Self {
        Self { key: paste.link, paste_id: paste.id, expires_at: paste.expires_at, rights: TokenRights::EditAndDelete }
    }
}

/// One sender's use of one `Idempotency-Key`.
pub struct Claim<'a> {
    stores: &'a Stores,
    name: String,
}

#[derive(Serialize, Deserialize)]
pub struct StoredClaim {
    digest: String,
    receipt: Receipt,
}

impl<'a> Claim<'a> {
    pub fn of(stores: &'a Stores, request: &HttpRequest, user: Option<&UserName>) -> HttpResult<Option<Self>> {
        let Some(key) = idempotency_key(request)? else { return Ok(None) };
        let address = client_address(request).filter(|_| user.is_none());
        let name = keyed_hash(stores, "spillway claim name v1", &(user, address), key);
        Ok(Some(Self { stores, name }))
    }

    /// A hash of the options and the content, not of the raw body: a client picks a new multipart boundary for each try.
    pub fn digest(&self, options: &UploadOptions, content: &Content) -> String {
        let UploadOptions { expires, title, syntax, visibility, burn, .. } = options;
        let expires = expires.map(|expiry| match expiry {
            Expiry::After(lifetime) => lifetime.to_string(),
            Expiry::At(at) => at.to_string(),
        });
        let options = (expires, title, syntax, visibility, burn);
        match content {
            Content::Text(text) => keyed_hash(self.stores, "spillway claim digest v1", &options, text),
            Content::Encrypted(json) => keyed_hash(self.stores, "spillway encrypted digest v1", &options, json),
            Content::Files(files) => {
                let files: Vec<_> = files.iter().map(|file| (&file.name, checksum(&file.bytes))).collect();
                keyed_hash(self.stores, "spillway files digest v1", &(options, files), b"")
            }
        }
    }

    pub async fn get(&self) -> StoreResult<Option<StoredClaim>> {
        CLAIMS.named(&self.name).get(&*self.stores.index).await
    }

    /// Returns the first claim, which may be another request's.
    pub async fn get_or_create(&self, digest: &str, receipt: Receipt) -> StoreResult<StoredClaim> {
        let ours = StoredClaim { digest: digest.to_owned(), receipt };
        CLAIMS.named(&self.name).get_or_create(&*self.stores.index, ours, Some(CLAIM_TTL)).await
    }
}

impl StoredClaim {
    pub fn is_for(&self, key: LinkKey) -> bool {
        self.receipt.key == key
    }

    pub fn receipt_for(&self, digest: &str) -> HttpResult<Receipt> {
        if self.digest != digest {
            let cause = "this Idempotency-Key was used for a different paste, or with different options";
            return Err(Problem::new(StatusCode::UNPROCESSABLE_ENTITY, cause));
        }
        Ok(self.receipt)
    }
}

/// `head` is hashed as JSON, which shows where it ends, so no two inputs run together.
fn keyed_hash(stores: &Stores, purpose: &str, head: &impl Serialize, tail: &[u8]) -> String {
    let mut hasher = blake3::Hasher::new_keyed(&stores.install.derive_key(purpose));
    hasher.update(to_json(head).as_bytes()).update(tail).finalize().to_string()
}
