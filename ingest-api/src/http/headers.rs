//! What a request's headers say: its idempotency key, and whether it comes from a browser or is a prefetch.

use actix_web::HttpRequest;
use actix_web::http::header::ACCEPT;

use super::Problem;
use super::problem::HttpResult;

const MAX_KEY_BYTES: usize = 255;
/// Each of these headers says that the browser is fetching ahead, or for a preview.
const PREFETCH_HEADERS: [&str; 4] = ["sec-purpose", "purpose", "x-purpose", "x-moz"];

pub fn idempotency_key(request: &HttpRequest) -> HttpResult<Option<&[u8]>> {
    let Some(key) = request.headers().get("idempotency-key") else { return Ok(None) };
    if !(1..=MAX_KEY_BYTES).contains(&key.len()) {
        return Err(Problem::invalid(format!("an Idempotency-Key is 1 to {MAX_KEY_BYTES} bytes")));
    }
    Ok(Some(key.as_bytes()))
}

pub fn is_browser(request: &HttpRequest) -> bool {
    let names_html = |accept: &str| accept.to_ascii_lowercase().contains("text/html");
    request.headers().get_all(ACCEPT).any(|accept| accept.to_str().is_ok_and(names_html))
}

pub fn is_prefetch(request: &HttpRequest) -> bool {
    PREFETCH_HEADERS.iter().any(|name| request.headers().contains_key(*name))
}
