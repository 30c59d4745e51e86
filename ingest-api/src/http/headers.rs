//! What a request's headers say: its keys and conditions, and whether it comes from a browser or is a prefetch.

use actix_web::HttpRequest;
use actix_web::http::header::{ACCEPT, HeaderName, HeaderValue};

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

pub fn paste_token(request: &HttpRequest) -> Option<&str> {
    request.headers().get("x-token").map(|token| token.to_str().unwrap_or_default())
}

/// Whether `If-Match` or `If-None-Match` has this tag. The comparison is the weak one, since a proxy that compresses a
/// reply weakens its tag.
pub fn lists_tag(request: &HttpRequest, condition: HeaderName, tag: &HeaderValue) -> bool {
    let lists = request.headers().get_all(condition);
    let mut listed = lists.flat_map(|list| list.as_bytes().split(|&byte| byte == b',')).map(<[u8]>::trim_ascii);
    listed.any(|it| it == b"*" || it.strip_prefix(b"W/").unwrap_or(it) == tag.as_bytes())
}

pub fn is_browser(request: &HttpRequest) -> bool {
    let names_html = |accept: &str| accept.to_ascii_lowercase().contains("text/html");
    request.headers().get_all(ACCEPT).any(|accept| accept.to_str().is_ok_and(names_html))
}

pub fn is_prefetch(request: &HttpRequest) -> bool {
    PREFETCH_HEADERS.iter().any(|name| request.headers().contains_key(*name))
}
