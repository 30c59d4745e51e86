//! A form, multipart or URL-encoded. Its values stay bytes, since a paste need not be UTF-8.

use std::convert::Infallible;

use actix_web::HttpRequest;
use actix_web::http::header::CONTENT_TYPE;
use bytes::Bytes;
use multer::Multipart;
use percent_encoding::percent_decode;
use spillway_domain::files::File;

use super::{Body, BodyLimit, RequestBody};
use crate::backpressure::Reservation;
use crate::http::{HttpResult, Problem, quote};

/// The page that edits a paste sends two for each of its files, one for each new file, and a few more.
const MAX_PARTS: usize = 80;

pub struct Form {
    pub parts: Vec<Part>,
    /// The memory budget that the parts take.
    pub reservation: Reservation,
}

pub struct Part {
    pub name: String,
    pub file_name: Option<String>,
    pub content: Bytes,
}

impl From<Part> for File {
    fn from(Part { file_name, content, .. }: Part) -> Self {
        Self { name: file_name.unwrap_or_default(), bytes: content }
    }
}

impl Form {
    /// A body that is not labelled as multipart is read as URL-encoded.
    pub async fn receive(body: RequestBody, limit: BodyLimit) -> HttpResult<Self> {
        let boundary = is_multipart(&body.request).then(|| multer::parse_boundary(content_type(&body.request)));
        let boundary = boundary.transpose().map_err(broken)?;
        let Body { mut bytes, mut reservation } = body.receive(limit).await?;
        // The parts are a second copy of the body, so they need memory too.
        reservation.grow(bytes.len())?;
        let Some(boundary) = boundary else { return Ok(Self { parts: url_encoded(&bytes)?, reservation }) };
        if bytes.starts_with(format!("--{boundary}\n").as_bytes()) {
            bytes = framed_with_crlf(&bytes, &boundary);
        }
        Ok(Self { parts: multipart(bytes, boundary).await?, reservation })
    }

    /// A field as text, which is empty if it was not sent.
    pub fn text(&self, name: &str) -> String {
        let part = self.parts.iter().find(|part| part.name == name);
        part.map(|part| String::from_utf8_lossy(&part.content).into_owned()).unwrap_or_default()
    }

    pub fn has(&self, name: &str) -> bool {
        self.parts.iter().any(|part| part.name == name)
    }

    /// Removes the part of that name, which must not occur twice.
    pub fn take(&mut self, name: &str) -> HttpResult<Option<Bytes>> {
        let mut named = self.parts.extract_if(.., |part| part.name == name);
        match (named.next(), named.next()) {
            (part, None) => Ok(part.map(|part| part.content)),
            _ => Err(Problem::invalid(format!("the field `{name}` is given twice"))),
        }
    }

    /// Refuses any field that the handler did not take, so that a client's mistake is not silently ignored.
    pub fn refuse_the_rest(&self) -> HttpResult<()> {
        self.parts.first().map_or(Ok(()), |part| Err(Problem::invalid(format!("unknown field {}", quote(&part.name)))))
    }
}

pub fn is_multipart(request: &HttpRequest) -> bool {
    content_type(request).split(';').next().unwrap_or_default().trim().eq_ignore_ascii_case("multipart/form-data")
}

fn content_type(request: &HttpRequest) -> &str {
    request.headers().get(CONTENT_TYPE).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

fn url_encoded(form: &[u8]) -> HttpResult<Vec<Part>> {
    let decode = |encoded: Option<&[u8]>| {
        let spaced = encoded.unwrap_or_default().iter().map(|&byte| if byte == b'+' { b' ' } else { byte });
        percent_decode(&spaced.collect::<Vec<_>>()).collect::<Bytes>()
    };
    let pairs = form.split(|&byte| byte == b'&').filter(|pair| !pair.is_empty());
    let parts = pairs.enumerate().map(|(index, pair)| {
        check_count(index)?;
        let mut halves = pair.splitn(2, |&byte| byte == b'=');
        let name = String::from_utf8_lossy(&decode(halves.next())).into_owned();
        Ok(Part { name, file_name: None, content: decode(halves.next()) })
    });
    parts.collect()
}

async fn multipart(form: Bytes, boundary: String) -> HttpResult<Vec<Part>> {
    let mut form = Multipart::new(futures::stream::iter([Ok::<_, Infallible>(form)]), boundary);
    let mut parts = Vec::new();
    while let Some(field) = form.next_field().await.map_err(broken)? {
        check_count(field.index())?;
        let name = field.name().unwrap_or_default().to_owned();
        let file_name = field.file_name().map(str::to_owned);
        let content = field.bytes().await.map_err(broken)?;
        // A browser sends an empty part with an empty file name for a file input in which nothing was chosen.
        if !(file_name.as_deref() == Some("") && content.is_empty()) {
            parts.push(Part { name, file_name, content });
        }
    }
    Ok(parts)
}

/// Converts the bare LFs in wgetpaste's multipart framing to CRLF, and leaves each part's content alone.
fn framed_with_crlf(form: &[u8], boundary: &str) -> Bytes {
    let delimiter = format!("--{boundary}");
    let mut mended = Vec::with_capacity(form.len());
    let mut in_head = false;
    for line in form.split_inclusive(|&byte| byte == b'\n') {
        if !in_head && line.starts_with(delimiter.as_bytes()) {
            in_head = true;
            // The line end before a delimiter belongs to the delimiter.
            if mended.pop().is_some() {
                mended.extend_from_slice(b"\r\n");
            }
        }
        if in_head {
            let text = line.trim_ascii_end();
            mended.extend(text.iter().chain(b"\r\n"));
            in_head = !text.is_empty();
        } else {
            mended.extend_from_slice(line);
        }
    }
    mended.into()
}

fn check_count(index: usize) -> HttpResult<()> {
    if index < MAX_PARTS { Ok(()) } else { Err(Problem::invalid(format!("a form has at most {MAX_PARTS} parts"))) }
}

fn broken(error: multer::Error) -> Problem {
    Problem::invalid(format!("the multipart form is broken: {error}"))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(17), ..ProptestConfig::default() })]

        #[test]
        fn any_bytes_survive_url_encoding(bytes: Vec<u8>) {
            let encoded: String = url::form_urlencoded::byte_serialize(&bytes).collect();
            let parts = url_encoded(format!("a=1&text={encoded}").as_bytes()).unwrap();
            prop_assert_eq!((&*parts[1].name, &parts[1].content[..]), ("text", &bytes[..]));
        }
    }
}
