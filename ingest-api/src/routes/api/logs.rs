//! `POST /api/v1/logs`

use actix_web::web::{Data, Payload};
use actix_web::{HttpRequest, HttpResponse};
use spillway_domain::log::Topic;

use crate::batch::{self, log_line};
use crate::node::Node;
use crate::problem::Problem;

pub async fn post(node: Data<Node>, request: HttpRequest, payload: Payload) -> Result<HttpResponse, Problem> {
    batch::accept(&node, &request, payload, Topic::Logs, log_line::encode).await
}
