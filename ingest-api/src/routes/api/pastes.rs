//! `/api/v1/pastes`: creating, showing and deleting a paste.

use actix_web::http::header::{ContentType, LOCATION};
use actix_web::web::Data;
use actix_web::{HttpRequest, HttpResponse};
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use jiff::Timestamp;
use serde::Serialize;
use spillway_domain::Visibility;
use spillway_domain::paste::{LinkKey, Paste, PasteId};
use utoipa::ToSchema;

use crate::backpressure::{Class, MemoryBudget};
use crate::body::{Body, BodyLimit, RequestBody};
use crate::http::{BYTE_ORDER_MARK, HttpResult, Object, Problem, Urls, key_in_path};
use crate::read::Reader;
use crate::remove::Remover;
use crate::write::{ENVELOPE_BYTES, PASTE_LIMIT, Receipt, UploadOptions, Uploader, options};

// A paste without its text. The owner's name is never shown.
#[derive(Serialize, ToSchema)]
pub struct Summary<'a> {
    #[schema(value_type = String)]
    key: LinkKey,
    #[schema(value_type = i64)]
    paste_id: PasteId,
    url: String,
    raw_url: String,
    #[schema(required)]
    title: Option<&'a str>,
    #[schema(required)]
    syntax: Option<&'a str>,
    #[schema(value_type = String, pattern = "^(public|unlisted|private)$")]
    visibility: Visibility,
    burn: bool,
    size: u32,
    #[schema(value_type = String, format = DateTime)]
    created_at: Timestamp,
    #[schema(value_type = Option<String>, format = DateTime, required)]
    expires_at: Option<Timestamp>,
}

impl<'a> Summary<'a> {
    pub fn new(paste: &'a Paste, links: &Urls) -> Self {
        Self {
            key: paste.link,
            paste_id: paste.id,
            url: links.paste(paste.link),
            raw_url: links.raw(paste.link),
            title: paste.title.as_deref(),
            syntax: paste.syntax.as_deref(),
            visibility: paste.visibility,
            burn: paste.burn,
            size: paste.size,
            created_at: paste.created_at,
            expires_at: paste.expires_at,
        }
    }
}

/// The size limit is on the decoded text, and JSON may spell one byte as six: `\u0000`.
const LIMIT: BodyLimit = BodyLimit { bytes: 6 * PASTE_LIMIT.bytes + ENVELOPE_BYTES, ..PASTE_LIMIT };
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
pub async fn create_paste(uploader: Data<Uploader>, urls: Urls, body: RequestBody) -> HttpResult {
    let mut upload = uploader.begin(&body.request).await?;
    let json = body.receive(LIMIT).await?;
    let text = decode(json, &mut upload.options)?;
    let Receipt { key, paste_id, expires_at } = upload.store(text).await?;
    let (url, raw_url, delete_token) = (urls.paste(key), urls.raw(key), uploader.delete_token(key));
    let made = PasteMade { key, paste_id, url, raw_url, expires_at, delete_token };
    Ok(HttpResponse::Created().insert_header((LOCATION, made.url.as_str())).json(made))
}

/// Returns the text, and adds the other members to `options`.
fn decode(json: Body, options: &mut UploadOptions) -> HttpResult<Body> {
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

#[derive(Serialize, ToSchema)]
#[schema(as = Paste)]
struct PasteWithText<'a> {
    #[serde(flatten)]
    summary: Summary<'a>,
    /// Null if the bytes are not UTF-8, and then `text_base64` holds them.
    #[schema(required)]
    text: Option<&'a str>,
    #[schema(required)]
    text_base64: Option<String>,
}

/// Read a paste, which burns a burn paste
#[utoipa::path(get, path = "/api/v1/pastes/{key}", tag = "pastes",
    responses(
        (status = 200, description = "The paste with its text", body = PasteWithText),
        (status = 409, description = "It is a burn paste, and a browser or a link preview is asked first"),
    ))]
pub async fn show_paste(reader: Data<Reader>, budget: Data<MemoryBudget>, request: HttpRequest) -> HttpResult {
    let reading = reader.open(&request).await?;
    let json = {
        let body = reading.body().await?;
        let text = str::from_utf8(&body).ok();
        let text_base64 = text.is_none().then(|| BASE64_STANDARD.encode(&body));
        let summary = Summary::new(&reading.row.paste, &reader.links.of(&request));
        serde_json::to_vec(&PasteWithText { summary, text, text_base64 }).expect("a paste is plain data")
    };
    let reply = budget.hold_reply(Class::Reads, &request, json)?;
    reading.complete().await?;
    Ok(HttpResponse::Ok().insert_header(ContentType::json()).body(reply))
}

/// Delete a paste, as its owner, as an admin or with its token
#[utoipa::path(delete, path = "/api/v1/pastes/{key}", tag = "pastes",
    params(("X-Token" = Option<String>, Header, nullable = false, description = "The upload's `delete_token`")),
    responses(
        (status = 204, description = "It is refused here from now on, and on every node within 2 s"),
        (status = 403, description = "The token is wrong, or the paste is another's"),
    ))]
pub async fn delete_paste(remover: Data<Remover>, request: HttpRequest) -> HttpResult {
    let token = request.headers().get("x-token").map(|token| token.to_str().unwrap_or_default());
    remover.delete(&request, key_in_path(&request)?, token).await?;
    Ok(HttpResponse::NoContent().finish())
}
