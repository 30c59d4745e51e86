//! PrivateBin's API at `/`, by which every encrypted paste is stored and read. The server checks the form of the JSON,
//! and never has the key.

use actix_web::dev::{HttpServiceFactory, Service, ServiceResponse};
use actix_web::http::StatusCode;
use actix_web::http::header::{ContentType, LOCATION};
use actix_web::web::{self, Data};
use actix_web::{HttpRequest, HttpResponse, guard};
use futures::TryFutureExt;
use serde::Deserialize;
use serde_json::json;
use spillway_domain::paste::LinkKey;
use spillway_domain::privatebin::Envelope;
use spillway_domain::{Visibility, time, to_json};

use crate::backpressure::{Class, Offloads};
use crate::body::{Body, RequestBody};
use crate::http::{Endpoint, HttpResult, Links, NodeRole, Object, Problem, path_segment, query_parameter};
use crate::pages::{self, Page};
use crate::read::Reader;
use crate::remove::Remover;
use crate::routes::upload::acknowledge;
use crate::write::{Content, Received, UploadOptions, Uploader};

/// A larger body is a paste, and is parsed off the request threads.
const MAX_DELETE_BYTES: usize = 4 << 10;
const NO_DISCUSSIONS: &str = "this server has no discussions";

/// Requests to `/` that have PrivateBin's header. Any other JSON that is sent there is a text like any other.
pub fn scope(role: NodeRole) -> impl HttpServiceFactory {
    let is_ours = guard::fn_guard(|request| {
        let head = request.head();
        head.uri.path() == "/" && head.headers.get("x-requested-with").is_some_and(|it| it == "JSONHttpRequest")
    });
    web::scope("")
        .guard(is_ours)
        .service(Endpoint::new("/", role).get(read).post(write).put(write))
        .wrap_fn(|request, routes| routes.call(request).map_ok(rewrite_error))
}

/// The answer to `GET /?...` without the header, if the query is one of PrivateBin's: a link, or a question about the
/// format.
pub fn follow_link(links: &Links, request: &HttpRequest) -> Option<HttpResponse> {
    if query_parameter(request, "jsonld").is_some() {
        return Some(describe_format());
    }
    // An encrypted paste's key is long, and a short one could be any word.
    let key = key_in_query(request).ok().filter(|key| matches!(key, LinkKey::Long(_)))?;
    let token = query_parameter(request, "deletetoken").map(|token| format!("/delete?token={}", path_segment(&token)));
    // A browser carries the secret, after the `#`, over to the new address.
    let page = format!("{}/{key}{}", links.path, token.unwrap_or_default());
    let hint = "this paste is encrypted: open its whole link in a browser, or give it to `spillway get`\n";
    Some(HttpResponse::SeeOther().insert_header((LOCATION, page)).insert_header(ContentType::plaintext()).body(hint))
}

async fn read(reader: Data<Reader>, request: HttpRequest) -> HttpResult {
    if query_parameter(&request, "jsonld").is_some() {
        return Ok(describe_format());
    }
    if query_parameter(&request, "deletetoken").is_some() {
        return Err(Problem::invalid("to delete a paste, POST its `pasteid` and `deletetoken` as JSON"));
    }
    // No link preview sends the header, and no other site's page can.
    let reading = reader.open_key(&request, key_in_query(&request)).await?.confirmed();
    let (paste, urls) = (&reading.row.paste, reader.links.of(&request));
    if !paste.is_encrypted {
        return Err(Problem::invalid(format!("this paste is not encrypted: read {}", urls.raw(paste.link))));
    }
    let mut meta = json!({ "created": paste.created_at.as_second() });
    if let Some(expiry) = paste.expires_at {
        meta["time_to_live"] = expiry.duration_since(time::now()).as_secs().into();
    }
    let about = json!({ "status": 0, "id": paste.link, "url": urls.encrypted(paste.link), "meta": meta, "comments": [], "comment_count": 0 });
    // Both are JSON objects, and the envelope is too large to parse again for each read.
    let (about, envelope) = (about.to_string(), reading.body().await?);
    let json = [&about.as_bytes()[..about.len() - 1], b",", envelope.get(1..).unwrap_or_default()].concat();
    let json = reader.budget.hold_reply(Class::Reads, &request, json)?;
    reading.complete().await?;
    Ok(HttpResponse::Ok().insert_header(ContentType::json()).body(json))
}

