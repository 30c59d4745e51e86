//! A line for each request: a warning if the server failed it, and otherwise only for debugging.
//!
//! A line names the route's pattern. It never holds the path, the query, a header or a refusal's cause, any of which
//! may have a paste's key or a credential in it.

use std::fmt;
use std::num::NonZeroU32;
use std::sync::LazyLock;
use std::time::Duration;

use actix_web::dev::ServiceResponse;
use actix_web::http::header::HeaderValue;
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};

use super::meter::method_name;
use crate::problem::Problem;
use crate::read::key_in_path;

/// An outage fails every request, and must not fill the disk as well.
const WARNINGS_A_SECOND: NonZeroU32 = NonZeroU32::new(20).expect("not zero");

static WARNINGS: LazyLock<DefaultDirectRateLimiter> =
    LazyLock::new(|| RateLimiter::direct(Quota::per_second(WARNINGS_A_SECOND)));

/// Sixteen hex digits that a client can quote to the operator.
#[derive(Clone, Copy)]
pub struct RequestId([u8; 16]);

impl RequestId {
    pub fn random() -> Self {
        let bits: u64 = rand::random();
        Self(std::array::from_fn(|place| b"0123456789abcdef"[(bits >> (4 * place) & 15) as usize]))
    }
}

impl fmt::Display for RequestId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&String::from_utf8_lossy(&self.0))
    }
}

impl From<RequestId> for HeaderValue {
    fn from(id: RequestId) -> Self {
        Self::from_bytes(&id.0).expect("hex digits fit in a header")
    }
}

pub fn write(request_id: RequestId, route: &str, reply: &ServiceResponse, took: Duration) {
    let (method, status) = (method_name(reply.request()), reply.status().as_u16());
    if reply.status().is_server_error() && WARNINGS.check().is_ok() {
        tracing::warn!(%request_id, method, route, status, ?took, cause = failure(reply), "a request failed");
    } else {
        tracing::debug!(%request_id, method, route, status, ?took, "a request was answered");
    }
}

fn failure(reply: &ServiceResponse) -> Option<String> {
    let Problem { cause, details, .. } = Problem::of(reply)?;
    let failure = details.as_deref().unwrap_or(cause);
    // A store's own error may name the object that it could not fetch.
    let link = key_in_path(reply.request()).ok();
    Some(link.map_or_else(|| failure.to_owned(), |link| failure.replace(link.as_str(), "KEY")))
}
