//! A reply that is someone's file. No name and no content gets it a type that a browser would run.

use actix_web::HttpResponse;
use actix_web::http::header::{CONTENT_DISPOSITION, CONTENT_SECURITY_POLICY};
use spillway_domain::files::{File, image_type};

use super::links::path_segment;

const BYTES: &str = "application/octet-stream";
/// A second guard, in case a browser should take a file for a document all the same.
const POLICY: &str = "default-src 'none'; img-src 'self'; style-src 'unsafe-inline'; sandbox allow-downloads";

/// A browser shows an image or a text, and saves anything else.
pub fn file_reply(file: File) -> HttpResponse {
    match image_type(&file.bytes) {
        Some(media_type) => reply(file, "inline", media_type),
        None if !file.bytes.contains(&0) => reply(file, "inline", "text/plain; charset=utf-8"),
        None => download_reply(file),
    }
}

pub fn download_reply(file: File) -> HttpResponse {
    let is_zip = file.name.ends_with(".zip") && file.bytes.starts_with(b"PK");
    reply(file, "attachment", if is_zip { "application/zip" } else { BYTES })
}

fn reply(File { name, bytes }: File, disposition: &str, media_type: &'static str) -> HttpResponse {
    HttpResponse::Ok()
        .content_type(media_type)
        .insert_header((CONTENT_DISPOSITION, format!("{disposition}; filename*=UTF-8''{}", path_segment(&name))))
        .insert_header((CONTENT_SECURITY_POLICY, POLICY))
        .body(bytes)
}
