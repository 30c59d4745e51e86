//! The key, the extension and the revision in a paste's URL.

use actix_web::HttpRequest;
use spillway_domain::paste::{self, LinkKey};

use super::Problem;
use super::problem::HttpResult;

const MAX_EXTENSION_CHARS: usize = 10;

/// A malformed key gets the same 404 as an unknown one.
pub fn key_in_path(request: &HttpRequest) -> HttpResult<LinkKey> {
    key_and_extension(request).0.parse().map_err(|_| Problem::no_paste())
}

/// `?revision=N`. A malformed one is refused, or a delete would take the whole paste.
pub fn revision_in_query(request: &HttpRequest) -> HttpResult<Option<u32>> {
    let pairs = url::form_urlencoded::parse(request.query_string().as_bytes());
    let mut numbers = pairs.filter(|(name, _)| name == "revision").map(|(_, number)| number.parse().ok());
    match (numbers.next(), numbers.next()) {
        (None, _) => Ok(None),
        (Some(Some(number @ paste::FIRST_REVISION..)), None) => Ok(Some(number)),
        _ => Err(Problem::invalid("`revision` is one number, from 1")),
    }
}

pub fn query_parameter(request: &HttpRequest, name: &str) -> Option<String> {
    let mut pairs = url::form_urlencoded::parse(request.query_string().as_bytes());
    pairs.find(|(found, _)| found == name).map(|(_, value)| value.into_owned())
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

/// Describes what [`revision_in_query`] reads.
#[derive(utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
#[expect(dead_code, reason = "it is only a description")]
pub struct RevisionQuery {
    /// Which revision, from 1.
    #[param(minimum = 1, maximum = 4_294_967_295_u32, nullable = false)]
    revision: Option<u32>,
}
