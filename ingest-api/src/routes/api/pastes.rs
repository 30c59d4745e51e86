//! `/api/v1/pastes`: creating, editing and deleting a paste.

use actix_web::http::header::{ETAG, IF_MATCH, LOCATION};
use actix_web::web::Data;
use actix_web::{HttpRequest, HttpResponse};
use jiff::Timestamp;
use serde::Serialize;
use spillway_domain::paste::{LinkKey, PasteId};
use utoipa::ToSchema;

use super::reading::Summary;
use crate::body::{BodyLimit, RequestBody, is_multipart};
use crate::http::{
    BYTE_ORDER_MARK, HttpResult, Object, Problem, RevisionQuery, Urls, key_in_path, lists_tag, paste_token, quote,
};
use crate::read::{Revision, entity_tag};
use crate::remove::Remover;
use crate::write::{
    Content, ENVELOPE_BYTES, Editor, PASTE_LIMIT, Receipt, Received, UploadOptions, UploadRules, Uploader, options,
    receive_form,
};

/// The size limit is on the decoded text, and JSON may spell one byte as six: `\u0000`.
const LIMIT: BodyLimit = BodyLimit { bytes: 6 * PASTE_LIMIT.bytes + ENVELOPE_BYTES, ..PASTE_LIMIT };
const MEMBERS: &str = "a paste has `text`, `expires`, `title`, `syntax`, `visibility` and `burn`";

/// What to upload.
#[derive(ToSchema)]
#[expect(dead_code, reason = "it describes what `receive` reads")]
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
    /// It edits the paste too.
    delete_token: String,
}

/// Upload a paste as JSON, or as a multipart form
#[utoipa::path(post, path = "/api/v1/pastes", tag = "pastes", request_body = NewPaste,
    params(("Idempotency-Key" = Option<String>, Header, nullable = false, description = "Makes it safe to retry")),
    responses(
        (status = 201, description = "It is durable, and readable on every node", body = PasteMade),
        (status = 422, description = "The `Idempotency-Key` was used for another paste"),
    ))]
pub async fn create_paste(uploader: Data<Uploader>, urls: Urls, body: RequestBody) -> HttpResult {
    let mut upload = uploader.begin(&body.request).await?;
    let received = receive(body, &uploader.rules, &mut upload.options).await?;
    let receipt @ Receipt { key, paste_id, expires_at, .. } = upload.store(received).await?;
    let (url, raw_url, delete_token) = (urls.paste(key), urls.raw(key), uploader.token(&receipt));
    let made = PasteMade { key, paste_id, url, raw_url, expires_at, delete_token };
    Ok(HttpResponse::Created().insert_header((LOCATION, made.url.as_str())).json(made))
}

/// What an edit holds.
#[derive(ToSchema)]
#[expect(dead_code, reason = "it describes what `receive` reads")]
struct PasteEdit {
    /// 1 to 1,048,576 bytes of UTF-8.
    #[schema(min_length = 1)]
    text: String,
    /// Left out, it stays. Empty, it is removed.
    #[schema(max_length = 200)]
    title: Option<String>,
    #[schema(pattern = "^[A-Za-z0-9+#._-]{0,32}$", example = "rust")]
    syntax: Option<String>,
}

/// Edit a paste, as its owner or with its token
#[utoipa::path(put, path = "/api/v1/pastes/{key}", tag = "pastes", request_body = PasteEdit,
    params(
        ("X-Token" = Option<String>, Header, nullable = false, description = "The upload's `delete_token`"),
        ("If-Match" = Option<String>, Header, nullable = false, description = "The `ETag` of the revision that was edited"),
    ),
    responses(
        (status = 200, description = "The newest revision. It is durable, and every node serves it within 2 s", body = Summary),
        (status = 403, description = "The token is wrong or only deletes, or the paste is another's"),
        (status = 409, description = "It is a burn paste or encrypted, or it has 100 revisions"),
        (status = 412, description = "`If-Match` does not hold the newest revision's `ETag`"),
    ))]
pub async fn edit_paste(editor: Data<Editor>, urls: Urls, request: HttpRequest, body: RequestBody) -> HttpResult {
    let mut edit = editor.begin(&request, key_in_path(&request)?, paste_token(&request)).await?;
    edit.options = UploadOptions::of(&request)?;
    let received = receive(body, &editor.rules, &mut edit.options).await?;
    let is_base = |newest: &Revision| {
        !request.headers().contains_key(IF_MATCH) || lists_tag(&request, IF_MATCH, &entity_tag(&newest.row.paste))
    };
    let paste = &edit.store(received, is_base).await?.row.paste;
    Ok(HttpResponse::Ok().insert_header((ETAG, entity_tag(paste))).json(Summary::new(paste, &urls)))
}

/// Returns the content, and adds the other members or parts to `options`.
async fn receive(body: RequestBody, rules: &UploadRules, options: &mut UploadOptions) -> HttpResult<Received> {
    if is_multipart(&body.request) {
        return receive_form(body, rules, options).await;
    }
    let json = body.receive(LIMIT).await?;
    let mut paste = Object::parse(json.bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&json.bytes))?;
    let text = paste.take("text");
    for member in options::NAMES.into_iter().filter_map(|name| paste.take(name)) {
        let value = if member.name == "burn" && !member.is_text() { member.json.into() } else { member.text()? };
        options.set(member.name, value.as_bytes())?;
    }
    paste.refuse_the_rest(MEMBERS)?;
    let text = text.ok_or(Problem::invalid("a paste needs its `text`"))?.text()?;
    Ok(Received { content: Content::Text(text.into_owned().into()), reservation: json.reservation })
}

/// Delete a paste or one revision, as its owner or with its token; or a whole paste as an admin
#[utoipa::path(delete, path = "/api/v1/pastes/{key}", tag = "pastes",
    params(("X-Token" = Option<String>, Header, nullable = false, description = "The upload's `delete_token`"), RevisionQuery),
    responses(
        (status = 409, description = "It is the paste's only revision"),
        (status = 204, description = "It is refused here from now on, and on every node within 2 s"),
        (status = 403, description = "The token is wrong, or the paste is another's"),
    ))]
pub async fn delete_paste(remover: Data<Remover>, request: HttpRequest) -> HttpResult {
    // A misspelt `revision` must not cost the whole paste.
    if let Some((name, _)) = url::form_urlencoded::parse(request.query_string().as_bytes())
        .find(|(name, _)| name.to_ascii_lowercase().starts_with("rev") && name != "revision")
    {
        return Err(Problem::invalid(format!(
            "unknown option {}: to remove one revision, give `revision`",
            quote(&name)
        )));
    }
    remover.delete_named(&request, paste_token(&request)).await?;
    Ok(HttpResponse::NoContent().finish())
}
