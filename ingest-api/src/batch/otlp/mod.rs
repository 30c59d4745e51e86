//! OpenTelemetry's logs, by OTLP over HTTP. A request is walked one record at a time, so that a bad record spoils no
//! other, and a body of empty records cannot swell in memory.

mod encoding;
mod json;
mod line;
mod protobuf;

use actix_web::http::StatusCode;
use actix_web::{HttpMessage, HttpRequest};
use bytes::Bytes;
use spillway_domain::stores::log::Topic;

use self::encoding::{Decoder, Encoding, Level};
use self::json::Json;
use self::line::{Attributes, Line, Origin};
use self::protobuf::Protobuf;
use super::items::{self, MAX_ITEM_BYTES};
use super::records::{Batch, MAX_SHARED_BYTES};
use super::writer::body_limit;
use super::{BatchReport, BatchSource, BatchWriter};
use crate::body::RequestBody;
use crate::http::{HttpResult, Problem};

/// Exporters send no `Idempotency-Key`. But a retry has the same bytes, and another request has other times.
const IMPLIED_KEY: &[u8] = b"OTLP";

/// The encoding of a request, and so of its reply.
pub fn encoding_of(request: &HttpRequest) -> &'static dyn Encoding {
    if is_json(request) { &Json } else { &Protobuf }
}

fn is_json(request: &HttpRequest) -> bool {
    request.content_type().eq_ignore_ascii_case(Json.media_type())
}

pub async fn accept(writer: &BatchWriter, body: RequestBody) -> HttpResult<Bytes> {
    let request = body.request.clone();
    let (mut admitted, encoding) = (writer.admit(Topic::Logs, &request).await?, encoding_of(&request));
    if !request.content_type().eq_ignore_ascii_case(encoding.media_type()) {
        let rule = "the Content-Type must be `application/x-protobuf` or `application/json`";
        return Err(Problem::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, rule));
    }
    let has_own_key = admitted.idempotency_key.is_some();
    admitted.idempotency_key.get_or_insert_with(|| IMPLIED_KEY.into());
    let read = if is_json(&request) { read::<Json> } else { read::<Protobuf> };
    let body = body.receive(body_limit(Topic::Logs)).await?;
    let accepted = writer.append(admitted, body, move |body, batch| read(body, has_own_key, batch)).await?;
    Ok(accepted.into_reply(|report| encoding.response(partial_success(report))))
}

fn partial_success(report: &BatchReport) -> Option<(usize, String)> {
    let (index, cause) = report.first_reject()?;
    Some((report.rejected_count(), format!("record {index}: {cause}. The table `rejected` has each cause")))
}

fn read<D: Decoder>(body: &[u8], has_own_key: bool, batch: &mut Batch) -> HttpResult<()> {
    items::check_not_compressed(body)?;
    let open = |level, message| {
        D::open(level, message).map_err(|cause| Problem::invalid(format!("the body is not OTLP logs: {cause}")))
    };
    // Nothing tells the retry of a record that has no time from a new one.
    let untimed_source =
        (!has_own_key).then(|| BatchSource { producer: batch.source.producer.clone(), batch_id: None });
    for resource_logs in open(Level::Request, body)?.1 {
        let (resource, scopes) = open(Level::Resource, resource_logs)?;
        let resource_bytes = resource.map_or(0, <[u8]>::len);
        let resource = shared_attributes::<D>(Level::Resource, resource);
        for scope_logs in scopes {
            let (scope, records) = open(Level::Scope, scope_logs)?;
            batch.shared_bytes = resource_bytes + scope.map_or(0, <[u8]>::len);
            let scope = shared_attributes::<D>(Level::Scope, scope);
            let origin = resource.as_ref().and_then(|resource| Ok(Origin { resource, scope: scope.as_ref()? }));
            for record in records {
                let encoded = origin.map_err(Problem::clone).and_then(|origin| {
                    let line = decode::<D>(record)?;
                    let source = untimed_source.as_ref().filter(|_| !line.has_time()).unwrap_or(&batch.source);
                    line.encode(origin, source, batch.next_index())
                });
                batch.add(encoded, record.len(), || Some(String::from_utf8_lossy(record).into_owned()))?;
            }
        }
    }
    Ok(())
}

fn shared_attributes<D: Decoder>(level: Level, header: Option<&[u8]>) -> HttpResult<Attributes> {
    let attributes = match header {
        Some(header) if header.len() > MAX_SHARED_BYTES => Err(Problem::invalid("it is over 64 KiB")),
        Some(header) => D::attributes(level, header),
        None => Ok(Attributes::new()),
    };
    attributes.map_err(|cause| Problem::invalid(format!("its resource or its scope cannot be read: {cause}")))
}

fn decode<D: Decoder>(record: &[u8]) -> HttpResult<Line> {
    if record.len() > MAX_ITEM_BYTES {
        return Err(Problem::invalid("a record is at most 1 MiB"));
    }
    D::line(record).map_err(|cause| Problem::invalid(format!("not a log record: {cause}")))
}
