//! OpenTelemetry's `POST /v1/logs`.

use actix_web::HttpResponse;
use actix_web::dev::{HttpServiceFactory, Service, ServiceResponse};
use actix_web::web::{self, Data};
use futures::TryFutureExt;

use crate::batch::{BatchWriter, otlp};
use crate::body::RequestBody;
use crate::http::{Endpoint, HttpResult, NodeRole, Problem};

pub fn scope(role: NodeRole) -> impl HttpServiceFactory {
    web::scope("/v1/logs")
        .service(Endpoint::new("", role).post(export))
        .wrap_fn(|request, routes| routes.call(request).map_ok(with_status_on_error))
}

async fn export(batches: Data<BatchWriter>, body: RequestBody) -> HttpResult {
    let media_type = otlp::encoding_of(&body.request).media_type();
    Ok(HttpResponse::Ok().content_type(media_type).body(otlp::accept(&batches, body).await?))
}

fn with_status_on_error(reply: ServiceResponse) -> ServiceResponse {
    let encoding = otlp::encoding_of(reply.request());
    Problem::rewrite_error(reply, |Problem { status, cause, .. }| {
        HttpResponse::build(*status).content_type(encoding.media_type()).body(encoding.status(cause))
    })
}
