//! `GET /raw/KEY` and `/raw/KEY/NAME`, the bytes as they came; and `GET /KEY`, the link that people share, whose page a
//! browser gets.

use actix_web::body::BoxBody;
use actix_web::http::StatusCode;
use actix_web::http::header::{CONTENT_TYPE, HeaderValue, VARY};
use actix_web::web::Data;
use actix_web::{HttpRequest, HttpResponse};
use percent_encoding::percent_decode_str;
use spillway_domain::files::{File, image_type};

use crate::http::{HttpResult, Problem, RevisionQuery, file_reply, is_browser, key_and_extension, quote};
use crate::pages;
use crate::read::{Reader, Reading};

const TEXT: HeaderValue = HeaderValue::from_static("text/plain; charset=utf-8");
const JSON: HeaderValue = HeaderValue::from_static("application/json");

/// Read a paste's bytes, which burns a burn paste
#[utoipa::path(get, path = "/raw/{key}", operation_id = "read_raw", tag = "plain", params(RevisionQuery), responses(
    (status = 200, description = "The bytes as they came, or a zip of several files", content((String = "text/plain"), ("*/*"))),
    (status = 304, description = "`If-None-Match` holds their `ETag`"),
    (status = 409, description = "It is a burn paste, and a browser or a link preview is asked first"),
))]
pub async fn raw(reader: Data<Reader>, request: HttpRequest) -> HttpResult {
    let reading = reader.open(&request).await?;
    if reading.needs_confirmation() && is_browser(&request) {
        return Box::pin(pages::paste(&request, None)).await;
    }
    reading.reply_with(whole).await
}

/// Read one of a paste's files
#[utoipa::path(get, path = "/raw/{key}/{name}", operation_id = "read_file", tag = "plain",
    params(("name" = String, Path, description = "The file's name"), RevisionQuery),
    responses(
        (status = 200, description = "The bytes as they came", content((String = "text/plain"), ("*/*"))),
        (status = 304, description = "`If-None-Match` holds their `ETag`"),
        (status = 409, description = "It is a burn paste, whose files are read together"),
    ))]
pub async fn file(reader: Data<Reader>, request: HttpRequest) -> HttpResult {
    let name = percent_decode_str(request.path().rsplit('/').next().unwrap_or_default()).decode_utf8_lossy();
    let reading = reader.open(&request).await?;
    if reading.row.paste.burn {
        let raw_url = reader.links.of(&request).raw(reading.row.paste.link);
        let cause = format!("this paste can be read only once, so its files come together, at {raw_url}");
        return Err(Problem::new(StatusCode::CONFLICT, cause));
    }
    let unknown = || Problem::new(StatusCode::NOT_FOUND, format!("the paste has no file {}", quote(&name)));
    let file = match reading.manifest().await? {
        Some(manifest) => {
            let entry = manifest.files.iter().find(|file| file.name == name).ok_or_else(unknown)?.clone();
            return reading.reply_with(async |it| Ok(file_reply(it.file(&manifest, &entry).await?))).await;
        }
        None => reading.as_one_file().await?,
    };
    let is_named = |file: &File| file.name == name || reading.row.paste.title.as_deref() == Some(&name);
    let file = Some(file).filter(is_named).ok_or_else(unknown)?;
    reading.reply_with(async |_| Ok(file_reply(file))).await
}

async fn whole(reading: &Reading<'_>) -> HttpResult {
    let paste = &reading.row.paste;
    if paste.files_size.is_some() && !paste.is_encrypted {
        // Boxed, so that a plain read does not carry its state.
        return Box::pin(reading.as_one_file()).await.map(file_reply);
    }
    let body = reading.body().await?;
    let media_type = if paste.is_encrypted { JSON } else { image_type(&body).map_or(TEXT, HeaderValue::from_static) };
    let mut reply = HttpResponse::with_body(StatusCode::OK, BoxBody::new(body));
    reply.headers_mut().insert(CONTENT_TYPE, media_type);
    Ok(reply)
}

/// Open a paste's link, which never burns it
#[utoipa::path(get, path = "/{key}", operation_id = "open_link", tag = "plain", params(RevisionQuery), responses(
    (status = 200, description = "The page for a browser, and the bytes for any other client",
        content((String = "text/plain"), (String = "text/html"), ("*/*"))),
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
        reading.reply_with(whole).await?
    };
    reply.headers_mut().append(VARY, HeaderValue::from_static("Accept"));
    Ok(reply)
}
