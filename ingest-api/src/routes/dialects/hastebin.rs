//! hastebin: `POST /documents` and `GET /documents/KEY`.

use actix_web::dev::ServiceResponse;
use actix_web::http::StatusCode;
use actix_web::http::header::ContentType;
use actix_web::web::{Data, Payload};
use actix_web::{HttpRequest, HttpResponse};
use serde_json::json;

use crate::budget::Class;
use crate::node::Node;
use crate::problem::Problem;
use crate::read::Reading;
use crate::routes::upload::acknowledge;
use crate::write::Upload;

pub async fn create(node: Data<Node>, request: HttpRequest, payload: Payload) -> Result<HttpResponse, Problem> {
    let mut upload = Upload::begin(&node, &request).await?;
    let text = upload.receive(&request, payload).await?;
    let receipt = upload.store(text).await?;
    // Some clients refuse 201.
    Ok(acknowledge(&node, StatusCode::OK, receipt).json(json!({ "key": receipt.key })))
}

pub async fn show(node: Data<Node>, request: HttpRequest) -> Result<HttpResponse, Problem> {
    let reading = Reading::open(&node, &request).await?;
    let (key, body) = (reading.row.paste.link, reading.body().await?);
    let Ok(text) = str::from_utf8(&body) else {
        let cause =
            format!("this paste is not UTF-8, so JSON cannot hold it: read {}", node.links.of(&request).raw(key));
        return Err(Problem::new(StatusCode::NOT_ACCEPTABLE, cause));
    };
    let json = json!({ "data": text, "key": key }).to_string().into_bytes();
    let reply = node.budget.reserve(Class::Reads, &request, json.len())?.carry(json);
    reading.complete().await?;
    Ok(HttpResponse::Ok().insert_header(ContentType::json()).body(reply))
}

pub fn restate(reply: ServiceResponse) -> ServiceResponse {
    Problem::restate(reply, |problem| HttpResponse::build(problem.status).json(json!({ "message": problem.cause })))
}
