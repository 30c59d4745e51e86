//! `POST /api/v1/pastes`

use actix_web::http::header::LOCATION;
use actix_web::web::{Data, Payload};
use actix_web::{HttpRequest, HttpResponse};
use bytes::Bytes;
use jiff::Timestamp;
use serde::Serialize;
use spillway_domain::paste::{LinkKey, PasteId};
use utoipa::ToSchema;

use crate::body::{self, Body, Limit};
use crate::json::{BYTE_ORDER_MARK, Object};
use crate::node::Node;
use crate::problem::Problem;
use crate::write::options::{self, Options};
use crate::write::{ENVELOPE_BYTES, PASTE_LIMIT, Receipt, Upload};

/// The size limit is on the decoded text, and JSON may spell one byte as six: `\u0000`.
const LIMIT: Limit = Limit { bytes: 6 * PASTE_LIMIT.bytes + ENVELOPE_BYTES, ..PASTE_LIMIT };
const MEMBERS: &str = "a paste has `text`, `expires`, `title`, `syntax`, `visibility` and `burn`";

/// What to upload.
#[derive(ToSchema)]
#[expect(dead_code, reason = "it describes what `decode` reads")]
struct NewPaste {
    /// 1 to 1,048,576 bytes of UTF-8.
    #[schema(min_length = 1)]
    text: String,
    /// A duration, an RFC 3339 time, a date or `never`.
    #[schema(example = "1 week")]
    expires: Option<String>,
    #[schema(max_length = 200)]
    title: Option<String>,
    #[schema(pattern = "^[A-Za-z0-9+#._-]{0,32}$", example = "rust")]
    syntax: Option<String>,
    #[schema(pattern = "^(public|unlisted|private)$", default = "unlisted")]
    visibility: Option<String>,
    /// Whether the first read removes it.
    burn: Option<bool>,
}

#[derive(Serialize, ToSchema)]
struct PasteMade {
    #[schema(value_type = String)]
    key: LinkKey,
    #[schema(value_type = i64)]
    paste_id: PasteId,
    url: String,
    raw_url: String,
    #[schema(value_type = Option<String>, format = DateTime, required)]
    expires_at: Option<Timestamp>,
    delete_token: String,
}

/// Upload a paste as JSON
#[utoipa::path(post, path = "/api/v1/pastes", tag = "pastes", request_body = NewPaste,
    params(("Idempotency-Key" = Option<String>, Header, nullable = false, description = "Makes it safe to retry")),
    responses(
        (status = 201, description = "It is durable, and readable on every node", body = PasteMade),
        (status = 422, description = "The `Idempotency-Key` was used for another paste"),
    ))]
pub async fn create_paste(node: Data<Node>, request: HttpRequest, payload: Payload) -> Result<HttpResponse, Problem> {
    let mut upload = Upload::begin(&node, &request).await?;
    let json = body::receive(&node, &request, payload, LIMIT).await?;
    let text = decode(json, &mut upload.options)?;
    let Receipt { key, paste_id, expires_at } = upload.store(text).await?;
    let links = node.links.of(&request);
    let (url, raw_url) = (links.paste(key), links.raw(key));
    let made =
        PasteMade { key, paste_id, url, raw_url, expires_at, delete_token: key.delete_token(&node.stores.install) };
    Ok(HttpResponse::Created().insert_header((LOCATION, made.url.as_str())).json(made))
}

/// Returns the text, and adds the other members to `options`.
fn decode(json: Body, options: &mut Options) -> Result<Body, Problem> {
    let mut paste = Object::parse(json.bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&json.bytes))?;
    let text = paste.take("text");
    for member in options::NAMES.into_iter().filter_map(|name| paste.take(name)) {
        let value = if member.name == "burn" && !member.is_text() { member.json.into() } else { member.text()? };
        options.set(member.name, value.as_bytes())?;
    }
    paste.refuse_the_rest(MEMBERS)?;
    let text = text.ok_or(Problem::invalid("a paste needs its `text`"))?.text()?;
    Ok(Body { bytes: Bytes::from(text.into_owned()), reservation: json.reservation })
}
