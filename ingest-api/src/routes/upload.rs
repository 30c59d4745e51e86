//! `POST /` and `PUT /NAME`: a multipart form, or else raw bytes whatever their content type.

use actix_web::http::header::{ContentType, LOCATION};
use actix_web::web::{Data, Payload};
use actix_web::{HttpRequest, HttpResponse};

use crate::body;
use crate::node::Node;
use crate::problem::Problem;
use crate::write::{PASTE_LIMIT, Upload, form};

pub async fn create(node: Data<Node>, request: HttpRequest, payload: Payload) -> Result<HttpResponse, Problem> {
    let mut upload = Upload::begin(&node, &request).await?;
    let text = match form::boundary(&request)? {
        Some(boundary) => {
            let form = body::receive(&node, &request, payload, form::LIMIT).await?;
            form::read(form, boundary, &mut upload.options).await?
        }
        None => body::receive(&node, &request, payload, PASTE_LIMIT).await?,
    };
    let key = upload.store(text).await?.key;
    let url = node.links.paste(key);
    Ok(HttpResponse::Created()
        .insert_header(ContentType::plaintext())
        .insert_header((LOCATION, url.as_str()))
        .insert_header(("x-token", node.stores.install.delete_token(key)))
        .body(url + "\n"))
}
