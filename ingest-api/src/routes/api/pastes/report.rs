//! `POST /api/v1/pastes/KEY/reports`

use actix_web::web::{Data, Payload};
use actix_web::{HttpRequest, HttpResponse};
use serde::Deserialize;
use utoipa::ToSchema;

use crate::abuse;
use crate::body::{self, Limit};
use crate::node::Node;
use crate::problem::Problem;
use crate::read::key_in_path;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewReport {
    #[schema(min_length = 1, max_length = 500)]
    reason: String,
}

/// Report a paste to the admins
#[utoipa::path(post, path = "/api/v1/pastes/{key}/reports", tag = "abuse", request_body = NewReport,
    responses((status = 204, description = "The report is stored")))]
pub async fn report_paste(node: Data<Node>, request: HttpRequest, payload: Payload) -> Result<HttpResponse, Problem> {
    let NewReport { reason } = body::json(&node, &request, payload, Limit::SMALL).await?;
    abuse::report(&node, &request, key_in_path(&request)?, &reason).await?;
    Ok(HttpResponse::NoContent().finish())
}
