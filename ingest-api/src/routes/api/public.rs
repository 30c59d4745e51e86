//! `GET /api/v1/public`: the public pastes, each of which makes an impression.

use actix_web::web::Data;
use actix_web::{HttpRequest, HttpResponse};
use spillway_domain::index::Listing;
use spillway_schemas::EventKind;

use super::summary::page_reply;
use crate::events::Visit;
use crate::list;
use crate::node::Node;
use crate::problem::Problem;

pub async fn list(node: Data<Node>, request: HttpRequest) -> Result<HttpResponse, Problem> {
    let visit = Visit::new(&request, node.callers.name(&request).await?);
    let page = list::page(&node, &request, &Listing::Public).await?;
    for row in &page.rows {
        node.events.record(EventKind::Impression, row.paste.id, visit.clone());
    }
    Ok(page_reply(&page, &node.links))
}
