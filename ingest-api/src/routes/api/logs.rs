//! `POST /api/v1/logs`

use actix_web::web::{Data, Payload};
use actix_web::{HttpRequest, HttpResponse};
use utoipa::ToSchema;

use crate::batch::{self, Report, log_line::LogLineReader};
use crate::node::Node;
use crate::problem::Problem;

/// Its other members go to the column `fields`.
#[derive(ToSchema)]
#[expect(dead_code, reason = "it describes what `batch` reads")]
struct LogLine {
    message: Option<String>,
    service: Option<String>,
    level: Option<String>,
    /// Epoch times are taken too.
    #[schema(format = DateTime)]
    occurred_at: Option<String>,
}

/// Post log lines
///
/// The body may also be one object, JSON Lines or `text/plain`, and may be compressed with gzip, deflate or zstd.
#[utoipa::path(post, path = "/api/v1/logs", tag = "lake",
    security(("api_key" = ["producer"]), ("login" = ["producer"])), request_body = Vec<LogLine>,
    params(("Idempotency-Key" = Option<String>, Header, description = "Makes the batch safe to retry for an hour")),
    responses((status = 202, description = "The accepted items are durable", body = Report)))]
pub async fn post_logs(node: Data<Node>, request: HttpRequest, payload: Payload) -> Result<HttpResponse, Problem> {
    batch::accept(&node, &request, payload, LogLineReader).await
}
