//! A paste as a file to save, and its link as a QR code.

use actix_web::http::header::CONTENT_DISPOSITION;
use actix_web::web::Data;
use actix_web::{HttpRequest, HttpResponse};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use qrcode::QrCode;
use qrcode::render::svg;
use spillway_domain::paste::Paste;

use super::file_name;
use crate::http::{HttpResult, Problem, Urls, key_in_path};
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

/// The QR code depends only on the key, so it does not reveal whether the paste exists.
pub async fn qr_code(urls: Urls, request: HttpRequest) -> HttpResult {
    let code = QrCode::new(urls.paste(key_in_path(&request)?));
    let code = code.map_err(|error| Problem::invalid(format!("this link does not fit a QR code: {error}")))?;
    Ok(HttpResponse::Ok().content_type("image/svg+xml").body(code.render::<svg::Color<'_>>().build()))
}
