//! A `text/plain` body of log lines.

use actix_web::http::StatusCode;
use actix_web::{HttpMessage, HttpRequest};
use encoding_rs::{Encoding, UTF_8};

use super::items;
use crate::http::{HttpResult, Problem, quote};

/// The body's charset, if it is plain text.
pub fn charset(request: &HttpRequest) -> HttpResult<Option<&'static Encoding>> {
    let Some(media) = request.mime_type().ok().flatten().filter(|media| media.essence_str() == "text/plain") else {
        return Ok(None);
    };
    let Some(label) = media.get_param("charset") else { return Ok(Some(UTF_8)) };
    let unknown =
        || Problem::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, format!("unknown charset {}", quote(label.as_str())));
    Encoding::for_label_no_replacement(label.as_str().as_bytes()).map(Some).ok_or_else(unknown)
}

/// Whether the text is JSON all the same, since `fetch()` and others call every string `text/plain`: objects
/// throughout, or one array that begins with an object.
pub fn is_json(text: &str) -> bool {
    let (is_bracketed, mut has_object) = (text.trim_start().starts_with('['), false);
    let check = |item: items::Item| {
        let fits = item.is_object() || (is_bracketed && has_object);
        has_object = true;
        fits.then_some(()).ok_or(Problem::invalid("not an object"))
    };
    items::for_each(text.as_bytes(), check).is_ok() && has_object
}
