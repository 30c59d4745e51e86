//! `GET /raw/KEY`: the bytes as they came.

use actix_web::http::StatusCode;
use actix_web::http::header::{CONTENT_TYPE, HeaderValue};
use actix_web::web::Data;
use actix_web::{HttpRequest, HttpResponse};

use crate::node::Node;
use crate::problem::Problem;
use crate::read::Reading;

pub async fn get(node: Data<Node>, request: HttpRequest) -> Result<HttpResponse, Problem> {
    reply(Reading::open(&node, &request).await?).await
}

pub async fn reply(reading: Reading<'_>) -> Result<HttpResponse, Problem> {
    let body = reading.body().await?;
    reading.complete().await?;
    let mut reply = HttpResponse::with_body(StatusCode::OK, body).map_into_boxed_body();
    reply.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("text/plain; charset=utf-8"));
    Ok(reply)
}
