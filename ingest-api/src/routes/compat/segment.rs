//! Segment's HTTP API: `POST /v1/batch`, `/v1/track` and the other types of message.

use actix_web::dev::{HttpServiceFactory, Service};
use actix_web::web::{self, Data};
use actix_web::{HttpResponse, Scope, guard};
use futures::TryFutureExt;
use serde_json::json;
use spillway_schemas::EventKind;

use crate::batch::BatchWriter;
use crate::batch::segment::{self, Call};
use crate::body::RequestBody;
use crate::http::{Endpoint, HttpResult, NodeRole, Problem, no_route};

/// The libraries for Java and Ruby post their batches to `import`.
const CALLS: [(&str, Call); 9] = [
    ("/batch", Call::Batch),
    ("/import", Call::Batch),
    ("/import/", Call::Batch),
    ("/track", Call::One(EventKind::Track)),
    ("/page", Call::One(EventKind::Page)),
    ("/screen", Call::One(EventKind::Screen)),
    ("/identify", Call::One(EventKind::Identify)),
    ("/group", Call::One(EventKind::Group)),
    ("/alias", Call::One(EventKind::Alias)),
];

pub fn scope(role: NodeRole) -> impl HttpServiceFactory {
    let endpoint = |(path, call)| Endpoint::new(path, role).post(move |batches, body| post(batches, call, body));
    // `/v1` alone is not ours: `curl -T v1` uploads a file of that name.
    let scope = web::scope("/v1").guard(guard::fn_guard(|request| request.head().uri.path() != "/v1"));
    (CALLS.into_iter().map(endpoint).fold(scope, Scope::service).default_service(web::to(no_route)))
        .wrap_fn(|request, routes| routes.call(request).map_ok(|reply| Problem::rewrite_error(reply, refusal)))
}

async fn post(batches: Data<BatchWriter>, call: Call, body: RequestBody) -> HttpResult {
    Ok(HttpResponse::Ok().content_type("application/json").body(segment::accept(&batches, call, body).await?))
}

fn refusal(Problem { status, cause, .. }: &Problem) -> HttpResponse {
    let code = status.canonical_reason().unwrap_or_default().to_lowercase().replace(' ', "_");
    HttpResponse::build(*status).json(json!({"success": false, "code": code, "message": cause}))
}
