//! `POST /api/v1/events` and `/logs`

use actix_web::HttpResponse;
use actix_web::web::Data;
use utoipa::ToSchema;

use crate::batch::{BatchReport, BatchWriter, PasteIds, accept_events, accept_log_lines};
use crate::body::RequestBody;
use crate::http::HttpResult;

#[derive(ToSchema)]
#[expect(dead_code, reason = "it describes what `batch` reads")]
struct Event {
    #[schema(pattern = "^(track|impression|like|share|follow|unfollow|visit|page|screen|identify|group|alias)$")]
    kind: String,
    /// What happened, such as `Order Completed`. A `track` needs it.
    name: Option<String>,
    /// A repeat by the same producer within an hour does not land again.
    event_id: Option<String>,
    /// Epoch times are taken too.
    #[schema(format = DateTime)]
    occurred_at: Option<String>,
    /// A paste's key.
    paste: Option<String>,
    user_id: Option<String>,
    /// For someone who has no `user_id` yet.
    anonymous_id: Option<String>,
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
    responses((status = 202, description = "The accepted items are durable", body = BatchReport)))]
pub async fn post_events(batches: Data<BatchWriter>, ids: Data<PasteIds>, body: RequestBody) -> HttpResult {
    let report = accept_events(&batches, ids.into_inner(), body).await?.into_json();
    Ok(HttpResponse::Accepted().content_type("application/json").body(report))
}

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
    responses((status = 202, description = "The accepted items are durable", body = BatchReport)))]
pub async fn post_logs(batches: Data<BatchWriter>, body: RequestBody) -> HttpResult {
    let report = accept_log_lines(&batches, body).await?.into_json();
    Ok(HttpResponse::Accepted().content_type("application/json").body(report))
}
