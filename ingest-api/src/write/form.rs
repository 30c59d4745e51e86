//! A multipart form: the paste is the file part, or else the one part that is not an option.

use std::convert::Infallible;

use actix_web::HttpRequest;
use actix_web::http::header::CONTENT_TYPE;
use bytes::Bytes;
use multer::Multipart;

use super::options::{self, Options};
use super::{ENVELOPE_BYTES, PASTE_LIMIT};
use crate::body::{Body, Limit};
use crate::problem::{Problem, quote};

pub const LIMIT: Limit = Limit { bytes: PASTE_LIMIT.bytes + ENVELOPE_BYTES, ..PASTE_LIMIT };
const MAX_PARTS: usize = 32;

struct Part {
    name: String,
    is_file: bool,
    content: Bytes,
}

/// `None` if the request is no form.
pub fn boundary(request: &HttpRequest) -> Result<Option<String>, Problem> {
    let content_type = request.headers().get(CONTENT_TYPE).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let essence = content_type.split(';').next().unwrap_or_default().trim();
    if !essence.eq_ignore_ascii_case("multipart/form-data") {
        return Ok(None);
    }
    multer::parse_boundary(content_type).map(Some).map_err(broken)
}

/// Returns the paste, and adds the other parts to `options`.
pub async fn read(mut form: Body, boundary: String, options: &mut Options) -> Result<Body, Problem> {
    // The parser works on a copy.
    form.reservation.grow(form.bytes.len())?;
    let mut candidates = Vec::new();
    for part in parts(form.bytes, boundary).await? {
        if !part.is_file && options::NAMES.contains(&part.name.as_str()) {
            options.set(&part.name, &part.content)?;
        } else {
            candidates.push(part);
        }
    }
    candidates.sort_by_key(|part| !part.is_file);
    match candidates.as_slice() {
        [paste] => Ok(Body { bytes: paste.content.clone(), reservation: form.reservation }),
        [] => Err(Problem::invalid("the form holds no paste: send it as a file part")),
        [_, second, ..] if second.is_file => Err(Problem::invalid("the form holds several files: a paste is one")),
        [file, stray, ..] if file.is_file => Err(options::unknown(&stray.name)),
        several => {
            let names: Vec<_> = several.iter().map(|part| quote(&part.name)).collect();
            let names = names.join(", ");
            Err(Problem::invalid(format!("of the parts {names}, one is the paste and the rest are unknown options")))
        }
    }
}

async fn parts(form: Bytes, boundary: String) -> Result<Vec<Part>, Problem> {
    let mut form = Multipart::new(futures::stream::iter([Ok::<_, Infallible>(form)]), boundary);
    let mut parts = Vec::new();
    while let Some(field) = form.next_field().await.map_err(broken)? {
        if field.index() == MAX_PARTS {
            return Err(Problem::invalid(format!("a form has at most {MAX_PARTS} parts")));
        }
        let name = field.name().unwrap_or_default().to_owned();
        let (is_file, is_nameless_file) = (field.file_name().is_some(), field.file_name() == Some(""));
        let content = field.bytes().await.map_err(broken)?;
        // That is what a browser sends for a file input in which nothing was chosen.
        if !(is_nameless_file && content.is_empty()) {
            parts.push(Part { name, is_file, content });
        }
    }
    Ok(parts)
}

fn broken(error: multer::Error) -> Problem {
    Problem::invalid(format!("the multipart form is broken: {error}"))
}
