//! Segment's HTTP API: finds the write key and the messages of a request.

mod context;
mod message;

use actix_web::HttpRequest;
use actix_web::http::header::AUTHORIZATION;
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use serde::Serialize;
use spillway_domain::privacy::redaction::REDACTED;
use spillway_domain::stores::log::Topic;
use spillway_schemas::EventKind;

use self::message::MessageEncoder;
use super::records::{Batch, MAX_SHARED_BYTES};
use super::writer::{body_limit, to_json};
use super::{BatchReport, BatchWriter, Item, items};
use crate::body::{BodyLimit, RequestBody};
use crate::http::{BYTE_ORDER_MARK, HttpResult, Member, Object, Problem, replace_lone_surrogates};

const NO_KEY: &str = "send a producer's API key as the write key: by Basic authentication, or as `writeKey`";

/// What a route takes.
#[derive(Clone, Copy)]
pub enum Call {
    Batch,
    One(EventKind),
}

#[derive(Serialize)]
struct Reply<'a> {
    success: bool,
    #[serde(flatten)]
    report: &'a BatchReport,
}

pub async fn accept(writer: &BatchWriter, call: Call, body: RequestBody) -> HttpResult<Bytes> {
    let (request, limit) = (body.request.clone(), body_limit(Topic::Events));
    let admit = async |key: &str| writer.admit_from(Some(writer.callers.by_key(key).await?), Topic::Events, &request);
    let (mut admitted, key, body) = match key_in_header(&request)? {
        Some(key) => (admit(&key).await?, key, body.receive(limit).await?),
        None => {
            // This much is read before anyone is known to have sent it. Segment itself takes half as much.
            let rule = "a batch whose write key is in its body is at most 1 MiB";
            let body = body.receive(BodyLimit { bytes: 1 << 20, rule, ..limit }).await?;
            let bytes = body.bytes.clone();
            let key = writer.offloads.of(limit.class).run(move || key_in_body(&bytes)).await?;
            (admit(&key).await?, key, body)
        }
    };
    // The same body is another message at another route.
    if let (Some(idempotency_key), Call::One(kind)) = (&mut admitted.idempotency_key, call) {
        idempotency_key.extend(format!("\n{kind:?}").bytes());
    }
    let accepted = writer.append(admitted, body, move |body, batch| read(body, &key, call, batch)).await?;
    Ok(accepted.into_reply(|report| to_json(&Reply { success: true, report })))
}

/// Segment's libraries send the key as the user of Basic authentication, with no password.
fn key_in_header(request: &HttpRequest) -> HttpResult<Option<String>> {
    let Some(header) = request.headers().get(AUTHORIZATION) else { return Ok(None) };
    let key = header.to_str().ok().and_then(|header| match header.split_once(' ')? {
        (scheme, key) if scheme.eq_ignore_ascii_case("bearer") => Some(key.trim().to_owned()),
        (scheme, login) if scheme.eq_ignore_ascii_case("basic") => {
            let login = String::from_utf8(BASE64_STANDARD.decode(login.trim()).ok()?).ok()?;
            login.split(':').next().map(str::to_owned)
        }
        _ => None,
    });
    key.map(Some).ok_or(Problem::unauthorized(NO_KEY))
}

fn key_in_body(body: &[u8]) -> HttpResult<String> {
    let key = envelope(body)?.take("writeKey").ok_or(Problem::unauthorized(NO_KEY))?;
    Ok(key.text()?.into_owned())
}

fn envelope(body: &[u8]) -> HttpResult<Object<'_>> {
    items::check_not_compressed(body)?;
    Object::parse_with_repeats(body.strip_prefix(BYTE_ORDER_MARK).unwrap_or(body))
        .map_err(|problem| Problem::invalid(format!("the body cannot be read: {problem}")))
}

fn read(body: &[u8], write_key: &str, call: Call, batch: &mut Batch) -> HttpResult<()> {
    items::check_not_compressed(body)?;
    // An app may have put its key anywhere, and JavaScript cuts strings in the middle of an emoji.
    let text = String::from_utf8_lossy(body).replace(write_key, REDACTED);
    batch.reservation.grow(text.len())?;
    let text = replace_lone_surrogates(&text);
    let mut envelope = envelope(text.as_bytes())?;
    match call {
        Call::One(kind) => batch.add_json(text.as_bytes(), &mut MessageEncoder { kind: Some(kind), shared: None }),
        Call::Batch => {
            let messages = envelope.take("batch").ok_or(Problem::invalid("the body needs a `batch` of messages"))?;
            let shared = envelope.take("context").filter(|it| it.json != "[]").map(Member::object).transpose()?;
            if shared.is_some_and(|json| json.len() > MAX_SHARED_BYTES || !Item::of(json.as_bytes()).is_object()) {
                return Err(Problem::invalid("a batch's own `context` is at most 64 KiB, and 64 deep"));
            }
            batch.shared_bytes = shared.map_or(0, str::len);
            batch.add_json(messages.array()?.as_bytes(), &mut MessageEncoder { kind: None, shared })
        }
    }
}
