//! `POST /api/v1/pastes`

use actix_web::http::header::LOCATION;
use actix_web::web::{Data, Payload};
use actix_web::{HttpRequest, HttpResponse};
use bytes::Bytes;
use serde_json::json;

use crate::body::{self, Body, Limit};
use crate::json::{BYTE_ORDER_MARK, Object};
use crate::node::Node;
use crate::problem::Problem;
use crate::write::options::{self, Options};
use crate::write::{ENVELOPE_BYTES, PASTE_LIMIT, Receipt, Upload};

/// The size limit is on the decoded text, and JSON may spell one byte as six: `\u0000`.
const LIMIT: Limit = Limit { bytes: 6 * PASTE_LIMIT.bytes + ENVELOPE_BYTES, ..PASTE_LIMIT };
const MEMBERS: &str = "a paste has `text`, `expires`, `title`, `syntax`, `visibility` and `burn`";

pub async fn create(node: Data<Node>, request: HttpRequest, payload: Payload) -> Result<HttpResponse, Problem> {
    let mut upload = Upload::begin(&node, &request).await?;
    let json = body::receive(&node, &request, payload, LIMIT).await?;
    let text = decode(json, &mut upload.options)?;
    let Receipt { key, paste_id, expires_at } = upload.store(text).await?;
    let url = node.links.paste(key);
    Ok(HttpResponse::Created().insert_header((LOCATION, url.as_str())).json(json!({
        "key": key,
        "paste_id": paste_id,
        "url": url,
        "raw_url": node.links.raw(key),
        "expires_at": expires_at,
        "delete_token": node.stores.install.delete_token(key),
    })))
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
