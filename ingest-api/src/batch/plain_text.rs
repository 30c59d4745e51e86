//! A `text/plain` body of log lines.

use actix_web::http::StatusCode;
use actix_web::{HttpMessage, HttpRequest};
use encoding_rs::{Encoding, UTF_8};

use super::items;
use crate::problem::{Problem, quote};

/// The body's charset, if it is plain text.
pub fn charset(request: &HttpRequest) -> Result<Option<&'static Encoding>, Problem> {
    let Some(media) = request.mime_type().ok().flatten().filter(|media| media.essence_str() == "text/plain") else {
        return Ok(None);
    };
    let Some(label) = media.get_param("charset") else { return Ok(Some(UTF_8)) };
    let unknown =
        || Problem::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, format!("unknown charset {}", quote(label.as_str())));
    Encoding::for_label_no_replacement(label.as_str().as_bytes()).map(Some).ok_or_else(unknown)
}

/// Whether it is JSON objects all the same, in any layout: `fetch()` and others call every string `text/plain`.
pub fn is_json(text: &str) -> bool {
    let require_object = |item: items::Item| item.is_object().then_some(()).ok_or(Problem::invalid("not an object"));
    items::for_each(text.as_bytes(), require_object).is_ok()
}
