//! `POST /api/v1/events`

use actix_web::web::{Data, Payload};
use actix_web::{HttpRequest, HttpResponse};
use utoipa::ToSchema;

use crate::batch::{self, Report, event::EventReader};
use crate::node::Node;
use crate::problem::Problem;

#[derive(ToSchema)]
#[expect(dead_code, reason = "it describes what `batch` reads")]
struct Event {
    #[schema(pattern = "^(impression|like|share|follow|unfollow|visit)$")]
    kind: String,
    /// A repeat by the same producer within an hour does not land again.
    event_id: Option<String>,
    /// Epoch times are taken too.
    #[schema(format = DateTime)]
    occurred_at: Option<String>,
    /// A paste's key.
    paste: Option<String>,
    user_id: Option<String>,
    target: Option<String>,
    #[schema(value_type = Option<Object>)]
    properties: (),
}

/// Post events
///
/// The body may also be one object or JSON Lines, and may be compressed with gzip, deflate or zstd.
#[utoipa::path(post, path = "/api/v1/events", tag = "lake",
    security(("api_key" = ["producer"]), ("login" = ["producer"])), request_body = Vec<Event>,
    params(("Idempotency-Key" = Option<String>, Header, description = "Makes the batch safe to retry for an hour")),
    responses((status = 202, description = "The accepted items are durable", body = Report)))]
pub async fn post_events(node: Data<Node>, request: HttpRequest, payload: Payload) -> Result<HttpResponse, Problem> {
    batch::accept(&node, &request, payload, EventReader::new(node.clone())).await
}
