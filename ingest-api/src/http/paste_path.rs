//! The key and the extension in a paste's URL.

use actix_web::HttpRequest;
use spillway_domain::paste::{self, LinkKey};

use super::Problem;
use super::problem::HttpResult;

const MAX_EXTENSION_CHARS: usize = 10;

/// A malformed key gets the same 404 as an unknown one.
pub fn key_in_path(request: &HttpRequest) -> HttpResult<LinkKey> {
    key_and_extension(request).0.parse().map_err(|_| Problem::no_paste())
}

/// `KEY.rs` is the same paste as `KEY`: an extension only tells a page how to highlight it.
pub fn key_and_extension(request: &HttpRequest) -> (&str, Option<&str>) {
    let name = request.match_info().get("key").unwrap_or_default();
    (name.split_once('.').map_or(name, |(key, _)| key), extension(name))
}

/// What follows the last dot, if it could name a language.
pub fn extension(name: &str) -> Option<&str> {
    let (_, ending) = name.rsplit_once('.')?;
    let has_letter = ending.bytes().any(|byte| byte.is_ascii_alphabetic());
    (has_letter && ending.len() <= MAX_EXTENSION_CHARS && paste::check_syntax(ending).is_ok()).then_some(ending)
}
