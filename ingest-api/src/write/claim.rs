//! `Idempotency-Key`: the first upload to claim one gives the reply to every repeat.
//!
//! A claim outlives its paste's erasure, so it holds only keyed hashes of who sent what.

use std::time::Duration;

use actix_web::HttpRequest;
use actix_web::http::StatusCode;
use serde::{Deserialize, Serialize};
use spillway_domain::paste::LinkKey;
use spillway_domain::stores::documents::Documents;
use spillway_domain::stores::index::Collection;
use spillway_domain::time::Expiry;
use spillway_domain::{StoreResult, Stores, UserName, to_json};

use super::Receipt;
use super::options::Options;
use crate::problem::Problem;
use crate::{callers, idempotency};

const CLAIMS: Documents<StoredClaim> = Documents::new(Collection::Claims, "");
const KEPT_FOR: Duration = Duration::from_secs(24 * 60 * 60);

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
    pub fn of(stores: &'a Stores, request: &HttpRequest, user: Option<&UserName>) -> Result<Option<Self>, Problem> {
        let Some(key) = idempotency::key(request)? else { return Ok(None) };
        let address = callers::address(request).filter(|_| user.is_none());
        let name = keyed_hash(stores, "spillway claim name v1", &(user, address), key);
        Ok(Some(Self { stores, name }))
    }

    /// Of what was asked for and not of how: a client picks a new multipart boundary for each try.
    pub fn digest(&self, options: &Options, text: &[u8]) -> String {
        let Options { expires, title, syntax, visibility, burn, .. } = options;
        let expires = expires.map(|expiry| match expiry {
            Expiry::After(lifetime) => lifetime.to_string(),
            Expiry::At(moment) => moment.to_string(),
        });
        keyed_hash(self.stores, "spillway claim digest v1", &(expires, title, syntax, visibility, burn), text)
    }

    pub async fn look(&self) -> StoreResult<Option<StoredClaim>> {
        CLAIMS.named(&self.name).get(&*self.stores.index).await
    }

    /// Returns the claim that stands, ours or a rival's.
    pub async fn stake(&self, digest: &str, receipt: Receipt) -> StoreResult<StoredClaim> {
        let ours = StoredClaim { digest: digest.to_owned(), receipt };
        CLAIMS.named(&self.name).get_or_create(&*self.stores.index, ours, Some(KEPT_FOR)).await
    }
}

impl StoredClaim {
    pub fn names(&self, key: LinkKey) -> bool {
        self.receipt.key == key
    }

    pub fn receipt_for(&self, digest: &str) -> Result<Receipt, Problem> {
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
