//! A paste as a file to save.

use actix_web::http::header::CONTENT_DISPOSITION;
use actix_web::web::Data;
use actix_web::{HttpRequest, HttpResponse};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use spillway_domain::paste::Paste;

use super::file_name;
use crate::http::HttpResult;
use crate::pages::Page;
use crate::read::Reader;

const ESCAPED_IN_A_NAME: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_');

pub fn download_name(paste: &Paste) -> String {
    file_name(paste).map_or_else(|| format!("{}.txt", paste.link), str::to_owned)
}

pub async fn download(reader: Data<Reader>, request: HttpRequest) -> HttpResult {
    let reading = reader.open(&request).await?;
    let paste = &reading.row.paste;
    if paste.burn {
        return Ok(Page::reopen(&request).redirect(format_args!("/{}", paste.link)).finish());
    }
    let disposition =
        format!("attachment; filename*=UTF-8''{}", utf8_percent_encode(&download_name(paste), ESCAPED_IN_A_NAME));
    let body = reading.body().await?;
    reading.complete().await?;
    Ok(HttpResponse::Ok()
        .content_type("application/octet-stream")
        .insert_header((CONTENT_DISPOSITION, disposition))
        .body(body))
}
