//! `GET /KEY`: the link that people share. A browser gets the page, and any other client the bytes.

use actix_web::http::StatusCode;
use actix_web::http::header::{HeaderValue, VARY};
use actix_web::web::Data;
use actix_web::{HttpRequest, HttpResponse};

use super::raw;
use crate::node::Node;
use crate::pages;
use crate::problem::Problem;
use crate::read::{Reading, key_and_extension};

/// Open a paste's link, which never burns it
#[utoipa::path(get, path = "/{key}", operation_id = "open_link", tag = "plain", responses(
    (status = 200, description = "The page for a browser, and the bytes for any other client",
        content((String = "text/plain"), (String = "text/html"))),
    (status = 304, description = "`If-None-Match` holds their `ETag`"),
    (status = 409, description = "It is a burn paste, which only `/raw/KEY` serves"),
))]
pub async fn get(node: Data<Node>, request: HttpRequest) -> Result<HttpResponse, Problem> {
    let mut reply = if pages::is_browser(&request) {
        // Boxed, so that a raw read does not carry the state of a page.
        Box::pin(pages::paste(&node, &request, key_and_extension(&request).1)).await?
    } else {
        bytes(&node, &request).await?
    };
    reply.headers_mut().append(VARY, HeaderValue::from_static("Accept"));
    Ok(reply)
}

async fn bytes(node: &Node, request: &HttpRequest) -> Result<HttpResponse, Problem> {
    let reading = Reading::open(node, request).await?;
    // Chat programs fetch a link to preview it, and that must burn nothing.
    if reading.row.paste.burn {
        let raw_url = node.links.of(request).raw(reading.row.paste.link);
        return Err(Problem::new(StatusCode::CONFLICT, format!("this paste can be read only once, at {raw_url}")));
    }
    raw::reply(reading, request).await
}
