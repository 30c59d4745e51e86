//! `GET /api/v1/pastes`: one's own pastes.

use actix_web::web::Data;
use actix_web::{HttpRequest, HttpResponse};
use spillway_domain::accounts::Role;
use spillway_domain::index::Listing;

use crate::list;
use crate::node::Node;
use crate::problem::Problem;
use crate::routes::api::summary::page_reply;

pub async fn list(node: Data<Node>, request: HttpRequest) -> Result<HttpResponse, Problem> {
    let owner = node.callers.require(&request, Role::User).await?.name;
    let page = list::page(&node, &request, &Listing::OwnedBy(owner)).await?;
    Ok(page_reply(&page, &node.links))
}
