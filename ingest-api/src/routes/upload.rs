//! `POST /` and `PUT /NAME`: a multipart form, or else raw bytes whatever their content type.

use actix_web::http::StatusCode;
use actix_web::http::header::{ContentType, LOCATION};
use actix_web::web::Data;
use actix_web::{HttpRequest, HttpResponse, HttpResponseBuilder};
use percent_encoding::percent_decode_str;

use crate::body::RequestBody;
use crate::http::{HttpResult, Urls};
use crate::write::{Receipt, Uploader};

/// Upload raw bytes or a multipart form
#[utoipa::path(post, path = "/", operation_id = "upload", tag = "plain",
    params(
        ("expires" = Option<String>, Query, example = "1h"),
        ("title" = Option<String>, Query),
        ("syntax" = Option<String>, Query),
        ("visibility" = Option<String>, Query, pattern = "^(public|unlisted|private)$"),
        ("burn" = Option<bool>, Query),
    ),
    request_body(content = String, content_type = "text/plain"),
    responses((status = 201, description = "The URL and a newline", body = String,
        headers(("X-Token" = String, description = "Edits and deletes the paste")))),
)]
pub async fn create(uploader: Data<Uploader>, urls: Urls, request: HttpRequest, body: RequestBody) -> HttpResult {
    let mut upload = uploader.begin(&request).await?;
    let received = match request.path() {
        "/" => upload.receive(body).await?,
        path => upload.receive_named(body, percent_decode_str(path).decode_utf8_lossy().into()).await?,
    };
    let receipt = upload.store(received).await?;
    let url = urls.paste(receipt.key);
    Ok(acknowledge(&uploader, StatusCode::CREATED, receipt)
        .insert_header(ContentType::plaintext())
        .insert_header((LOCATION, url.as_str()))
        .body(url + "\n"))
}

/// The head of a reply whose body has no place for the token and the expiry. The names are 0x0's.
pub fn acknowledge(uploader: &Uploader, status: StatusCode, receipt: Receipt) -> HttpResponseBuilder {
    let mut head = HttpResponse::build(status);
    head.insert_header(("x-token", uploader.token(&receipt)));
    if let Some(expiry) = receipt.expires_at {
        head.insert_header(("x-expires", expiry.as_millisecond()));
    }
    head
}
