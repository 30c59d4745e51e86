//! `GET /raw/KEY`, the bytes as they came; and `GET /KEY`, the link that people share, whose page a browser gets.

use actix_web::body::BoxBody;
use actix_web::http::StatusCode;
use actix_web::http::header::{CACHE_CONTROL, CONTENT_TYPE, ETAG, HeaderValue, IF_NONE_MATCH, VARY};
use actix_web::web::Data;
use actix_web::{HttpRequest, HttpResponse};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use spillway_domain::paste::Paste;

use crate::http::{HttpResult, Problem, is_browser, key_and_extension};
use crate::pages;
use crate::read::{Reader, Reading};

/// How much of the checksum an ETag holds: 24 characters of Base64.
const TAG_BYTES: usize = 18;
const TEXT: HeaderValue = HeaderValue::from_static("text/plain; charset=utf-8");

/// Read a paste's bytes, which burns a burn paste
#[utoipa::path(get, path = "/raw/{key}", operation_id = "read_raw", tag = "plain", responses(
    (status = 200, description = "The bytes as they came", body = String),
    (status = 304, description = "`If-None-Match` holds their `ETag`"),
    (status = 409, description = "It is a burn paste, and a browser or a link preview is asked first"),
))]
pub async fn raw(reader: Data<Reader>, request: HttpRequest) -> HttpResult {
    let reading = reader.open(&request).await?;
    if reading.needs_confirmation() && is_browser(&request) {
        return Box::pin(pages::paste(&request, None)).await;
    }
    reply_with_bytes(reading, &request).await
}

async fn reply_with_bytes(reading: Reading<'_>, request: &HttpRequest) -> HttpResult {
    let paste = &reading.row.paste;
    // A burn paste has no ETag: HEAD burns nothing, so a checksum would let a client test guesses at the text.
    let tag = (!paste.burn).then(|| entity_tag(paste));

    // For a client that has the text none is fetched, and no read is counted.
    let is_held = tag.as_ref().is_some_and(|tag| client_has(request, tag));
    let body = if is_held { None } else { Some(reading.body().await?) };
    let cache_control = reading.cache_control();
    let mut reply = match body {
        Some(body) => {
            reading.complete().await?;
            let mut reply = HttpResponse::with_body(StatusCode::OK, BoxBody::new(body));
            reply.headers_mut().insert(CONTENT_TYPE, TEXT);
            reply
        }
        None => HttpResponse::new(StatusCode::NOT_MODIFIED),
    };
    if let Some(tag) = tag {
        reply.headers_mut().insert(ETAG, tag);
    }
    if let Some(rule) = cache_control {
        reply.headers_mut().insert(CACHE_CONTROL, rule);
    }
    Ok(reply)
}

fn entity_tag(paste: &Paste) -> HeaderValue {
    let mut quoted = [b'"'; TAG_BYTES / 3 * 4 + 2];
    BASE64_URL_SAFE_NO_PAD.encode_slice(&paste.checksum[..TAG_BYTES], &mut quoted[1..]).expect("there is room");
    HeaderValue::from_bytes(&quoted).expect("Base64 is fit for a header")
}

/// The comparison is the weak one, since a proxy that compresses a reply weakens its tag.
fn client_has(request: &HttpRequest, tag: &HeaderValue) -> bool {
    let lists = request.headers().get_all(IF_NONE_MATCH);
    let mut held = lists.flat_map(|list| list.as_bytes().split(|&byte| byte == b',')).map(<[u8]>::trim_ascii);
    held.any(|held| held == b"*" || held.strip_prefix(b"W/").unwrap_or(held) == tag.as_bytes())
}

/// Open a paste's link, which never burns it
#[utoipa::path(get, path = "/{key}", operation_id = "open_link", tag = "plain", responses(
    (status = 200, description = "The page for a browser, and the bytes for any other client",
        content((String = "text/plain"), (String = "text/html"))),
    (status = 304, description = "`If-None-Match` holds their `ETag`"),
    (status = 409, description = "It is a burn paste, which only `/raw/KEY` serves"),
))]
pub async fn link(reader: Data<Reader>, request: HttpRequest) -> HttpResult {
    let mut reply = if is_browser(&request) {
        // Boxed, so that a raw read does not carry the state of a page.
        Box::pin(pages::paste(&request, key_and_extension(&request).1)).await?
    } else {
        let reading = reader.open(&request).await?;
        // Chat programs fetch a link to preview it, and that must burn nothing.
        if reading.row.paste.burn {
            let raw_url = reader.links.of(&request).raw(reading.row.paste.link);
            return Err(Problem::new(StatusCode::CONFLICT, format!("this paste can be read only once, at {raw_url}")));
        }
        reply_with_bytes(reading, &request).await?
    };
    reply.headers_mut().append(VARY, HeaderValue::from_static("Accept"));
    Ok(reply)
}
