//! `POST /api/v1/events`

use actix_web::web::{Data, Payload};
use actix_web::{HttpRequest, HttpResponse};
use spillway_domain::log::Topic;

use crate::batch::{self, event::EventReader};
use crate::node::Node;
use crate::problem::Problem;

pub async fn post(node: Data<Node>, request: HttpRequest, payload: Payload) -> Result<HttpResponse, Problem> {
    let mut reader = EventReader::new(node.clone());
    batch::accept(&node, &request, payload, Topic::Events, move |event| reader.encode(event)).await
}
