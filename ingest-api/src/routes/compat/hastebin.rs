//! hastebin: `POST /documents` and `GET /documents/KEY`.

use actix_web::dev::ServiceResponse;
use actix_web::http::StatusCode;
use actix_web::http::header::ContentType;
use actix_web::web::Data;
use actix_web::{HttpRequest, HttpResponse};
use serde_json::json;

use crate::backpressure::{Class, MemoryBudget};
use crate::body::RequestBody;
use crate::http::{HttpResult, Problem};
use crate::read::Reader;
use crate::routes::upload::acknowledge;
use crate::write::Uploader;

pub async fn create(uploader: Data<Uploader>, body: RequestBody) -> HttpResult {
    let mut upload = uploader.begin(&body.request).await?;
    let text = upload.receive(body).await?;
    let receipt = upload.store(text).await?;
    // Some clients refuse 201.
    Ok(acknowledge(&uploader, StatusCode::OK, receipt).json(json!({ "key": receipt.key })))
}

pub async fn show(reader: Data<Reader>, budget: Data<MemoryBudget>, request: HttpRequest) -> HttpResult {
    let reading = reader.open(&request).await?;
    let (key, body) = (reading.row.paste.link, reading.body().await?);
    let Ok(text) = str::from_utf8(&body) else {
        let raw_url = reader.links.of(&request).raw(key);
        let cause = format!("this paste is not UTF-8, so JSON cannot hold it: read {raw_url}");
        return Err(Problem::new(StatusCode::NOT_ACCEPTABLE, cause));
    };
    let json = json!({ "data": text, "key": key }).to_string().into_bytes();
    let reply = budget.hold_reply(Class::Reads, &request, json)?;
    reading.complete().await?;
    Ok(HttpResponse::Ok().insert_header(ContentType::json()).body(reply))
}

pub fn rewrite_error(reply: ServiceResponse) -> ServiceResponse {
    Problem::rewrite_error(reply, |problem| {
        HttpResponse::build(problem.status).json(json!({ "message": problem.cause }))
    })
}
