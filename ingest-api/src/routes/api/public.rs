//! `GET /api/v1/public`

use actix_web::web::Data;
use actix_web::{HttpRequest, HttpResponse};

use super::summary::{PageOptions, PastePage};
use crate::list;
use crate::node::Node;
use crate::problem::Problem;

/// List the public pastes, newest first
#[utoipa::path(get, path = "/api/v1/public", tag = "pastes", params(PageOptions),
    responses((status = 200, description = "A page", body = PastePage), (status = 400, description = "A bad option")))]
pub async fn list_public(node: Data<Node>, request: HttpRequest) -> Result<HttpResponse, Problem> {
    Ok(HttpResponse::Ok().json(PastePage::new(&list::public(&node, &request).await?, &node.links.of(&request))))
}