async fn write(
    uploader: Data<Uploader>,
    remover: Data<Remover>,
    offloads: Data<Offloads>,
    body: RequestBody,
) -> HttpResult {
    let request = body.request.clone();
    let Body { bytes, mut reservation } = body.receive(uploader.rules.encrypted_limit()).await?;
    let mut sent = Object::parse(if bytes.len() <= MAX_DELETE_BYTES { &bytes } else { b"{}" })?;
    if let Some(token) = sent.take("deletetoken") {
        let key = sent.take("pasteid").ok_or(Problem::invalid("a `deletetoken` needs its `pasteid`"))?.text()?;
        let key = key.parse().map_err(|_| Problem::no_paste())?;
        remover.delete(&request, key, Some(&token.text()?)).await?;
        return Ok(HttpResponse::Ok().json(json!({ "status": 0, "id": key })));
    }
    if sent.take("parentid").is_some() {
        return Err(Problem::invalid(NO_DISCUSSIONS));
    }
    let mut upload = uploader.begin(&request).await?;
    // For the parsed envelope, and for the JSON that is stored.
    reservation.grow(2 * bytes.len())?;
    let mut options = std::mem::take(&mut upload.options);
    let decode = move || {
        let content = Content::Encrypted(to_json(&decode(&bytes, &mut options)?).into());
        Ok((Received { content, reservation }, options))
    };
    let received;
    (received, upload.options) = offloads.of(Class::Uploads).run(decode).await?;
    let receipt = upload.store(received).await?;

    let (page, token) = (Page::reopen(&request), uploader.token(&receipt));
    let made =
        json!({ "status": 0, "id": receipt.key, "url": page.urls().encrypted(receipt.key), "deletetoken": token });
    Ok(acknowledge(&uploader, StatusCode::OK, receipt).cookie(pages::token_cookie(&page, &receipt, token)).json(made))
}

/// Returns the envelope, and adds what the JSON asks for to `options`.
fn decode(json: &[u8], options: &mut UploadOptions) -> HttpResult<Envelope> {
    #[derive(Deserialize)]
    struct Sent {
        #[serde(flatten)]
        envelope: Envelope,
        #[serde(default)]
        meta: Meta,
    }
    #[derive(Default, Deserialize)]
    struct Meta {
        expire: Option<String>,
    }

    // The parser's message is left out, since it may quote a text that was sent here by mistake.
    let not_format_2 = |_| Problem::invalid("this is not a paste in PrivateBin's format 2, with `v`, `adata` and `ct`");
    let Sent { envelope, meta } = serde_json::from_slice(json).map_err(not_format_2)?;
    envelope.check()?;
    if envelope.adata.has_discussion() {
        return Err(Problem::invalid(NO_DISCUSSIONS));
    }
    if let Some(option) = ["title", "syntax", "burn"].into_iter().find(|name| options.is_given(name)) {
        return Err(Problem::invalid(format!(
            "an encrypted paste takes no `{option}` in the query: it is part of the JSON"
        )));
    }
    if options.visibility == Visibility::Public {
        return Err(Problem::invalid("an encrypted paste cannot be public, since a list has no keys"));
    }
    options.burn = envelope.adata.burns();
    meta.expire.map_or(Ok(()), |expiry| options.set("expires", expiry.as_bytes()))?;
    Ok(envelope)
}

fn describe_format() -> HttpResponse {
    HttpResponse::Ok().content_type("application/ld+json").body(r#"{"@context":{"v":{"@value":2}}}"#)
}

/// `?KEY` or `?pasteid=KEY`.
fn key_in_query(request: &HttpRequest) -> HttpResult<LinkKey> {
    let first = || request.query_string().split(['&', '=']).next().unwrap_or_default().to_owned();
    query_parameter(request, "pasteid").unwrap_or_else(first).parse().map_err(|_| Problem::no_paste())
}

fn rewrite_error(reply: ServiceResponse) -> ServiceResponse {
    Problem::rewrite_error(reply, |problem| {
        HttpResponse::build(problem.status).json(json!({ "status": 1, "message": problem.cause }))
    })
}
