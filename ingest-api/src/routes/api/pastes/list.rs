//! `GET /api/v1/pastes`

use actix_web::web::Data;
use actix_web::{HttpRequest, HttpResponse};

use crate::list;
use crate::node::Node;
use crate::problem::Problem;
use crate::routes::api::summary::{PageOptions, PastePage};

/// List one's own pastes, newest first
#[utoipa::path(get, path = "/api/v1/pastes", tag = "pastes", security(("api_key" = []), ("login" = [])),
    params(PageOptions),
    responses((status = 200, description = "A page", body = PastePage), (status = 400, description = "A bad option")))]
pub async fn list_own(node: Data<Node>, request: HttpRequest) -> Result<HttpResponse, Problem> {
    Ok(HttpResponse::Ok().json(PastePage::new(&list::own(&node, &request).await?, &node.links.of(&request))))
}
