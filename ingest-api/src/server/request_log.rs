//! A line for each request: a warning if the server failed it, and otherwise only for debugging.
//!
//! A line names the route's pattern. It never holds the path, the query, a header or a refusal's cause, any of which
//! may have a paste's key or a credential in it.

use std::num::NonZeroU32;
use std::sync::LazyLock;
use std::time::Duration;

use actix_web::dev::ServiceResponse;
use actix_web::http::header::HeaderValue;
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};

use crate::http::{Problem, key_in_path, method_name};

/// Warnings are rate-limited: an outage fails every request, and must not fill the disk as well.
const WARNINGS_A_SECOND: NonZeroU32 = NonZeroU32::new(20).expect("not zero");

static WARNINGS: LazyLock<DefaultDirectRateLimiter> =
    LazyLock::new(|| RateLimiter::direct(Quota::per_second(WARNINGS_A_SECOND)));

/// Sixteen hex digits that a client can quote to the operator.
pub fn new_request_id() -> HeaderValue {
    let bits: u64 = rand::random();
    let digits: [u8; 16] = std::array::from_fn(|digit| b"0123456789abcdef"[(bits >> (4 * digit) & 15) as usize]);
    HeaderValue::from_bytes(&digits).expect("hex digits fit in a header")
}

pub fn write(id: &HeaderValue, route: &str, reply: &ServiceResponse, took: Duration) {
    let (method, status) = (method_name(reply.request()), reply.status().as_u16());
    let request_id = id.as_bytes().escape_ascii();
    if reply.status().is_server_error() && WARNINGS.check().is_ok() {
        tracing::warn!(%request_id, method, route, status, ?took, cause = failure(reply), "a request failed");
    } else {
        tracing::debug!(%request_id, method, route, status, ?took, "a request was answered");
    }
}

fn failure(reply: &ServiceResponse) -> Option<String> {
    let Problem { cause, details, .. } = Problem::of(reply)?;
    let failure = details.as_ref().map_or_else(|| cause.to_string(), ToString::to_string);
    // A store's own error may name the object that it could not fetch.
    let link = key_in_path(reply.request()).ok();
    Some(link.map_or_else(|| failure.clone(), |link| failure.replace(link.as_str(), "KEY")))
}
