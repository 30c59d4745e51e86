//! `GET /api/v1/pastes/KEY`: a paste with its text.

use actix_web::http::header::ContentType;
use actix_web::web::Data;
use actix_web::{HttpRequest, HttpResponse};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;
use utoipa::ToSchema;

use crate::budget::Class;
use crate::node::Node;
use crate::problem::Problem;
use crate::read::Reading;
use crate::routes::api::summary::Summary;

#[derive(Serialize, ToSchema)]
#[schema(as = Paste)]
struct Shown<'a> {
    #[serde(flatten)]
    summary: Summary<'a>,
    /// Null if the bytes are not UTF-8, and then `text_base64` holds them.
    #[schema(required)]
    text: Option<&'a str>,
    #[schema(required)]
    text_base64: Option<String>,
}

/// Read a paste, which burns a burn paste
#[utoipa::path(get, path = "/api/v1/pastes/{key}", tag = "pastes",
    responses(
        (status = 200, description = "The paste with its text", body = Shown),
        (status = 409, description = "It is a burn paste, and a browser or a link preview is asked first"),
    ))]
pub async fn show_paste(node: Data<Node>, request: HttpRequest) -> Result<HttpResponse, Problem> {
    let reading = Reading::open(&node, &request).await?;
    let json = {
        let body = reading.body().await?;
        let text = str::from_utf8(&body).ok();
        let text_base64 = text.is_none().then(|| BASE64_STANDARD.encode(&body));
        let shown = Shown { summary: Summary::new(&reading.row.paste, &node.links.of(&request)), text, text_base64 };
        serde_json::to_vec(&shown).expect("a paste is plain data")
    };
    let reply = node.budget.reserve(Class::Reads, &request, json.len())?.carry(json);
    reading.complete().await?;
    Ok(HttpResponse::Ok().insert_header(ContentType::json()).body(reply))
}
